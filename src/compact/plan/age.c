/* Plans the deletes of row_ttl. Statistics settle most files, and only the others are read. A time
 * without a zone is in UTC, and a date stands for its midnight. */
#include "compact/plan/age.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/compactor.h"
#include "compact/plan/condition.h"
#include "lake/files/data_path.h"
#include "lake/files/ranges.h"

#include <strings.h>

enum {
    FILES_PER_READ = 1000,
    MOST_PASSES = 3, /* over a table whose writers void a task */
};

typedef struct age_limit {
    table_layout *layout;
    const column *column;
    int64_t time_us; /* what is earlier is too old */
} age_limit;

/* A rule for "events" must not empty a later archive.events. As in SQL, it is main's for sure. */
static status require_one_meaning(const lake *l, const lake_table *table, const row_ttl *ttl,
                                  error *err) {
    if (strcasecmp(ttl->tables, table->short_name) != 0 || text_starts_with(table->name, "main."))
        return OK;
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *other = &l->tables.items[i];
        if (other->id != table->id && !other->dropped &&
            strcasecmp(other->short_name, table->short_name) == 0)
            return fail(err, INVALID,
                        "the row_ttl of \"%.200s\" fits both %s and %s; put it under a name with "
                        "a schema, or under '*.%.200s' for all",
                        ttl->tables, other->name, table->name, ttl->tables);
    }
    return OK;
}

static status find_limit(age_limit *out, arena *a, lake *l, const lake_table *table,
                         const row_ttl *ttl, error *err) {
    *out = (age_limit){.time_us = clock_now_us() - ttl->age_us};
    TRY(require_one_meaning(l, table, ttl, err));
    const column *all;
    TRY(lake_read_layout(&out->layout, a, l, table, err));
    TRY(layout_inlined_columns(&all, out->layout, out->layout->eras.count - 1, err));
    suggestion close = {.typed = ttl->column};
    for (size_t i = 0; i < all->child_count; i++) {
        const column *c = &all->children[i];
        suggestion_offer(&close, c->name);
        if (strcasecmp(c->name, ttl->column) != 0)
            continue;
        out->column = c;
        if (column_is(c, "date") || text_starts_with(c->type, "timestamp"))
            return OK;
        return fail(err, INVALID,
                    "row_ttl goes by the column \"%.200s\" of %s, whose type is %s; give it a "
                    "DATE or a TIMESTAMP column",
                    c->name, table->name, c->type);
    }
    return fail(err, INVALID, "row_ttl goes by the column \"%.200s\", which %s does not have; %s",
                ttl->column, table->name,
                close.best ? arena_printf(a, "did you mean %s?", close.best) : "correct the rule");
}

status age_check_column(lake *l, const lake_table *table, const row_ttl *ttl, error *err) {
    SCRATCH(a);
    age_limit limit;
    return find_limit(&limit, a, l, table, ttl, err);
}

/* No side is cast to a type with a narrower range, in which some values would be errors. */
static const char *too_old_sql(arena *a, const age_limit *limit) {
    const char *name = sql_quote_name(a, limit->column->name);
    if (column_is(limit->column, "date"))
        return arena_printf(a, "%s <= DATE '%.10s'", name, time_format_sql(a, limit->time_us - 1));
    const char *type =
        text_starts_with(limit->column->type, "timestamptz") ? "TIMESTAMPTZ" : "TIMESTAMP";
    return arena_printf(a, "CAST(%s AS %s) < %s '%s'", name, type, type,
                        time_format_sql(a, limit->time_us));
}

typedef enum old_rows {
    OLD_NONE,
    OLD_UNKNOWN,
    OLD_SOME, /* which may be deleted already */
    OLD_ALL,
} old_rows;

/* Whether all of the file's rows are from before the column, and so read as NULL. */
static bool predates_column(const age_limit *limit, const file_range *f) {
    const column *then;
    error unknown;
    return !limit->column->initial_default && !f->has_stats && !f->is_added &&
           layout_inlined_columns(&then, limit->layout,
                                  layout_era_at(limit->layout, f->newest_snapshot),
                                  &unknown) == OK &&
           column_find(then, limit->column->id) < 0;
}

/* A bound that does not parse, such as infinity, proves nothing. */
static old_rows judge(const age_limit *limit, const file_range *f) {
    if (f->nulls == f->rows || f->deleted_rows >= f->rows || predates_column(limit, f))
        return OLD_NONE;
    int64_t min_us, max_us;
    if (!time_parse(&min_us, f->min))
        return OLD_UNKNOWN;
    if (min_us >= limit->time_us)
        return OLD_NONE;
    return f->nulls == 0 && time_parse(&max_us, f->max) && max_us < limit->time_us ? OLD_ALL
                                                                                   : OLD_SOME;
}

status age_count_files(int64_t *count, lake *l, const lake_table *table, const row_ttl *ttl,
                       error *err) {
    SCRATCH(a);
    age_limit limit;
    sql_rows *rows;
    TRY(find_limit(&limit, a, l, table, ttl, err));
    TRY(lake_read_ranges(&rows, a, l, table->id, limit.column->id, err));
    *count = 0;
    for (file_range f; lake_next_range(&f, rows);) {
        const old_rows old = judge(&limit, &f);
        *count += old == OLD_ALL || (old == OLD_SOME && f.deleted_rows == 0);
    }
    return OK;
}

/* One pass over one table. */
typedef struct ager {
    compactor *compactor;
    table_state *state;
    arena *arena; /* outlives the tasks */
    age_limit limit;
    condition *too_old; /* opened at first need, since it starts DuckDB */
    bool saw_data_path;
} ager;

static bool goes_on(const ager *g) {
    return compactor_table(g->compactor, g->state->table->id) != NULL;
}

static status open_condition(ager *g, error *err) {
    return g->too_old ? OK
                      : condition_open(&g->too_old, g->arena, g->limit.layout, "row_ttl",
                                       too_old_sql(g->arena, &g->limit), err);
}

static status submit(const ager *g, compaction *op, error *err) {
    op->change.partition.spec_id = NONE;
    return compactor_submit(g->compactor, g->state, op, g->limit.layout->eras.count - 1, err);
}

/* Of the rows that match; of all if `only` is NULL. */
static status submit_delete(ager *g, const data_file *f, const condition *only, error *err) {
    if (!g->saw_data_path)
        TRY(lake_confirm_data_path(g->compactor->lake, err));
    g->saw_data_path = true;
    compaction *op = compaction_new(TASK_DELETE);
    op->task.condition = only;
    LIST_ADD(&op->arena, &op->task.inputs, data_file_copy(&op->arena, f));
    g->state->totals.files_read += only != NULL;
    return submit(g, op, err);
}

static status submit_end(const ager *g, const file_list *files, error *err) {
    compaction *op = compaction_new(TASK_END_FILES);
    for (size_t i = 0; i < files->count; i++)
        LIST_ADD(&op->arena, &op->task.inputs, data_file_copy(&op->arena, &files->items[i]));
    return submit(g, op, err);
}

/* A file with inlined deletes is not ended, since the change feed would show those twice. */
static status age_files(ager *g, arena *a, int64_list *ids, const int64_list *wholly_old,
                        error *err) {
    file_list files, ending = {0};
    TRY(lake_read_files(&files, a, g->compactor->lake, ids, err));
    for (size_t i = 0; i < files.count && goes_on(g); i++) {
        const data_file *f = &files.items[i];
        const bool whole = int64_list_has(wholly_old, f->file.id);
        if (f->file.end != NONE || data_file_deleted_rows(f) >= f->file.rows)
            continue;
        if (whole && !f->inlined_deletes.count) {
            LIST_ADD(a, &ending, *f);
            continue;
        }
        if (!whole)
            TRY(open_condition(g, err));
        TRY(submit_delete(g, f, whole ? NULL : g->too_old, err));
    }
    return ending.count && goes_on(g) ? submit_end(g, &ending, err) : OK;
}

static status age_all_files(ager *g, error *err) {
    SCRATCH(query);
    sql_rows *rows;
    TRY(lake_read_ranges(&rows, query, g->compactor->lake, g->state->table->id, g->limit.column->id,
                         err));
    for (bool more = true; more && goes_on(g);) {
        SCRATCH(a);
        int64_list ids = {0}, wholly_old = {0};
        for (file_range f; ids.count < FILES_PER_READ && (more = lake_next_range(&f, rows));) {
            const old_rows old = judge(&g->limit, &f);
            if (old != OLD_NONE)
                LIST_ADD(a, &ids, f.file_id);
            if (old == OLD_ALL)
                LIST_ADD(a, &wholly_old, f.file_id);
        }
        TRY(stop_check(err));
        TRY(age_files(g, a, &ids, &wholly_old, err));
    }
    return OK;
}

static status find_old_versions(version_list *out, arena *a, const ager *g, inlined_page *page,
                                error *err) {
    SCRATCH(loan);
    sql *duckdb;
    TRY(work_engine(&duckdb, loan, &g->compactor->work_context, false, err));
    TRY(lake_load_inlined(&duckdb, g->compactor->lake, page, err));
    TRY(condition_find_inlined(out, a, g->too_old, duckdb, page, err));
    return sql_exec(duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status age_page(const ager *g, inlined_page *page, error *err) {
    SCRATCH(a);
    version_list old;
    TRY(find_old_versions(&old, a, g, page, err));
    compaction *op = compaction_new(TASK_END_ROWS);
    op->change.inlined_name = arena_strdup(&op->arena, page->table->name);
    for (size_t i = 0; i < old.count; i++)
        if (old.items[i].end == NONE)
            LIST_ADD(&op->arena, &op->change.versions, old.items[i]);
    if (op->change.versions.count)
        return submit(g, op, err);
    compaction_free(op);
    return OK;
}

static status age_inlined(ager *g, const inlined_table *inlined, error *err) {
    lake *l = g->compactor->lake;
    table_layout *layout = g->limit.layout;
    inlined_page page = {.table = inlined, .newest_snapshot = INT64_MAX, .skips_unreadable = true};
    int64_t snapshot;
    TRY(lake_inlined_snapshot(&snapshot, l, inlined, err));
    TRY(layout_inlined_columns(&page.columns, layout, layout_era_at(layout, snapshot), err));
    TRY(open_condition(g, err));
    while (page.first_row_id != NONE && goes_on(g)) {
        TRY(stop_check(err));
        TRY(age_page(g, &page, err));
    }
    if (page.unreadable.count)
        observer_tell(g->compactor->request->observer, NOTICE_PROBLEM, g->state->table->name,
                      "%s; such rows do not age", unreadable_rows_text(g->arena, &page));
    return OK;
}

static status plan_table(ager *g, const inlined_list *inlined, error *err) {
    const lake_table *table = g->state->table;
    TRY(find_limit(&g->limit, g->arena, g->compactor->lake, table, &g->state->choice.ttl, err));
    for (size_t i = 0; i < inlined->count; i++) {
        const inlined_table *rows = &inlined->items[i];
        if (rows->table_id == table->id && rows->schema_version != NONE &&
            rows->rows > rows->ended_rows)
            TRY(age_inlined(g, rows, err));
    }
    return age_all_files(g, err);
}

/* Its tasks borrow the condition, so they are finished here. */
static status age_table(compactor *c, table_state *state, const inlined_list *inlined, error *err) {
    SCRATCH(a);
    ager g = {.compactor = c, .state = state, .arena = a};
    TRY(compactor_excuse(c, state, plan_table(&g, inlined, err), err));
    return compactor_drain(c, err);
}

static status age_once(compactor *c, error *err) {
    SCRATCH(a);
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, a, c->lake, err));
    for (size_t i = 0; i < c->lake->tables.count; i++)
        if (compactor_table(c, c->tables[i].table->id))
            TRY(age_table(c, &c->tables[i], &inlined, err));
    return OK;
}

/* Ageing is no compaction, so neither auto_compact nor `when: needed` spares a table. */
static status plan_age(compactor *c, error *err) {
    for (size_t i = 0; i < c->lake->tables.count; i++)
        c->tables[i].choice.chosen = c->tables[i].choice.ttl.column != NULL;
    for (int pass = 1;; pass++) {
        TRY(age_once(c, err));
        if (!c->must_replan || pass == MOST_PASSES)
            return OK;
        c->must_replan = false;
    }
}

status compact_age(const compact_request *request, error *err) {
    return compactor_run(request, "age", plan_age, err);
}
