/* Chooses the backup and the snapshot to restore. It never passes over a damaged backup in silence,
 * since an older one may lack commits that the user counts on. */
#include "backup/restore/parts.h"

#include "backup/repository/layout.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "lake/catalog/transfer.h"
#include "lake/state/released.h"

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

typedef struct search {
    repository *repository;
    const restore_settings *settings;
    size_t candidates;
    const backup_manifest *newer; /* the one looked at before, or NULL */
    /* For a time: the last snapshot before it, in case none is known to have been current. */
    const backup_manifest *nearest_backup;
    int64_t nearest;
    /* The newest backup that has the snapshot, but was taken after a table had let its files go. */
    const backup_manifest *partial;
    int64_t partial_snapshot;
    const char *released_table;
} search;

/* A backup knows nothing of what came after it, unless the next one carries on from it. */
static bool reaches(const backup_manifest *backup, const backup_manifest *newer, int64_t at_us) {
    return at_us <= backup->taken_us || !newer ||
           (newer->snapshots.items->first == head_of(backup) + 1 &&
            newer->oldest_snapshot_us > at_us);
}

static status snapshot_at(int64_t *snapshot, search *s, const backup_manifest *backup, error *err) {
    const int64_t at_us = s->settings->at_us;
    *snapshot = NONE;
    if (at_us < backup->oldest_snapshot_us)
        return OK;
    int64_t found = head_of(backup);
    bool certain = true;
    if (at_us < backup->newest_snapshot_us) {
        SCRATCH(a);
        lake *l;
        status result = restore_open_copy(&l, a, s->repository, backup, s->settings, err);
        if (result == OK)
            result = lake_snapshot_at(&found, &certain, l, at_us, err);
        TRY(result);
    }
    if (found > s->nearest) {
        s->nearest = found;
        s->nearest_backup = backup;
    }
    if (certain && reaches(backup, s->newer, at_us))
        *snapshot = found;
    return OK;
}

/* NONE if the backup does not hold what is asked for. */
static status find_snapshot(int64_t *snapshot, search *s, const backup_manifest *backup,
                            error *err) {
    const restore_settings *settings = s->settings;
    if (settings->at_us != NONE && !s->partial)
        return snapshot_at(snapshot, s, backup, err);
    const int64_t named = s->partial ? s->partial_snapshot : settings->snapshot;
    const int64_t wanted = named == NONE ? head_of(backup) : named;
    const bool held =
        wanted <= head_of(backup) && snapshot_set_sees(&backup->snapshots, wanted, wanted + 1);
    *snapshot = held ? wanted : NONE;
    return OK;
}

static bool is_wanted(const restore_settings *settings, const lake_table *table) {
    for (size_t i = 0; i < settings->tables.count; i++)
        if (settings->matches(settings->tables.items[i], table))
            return true;
    return settings->tables.count == 0;
}

/* Sets `snapshot` to NONE if the backup lacks released files that it needs. */
static status pass_over_partial(int64_t *snapshot, arena *a, search *s,
                                const backup_manifest *backup, error *err) {
    if (*snapshot == NONE || *snapshot == head_of(backup))
        return OK;
    SCRATCH(work);
    lake *l;
    int64_list tables;
    TRY(restore_open_copy(&l, work, s->repository, backup, s->settings, err));
    TRY(lake_list_released_tables(&tables, work, l, *snapshot, err));
    if (tables.count > 0)
        TRY(lake_load_tables(l, err));
    for (size_t i = 0; i < tables.count && *snapshot != NONE; i++) {
        const lake_table *table = lake_find_table(l, tables.items[i]);
        if (!table || !is_wanted(s->settings, table))
            continue;
        if (!s->partial) {
            s->partial = backup;
            s->partial_snapshot = *snapshot;
            s->released_table = arena_strdup(a, table->name);
        }
        *snapshot = NONE;
    }
    return OK;
}

static status refuse_choice(arena *a, const search *s, error *err) {
    const restore_settings *settings = s->settings;
    const char *path = repository_path(s->repository);
    if (!s->candidates && settings->backup_id)
        return fail(err, NOT_FOUND, "%s has no backup \"%.200s\"; `dredge backups` lists them",
                    path, settings->backup_id);
    if (!s->candidates)
        return fail(err, NOT_FOUND, "%s holds no finished backup; check --repo", path);
    if (s->partial)
        return fail(err, NOT_FOUND,
                    "%s had released its files of snapshot %" PRId64 " before backup %s, and %s; "
                    "restore other tables with --table, or the rest with --allow-incomplete",
                    s->released_table, s->partial_snapshot, s->partial->id,
                    settings->backup_id ? "only an earlier one may hold them"
                                        : "no earlier one holds them");
    if (s->nearest_backup)
        return fail(err, NOT_FOUND,
                    "the snapshot of %s may have expired before a backup saw it; for the last one "
                    "known before then, give --backup %s --snapshot %" PRId64,
                    time_format_iso(a, settings->at_us), s->nearest_backup->id, s->nearest);
    const char *wanted =
        settings->at_us == NONE
            ? arena_printf(a, "snapshot %" PRId64, settings->snapshot)
            : arena_printf(a, "the snapshot of %s", time_format_iso(a, settings->at_us));
    return fail(err, NOT_FOUND,
                "%s is %s%s of %s; `dredge backups` lists the snapshots that --snapshot can name",
                wanted, settings->backup_id ? "not in backup " : "in no backup",
                settings->backup_id ? settings->backup_id : "", path);
}

/* A lake's history is in its own backups, and in those from before the first of them. */
static bool is_in_history(const backup_manifest *backup, const backup_manifest *own,
                          const manifest_list *backups) {
    if (backups_are_of_one_lake(backup, own))
        return true;
    for (const backup_manifest *m = backups->items; m < backup; m++)
        if (!m->damage && backups_are_of_one_lake(m, own))
            return false;
    return true;
}

/* One that stands for the lake to restore: the one whose place the target takes, or the newest. */
static const backup_manifest *choose_lake(arena *a, repository *r, const manifest_list *backups,
                                          const restore_settings *settings, observer *o) {
    if (settings->backup_id || !backups_are_of_several_lakes(backups))
        return NULL;
    const char *given = file_expand_home(a, settings->target.data_path), *path;
    given = arena_printf(a, "%s%s", given, text_ends_with(given, "/") ? "" : "/");
    error ignored; /* the restore meets it again */
    const backup_manifest *chosen = NULL;
    if (store_resolve(&path, a, r->config.store, given, &ignored) == OK)
        chosen = backups_newest_at(backups, path);
    for (size_t i = backups->count; !chosen && i-- > 0;)
        chosen = backups->items[i].damage ? NULL : &backups->items[i];
    if (chosen)
        observer_tell(o, NOTICE_INFO, NULL,
                      "the repository has backups of a lake and of its copy. Those of %s are used; "
                      "name another with --backup",
                      chosen->lake_label);
    return chosen;
}

status restore_choose(restore_result *out, arena *a, repository *r,
                      const restore_settings *settings, observer *o, error *err) {
    manifest_list backups = {0};
    TRY(repository_backups(&backups, a, r, err));
    const backup_manifest *own = choose_lake(a, r, &backups, settings, o);
    search s = {.repository = r, .settings = settings, .nearest = NONE};
    for (size_t i = backups.count; i-- > 0;) {
        const backup_manifest *backup = &backups.items[i];
        if (settings->backup_id && !text_equal(backup->id, settings->backup_id))
            continue;
        if (own && !is_in_history(backup, own, &backups))
            continue;
        if (backup->damage)
            return fail(err, CORRUPT, "backup %s is damaged: %s; name another with --backup",
                        backup->id, backup->damage);
        s.candidates++;
        TRY(find_snapshot(&out->snapshot, &s, backup, err));
        TRY(pass_over_partial(&out->snapshot, a, &s, backup, err));
        if (out->snapshot == NONE) {
            s.newer = backup;
            continue;
        }
        out->backup = backup;
        if (settings->at_us > backup->taken_us && !s.newer)
            observer_tell(o, NOTICE_INFO, NULL,
                          "backup %s was taken at %s, and has no later commit", backup->id,
                          time_format_iso(a, backup->taken_us));
        return OK;
    }
    if (!s.partial || !settings->allow_incomplete)
        return refuse_choice(a, &s, err);
    out->backup = s.partial;
    out->snapshot = s.partial_snapshot;
    return OK;
}
