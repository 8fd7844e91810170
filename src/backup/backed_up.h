/* What the backups hold of a lake's files. Paths are relative to the data path. */
#ifndef DREDGE_BACKUP_BACKED_UP_H
#define DREDGE_BACKUP_BACKED_UP_H

#include "backup/repository/repository.h"
#include "lake/files/coverage.h"

/* Adds the snapshots and files of one backup, as the repository records them, and seals it. */
status backup_read_coverage(coverage *out, arena *a, repository *r, const char *id, error *err);
/* The same for the lake's newest backup with a sound list, complete or not, if there is one. */
status backup_read_newest_coverage(coverage *out, arena *a, repository *r, const lake *l,
                                   error *err);

typedef struct looked_up_file {
    int64_t path_hash;
    const char *backup_id;
} looked_up_file;

typedef LIST(looked_up_file)
    backup_lookup; /* which backup has each of some files; empty when zeroed */

void backup_lookup_want(backup_lookup *h, arena *a, const char *path);
/* Reads the lake's backups, newest first, until all are found. A damaged one holds nothing, and is
 * a problem for the observer. */
status backup_lookup_run(backup_lookup *h, arena *a, repository *r, const lake *l, observer *o,
                         error *err);
const char *backup_lookup_result(const backup_lookup *h,
                                 const char *path); /* the newest, or NULL */

/* Makes sure of a repository's copies of files that are about to be deleted. */

/* Reads each file's copy, and replaces a bad one from the original in `originals`. Sets
 * `objection`, in the arena, where the original is there and no sound copy is. Fails if it could
 * not look. */
status copies_verify(repository *r, store *originals, arena *a, int threads, observer *o,
                     backed_file *files, size_t count, error *err);

#endif
