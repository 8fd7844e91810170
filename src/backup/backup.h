/* Takes backups of a lake, and prunes them. */
#ifndef DREDGE_BACKUP_BACKUP_H
#define DREDGE_BACKUP_BACKUP_H

#include "backup/repository/repository.h"
#include "base/clock.h"

#define FAILSAFE_KEEP_US (7 * DAY_US)

typedef struct backup_settings {
    int threads;
    int64_t memory_bytes;
    bool with_orphans; /* also the files that the sweep could delete */
    bool failsafe;     /* it precedes deletions, so pruning spares it for seven days */
    int64_t keep_us;   /* or for this long, if it is not 0 */
} backup_settings;

typedef struct backup_result {
    char id[32]; /* empty unless the backup was finished */
    int64_t snapshot;
    int64_t objects, bytes, catalog_bytes;
    int64_t objects_copied, bytes_copied; /* those that the previous backup could not supply */
    int64_t objects_missing;
    bool complete;
} backup_result;

/* The lake must be open in LAKE_MAINTAIN, and outside a transaction. A backup that lacks files is
 * still OK: it is not `complete`, and the observer is told of a problem. */
status backup_take(backup_result *out, lake *l, repository *r, const backup_settings *settings,
                   observer *o, error *err);

/* Writes a draft of `old`, from backup_open_draft, as a backup that has its time and its place in
 * the order, and a new id. It lacks no file that `old` has, or else nothing is written. */
status backup_replace(const char **id, arena *a, lake *draft, repository *r,
                      const backup_manifest *old, observer *o, error *err);

/* For a dry run: fails if it is known beforehand that no complete backup could be taken. */
status backup_foresee(lake *l, repository *r, error *err);

typedef struct prune_settings {
    int64_t keep_last, keep_within_us; /* 0 for no such rule; a backup that either keeps stays */
    bool dry_run;
    bool failsafe_only; /* in place of the rules, all stay that maintenance did not take */
    text_list replaced; /* the ids of backups that go, whatever the rules say */
} prune_settings;

typedef struct prune_result {
    manifest_list backups;     /* as they were before */
    const char **kept_because; /* for each; NULL if it goes */
    int64_t backups_removed, objects_removed, bytes_freed;
} prune_result;

/* Removes nothing if a backup that would stay is damaged, which is CORRUPT, or while a backup is
 * being taken, which is LOCKED. */
status backup_prune(prune_result *out, arena *a, repository *r, const prune_settings *settings,
                    observer *o, error *err);
/* Likewise, but removes only failsafe backups whose time is past, and may put that off. */
status backup_prune_failsafes(prune_result *out, arena *a, repository *r, observer *o, error *err);

#endif
