/* Sets a table's bounds to those of all that its catalog still holds, for any snapshot. Readers
 * prune by them, so a column of which some part is unknown gets the widest bounds of its type. With
 * none at all, those of the next insert would become the table's. */
#include "edit/erase/table_erasure.h"

#include "base/text.h"
#include "compact/commit/table_bounds.h"
#include "compact/work/stats.h"
#include "lake/history/snapshots.h"
#include "lake/tables/bounds.h"
#include "lake/tables/promotion.h"
#include "lake/tables/traces.h"

#include <stdlib.h>
#include <string.h>

enum {
    FILES_PER_READ = 4000
};

typedef struct column_cover {
    const column *column; /* as it was last */
    column_stats bounds;
    bool unknown;
    column_life life;
} column_cover;

typedef struct cover {
    table_erasure *erasure;
    arena *arena;
    table_layout *layout;
    lake_head head; /* all that was committed up to here is covered */
    LIST(column_cover) columns;
    int64_t live_rows;
    int64_list gone_files;
} cover;

/* The bounds of any value of a type. Readers use none for the types that are missing here. */
static column_stats widest(arena *a, const char *type) {
    static const char *const ends[][3] = {
        {"boolean", "0", "1"},
        {"int8", "-128", "127"},
        {"int16", "-32768", "32767"},
        {"int32", "-2147483648", "2147483647"},
        {"int64", "-9223372036854775808", "9223372036854775807"},
        {"int128", "-170141183460469231731687303715884105728",
         "170141183460469231731687303715884105727"},
        {"uint8", "0", "255"},
        {"uint16", "0", "65535"},
        {"uint32", "0", "4294967295"},
        {"uint64", "0", "18446744073709551615"},
        {"uint128", "0", "340282366920938463463374607431768211455"},
        {"float", "-inf", "inf"},
        {"date", "-infinity", "infinity"},
        {"timestamp", "-infinity", "infinity"},
        {"timetz", "00:00:00+15:59:59", "24:00:00-15:59:59"},
        {"time", "00:00:00", "24:00:00"},
        {"uuid", "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"},
        {"varchar", "", "\U0010FFFF\U0010FFFF\U0010FFFF"},
        {"json", "", "\U0010FFFF\U0010FFFF\U0010FFFF"},
    };
    static const char nines[] = "99999999999999999999999999999999999999";
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (text_starts_with(type, ends[i][0]))
            return (column_stats){.min = ends[i][1], .max = ends[i][2]};
    if (!text_starts_with(type, "decimal(") || !strchr(type, ','))
        return (column_stats){0};
    const int scale = (int)strtol(strchr(type, ',') + 1, NULL, 10);
    const int whole = (int)strtol(strchr(type, '(') + 1, NULL, 10) - scale;
    const char *min = arena_printf(a, "-0%.*s.%.*s", whole, nines, scale, nines);
    return (column_stats){.min = min, .max = min + 1};
}

static void add_values(column_cover *c, arena *a, const column_stats *part) {
    if (part->values == 0 || c->unknown)
        return;
    column_stats sum = c->bounds.min ? c->bounds : *part;
    c->unknown = !stats_widen(&sum, c->column, part);
    if (sum.min != c->bounds.min)
        c->bounds.min = arena_strdup(a, sum.min);
    if (sum.max != c->bounds.max)
        c->bounds.max = arena_strdup(a, sum.max);
}

static const column_stats *find_stats(const stats_list *stats, int64_t column_id) {
    for (size_t i = 0; i < stats->count; i++)
        if (stats->items[i].column_id == column_id)
            return &stats->items[i];
    return NULL;
}

/* Rows that were written from snapshot `first` to `last`. Without statistics for a column, they are
 * older than it, newer than it, or unknown. */
static void add_part(cover *all, const stats_list *stats, int64_t first, int64_t last) {
    for (size_t i = 0; i < all->columns.count; i++) {
        column_cover *c = &all->columns.items[i];
        const column_stats *part = find_stats(stats, c->column->id);
        const column_life life = c->life;
        const char *filler = c->column->initial_default;
        if (part)
            add_values(c, all->arena, part);
        else if (last < life.begin && filler)
            add_values(c, all->arena, &(column_stats){.values = 1, .min = filler, .max = filler});
        else
            c->unknown |= last >= life.begin && (life.end == NONE || first < life.end);
    }
}

static status add_files(cover *all, const file_list *files, error *err) {
    const table_erasure *e = all->erasure;
    for (size_t from = 0; from < files->count; from += FILES_PER_READ) {
        SCRATCH(work);
        LIST(data_file *) some = {0};
        for (size_t i = from; i < MIN(files->count, from + FILES_PER_READ); i++) {
            if (files->items[i].table_id != e->table->id)
                continue;
            LIST_ADD(work, &some, NEW(work, data_file));
            *some.items[some.count - 1] = files->items[i];
        }
        TRY(lake_read_stats(some.items, some.count, work, e->lake, err));
        for (size_t i = 0; i < some.count; i++) {
            data_file *f = some.items[i];
            if (int64_list_has(&all->gone_files, f->file.id))
                f->stats.count = 0;
            if (f->file.rows)
                add_part(all, &f->stats, f->file.begin, MAX(f->file.begin, f->file.partial_max));
            all->live_rows += f->file.end == NONE ? f->file.rows - data_file_deleted_rows(f) : 0;
        }
    }
    return OK;
}

static status add_inlined_table(cover *all, inlined_page page, int64_t created, error *err) {
    const table_erasure *e = all->erasure;
    TRY(layout_columns(&page.columns, all->layout, layout_era_at(all->layout, created), err));
    while (page.first_row_id != NONE) {
        SCRATCH(work);
        stats_list stats = {0};
        TRY(measure_inlined_page(&stats, work, work, e->work_context, e->lake, &page, err));
        if (stats.count || !page.oldest_snapshot) /* or else it has no newer row */
            add_part(all, &stats, created, created);
    }
    return OK;
}

static status add_inlined(cover *all, int64_t oldest_snapshot, error *err) {
    SCRATCH(a);
    inlined_list tables;
    TRY(erasure_list_inlined(&tables, a, all->erasure, err));
    for (size_t i = 0; i < tables.count; i++) {
        const inlined_page page = {.table = &tables.items[i],
                                   .oldest_snapshot = oldest_snapshot,
                                   .newest_snapshot = INT64_MAX};
        int64_t created;
        TRY(lake_inlined_snapshot(&created, all->erasure->lake, page.table, err));
        const status result = add_inlined_table(all, page, created, err);
        if (erasure_can_pass_over(result))
            add_part(all, &(stats_list){0}, created, created);
        else
            TRY(result);
        all->live_rows += page.table->rows - page.table->ended_rows;
    }
    return OK;
}

static void add_column(cover *all, int64_t id) {
    column_cover c = {.column = layout_newest_column(all->layout, id)};
    if (!c.column)
        return;
    c.life = layout_column_life(all->arena, all->layout, id);
    for (size_t i = 0; i < c.life.types.count; i++) { /* "0.1" is another number as a DOUBLE */
        const char *type = c.life.types.items[i];
        c.unknown |= !column_is(c.column, type) &&
                     (!promotion_keeps_values(type, c.column->type) || text_equal(type, "float32"));
    }
    LIST_ADD(all->arena, &all->columns, c);
}

static status cover_table(cover *all, error *err) {
    const table_erasure *e = all->erasure;
    arena *a = all->arena;
    TRY(lake_read_head(&all->head, e->lake, err));
    TRY(lake_read_layout(&all->layout, a, e->lake, e->table, err));
    stats_list old;
    TRY(lake_read_bounds(&old, a, e->lake, e->table->id, err));
    for (size_t i = 0; i < old.count; i++)
        if (old.items[i].min || old.items[i].max)
            add_column(all, old.items[i].column_id);
    for (size_t i = 0; i < e->files.count; i++)
        if (e->searched[i].gone)
            LIST_ADD(a, &all->gone_files, e->searched[i].id);
    TRY(add_inlined(all, 0, err));
    file_list files;
    TRY(lake_read_table_files(&files, a, e->lake, e->table->id, err));
    return add_files(all, &files, err);
}

/* Under the claim, so that nothing more can come. */
static status cover_newer_commits(cover *all, arena *a, error *err) {
    const table_erasure *e = all->erasure;
    table_layout *layout;
    TRY(lake_read_layout(&layout, a, e->lake, e->table, err));
    if (layout->eras.count != all->layout->eras.count)
        return fail(err, FAILED, "its columns changed meanwhile; run the command again");
    TRY(add_inlined(all, all->head.snapshot + 1, err));
    lake_head now;
    TRY(lake_read_head(&now, e->lake, err));
    int64_list ids = {0};
    for (int64_t id = all->head.next_file_id; id < now.next_file_id; id++)
        LIST_ADD(a, &ids, id);
    file_list files;
    TRY(lake_read_files(&files, a, e->lake, &ids, err));
    return add_files(all, &files, err);
}

/* A bound that the table lacks stays unknown. */
static status find_changes(stats_list *changed, arena *a, const cover *all, error *err) {
    stats_list old;
    TRY(lake_read_bounds(&old, a, all->erasure->lake, all->erasure->table->id, err));
    *changed = (stats_list){0};
    for (size_t i = 0; i < old.count; i++) {
        for (size_t k = 0; k < all->columns.count; k++) {
            const column_cover *c = &all->columns.items[k];
            column_stats now = old.items[i];
            if (c->column->id != now.column_id)
                continue;
            const column_stats bounds = c->unknown ? widest(a, c->column->type) : c->bounds;
            now.min = now.min ? bounds.min : NULL;
            now.max = now.max ? bounds.max : NULL;
            if (!text_equal(now.min, old.items[i].min) || !text_equal(now.max, old.items[i].max))
                LIST_ADD(a, changed, now);
        }
    }
    return OK;
}

/* By value, since another writer may spell the same bound otherwise. */
static bool exceeds(const column_stats *old, const column_cover *c) {
    if (c->unknown || !c->bounds.min)
        return true;
    column_stats sum = c->bounds, part = c->bounds;
    part.min = old->min ? old->min : part.min;
    part.max = old->max ? old->max : part.max;
    return !stats_widen(&sum, c->column, &part) || !text_equal(sum.min, c->bounds.min) ||
           !text_equal(sum.max, c->bounds.max);
}

status erasure_find_stale_bounds(table_erasure *e, error *err) {
    SCRATCH(a);
    cover all = {.erasure = e, .arena = a};
    stats_list old, changed;
    bool stale;
    TRY(cover_table(&all, err));
    TRY(lake_read_bounds(&old, a, e->lake, e->table->id, err));
    TRY(find_changes(&changed, a, &all, err));
    TRY(lake_has_traces(&stale, e->lake, e->table->id, &all.gone_files, err));
    for (size_t k = 0; k < all.columns.count; k++) {
        const column_cover *c = &all.columns.items[k];
        stale |= find_stats(&changed, c->column->id) && exceeds(find_stats(&old, c->column->id), c);
    }
    e->outcome->has_stale_bounds |= stale;
    return OK;
}

typedef struct bounds_commit {
    cover *cover;
    bool finishes;
    bool seems_exact; /* DuckDB would answer min and max from the bounds */
    int64_t snapshot;
} bounds_commit;

static status write_bounds(lake *l, arena *a, void *context, error *err) {
    bounds_commit *commit = context;
    cover *all = commit->cover;
    const int64_t table_id = all->erasure->table->id;
    if (commit->snapshot > all->head.snapshot + 1)
        TRY(cover_newer_commits(all, a, err));
    stats_list changed;
    TRY(find_changes(&changed, a, all, err));
    TRY(lake_write_bounds(l, table_id, &changed, err));
    if (changed.count && commit->seems_exact)
        TRY(lake_mark_bounds_inexact(l, table_id, err));
    TRY(lake_blur_traces(l, table_id, &all->gone_files, err));
    return commit->finishes ? lake_finish_erasure(l, table_id, commit->snapshot, err) : OK;
}

status erasure_set_bounds(table_erasure *e, bool finishes, error *err) {
    SCRATCH(a);
    int64_t recorded_rows;
    cover all = {.erasure = e, .arena = a};
    TRY(lake_read_record_count(&recorded_rows, e->lake, e->table->id, err));
    TRY(cover_table(&all, err));
    stats_list changed;
    bool has_traces;
    TRY(find_changes(&changed, a, &all, err));
    TRY(lake_has_traces(&has_traces, e->lake, e->table->id, &all.gone_files, err));
    if (!changed.count && !has_traces && !finishes)
        return OK;
    bounds_commit commit = {&all, finishes, recorded_rows <= all.live_rows, NONE};
    return erasure_commit(e, write_bounds, &commit, &commit.snapshot, err);
}
