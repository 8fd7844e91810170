/* Runs the steps in order. One that fails does not stop those after it, since they are the ones
 * that free space, and each checks for itself what it relies on. */
#include "maintain/maintain.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/units.h"
#include "lake/files/data_path.h"
#include "lake/state/run_log.h"
#include "maintain/engine.h"
#include "maintain/upkeep.h"

static const unsigned deleting_steps = 1U << STEP_EXPIRE | 1U << STEP_CLEANUP | 1U << STEP_ORPHANS;

static void tell_spared_tables(const step_context *step) {
    const table_policy *policy = &step->settings->policy;
    for (size_t i = 0; i < step->lake->tables.count; i++) {
        const lake_table *table = &step->lake->tables.items[i];
        if (!table->dropped && policy_covers(policy, table) &&
            policy_spares(policy, step->lake, table))
            observer_tell(
                &step->observer->base, NOTICE_INFO, table->name,
                "not compacted, as its option auto_compact is off; --table overrides that");
    }
}

bool step_is_out_of_time(const step_context *step) {
    return step->deadline_us != NONE && clock_steady_us() >= step->deadline_us;
}

void step_tell_left(const step_context *step, const char *work, int64_t count) {
    if (count > 0)
        observer_tell(&step->observer->base, NOTICE_OUT_OF_TIME, NULL,
                      "--max-duration leaves %s for the next run: %s", work,
                      format_count(step->arena, count));
}

void step_tell_unsaved(const step_context *step, int64_t count) {
    if (count > 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "files that the failsafe's backup does not hold wait for the next run: %s",
                      format_count(step->arena, count));
}

/* A tenth of the time is held back for each later step that frees space. */
static int64_t deadline_of(const maintain_settings *settings, maintain_step which,
                           int64_t started_us) {
    if (settings->max_duration_us == 0)
        return NONE;
    int64_t tenths = 10;
    for (maintain_step later = STEP_CLEANUP; later < STEP_COUNT; later++)
        tenths -= later > which && (settings->steps & 1U << later);
    return started_us + settings->max_duration_us / 10 * tenths;
}

static void add_to_result(maintain_result *out, maintain_step which, const step_totals *t) {
    out->written_bytes += t->bytes_out;
    out->deleted_bytes += which == STEP_EXPIRE ? 0 : t->bytes - t->swept_bytes;
    out->changed |= t->files_in || t->files_out || t->rows_flushed || t->deletes_flushed ||
                    t->rows_aged || t->snapshots || t->files;
}

/* The log is a convenience, so a run does not fail for want of it. */
static void log_run(lake *l, const maintain_result *r, maintain_observer *o, status result,
                    int64_t duration_us) {
    const char *outcome = result == INTERRUPTED || o->saw_problems(o) ? "partial" : "succeeded";
    const logged_run run = {
        .started_us = clock_now_us() - duration_us,
        .duration_us = duration_us,
        .outcome = result == OK || result == INTERRUPTED ? outcome : "failed",
        .live_bytes_before = r->before.live_bytes,
        .live_bytes_after = r->after.live_bytes,
        .history_bytes_before = r->before.history_bytes,
        .history_bytes_after = r->after.history_bytes,
        .written_bytes = r->written_bytes,
        .deleted_bytes = r->deleted_bytes,
    };
    error err;
    const status logged = lake_log_run(l, &run, &err);
    if (logged != OK && logged != DENIED && logged != INTERRUPTED)
        observer_tell(&o->base, NOTICE_INFO, NULL, "this run is not in the lake's log: %s",
                      err.message);
}

static status do_step(step_context *step, maintain_step which, error *err) {
    if (which == STEP_AGE && step->settings->doubt)
        return fail(err, UNSUPPORTED, "%s", step->settings->doubt);
    if (!(deleting_steps & 1U << which))
        return step->engine->compact(step, which, err);
    TRY(guard_start_step(step->guard, err));
    if (which == STEP_EXPIRE)
        return step_expire(step, err);
    return which == STEP_CLEANUP ? step_cleanup(step, err) : step_orphans(step, err);
}

static status run_step(maintain_result *out, step_context step, maintain_step which, error *err) {
    TRY(stop_check(err));
    maintain_observer *o = step.observer;
    const int64_t started_us = clock_steady_us();
    arena a = {0};
    step.arena = &a;
    o->step_started(o, which);
    const status result = do_step(&step, which, err);
    arena_free(&a);
    const bool fatal = result == INTERRUPTED || result == LOCKED;
    if (deleting_steps & 1U << which)
        step.totals.skipped = step.guard->barred;
    if (result != OK && !fatal && !step.totals.skipped)
        observer_tell(&o->base, NOTICE_PROBLEM, NULL, "%s stopped: %s", maintain_step_name(which),
                      err->message);
    add_to_result(out, which, &step.totals);
    o->step_done(o, &step.totals, clock_steady_us() - started_us);
    /* The next step must not run without the lock, which a lost connection takes with it. */
    return result == OK || fatal ? result : lake_recover(step.lake, err);
}

/* The failsafe's backup comes before the first change. Compaction cannot stop for it, so it is
 * asked beforehand. The steps that delete take it themselves, once they have found something. */
static status begin_guard(const step_context *step, error *err) {
    TRY(guard_begin(step->guard, err));
    if (!step->guard->deferred)
        return OK;
    bool any = !lake_storage_is_in_reach(step->lake); /* then no sweep can be foreseen */
    if (!any && step->engine->has_work(&any, step, err) != OK) {
        TRY(err->code == INTERRUPTED ? INTERRUPTED : lake_recover(step->lake, err));
        any = true; /* the step that meets the fault reports it */
    }
    return any ? guard_renew(step->guard, err) : OK;
}

static status run_steps(maintain_result *out, step_context step, int64_t started_us, error *err) {
    const maintain_settings *settings = step.settings;
    const bool deletes = settings->steps & deleting_steps;
    if (deletes && settings->doubt) {
        step.guard->barred = SKIP_HOLD;
        observer_tell(&step.observer->base, NOTICE_PROBLEM, NULL,
                      "expire, cleanup and orphans are skipped, because %s", settings->doubt);
    }
    TRY(guard_mark(step.guard, deletes, err));
    if (deletes && !step.guard->barred && begin_guard(&step, err) != OK)
        TRY(step.guard->barred ? lake_recover(step.lake, err) : error_code(err));
    for (maintain_step which = 0; which < STEP_COUNT; which++) {
        step.deadline_us = deadline_of(settings, which, started_us);
        if (settings->steps & 1U << which)
            TRY(run_step(out, step, which, err));
    }
    return guard_finish(step.guard, err);
}

status maintain_run(maintain_result *out, lake *l, const maintain_settings *settings,
                    maintain_observer *o, error *err) {
    *out = (maintain_result){0};
    const int64_t started_us = clock_steady_us();
    guard g = {.lake = l, .failsafe = settings->failsafe, .observer = o, .backed_up.lake = l};
    step_context step = {.lake = l,
                         .engine = l->delegated ? &delegated_engine : &native_engine,
                         .settings = settings,
                         .history = {settings->expire_us, settings->cleanup_us, settings->keep,
                                     settings->policy.windows},
                         .last_table_id =
                             l->tables.count ? l->tables.items[l->tables.count - 1].id : NONE,
                         .observer = o,
                         .guard = &g};
    TRY(policy_check(&settings->policy, l, err));
    TRY(lake_count(&out->before, l, err));
    out->after = out->before;
    if (lake_require_anchor(l, NULL, err) != OK) {
        observer_tell(&o->base, NOTICE_PROBLEM, NULL, "nothing was done: %s", err->message);
        return OK;
    }
    TRY(step.engine->begin(&step, err));
    if (settings->steps &
        (1U << STEP_FLUSH | 1U << STEP_MERGE | 1U << STEP_REWRITE | 1U << STEP_CLUSTER))
        tell_spared_tables(&step);
    const status result = run_steps(out, step, started_us, err);
    guard_close(&g);
    error later;
    const status counted = lake_count(&out->after, l, result == OK ? err : &later);
    out->traffic = store_traffic_of(l->store);
    if (counted == OK && out->changed && l->mode == LAKE_MAINTAIN && result != LOCKED)
        log_run(l, out, o, result, clock_steady_us() - started_us);
    step.deadline_us = deadline_of(settings, STEP_ORPHANS, started_us);
    if (result == OK && counted == OK)
        keep_up_catalog(&step);
    return result == OK ? counted : result;
}
