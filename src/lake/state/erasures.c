/* The tables of erased row ids, as runs, and of the added files that held them. */
#include "lake/state/erasures.h"

#include "lake/catalog/transaction.h"
#include "lake/history/snapshots.h"
#include "lake/state/own_tables.h"

static const own_table ERASED = {
    "dredge_erased",
    "table_id BIGINT, first_row_id BIGINT, last_row_id BIGINT, snapshot_id BIGINT"};
static const own_table ERASED_FILES = {"dredge_erased_files", "table_id BIGINT, path VARCHAR"};

/* Sets `out` to NULL if the table does not exist. */
static status query_own(sql_rows **out, arena *a, lake *l, const own_table *table,
                        const char *query, sql_args args, error *err) {
    bool exists;
    *out = NULL;
    TRY(lake_find_own_table(&exists, l, table, err));
    return exists ? sql_query(out, a, l->db, query, args, err) : OK;
}

static void add_run(int64_list *ids, arena *a, int64_t first, int64_t last) {
    for (int64_t id = ids->count ? MAX(first, ids->items[ids->count - 1] + 1) : first;
         first != NONE && id <= last; id++)
        LIST_ADD(a, ids, id);
}

status lake_read_erasures(erasure_record *out, arena *a, lake *l, int64_t table_id, error *err) {
    *out = (erasure_record){0};
    SCRATCH(work);
    sql_rows *rows;
    TRY(query_own(&rows, work, l, &ERASED,
                  "SELECT first_row_id, last_row_id, snapshot_id FROM dredge_erased"
                  " WHERE table_id = ? ORDER BY 1",
                  SQL_ARGS(sql_int(table_id)), err));
    while (rows && rows_next(rows)) {
        add_run(&out->row_ids, a, rows_int(rows, 0), rows_int(rows, 1));
        if (rows_int(rows, 2) != NONE)
            continue;
        add_run(&out->unfinished_ids, a, rows_int(rows, 0), rows_int(rows, 1));
        out->unfinished = true;
    }
    TRY(query_own(&rows, work, l, &ERASED_FILES,
                  "SELECT DISTINCT path FROM dredge_erased_files"
                  " WHERE table_id = ? AND path IS NOT NULL ORDER BY 1",
                  SQL_ARGS(sql_int(table_id)), err));
    while (rows && rows_next(rows))
        LIST_ADD(a, &out->added_files, arena_strdup(a, rows_text(rows, 0)));
    return OK;
}

status lake_last_erasure(int64_t *snapshot, lake *l, int64_t table_id, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(query_own(&rows, a, l, &ERASED,
                  "SELECT max(snapshot_id), count(*) - count(snapshot_id) FROM dredge_erased"
                  " WHERE table_id = ?",
                  SQL_ARGS(sql_int(table_id)), err));
    *snapshot = NONE;
    if (rows && rows_next(rows))
        *snapshot = rows_int(rows, 1) ? INT64_MAX : rows_int(rows, 0);
    return OK;
}

status lake_list_erased_tables(int64_list *ids, arena *a, lake *l, error *err) {
    *ids = (int64_list){0};
    sql_rows *rows;
    TRY(query_own(&rows, a, l, &ERASED, "SELECT DISTINCT table_id FROM dredge_erased ORDER BY 1",
                  SQL_NO_ARGS, err));
    while (rows && rows_next(rows))
        LIST_ADD(a, ids, rows_int(rows, 0));
    return OK;
}

typedef struct entries {
    int64_t table_id, snapshot;
    const int64_list *row_ids;
    const text_list *paths;
} entries;

static status write_runs(lake *l, arena *a, void *context, error *err) {
    const entries *e = context;
    const int64_t *id = e->row_ids->items;
    const sql_value table = sql_int(e->table_id), ended = sql_optional(e->snapshot);
    sql_bulk *bulk =
        sql_bulk_open(a, l->db, ERASED.name, "table_id, first_row_id, last_row_id, snapshot_id");
    if (!e->row_ids->count)
        TRY(sql_bulk_add(bulk, SQL_ARGS(table, sql_null(), sql_null(), ended), err));
    for (size_t first = 0, end; first < e->row_ids->count; first = end) {
        for (end = first + 1; end < e->row_ids->count && id[end] == id[end - 1] + 1;)
            end++;
        TRY(sql_bulk_add(bulk, SQL_ARGS(table, sql_int(id[first]), sql_int(id[end - 1]), ended),
                         err));
    }
    return sql_bulk_finish(bulk, err);
}

status lake_begin_erasure(lake *l, int64_t table_id, const int64_list *row_ids, error *err) {
    TRY(lake_create_own_table(l, &ERASED, err));
    return lake_write(l, write_runs, &(entries){table_id, NONE, row_ids, NULL}, err);
}

status lake_note_erased_rows(lake *l, int64_t table_id, const int64_list *row_ids, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    TRY(lake_create_own_table(l, &ERASED, err));
    return lake_write(l, write_runs, &(entries){table_id, head.snapshot, row_ids, NULL}, err);
}

status lake_finish_erasure(lake *l, int64_t table_id, int64_t snapshot, error *err) {
    return sql_exec(
        l->db,
        "UPDATE dredge_erased SET snapshot_id = ? WHERE table_id = ? AND snapshot_id IS NULL",
        SQL_ARGS(sql_int(snapshot), sql_int(table_id)), err);
}

static status write_paths(lake *l, arena *a, void *context, error *err) {
    const entries *e = context;
    sql_bulk *bulk = sql_bulk_open(a, l->db, ERASED_FILES.name, "table_id, path");
    for (size_t i = 0; i < e->paths->count; i++)
        TRY(sql_bulk_add(bulk, SQL_ARGS(sql_int(e->table_id), sql_text(e->paths->items[i])), err));
    return sql_bulk_finish(bulk, err);
}

status lake_note_erased_files(lake *l, int64_t table_id, const text_list *paths, error *err) {
    if (!paths->count)
        return OK;
    TRY(lake_create_own_table(l, &ERASED_FILES, err));
    return lake_write(l, write_paths, &(entries){.table_id = table_id, .paths = paths}, err);
}

static status delete_paths(lake *l, arena *a, void *context, error *err) {
    (void)a;
    const text_list *paths = context;
    for (size_t i = 0; i < paths->count; i++)
        TRY(sql_exec(l->db, "DELETE FROM dredge_erased_files WHERE path = ?",
                     SQL_ARGS(sql_text(paths->items[i])), err));
    return OK;
}

status lake_forget_erased_files(lake *l, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(query_own(&rows, a, l, &ERASED_FILES,
                  "SELECT DISTINCT path FROM dredge_erased_files WHERE path IS NOT NULL",
                  SQL_NO_ARGS, err));
    text_list gone = {0};
    while (rows && rows_next(rows))
        if (store_stat(&(store_object){0}, l->store, rows_text(rows, 0), err) == NOT_FOUND)
            LIST_ADD(a, &gone, arena_strdup(a, rows_text(rows, 0)));
    return gone.count ? lake_write(l, delete_paths, &gone, err) : OK;
}
