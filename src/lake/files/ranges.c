/* Reads the bounds of one column. */
#include "lake/files/ranges.h"

#include "lake/inlined/inlined.h"

/* One grouping of all sources, and no join, for which a catalog without indexes or statistics might
 * choose nested loops. */
status lake_read_ranges(sql_rows **out, arena *a, lake *l, int64_t table_id, int64_t column_id,
                        error *err) {
    int64_list with_inlined = {0};
    TRY(lake_list_inlined_deletes(&with_inlined, a, l, err));
    const char *inlined =
        int64_list_has(&with_inlined, table_id)
            ? arena_printf(a,
                           " UNION ALL SELECT file_id, NULL, count(*), NULL, NULL, NULL, 0, NULL,"
                           "  NULL, NULL FROM %s GROUP BY file_id",
                           lake_inlined_deletes_name(a, table_id))
            : "";
    return sql_query(
        out, a, l->db,
        arena_printf(
            a,
            "SELECT id, max(records), CAST(sum(deleted) AS BIGINT), max(began), max(latest),"
            " max(mapping), max(known), max(missing), max(low), max(high) FROM ("
            " SELECT data_file_id AS id, record_count AS records, 0 AS deleted,"
            "  begin_snapshot AS began, partial_max AS latest, mapping_id AS mapping, 0 AS known,"
            "  CAST(NULL AS BIGINT) AS missing, CAST(NULL AS VARCHAR) AS low,"
            "  CAST(NULL AS VARCHAR) AS high"
            "  FROM ducklake_data_file WHERE table_id = ? AND end_snapshot IS NULL"
            " UNION ALL SELECT data_file_id, NULL, 0, NULL, NULL, NULL, 1, null_count, min_value,"
            "  max_value FROM ducklake_file_column_stats WHERE table_id = ? AND column_id = ?"
            " UNION ALL SELECT data_file_id, NULL, delete_count, NULL, NULL, NULL, 0, NULL, NULL,"
            "  NULL FROM ducklake_delete_file WHERE table_id = ? AND end_snapshot IS NULL"
            "%s) facts GROUP BY id HAVING max(records) IS NOT NULL ORDER BY id",
            inlined),
        SQL_ARGS(sql_int(table_id), sql_int(table_id), sql_int(column_id), sql_int(table_id)), err);
}

bool lake_next_range(file_range *out, sql_rows *rows) {
    if (!rows_next(rows))
        return false;
    *out = (file_range){.file_id = rows_int(rows, 0),
                        .rows = rows_int(rows, 1),
                        .deleted_rows = rows_int(rows, 2),
                        .newest_snapshot = MAX(rows_int(rows, 3), rows_int(rows, 4)),
                        .is_added = rows_int(rows, 5) != NONE,
                        .has_stats = rows_int(rows, 6) == 1,
                        .nulls = rows_int(rows, 7),
                        .min = rows_text(rows, 8),
                        .max = rows_text(rows, 9)};
    return true;
}
