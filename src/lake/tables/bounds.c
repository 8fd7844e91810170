/* Reads and writes the statistics of whole tables. */
#include "lake/tables/bounds.h"

#include "lake/catalog/format.h"

static int64_t read_flag(const sql_rows *rows, int at) {
    return rows_text(rows, at) ? rows_bool(rows, at) : NONE;
}

static sql_value flag_value(int64_t flag) {
    return flag == NONE ? sql_null() : sql_bool(flag);
}

status lake_read_bounds(stats_list *out, arena *a, lake *l, int64_t table_id, error *err) {
    *out = (stats_list){0};
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT column_id, contains_null, contains_nan, min_value, max_value"
                  " FROM ducklake_table_column_stats WHERE table_id = ?",
                  SQL_ARGS(sql_int(table_id)), err));
    while (rows_next(rows))
        LIST_ADD(a, out,
                 (column_stats){.column_id = rows_int(rows, 0),
                                .nulls = read_flag(rows, 1),
                                .contains_nan = read_flag(rows, 2),
                                .min = arena_strdup(a, rows_text(rows, 3)),
                                .max = arena_strdup(a, rows_text(rows, 4))});
    return OK;
}

status lake_read_record_count(int64_t *count, lake *l, int64_t table_id, error *err) {
    return sql_query_int(count, l->db,
                         "SELECT record_count FROM ducklake_table_stats WHERE table_id = ?",
                         SQL_ARGS(sql_int(table_id)), err);
}

status lake_write_bounds(lake *l, int64_t table_id, const stats_list *bounds, error *err) {
    for (size_t i = 0; i < bounds->count; i++) {
        const column_stats *s = &bounds->items[i];
        const sql_value table = sql_int(table_id), id = sql_int(s->column_id);
        TRY(sql_exec(l->db,
                     "UPDATE ducklake_table_column_stats SET contains_null = ?, contains_nan = ?,"
                     " min_value = ?, max_value = ? WHERE table_id = ? AND column_id = ?",
                     SQL_ARGS(flag_value(s->nulls), flag_value(s->contains_nan), sql_text(s->min),
                              sql_text(s->max), table, id),
                     err));
        if (lake_formats[l->format].exact_bounds)
            TRY(sql_exec(l->db,
                         "UPDATE ducklake_table_column_stats SET min_is_exact = NULL,"
                         " max_is_exact = NULL WHERE table_id = ? AND column_id = ?",
                         SQL_ARGS(table, id), err));
    }
    return OK;
}

/* Live rows have distinct ids, so there are at most `next_row_id` of them. */
status lake_mark_bounds_inexact(lake *l, int64_t table_id, error *err) {
    return sql_exec(l->db,
                    "UPDATE ducklake_table_stats SET record_count = next_row_id + 1"
                    " WHERE record_count <= next_row_id AND table_id BETWEEN ? AND ?",
                    SQL_ARGS(sql_int(table_id), sql_int(table_id == NONE ? INT64_MAX : table_id)),
                    err);
}
