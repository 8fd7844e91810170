/* Writes the files that undo a difference: copies of the rows that return, and deletes for those
 * that leave. Each is published at once, so that scratch space stays small. */
#ifndef DREDGE_EDIT_UNDO_H
#define DREDGE_EDIT_UNDO_H

#include "compact/plan/difference.h"
#include "lake/history/rollback.h"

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

/* For a dropped table that is to return from the lake's own history. A later table of its name may
 * be its copy, and an erasure under that one's new name did not reach the original. */
status undo_refuse_erased_copy(lake *l, const lineage *t, error *err);
/* The copies have the columns of the snapshot, and keep their row ids and partitions. */
status undo_write_copies(undo *u, bool inlined_too, error *err);
/* Has the commit change inlined rows within the catalog. */
void undo_list_inlined(const undo *u, rollback_commit *c, bool returning_too);
/* Has it widen the table's bounds, once the copies are written. */
status undo_find_bounds(const undo *u, rollback_commit *c, error *err);
/* Writes the deletes, and commits the undos of one or more tables together. `all` brings the
 * message, and takes the outcome. */
status undo_commit(lake *l, undo *undos, rollback_commit *const *commits, size_t count,
                   replacement_commit *all, error *err);
/* Removes all that was written, which must be known not to be committed. */
void undo_discard(const undo *u);

#endif
