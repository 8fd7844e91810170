/* Cuts a catalog back to a snapshot. */
#ifndef DREDGE_LAKE_HISTORY_REWIND_H
#define DREDGE_LAKE_HISTORY_REWIND_H

#include "lake/lake.h"

/* NOT_FOUND, with advice, unless the snapshot exists. */
status lake_require_snapshot(lake *l, int64_t snapshot, error *err);
/* Removes all that came after the snapshot, in one transaction, and loads the tables again. The
 * bounds of a column whose type changed later become unknown. */
status lake_rewind(lake *l, int64_t snapshot, error *err);

#endif
