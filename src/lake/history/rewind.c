/* Removes the rows that began after a snapshot, and reopens those that ended after it. The
 * counters of ids keep their newest values, so that no id is given out twice. */
#include "lake/history/rewind.h"

#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/format.h"
#include "lake/catalog/transaction.h"
#include "lake/history/snapshots.h"
#include "lake/inlined/current.h"
#include "lake/inlined/unlist.h"
#include "lake/tables/bounds.h"

#include <inttypes.h>

static const char *const versioned[] = {
    "ducklake_schema",    "ducklake_table",      "ducklake_view",        "ducklake_column",
    "ducklake_tag",       "ducklake_column_tag", "ducklake_macro",       "ducklake_partition_info",
    "ducklake_sort_info", "ducklake_data_file",  "ducklake_delete_file",
};

/* Rows that go when no row of `owners` has their `key`. Owners come before what they own. */
static const struct {
    const char *table, *key, *owners;
} dependents[] = {
    {"ducklake_delete_file", "data_file_id", "ducklake_data_file"},
    {"ducklake_file_column_stats", "data_file_id", "ducklake_data_file"},
    {"ducklake_file_variant_stats", "data_file_id", "ducklake_data_file"},
    {"ducklake_file_partition_value", "data_file_id", "ducklake_data_file"},
    {"ducklake_column_mapping", "mapping_id", "ducklake_data_file"},
    {"ducklake_name_mapping", "mapping_id", "ducklake_column_mapping"},
    {"ducklake_partition_column", "partition_id", "ducklake_partition_info"},
    {"ducklake_sort_expression", "sort_id", "ducklake_sort_info"},
    {"ducklake_macro_impl", "macro_id", "ducklake_macro"},
    {"ducklake_macro_parameters", "macro_id", "ducklake_macro"},
    {"ducklake_table_stats", "table_id", "ducklake_table"},
    {"ducklake_inlined_data_tables", "table_id", "ducklake_table"},
};

static const char *const last_steps[] = {
    ("DELETE FROM ducklake_table_column_stats WHERE (table_id, column_id) NOT IN"
     " (SELECT table_id, column_id FROM ducklake_column)"),
    ("DELETE FROM ducklake_metadata WHERE scope = 'table'"
     " AND scope_id NOT IN (SELECT table_id FROM ducklake_table)"),
    ("DELETE FROM ducklake_metadata WHERE scope = 'schema'"
     " AND scope_id NOT IN (SELECT schema_id FROM ducklake_schema)"),
};

/* Each takes the snapshot, and runs if its table exists. */
static const struct {
    const char *table, *statement;
} cuts[] = {
    {"ducklake_snapshot", "DELETE FROM ducklake_snapshot WHERE snapshot_id > ?"},
    {"ducklake_snapshot_changes", "DELETE FROM ducklake_snapshot_changes WHERE snapshot_id > ?"},
    {"ducklake_schema_versions", "DELETE FROM ducklake_schema_versions WHERE begin_snapshot > ?"},
    {"dredge_pins", "DELETE FROM dredge_pins WHERE snapshot_id > ?"},
    {"dredge_released", "DELETE FROM dredge_released WHERE end_snapshot > ?"},
    /* The snapshot exists, so no expired range holds it. */
    {"dredge_expired", "DELETE FROM dredge_expired WHERE first_snapshot > ?"},
};

status lake_require_snapshot(lake *l, int64_t snapshot, error *err) {
    int64_t found;
    TRY(sql_query_int(&found, l->db,
                      "SELECT snapshot_id FROM ducklake_snapshot WHERE snapshot_id = ?",
                      SQL_ARGS(sql_int(snapshot)), err));
    if (found == NONE)
        return fail(err, NOT_FOUND,
                    "%s has no snapshot %" PRId64 "; if it has expired, get it from a backup that "
                    "has it, with `dredge restore --snapshot %" PRId64 "`",
                    l->label, snapshot, snapshot);
    return OK;
}

static status cut_versions(lake *l, arena *a, const char *table, const char *prefix,
                           int64_t snapshot, error *err) {
    table = sql_quote_name(a, table);
    const sql_args args = SQL_ARGS(sql_int(snapshot));
    TRY(sql_exec(l->db, arena_printf(a, "DELETE FROM %s WHERE %sbegin_snapshot > ?", table, prefix),
                 args, err));
    return sql_exec(l->db,
                    arena_printf(a, "UPDATE %s SET %send_snapshot = NULL WHERE %send_snapshot > ?",
                                 table, prefix, prefix),
                    args, err);
}

static status cut_snapshots(lake *l, arena *a, const lake_head *head, int64_t snapshot,
                            error *err) {
    text_list names = {0};
    TRY(sql_list_tables(&names, a, l->db, err));
    for (size_t i = 0; i < names.count; i++)
        for (size_t k = 0; k < COUNT_OF(cuts); k++)
            if (text_equal(names.items[i], cuts[k].table))
                TRY(sql_exec(l->db, cuts[k].statement, SQL_ARGS(sql_int(snapshot)), err));
    return sql_exec(
        l->db,
        "UPDATE ducklake_snapshot SET next_file_id = ?, next_catalog_id = ? WHERE snapshot_id = ?",
        SQL_ARGS(sql_int(head->next_file_id), sql_int(head->next_catalog_id), sql_int(snapshot)),
        err);
}

/* A later bound may not parse in the earlier type. */
static status forget_retyped_bounds(lake *l, int64_t snapshot, error *err) {
    return sql_exec(
        l->db,
        "UPDATE ducklake_table_column_stats SET min_value = NULL, max_value = NULL"
        " WHERE (table_id, column_id) IN (SELECT c.table_id, c.column_id FROM ducklake_column c"
        " JOIN ducklake_column later ON later.table_id = c.table_id"
        " AND later.column_id = c.column_id AND later.column_type <> c.column_type"
        " WHERE later.begin_snapshot > ? AND c.end_snapshot > ?)",
        SQL_ARGS(sql_int(snapshot), sql_int(snapshot)), err);
}

static status cut_inlined(lake *l, arena *a, const inlined_table *inlined, const lake_head *head,
                          error *err) {
    const char *name = sql_quote_name(a, inlined->name);
    int64_t owner;
    TRY(sql_query_int(&owner, l->db, "SELECT max(table_id) FROM ducklake_table WHERE table_id = ?",
                      SQL_ARGS(sql_int(inlined->table_id)), err));
    if (owner == NONE || inlined->schema_version > head->schema_version)
        return sql_exec(l->db, arena_printf(a, "DROP TABLE %s", name), SQL_NO_ARGS, err);
    if (!inlined->rows)
        return OK;
    if (inlined->schema_version != NONE)
        return cut_versions(l, a, inlined->name, lake_inlined_prefix(l), head->snapshot, err);
    return sql_exec(l->db, arena_printf(a, "DELETE FROM %s WHERE begin_snapshot > ?", name),
                    SQL_ARGS(sql_int(head->snapshot)), err);
}

static status cut_all_inlined(lake *l, arena *a, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    TRY(lake_relist_inlined(l, a, err));
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, a, l, err));
    for (size_t i = 0; i < inlined.count; i++)
        TRY(cut_inlined(l, a, &inlined.items[i], &head, err));
    return sql_exec(l->db, "DELETE FROM ducklake_inlined_data_tables WHERE schema_version > ?",
                    SQL_ARGS(sql_int(head.schema_version)), err);
}

static status remove_dependents(lake *l, arena *a, error *err) {
    for (size_t i = 0; i < COUNT_OF(dependents); i++) {
        const char *key = dependents[i].key, *table = dependents[i].table;
        const char *statement =
            arena_printf(a, "DELETE FROM %s WHERE %s", table,
                         dialect_unmatched(a, l->db, table, key, dependents[i].owners, key));
        TRY(sql_exec(l->db, statement, SQL_NO_ARGS, err));
    }
    for (size_t i = 0; i < COUNT_OF(last_steps); i++)
        TRY(sql_exec(l->db, last_steps[i], SQL_NO_ARGS, err));
    return OK;
}

static status write_rewind(lake *l, arena *a, void *context, error *err) {
    const int64_t snapshot = *(const int64_t *)context;
    TRY(lake_require_snapshot(l, snapshot, err));
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    if (head.snapshot == snapshot)
        return OK;
    TRY(cut_snapshots(l, a, &head, snapshot, err));
    TRY(forget_retyped_bounds(l, snapshot, err));
    for (size_t i = 0; i < COUNT_OF(versioned); i++)
        TRY(cut_versions(l, a, versioned[i], "", snapshot, err));
    if (lake_formats[l->format].view_column_tags)
        TRY(cut_versions(l, a, "ducklake_view_column_tag", "", snapshot, err));
    TRY(cut_all_inlined(l, a, err));
    TRY(remove_dependents(l, a, err));
    return lake_mark_bounds_inexact(l, NONE, err);
}

static status write_current_inlined(lake *l, arena *a, void *before, error *err) {
    (void)a;
    return lake_add_current_inlined(l, before, err);
}

status lake_rewind(lake *l, int64_t snapshot, error *err) {
    SCRATCH(a);
    inlined_list before;
    TRY(lake_list_inlined(&before, a, l, err));
    TRY(lake_write(l, write_rewind, &snapshot, err));
    TRY(lake_load_tables(l, err));
    return lake_write(l, write_current_inlined, &before, err);
}
