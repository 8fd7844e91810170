/* Which snapshots exist, as runs of consecutive ids. */
#ifndef DREDGE_LAKE_HISTORY_SNAPSHOTS_H
#define DREDGE_LAKE_HISTORY_SNAPSHOTS_H

#include "lake/lake.h"
#include "lake/state/pins.h"

typedef struct snapshot_run {
    int64_t first, last;
} snapshot_run;

typedef LIST(snapshot_run) snapshot_set; /* ascending, and no two runs touch */

/* Ids must be added in ascending order. */
void snapshot_set_add(snapshot_set *set, arena *a, int64_t id);
/* The index of the first run that ends at `id` or later; the count of runs if there is none. */
size_t snapshot_set_find(const snapshot_set *set, int64_t id);
/* Whether a snapshot of the set lies in [begin, end). A snapshot newer than the set counts as one
 * of it, as it may have been made since; so an `end` of NONE is always seen. */
bool snapshot_set_sees(const snapshot_set *set, int64_t begin, int64_t end);

/* Never empty. */
status lake_read_snapshots(snapshot_set *out, arena *a, lake *l, error *err);

typedef struct lake_head {
    int64_t snapshot, schema_version, next_catalog_id, next_file_id;
} lake_head;

status lake_read_head(lake_head *out, lake *l, error *err);

/* The times of snapshots, and the removal of snapshots.
 *
 * An expired snapshot's row of changes stays for a day. Without it, a slow writer would find that
 * id free and commit below the head, unchecked. */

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
