/* What the catalog says about the space that a lake takes, and about how it is written to. Each
 * reading is one statement for all tables. */
#ifndef DREDGE_LAKE_CATALOG_USAGE_H
#define DREDGE_LAKE_CATALOG_USAGE_H

#include "lake/lake.h"

/* A data or delete file, live or not. */
typedef struct used_file {
    int64_t id, table_id;
    int64_t begin, end, partial_max; /* a delete file ends with its data file at the latest */
    int64_t bytes, rows;             /* never negative */
    bool is_delete;
    const char *stored; /* the path as the row spells it, or NULL; borrowed until the next file */
    bool relative;
} used_file;

status lake_read_usage(sql_rows **out, arena *a, lake *l, error *err);
bool lake_next_used(used_file *out, sql_rows *usage);

/* Rows of snapshot id and `changes_made`, by id. Some of the snapshots may have expired. */
status lake_read_changes(sql_rows **out, arena *a, lake *l, error *err);

/* Its file and write-ahead log, or its tables and their indexes on PostgreSQL; otherwise NONE. */
status lake_catalog_bytes(int64_t *bytes, arena *a, lake *l, error *err);

#endif
