/* Reads and writes the deletes of one data file. */
#ifndef DREDGE_COMPACT_WORK_DELETE_FILE_H
#define DREDGE_COMPACT_WORK_DELETE_FILE_H

#include "compact/task.h"
#include "compact/work/work_context.h"

/* Every deleted row of `f` by position, with the first snapshot that no longer sees it: from its
 * delete files, its inlined deletes, and its own end. `fetched` holds its delete files, in order;
 * NULL has them fetched here. */
status read_deletions(deletion_list *out, arena *a, work_context *w, const data_file *f,
                      const store_file *fetched, error *err);
const deletion *deletion_of(const deletion_list *by_position, int64_t position); /* or NULL */
void forget_later_deletions(deletion_list *deletions, int64_t snapshot);

/* Describes a delete file for `deletions`, which are sorted and not empty, without writing it. */
stored_file plan_delete_file(arena *a, const task *t, const stored_file *data,
                             const deletion_list *deletions);
/* Writes what plan_delete_file described to `local`, and sets its sizes. */
status write_delete_file(stored_file *file, work_context *w, const char *local,
                         const char *data_path, const deletion_list *deletions, error *err);

#endif
