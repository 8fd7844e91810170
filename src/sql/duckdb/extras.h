/* What only a DuckDB connection can do. Each runs its queries on the calling thread alone, in UTC,
 * and one in memory gives up with INTERRUPTED once a stop is requested. */
#ifndef DREDGE_SQL_DUCKDB_EXTRAS_H
#define DREDGE_SQL_DUCKDB_EXTRAS_H

#include "sql/sql.h"

/* The releases that dredge carries, as users name them. */
#define SQL_DUCKDB_OLDER "1.5"
#define SQL_DUCKDB_NEWER "2.0"

bool sql_duckdb_is_release(const char *text);
/* Sets the release for the databases that this process opens from now on. With NULL, it is the one
 * last used, at first the older, unless a file needs the newer. */
void sql_duckdb_choose(const char *release);
/* Unless a release was chosen, asks for the newer one from the next moment at which no database is
 * open. Choosing again ends that. */
void sql_duckdb_prefer_newer(void);
bool sql_duckdb_is_newer(void); /* whether a database that is opened now gets the newer release */
/* The oldest release that opens a file. This process must not have it open: it would lose its lock.
 */
const char *sql_duckdb_release_of_file(const char *path);
const char *sql_duckdb_release_of_storage(const char *version); /* which may be NULL */
/* The full version of a release's library, like "v1.5.5". */
status sql_duckdb_version(const char **out, const char *release, error *err);
/* As sql_config takes it, or NULL if the catalog is no DuckDB file. */
status sql_duckdb_storage_version(const char **out, arena *a, sql *db, error *err);
/* Writes a database file anew at `path`, with its version and its passphrase, and no deleted value.
 */
status sql_duckdb_write_copy(sql *db, const char *path, error *err);
/* Whether `db` is a DuckDB that sees the files of this machine. */
bool sql_duckdb_is_local(const sql *db);
/* The DuckDB in this process that stands behind `db`, for statements that touch local files or make
 * temporary tables. Rewrites `*query`, which is on `db`'s tables, so that it runs there. */
sql *sql_duckdb_local(const char **query, arena *a, sql *db);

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
