/* Reads the sizes and lifetimes of files, the commits of writers, and the catalog's own size. */
#include "lake/catalog/usage.h"

#include "lake/catalog/dialect.h"

status lake_read_usage(sql_rows **out, arena *a, lake *l, error *err) {
    return sql_query(out, a, l->db,
                     "SELECT table_id, begin_snapshot, end_snapshot, partial_max, file_size_bytes,"
                     " record_count, 0, path, path_is_relative, data_file_id"
                     " FROM ducklake_data_file"
                     " UNION ALL SELECT d.table_id, d.begin_snapshot,"
                     " CASE WHEN d.end_snapshot IS NULL OR f.end_snapshot < d.end_snapshot"
                     "  THEN f.end_snapshot ELSE d.end_snapshot END,"
                     " d.partial_max, d.file_size_bytes, d.delete_count, 1, d.path,"
                     " d.path_is_relative, d.delete_file_id FROM ducklake_delete_file d"
                     " LEFT JOIN ducklake_data_file f ON f.data_file_id = d.data_file_id",
                     SQL_NO_ARGS, err);
}

bool lake_next_used(used_file *out, sql_rows *usage) {
    if (!rows_next(usage))
        return false;
    const int64_t bytes = rows_int(usage, 4), rows = rows_int(usage, 5);
    *out = (used_file){.id = rows_int(usage, 9),
                       .table_id = rows_int(usage, 0),
                       .begin = rows_int(usage, 1),
                       .end = rows_int(usage, 2),
                       .partial_max = rows_int(usage, 3),
                       .bytes = MAX(bytes, 0),
                       .rows = MAX(rows, 0),
                       .is_delete = rows_int(usage, 6) == 1,
                       .stored = rows_text(usage, 7),
                       .relative = rows_bool(usage, 8)};
    return true;
}

status lake_read_changes(sql_rows **out, arena *a, lake *l, error *err) {
    return sql_query(out, a, l->db,
                     "SELECT snapshot_id, changes_made FROM ducklake_snapshot_changes"
                     " WHERE changes_made IS NOT NULL ORDER BY snapshot_id",
                     SQL_NO_ARGS, err);
}

status lake_catalog_bytes(int64_t *bytes, arena *a, lake *l, error *err) {
    const char *query = dialect_of(l->origin)->bytes_query;
    if (query)
        return sql_query_int(bytes, l->origin, query, SQL_NO_ARGS, err);
    static const char *const suffixes[] = {"", ".wal", "-wal"};
    *bytes = NONE;
    for (size_t i = 0; l->catalog_file && i < COUNT_OF(suffixes); i++) {
        store_object file;
        error ignored;
        const char *path = arena_printf(a, "%s%s", l->catalog_file, suffixes[i]);
        if (store_stat(&file, l->store, path, &ignored) == OK)
            *bytes = MAX(*bytes, 0) + file.bytes;
    }
    return OK;
}
