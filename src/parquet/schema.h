/* A file's schema: the flat list of elements that the footer holds, and the tree that it means. */
#ifndef DREDGE_PARQUET_SCHEMA_H
#define DREDGE_PARQUET_SCHEMA_H

#include "parquet/footer.h"
#include "parquet/thrift.h"

/* DuckLake's own columns, in the order in which a splice puts them. */
typedef enum internal_column {
    INTERNAL_ROW_ID,
    INTERNAL_SNAPSHOT,
    INTERNAL_COLUMNS, /* their number */
} internal_column;

const char *internal_column_name(internal_column column);
int64_t internal_column_id(internal_column column);

/* Numbers are -1 where the element has none. */
typedef struct schema_element {
    span encoded, name;
    int64_t type, repetition, converted_type, id;
    size_t child_count;
    bool is_variant;
    bool is_internal; /* one of DuckLake's own columns */
} schema_element;

typedef struct file_schema {
    schema_element *elements; /* depth first, from the root */
    size_t element_count;
    size_t leaf_count;                       /* each leaf has a chunk in each row group */
    int64_t internal_leaf[INTERNAL_COLUMNS]; /* -1 where the file does not embed the column */
    /* Something has the name or the id of such a column, but is not as DuckLake writes it. */
    bool has_lookalike;
} file_schema;

enum {
    MOST_DECIMAL_DIGITS = 38
};

typedef struct value_type {
    const char *name;        /* as DuckLake names what DuckDB reads; NULL if unknown */
    int64_t fixed_bytes;     /* as the element claims */
    int scale;               /* the digits after the point, of a decimal or of a second */
    bool ignores_annotation; /* it has a logical type that the name does not reflect */
} value_type;

value_type schema_value_type(arena *a, const schema_element *leaf);
/* `list` is the encoded list of elements, which the result borrows. Errors do not name the file. */
status schema_parse(file_schema *out, arena *a, span list, error *err);
/* The columns as DuckDB presents them. The result borrows nothing. */
status schema_fields(parquet_field *root, arena *a, const file_schema *schema, error *err);
bool schema_is_data_leaf(const file_schema *schema, size_t leaf);

#endif
