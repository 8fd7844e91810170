/* Widens table bounds by the statistics of files, and by those that inlined rows would have. */
#include "compact/cover.h"

#include "base/buffer.h"
#include "base/text.h"
#include "compact/copy.h"
#include "compact/stats.h"
#include "lake/bounds.h"

typedef LIST(stats_list) part_list;

/* The statistics come from Parquet's writer, which refuses some intervals and rounds 128-bit
 * integers. Such columns are left out. */
static status measure_page(stats_list *out, arena *a, arena *work, workshop *w, lake *l,
                           inlined_page *page, error *err) {
    const write_options options = {.encrypted = l->encrypted};
    sql *duckdb;
    TRY(workshop_engine(&duckdb, work, w, false, err));
    TRY(lake_load_inlined(&duckdb, l, page, err));
    if (options.encrypted)
        TRY(load_cipher(duckdb, err));
    column *columns = NEW(work, column);
    *columns = (column){.id = NONE,
                        .type = "struct",
                        .children = NEW_ARRAY(work, column, page->columns->child_count)};
    buffer values = {.arena = work};
    for (size_t i = 0; i < page->columns->child_count; i++) {
        const column *c = &page->columns->children[i];
        if (column_contains(c, "interval") || column_contains(c, "int128") ||
            column_contains(c, "uint128"))
            continue;
        columns->children[columns->child_count++] = *c;
        buffer_separate(&values, ", ");
        buffer_printf(&values, "c%zu AS %s", i, sql_quote_name(work, c->name));
    }
    const copy_request request = {
        .query = arena_printf(work, "SELECT %s FROM dredge_rows", buffer_text(&values)),
        .columns = columns,
        .options = &options,
        .group_rows = DEFAULT_GROUP_ROWS,
        .local = scratch_file(w->scratch, work, ".parquet"),
        .key = new_file_key(work, &options)};
    stored_file file = {0};
    if (columns->child_count)
        TRY(copy_to_parquet(&file, out, a, duckdb, &request, err));
    return sql_exec(duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status measure_inlined(part_list *parts, arena *a, workshop *w, lake *l,
                              table_layout *layout, inlined_page page, error *err) {
    int64_t created;
    TRY(lake_inlined_snapshot(&created, l, page.table, err));
    if (created > page.newest_snapshot)
        return OK;
    TRY(layout_columns(&page.columns, layout, layout_era_at(layout, created), err));
    while (page.first_row_id != NONE) {
        arena work = {0};
        stats_list stats = {0};
        const status result = measure_page(&stats, a, &work, w, l, &page, err);
        arena_free(&work);
        TRY(result);
        LIST_ADD(a, parts, stats);
    }
    return OK;
}

static const column *find_column(const column *parent, int64_t id) {
    const column *found = parent->id == id ? parent : NULL;
    for (size_t i = 0; !found && i < parent->child_count; i++)
        found = find_column(&parent->children[i], id);
    return found;
}

/* A part without statistics may be older than the column, and then shows its initial default. */
static column_stats part_of(const stats_list *part, const column *c) {
    for (size_t i = 0; i < part->count; i++)
        if (part->items[i].column_id == c->id)
            return part->items[i];
    return (column_stats){.values = part->count && !c->initial_default ? 0 : NONE,
                          .nulls = !c->initial_default,
                          .min = c->initial_default,
                          .max = c->initial_default};
}

static column_stats cover_column(const column_stats *old, const column *c, const part_list *parts) {
    column_stats sum = *old;
    bool complete = true;
    for (size_t i = 0; i < parts->count; i++) {
        const column_stats part = part_of(&parts->items[i], c);
        if (part.nulls > 0 && sum.nulls == 0)
            sum.nulls = 1;
        if (part.contains_nan == 1)
            sum.contains_nan = 1;
        if (part.values == 0)
            continue;
        if (!sum.min && !sum.max) {
            sum.min = part.min;
            sum.max = part.max;
        }
        complete &= stats_widen(&sum, c, &part);
    }
    if (!complete) {
        sum.min = old->min ? sum.min : NULL;
        sum.max = old->max ? sum.max : NULL;
    }
    return sum;
}

status cover_rows(stats_list *changed, arena *a, workshop *w, lake *l, table_layout *layout,
                  const file_list *files, const inlined_list *inlined, int64_t snapshot,
                  error *err) {
    *changed = (stats_list){0};
    part_list parts = {0};
    for (size_t i = 0; i < files->count; i++)
        LIST_ADD(a, &parts, files->items[i].stats);
    for (size_t i = 0; i < inlined->count; i++) {
        const inlined_table *table = &inlined->items[i];
        if (table->table_id == layout->table->id && table->schema_version != NONE && table->rows)
            TRY(measure_inlined(&parts, a, w, l, layout,
                                (inlined_page){.table = table, .newest_snapshot = snapshot}, err));
    }
    const column *columns;
    TRY(layout_columns(&columns, layout, layout_era_at(layout, snapshot), err));
    stats_list bounds;
    TRY(lake_read_bounds(&bounds, a, l, layout->table->id, err));
    for (size_t i = 0; i < bounds.count; i++) {
        const column_stats *old = &bounds.items[i];
        const column *c = find_column(columns, old->column_id);
        const column_stats sum = c ? cover_column(old, c, &parts) : *old;
        if (!text_equal(sum.min, old->min) || !text_equal(sum.max, old->max) ||
            sum.nulls != old->nulls || sum.contains_nan != old->contains_nan)
            LIST_ADD(a, changed, sum);
    }
    return OK;
}
