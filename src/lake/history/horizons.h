/* History by table. Snapshots belong to the lake, so they stay for the longest window of any table.
 * A table with a shorter window has a horizon: it needs only some of them to be readable. */
#ifndef DREDGE_LAKE_HISTORY_HORIZONS_H
#define DREDGE_LAKE_HISTORY_HORIZONS_H

#include "lake/history/retention.h"

typedef struct history_rules {
    int64_t expire_us, cleanup_us; /* the lake's */
    keep_rules keep;
    table_windows windows;
} history_rules;

/* Its own windows, or else the lake's. */
table_window table_window_of(const history_rules *rules, int64_t table_id);
int64_t longest_window_us(const history_rules *rules);

typedef struct horizon {
    int64_t window_us;
    snapshot_set kept;
} horizon;

typedef struct horizons {
    history_rules rules;
    pin_list pins;
    timeline snapshots;
    retention_plan of_lake; /* by the longest window */
    snapshot_set kept;      /* by that plan */
    LIST(horizon) shorter;  /* one for each of the other windows */
} horizons;

horizons horizons_decide(arena *a, const history_rules *rules, const timeline *snapshots,
                         pin_list pins, int64_t now_us);
/* The same for the lake's snapshots and pins as they are now. */
status lake_read_horizons(horizons *out, arena *a, lake *l, const history_rules *rules, error *err);
/* The snapshots that must stay readable in a table with a horizon; NULL for any other table. */
const snapshot_set *horizon_of(const horizons *h, int64_t table_id);
/* Whether the table must keep a file that the snapshots in [begin, end) see. */
bool horizons_keep(const horizons *h, int64_t table_id, int64_t begin, int64_t end);

#endif
