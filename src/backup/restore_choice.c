/* Chooses the backup and the snapshot to restore. It never passes over a damaged backup in silence,
 * since an older one may lack commits that the user counts on. */
#include "backup/restore_parts.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/transfer.h"

#include <inttypes.h>

status restore_open_copy(lake **out, arena *a, repository *r, const backup_manifest *backup,
                         const restore_settings *settings, error *err) {
    sql *db;
    TRY(repository_open_catalog(&db, a, r, backup, err));
    return lake_open_copy(out, a, db, &settings->target, err);
}

static int64_t head_of(const backup_manifest *backup) {
    const snapshot_set *set = &backup->snapshots;
    return set->count ? set->items[set->count - 1].last : NONE;
}

/* A backup knows nothing of what came after it, so only the last one answers for later times. */
static status snapshot_at(int64_t *snapshot, repository *r, const backup_manifest *backup,
                          bool is_last, const restore_settings *settings, error *err) {
    *snapshot = NONE;
    if (settings->at_us < backup->oldest_snapshot_us ||
        (settings->at_us > backup->taken_us && !is_last))
        return OK;
    arena a = {0};
    lake *l;
    bool certain = false;
    status result = restore_open_copy(&l, &a, r, backup, settings, err);
    if (result == OK)
        result = lake_snapshot_at(snapshot, &certain, l, settings->at_us, err);
    arena_free(&a);
    if (!certain)
        *snapshot = NONE;
    return result;
}

/* NONE if the backup does not hold what is asked for. */
static status find_snapshot(int64_t *snapshot, repository *r, const backup_manifest *backup,
                            bool is_last, const restore_settings *settings, error *err) {
    if (settings->at_us != NONE)
        return snapshot_at(snapshot, r, backup, is_last, settings, err);
    const int64_t wanted = settings->snapshot == NONE ? head_of(backup) : settings->snapshot;
    const bool held =
        wanted <= head_of(backup) && snapshot_set_sees(&backup->snapshots, wanted, wanted + 1);
    *snapshot = held ? wanted : NONE;
    return OK;
}

static status refuse_choice(arena *a, repository *r, const restore_settings *settings,
                            size_t candidates, error *err) {
    const char *path = repository_path(r);
    if (!candidates && settings->backup_id)
        return fail(err, INVALID, "%s has no backup \"%.200s\"; `dredge backups` lists them", path,
                    settings->backup_id);
    if (!candidates)
        return fail(err, NOT_FOUND, "%s holds no finished backup; check --repo", path);
    const char *wanted =
        settings->at_us == NONE
            ? arena_printf(a, "snapshot %" PRId64, settings->snapshot)
            : arena_printf(a, "the snapshot of %s", time_format_iso(a, settings->at_us));
    return fail(err, INVALID,
                "%s is %s%s of %s; `dredge backups` lists the snapshots that --snapshot can name",
                wanted, settings->backup_id ? "not in backup " : "in no backup",
                settings->backup_id ? settings->backup_id : "", path);
}

status restore_choose(restore_result *out, arena *a, repository *r,
                      const restore_settings *settings, observer *o, error *err) {
    manifest_list backups = {0};
    TRY(repository_backups(&backups, a, r, err));
    size_t candidates = 0;
    for (size_t i = backups.count; i-- > 0;) {
        const backup_manifest *backup = &backups.items[i];
        if (settings->backup_id && !text_equal(backup->id, settings->backup_id))
            continue;
        if (backup->damage)
            return fail(err, CORRUPT, "backup %s is damaged: %s; name another with --backup",
                        backup->id, backup->damage);
        TRY(find_snapshot(&out->snapshot, r, backup, candidates++ == 0, settings, err));
        if (out->snapshot == NONE)
            continue;
        out->backup = backup;
        if (settings->at_us > backup->taken_us)
            observer_tell(o, NOTICE_INFO, NULL,
                          "backup %s was taken at %s, and has no later commit", backup->id,
                          time_format_iso(a, backup->taken_us));
        return OK;
    }
    return refuse_choice(a, r, settings, candidates, err);
}
