/* Writes one data file, or its deletes, anew as of an earlier snapshot. */
#ifndef DREDGE_COMPACT_WORK_AS_OF_H
#define DREDGE_COMPACT_WORK_AS_OF_H

#include "compact/task.h"
#include "compact/work/work_context.h"
#include "lake/files/replace.h"

typedef struct as_of {
    work_context *work_context;
    lake *lake;
    table_layout *layout;
    int64_t snapshot;
    /* For a TASK_REWIND, or NULL: whether each row stays. They all go to one file. */
    const bool *picks;
    bool undated; /* as in a task */
} as_of;

/* The deletes of `f`, later ones included, but not those that only its end implies. */
status as_of_read_deletions(deletion_list *out, arena *a, const as_of *at, const data_file *f,
                            error *err);

/* Whether rows of `f` were deleted after the snapshot. It may have to read the delete files. */
status as_of_finds_later_deletes(bool *found, const as_of *at, const data_file *f, error *err);

/* Writes and publishes the outputs for a file that began by the snapshot. `kind` is TASK_REWIND
 * or TASK_FLUSH_DELETES. */
status as_of_write(replacement *out, arena *a, const as_of *at, task_kind kind, const data_file *f,
                   error *err);
/* Removes the outputs of a replacement that is known not to be committed. */
void as_of_discard(const as_of *at, const replacement *r);

#endif
