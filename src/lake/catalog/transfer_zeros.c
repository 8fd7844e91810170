/* Keeps the sign of inlined zeros in the copy of a catalog. DuckDB's compression takes -0.0 and 0.0
 * for one value, and its constant compression cannot be turned off. So a column with a negative
 * zero, at any depth, is copied once more as text, into a table beside its own. */
#include "base/buffer.h"
#include "base/text.h"
#include "lake/catalog/transfer_table.h"

#include <string.h>

enum {
    KEY_COLUMNS = 2 /* row id and begin */
};

/* Neither ducklake_* nor dredge_*, so that it stays behind when the copy becomes a catalog. */
const char *transfer_zeros_name(arena *a, const char *table) {
    return arena_printf(a, "backup_zeros_%s", table);
}

static bool holds_floats(const moved_column *c) {
    return c->form == FORM_TYPED && (strstr(c->type, "DOUBLE") || strstr(c->type, "FLOAT")) &&
           !transfer_has_variant(c->type);
}

status transfer_find_zeros(moved_table *as_text, arena *a, sql *from, const moved_table *table,
                           error *err) {
    *as_text = (moved_table){.name = table->name};
    buffer tests = {.arena = a};
    LIST(moved_column) floats = {0};
    for (size_t i = INLINED_SYSTEM_COLUMNS; i < table->columns.count; i++) {
        const moved_column *c = &table->columns.items[i];
        if (!holds_floats(c))
            continue;
        LIST_ADD(a, &floats, *c);
        buffer_separate(&tests, ", ");
        buffer_printf(&tests,
                      "max(CASE WHEN replace(replace(replace(replace(CAST(i.%s AS VARCHAR) || ',',"
                      " ']', ','), '}', ','), '=', ','), '.0,', ',') LIKE '%%-0,%%' THEN 1 END)",
                      sql_quote_name(a, c->stored_name));
    }
    if (floats.count == 0 || !transfer_holds_inlined_rows(table->name))
        return OK;
    sql_rows *found;
    TRY(sql_query(
        &found, a, from,
        arena_printf(a, "SELECT %s FROM %s i", tests.data, sql_quote_name(a, table->name)),
        SQL_NO_ARGS, err));
    const bool answered = rows_next(found);
    for (size_t i = 0; answered && i < floats.count; i++) {
        if (rows_int(found, (int)i) == NONE)
            continue;
        while (as_text->columns.count < KEY_COLUMNS) {
            const moved_column key = table->columns.items[as_text->columns.count];
            LIST_ADD(a, &as_text->columns, key);
        }
        floats.items[i].form = FORM_TEXT;
        floats.items[i].type = "VARCHAR";
        LIST_ADD(a, &as_text->columns, floats.items[i]);
    }
    return OK;
}

/* Only a text of equal value replaces the column's own, so that nothing but a sign can change. */
static status restore_column(moved_column *c, arena *a, sql *copy, const moved_table *table,
                             error *err) {
    const char *own = sql_quote_name(a, table->name), *name = sql_quote_name(a, c->name);
    const char *row_id = sql_quote_name(a, table->columns.items[0].name);
    const char *begin = sql_quote_name(a, table->columns.items[1].name);
    TRY(sql_exec(copy, arena_printf(a, "ALTER TABLE %s ALTER %s TYPE VARCHAR", own, name),
                 SQL_NO_ARGS, err));
    TRY(sql_exec(
        copy,
        arena_printf(a,
                     "UPDATE %s t SET %s = z.%s FROM %s z WHERE z.%s = t.%s AND z.%s = t.%s"
                     " AND TRY_CAST(z.%s AS %s) = TRY_CAST(t.%s AS %s)",
                     own, name, name, sql_quote_name(a, transfer_zeros_name(a, table->name)),
                     row_id, row_id, begin, begin, name, c->stored_type, name, c->stored_type),
        SQL_NO_ARGS, err));
    c->stored_type = "VARCHAR";
    return OK;
}

status transfer_restore_zeros(moved_table *table, arena *a, sql *copy, error *err) {
    if (!transfer_holds_inlined_rows(table->name))
        return OK;
    text_list kept = {0};
    for (size_t i = INLINED_SYSTEM_COLUMNS; i < table->columns.count; i++) {
        moved_column *c = &table->columns.items[i];
        if (!holds_floats(c))
            continue;
        if (kept.count == 0)
            TRY(sql_list_columns(&kept, a, copy, transfer_zeros_name(a, table->name), err));
        if (kept.count == 0)
            return OK;
        for (size_t k = KEY_COLUMNS; k < kept.count; k++)
            if (text_equal(kept.items[k], c->name))
                TRY(restore_column(c, a, copy, table, err));
    }
    return OK;
}
