/* The delegated engine's compaction and expiry. Its dry run projects each step from the catalog as
 * it is, and not as the steps before would leave it. */
#include "lake/catalog/delegated.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/files/data_path.h"
#include "maintain/engine.h"

#include <inttypes.h>

static const compaction_call calls[STEP_COUNT] = {
    [STEP_FLUSH] = CALL_FLUSH, [STEP_MERGE] = CALL_MERGE, [STEP_REWRITE] = CALL_REWRITE};

static bool is_dry(const step_context *step) {
    return step->lake->mode == LAKE_REHEARSE;
}

static void tell_limits(const step_context *step) {
    observer *o = &step->observer->base;
    observer_tell(o, NOTICE_INFO, NULL,
                  "DuckDB's ducklake extension does the work, so dredge cannot promise that new "
                  "files are checked before they replace old ones, that a writer beside it is "
                  "never failed, that a pin made during expiry holds, or that a signal or "
                  "--max-duration stops a call midway");
    if (!step->lake->delegated->has_lock)
        observer_tell(
            o, NOTICE_INFO, NULL,
            "this catalog has no maintainer's lock; let only one run work on it at a time");
    if (step->lake->managed || !store_traits_of(step->lake->data_path)->cheap_stat)
        observer_tell(o, NOTICE_INFO, NULL,
                      "the sizes of deleted files are unknown, and count as 0");
    if (step->settings->policy.rules.count)
        observer_tell(o, NOTICE_INFO, NULL,
                      "DuckLake's calls take their target size and threshold from the catalog, so "
                      "those in the project file and the policy are not used");
    if (is_dry(step))
        observer_tell(
            o, NOTICE_INFO, NULL,
            "each step is estimated from the lake as it is now, without the steps before");
}

static status begin(const step_context *step, error *err) {
    lake *l = step->lake;
    const maintain_settings *s = step->settings;
    tell_limits(step);
    TRY(delegated_set_limits(l, s->threads, s->memory_bytes, err));
    if (is_dry(step))
        return OK;
    if (s->policy.target_file_bytes != NONE)
        TRY(delegated_set_option(
            l, "target_file_size",
            arena_printf(l->arena, "%" PRId64 "B", s->policy.target_file_bytes), err));
    if (s->policy.rewrite_threshold != NONE)
        TRY(delegated_set_option(l, "rewrite_delete_threshold",
                                 arena_printf(l->arena, "%.15g", s->policy.rewrite_threshold),
                                 err));
    return OK;
}

static status find_limits(compaction_limits *out, const step_context *step, const lake_table *table,
                          error *err) {
    *out = (compaction_limits){step->settings->policy.target_file_bytes,
                               step->settings->policy.rewrite_threshold};
    const char *size = lake_get_option(step->lake, table, "target_file_size");
    const char *share = lake_get_option(step->lake, table, "rewrite_delete_threshold");
    if (out->target_file_bytes == NONE)
        TRY(parse_size(&out->target_file_bytes, size ? size : "512MiB", err));
    if (step->settings->policy.full)
        out->rewrite_threshold = 0;
    if (out->rewrite_threshold == NONE)
        TRY(parse_fraction(&out->rewrite_threshold, share ? share : "0.95", err));
    return OK;
}

static void add_outcome(step_totals *totals, const compaction_outcome *done) {
    totals->files_in += done->files_in;
    totals->files_out += done->files_out;
    totals->bytes_in += done->bytes_in;
    totals->bytes_out += done->bytes_out;
    totals->rows_flushed += done->rows_flushed;
    totals->deletes_flushed += done->deletes_flushed;
}

static bool is_work(const compaction_outcome *o) {
    return o->files_in || o->rows_flushed || o->deletes_flushed;
}

static status has_work(bool *any, const step_context *step, error *err) {
    static const maintain_step compacting[] = {STEP_FLUSH, STEP_MERGE, STEP_REWRITE};
    lake *l = step->lake;
    for (size_t i = 0; i < l->tables.count && !*any; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->dropped || !policy_choose(&step->settings->policy, l, table).chosen)
            continue;
        SCRATCH(a);
        compaction_limits limits;
        TRY(find_limits(&limits, step, table, err));
        for (size_t k = 0; k < COUNT_OF(compacting) && !*any; k++) {
            compaction_outcome due = {0};
            if (step_is_chosen(step, compacting[k]))
                TRY(delegated_project(&due, a, l, calls[compacting[k]], table, limits, err));
            *any = is_work(&due);
        }
    }
    return OK;
}

static status check_input(step_context *step, arena *a, const lake_table *table,
                          const sql_rows *row, error *err) {
    TRY(stop_check(err));
    store_file file = {.path = lake_file_path(a, table, rows_text(row, 1), rows_bool(row, 2)),
                       .bytes = rows_int(row, 3)};
    if (!file.path)
        return OK;
    TRY(store_fetch(step->lake->store, a, &file, 1, err));
    return coverage_judge_file(&step->guard->backed_up, rows_int(row, 0), &file, err);
}

/* The extension cannot leave one file out, so an altered one keeps it from the whole table. */
static status check_inputs(step_context *step, arena *a, compaction_call call,
                           const lake_table *table, error *err) {
    compaction_limits limits;
    compaction_outcome due;
    TRY(find_limits(&limits, step, table, err));
    TRY(delegated_project(&due, a, step->lake, call, table, limits, err));
    if (due.files_in == 0 && due.deletes_flushed == 0)
        return OK;
    sql_rows *rows;
    TRY(delegated_read_inputs(&rows, a, step->lake, call, table, limits, err));
    status result = OK;
    while (result == OK && rows_next(rows)) {
        SCRATCH(fetched);
        result = check_input(step, fetched, table, rows, err);
    }
    return result;
}

static status compact_table(step_context *step, arena *a, compaction_call call,
                            const lake_table *table, error *err) {
    lake *l = step->lake;
    if (text_equal(lake_get_option(l, table, "auto_compact"), "false"))
        return fail(
            err, UNSUPPORTED,
            "the extension passes over a table whose option auto_compact is off; turn it on");
    TRY(lake_require_anchor(l, table, err));
    if (guard_load_checksums(step->guard))
        TRY(check_inputs(step, a, call, table, err));
    const char *risk;
    TRY(delegated_check_values(&risk, a, l, call, table, err));
    if (risk) {
        observer_tell(&step->observer->base, NOTICE_INFO, table->name,
                      "left to the native engine, since %s", risk);
        return OK;
    }
    compaction_outcome done;
    if (is_dry(step)) {
        compaction_limits limits;
        TRY(find_limits(&limits, step, table, err));
        TRY(delegated_project(&done, a, l, call, table, limits, err));
    } else {
        TRY(delegated_reach_storage(l, err));
        TRY(delegated_compact(&done, a, l, call, table, step->settings->policy.full, err));
    }
    step_totals totals = {0};
    add_outcome(&totals, &done);
    add_outcome(&step->totals, &done);
    if (is_work(&done))
        step->observer->table_done(step->observer, table->name, &totals);
    return OK;
}

status delegated_prepare(lake *l, error *err) {
    return !l->managed && store_traits_of(l->data_path)->mounted ? lake_confirm_data_path(l, err)
                                                                 : OK;
}

static status compact(step_context *step, maintain_step which, error *err) {
    lake *l = step->lake;
    if (which == STEP_AGE || which == STEP_CLUSTER)
        return fail(
            err, UNSUPPORTED,
            "the rule %s needs the native engine, as DuckLake's own statements for it "
            "conflict with appends; use --engine native, or leave the step out with --steps",
            which == STEP_AGE ? "row_ttl" : "cluster");
    TRY(delegated_prepare(l, err));
    int64_t left = 0;
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->dropped || !policy_choose(&step->settings->policy, step->lake, table).chosen)
            continue;
        TRY(stop_check(err));
        if (step_is_out_of_time(step)) {
            left++;
            continue;
        }
        SCRATCH(a);
        if (compact_table(step, a, calls[which], table, err) == OK)
            continue;
        observer_tell(&step->observer->base, NOTICE_PROBLEM, table->name, "%s", err->message);
        TRY(lake_recover(l, err));
    }
    step_tell_left(step, "tables to compact", left);
    return OK;
}

static int64_list list_ids(arena *a, const snapshot_set *set) {
    int64_list ids = {0};
    for (size_t i = 0; i < set->count; i++)
        for (int64_t id = set->items[i].first; id <= set->items[i].last; id++)
            LIST_ADD(a, &ids, id);
    return ids;
}

/* By id, since the extension's own window would also take the snapshot that is current at its
 * start, and knows no pins. */
static status expire(int64_list *spared, step_context *step, const snapshot_set *batch,
                     error *err) {
    (void)spared;
    if (is_dry(step))
        return OK;
    SCRATCH(a);
    const int64_list ids = list_ids(a, batch);
    lake_totals before, after;
    TRY(stop_check(err));
    TRY(lake_count(&before, step->lake, err));
    TRY(delegated_expire(step->lake, ids.items, ids.count, err));
    TRY(lake_count(&after, step->lake, err));
    step->totals.files += MAX(after.queued_files - before.queued_files, 0);
    step->totals.bytes += MAX(before.history_bytes - after.history_bytes, 0);
    return OK;
}

/* The extension's expiry has done this already, unless the run is dry. */
static status remove_dead(step_context *step, const snapshot_set *kept, bool finished, error *err) {
    (void)finished;
    if (!is_dry(step) || step->totals.snapshots == 0)
        return OK;
    const int64_list ids = list_ids(step->arena, kept);
    return delegated_project_expiry(&step->totals.files, &step->totals.bytes, step->arena,
                                    step->lake, &ids, err);
}

const engine delegated_engine = {.begin = begin,
                                 .has_work = has_work,
                                 .compact = compact,
                                 .expire = expire,
                                 .remove_dead = remove_dead,
                                 .clean_up = delegated_clean_up,
                                 .sweep = delegated_sweep};
