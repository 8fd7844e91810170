/* The expire step: removes old snapshots, then whatever only they could see. The second half runs
 * even when nothing expires, since a crash may have come between the two. Last, it releases
 * the files of tables whose window is shorter than the lake's. */
#include "maintain/engine.h"
#include "maintain/release.h"

enum {
    BATCH_SNAPSHOTS = 5000,
    BATCH_RUNS = 100
};

typedef struct expiring {
    step_context *step;
    horizons plan;
    snapshot_set expired;    /* take_batch uses it up */
    int64_t left;            /* of those that should expire */
    bool unsaved;            /* the failsafe's backup lacks one of them */
    int64_t done_through;    /* the highest id of the batches that committed */
    int64_list pinned_since; /* the plan was made */
} expiring;

static void visit_snapshots(expiring *e, void (*visit)(expiring *e, snapshot_event *snapshot)) {
    const snapshot_set *ids = &e->plan.snapshots.ids;
    size_t next = 0;
    for (size_t i = 0; i < ids->count; i++) {
        for (int64_t id = ids->items[i].first; id <= ids->items[i].last; id++) {
            const int64_t time_us = e->plan.snapshots.times_us.items[next++];
            visit(e, &(snapshot_event){id, time_us == UNKNOWN_TIME ? 0 : time_us,
                                       retention_reason(&e->plan.of_lake, id, time_us)});
        }
    }
}

static void choose_snapshot(expiring *e, snapshot_event *snapshot) {
    if (snapshot->kept_because)
        return;
    snapshot_set_add(&e->expired, e->step->arena, snapshot->id);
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
    snapshot_set batch = {0};
    for (size_t next = 0; e->left > 0 && !step_is_out_of_time(step);) {
        TRY(guard_check(step->guard, err));
        const int64_t count = take_batch(&batch, step->arena, &e->expired, &next);
        if (!batch.count)
            break;
        const size_t pinned = e->pinned_since.count;
        TRY(step->engine->expire(&e->pinned_since, step, &batch, err));
        e->done_through = batch.items[batch.count - 1].last;
        e->left -= count;
        step->totals.snapshots += count - (int64_t)(e->pinned_since.count - pinned);
        o->progress(o, PROGRESS_SNAPSHOTS, 0, count);
    }
    return OK;
}

static status expire_snapshots(expiring *e, error *err) {
    step_context *step = e->step;
    observer *o = &step->observer->base;
    TRY(lake_read_horizons(&e->plan, step->arena, step->lake, &step->history, err));
    visit_snapshots(e, choose_snapshot);
    o->progress(o, PROGRESS_SNAPSHOTS, e->left, 0);
    const status result = e->left > 0 ? remove_snapshots(e, err) : OK;
    if (o->wants_details)
        visit_snapshots(e, report_snapshot);
    return result;
}

status step_expire(step_context *step, error *err) {
    expiring e = {.step = step, .done_through = NONE};
    TRY(expire_snapshots(&e, err));
    step_tell_left(step, "snapshots to expire", e.left);
    TRY(guard_check(step->guard, err));
    TRY(step->engine->remove_dead(step, &e.plan.kept, e.left == 0, err));
    return release_files(step, &e.plan, err);
}
