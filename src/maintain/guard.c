/* Under a hold nothing is backed up or pruned either. The lake is then in doubt, and its state
 * must neither become the newest backup nor push out the backups that could mend it. */
#include "maintain/guard.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>

#define SKIPPED "expire, cleanup and orphans are skipped"

static status refuse(error *err) {
    return fail(err, DENIED, "deletions are barred");
}

static status bar_for_hold(guard *g, const lake_hold *hold, error *err) {
    g->barred = SKIP_HOLD;
    g->observer->held(g->observer, hold);
    observer_tell(&g->observer->base, NOTICE_PROBLEM, NULL, SKIPPED ". %s",
                  lake_describe_hold(&g->memory, hold));
    return refuse(err);
}

static status bar_for_failure(guard *g, skip_reason reason, const char *cause, error *err) {
    if (err->code == INTERRUPTED)
        return error_code(err);
    g->barred = reason;
    observer_tell(&g->observer->base, NOTICE_PROBLEM, NULL, SKIPPED ", because %s: %s", cause,
                  err->message);
    return refuse(err);
}

static status bar_for_backup(guard *g, error *err) {
    return bar_for_failure(g, SKIP_NO_BACKUP, "the failsafe has no complete backup", err);
}

static status check_hold(guard *g, error *err) {
    arena a = {0};
    lake_hold hold;
    status result = lake_read_hold(&hold, &a, g->lake, err);
    if (result != OK)
        result = bar_for_failure(g, SKIP_HOLD, "there may be a hold", err);
    else if (hold.reason)
        result = bar_for_hold(g, &hold, err);
    arena_free(&a);
    return result;
}

static bool has_lasted(const guard *g, int64_t duration_us) {
    return guard_is_older_than(g, clock_now_us() - duration_us);
}

status guard_check(guard *g, error *err) {
    if (!g->barred && has_lasted(g, COVERAGE_LIFE_US)) {
        (void)fail(err, FAILED, "this run's is over a day old; the next run goes on from here");
        return bar_for_backup(g, err);
    }
    return g->barred ? refuse(err) : check_hold(g, err);
}

status guard_start_step(guard *g, error *err) {
    return has_lasted(g, COVERAGE_LIFE_US / 2) ? guard_renew(g, err) : guard_check(g, err);
}

status guard_renew(guard *g, error *err) {
    TRY(g->barred ? refuse(err) : check_hold(g, err));
    arena_free(&g->memory);
    g->backed_up = (coverage){0};
    g->limited = g->lake->mode != LAKE_REHEARSE;
    if (g->failsafe->back_up(g->failsafe->context, &g->backed_up, &g->memory, err) != OK)
        return bar_for_backup(g, err);
    return OK;
}

status guard_begin(guard *g, error *err) {
    TRY(guard_check(g, err));
    if (!g->failsafe)
        return OK;
    const char *setback;
    if (g->failsafe->find_setback(g->failsafe->context, &setback, &g->memory, err) != OK)
        return bar_for_backup(g, err);
    if (!setback)
        return guard_renew(g, err);
    if (g->lake->mode != LAKE_REHEARSE && lake_place_hold(g->lake, setback, err) != OK) {
        error_prefix(err, "%s, and no hold can be placed", setback);
        return bar_for_failure(g, SKIP_HOLD, "the lake needs a review", err);
    }
    return bar_for_hold(g, &(lake_hold){setback, clock_now_us(), NONE}, err);
}

bool guard_lets_file_go(const guard *g, const char *path, int64_t bytes) {
    if (text_starts_with(path, g->lake->data_path))
        path += strlen(g->lake->data_path);
    return !g->limited || coverage_has_file(&g->backed_up, path, bytes);
}

bool guard_lets_snapshot_go(const guard *g, int64_t id) {
    return !g->limited || coverage_has_snapshot(&g->backed_up, id);
}

bool guard_is_older_than(const guard *g, int64_t time_us) {
    return g->limited && g->backed_up.started_us <= time_us;
}

status guard_finish(guard *g, error *err) {
    if (!g->limited || g->barred == SKIP_HOLD)
        return OK;
    status result = check_hold(g, err);
    if (result == OK)
        result = g->failsafe->prune(g->failsafe->context, err);
    if (result == OK || g->barred == SKIP_HOLD)
        return OK;
    if (result == INTERRUPTED)
        return result;
    /* A locked bucket, or another user of the repository, only puts it off. */
    const bool put_off = result == DENIED || result == LOCKED;
    observer_tell(&g->observer->base, put_off ? NOTICE_INFO : NOTICE_PROBLEM, NULL,
                  "the failsafe's old backups were not pruned: %s", err->message);
    return OK;
}

void guard_close(guard *g) {
    arena_free(&g->memory);
}
