/* Gives back a catalog's free space, and finds and adds the indexes that it lacks. */
#include "lake/catalog/upkeep.h"

#include "lake/catalog/dialect.h"
#include "sql/postgres/extras.h"

enum {
    MANY_STATISTICS = 100000
};

status lake_vacuum(int64_t *freed_bytes, lake *l, sql_vacuum_mode mode, error *err) {
    *freed_bytes = 0;
    return l->mode == LAKE_MAINTAIN ? sql_vacuum(freed_bytes, l->db, mode, err) : OK;
}

status lake_missing_indexes(index_list *out, arena *a, lake *l, error *err) {
    static const stats_index wanted[] = {
        {"dredge_stats_by_column", "table_id", "table_id, column_id"},
        {"dredge_stats_by_file", "data_file_id", "data_file_id"},
    };
    *out = (index_list){0};
    if (!dialect_of(l->db)->needs_indexes)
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

status lake_add_index(lake *l, const stats_index *index, error *err) {
    SCRATCH(a);
    return sql_postgres_build_index(l->db, a, index->name, "ducklake_file_column_stats",
                                    index->columns, err);
}
