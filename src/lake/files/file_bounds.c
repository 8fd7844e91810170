/* Streams statistics and partition values, so that memory does not grow with the files. */
#include "lake/files/file_bounds.h"

#include "base/text.h"

#include <string.h>

static const char *whole_text(const sql_rows *rows, int at) {
    const char *text = rows_text(rows, at);
    return text && strlen(text) == rows_bytes(rows, at) && utf8_is_valid(text, strlen(text)) ? text
                                                                                             : NULL;
}

static status visit_rows(sql *db, const char *query, sql_args args, bounds_visitor visit,
                         void *context, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(sql_query(&rows, a, db, query, args, err));
    while (rows_next(rows)) {
        const file_bounds bounds = {
            .file_id = rows_int(rows, 0),
            .rows = rows_int(rows, 1),
            .added = rows_int(rows, 2) != NONE,
            .stats = {.min = whole_text(rows, 3),
                      .max = whole_text(rows, 4),
                      .nulls = rows_int(rows, 5),
                      .contains_nan = rows_text(rows, 6) ? rows_bool(rows, 6) : NONE}};
        TRY(visit(context, &bounds, err));
    }
    return OK;
}

status lake_visit_file_bounds(lake *l, int64_t table_id, int64_t column_id, bounds_visitor visit,
                              void *context, error *err) {
    static const char query[] =
        "SELECT f.data_file_id, f.record_count, f.mapping_id, s.min_value, s.max_value,"
        " s.null_count, s.contains_nan FROM ducklake_data_file f"
        " JOIN ducklake_file_column_stats s ON s.data_file_id = f.data_file_id"
        " WHERE f.table_id = ? AND s.table_id = ? AND s.column_id = ? AND f.data_file_id < ?";
    const sql_value table = sql_int(table_id), id = sql_int(column_id);
    if (l->db != l->origin) /* a rehearsal has statistics only of the files that it made */
        TRY(visit_rows(l->origin, query, SQL_ARGS(table, table, id, sql_int(l->first_rehearsed_id)),
                       visit, context, err));
    return visit_rows(l->db, query, SQL_ARGS(table, table, id, sql_int(INT64_MAX)), visit, context,
                      err);
}

status lake_visit_partition_values(lake *l, int64_t table_id, const partition_spec *spec,
                                   size_t key, bounds_visitor visit, void *context, error *err) {
    const sql_value table = sql_int(table_id), keys = sql_int((int64_t)spec->keys.count);
    return visit_rows(
        l->db,
        "SELECT f.data_file_id, f.record_count, f.mapping_id, p.chosen, p.chosen, NULL, NULL"
        " FROM ducklake_data_file f JOIN (SELECT data_file_id,"
        "  max(CASE WHEN partition_key_index = ? THEN partition_value END) AS chosen"
        "  FROM ducklake_file_partition_value WHERE table_id = ? GROUP BY data_file_id"
        "  HAVING count(*) = ? AND count(DISTINCT partition_key_index) = count(*)"
        "  AND min(partition_key_index) = 0 AND max(partition_key_index) < count(*)) p"
        " ON p.data_file_id = f.data_file_id WHERE f.table_id = ? AND f.partition_id = ?",
        SQL_ARGS(sql_int((int64_t)key), table, keys, table, sql_int(spec->id)), visit, context,
        err);
}
