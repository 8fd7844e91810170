/* Copies a catalog to scratch space, where a dry run may change it. */
#include "lake/catalog/rehearsal.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/catalog/transfer_table.h"
#include "lake/history/snapshots.h"
#include "lake/inlined/inlined.h"

#include <unistd.h>

static bool has_primary_key(const char *table) {
    return text_equal(table, "ducklake_snapshot") || text_equal(table, "ducklake_data_file") ||
           text_equal(table, "ducklake_delete_file");
}

static bool stays_empty(const char *table) {
    return text_equal(table, "ducklake_snapshot_changes") ||
           text_ends_with(table, "_column_stats") || text_ends_with(table, "_variant_stats");
}

static status copy_rows(sql *to, arena *a, sql *from, const char *table, const char *columns,
                        error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, from,
                  arena_printf(a, "SELECT %s FROM %s", columns, sql_quote_name(a, table)),
                  SQL_NO_ARGS, err));
    const size_t count = (size_t)rows_columns(rows);
    sql_value *values = NEW_ARRAY(a, sql_value, count);
    sql_bulk *bulk = sql_bulk_open(a, to, table, columns);
    while (rows_next(rows)) {
        for (size_t i = 0; i < count; i++)
            values[i] = rows_value(rows, (int)i);
        TRY(sql_bulk_add(bulk, (sql_args){values, count}, err));
    }
    return sql_bulk_finish(bulk, err);
}

static status find_columns(text_list *names, arena *a, const lake *l, const char *table,
                           error *err) {
    if (!transfer_holds_inlined_rows(table))
        return sql_list_columns(names, a, l->origin, table, err);
    static const char *const system[] = {"row_id", "begin_snapshot", "end_snapshot"};
    for (size_t i = 0; i < COUNT_OF(system); i++)
        LIST_ADD(a, names, arena_printf(a, "%s%s", lake_inlined_prefix(l), system[i]));
    return OK;
}

static status copy_table(lake *l, arena *a, const char *table, error *err) {
    TRY(stop_check(err));
    text_list names = {0};
    TRY(find_columns(&names, a, l, table, err));
    buffer columns = {.arena = a}, definition = {.arena = a};
    for (size_t i = 0; i < names.count; i++) {
        const char *name = sql_quote_name(a, names.items[i]);
        buffer_printf(&columns, "%s%s", i ? ", " : "", name);
        buffer_printf(&definition, "%s%s%s", i ? ", " : "", name,
                      i == 0 && has_primary_key(table) ? " INTEGER PRIMARY KEY" : "");
    }
    TRY(sql_exec(l->db,
                 arena_printf(a, "CREATE TABLE %s (%s)", sql_quote_name(a, table), definition.data),
                 SQL_NO_ARGS, err));
    return stays_empty(table) ? OK : copy_rows(l->db, a, l->origin, table, columns.data, err);
}

static status copy_tables(lake *l, error *err) {
    text_list tables = {0};
    TRY(transfer_list_tables(&tables, l->arena, l->origin, err));
    TRY(sql_begin(l->db, SQL_WRITE, err));
    for (size_t i = 0; i < tables.count; i++) {
        const char *table = tables.items[i];
        SCRATCH(a);
        TRY(copy_table(l, a, table, err));
    }
    return sql_commit(l->db, err);
}

status lake_start_rehearsal(lake *l, error *err) {
    const sql_config copy = {
        .dialect = SQL_SQLITE,
        .target = scratch_file(l->scratch, l->arena, ".sqlite"),
        .create = true,
        .disposable = true,
    };
    TRY(sql_open(&l->db, l->arena, &copy, err));
    unlink(copy.target); /* it may hold file keys, which not even a kill must leave behind */
    TRY(sql_begin(l->origin, SQL_READ, err));
    const status result = copy_tables(l, err);
    sql_rollback(l->origin);
    TRY(result);
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    l->first_rehearsed_id = head.next_file_id;
    return OK;
}
