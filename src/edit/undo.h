/* Writes the files that undo a difference: copies of the rows that return, and deletes for those
 * that leave. Each is published at once, so that scratch space stays small. */
#ifndef DREDGE_EDIT_UNDO_H
#define DREDGE_EDIT_UNDO_H

#include "compact/plan/difference.h"

typedef LIST(replacement) replacement_list;

typedef struct undo {
    arena *arena;
    const as_of *at;
    const difference *difference;
    const lake_table *table; /* that the replacements are for */
    /* Set by the calls below. */
    replacement_list copies, deletes;
    replacement ended;
    int64_t snapshot;
} undo;

/* The copies have the columns of the snapshot, and keep their row ids and partitions. */
status undo_write_copies(undo *u, bool inlined_too, error *err);
/* Dates the deletes at `snapshot`. Those of an earlier call are removed. */
status undo_write_deletes(undo *u, int64_t snapshot, error *err);
replacement_commit undo_commit(undo *u);
/* Removes all that was written, which must be known not to be committed. */
void undo_discard(const undo *u);

#endif
