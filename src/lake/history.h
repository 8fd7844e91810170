/* The times of snapshots, and the removal of snapshots.
 *
 * An expired snapshot's row of changes stays for a day. Without it, a slow writer would find that
 * id free and commit below the head, unchecked. */
#ifndef DREDGE_LAKE_HISTORY_H
#define DREDGE_LAKE_HISTORY_H

#include "lake/pins.h"
#include "lake/snapshots.h"

#define UNKNOWN_TIME INT64_MIN

typedef struct timeline {
    snapshot_set ids;
    int64_list times_us; /* one for each id, in their order; UNKNOWN_TIME if it cannot be read */
} timeline;

status lake_read_timeline(timeline *out, arena *a, lake *l, error *err);

/* Makes the table that notes when snapshots expired. If the catalog's user may not, `logged` is
 * false, and the rows of changes stay for good. */
status lake_prepare_expiry(bool *logged, lake *l, error *err);
/* Removes the runs in one transaction, and makes no snapshot. It leaves those that are pinned by
 * then, and adds their ids to `spared` in ascending order. */
status lake_expire_snapshots(int64_list *spared, arena *a, lake *l, const snapshot_set *runs,
                             bool logged, error *err);
/* Removes the rows of changes of the snapshots that expired a day or more before `now_us`. */
status lake_forget_changes(lake *l, int64_t now_us, error *err);

#endif
