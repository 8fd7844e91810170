/* Judges by the catalog alone, since the files may be out of dredge's reach. */
#include "lake/delegated_values.h"

#include "lake/files.h"
#include "lake/layout.h"

static status check_flush(const char **reason, arena *a, lake *l, const lake_table *table,
                          error *err) {
    int64_t columns;
    TRY(sql_query_int(&columns, l->db,
                      "SELECT count(*) FROM ducklake_column WHERE table_id = ?"
                      " AND column_type IN ('int128', 'uint128', 'interval', 'timetz')",
                      SQL_ARGS(sql_int(table->id)), err));
    compaction_outcome planned = {0};
    if (columns)
        TRY(delegated_project(&planned, a, l, CALL_FLUSH, table, (compaction_limits){0}, err));
    if (planned.rows_flushed)
        *reason = "the extension would round its HUGEINT, INTERVAL or TIMETZ values";
    return OK;
}

/* A file that dredge wrote may have kept an older type, whenever it begins. */
static status check_history(const char **reason, arena *a, lake *l, const lake_table *table,
                            error *err) {
    table_layout *layout;
    TRY(lake_read_layout(&layout, a, l, table, err));
    const column_era *first = &layout->eras.items[layout->eras.count - 1];
    if (!first->family)
        return OK;
    while (first[-1].family == first->family)
        first--;
    int64_t files;
    TRY(sql_query_int(&files, l->db,
                      "SELECT count(*) FROM ducklake_data_file WHERE table_id = ?"
                      " AND end_snapshot IS NULL AND (begin_snapshot < ? OR path LIKE ?)",
                      SQL_ARGS(sql_int(table->id), sql_int(first->begin),
                               sql_text(arena_printf(a, "%%-d%s.parquet", l->mark))),
                      err));
    if (files)
        *reason = "the extension might cast a changed column, or fill in a default, inexactly";
    return OK;
}

/* The path of an added file may give a time without a zone. */
static status check_added(const char **reason, lake *l, const lake_table *table, error *err) {
    int64_t columns;
    TRY(sql_query_int(&columns, l->db,
                      "SELECT count(*) FROM ducklake_column c JOIN ducklake_name_mapping n"
                      " ON n.target_field_id = c.column_id AND CAST(n.is_partition AS BOOLEAN)"
                      " WHERE c.table_id = ? AND c.end_snapshot IS NULL AND c.column_type IN"
                      " ('timestamptz', 'timetz', 'interval', 'int128', 'uint128')"
                      " AND n.mapping_id IN (SELECT mapping_id FROM ducklake_data_file"
                      "  WHERE table_id = ? AND end_snapshot IS NULL)",
                      SQL_ARGS(sql_int(table->id), sql_int(table->id)), err));
    if (columns)
        *reason = "the extension might write the hive values of its added files inexactly";
    return OK;
}

status delegated_check_values(const char **reason, arena *a, lake *l, compaction_call call,
                              const lake_table *table, error *err) {
    *reason = NULL;
    if (call == CALL_FLUSH)
        return check_flush(reason, a, l, table, err);
    bool misfits;
    TRY(lake_has_misfits(&misfits, l, table->id, err));
    if (misfits)
        return fail(err, CORRUPT,
                    "it has files with partition values that do not fit their keys; run `dredge "
                    "check`");
    TRY(check_added(reason, l, table, err));
    return check_history(reason, a, l, table, err);
}
