/* A lake that DuckDB's ducklake extension has attached. Its `db` is that same connection, so the
 * catalog is read as for any other lake, and no second SQLite library touches its file. */
#ifndef DREDGE_LAKE_CATALOG_DELEGATED_H
#define DREDGE_LAKE_CATALOG_DELEGATED_H

#include "lake/lake.h"

typedef struct delegation {
    const char *name; /* of the attached lake */
    bool has_lock;
    storage_settings storage;
    bucket_access *bucket; /* once it has been opened */
} delegation;

/* Reads the address into `catalog`, and sets the lake's label and the fields about its engine. */
status lake_choose_engine(sql_config *catalog, lake *l, const lake_config *config, error *err);

status delegated_set_limits(lake *l, int threads, int64_t memory_bytes, error *err);
/* Gives DuckDB current credentials for the data path, as a secret that lives in memory only. */
status delegated_reach_storage(lake *l, error *err);
status delegated_set_option(lake *l, const char *key, const char *value, error *err);

typedef enum compaction_call {
    CALL_FLUSH,
    CALL_MERGE,
    CALL_REWRITE,
} compaction_call;

typedef struct compaction_outcome {
    int64_t files_in, files_out, bytes_in, bytes_out, rows_flushed, deletes_flushed;
} compaction_outcome;

/* Sizes are differences in the catalog, so they include what others wrote meanwhile. With `full`,
 * a rewrite takes every file that has deletes. */
status delegated_compact(compaction_outcome *out, arena *a, lake *l, compaction_call call,
                         const lake_table *table, bool full, error *err);

typedef struct compaction_limits {
    int64_t target_file_bytes;
    double rewrite_threshold;
} compaction_limits;

/* An estimate of delegated_compact from the catalog as it is, which changes nothing. */
status delegated_project(compaction_outcome *out, arena *a, lake *l, compaction_call call,
                         const lake_table *table, compaction_limits limits, error *err);

/* The live files of a table that the call may read: id, path, whether that is relative, and size.
 */
status delegated_read_inputs(sql_rows **out, arena *a, lake *l, compaction_call call,
                             const lake_table *table, compaction_limits limits, error *err);

status delegated_expire(lake *l, const int64_t *snapshots, size_t count, error *err);
/* The files that none of the ascending snapshots `kept` would use. */
status delegated_project_expiry(int64_t *files, int64_t *bytes, arena *a, lake *l,
                                const int64_list *kept, error *err);

typedef enum deletion_call {
    CALL_CLEANUP,
    CALL_ORPHANS,
} deletion_call;

/* Sets `paths` to the files from before the cutoff that the call deleted, or would delete. */
status delegated_delete(text_list *paths, arena *a, lake *l, deletion_call call, int64_t cutoff_us,
                        bool dry_run, error *err);
/* What CALL_ORPHANS would find. The extension's own dry run of it fails on a read-only lake. */
status delegated_project_orphans(text_list *paths, arena *a, lake *l, int64_t cutoff_us,
                                 error *err);
/* One of `paths` that a data or delete file of the catalog may be, or NULL. It compares only what
 * the row itself spells, so another spelling of the folders above hides nothing. */
status delegated_find_used(const char **used, arena *a, lake *l, const text_list *paths,
                           error *err);
status delegated_count_files(int64_t *count, lake *l, const lake_table *table, error *err);

/* Gives DuckDB the keys for the paths that start with `scope`. It must never be shown. */
const char *delegated_secret_statement(arena *a, const char *name, const char *scope,
                                       const bucket_access *bucket, credentials keys);

/* Whether the extension's own compaction would keep a table's values. It casts and fills in
 * whatever it reads, so dredge can only keep it away from the tables where that may be inexact. */

/* Sets `reason` to why the call must not be made, or to NULL. CORRUPT if `check` would find fault
 * with the table's partition values. */
status delegated_check_values(const char **reason, arena *a, lake *l, compaction_call call,
                              const lake_table *table, error *err);

#endif
