/* Reads what a backup needs to know of a catalog. */
#include "lake/catalog/contents.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/transfer_table.h"

#include <string.h>

status lake_view_copy(lake **out, arena *a, const lake *l, sql *duckdb, const char *data_path,
                      error *err) {
    lake *view = NEW(a, lake);
    *view = *l;
    view->arena = a;
    view->db = view->origin = duckdb;
    view->data_path = data_path;
    view->delegated = NULL;
    view->sharing = NULL;
    *out = view;
    return lake_load_tables(view, err);
}

status lake_read_named_files(sql_rows **out, arena *a, lake *l, error *err) {
    return sql_query(out, a, l->db,
                     "SELECT 0, data_file_id, table_id, path, path_is_relative, file_size_bytes"
                     " FROM ducklake_data_file WHERE path IS NOT NULL UNION ALL"
                     " SELECT 1, delete_file_id, table_id, path, path_is_relative, file_size_bytes"
                     " FROM ducklake_delete_file WHERE path IS NOT NULL UNION ALL"
                     " SELECT 2, data_file_id, NULL, path, path_is_relative, NULL"
                     " FROM ducklake_files_scheduled_for_deletion WHERE path IS NOT NULL",
                     SQL_NO_ARGS, err);
}

bool lake_next_named_file(named_file *out, arena *a, const lake *l, sql_rows *files) {
    if (!rows_next(files))
        return false;
    const int64_t source = rows_int(files, 0);
    const bool queued = source == 2;
    const char *stored = rows_text(files, 3);
    const lake_table root = {.folder = l->data_path};
    const lake_table *table = queued ? &root : lake_find_table(l, rows_int(files, 2));
    const char *path = lake_file_path(a, table, stored, rows_bool(files, 4));
    const char *kind = source == 0 ? "data" : "delete";
    *out = (named_file){.kind = queued ? "queued" : kind,
                        .id = rows_int(files, 1),
                        .path = path ? path : stored,
                        .unresolved = !path,
                        .bytes = rows_int(files, 5)};
    return true;
}

static status read_time(int64_t *time_us, arena *a, lake *l, const char *query, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, query, SQL_NO_ARGS, err));
    if (!rows_next(rows) || !rows_text(rows, 0) || !time_parse(time_us, rows_text(rows, 0)))
        *time_us = 0;
    return OK;
}

status lake_read_time_span(int64_t *oldest_us, int64_t *newest_us, arena *a, lake *l, error *err) {
    TRY(read_time(oldest_us, a, l,
                  "SELECT snapshot_time FROM ducklake_snapshot ORDER BY snapshot_id LIMIT 1", err));
    return read_time(
        newest_us, a, l,
        "SELECT snapshot_time FROM ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1", err);
}

status lake_read_marks(text_list *marks, arena *a, lake *l, error *err) {
    *marks = (text_list){0};
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT schema_uuid FROM ducklake_schema ORDER BY schema_id LIMIT 100",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, marks, lake_mark_of(a, rows_text(rows, 0)));
    return OK;
}

status lake_drop_stale_zeros(lake *l, error *err) {
    SCRATCH(a);
    const char *prefix = transfer_zeros_name(a, "");
    text_list tables = {0};
    TRY(sql_list_tables(&tables, a, l->db, err));
    for (size_t i = 0; i < tables.count; i++) {
        const char *zeros = tables.items[i];
        if (!text_starts_with(zeros, prefix))
            continue;
        text_list columns = {0};
        TRY(sql_list_columns(&columns, a, l->db, zeros, err));
        const char *row_id = sql_quote_name(a, columns.items[0]);
        TRY(sql_exec(l->db,
                     arena_printf(a, "DELETE FROM %s WHERE %s NOT IN (SELECT %s FROM %s)",
                                  sql_quote_name(a, zeros), row_id, row_id,
                                  sql_quote_name(a, zeros + strlen(prefix))),
                     SQL_NO_ARGS, err));
    }
    return OK;
}
