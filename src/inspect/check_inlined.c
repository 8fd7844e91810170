/* Decodes the inlined rows, as a flush would. */
#include "base/stop.h"
#include "compact/workshop.h"
#include "inspect/check.h"
#include "lake/inlined.h"
#include "lake/layout.h"

/* NULL for a table whose types are unknown or damaged, which the catalog's check reports. */
static status find_columns(const column **out, arena *a, lake *l, const lake_table *table,
                           const inlined_table *inlined, error *err) {
    table_layout *layout;
    int64_t snapshot;
    TRY(lake_inlined_snapshot(&snapshot, l, inlined, err));
    status result = lake_read_layout(&layout, a, l, table, err);
    if (result == OK)
        result = layout_columns(out, layout, layout_era_at(layout, snapshot), err);
    if (result != CORRUPT && result != UNSUPPORTED)
        return result;
    *out = NULL;
    return OK;
}

static status decode_page(checker *c, workshop *w, inlined_page *page, error *err) {
    SCRATCH(loan);
    sql *duckdb;
    TRY(stop_check(err));
    TRY(workshop_engine(&duckdb, loan, w, false, err));
    TRY(lake_load_inlined(&duckdb, c->lake, page, err));
    return sql_exec(duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status check_table(checker *c, workshop *w, const inlined_table *inlined, error *err) {
    SCRATCH(a);
    const lake_table *table = lake_find_table(c->lake, inlined->table_id);
    inlined_page page = {.table = inlined, .newest_snapshot = INT64_MAX, .skips_unreadable = true};
    if (table)
        TRY(find_columns(&page.columns, a, c->lake, table, inlined, err));
    if (!page.columns)
        return OK;
    status result = OK;
    while (result == OK && page.first_row_id != NONE)
        result = decode_page(c, w, &page, err);
    if (result == CORRUPT)
        c->found(c, "bad-inlined-rows", table->name, NULL, err->message);
    else if (page.unreadable.count)
        c->found(c, "bad-inlined-rows", table->name, NULL, unreadable_rows_text(a, &page));
    /* CONFLICT: maintenance has dropped it meanwhile. */
    return result == CORRUPT || result == CONFLICT ? OK : result;
}

status check_inlined(checker *c, error *err) {
    SCRATCH(a);
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, a, c->lake, err));
    workshop w = {.scratch = c->lake->scratch,
                  .observer = c->observer,
                  .threads = 1,
                  .memory_bytes = c->settings->memory_bytes};
    workshop_open(&w, a);
    for (size_t i = 0; i < inlined.count; i++)
        if (inlined.items[i].schema_version != NONE && inlined.items[i].rows)
            TRY(check_table(c, &w, &inlined.items[i], err));
    return OK;
}
