#include "lake/inlined/current.h"

#include "base/buffer.h"
#include "lake/tables/layout.h"

#include <inttypes.h>
#include <strings.h>

/* Whether DuckLake inlines it in any kind of catalog. */
static bool can_inline(arena *a, const column *c, const char *prefix) {
    static const char *const own_names[] = {"row_id", "begin_snapshot", "end_snapshot"};
    for (size_t i = 0; i < COUNT_OF(own_names); i++)
        if (strcasecmp(c->name, arena_printf(a, "%s%s", prefix, own_names[i])) == 0)
            return false;
    return column_is_known(c) && !column_contains(c, "geometry");
}

static status create(lake *l, arena *a, int64_t table_id, int64_t version, const column *columns,
                     error *err) {
    const char *prefix = lake_inlined_prefix(l);
    const char *name =
        arena_printf(a, "ducklake_inlined_data_%" PRId64 "_%" PRId64, table_id, version);
    buffer statement = {.arena = a};
    buffer_printf(&statement,
                  "CREATE TABLE IF NOT EXISTS %s (%srow_id BIGINT, %sbegin_snapshot BIGINT,"
                  " %send_snapshot BIGINT",
                  name, prefix, prefix, prefix);
    for (size_t i = 0; i < columns->child_count; i++) {
        const column *c = &columns->children[i];
        if (!can_inline(a, c, prefix))
            return OK;
        buffer_printf(&statement, ", %s %s", sql_quote_name(a, c->name), column_sql_type(a, c));
    }
    buffer_add(&statement, ")");
    TRY(sql_exec(l->db, statement.data, SQL_NO_ARGS, err));
    return sql_exec(l->db,
                    "INSERT INTO ducklake_inlined_data_tables (table_id, table_name,"
                    " schema_version) VALUES (?, ?, ?)",
                    SQL_ARGS(sql_int(table_id), sql_text(name), sql_int(version)), err);
}

static status add_current(lake *l, const lake_table *table, error *err) {
    SCRATCH(a);
    const sql_args id = SQL_ARGS(sql_int(table->id));
    inlined_table highest = {.table_id = table->id};
    int64_t version;
    TRY(sql_query_int(&version, l->db,
                      "SELECT max(schema_version) FROM ducklake_schema_versions WHERE table_id = ?",
                      id, err));
    TRY(sql_query_int(
        &highest.schema_version, l->db,
        "SELECT max(schema_version) FROM ducklake_inlined_data_tables WHERE table_id = ?", id,
        err));
    if (version <= highest.schema_version)
        return OK;
    table_layout *layout;
    TRY(lake_read_layouts(&layout, a, l, &table, 1, err));
    if (!layout) /* whoever reads the table next tells why */
        return OK;
    const size_t era = layout->eras.count - 1;
    if (highest.schema_version != NONE) {
        int64_t snapshot;
        TRY(lake_inlined_snapshot(&snapshot, l, &highest, err));
        if (layout_era_at(layout, snapshot) == era)
            return OK;
    }
    const column *columns;
    TRY(layout_inlined_columns(&columns, layout, era, err));
    return create(l, a, table->id, version, columns, err);
}

status lake_add_current_inlined(lake *l, const inlined_list *before, error *err) {
    int64_t last_id = NONE;
    for (size_t i = 0; i < before->count; i++) {
        const inlined_table *inlined = &before->items[i];
        if (inlined->schema_version == NONE || inlined->table_id == last_id)
            continue;
        last_id = inlined->table_id;
        const lake_table *table = lake_find_table(l, last_id);
        if (table && !table->dropped)
            TRY(add_current(l, table, err));
    }
    return OK;
}
