/* The footer of a local Parquet file. Nothing in it is trusted: damage is CORRUPT. */
#ifndef DREDGE_PARQUET_FOOTER_H
#define DREDGE_PARQUET_FOOTER_H

#include "base/arena.h"

/* The field ids that DuckLake reserves. */
enum {
    FIELD_SNAPSHOT_ID = 2147483539,
    FIELD_ROW_ID = 2147483540,
    FIELD_DELETE_POSITION = 2147483645,
    FIELD_DELETE_PATH = 2147483646,
};

/* A file beyond one of these is UNSUPPORTED. */
enum {
    PARQUET_FOOTER_LIMIT_BYTES = 128 << 20,
    PARQUET_SCHEMA_LIMIT = 100000, /* columns and groups */
    PARQUET_DEPTH_LIMIT = 128,     /* a list or a map takes two levels */
};

typedef enum parquet_shape {
    PARQUET_VALUE, /* a VARIANT is one too, however it is shredded */
    PARQUET_STRUCT,
    PARQUET_LIST, /* one child, the element */
    PARQUET_MAP,  /* two children, key and value */
} parquet_shape;

/* A column as DuckDB presents it, without the wrapper groups of lists and maps. */
typedef struct parquet_field {
    const char *name;
    int64_t id; /* -1 if it has none */
    parquet_shape shape;
    const struct parquet_field *children;
    size_t child_count;
    const char *type; /* of a value, as DuckLake names what DuckDB reads; NULL if unknown */
} parquet_field;

typedef struct parquet_footer {
    parquet_field root; /* a struct of the file's columns */
    int64_t rows, row_groups;
    int64_t largest_group_rows;
    /* Equal for files with the same physical columns, in names, types, ids and order. */
    uint64_t schema_hash;
    /* The same without DuckLake's row id and snapshot columns, and with the writer, by which
     * readers judge statistics. All of DuckDB's releases are one writer. Files that agree can be
     * spliced. */
    uint64_t data_schema_hash;
    bool spliceable; /* false if encrypted, or if it holds something that a splice cannot move */
    /* "snappy", "zstd" and so on, as DuckDB's COPY spells it; NULL if the data columns differ. */
    const char *compression;
    int64_t footer_bytes; /* as DuckLake records it: without the length and the magic */
} parquet_footer;

/* `key` is the file's key in base64, or NULL. What stays in the arena is only this summary. */
status parquet_read_footer(parquet_footer *out, arena *a, const char *path, const char *key,
                           error *err);
/* The same, and walks the page headers and verifies page checksums, unless the file is encrypted.
 * DuckDB ignores those checksums, so it would decode the damage that they show. */
status parquet_read_checked(parquet_footer *out, arena *a, const char *path, const char *key,
                            error *err);
/* The footer of a whole file in memory. */
status parquet_parse_footer(parquet_footer *out, arena *a, const void *file, size_t file_bytes,
                            const char *key, error *err);
/* The position of a field among the children of `parent`, or -1. */
int parquet_find_field(const parquet_field *parent, int64_t id);

#endif
