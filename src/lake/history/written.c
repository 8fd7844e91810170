/* Sums the files and inlined rows that begin in a stretch of snapshots. */
#include "lake/history/written.h"

#include "lake/inlined/inlined.h"

status lake_count_written(lake_written *out, lake *l, int64_t after, int64_t last, error *err) {
    SCRATCH(a);
    sql_rows *sums;
    TRY(sql_query(&sums, a, l->db,
                  "SELECT CAST(coalesce(sum(record_count), 0) AS BIGINT),"
                  " CAST(coalesce(sum(file_size_bytes), 0) AS BIGINT)"
                  " FROM (SELECT begin_snapshot, record_count, file_size_bytes"
                  "  FROM ducklake_data_file UNION ALL"
                  "  SELECT begin_snapshot, 0, file_size_bytes FROM ducklake_delete_file) f"
                  " WHERE begin_snapshot > ? AND begin_snapshot <= ?",
                  SQL_ARGS(sql_int(after), sql_int(last)), err));
    *out = (lake_written){0};
    if (rows_next(sums))
        *out = (lake_written){rows_int(sums, 0), rows_int(sums, 1)};
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, a, l, err));
    const char *prefix = lake_inlined_prefix(l);
    for (size_t i = 0; i < inlined.count; i++) {
        const inlined_table *table = &inlined.items[i];
        if (table->schema_version == NONE || !table->rows)
            continue;
        const char *query = arena_printf(
            a, "SELECT count(*) FROM %s WHERE %sbegin_snapshot > ? AND %sbegin_snapshot <= ?",
            sql_quote_name(a, table->name), prefix, prefix);
        int64_t rows;
        TRY(sql_query_int(&rows, l->db, query, SQL_ARGS(sql_int(after), sql_int(last)), err));
        out->rows += rows;
    }
    return OK;
}
