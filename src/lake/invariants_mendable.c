/* Finds the faults that a repair can mend: low counters, ownerless rows and missing indexes. */
#include "lake/invariants.h"

enum {
    MANY_STATISTICS = 100000
};

const char low_counters_query[] =
    "SELECT next_file_id, file_id, next_catalog_id, catalog_id FROM ducklake_snapshot,"
    " (SELECT max(id) AS file_id FROM (SELECT max(data_file_id) AS id FROM ducklake_data_file"
    "  UNION ALL SELECT max(delete_file_id) FROM ducklake_delete_file"
    "  UNION ALL SELECT max(mapping_id) FROM ducklake_column_mapping) ids) files,"
    " (SELECT max(id) AS catalog_id FROM (SELECT max(schema_id) AS id FROM ducklake_schema"
    "  UNION ALL SELECT max(table_id) FROM ducklake_table"
    "  UNION ALL SELECT max(view_id) FROM ducklake_view) ids) objects"
    " WHERE snapshot_id = (SELECT max(snapshot_id) FROM ducklake_snapshot)"
    " AND (coalesce(next_file_id, -1) <= coalesce(file_id, -1)"
    "  OR coalesce(next_catalog_id, -1) <= coalesce(catalog_id, -1))";

/* SQLite would run NOT EXISTS for each row, and PostgreSQL would do so with a large NOT IN. */
static const char *unmatched(arena *a, const lake *l, const char *table, const char *field,
                             const char *owners, const char *key) {
    if (sql_dialect_of(l->db) == SQL_SQLITE)
        return arena_printf(a, "%s NOT IN (SELECT %s FROM %s WHERE %s IS NOT NULL)", field, key,
                            owners, key);
    return arena_printf(a, "NOT EXISTS (SELECT 1 FROM %s o WHERE o.%s = %s.%s)", owners, key, table,
                        field);
}

static row_selection without_file(arena *a, const lake *l, const char *table, const char *field) {
    return (row_selection){table,
                           unmatched(a, l, table, field, "ducklake_data_file", "data_file_id")};
}

/* While a table has data, the rows that describe it are the way to bring it back. */
static row_selection without_table(arena *a, const lake *l, const char *table) {
    return (row_selection){
        table,
        arena_printf(a, "table_id IS NOT NULL AND %s AND %s AND %s",
                     unmatched(a, l, table, "table_id", "ducklake_table", "table_id"),
                     unmatched(a, l, table, "table_id", "ducklake_inlined_data_tables", "table_id"),
                     unmatched(a, l, table, "table_id", "ducklake_data_file", "table_id"))};
}

selection_list lake_ownerless_rows(arena *a, const lake *l, const inlined_list *inlined) {
    static const char *const of_files[] = {"ducklake_file_column_stats",
                                           "ducklake_file_variant_stats",
                                           "ducklake_file_partition_value"};
    static const char *const of_tables[] = {
        "ducklake_column",           "ducklake_column_tag",      "ducklake_partition_info",
        "ducklake_partition_column", "ducklake_sort_info",       "ducklake_sort_expression",
        "ducklake_table_stats",      "ducklake_schema_versions", "ducklake_table_column_stats"};
    selection_list all = {0};
    for (size_t i = 0; i < COUNT_OF(of_files); i++)
        LIST_ADD(a, &all, without_file(a, l, of_files[i], "data_file_id"));
    for (size_t i = 0; i < COUNT_OF(of_tables); i++)
        LIST_ADD(a, &all, without_table(a, l, of_tables[i]));
    for (size_t i = 0; i < inlined->count; i++)
        if (inlined->items[i].schema_version == NONE && inlined->items[i].rows > 0)
            LIST_ADD(a, &all, without_file(a, l, inlined->items[i].name, "file_id"));
    return all;
}

static status count_inlined_ids(counter_list *by_table, arena *a, lake *l, const inlined_table *t,
                                error *err) {
    const size_t at = LIST_LOWER_BOUND(by_table, &t->table_id, compare_int64);
    if (t->schema_version == NONE || t->rows == 0 || at >= by_table->count ||
        by_table->items[at].table_id != t->table_id)
        return OK;
    int64_t needed;
    TRY(sql_query_int(&needed, l->db,
                      arena_printf(a, "SELECT max(%srow_id) + 1 FROM %s", lake_inlined_prefix(l),
                                   sql_quote_name(a, t->name)),
                      SQL_NO_ARGS, err));
    by_table->items[at].needed = MAX(by_table->items[at].needed, needed);
    return OK;
}

status lake_low_row_counters(counter_list *out, arena *a, lake *l, const inlined_list *inlined,
                             error *err) {
    sql_rows *rows;
    /* A file that spans snapshots can hold several versions of a row, so its count says nothing
     * about its ids. */
    TRY(sql_query(&rows, a, l->db,
                  "SELECT s.table_id, s.next_row_id, coalesce(f.needed, 0)"
                  " FROM ducklake_table_stats s LEFT JOIN (SELECT table_id, max(row_id_start +"
                  "  CASE WHEN partial_max IS NULL THEN record_count ELSE 1 END) AS needed"
                  "  FROM ducklake_data_file WHERE record_count > 0 GROUP BY table_id) f"
                  " ON f.table_id = s.table_id WHERE s.table_id IS NOT NULL ORDER BY 1",
                  SQL_NO_ARGS, err));
    counter_list all = {0};
    while (rows_next(rows))
        LIST_ADD(a, &all, (row_counter){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    for (size_t i = 0; i < inlined->count; i++)
        TRY(count_inlined_ids(&all, a, l, &inlined->items[i], err));
    *out = (counter_list){0};
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].next < all.items[i].needed)
            LIST_ADD(a, out, all.items[i]);
    return OK;
}

status lake_missing_indexes(index_list *out, arena *a, lake *l, error *err) {
    static const stats_index wanted[] = {
        {"dredge_stats_by_column", "table_id", "table_id, column_id"},
        {"dredge_stats_by_file", "data_file_id", "data_file_id"},
    };
    *out = (index_list){0};
    if (sql_dialect_of(l->db) != SQL_POSTGRES)
        return OK;
    int64_t count;
    TRY(sql_query_int(&count, l->db,
                      "SELECT count(*) FROM (SELECT 1 FROM ducklake_file_column_stats LIMIT ?) s",
                      SQL_ARGS(sql_int(MANY_STATISTICS)), err));
    for (size_t i = 0; count == MANY_STATISTICS && i < COUNT_OF(wanted); i++) {
        int64_t found;
        TRY(sql_query_int(&found, l->db,
                          "SELECT count(*) FROM pg_index i JOIN pg_attribute c"
                          " ON c.attrelid = i.indrelid AND c.attnum = i.indkey[0]"
                          " WHERE i.indrelid = to_regclass('ducklake_file_column_stats')"
                          " AND i.indisvalid AND c.attname = ?",
                          SQL_ARGS(sql_text(wanted[i].first_column)), err));
        if (found == 0)
            LIST_ADD(a, out, wanted[i]);
    }
    return OK;
}
