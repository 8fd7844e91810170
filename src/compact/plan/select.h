/* One pass over the live files of a lake, which submits the tasks of one kind. */
#ifndef DREDGE_COMPACT_PLAN_SELECT_H
#define DREDGE_COMPACT_PLAN_SELECT_H

#include "compact/compactor.h"

/* Moves inlined deletes to delete files, if there are any, and gives the snapshot column to the
 * delete files that need it. */
status select_deletes(compactor *c, bool any_inlined, error *err);

#endif
