/* Each kind of trace is a table, a condition on its rows, and a change after which that is false.
 */
#include "lake/tables/traces.h"

#include "lake/catalog/id_filter.h"

#include <inttypes.h>

/* Without a box, that of the next insert would become the table's, and hide the older rows. */
#define ANY_BOX                                                                                    \
    "'{\"bbox\": {\"xmin\": -1e308, \"xmax\": 1e308, \"ymin\": -1e308, \"ymax\": 1e308,"           \
    " \"zmin\": -1e308, \"zmax\": 1e308, \"mmin\": -1e308, \"mmax\": 1e308}, \"types\": []}'"

typedef struct trace {
    const char *table, *condition;
    const char *change; /* NULL removes the rows */
    bool of_gone_files;
} trace;

static const trace traces[] = {
    {"ducklake_table_column_stats", "extra_stats LIKE '[%'", "extra_stats = NULL", false},
    {"ducklake_table_column_stats", "extra_stats LIKE '{%bbox%' AND extra_stats <> " ANY_BOX,
     "extra_stats = " ANY_BOX, false},
    {"ducklake_file_column_stats", "coalesce(min_value, max_value, extra_stats) IS NOT NULL",
     "min_value = NULL, max_value = NULL, extra_stats = NULL", true},
    {"ducklake_file_variant_stats", "1 = 1", NULL, true},
    /* Readers skip a file without its bucket, and would give a part of the rows. */
    {"ducklake_file_partition_value",
     "partition_value IS NOT NULL AND EXISTS (SELECT 1 FROM ducklake_partition_column c"
     " JOIN ducklake_data_file f ON f.partition_id = c.partition_id AND f.table_id = c.table_id"
     " WHERE f.data_file_id = ducklake_file_partition_value.data_file_id"
     " AND c.partition_key_index = ducklake_file_partition_value.partition_key_index"
     " AND c.transform = 'identity')",
     "partition_value = NULL", true},
    {"ducklake_data_file", "path LIKE '%=%/%'",
     "path = 'released-' || CAST(data_file_id AS VARCHAR) || '.parquet', path_is_relative = true",
     true},
};

static const char *rows_of(arena *a, const lake *l, const trace *t, int64_t table_id,
                           int64_list *gone_files) {
    return arena_printf(a, "table_id = %" PRId64 " AND %s AND %s", table_id,
                        t->of_gone_files ? id_filter_for(a, l->db, "data_file_id", gone_files)
                                         : "1 = 1",
                        t->condition);
}

status lake_has_traces(bool *any, lake *l, int64_t table_id, int64_list *gone_files, error *err) {
    SCRATCH(a);
    int64_t found = NONE;
    for (const trace *t = traces; t < traces + COUNT_OF(traces) && found == NONE; t++)
        if (!t->of_gone_files || gone_files->count)
            TRY(sql_query_int(&found, l->db,
                              arena_printf(a, "SELECT 1 FROM %s WHERE %s LIMIT 1", t->table,
                                           rows_of(a, l, t, table_id, gone_files)),
                              SQL_NO_ARGS, err));
    *any = found != NONE;
    return OK;
}

status lake_blur_traces(lake *l, int64_t table_id, int64_list *gone_files, error *err) {
    SCRATCH(a);
    for (const trace *t = traces; t < traces + COUNT_OF(traces); t++) {
        if (t->of_gone_files && !gone_files->count)
            continue;
        const char *rows = rows_of(a, l, t, table_id, gone_files);
        TRY(sql_exec(l->db,
                     t->change
                         ? arena_printf(a, "UPDATE %s SET %s WHERE %s", t->table, t->change, rows)
                         : arena_printf(a, "DELETE FROM %s WHERE %s", t->table, rows),
                     SQL_NO_ARGS, err));
    }
    return OK;
}
