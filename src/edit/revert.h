/* Undoes one commit as a new one, and keeps all later work. */
#ifndef DREDGE_EDIT_REVERT_H
#define DREDGE_EDIT_REVERT_H

#include "base/observer.h"
#include "lake/lake.h"

typedef struct revert_settings {
    int64_t snapshot;
    int threads;
    int64_t memory_bytes;
} revert_settings;

typedef struct reverted_table {
    const char *name;
    bool recreated; /* it was dropped, and a copy takes its name */
    int64_t rows_returned, rows_removed;
} reverted_table;

typedef struct revert_result {
    LIST(reverted_table) tables; /* those that change; none if there is nothing to do */
    bool undone_before;          /* which is then the reason, unless the commit changed no row */
    int64_t conflicting_rows;    /* set on failure too */
    int64_t commit;              /* the new snapshot, or NONE */
} revert_result;

/* CONFLICT if later work stands in the way, and UNSUPPORTED for a commit that did more than change
 * rows and drop tables. On a lake opened with LAKE_READ it only works out the result. */
status revert_commit(revert_result *out, arena *a, lake *l, const revert_settings *settings,
                     observer *o, error *err);

#endif
