/* The delegated engine's compaction and expiry. Its dry run projects each step from the catalog as
 * it is, and not as the steps before would leave it. */
#include "maintain/delegated.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/catalog/delegated.h"
#include "lake/files/data_path.h"

#include <inttypes.h>

enum {
    BATCH_SNAPSHOTS = 5000
};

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
    if (is_dry(step))
        observer_tell(
            o, NOTICE_INFO, NULL,
            "each step is estimated from the lake as it is now, without the steps before");
}

status delegated_begin(const step_context *step, error *err) {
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
        TRY(delegated_compact(&done, a, l, call, table, err));
    }
    step_totals totals = {0};
    add_outcome(&totals, &done);
    add_outcome(&step->totals, &done);
    if (done.files_in || done.rows_flushed || done.deletes_flushed)
        step->observer->table_done(step->observer, table->name, &totals);
    return OK;
}

static status compact_tables(step_context *step, compaction_call call, error *err) {
    lake *l = step->lake;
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
        arena a = {0};
        const status result = compact_table(step, &a, call, table, err);
        arena_free(&a);
        if (result == OK)
            continue;
        observer_tell(&step->observer->base, NOTICE_PROBLEM, table->name, "%s", err->message);
        TRY(lake_recover(l, err));
    }
    step_tell_left(step, "tables to compact", left);
    return OK;
}

typedef struct expiry_choice {
    int64_list kept, expired;
    LIST(snapshot_event) events; /* only if the observer wants them */
} expiry_choice;

static status choose_snapshots(expiry_choice *out, step_context *step, error *err) {
    arena *a = step->arena;
    retention_policy policy = {.cutoff_us = clock_now_us() - step->settings->expire_us,
                               .keep = step->settings->keep};
    if (lake_read_pins(&policy.pins, a, step->lake, err) != OK)
        return fail_within(err, "no snapshot expired, because the pins cannot be read");
    timeline snapshots;
    TRY(lake_read_timeline(&snapshots, a, step->lake, err));
    const retention_plan plan = retention_decide(a, &snapshots, &policy);
    size_t next = 0;
    for (size_t i = 0; i < snapshots.ids.count; i++) {
        for (int64_t id = snapshots.ids.items[i].first; id <= snapshots.ids.items[i].last; id++) {
            const int64_t time_us = snapshots.times_us.items[next++];
            const char *reason = retention_reason(&plan, id, time_us);
            int64_list *list = reason ? &out->kept : &out->expired;
            LIST_ADD(a, list, id);
            if (step->observer->base.wants_details)
                LIST_ADD(a, &out->events,
                         (snapshot_event){id, time_us == UNKNOWN_TIME ? 0 : time_us, reason});
        }
    }
    return OK;
}

static status expire_batch(step_context *step, const int64_t *ids, size_t count, error *err) {
    lake_totals before, after;
    TRY(stop_check(err));
    TRY(guard_check(step->guard, err));
    TRY(lake_count(&before, step->lake, err));
    TRY(delegated_expire(step->lake, ids, count, err));
    step->totals.snapshots += (int64_t)count;
    TRY(lake_count(&after, step->lake, err));
    step->totals.files += MAX(after.queued_files - before.queued_files, 0);
    step->totals.bytes += MAX(before.history_bytes - after.history_bytes, 0);
    return OK;
}

static status remove_snapshots(step_context *step, const expiry_choice *choice, error *err) {
    const int64_list *ids = &choice->expired;
    if (is_dry(step) && ids->count) {
        step->totals.snapshots = (int64_t)ids->count;
        return delegated_project_expiry(&step->totals.files, &step->totals.bytes, step->arena,
                                        step->lake, &choice->kept, err);
    }
    for (size_t i = 0; i < ids->count; i++) {
        if (!guard_lets_snapshot_go(step->guard, ids->items[i])) {
            TRY(guard_renew(step->guard, err));
            break;
        }
    }
    for (size_t at = 0; at < ids->count && !step_is_out_of_time(step); at += BATCH_SNAPSHOTS)
        TRY(expire_batch(step, ids->items + at, MIN(ids->count - at, BATCH_SNAPSHOTS), err));
    step_tell_left(step, "snapshots to expire", (int64_t)ids->count - step->totals.snapshots);
    return OK;
}

/* By id, since the extension's own window would also take the snapshot that is current at its
 * start, and knows no pins. */
static status expire(step_context *step, error *err) {
    expiry_choice choice = {0};
    TRY(choose_snapshots(&choice, step, err));
    const status result = remove_snapshots(step, &choice, err);
    observer *o = &step->observer->base;
    int64_t gone = step->totals.snapshots;
    for (size_t i = 0; i < choice.events.count; i++) {
        snapshot_event *event = &choice.events.items[i];
        if (!event->kept_because && gone-- <= 0)
            event->kept_because = "left for the next run";
        o->snapshot(o, event);
    }
    return result;
}

status delegated_step(step_context *step, maintain_step which, error *err) {
    lake *l = step->lake;
    if (which == STEP_EXPIRE)
        return expire(step, err);
    if (!l->managed && store_traits_of(l->data_path)->mounted)
        TRY(lake_confirm_data_path(l, err));
    if (which == STEP_CLEANUP || which == STEP_ORPHANS)
        return delegated_step_delete(step, which == STEP_CLEANUP ? CALL_CLEANUP : CALL_ORPHANS,
                                     err);
    static const compaction_call calls[STEP_COUNT] = {
        [STEP_FLUSH] = CALL_FLUSH, [STEP_MERGE] = CALL_MERGE, [STEP_REWRITE] = CALL_REWRITE};
    return compact_tables(step, calls[which], err);
}
