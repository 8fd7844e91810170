/* Writes a page of inlined rows as scratch files, which are then read like any other. */
#ifndef DREDGE_COMPACT_PLAN_STAGING_H
#define DREDGE_COMPACT_PLAN_STAGING_H

#include "compact/task.h"
#include "lake/inlined/inlined.h"

typedef struct staging {
    arena *arena;
    sql *duckdb; /* holds dredge_rows */
    scratch *scratch;
    const column *columns;
    const write_options *options;
    lake_format format;
} staging;

/* Takes the rows out of the page that would not read back from Parquet as they are. */
status staging_remove_inexact(int64_t *removed, const staging *s, error *err);

/* Copies the rows for which `condition` holds to the table dredge_parts, which the caller drops,
 * and numbers their partitions. `rows` start with that number, row id, begin and end, and are in
 * that order. */
status staging_partition(sql_rows **rows, const staging *s, const partition_spec *spec,
                         const char *condition, error *err);
partition staging_read_partition(arena *a, const partition_spec *spec, const sql_rows *rows);
/* Writes a partition's rows, in the same order, to the file's path and under its key. Sets its rows
 * and sizes. */
status staging_write_part(stored_file *file, const staging *s, int64_t part, error *err);

/* Without DuckDB, whose statements cost far more than a few rows do. The file is not encrypted.
 * UNSUPPORTED if a value is not in the usual spelling of its type. */
bool staging_has_plain_types(const staging *s);
status staging_write_plain(stored_file *file, const staging *s, const inlined_rows *rows,
                           error *err);

#endif
