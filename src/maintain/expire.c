/* The expire step: removes old snapshots, then whatever only they could see. The second half runs
 * even when nothing expires, since a crash may have come between the two. */
#include "base/clock.h"
#include "base/units.h"
#include "lake/expiry.h"
#include "maintain/retention.h"
#include "maintain/tally.h"

enum {
    BATCH_SNAPSHOTS = 5000,
    BATCH_RUNS = 100
};

static status choose_expired(snapshot_set *expired, step_context *step, arena *a, int64_t now_us,
                             error *err) {
    timeline snapshots;
    TRY(lake_read_timeline(&snapshots, a, step->lake, err));
    const retention_plan plan = retention_decide(
        &snapshots, &(retention_policy){.cutoff_us = now_us - step->settings->expire_us});
    observer *o = &step->observer->base;
    int64_t count = 0;
    size_t next = 0;
    for (size_t i = 0; i < snapshots.ids.count; i++) {
        for (int64_t id = snapshots.ids.items[i].first; id <= snapshots.ids.items[i].last; id++) {
            const int64_t time_us = snapshots.times_us.items[next++];
            const char *reason = retention_reason(&plan, id, time_us);
            if (!reason) {
                snapshot_set_add(expired, step->arena, id);
                count++;
            }
            if (o->wants_details)
                o->snapshot(o,
                            &(snapshot_event){id, time_us == UNKNOWN_TIME ? 0 : time_us, reason});
        }
    }
    o->progress(o, PROGRESS_SNAPSHOTS, count, 0);
    return OK;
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

static status remove_snapshots(step_context *step, snapshot_set *expired, error *err) {
    observer *o = &step->observer->base;
    bool logged;
    TRY(lake_prepare_expiry(&logged, step->lake, err));
    if (!logged)
        observer_tell(o, NOTICE_INFO, NULL,
                      "expired snapshots keep their rows in ducklake_snapshot_changes; let this "
                      "user create tables in the catalog, and later ones will go after a day");
    snapshot_set batch = {0};
    for (size_t next = 0; next < expired->count;) {
        const int64_t count = take_batch(&batch, step->arena, expired, &next);
        TRY(lake_expire_snapshots(step->lake, &batch, logged, err));
        step->totals.snapshots += count;
        o->progress(o, PROGRESS_SNAPSHOTS, 0, count);
    }
    return OK;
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

static status release_files(step_context *step, const lake_remains *remains, error *err) {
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

    snapshot_set expired = {0};
    arena timeline_arena = {0};
    const status chosen = choose_expired(&expired, step, &timeline_arena, now_us, err);
    arena_free(&timeline_arena);
    TRY(chosen);
    if (expired.count > 0)
        TRY(remove_snapshots(step, &expired, err));

    lake_remains remains;
    TRY(lake_read_remains(&remains, step->arena, l, err));
    TRY(release_files(step, &remains, err));
    TRY(lake_remove_dead_objects(l, &remains, err));
    return lake_remove_ownerless_rows(l, err);
}
