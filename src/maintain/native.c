/* The native engine, in which dredge writes the files and the catalog itself. */
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "compact/compact.h"
#include "compact/plan/age.h"
#include "compact/work/work_context.h"
#include "lake/history/expiry.h"
#include "maintain/engine.h"

#include <inttypes.h>

static status store_options(const step_context *step, error *err) {
    lake *l = step->lake;
    const table_policy *policy = &step->settings->policy;
    if (policy->target_file_bytes != NONE)
        TRY(lake_set_option(l, "target_file_size",
                            arena_printf(l->arena, "%" PRId64, policy->target_file_bytes), err));
    if (policy->rewrite_threshold != NONE)
        TRY(lake_set_option(l, "rewrite_delete_threshold",
                            arena_printf(l->arena, "%.15g", policy->rewrite_threshold), err));
    return OK;
}

static void add_totals(step_totals *sum, const compact_totals *totals) {
    sum->files_in += totals->files_in;
    sum->files_out += totals->files_out;
    sum->bytes_in += totals->bytes_in;
    sum->bytes_out += totals->bytes_out;
    sum->rows_flushed += totals->rows_flushed;
    sum->deletes_flushed += totals->deletes_flushed;
    sum->rows_dropped += totals->rows_dropped;
    sum->rows_aged += totals->rows_aged;
    sum->bytes_aged += totals->bytes_aged;
    sum->files_ended += totals->files_ended;
    sum->files_read += totals->files_read;
}

static void table_done(void *context, const lake_table *table, const compact_totals *totals) {
    step_context *step = context;
    step_totals own = {0};
    add_totals(&own, totals);
    add_totals(&step->totals, totals);
    if (totals->tasks)
        step->observer->table_done(step->observer, table->name, &own);
}

static compact_request request_for(step_context *step) {
    input_check *check = NEW(step->arena, input_check);
    *check = (input_check){coverage_judge_file, &step->guard->backed_up};
    return (compact_request){.lake = step->lake,
                             .observer = &step->observer->base,
                             .threads = step->settings->threads,
                             .memory_bytes = step->settings->memory_bytes,
                             .deadline_us = step->deadline_us,
                             .policy = &step->settings->policy,
                             .merges_and_rewrites = step_is_chosen(step, STEP_MERGE) &&
                                                    step_is_chosen(step, STEP_REWRITE),
                             .check = guard_load_checksums(step->guard) ? check : NULL,
                             .table_done = table_done,
                             .context = step};
}

static bool is_due(const step_context *step, const compact_forecast *f) {
    return (step_is_chosen(step, STEP_FLUSH) && (f->rows_to_flush || f->delete_files_to_write)) ||
           (step_is_chosen(step, STEP_MERGE) && f->mergeable_files) ||
           (step_is_chosen(step, STEP_CLUSTER) && f->files_to_cluster) ||
           (step_is_chosen(step, STEP_REWRITE) && (f->files_to_rewrite || f->files_to_arrange));
}

static status has_old_rows(bool *any, const step_context *step, error *err) {
    const row_rules *rules = &step->settings->policy.row_rules;
    for (size_t i = 0; i < rules->count && !*any; i++) {
        const lake_table *table = lake_find_table(step->lake, rules->items[i].table_id);
        int64_t files = 0;
        if (table && rules->items[i].ttl.column)
            TRY(age_count_files(&files, step->lake, table, &rules->items[i].ttl, err));
        *any = files > 0;
    }
    return OK;
}

static status has_work(bool *any, const step_context *step, error *err) {
    if (step_is_chosen(step, STEP_AGE))
        TRY(has_old_rows(any, step, err));
    SCRATCH(a);
    lake *l = step->lake;
    const table_policy *policy = &step->settings->policy;
    horizons by_table;
    snapshot_set retained;
    forecast_list forecasts;
    const bool has_windows = step->history.windows.count > 0;
    if (has_windows)
        TRY(lake_read_horizons(&by_table, a, l, &step->history, err));
    TRY(lake_read_snapshots(&retained, a, l, err));
    const compact_request request = {
        .lake = l, .policy = policy, .horizons = has_windows ? &by_table : NULL};
    TRY(compact_foresee(&forecasts, a, &request, &retained, err));
    for (size_t i = 0; i < forecasts.count && !*any; i++)
        *any = is_due(step, &forecasts.items[i]) &&
               policy_choose(policy, l, lake_find_table(l, forecasts.items[i].table_id)).chosen;
    return OK;
}

static status compact(step_context *step, maintain_step which, error *err) {
    compact_request request = request_for(step);
    horizons by_table;
    if (which == STEP_REWRITE && step->history.windows.count > 0) {
        TRY(lake_read_horizons(&by_table, step->arena, step->lake, &step->history, err));
        request.horizons = &by_table;
    }
    if (which == STEP_AGE)
        return compact_age(&request, err);
    if (which == STEP_CLUSTER)
        return compact_cluster(&request, err);
    if (which == STEP_FLUSH)
        return compact_flush(&request, err);
    return which == STEP_MERGE ? compact_merge(&request, err) : compact_rewrite(&request, err);
}

static status expire(int64_list *spared, step_context *step, const snapshot_set *batch,
                     error *err) {
    bool logged;
    TRY(lake_prepare_expiry(&logged, step->lake, err));
    if (!logged && step->totals.snapshots == 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "expired snapshots keep their rows in ducklake_snapshot_changes; let this "
                      "user create tables in the catalog, and later ones will go after a day");
    return lake_expire_snapshots(spared, step->arena, step->lake, batch, logged, err);
}

typedef struct queueing {
    tally tally;
    int64_t outside;
    const char *outside_example;
} queueing;

static void note_dead_file(void *context, const lake_table *table, const retired_file *file) {
    queueing *work = context;
    if (!file->path)
        return;
    if (file->queued) {
        tally_count(&work->tally, "queued", table, file->path, file->bytes);
        return;
    }
    tally_mention(&work->tally, "left", table, file->path, file->bytes);
    if (!file->queue_path && work->outside++ == 0)
        work->outside_example = arena_strdup(work->tally.step->arena, file->path);
}

static status queue_dead_files(step_context *step, lake_remains *remains, error *err) {
    queueing work = {.tally = tally_open(step)};
    const status result = lake_remove_dead_files(step->lake, remains, note_dead_file, &work, err);
    tally_close(&work.tally);
    if (work.outside > 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "files that the lake no longer uses are not queued for deletion if they are "
                      "outside the data path or out of reach: %s, such as %s",
                      format_count(step->arena, work.outside), work.outside_example);
    return result;
}

/* Whether the files in a dead table's folder would wait less in the queue without it. */
static bool sets_cleanup_window(const step_context *step, const lake_remains *remains,
                                const lake_table *table) {
    const int64_t window_us = table_window_of(&step->history, table->id).cleanup_us;
    bool longest = table->folder && window_us > step->history.cleanup_us;
    for (size_t i = 0; longest && i < step->lake->tables.count; i++) {
        const lake_table *other = &step->lake->tables.items[i];
        longest = !text_equal(other->folder, table->folder) ||
                  lake_table_is_dead(remains, other->id) ||
                  table_window_of(&step->history, other->id).cleanup_us < window_us;
    }
    return longest;
}

/* A table's options leave the catalog with it, so it stays while its queued files need them. */
static status spare_queued_tables(step_context *step, lake_remains *remains, error *err) {
    SCRATCH(a);
    SCRATCH(row);
    lake *l = step->lake;
    int64_list leaving = {0};
    LIST(const lake_table *) unneeded = {0}; /* as far as the queue has been read */
    for (size_t i = 0; i < remains->dead_tables.count; i++) {
        const lake_table *table = lake_find_table(l, remains->dead_tables.items[i]);
        if (table && sets_cleanup_window(step, remains, table))
            LIST_ADD(a, &unneeded, table);
        else
            LIST_ADD(step->arena, &leaving, remains->dead_tables.items[i]);
    }
    if (unneeded.count == 0)
        return OK;
    sql_rows *queue;
    TRY(lake_read_queue(&queue, a, l, err));
    for (queue_entry entry; lake_next_queued(&entry, row, l, queue); arena_free(row))
        for (size_t i = unneeded.count; i-- > 0;)
            if (text_starts_with(entry.path, unneeded.items[i]->folder))
                unneeded.items[i] = unneeded.items[--unneeded.count];
    for (size_t i = 0; i < unneeded.count; i++)
        LIST_ADD(step->arena, &leaving, unneeded.items[i]->id);
    LIST_SORT(&leaving, compare_int64);
    remains->dead_tables = leaving;
    return OK;
}

/* Goes by the snapshots that are there, so it also finishes what a crash has left. */
static status remove_dead(step_context *step, const snapshot_set *kept, bool finished, error *err) {
    (void)kept;
    lake *l = step->lake;
    lake_remains remains;
    TRY(lake_forget_changes(l, clock_now_us(), err));
    TRY(lake_read_remains(&remains, step->arena, l, err));
    TRY(queue_dead_files(step, &remains, err));
    if (!finished)
        return OK;
    TRY(guard_check(step->guard, err));
    TRY(spare_queued_tables(step, &remains, err));
    TRY(lake_remove_dead_objects(l, &remains, err));
    return lake_remove_ownerless_rows(l, err);
}

const engine native_engine = {.begin = store_options,
                              .has_work = has_work,
                              .compact = compact,
                              .expire = expire,
                              .remove_dead = remove_dead,
                              .clean_up = native_clean_up,
                              .sweep = native_sweep};
