/* The table of released files. Data and delete files share one counter of ids. */
#include "lake/state/released.h"

#include "base/clock.h"
#include "lake/catalog/id_filter.h"
#include "lake/catalog/transaction.h"
#include "lake/files/queue.h"
#include "lake/state/own_tables.h"

#include <inttypes.h>

static const own_table RELEASED = {
    .name = "dredge_released",
    .columns = "file_id BIGINT, table_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT,"
               " bytes BIGINT, released_at_us BIGINT, claimed_at_us BIGINT, deleted_at_us BIGINT"};

#define STATE                                                                                      \
    "CASE WHEN r.deleted_at_us IS NOT NULL THEN 3 WHEN r.claimed_at_us IS NOT NULL THEN 2"         \
    " WHEN r.file_id IS NOT NULL THEN 1 ELSE 0 END"
#define IN_CATALOG                                                                                 \
    "(EXISTS (SELECT 1 FROM ducklake_data_file f WHERE f.data_file_id = dredge_released.file_id)"  \
    " OR EXISTS (SELECT 1 FROM ducklake_delete_file d"                                             \
    "  WHERE d.delete_file_id = dredge_released.file_id))"
#define ENDED_FILES                                                                                \
    "(SELECT data_file_id AS id, data_file_id, table_id, begin_snapshot, end_snapshot, path,"      \
    "  path_is_relative, file_size_bytes FROM ducklake_data_file WHERE end_snapshot >= 0"          \
    " UNION ALL SELECT d.delete_file_id, f.data_file_id, f.table_id, f.begin_snapshot,"            \
    "  f.end_snapshot, d.path, d.path_is_relative, d.file_size_bytes FROM ducklake_delete_file d"  \
    " JOIN ducklake_data_file f ON f.data_file_id = d.data_file_id WHERE f.end_snapshot >= 0) e"

/* Sets `out` to NULL if the table does not exist. */
static status query_released(sql_rows **out, arena *a, lake *l, const char *query, sql_args args,
                             error *err) {
    bool exists;
    *out = NULL;
    TRY(lake_find_own_table(&exists, l, &RELEASED, err));
    return exists ? sql_query(out, a, l->db, query, args, err) : OK;
}

static status list_ids(int64_list *ids, arena *a, lake *l, const char *query, sql_args args,
                       error *err) {
    SCRATCH(work);
    sql_rows *rows;
    *ids = (int64_list){0};
    TRY(query_released(&rows, work, l, query, args, err));
    while (rows && rows_next(rows))
        LIST_ADD(a, ids, rows_int(rows, 0));
    return OK;
}

status lake_has_released(bool *any, lake *l, error *err) {
    SCRATCH(a);
    int64_list ids;
    TRY(list_ids(&ids, a, l, "SELECT file_id FROM dredge_released LIMIT 1", SQL_NO_ARGS, err));
    *any = ids.count > 0;
    return OK;
}

status lake_list_released(int64_list *ids, arena *a, lake *l, release_state least, error *err) {
    return list_ids(ids, a, l,
                    "SELECT file_id FROM dredge_released r WHERE " STATE " >= ? ORDER BY 1",
                    SQL_ARGS(sql_int(least)), err);
}

status lake_list_released_tables(int64_list *ids, arena *a, lake *l, int64_t snapshot, error *err) {
    return list_ids(ids, a, l,
                    "SELECT DISTINCT table_id FROM dredge_released WHERE claimed_at_us IS NOT NULL"
                    " AND begin_snapshot <= ? AND end_snapshot > ? ORDER BY 1",
                    SQL_ARGS(sql_int(snapshot), sql_int(snapshot)), err);
}

status lake_count_deleted(int64_t *files, int64_t *bytes, lake *l, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(query_released(&rows, a, l,
                       "SELECT count(*), coalesce(sum(bytes), 0) FROM dredge_released"
                       " WHERE deleted_at_us IS NOT NULL AND " IN_CATALOG,
                       SQL_NO_ARGS, err));
    const bool any = rows && rows_next(rows);
    *files = any ? rows_int(rows, 0) : 0;
    *bytes = any ? rows_int(rows, 1) : 0;
    return OK;
}

status lake_read_ended_files(sql_rows **out, arena *a, lake *l, error *err) {
    TRY(query_released(out, a, l,
                       "SELECT e.*, " STATE ", r.released_at_us FROM " ENDED_FILES
                       " LEFT JOIN dredge_released r ON r.file_id = e.id ORDER BY 1",
                       SQL_NO_ARGS, err));
    return *out ? OK
                : sql_query(out, a, l->db, "SELECT e.*, 0, NULL FROM " ENDED_FILES " ORDER BY 1",
                            SQL_NO_ARGS, err);
}

bool lake_next_ended_file(ended_file *out, arena *a, const lake *l, sql_rows *files) {
    if (!rows_next(files))
        return false;
    const lake_table *table = lake_find_table(l, rows_int(files, 2));
    const char *stored = arena_strdup(a, rows_text(files, 5));
    *out =
        (ended_file){.id = rows_int(files, 0),
                     .data_file_id = rows_int(files, 1),
                     .table_id = rows_int(files, 2),
                     .begin = rows_int(files, 3),
                     .end = rows_int(files, 4),
                     .path = stored ? lake_file_path(a, table, stored, rows_bool(files, 6)) : NULL,
                     .bytes = MAX(rows_int(files, 7), 0),
                     .state = (release_state)rows_int(files, 8),
                     .released_us = rows_int(files, 9)};
    return true;
}

typedef struct release {
    const ended_file *files;
    size_t count;
} release;

static status write_release(lake *l, arena *a, void *context, error *err) {
    const release *work = context;
    TRY(lake_raise_own_format(l, err));
    const sql_value now = sql_int(clock_now_us());
    sql_bulk *bulk =
        sql_bulk_open(a, l->db, RELEASED.name,
                      "file_id, table_id, begin_snapshot, end_snapshot, bytes, released_at_us");
    for (const ended_file *f = work->files; f < work->files + work->count; f++)
        TRY(sql_bulk_add(bulk,
                         SQL_ARGS(sql_int(f->id), sql_int(f->table_id), sql_int(f->begin),
                                  sql_int(f->end), sql_int(f->bytes), now),
                         err));
    return sql_bulk_finish(bulk, err);
}

status lake_release_files(lake *l, const ended_file *files, size_t count, error *err) {
    if (count == 0 || lake_only_projects(l))
        return OK;
    TRY(lake_create_own_table(l, &RELEASED, err));
    return lake_write(l, write_release, &(release){files, count}, err);
}

typedef struct change {
    const char *column; /* that gets the present time; NULL removes the rows */
    int64_list *ids;
    const pin_list *known; /* for a claim */
    int64_t end;
    bool granted;
} change;

static status write_change(lake *l, arena *a, void *context, error *err) {
    change *c = context;
    pin_list pins = {0};
    if (c->known)
        TRY(lake_lock_pins(&pins, a, l, err));
    c->granted = true;
    for (size_t i = 0; i < pins.count && pins.items[i].snapshot < c->end; i++) {
        const size_t at = LIST_LOWER_BOUND(c->known, &pins.items[i], compare_int64);
        c->granted &=
            at < c->known->count && c->known->items[at].snapshot == pins.items[i].snapshot;
    }
    const char *chosen = id_filter(a, "file_id", c->ids);
    if (!c->granted)
        return OK;
    if (c->column)
        return sql_exec(l->db,
                        arena_printf(a, "UPDATE dredge_released SET %s = %" PRId64 " WHERE %s",
                                     c->column, clock_now_us(), chosen),
                        SQL_NO_ARGS, err);
    /* DuckLake's own expiry queues a deleted file too, whose name may be another's by now. */
    TRY(sql_exec(
        l->db,
        arena_printf(
            a,
            "DELETE FROM ducklake_files_scheduled_for_deletion WHERE data_file_id IN"
            " (SELECT file_id FROM dredge_released WHERE deleted_at_us IS NOT NULL AND %s)",
            chosen),
        SQL_NO_ARGS, err));
    return sql_exec(l->db, arena_printf(a, "DELETE FROM dredge_released WHERE %s", chosen),
                    SQL_NO_ARGS, err);
}

static status apply(lake *l, change *c, error *err) {
    return c->ids->count == 0 || lake_only_projects(l) ? OK : lake_write(l, write_change, c, err);
}

status lake_take_back_files(lake *l, int64_list *ids, error *err) {
    return apply(l, &(change){.ids = ids}, err);
}

status lake_claim_released(bool *granted, lake *l, int64_list *ids, const pin_list *known,
                           int64_t end, error *err) {
    change claim = {"claimed_at_us", ids, known, end, true};
    TRY(apply(l, &claim, err));
    *granted = claim.granted;
    return OK;
}

status lake_confirm_deleted(lake *l, int64_list *ids, error *err) {
    return apply(l, &(change){.column = "deleted_at_us", .ids = ids}, err);
}

status lake_forget_released(lake *l, error *err) {
    SCRATCH(a);
    int64_list ids;
    TRY(list_ids(&ids, a, l,
                 "SELECT file_id FROM dredge_released WHERE NOT " IN_CATALOG " ORDER BY 1",
                 SQL_NO_ARGS, err));
    for (size_t from = 0; from < ids.count; from += RELEASE_BATCH_FILES) {
        int64_list batch = {.items = ids.items + from,
                            .count = MIN(ids.count - from, (size_t)RELEASE_BATCH_FILES)};
        TRY(lake_take_back_files(l, &batch, err));
    }
    return OK;
}
