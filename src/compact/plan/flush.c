/* Turns inlined rows into tasks. A page of rows is written to one scratch file a partition, which
 * is then compacted like any other file with deletes. A few plain rows go there directly, and all
 * others by way of DuckDB. */
#include "base/stop.h"
#include "base/text.h"
#include "compact/plan/select.h"
#include "compact/plan/staging.h"
#include "compact/work/copy.h"
#include "compact/work/order/partition_key.h"
#include "lake/files/data_path.h"

#include <inttypes.h>

/* Each old version of a row takes a file of its own. Beyond this many they stay in the catalog,
 * until they expire. */
enum {
    MOST_VERSIONS = 16,
    LAYOUTS_PER_READ = 256
};

typedef struct flusher {
    compactor *compactor;
    table_state *state;
    arena *arena;
    table_layout *layout;
    int64_t snapshot; /* whose columns the rows have */
    size_t era;
    write_options options;
    inlined_page page;
    sql *duckdb; /* holds the page */
    LIST(compaction *) compactions;
} flusher;

static status run(const flusher *f, const char *statement, error *err) {
    return sql_exec(f->duckdb, statement, SQL_NO_ARGS, err);
}

static staging staging_of(const flusher *f) {
    return (staging){f->arena,        f->duckdb,   f->compactor->lake->scratch,
                     f->page.columns, &f->options, f->compactor->lake->format};
}

static status leave_inexact_rows(const flusher *f, error *err) {
    const staging s = staging_of(f);
    int64_t left;
    TRY(staging_remove_inexact(&left, &s, err));
    if (left)
        observer_tell(f->compactor->request->observer, NOTICE_INFO, f->state->table->name,
                      "%" PRId64
                      " rows stay inlined, since Parquet cannot hold all of their values exactly",
                      left);
    return OK;
}

/* Gives the compaction its input, which is still to be written. */
static stored_file *add_staged_file(compaction *op, const flusher *f) {
    const version_list *versions = &op->change.versions;
    data_file staged = {
        .file = {.path = scratch_file(f->compactor->lake->scratch, &op->arena, ".parquet"),
                 .key = new_file_key(&op->arena, &f->options),
                 .begin = INT64_MAX,
                 .end = NONE},
        .table_id = f->state->table->id,
        .row_id_start = NONE,
        .mapping_id = NONE,
        .inlined_deletes = version_deletions(&op->arena, versions),
    };
    for (size_t i = 0; i < versions->count; i++) {
        staged.file.begin = MIN(staged.file.begin, versions->items[i].begin);
        staged.file.partial_max = MAX(staged.file.partial_max, versions->items[i].begin);
    }
    LIST_ADD(&op->arena, &op->task.inputs, staged);
    return &op->task.inputs.items[0].file;
}

static compaction *start_compaction(flusher *f) {
    compaction *op = compaction_new(TASK_FLUSH_ROWS);
    LIST_ADD(f->arena, &f->compactions, op);
    op->change.inlined_name = f->page.table->name;
    op->change.partition.spec_id = NONE;
    return op;
}

/* DuckLake never prunes inlined rows. `first` is the snapshot of the oldest row. */
static bool filters_would_miss(const flusher *f, const partition_spec *own, int64_t first) {
    first = MAX(first, f->compactor->retained.items[0].first);
    for (size_t i = 0; i < f->layout->specs.count; i++) {
        const partition_spec *spec = &f->layout->specs.items[i];
        if ((spec->end == NONE || spec->end > first) &&
            !partition_shares_buckets(f->layout, f->era, own, spec))
            return true;
    }
    return false;
}

static status leave_unbucketed_rows(const flusher *f, const char *condition, error *err) {
    TRY(run(f, arena_printf(f->arena, "DELETE FROM dredge_rows WHERE %s", condition), err));
    observer_tell(f->compactor->request->observer, NOTICE_INFO, f->state->table->name,
                  "%" PRId64 " rows stay inlined, since they are older than the table's buckets, "
                  "and filters would miss them in a file",
                  sql_changed_rows(f->duckdb));
    return OK;
}

/* Makes a compaction of each partition of the rows written under `spec`, and takes them off the
 * page. */
static status stage_spec(flusher *f, const partition_spec *spec, error *err) {
    arena *a = f->arena;
    const char *during =
        arena_printf(a, "begin_snapshot >= %" PRId64 " AND begin_snapshot < %" PRId64, spec->begin,
                     spec->end == NONE ? INT64_MAX : spec->end);
    int64_t first = 0; /* any will do for a table that never had partitions */
    if (f->layout->specs.count)
        TRY(sql_query_int(
            &first, f->duckdb,
            arena_printf(a, "SELECT min(begin_snapshot) FROM dredge_rows WHERE %s", during),
            SQL_NO_ARGS, err));
    if (first == NONE)
        return OK;
    if (filters_would_miss(f, spec, first))
        return leave_unbucketed_rows(f, during, err);
    const staging s = staging_of(f);
    sql_rows *rows;
    TRY(staging_partition(&rows, &s, spec, during, err));
    for (bool more = rows_next(rows); more;) {
        const int64_t part = rows_int(rows, 0);
        compaction *op = start_compaction(f);
        op->change.partition = staging_read_partition(&op->arena, spec, rows);
        for (; more && rows_int(rows, 0) == part; more = rows_next(rows))
            LIST_ADD(&op->arena, &op->change.versions,
                     (row_version){rows_int(rows, 1), rows_int(rows, 2), rows_int(rows, 3)});
        TRY(stop_check(err));
        TRY(staging_write_part(add_staged_file(op, f), &s, part, err));
    }
    TRY(run(f, "DROP TABLE dredge_parts", err));
    if (spec->id == NONE) /* the last */
        return OK;
    return run(f, arena_printf(a, "DELETE FROM dredge_rows WHERE %s", during), err);
}

/* A row is partitioned as its table was when it was written. */
static status stage_loaded(flusher *f, error *err) {
    TRY(lake_load_inlined(&f->duckdb, f->compactor->lake, &f->page, err));
    if (f->options.encrypted)
        TRY(load_cipher(f->duckdb, err));
    if (f->page.table->ended_rows >= MOST_VERSIONS)
        TRY(run(f,
                arena_printf(f->arena,
                             "DELETE FROM dredge_rows WHERE end_snapshot IS NOT NULL AND row_id IN"
                             " (SELECT row_id FROM dredge_rows GROUP BY 1 HAVING count(*) > %d)",
                             MOST_VERSIONS),
                err));
    TRY(leave_inexact_rows(f, err));
    for (size_t i = 0; i < f->layout->specs.count; i++)
        TRY(stage_spec(f, &f->layout->specs.items[i], err));
    TRY(stage_spec(f, &(partition_spec){.id = NONE, .end = NONE}, err));
    return run(f, "DROP TABLE dredge_rows", err);
}

static bool has_too_many_versions(const inlined_rows *rows) {
    for (size_t i = MOST_VERSIONS; i < rows->count; i++)
        if (rows->items[i].version.row_id == rows->items[i - MOST_VERSIONS].version.row_id)
            return true;
    return false;
}

/* Stages the whole table, or nothing and is UNSUPPORTED. */
static status stage_plain(flusher *f, error *err) {
    const staging s = staging_of(f);
    if (f->page.first_row_id || f->layout->specs.count || f->options.encrypted ||
        !staging_has_plain_types(&s))
        return fail(err, UNSUPPORTED, "its rows are not plain");
    inlined_rows rows;
    TRY(lake_read_few_inlined(&rows, f->arena, f->compactor->lake, &f->page, err));
    if (!rows.count || has_too_many_versions(&rows))
        return fail(err, UNSUPPORTED, "some of its rows must stay");
    compaction *op = start_compaction(f);
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(&op->arena, &op->change.versions, rows.items[i].version);
    const status result = staging_write_plain(add_staged_file(op, f), &s, &rows, err);
    if (result == OK)
        f->page.first_row_id = NONE;
    else
        compaction_free(f->compactions.items[--f->compactions.count]);
    return result;
}

static status stage_page(flusher *f, error *err) {
    compactor *c = f->compactor;
    TRY(compactor_options(&f->options, c, f->state, err));
    TRY(compactor_layout(&f->layout, c, f->state, err));
    f->era = layout_era_at(f->layout, f->snapshot);
    TRY(layout_columns(&f->page.columns, f->layout, f->era, err));
    const status plain = stage_plain(f, err);
    if (plain != UNSUPPORTED)
        return plain;
    SCRATCH(loan);
    TRY(work_engine(&f->duckdb, loan, &c->work_context, false, err));
    return stage_loaded(f, err);
}

static status flush_page(flusher *f, error *err) {
    compactor *c = f->compactor;
    const status staged = stage_page(f, err);
    status result = compactor_excuse(c, f->state, staged, err);
    for (size_t i = 0; i < f->compactions.count; i++) {
        if (result == OK && !f->state->failed)
            result = compactor_submit(c, f->state, f->compactions.items[i], f->era, err);
        else
            compaction_free(f->compactions.items[i]);
    }
    return result;
}

static status flush_rows(compactor *c, const inlined_table *inlined, int64_t snapshot, int64_t head,
                         error *err) {
    inlined_page page = {.table = inlined, .newest_snapshot = head, .skips_unreadable = true};
    table_state *state = NULL;
    while (page.first_row_id != NONE && (state = compactor_table(c, inlined->table_id))) {
        SCRATCH(a);
        flusher f = {
            .compactor = c, .state = state, .arena = a, .snapshot = snapshot, .page = page};
        const status result = flush_page(&f, err);
        page = f.page;
        TRY(result);
    }
    if (state && page.unreadable.count)
        observer_tell(c->request->observer, NOTICE_PROBLEM, state->table->name,
                      "%s; the flush leaves such rows where they are",
                      unreadable_rows_text(c->arena, &page));
    return OK;
}

/* Reads the layouts of the next tables together, unless the first has its own. The catalog's
 * tables have no index, so a read for each would scan them again and again. */
static status read_layouts(compactor *c, const inlined_table *inlined, size_t count, error *err) {
    const lake_table *tables[LAYOUTS_PER_READ];
    table_layout *layouts[LAYOUTS_PER_READ];
    size_t taken = 0;
    for (size_t i = 0; i < count && taken < LAYOUTS_PER_READ; i++) {
        const table_state *state = compactor_table(c, inlined[i].table_id);
        if (!state || state->layout)
            break;
        if (!taken || tables[taken - 1] != state->table)
            tables[taken++] = state->table;
    }
    if (taken)
        TRY(lake_read_layouts(layouts, &c->batch_arena, c->lake, tables, taken, err));
    for (size_t i = 0; i < taken; i++)
        compactor_table(c, tables[i]->id)->layout = layouts[i];
    return OK;
}

static status flush_all_rows(compactor *c, const inlined_list *all, int64_t head, error *err) {
    SCRATCH(a);
    inlined_list filled = {0};
    for (size_t i = 0; i < all->count; i++) {
        const inlined_table *table = &all->items[i];
        if (table->schema_version != NONE && table->rows && compactor_table(c, table->table_id))
            LIST_ADD(a, &filled, *table);
    }
    if (!filled.count)
        return OK;
    int64_t *snapshots = NEW_ARRAY(a, int64_t, filled.count);
    TRY(lake_inlined_snapshots(snapshots, c->lake, filled.items, filled.count, err));
    for (size_t i = 0; i < filled.count; i++) {
        TRY(stop_check(err));
        TRY(read_layouts(c, filled.items + i, filled.count - i, err));
        TRY(flush_rows(c, &filled.items[i], snapshots[i], head, err));
    }
    return OK;
}

static status flush_once(compactor *c, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, c->lake, err));
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, c->arena, c->lake, err));
    bool any_rows = false, any_deletes = false;
    for (size_t i = 0; i < inlined.count; i++) {
        any_rows |= inlined.items[i].rows > 0;
        any_deletes |= inlined.items[i].rows > 0 && inlined.items[i].schema_version == NONE;
    }
    if (any_rows)
        TRY(lake_confirm_data_path(c->lake, err));
    TRY(flush_all_rows(c, &inlined, head.snapshot, err));
    TRY(compactor_drain(c, err));
    return select_deletes(c, any_deletes, err);
}

static status plan_flush(compactor *c, error *err) {
    TRY(flush_once(c, err));
    if (!c->must_replan)
        return OK;
    c->must_replan = false;
    return flush_once(c, err);
}

status compact_flush(const compact_request *request, error *err) {
    return compactor_run(request, "flush", plan_flush, err);
}
