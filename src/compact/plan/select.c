/* Streams the live files past the rules of compact/plan/plan.h, and makes tasks of those chosen. */
#include "compact/plan/select.h"

#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/exchange/task_line.h"
#include "compact/plan/narrowing.h"
#include "compact/plan/order/cluster.h"
#include "compact/plan/plan.h"
#include "lake/catalog/format.h"
#include "lake/history/horizons.h"
#include "lake/inlined/inlined.h"

#include <string.h>

enum {
    MOST_PASSES = 8
};
static const size_t no_era = SIZE_MAX;

typedef struct selector {
    compactor *compactor;
    task_kind kind;
    int64_t largest_average_bytes; /* merges of larger files wait for a later pass */
    bool one_by_one;               /* each file is a task of its own */
    int64_list claimed;            /* the files that --full leaves to its sort */
    table_state *state;
    plan_rules rules;
    compaction *open; /* the task being filled, or NULL */
    plan_bin bin;
    int64_t skipped_files; /* of this table, for what the catalog says of them */
    int64_t first_skipped_id;
    const char *first_fault;
    bool split; /* a merge left files of its partition out, with which its output may merge */
    compact_forecast
        *forecasts; /* for each table, to count the tasks in place of submitting them */
} selector;

static status start_table(selector *s, error *err) {
    compactor *c = s->compactor;
    TRY(choice_rules(&s->rules, &s->state->choice, c->lake, s->state->table, err));
    s->rules.retained = &c->retained;
    s->rules.rewrite_follows = c->request->merges_and_rewrites;
    if (c->request->horizons)
        s->rules.horizon = horizon_of(c->request->horizons, s->state->table->id);
    return OK;
}

/* Files of this era and all before it may merge: no retained snapshot tells their columns apart,
 * and an output dated at the start of one of them cannot show up in the feed as new rows. */
static size_t last_settled_era(const compactor *c, const table_layout *layout) {
    return layout_era_at(layout, c->retained.items[0].first - 1);
}

/* The era whose columns cover all that the file holds. */
static size_t era_of(const compactor *c, const table_layout *layout, const data_file *f) {
    const size_t era = layout_era_at(layout, f->file.begin), newest = layout->eras.count - 1;
    if (!lake_formats[c->lake->format].merges_span_eras || f->file.partial_max == NONE ||
        era == newest || strstr(path_name(f->file.path), c->lake->mark))
        return era;
    return last_settled_era(c, layout) == newest ? newest : no_era;
}

static bool eras_mix(const compactor *c, const table_layout *layout, size_t x, size_t y) {
    return x != no_era && y != no_era &&
           (x == y || (MAX(x, y) <= last_settled_era(c, layout) &&
                       layout->eras.items[x].family == layout->eras.items[y].family));
}

static status find_task_era(size_t *era, selector *s, const task *t, error *err) {
    table_layout *layout;
    TRY(compactor_layout(&layout, s->compactor, s->state, err));
    *era = t->kind == TASK_MERGE || t->kind == TASK_PURGE ? 0 : layout->eras.count - 1;
    for (size_t i = 0; i < t->inputs.count && *era + 1 < layout->eras.count; i++) {
        const size_t own = era_of(s->compactor, layout, &t->inputs.items[i]);
        if (own == no_era) {
            *era = no_era;
            break;
        }
        *era = MAX(*era, own);
    }
    return OK;
}

static compact_forecast *forecast_of(const selector *s) {
    return &s->forecasts[s->state - s->compactor->tables];
}

static status close_task(selector *s, error *err) {
    compaction *op = s->open;
    s->open = NULL;
    s->bin = (plan_bin){0};
    if (!op)
        return OK;
    task *t = &op->task;
    bool wanted = !s->state->failed;
    if (s->kind == TASK_MERGE) {
        const size_t packed = t->inputs.count;
        plan_trim_merge(&t->inputs, &s->rules);
        s->split |= t->inputs.count > 1 && t->inputs.count < packed;
        wanted &= t->inputs.count > 1 &&
                  task_input_bytes(t) / (int64_t)t->inputs.count <= s->largest_average_bytes;
    }
    size_t era = no_era;
    const status found = wanted ? find_task_era(&era, s, t, err) : OK;
    if (found == OK && era != no_era) {
        if (!s->forecasts)
            return compactor_submit(s->compactor, s->state, op, era, err);
        forecast_of(s)->mergeable_files += (int64_t)t->inputs.count;
        forecast_of(s)->files_after_merge += plan_merged_files(&t->inputs, &s->rules);
    }
    compaction_free(op);
    return compactor_excuse(s->compactor, s->state, found, err);
}

static void open_task(selector *s, const scanned_file *file) {
    compaction *op = s->open = compaction_new(s->kind);
    op->change.partition = *partition_copy(&op->arena, &file->partition);
    op->task.full = s->rules.full;
    if (s->kind == TASK_PURGE)
        op->task.least_dropped_rows = plan_purge_rows(&s->rules, &file->data);
    plan_bin_add(&s->bin, &s->rules, s->kind, &file->data);
}

/* The layout is read only now that the table has two files that might go together. */
static status joins_open_task(bool *joins, selector *s, const data_file *f, error *err) {
    *joins = false;
    if (!s->open || s->one_by_one)
        return OK;
    const compactor *c = s->compactor;
    table_layout *layout;
    TRY(compactor_layout(&layout, s->compactor, s->state, err));
    s->rules.sorted = layout->sort.count > 0;
    if (s->kind == TASK_MERGE &&
        !eras_mix(c, layout, era_of(c, layout, s->open->task.inputs.items), era_of(c, layout, f)))
        return OK;
    *joins = plan_bin_add(&s->bin, &s->rules, s->kind, f);
    s->split |= !*joins && s->kind == TASK_MERGE;
    return OK;
}

static bool is_candidate(const selector *s, const data_file *f) {
    const task_outlet *outlet = s->compactor->request->outlet;
    if (outlet && !outlet->is_free(outlet, s->compactor, s->kind, f))
        return false;
    if (int64_list_has(&s->claimed, f->file.id))
        return false;
    switch (s->kind) {
    case TASK_MERGE:
        return plan_may_merge(&s->rules, f);
    case TASK_PURGE:
        return plan_purge_rows(&s->rules, f) != NONE && !compactor_is_projected(s->compactor, f);
    case TASK_REWRITE:
        return plan_wants_rewrite(&s->rules, f);
    default:
        return plan_wants_delete_file(&s->rules, f);
    }
}

/* Counts a file that `dredge check` would call wrong, once for all passes. */
static void skip_file(selector *s, const data_file *f, const char *fault) {
    if (hash_set_add(&s->compactor->told, hash_pair(0, (uint64_t)f->file.id)) &&
        !s->skipped_files++) {
        s->first_skipped_id = f->file.id;
        s->first_fault = fault;
    }
}

static void tell_skipped(selector *s) {
    if (s->skipped_files)
        observer_tell(s->compactor->request->observer, NOTICE_PROBLEM, s->state->table->name,
                      "%s skipped %lld of its files: file %lld %s; run `dredge check`",
                      s->compactor->verb, (long long)s->skipped_files,
                      (long long)s->first_skipped_id, s->first_fault);
    s->skipped_files = 0;
}

/* The work that takes one file at a time. */
static void foresee_file(const selector *s, const scanned_file *file) {
    const data_file *f = &file->data;
    compact_forecast *forecast = forecast_of(s);
    forecast->delete_files_to_write += plan_wants_delete_file(&s->rules, f);
    forecast->files_to_rewrite += !file->misfit && (plan_wants_rewrite(&s->rules, f) ||
                                                    plan_purge_rows(&s->rules, f) != NONE);
}

static status consider(selector *s, const scanned_file *file, error *err) {
    compactor *c = s->compactor;
    if (file->starts_partition)
        TRY(close_task(s, err));
    table_state *state = compactor_table(c, file->data.table_id);
    if (!state)
        return OK;
    status result = OK;
    if (state != s->state) {
        tell_skipped(s);
        s->state = state;
        result = start_table(s, err);
    }
    bool spared = false;
    if (result == OK)
        result = narrowing_spares(&spared, c, state, &file->data, err);
    if (spared)
        return OK;
    if (result == OK && !data_file_is_complete(&file->data)) {
        skip_file(s, &file->data, "has an incomplete entry in the catalog");
        return OK;
    }
    if (result == OK && s->forecasts)
        foresee_file(s, file);
    if (result != OK || !is_candidate(s, &file->data))
        return compactor_excuse(c, state, result, err);
    if (file->misfit && s->kind != TASK_FLUSH_DELETES) {
        skip_file(s, &file->data, "has partition values that do not fit their keys");
        return OK;
    }
    bool joins;
    result = joins_open_task(&joins, s, &file->data, err);
    if (result != OK)
        return compactor_excuse(c, state, result, err);
    if (!joins) {
        TRY(close_task(s, err));
        open_task(s, file);
    }
    s->open->imagined |= compactor_is_projected(s->compactor, &file->data);
    LIST_ADD(&s->open->arena, &s->open->task.inputs, data_file_copy(&s->open->arena, &file->data));
    return OK;
}

static status scan_files(selector *s, arena *a, error *err) {
    compactor *c = s->compactor;
    const compact_request *request = c->request;
    if (request->policy->full && !request->outlet && s->kind != TASK_FLUSH_DELETES &&
        (s->kind != TASK_MERGE || request->merges_and_rewrites))
        TRY(cluster_list_claimed(&s->claimed, a, c, err));
    file_scan *scan;
    TRY(lake_scan_files(&scan, a, c->lake, s->kind == TASK_MERGE ? SCAN_ALL : SCAN_WITH_DELETES,
                        err));
    for (;;) {
        const scanned_file *file;
        TRY(stop_check(err));
        TRY(file_scan_next(&file, scan, err));
        if (!file || c->out_of_time)
            break;
        TRY(consider(s, file, err));
    }
    tell_skipped(s);
    TRY(close_task(s, err));
    return compactor_drain(c, err);
}

static status run_passes(compactor *c, task_kind kind, int64_t largest_average_bytes, error *err) {
    const bool rehearsal = c->lake->mode == LAKE_REHEARSE;
    const bool replan_earlier = c->must_replan;
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        selector s = {.compactor = c,
                      .kind = kind,
                      /* One busy file must not keep spoiling the rewrite of others. */
                      .one_by_one = kind != TASK_MERGE && (kind != TASK_REWRITE || pass > 0),
                      .largest_average_bytes = largest_average_bytes};
        const int64_t committed = c->committed;
        c->must_replan = false;
        arena a = {0};
        const status result = scan_files(&s, &a, err);
        compaction_free(s.open);
        arena_free(&a);
        TRY(result);
        if (rehearsal || !(c->must_replan || (s.split && c->committed > committed)))
            break;
    }
    c->must_replan |= replan_earlier;
    return OK;
}

/* Runs passes until no writer has made a task void, or a few have been tried. */
static status select_files(compactor *c, task_kind kind, error *err) {
    /* Against a deadline the smallest files go first: they remove the most files for each byte. */
    static const int64_t tiers[] = {1 << 20, 16 << 20};
    const bool tiered =
        kind == TASK_MERGE && c->request->deadline_us != NONE && c->lake->mode != LAKE_REHEARSE;
    for (size_t i = 0; tiered && i < COUNT_OF(tiers); i++)
        TRY(run_passes(c, kind, tiers[i], err));
    return run_passes(c, kind, INT64_MAX, err);
}

status select_deletes(compactor *c, bool any_inlined, error *err) {
    bool any = any_inlined;
    if (!any)
        TRY(lake_has_undated_deletes(&any, c->lake, err));
    return any ? select_files(c, TASK_FLUSH_DELETES, err) : OK;
}

static status plan_merge(compactor *c, error *err) {
    return select_files(c, TASK_MERGE, err);
}

/* Purges come first, since they keep history in one place and leave no trace in the feed. What has
 * shrunk may then be worth merging, which must not be left for a second run. */
static status plan_rewrite(compactor *c, error *err) {
    TRY(select_files(c, TASK_PURGE, err));
    TRY(select_files(c, TASK_REWRITE, err));
    const bool merges = c->request->merges_and_rewrites;
    if (c->committed && merges)
        TRY(plan_merge(c, err));
    const int64_t committed = c->committed;
    TRY(cluster_with_rewrite(c, err));
    return c->committed > committed && merges ? plan_merge(c, err) : OK;
}

static status plan_cluster(compactor *c, error *err) {
    TRY(cluster_by_rule(c, err));
    return c->committed && c->request->merges_and_rewrites ? plan_merge(c, err) : OK;
}

status compact_merge(const compact_request *request, error *err) {
    return compactor_run(request, "merge", plan_merge, err);
}

status compact_rewrite(const compact_request *request, error *err) {
    return compactor_run(request, "rewrite", plan_rewrite, err);
}

status compact_cluster(const compact_request *request, error *err) {
    return compactor_run(request, "cluster", plan_cluster, err);
}

/* Plans as maintenance does, and hands the tasks out as lines. Nothing is committed between the
 * passes, so a later pass has to be kept from the files of an earlier one. */

typedef struct exporter {
    task_outlet base;
    line_sink sink;
    hash_set taken; /* only the files with deletes, as later passes want no others */
} exporter;

static uint64_t id_hash(const data_file *f) {
    return hash_pair(0, (uint64_t)f->file.id);
}

static bool had_deletes_at(const data_file *f, int64_t snapshot) {
    for (size_t i = 0; i < f->inlined_deletes.count; i++)
        if (f->inlined_deletes.items[i].snapshot <= snapshot)
            return true;
    return f->delete_files.count && f->delete_files.items[0].begin <= snapshot;
}

/* A file whose first delete came during the planning may be in a merge without being noted. */
static bool is_free(const task_outlet *self, const compactor *c, task_kind kind,
                    const data_file *f) {
    return kind == TASK_MERGE ||
           (had_deletes_at(f, c->retained.items[c->retained.count - 1].last) &&
            !hash_set_has(&((const exporter *)self)->taken, id_hash(f)));
}

static status spell_task(const char **text, exporter *e, const lake *l, compaction *op,
                         error *err) {
    for (size_t i = 0; i < op->task.inputs.count; i++) {
        data_file *f = &op->task.inputs.items[i];
        if (f->delete_files.count || f->inlined_deletes.count)
            hash_set_add(&e->taken, id_hash(f));
        TRY(data_file_make_absolute(f, &op->arena, l->store, err));
    }
    return task_line_write(text, &op->arena, op, l, err);
}

static status take(task_outlet *self, compactor *c, compaction *op, error *err) {
    exporter *e = (exporter *)self;
    table_state *state = compactor_table(c, op->change.table->id);
    if (!state)
        return OK;
    const char *text = NULL;
    const status spelled = spell_task(&text, e, c->lake, op, err);
    if (spelled != OK)
        return compactor_excuse(c, state, spelled, err);
    state->totals.tasks++;
    state->totals.files_in += (int64_t)op->task.inputs.count;
    state->totals.bytes_in += task_input_bytes(&op->task);
    const status delivered = e->sink.deliver(e->sink.context, text, err);
    arena_free(&op->arena);
    return delivered;
}

static status plan_all(compactor *c, error *err) {
    TRY(select_files(c, TASK_MERGE, err));
    TRY(select_files(c, TASK_PURGE, err));
    return select_files(c, TASK_REWRITE, err);
}

status compact_export(const compact_request *request, line_sink tasks, error *err) {
    SCRATCH(a);
    exporter e = {.base = {is_free, take}, .sink = tasks, .taken = {.arena = a}};
    compact_request with_outlet = *request;
    with_outlet.outlet = &e.base;
    with_outlet.merges_and_rewrites = true;
    return compactor_run(&with_outlet, "planning", plan_all, err);
}

/* Plans as maintenance does, and only counts. */

static void ignore_notice(observer *self, notice_level level, const char *table,
                          const char *message) {
    (void)self, (void)level, (void)table, (void)message;
}

static status foresee_flush(compact_forecast *forecasts, compactor *c, error *err) {
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, c->arena, c->lake, err));
    for (size_t i = 0; i < inlined.count; i++) {
        const table_state *state = compactor_table(c, inlined.items[i].table_id);
        if (state && inlined.items[i].schema_version != NONE)
            forecasts[state - c->tables].rows_to_flush += inlined.items[i].rows;
    }
    return OK;
}

status compact_foresee(forecast_list *out, arena *a, const compact_request *request,
                       const snapshot_set *retained, error *err) {
    SCRATCH(work);
    lake *l = request->lake;
    compact_request unheard = *request;
    unheard.observer = &(observer){.notice = ignore_notice};
    compactor c = {.arena = work,
                   .request = &unheard,
                   .lake = l,
                   .verb = "planning",
                   .retained = *retained,
                   .tables = NEW_ARRAY(work, table_state, l->tables.count),
                   .told = {.arena = work}};
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        c.tables[i] =
            (table_state){.table = table, .choice = policy_choose(request->policy, l, table)};
        c.tables[i].choice.chosen = !table->dropped;
    }
    selector s = {.compactor = &c,
                  .kind = TASK_MERGE,
                  .largest_average_bytes = INT64_MAX,
                  .forecasts = NEW_ARRAY(work, compact_forecast, l->tables.count)};
    TRY(foresee_flush(s.forecasts, &c, err));
    TRY(cluster_foresee(s.forecasts, &c, err));
    const status result = scan_files(&s, work, err);
    compaction_free(s.open);
    arena_free(&c.batch_arena);
    *out = (forecast_list){0};
    for (size_t i = 0; i < l->tables.count; i++) {
        compact_forecast *f = &s.forecasts[i];
        f->table_id = l->tables.items[i].id;
        if (f->mergeable_files || f->files_to_rewrite || f->delete_files_to_write ||
            f->rows_to_flush || f->files_to_arrange || f->files_to_cluster)
            LIST_ADD(a, out, *f);
    }
    return result;
}
