/* Writes a DuckDB file anew. A checkpoint gives back only the free blocks at the file's end, and
 * never the deleted rows of a table with a key. No other process has the file while this one has.
 */
#include "os/disk.h"
#include "sql/duckdb/extras.h"
#include "sql/duckdb/session.h"

#include "base/text.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_NAME "__dredge_draft"
#define OWN_SIZE " FROM pragma_database_size() WHERE database_name = current_database()"

/* Every checkpoint leaves a few megabytes of free blocks, which the next one uses. */
static const int64_t least_spare_bytes = 16 << 20;

static int64_t size_of(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : 0;
}

/* Estimates what the deleted rows of the larger tables take. */
static status count_dead_blocks(int64_t *total, sql *db, error *err) {
    SCRATCH(a);
    sql_rows *tables;
    TRY(driver_query(&tables, a, db,
                     "SELECT schema_name, table_name, estimated_size FROM duckdb_tables()"
                     " WHERE database_name = current_database() AND estimated_size >= 10000",
                     SQL_NO_ARGS, err));
    *total = 0;
    while (rows_next(tables)) {
        const char *name = arena_printf(a, "%s.%s", sql_quote_name(a, rows_text(tables, 0)),
                                        sql_quote_name(a, rows_text(tables, 1)));
        const int64_t stored = rows_int(tables, 2);
        int64_t live, blocks;
        TRY(driver_query_int(&live, db, arena_printf(a, "SELECT count(*) FROM %s", name),
                             SQL_NO_ARGS, err));
        if (live >= stored)
            continue;
        TRY(driver_query_int(
            &blocks, db,
            arena_printf(a,
                         "SELECT count(DISTINCT id) FROM (SELECT unnest(list_append("
                         "additional_block_ids, block_id)) AS id"
                         " FROM pragma_storage_info(%s)) WHERE id >= 0",
                         sql_quote_text(a, name)),
            SQL_NO_ARGS, err));
        *total += blocks * (stored - live) / stored;
    }
    return OK;
}

static status is_worthwhile(bool *worthwhile, sql *db, error *err) {
    const duck_session *session = db->connection;
    const char *path = db->config.target;
    *worthwhile = false;
    if (size_of(path) < least_spare_bytes)
        return OK;
    if (session->wrote) /* as closing would; it finds the free blocks */
        TRY(driver_exec(db, "CHECKPOINT", err));
    int64_t dead_blocks, live;
    TRY(count_dead_blocks(&dead_blocks, db, err));
    TRY(driver_query_int(&live, db, "SELECT (used_blocks - ?) * block_size" OWN_SIZE,
                         SQL_ARGS(sql_int(dead_blocks)), err));
    *worthwhile = size_of(path) - live >= MAX(live, least_spare_bytes);
    return OK;
}

static status attach_draft(arena *a, sql *db, const char *draft, error *err) {
    const char *version, *key = db->config.passphrase;
    int64_t block_bytes, versions;
    TRY(sql_duckdb_storage_version(&version, a, db, err));
    TRY(driver_query_int(&block_bytes, db, "SELECT block_size" OWN_SIZE, SQL_NO_ARGS, err));
    TRY(driver_exec(db,
                    arena_printf(a,
                                 "ATTACH %s AS " DRAFT_NAME " (TYPE duckdb, STORAGE_VERSION %s,"
                                 " BLOCK_SIZE %" PRId64 ", RECOVERY_MODE no_wal_writes%s%s)",
                                 sql_quote_text(a, draft),
                                 sql_quote_text(a, version ? version : ""), block_bytes,
                                 key ? ", ENCRYPTION_KEY " : "", key ? sql_quote_text(a, key) : ""),
                    err));
    TRY(driver_query_int(&versions, db,
                         "SELECT count(DISTINCT tags['storage_version']) FROM duckdb_databases()"
                         " WHERE database_name IN (current_database(), '" DRAFT_NAME "')",
                         SQL_NO_ARGS, err));
    if (versions != 1)
        return fail(err, UNSUPPORTED, "this DuckDB cannot write the storage version %s", version);
    return disk_copy_access(draft, db->config.target, err);
}

/* The first checkpoint leaves no log that could be replayed on the new content. */
static status write_draft(arena *held, sql *db, const char *draft, error *err) {
    TRY(driver_exec(db, "CHECKPOINT", err));
    TRY(attach_draft(held, db, draft, err));
    TRY(driver_exec(db, "COPY FROM DATABASE " CATALOG_NAME " TO " DRAFT_NAME " (SCHEMA)", err));
    TRY(driver_exec(db, "COPY FROM DATABASE " CATALOG_NAME " TO " DRAFT_NAME " (DATA)", err));
    return driver_exec(db, "CHECKPOINT " DRAFT_NAME, err);
}

status sql_duckdb_write_copy(sql *db, const char *path, error *err) {
    SCRATCH(a);
    TRY(write_draft(a, db, path, err));
    return driver_exec(db, "DETACH " DRAFT_NAME, err);
}

static status rewrite(arena *held, sql *db, const char *draft, error *err) {
    TRY(write_draft(held, db, draft, err));
    return disk_overwrite(held, db->config.target, draft, err);
}

status duck_vacuum(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err) {
    SCRATCH(a);
    const char *path = db->config.target, *draft = arena_printf(a, "%s.dredge-vacuum", path);
    disk_remove_draft(draft);
    bool wanted = mode == VACUUM_NOW;
    if (!wanted)
        TRY(is_worthwhile(&wanted, db, err));
    if (!wanted)
        return OK;
    const int64_t before = size_of(path);
    arena held = {0};
    const status result = rewrite(&held, db, draft, err);
    disk_remove_draft(draft);
    ((duck_session *)db->connection)->wrote = false; /* it must not write to the new content */
    db->driver->close(db);
    arena_free(&held);
    if (result == OK)
        *freed_bytes = MAX(before - size_of(path), 0);
    error later;
    const status opened = db->driver->open(db, result == OK ? err : &later);
    return result == OK ? opened : result;
}
