/* Makes sure of a repository's copies of files that are about to be deleted. */
#ifndef DREDGE_BACKUP_COPIES_H
#define DREDGE_BACKUP_COPIES_H

#include "backup/repository.h"
#include "lake/coverage.h"

/* Reads each file's copy, and replaces a bad one from the original in `originals`. Sets
 * `objection`, in the arena, where the original is there and no sound copy is. Fails if it could
 * not look. */
status copies_verify(repository *r, store *originals, arena *a, int threads, observer *o,
                     backed_file *files, size_t count, error *err);

#endif
