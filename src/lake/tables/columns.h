/* A table's columns at one snapshot, as a tree. */
#ifndef DREDGE_LAKE_TABLES_COLUMNS_H
#define DREDGE_LAKE_TABLES_COLUMNS_H

#include "base/arena.h"

enum {
    MOST_NESTING = 64
};

/* The root stands for the table: a struct without id or name. */
typedef struct column {
    int64_t id;
    const char *name;
    const char *type;            /* DuckLake's name for it */
    const char *initial_default; /* for rows written before the column was added, or NULL */
    struct column *children;
    size_t child_count;
} column;

bool column_is(const column *c, const char *type);
/* Whether the column or anything nested in it has that type. */
bool column_contains(const column *c, const char *type);
int column_find(const column *parent, int64_t id); /* the child's position, or -1 */
const column *column_find_nested(const column *parent, int64_t id); /* at any depth, or NULL */
/* The name that DuckDB gives a child: a field's own, or "element", "key" or "value". */
const char *column_part_name(const column *parent, size_t child);

bool column_is_known(const column *c);           /* every type in the tree */
bool column_needs_newer_duckdb(const column *c); /* to pass through Parquet, at any depth */
/* CORRUPT if a nested type lacks its parts. For Parquet, UNSUPPORTED if a type is unknown, or
 * beyond the DuckDB in use. */
status column_check(const column *c, bool for_parquet, error *err);
/* DuckDB's name for the type of a checked and known column. */
const char *column_sql_type(arena *a, const column *c);
/* The reverse, from what DuckDB's typeof gives. It sets no id. False if DuckLake has no such type.
 */
bool column_from_sql_type(column *out, arena *a, const char *type);

/* How the columns of a file without field ids belong to a table. The root has only children. */
typedef struct name_mapping {
    int64_t column_id;
    const char *source_name;
    bool from_path; /* the value is in a `name=value` folder, not in the file */
    struct name_mapping *children;
    size_t child_count;
} name_mapping;

#endif
