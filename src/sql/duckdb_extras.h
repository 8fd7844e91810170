/* What only a DuckDB connection can do. Each runs its queries on the calling thread alone, in UTC,
 * and one in memory gives up with INTERRUPTED once a stop is requested. */
#ifndef DREDGE_SQL_DUCKDB_EXTRAS_H
#define DREDGE_SQL_DUCKDB_EXTRAS_H

#include "sql/sql.h"

const char *sql_duckdb_version(void);

/* Loads a signed extension from DREDGE_EXTENSION_DIR or DuckDB's own folder, or installs it. */
status sql_duckdb_load(sql *db, const char *extension, error *err);

/* Sets keep[i] for row positions[i] of file files[i]. */
typedef void (*sql_row_filter)(void *context, const int64_t *files, const int64_t *positions,
                               size_t count, bool *keep);
/* Makes `dredge_keep(file BIGINT, position BIGINT)` call `filter`, until the next such call. */
status sql_duckdb_set_filter(sql *db, sql_row_filter filter, void *context, error *err);

/* An expression for the partition value that DuckLake's `bucket(buckets)` gives to `value`, which
 * is an expression of any type. Registers the hash that the expression calls. */
status sql_duckdb_bucket(const char **expression, arena *a, sql *db, const char *value,
                         int64_t buckets, error *err);

#endif
