/* Copies a catalog into DuckDB, and gives inlined values their own types on the way. */
#include "base/text.h"
#include "lake/inlined.h"
#include "lake/layout.h"
#include "lake/transfer_table.h"

#include <strings.h>

enum {
    SYSTEM_COLUMNS = 3,
    UNCUT_NAME_BYTES = 60 /* PostgreSQL cuts longer names */
};

static status apply_layout(moved_table *table, arena *a, lake *l, const inlined_table *inlined,
                           const lake_table *owner, error *err) {
    table_layout *layout;
    int64_t snapshot;
    const column *root;
    TRY(lake_read_layout(&layout, a, l, owner, err));
    TRY(lake_inlined_snapshot(&snapshot, l, inlined, err));
    TRY(layout_inlined_columns(&root, layout, layout_era_at(layout, snapshot), err));
    moved_column *values = table->columns.items + SYSTEM_COLUMNS;
    bool same = table->columns.count == root->child_count + SYSTEM_COLUMNS;
    for (size_t i = 0; same && i < root->child_count; i++)
        same = strncasecmp(values[i].name, root->children[i].name, UNCUT_NAME_BYTES) == 0;
    if (!same)
        return fail(err, CORRUPT, "it lacks the columns of its schema version; run `dredge check`");
    for (size_t i = 0; i < root->child_count; i++) {
        values[i].name = root->children[i].name;
        values[i].type = column_sql_type(a, &root->children[i]);
    }
    return OK;
}

/* A table that nothing reads rows from keeps its declared types if its true ones are unknown. */
static status find_types(moved_table *table, arena *a, lake *l, const inlined_list *all,
                         error *err) {
    for (size_t i = 0; i < all->count; i++) {
        const inlined_table *inlined = &all->items[i];
        const lake_table *owner =
            text_equal(inlined->name, table->name) ? lake_find_table(l, inlined->table_id) : NULL;
        if (!owner)
            continue;
        const status result = apply_layout(table, a, l, inlined, owner, err);
        return inlined->rows == 0 && (result == CORRUPT || result == UNSUPPORTED) ? OK : result;
    }
    return OK;
}

static status export_table(sql *duckdb, arena *a, lake *l, const char *name,
                           const inlined_list *untyped, error *err) {
    moved_table table;
    TRY(transfer_describe(&table, a, l->db, name, err));
    if (transfer_holds_inlined_rows(name))
        TRY(find_types(&table, a, l, untyped, err));
    return transfer_copy_table(duckdb, a, l->db, &table, false, err);
}

static status export_tables(sql *duckdb, arena *a, lake *l, error *err) {
    text_list names;
    TRY(transfer_list_tables(&names, a, l->db, err));
    inlined_list untyped = {0};
    if (sql_dialect_of(l->db) != SQL_DUCKDB || l->delegated) {
        TRY(lake_load_tables(l, err));
        TRY(lake_list_inlined(&untyped, a, l, err));
    }
    TRY(sql_begin(duckdb, SQL_WRITE, err));
    for (size_t i = 0; i < names.count; i++) {
        arena work = {0};
        const status result = export_table(duckdb, &work, l, names.items[i], &untyped, err);
        arena_free(&work);
        if (result != OK)
            return fail_within(err, "cannot copy the table %s of %s", names.items[i], l->label);
    }
    return sql_commit(duckdb, err);
}

status lake_export_catalog(sql *duckdb, lake *l, error *err) {
    TRY(sql_begin(l->origin, SQL_READ, err));
    arena a = {0};
    /* The real catalog, even in a rehearsal. The tables that `l` lists stay as they are. */
    lake real = *l;
    real.db = l->origin;
    real.arena = &a;
    const status result = export_tables(duckdb, &a, &real, err);
    if (result != OK)
        sql_rollback(duckdb);
    sql_rollback(l->origin);
    arena_free(&a);
    return result;
}
