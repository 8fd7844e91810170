/* Snapshot ids are used again after a restore, so it is their times that tell histories apart. */
#include "backup/stale_catalog.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/history/snapshots.h"
#include "lake/state/hold.h"

#include <inttypes.h>

/* Allows for the clocks of different writers. */
#define CLOCK_SLACK_US (10 * MINUTE_US)

static const backup_manifest *newest_of(const manifest_list *backups) {
    for (size_t i = backups->count; i-- > 0;) {
        const backup_manifest *backup = &backups->items[i];
        if (!backup->damage && backup->snapshots.count)
            return backup;
    }
    return NULL;
}

static int64_t last_of(const snapshot_set *set) {
    return set->count ? set->items[set->count - 1].last : NONE;
}

/* The backup's newest snapshot may have expired since, so those before it are asked too. */
static bool contradicts(const backup_manifest *backup, int64_t id, int64_t time_us) {
    if (!snapshot_set_sees(&backup->snapshots, id, id + 1))
        return true;
    if (time_us == UNKNOWN_TIME)
        return false;
    if (id == last_of(&backup->snapshots))
        return time_us != backup->newest_snapshot_us;
    return time_us > MAX(backup->taken_us, backup->newest_snapshot_us) + CLOCK_SLACK_US;
}

/* A snapshot of the catalog that the backup should know as it is and does not, or NONE. */
static int64_t find_stranger(const timeline *now, const backup_manifest *backup) {
    const int64_t head = last_of(&backup->snapshots);
    size_t next = 0;
    for (size_t i = 0; i < now->ids.count; i++)
        for (int64_t id = now->ids.items[i].first; id <= MIN(now->ids.items[i].last, head); id++)
            if (contradicts(backup, id, now->times_us.items[next++]))
                return id;
    return NONE;
}

status stale_catalog_find(const char **reason, arena *a, lake *l, repository *r, error *err) {
    *reason = NULL;
    SCRATCH(work);
    manifest_list backups = {0};
    TRY(repository_backups(&backups, work, r, err));
    TRY(repository_check_owner(r, l, &backups, err));
    const backup_manifest *own = backups_newest_at(&backups, l->data_path);
    const backup_manifest *backup = own ? own : newest_of(&backups);
    lake_hold hold;
    TRY(lake_read_hold(&hold, work, l, err));
    if (!backup || hold.reason || hold.released_us > backup->taken_us)
        return OK;
    timeline now;
    TRY(lake_read_timeline(&now, work, l, err));
    const int64_t head = last_of(&now.ids), stranger = find_stranger(&now, backup);
    if (head < last_of(&backup->snapshots))
        *reason = arena_printf(
            a, "the catalog has gone back to snapshot %" PRId64 ", and backup %s has %" PRId64,
            head, backup->id, last_of(&backup->snapshots));
    else if (stranger != NONE)
        *reason = arena_printf(
            a, "the catalog has gone back behind backup %s, which differs in snapshot %" PRId64,
            backup->id, stranger);
    return OK;
}

status stale_catalog_hold(lake *l, repository *r, observer *o, error *err) {
    const char *reason;
    TRY(stale_catalog_find(&reason, l->arena, l, r, err));
    if (!reason)
        return OK;
    if (lake_place_hold(l, reason, err) != OK)
        return fail_within(err, "%s, and no hold can be placed", reason);
    observer_tell(o, NOTICE_HOLD, NULL, "%s",
                  lake_describe_hold(l->arena, &(lake_hold){reason, clock_now_us(), NONE}));
    return OK;
}

/* Once the backup's last snapshot has expired, only a restore can have parted the histories. That
 * gives another data path, or leaves a hold. */
status backup_precedes_lake(bool *precedes, lake *l, const backup_manifest *backup, error *err) {
    SCRATCH(a);
    timeline now;
    lake_hold hold;
    TRY(lake_read_timeline(&now, a, l, err));
    TRY(lake_read_hold(&hold, a, l, err));
    const int64_t last = last_of(&backup->snapshots);
    *precedes =
        last <= last_of(&now.ids) && find_stranger(&now, backup) == NONE &&
        (snapshot_set_sees(&now.ids, last, last + 1) ||
         (text_equal(backup->data_path, l->data_path) && hold.released_us < backup->taken_us));
    return OK;
}
