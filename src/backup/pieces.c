/* Reads the catalog and the list of objects of one backup. */
#include "backup/layout.h"

#include "base/path.h"
#include "base/text.h"

#define SCRATCH_MEMORY_BYTES (INT64_C(96) << 20)

struct object_reader {
    sql_rows *rows;
};

status piece_fetch(const char **local, arena *a, repository *r, const char *id, const char *name,
                   const backup_piece *piece, error *err) {
    content found = {.path = repository_piece_path(a, r, id, name), .bytes = piece->bytes};
    TRY(content_read(r->config.store, a, &found, 1, err));
    if (found.outcome != OK || !text_equal(found.sha256, piece->sha256))
        return fail(err, CORRUPT, "%s %s; use another backup", found.path,
                    found.outcome == NOT_FOUND ? "is missing" : "has been cut or altered");
    *local = found.local;
    if (!path_is_pattern(found.local) || !text_equal(name, LIST_PIECE))
        return OK;
    *local = scratch_file(r->config.scratch, a, ".parquet"); /* or DuckDB would read others */
    return store_copy(r->config.store, &(store_pair){found.local, *local, found.bytes}, 1, err);
}

static sql_config scratch_config(arena *a, const repository *r) {
    return (sql_config){.dialect = SQL_DUCKDB,
                        .target = scratch_file(r->config.scratch, a, ".duckdb"),
                        .create = true,
                        .disposable = true,
                        .memory_bytes = SCRATCH_MEMORY_BYTES,
                        .temp_folder = scratch_folder(r->config.scratch)};
}

status repository_open_scratch(sql **out, arena *a, const repository *r, error *err) {
    sql_config config = scratch_config(a, r);
    config.target = NULL; /* it spills what does not fit */
    return sql_open(out, a, &config, err);
}

status repository_open_catalog(sql **out, arena *a, repository *r, const backup_manifest *backup,
                               error *err) {
    if (backup->damage)
        return fail(err, CORRUPT, "%s; use another backup", backup->damage);
    if (backup->encrypted && !r->config.passphrase)
        return fail(err, INVALID,
                    "backup %s is of an encrypted lake; give its passphrase with "
                    "--passphrase-file or DREDGE_PASSPHRASE",
                    backup->id);
    const char *local;
    TRY(piece_fetch(&local, a, r, backup->id, CATALOG_PIECE, &backup->pieces->catalog, err));
    sql_config config = scratch_config(a, r);
    config.passphrase = backup->encrypted ? r->config.passphrase : NULL;
    TRY(store_copy(r->config.store, &(store_pair){local, config.target, backup->catalog_bytes}, 1,
                   err));
    if (sql_open(out, a, &config, err) != OK)
        return fail_within(err, "cannot open the catalog of backup %s", backup->id);
    return OK;
}

/* A list that someone has forged, with its manifest, must not lead out of a folder. */
static status query_list(sql_rows **out, arena *a, arena *work, repository *r,
                         const backup_manifest *backup, error *err) {
    const char *local;
    TRY(piece_fetch(&local, work, r, backup->id, LIST_PIECE, &backup->pieces->list, err));
    sql *db;
    TRY(repository_open_scratch(&db, work, r, err));
    int64_t unfit;
    TRY(sql_query_int(&unfit, db,
                      "SELECT count(*) FROM read_parquet(?, hive_partitioning = false)"
                      " WHERE (regexp_full_match(sha256, '[0-9a-f]{64}') AND bytes >= 0"
                      " AND kind IS NOT NULL AND path <> ''"
                      " AND (outside OR NOT contains('/' || path || '/', '/../'))) IS NOT TRUE",
                      SQL_ARGS(sql_text(local)), err));
    if (unfit > 0)
        return fail(err, CORRUPT, "%s has rows that no backup would write; use another backup",
                    repository_piece_path(work, r, backup->id, LIST_PIECE));
    return sql_query(out, a, db,
                     "SELECT path, outside, kind, file_id, bytes, sha256"
                     " FROM read_parquet(?, hive_partitioning = false) ORDER BY path",
                     SQL_ARGS(sql_text(local)), err);
}

status repository_read_objects(object_reader **out, arena *a, repository *r,
                               const backup_manifest *backup, error *err) {
    if (backup->damage)
        return fail(err, CORRUPT, "%s; use another backup", backup->damage);
    *out = NEW(a, object_reader);
    SCRATCH(work);
    return query_list(&(*out)->rows, a, work, r, backup, err);
}

bool object_reader_next(backup_object *out, object_reader *reader) {
    sql_rows *rows = reader->rows;
    if (!rows_next(rows))
        return false;
    *out = (backup_object){.path = rows_text(rows, 0),
                           .outside = rows_bool(rows, 1),
                           .kind = rows_text(rows, 2),
                           .file_id = rows_int(rows, 3),
                           .bytes = rows_int(rows, 4),
                           .sha256 = rows_text(rows, 5)};
    return true;
}
