/* Copies a catalog into DuckDB, and gives inlined values their own types on the way. A column that
 * cannot take its type is kept as it is stored, so no value stops a backup. */
#include "base/text.h"
#include "lake/inlined.h"
#include "lake/layout.h"
#include "lake/transfer_table.h"

#include <strings.h>

static void set_form(moved_column *c, column_form form) {
    c->form = form;
    c->type = form == FORM_TEXT ? "VARCHAR" : "BLOB";
}

static void keep_as_stored(moved_column *c) {
    if (text_equal(c->type, "BLOB"))
        set_form(c, FORM_BYTES);
    else if (text_equal(c->type, "VARCHAR"))
        set_form(c, FORM_TEXT);
}

static void choose_type(moved_column *moved, arena *a, const column *c) {
    moved->name = c->name;
    if (!column_is_known(c)) {
        keep_as_stored(moved);
    } else if (column_contains(c, "variant")) {
        if (text_equal(moved->type, "BLOB") || text_equal(moved->type, "VARCHAR"))
            set_form(moved, column_is(c, "variant") ? FORM_VARIANT : FORM_BYTES);
    } else {
        moved->type = column_sql_type(a, c);
    }
}

static status find_columns(const column **root, arena *a, lake *l, const inlined_table *inlined,
                           const lake_table *owner, error *err) {
    table_layout *layout;
    int64_t snapshot;
    TRY(lake_read_layout(&layout, a, l, owner, err));
    TRY(lake_inlined_snapshot(&snapshot, l, inlined, err));
    return layout_inlined_columns(root, layout, layout_era_at(layout, snapshot), err);
}

static status find_types(moved_table *table, arena *a, lake *l, const inlined_table *inlined,
                         error *err) {
    const lake_table *owner = lake_find_table(l, inlined->table_id);
    if (!owner) /* nothing reads its rows */
        return OK;
    const column *root = NULL;
    const status found = find_columns(&root, a, l, inlined, owner, err);
    if (found != OK && found != CORRUPT && found != UNSUPPORTED)
        return found;
    const bool known = found == OK && lake_inlined_columns_match(table, root);
    for (size_t i = INLINED_SYSTEM_COLUMNS; i < table->columns.count; i++) {
        if (known)
            choose_type(&table->columns.items[i], a, &root->children[i - INLINED_SYSTEM_COLUMNS]);
        else
            keep_as_stored(&table->columns.items[i]);
    }
    return OK;
}

static status drop_table(sql *duckdb, arena *a, const char *name, error *err) {
    return sql_exec(duckdb, arena_printf(a, "DROP TABLE IF EXISTS %s", sql_quote_name(a, name)),
                    SQL_NO_ARGS, err);
}

/* What a cast, or text that is not UTF-8, gives. A fault of another kind with these codes comes
 * again when the values are copied as bytes. */
static bool may_be_a_bad_value(status result) {
    return result == FAILED || result == UNSUPPORTED;
}

/* Copies the column alone, in its type, then as text, then as bytes, until one of them works. */
static status find_form(moved_column *c, sql *duckdb, lake *l, const char *table, error *err) {
    for (;;) {
        SCRATCH(a);
        moved_table alone = {.name = table};
        LIST_ADD(a, &alone.columns, *c);
        TRY(drop_table(duckdb, a, table, err));
        const status result = transfer_copy_table(duckdb, a, l->db, &alone, false, err);
        if (!may_be_a_bad_value(result) || text_equal(c->type, "BLOB") ||
            transfer_has_variant(c->stored_type)) /* as text, it would lose its type */
            return result;
        if (c->home == SQL_DUCKDB && !l->delegated)
            c->home_type = c->stored_type;
        set_form(c, text_equal(c->type, "VARCHAR") ? FORM_BYTES : FORM_TEXT);
    }
}

static status copy_table(sql *duckdb, arena *a, lake *l, moved_table *table, error *err) {
    const status result = transfer_copy_table(duckdb, a, l->db, table, false, err);
    if (!may_be_a_bad_value(result))
        return result;
    for (size_t i = 0; i < table->columns.count; i++)
        TRY(find_form(&table->columns.items[i], duckdb, l, table->name, err));
    TRY(drop_table(duckdb, a, table->name, err));
    return transfer_copy_table(duckdb, a, l->db, table, false, err);
}

/* Most columns get their declared type from a restore anyway, and need no note. */
static void forget_usual_type(moved_column *c, const char *table) {
    const char *declared = c->home_type;
    if (!declared || c->form != FORM_TYPED)
        return;
    c->home_type = NULL;
    const char *shorter = text_equal(declared, "character varying")          ? "VARCHAR"
                          : text_equal(declared, "timestamp with time zone") ? "TIMESTAMPTZ"
                                                                             : declared;
    if (strcasecmp(shorter, transfer_type_in(c->home, table, c)) != 0)
        c->home_type = declared;
}

static status export_table(sql *duckdb, arena *a, lake *l, const char *name,
                           const inlined_list *untyped, error *err) {
    moved_table table;
    TRY(transfer_describe(&table, a, l->db, name, err));
    for (size_t i = 0; i < untyped->count && transfer_holds_inlined_rows(name); i++)
        if (text_equal(untyped->items[i].name, name))
            TRY(find_types(&table, a, l, &untyped->items[i], err));
    TRY(copy_table(duckdb, a, l, &table, err));
    for (size_t i = 0; i < table.columns.count; i++)
        forget_usual_type(&table.columns.items[i], name);
    return transfer_write_notes(duckdb, a, &table, err);
}

static status export_tables(sql *duckdb, arena *a, lake *l, error *err) {
    text_list names;
    TRY(transfer_list_tables(&names, a, l->db, err));
    inlined_list untyped = {0};
    if (sql_dialect_of(l->db) != SQL_DUCKDB || l->delegated) {
        TRY(lake_load_tables(l, err));
        TRY(lake_list_inlined(&untyped, a, l, err));
    }
    for (size_t i = 0; i < names.count; i++) {
        SCRATCH(work);
        const status result = export_table(duckdb, work, l, names.items[i], &untyped, err);
        if (result != OK)
            return fail_within(err, "cannot copy the table %s of %s", names.items[i], l->label);
    }
    return OK;
}

status lake_export_catalog(sql *duckdb, lake *l, error *err) {
    TRY(sql_begin(l->origin, SQL_READ, err));
    SCRATCH(a);
    /* The real catalog, even in a rehearsal. The tables that `l` lists stay as they are. */
    lake real = *l;
    real.db = l->origin;
    real.arena = a;
    const status result = export_tables(duckdb, a, &real, err);
    sql_rollback(l->origin);
    return result;
}
