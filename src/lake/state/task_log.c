/* A task's id stands in the change row of its snapshot, so that the two are committed, backed up
 * and restored together. */
#include "lake/state/task_log.h"

#include "base/json.h"
#include "lake/catalog/id_filter.h"

static status visit_changes(sql *db, int64_t after_snapshot, void (*visit)(void *, const char *),
                            void *context, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    const status result =
        sql_query(&rows, a, db,
                  "SELECT commit_extra_info FROM ducklake_snapshot_changes WHERE snapshot_id > ?"
                  " AND author = 'dredge' AND commit_extra_info LIKE '%" COMMITTED_TASKS_KEY "%'",
                  SQL_ARGS(sql_int(after_snapshot)), err);
    while (result == OK && rows_next(rows)) {
        json_t *info = json_loads(rows_text(rows, 0), 0, NULL);
        const json_t *ids = json_object_get(info, COMMITTED_TASKS_KEY);
        for (size_t i = 0; i < json_array_size(ids); i++)
            if (json_is_string(json_array_get(ids, i)))
                visit(context, json_string_value(json_array_get(ids, i)));
        json_decref(info);
    }
    return result;
}

status lake_visit_committed_tasks(lake *l, int64_t after_snapshot,
                                  void (*visit)(void *context, const char *id), void *context,
                                  error *err) {
    if (l->origin != l->db) /* a rehearsal's copy has only its own changes */
        TRY(visit_changes(l->origin, after_snapshot, visit, context, err));
    return visit_changes(l->db, after_snapshot, visit, context, err);
}

status lake_read_partitions(partition **out, arena *a, lake *l, const file_list *by_id,
                            error *err) {
    partition *all = *out = NEW_ARRAY(a, partition, by_id->count);
    int64_list ids = {0}, partitioned = {0};
    for (size_t i = 0; i < by_id->count; i++) {
        all[i].spec_id = NONE;
        LIST_ADD(a, &ids, by_id->items[i].file.id);
    }
    if (!ids.count)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  arena_printf(a,
                               "SELECT data_file_id, partition_id FROM ducklake_data_file"
                               " WHERE partition_id IS NOT NULL AND %s",
                               id_filter(a, "data_file_id", &ids)),
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        all[file_list_find(by_id, rows_int(rows, 0)) - by_id->items].spec_id = rows_int(rows, 1);
        LIST_ADD(a, &partitioned, rows_int(rows, 0));
    }
    if (!partitioned.count)
        return OK;
    TRY(sql_query(&rows, a, l->db,
                  arena_printf(a,
                               "SELECT data_file_id, partition_value"
                               " FROM ducklake_file_partition_value WHERE %s"
                               " ORDER BY data_file_id, partition_key_index",
                               id_filter(a, "data_file_id", &partitioned)),
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        partition *p = &all[file_list_find(by_id, rows_int(rows, 0)) - by_id->items];
        LIST_ADD(a, &p->values, arena_strdup(a, rows_text(rows, 1)));
    }
    return OK;
}
