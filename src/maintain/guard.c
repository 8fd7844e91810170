/* Under a hold nothing is backed up or pruned either. The lake is then in doubt, and its state
 * must neither become the newest backup nor push out the backups that could mend it. */
#include "maintain/guard.h"

#include "base/clock.h"
#include "base/crypto.h"

#define SKIPPED "expire, cleanup and orphans are skipped"

static status refuse(error *err) {
    return fail(err, DENIED, "deletions are barred");
}

static status bar_for_hold(guard *g, const lake_hold *hold, error *err) {
    g->barred = SKIP_HOLD;
    g->observer->held(g->observer, hold);
    observer_tell(&g->observer->base, NOTICE_HOLD, NULL, SKIPPED ". %s",
                  lake_describe_hold(&g->memory, hold));
    return refuse(err);
}

static status bar_for_failure(guard *g, skip_reason reason, const char *cause, error *err) {
    if (err->code == INTERRUPTED)
        return error_code(err);
    g->barred = reason;
    observer_tell(&g->observer->base, reason == SKIP_HOLD ? NOTICE_HOLD : NOTICE_NO_BACKUP, NULL,
                  SKIPPED ", because %s: %s", cause, err->message);
    return refuse(err);
}

static status bar_for_backup(guard *g, error *err) {
    return bar_for_failure(g, SKIP_NO_BACKUP, "the failsafe has no complete backup", err);
}

static status bar_for_review(guard *g, const char *reason, error *err) {
    if (g->lake->mode != LAKE_REHEARSE && lake_place_hold(g->lake, reason, err) != OK) {
        error_prefix(err, "%s, and no hold can be placed", reason);
        return bar_for_failure(g, SKIP_HOLD, "the lake needs a review", err);
    }
    return bar_for_hold(g, &(lake_hold){reason, clock_now_us(), NONE}, err);
}

static status check_hold(guard *g, error *err) {
    SCRATCH(a);
    lake_hold hold;
    status result = lake_read_hold(&hold, a, g->lake, err);
    if (result != OK)
        result = bar_for_failure(g, SKIP_HOLD, "there may be a hold", err);
    else if (hold.reason)
        result = bar_for_hold(g, &hold, err);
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
    g->backed_up = (coverage){.lake = g->lake};
    g->deferred = false;
    g->limited = g->lake->mode != LAKE_REHEARSE;
    g->has_checksums = false;
    if (g->failsafe->back_up(g->failsafe->context, &g->backed_up, &g->memory, err) != OK)
        return bar_for_backup(g, err);
    g->has_checksums = g->limited;
    return OK;
}

status guard_begin(guard *g, error *err) {
    TRY(guard_check(g, err));
    if (!g->failsafe)
        return OK;
    const char *staleness;
    if (g->failsafe->find_staleness(g->failsafe->context, &staleness, &g->memory, err) != OK)
        return bar_for_backup(g, err);
    g->deferred = !staleness;
    return staleness ? bar_for_review(g, staleness, err) : OK;
}

/* The steps report a data path that is not the lake's. A refusal leaves the lake no less safe from
 * this run, and a locked bucket refuses to update a marker for as long as its lock lasts. */
static void leave_marker(guard *g) {
    error err;
    const status result = g->marker.rival ? OK : lake_write_marker(&g->marker, g->lake, &err);
    if (result == OK || result == INTERRUPTED)
        return;
    g->marker.due = NULL;
    if (result != NOT_FOUND)
        observer_tell(&g->observer->base, result == DENIED ? NOTICE_INFO : NOTICE_PROBLEM, NULL,
                      "the lake's marker, which keeps other lakes from sweeping its files, was not "
                      "written: %s",
                      err.message);
}

status guard_mark(guard *g, bool deletes, error *err) {
    status result = lake_read_marker(&g->marker, g->lake->arena, g->lake, err);
    if (result == OK)
        leave_marker(g);
    if (result != OK && deletes)
        result = bar_for_failure(g, SKIP_HOLD, "the lake's marker cannot be read", err);
    else if (g->marker.rival && deletes && (result = check_hold(g, err)) == OK)
        result = bar_for_review(g, g->marker.rival, err);
    return result == OK || result == INTERRUPTED ? result : lake_recover(g->lake, err);
}

bool guard_lets_file_go(const guard *g, const char *path, int64_t bytes) {
    const covered_file *copy = coverage_find_file(&g->backed_up, path);
    return !g->deferred && (!g->limited || (copy && (bytes == NONE || copy->bytes == bytes)));
}

status guard_verify(const char ***objections, guard *g, arena *a, const text_list *paths,
                    error *err) {
    *objections = NEW_ARRAY(a, const char *, paths->count);
    LIST(backed_file) files = {0};
    LIST(size_t) places = {0};
    for (size_t i = 0; i < paths->count && g->limited; i++) {
        const covered_file *copy = coverage_find_file(&g->backed_up, paths->items[i]);
        if (!copy)
            continue; /* only one that is gone already gets here without */
        LIST_ADD(a, &files,
                 (backed_file){paths->items[i], copy->bytes,
                               hex_encode(a, copy->sha256, sizeof copy->sha256), NULL});
        LIST_ADD(a, &places, i);
    }
    if (files.count == 0)
        return OK;
    TRY(g->failsafe->verify(g->failsafe->context, files.items, files.count, a, err));
    for (size_t i = 0; i < files.count; i++)
        (*objections)[places.items[i]] = files.items[i].objection;
    return guard_check(g, err); /* the reading may have taken long */
}

status guard_remove(guard *g, arena *a, store_removal *files, size_t count, error *err) {
    text_list paths = {0};
    for (size_t i = 0; i < count; i++) {
        files[i].outcome = FAILED;
        LIST_ADD(a, &paths, files[i].path);
    }
    const char **objections;
    TRY(guard_verify(&objections, g, a, &paths, err));
    LIST(store_removal) doomed = {0};
    for (size_t i = 0; i < count; i++)
        if (!objections[i])
            LIST_ADD(a, &doomed, files[i]);
    const status result = store_remove(g->lake->store, a, doomed.items, doomed.count, err);
    for (size_t i = 0, next = 0; i < count; i++) {
        if (objections[i])
            files[i] = (store_removal){
                .path = files[i].path, .outcome = CORRUPT, .message = objections[i]};
        else if (next < doomed.count)
            files[i] = doomed.items[next++];
    }
    return result;
}

/* A repository that is out of reach stops only deletions, so the inputs of this run stay. */
bool guard_load_checksums(guard *g) {
    error err;
    if (g->failsafe && !g->has_checksums &&
        g->failsafe->read_checksums(g->failsafe->context, &g->backed_up, &g->memory, &err) != OK &&
        !g->barred)
        observer_tell(&g->observer->base, NOTICE_PROBLEM, NULL,
                      "files are compacted without a check against their backups: %s", err.message);
    g->has_checksums = true;
    return g->backed_up.files.count > 0;
}

bool guard_lets_snapshot_go(const guard *g, int64_t id) {
    return !g->deferred && (!g->limited || coverage_has_snapshot(&g->backed_up, id));
}

bool guard_is_older_than(const guard *g, int64_t time_us) {
    return g->limited && g->backed_up.started_us <= time_us;
}

status guard_finish(guard *g, error *err) {
    leave_marker(g);
    if (!(g->limited || g->deferred) || g->lake->mode == LAKE_REHEARSE || g->barred == SKIP_HOLD)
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
