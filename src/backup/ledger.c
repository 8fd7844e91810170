/* Joins the catalog's files, the listing and the previous backup, in DuckDB. */
#include "backup/ledger.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/contents.h"
#include "lake/files/inventory.h"
#include "lake/state/released.h"

#include <string.h>

#define LIST_COLUMNS "path, outside, kind, file_id, bytes, sha256, modified_us, identity"
#define LIST_TYPES                                                                                 \
    "(path VARCHAR, outside BOOLEAN, kind VARCHAR, file_id BIGINT, bytes BIGINT, sha256 VARCHAR,"  \
    " modified_us BIGINT, identity BIGINT)"

struct ledger {
    sql *db;
    sql_bulk *found;
};

file_state file_state_of(const store_object *object) {
    /* A bucket gives fractions of a second in a listing, but not when asked for one object. */
    const int64_t fraction_us =
        store_traits_of(object->path)->exact_times ? 0 : object->modified_us % SECOND_US;
    return (file_state){object->bytes, object->modified_us - fraction_us,
                        (int64_t)(object->identity >> 1)};
}

static status load_known(ledger *g, repository *r, const backup_manifest *backup, error *err) {
    SCRATCH(a);
    const char *local;
    TRY(piece_fetch(&local, a, r, backup->id, LIST_PIECE, &backup->pieces->list, err));
    return sql_exec(g->db,
                    "INSERT INTO known SELECT " LIST_COLUMNS
                    " FROM read_parquet(?, hive_partitioning = false)"
                    " WHERE regexp_full_match(sha256, '[0-9a-f]{64}')",
                    SQL_ARGS(sql_text(local)), err);
}

status ledger_open(ledger **out, arena *a, repository *r, const manifest_list *backups, observer *o,
                   error *err) {
    static const char *const tables[] = {
        "CREATE TABLE known " LIST_TYPES,
        "CREATE TABLE found " LIST_TYPES,
        ("CREATE TABLE wanted (path VARCHAR, outside BOOLEAN, kind VARCHAR, file_id BIGINT,"
         " bytes BIGINT, unresolved BOOLEAN)"),
        "CREATE TABLE listed (path VARCHAR, bytes BIGINT, modified_us BIGINT, identity BIGINT)",
    };
    ledger *g = NEW(a, ledger);
    *out = g;
    TRY(repository_open_scratch(&g->db, a, r, err));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(sql_exec(g->db, tables[i], SQL_NO_ARGS, err));
    g->found = sql_bulk_open(a, g->db, "found", LIST_COLUMNS);
    for (size_t i = backups->count; i-- > 0;) {
        const backup_manifest *backup = &backups->items[i];
        if (backup->damage || backup->objects == 0)
            continue;
        const status result = load_known(g, r, backup, err);
        if (result != CORRUPT)
            return result;
        observer_tell(o, NOTICE_INFO, NULL, "the earlier backup %s is damaged, and is not built on",
                      backup->id);
    }
    return OK;
}

typedef struct planning {
    const lake *lake;
    sql_bulk *wanted, *listed;
} planning;

/* By spelling, since a restored catalog will spell it the same way below another data path. */
static const char *path_inside(const lake *l, const char *path) {
    if (!text_starts_with(path, l->data_path))
        return NULL;
    const char *rest = path + strlen(l->data_path);
    const bool climbs =
        text_starts_with(rest, "../") || strstr(rest, "/../") || text_equal(path_name(rest), "..");
    return climbs || !*rest ? NULL : rest;
}

static status want(const planning *p, const named_file *file, error *err) {
    const char *inside = file->unresolved ? NULL : path_inside(p->lake, file->path);
    return sql_bulk_add(p->wanted,
                        SQL_ARGS(sql_text(inside ? inside : file->path), sql_bool(!inside),
                                 sql_text(file->kind), sql_optional(file->id),
                                 sql_optional(file->bytes), sql_bool(file->unresolved)),
                        err);
}

/* A released file whose deletion has begun is taken if it is there, as a queued one is. */
static status want_named(const planning *p, arena *a, lake *l, error *err) {
    sql_rows *rows;
    int64_list claimed, deleted;
    TRY(lake_read_named_files(&rows, a, l, err));
    TRY(lake_list_released(&claimed, a, l, RELEASE_CLAIMED, err));
    TRY(lake_list_released(&deleted, a, l, RELEASE_DELETED, err));
    SCRATCH(row);
    for (named_file file; lake_next_named_file(&file, row, l, rows); arena_free(row)) {
        if (!text_equal(file.kind, "queued") && int64_list_has(&deleted, file.id))
            continue;
        if (int64_list_has(&claimed, file.id))
            file.kind = "queued";
        TRY(want(p, &file, err));
    }
    return OK;
}

static status note_listed(void *context, const store_object *object, error *err) {
    const planning *p = context;
    const file_state state = file_state_of(object);
    return sql_bulk_add(p->listed,
                        SQL_ARGS(sql_text(object->path + strlen(p->lake->data_path)),
                                 sql_int(state.bytes), sql_int(state.modified_us),
                                 sql_int(state.identity)),
                        err);
}

/* One listing spares a bucket a request for each file. A disk is asked file by file, as its
 * listing does not measure a linked file. */
static status list_storage(planning *p, arena *a, lake *l, bool with_orphans, error *err) {
    const bool local = store_traits_of(l->data_path)->cheap_stat;
    if (!with_orphans) {
        const status listed = local ? OK : store_list(l->store, l->data_path, note_listed, p, err);
        return listed == NOT_FOUND ? OK : listed;
    }
    inventory *all;
    TRY(inventory_open(&all, a, l, err));
    for (inventory_file file; inventory_next(&file, all);) {
        if (!local)
            TRY(note_listed(p, &file.object, err));
        if (file.class == FILE_ORPHAN)
            TRY(want(p, &(named_file){"orphan", NONE, file.object.path, false, NONE}, err));
    }
    return OK;
}

static status fill_tables(ledger *g, arena *a, lake *l, bool with_orphans, error *err) {
    static const char *const resets[] = {
        "DELETE FROM known USING found WHERE known.path = found.path",
        "INSERT INTO known FROM found",
        "TRUNCATE found",
        "TRUNCATE wanted",
        "TRUNCATE listed",
    };
    TRY(sql_bulk_finish(g->found, err));
    for (size_t i = 0; i < COUNT_OF(resets); i++)
        TRY(sql_exec(g->db, resets[i], SQL_NO_ARGS, err));
    planning p = {
        l, sql_bulk_open(a, g->db, "wanted", "path, outside, kind, file_id, bytes, unresolved"),
        sql_bulk_open(a, g->db, "listed", "path, bytes, modified_us, identity")};
    TRY(want_named(&p, a, l, err));
    TRY(list_storage(&p, a, l, with_orphans, err));
    TRY(sql_bulk_finish(p.wanted, err));
    return sql_bulk_finish(p.listed, err);
}

status ledger_plan(sql_rows **files, arena *a, ledger *g, lake *l, bool with_orphans, error *err) {
    arena work = {0};
    const status filled = fill_tables(g, &work, l, with_orphans, err);
    arena_free(&work);
    TRY(filled);
    /* Of the rows for one path, the newest of a data or delete file counts. */
    TRY(sql_exec(g->db,
                 "DELETE FROM wanted WHERE rowid IN (SELECT rowid FROM wanted QUALIFY row_number()"
                 " OVER (PARTITION BY path, outside ORDER BY kind, file_id DESC) > 1)",
                 SQL_NO_ARGS, err));
    return sql_query(files, a, g->db,
                     "SELECT w.path, w.outside, w.kind, w.file_id, w.bytes, w.unresolved,"
                     " s.bytes, s.modified_us, s.identity,"
                     " k.bytes, k.modified_us, k.identity, k.sha256, k.file_id FROM wanted w"
                     " LEFT JOIN listed s ON s.path = CASE WHEN NOT w.outside THEN w.path END"
                     " LEFT JOIN known k ON k.path = w.path AND k.outside = w.outside",
                     SQL_NO_ARGS, err);
}

static file_state state_at(const sql_rows *rows, int column) {
    return (file_state){rows_int(rows, column), rows_int(rows, column + 1),
                        rows_int(rows, column + 2)};
}

bool ledger_next(ledger_file *out, arena *a, sql_rows *files) {
    if (!rows_next(files))
        return false;
    *out = (ledger_file){.object = {.path = arena_strdup(a, rows_text(files, 0)),
                                    .outside = rows_bool(files, 1),
                                    .kind = arena_strdup(a, rows_text(files, 2)),
                                    .file_id = rows_int(files, 3),
                                    .bytes = rows_int(files, 4)},
                         .unresolved = rows_bool(files, 5),
                         .listed = state_at(files, 6),
                         .known = state_at(files, 9),
                         .known_sha256 = arena_strdup(a, rows_text(files, 12)),
                         .known_file_id = rows_int(files, 13)};
    return true;
}

status ledger_record(ledger *g, const backup_object *object, const file_state *state, error *err) {
    return sql_bulk_add(g->found,
                        SQL_ARGS(sql_text(object->path), sql_bool(object->outside),
                                 sql_text(object->kind), sql_optional(object->file_id),
                                 sql_int(state->bytes), sql_text(object->sha256),
                                 sql_int(state->modified_us), sql_int(state->identity)),
                        err);
}

status ledger_write(ledger *g, const char *local_file, error *err) {
    TRY(sql_bulk_finish(g->found, err));
    SCRATCH(a);
    return sql_exec(g->db,
                    arena_printf(a,
                                 "COPY (FROM found ORDER BY path) TO %s"
                                 " (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 20480)",
                                 sql_quote_text(a, local_file)),
                    SQL_NO_ARGS, err);
}
