/* The expire step: removes old snapshots, then whatever only they could see. The second half runs
 * even when nothing expires, since a crash may have come between the two. */
#include "base/clock.h"
#include "base/units.h"
#include "lake/history/expiry.h"
#include "lake/history/retention.h"
#include "maintain/tally.h"

enum {
    BATCH_SNAPSHOTS = 5000,
    BATCH_RUNS = 100
};

typedef struct expiring {
    step_context *step;
    arena arena;
    timeline snapshots;
    retention_plan plan;
    snapshot_set expired;    /* take_batch uses it up */
    int64_t left;            /* of those that should expire */
    bool unsaved;            /* the failsafe's backup lacks one of them */
    int64_t done_through;    /* the highest id of the batches that committed */
    int64_list pinned_since; /* the plan was made */
} expiring;

static void visit_snapshots(expiring *e, void (*visit)(expiring *e, snapshot_event *snapshot)) {
    const snapshot_set *ids = &e->snapshots.ids;
    size_t next = 0;
    for (size_t i = 0; i < ids->count; i++) {
        for (int64_t id = ids->items[i].first; id <= ids->items[i].last; id++) {
            const int64_t time_us = e->snapshots.times_us.items[next++];
            visit(e, &(snapshot_event){id, time_us == UNKNOWN_TIME ? 0 : time_us,
                                       retention_reason(&e->plan, id, time_us)});
        }
    }
}

static void choose_snapshot(expiring *e, snapshot_event *snapshot) {
    if (snapshot->kept_because)
        return;
    snapshot_set_add(&e->expired, &e->arena, snapshot->id);
    e->left++;
    e->unsaved |= !guard_lets_snapshot_go(e->step->guard, snapshot->id);
}

/* Afterwards, so that the report has what happened and not what was planned. */
static void report_snapshot(expiring *e, snapshot_event *snapshot) {
    if (!snapshot->kept_because && snapshot->id > e->done_through)
        snapshot->kept_because = "left for the next run";
    else if (int64_list_has(&e->pinned_since, snapshot->id))
        snapshot->kept_because = "pinned during the run";
    observer *o = &e->step->observer->base;
    o->snapshot(o, snapshot);
}

/* Moves the oldest snapshots of `expired`, from its run `*next` on, to `batch`. Returns how many.
 */
static int64_t take_batch(snapshot_set *batch, arena *a, snapshot_set *expired, size_t *next) {
    int64_t count = 0;
    batch->count = 0;
    while (*next < expired->count && count < BATCH_SNAPSHOTS && batch->count < BATCH_RUNS) {
        snapshot_run *run = &expired->items[*next];
        const int64_t taken = MIN(run->last - run->first + 1, BATCH_SNAPSHOTS - count);
        LIST_ADD(a, batch, (snapshot_run){run->first, run->first + taken - 1});
        count += taken;
        run->first += taken;
        if (run->first > run->last)
            (*next)++;
    }
    return count;
}

static status remove_snapshots(expiring *e, error *err) {
    step_context *step = e->step;
    observer *o = &step->observer->base;
    if (e->unsaved)
        TRY(guard_renew(step->guard, err));
    bool logged;
    TRY(lake_prepare_expiry(&logged, step->lake, err));
    if (!logged)
        observer_tell(o, NOTICE_INFO, NULL,
                      "expired snapshots keep their rows in ducklake_snapshot_changes; let this "
                      "user create tables in the catalog, and later ones will go after a day");
    snapshot_set batch = {0};
    for (size_t next = 0; e->left > 0 && !step_is_out_of_time(step);) {
        TRY(guard_check(step->guard, err));
        const int64_t count = take_batch(&batch, &e->arena, &e->expired, &next);
        if (!batch.count)
            break;
        const size_t pinned = e->pinned_since.count;
        TRY(lake_expire_snapshots(&e->pinned_since, &e->arena, step->lake, &batch, logged, err));
        e->done_through = batch.items[batch.count - 1].last;
        e->left -= count;
        step->totals.snapshots += count - (int64_t)(e->pinned_since.count - pinned);
        o->progress(o, PROGRESS_SNAPSHOTS, 0, count);
    }
    return OK;
}

static status expire_snapshots(expiring *e, int64_t now_us, error *err) {
    step_context *step = e->step;
    observer *o = &step->observer->base;
    retention_policy policy = {.cutoff_us = now_us - step->settings->expire_us,
                               .keep = step->settings->keep};
    TRY(lake_read_pins(&policy.pins, &e->arena, step->lake, err));
    TRY(lake_read_timeline(&e->snapshots, &e->arena, step->lake, err));
    e->plan = retention_decide(&e->arena, &e->snapshots, &policy);
    visit_snapshots(e, choose_snapshot);
    o->progress(o, PROGRESS_SNAPSHOTS, e->left, 0);
    const status result = e->left > 0 ? remove_snapshots(e, err) : OK;
    if (o->wants_details)
        visit_snapshots(e, report_snapshot);
    return result;
}

typedef struct releasing {
    tally tally;
    int64_t outside;
    const char *outside_example;
} releasing;

static void note_release(void *context, const lake_table *table, const released_file *file) {
    releasing *work = context;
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

static status release_files(step_context *step, lake_remains *remains, error *err) {
    releasing work = {.tally = tally_open(step)};
    const status result = lake_remove_dead_files(step->lake, remains, note_release, &work, err);
    tally_close(&work.tally);
    if (work.outside > 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "files that the lake no longer uses are not queued for deletion if they are "
                      "outside the data path or out of reach: %s, such as %s",
                      format_count(step->arena, work.outside), work.outside_example);
    return result;
}

status step_expire(step_context *step, error *err) {
    lake *l = step->lake;
    const int64_t now_us = clock_now_us();
    TRY(lake_forget_changes(l, now_us, err));

    expiring e = {.step = step, .done_through = NONE};
    const status result = expire_snapshots(&e, now_us, err);
    arena_free(&e.arena);
    TRY(result);
    step_tell_left(step, "snapshots to expire", e.left);

    TRY(guard_check(step->guard, err));
    lake_remains remains;
    TRY(lake_read_remains(&remains, step->arena, l, err));
    TRY(release_files(step, &remains, err));
    /* The files of what has expired are queued even so: that is the point of the work done. */
    if (e.left > 0)
        return OK;
    TRY(guard_check(step->guard, err));
    TRY(lake_remove_dead_objects(l, &remains, err));
    return lake_remove_ownerless_rows(l, err);
}
