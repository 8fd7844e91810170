/* Which snapshots exist, as runs of consecutive ids. */
#ifndef DREDGE_LAKE_SNAPSHOTS_H
#define DREDGE_LAKE_SNAPSHOTS_H

#include "lake/lake.h"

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

#endif
