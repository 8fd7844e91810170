/* Widens table bounds by the statistics of files, and by those that inlined rows would have. */
#include "compact/commit/table_bounds.h"

#include "base/buffer.h"
#include "base/text.h"
#include "compact/work/copy.h"
#include "compact/work/stats.h"
#include "lake/tables/bounds.h"

typedef LIST(stats_list) part_list;

/* The statistics come from Parquet's writer, which refuses some intervals and rounds 128-bit
 * integers. Such columns are left out. */
status measure_inlined_page(stats_list *out, arena *a, arena *work, work_context *w, lake *l,
                            inlined_page *page, error *err) {
    const write_options options = {.encrypted = l->encrypted};
    sql *duckdb;
    TRY(work_engine(&duckdb, work, w, false, err));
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

static status measure_inlined(part_list *parts, arena *a, work_context *w, lake *l,
                              table_layout *layout, inlined_page page, error *err) {
    int64_t created;
    TRY(lake_inlined_snapshot(&created, l, page.table, err));
    if (created > page.newest_snapshot)
        return OK;
    TRY(layout_columns(&page.columns, layout, layout_era_at(layout, created), err));
    while (page.first_row_id != NONE) {
        SCRATCH(work);
        stats_list stats = {0};
        TRY(measure_inlined_page(&stats, a, work, w, l, &page, err));
        LIST_ADD(a, parts, stats);
    }
    return OK;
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

static column_stats widen_column(const column_stats *old, const column *c, const part_list *parts) {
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

static status widen_by_parts(stats_list *changed, arena *a, const as_of *at, const part_list *parts,
                             error *err) {
    *changed = (stats_list){0};
    table_layout *layout = at->layout;
    const column *columns;
    TRY(layout_columns(&columns, layout, layout_era_at(layout, at->snapshot), err));
    stats_list bounds;
    TRY(lake_read_bounds(&bounds, a, at->lake, layout->table->id, err));
    for (size_t i = 0; i < bounds.count; i++) {
        const column_stats *old = &bounds.items[i];
        const column *c = column_find_nested(columns, old->column_id);
        if (!c)
            continue;
        column_stats sum = *old;
        /* A later bound may not parse in the earlier type. */
        if (!text_equal(layout_newest_column(layout, c->id)->type, c->type))
            sum.min = sum.max = NULL;
        sum = widen_column(&sum, c, parts);
        if (!text_equal(sum.min, old->min) || !text_equal(sum.max, old->max) ||
            sum.nulls != old->nulls || sum.contains_nan != old->contains_nan)
            LIST_ADD(a, changed, sum);
    }
    return OK;
}

static void add_files(part_list *parts, arena *a, const file_list *files) {
    for (size_t i = 0; i < files->count; i++)
        LIST_ADD(a, parts, files->items[i].stats);
}

status widen_table_bounds(stats_list *changed, arena *a, const as_of *at,
                          const inlined_list *inlined, const file_list *more, error *err) {
    const int64_t table_id = at->layout->table->id;
    file_list files;
    TRY(lake_read_table_files(&files, a, at->lake, table_id, err));
    data_file **each = NEW_ARRAY(a, data_file *, files.count);
    for (size_t i = 0; i < files.count; i++)
        each[i] = &files.items[i];
    TRY(lake_read_stats(each, files.count, a, at->lake, err));
    part_list parts = {0};
    add_files(&parts, a, &files);
    add_files(&parts, a, more);
    for (size_t i = 0; i < inlined->count; i++) {
        const inlined_table *table = &inlined->items[i];
        if (table->table_id == table_id && table->schema_version != NONE && table->rows)
            TRY(measure_inlined(&parts, a, at->work_context, at->lake, at->layout,
                                (inlined_page){.table = table,
                                               .newest_snapshot = at->snapshot,
                                               .skips_unreadable = true},
                                err));
    }
    return widen_by_parts(changed, a, at, &parts, err);
}

status widen_copy_bounds(stats_list *changed, arena *a, const as_of *at, const file_list *files,
                         error *err) {
    part_list parts = {0};
    add_files(&parts, a, files);
    return widen_by_parts(changed, a, at, &parts, err);
}
