/* Reads the paths in the catalog and identifies their files. Each visit is a single statement. */
#include "lake/files/references.h"

#include "base/stop.h"

#define DATA_FILES                                                                                 \
    "SELECT data_file_id, table_id, end_snapshot, path, path_is_relative, 0"                       \
    " FROM ducklake_data_file"
#define DELETE_FILES                                                                               \
    "SELECT delete_file_id, table_id, end_snapshot, path, path_is_relative, 0"                     \
    " FROM ducklake_delete_file"
#define QUEUED_FILES                                                                               \
    "SELECT data_file_id, NULL, NULL, path, path_is_relative, 1"                                   \
    " FROM ducklake_files_scheduled_for_deletion"

static lake_reference read_reference(arena *a, const lake *l, locator *loc, const sql_rows *rows) {
    const char *stored = rows_text(rows, 3);
    const bool relative = rows_bool(rows, 4);
    lake_reference reference = {.file_id = rows_int(rows, 0), .place = {.path = stored}};
    const char *path;
    if (rows_int(rows, 5) == 1) {
        reference.kind = REFERENCE_QUEUED;
        path = relative ? arena_printf(a, "%s%s", l->data_path, stored)
                        : bucket_path_normalize(a, stored);
    } else {
        reference.kind = rows_int(rows, 2) == NONE ? REFERENCE_LIVE : REFERENCE_HISTORY;
        path = lake_file_path(a, lake_find_table(l, rows_int(rows, 1)), stored, relative);
    }
    if (path && loc)
        reference.place = locator_identify(loc, a, path);
    return reference;
}

static status visit_query(lake *l, locator *loc, const char *query, sql_args args,
                          reference_visitor visit, void *context, error *err) {
    arena a = {0}, row = {0};
    sql_rows *rows;
    status result = sql_query(&rows, &a, l->db, query, args, err);
    while (result == OK && rows_next(rows)) {
        if (!rows_text(rows, 3))
            continue;
        const lake_reference reference = read_reference(&row, l, loc, rows);
        visit(context, &reference);
        arena_free(&row);
        result = stop_check(err);
    }
    arena_free(&a);
    return result;
}

status lake_visit_references(lake *l, locator *loc, bool with_queue, reference_visitor visit,
                             void *context, error *err) {
    const char *query = with_queue ? DATA_FILES " UNION ALL " DELETE_FILES
                                                " UNION ALL " QUEUED_FILES
                                   : DATA_FILES " UNION ALL " DELETE_FILES;
    return visit_query(l, loc, query, SQL_NO_ARGS, visit, context, err);
}

status lake_visit_imports(lake *l, locator *loc, int64_t first_id, reference_visitor visit,
                          void *context, error *err) {
    return visit_query(l, loc,
                       DATA_FILES " WHERE data_file_id >= ?"
                                  " AND (mapping_id IS NOT NULL OR path_is_relative IS NOT TRUE)",
                       SQL_ARGS(sql_int(first_id)), visit, context, err);
}
