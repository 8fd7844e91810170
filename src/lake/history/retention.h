/* Which snapshots stay, and why. It only decides; nothing here touches a lake. */
#ifndef DREDGE_LAKE_HISTORY_RETENTION_H
#define DREDGE_LAKE_HISTORY_RETENTION_H

#include "lake/history/snapshots.h"

/* In UTC. A week starts on Monday. */
typedef enum period_kind {
    PERIOD_DAY,
    PERIOD_WEEK,
    PERIOD_MONTH,
    PERIOD_COUNT,
} period_kind;

enum {
    MOST_KEPT_PERIODS = 100000
};

/* Each rule counts on its own, over all snapshots. 0 keeps none. */
typedef struct keep_rules {
    int64_t last;
    int64_t periods[PERIOD_COUNT];
} keep_rules;

#define KEEP_FOREVER INT64_MAX

/* How long one table keeps its history, and its files once they have ended. */
typedef struct table_window {
    int64_t table_id;              /* first, so that compare_int64 orders them */
    int64_t expire_us, cleanup_us; /* either may be KEEP_FOREVER */
} table_window;

/* By id, dropped tables included. A table that is not listed has the lake's windows. */
typedef LIST(table_window) table_windows;

typedef struct retention_policy {
    int64_t cutoff_us; /* every moment from here on must stay readable */
    keep_rules keep;
    pin_list pins;
} retention_policy;

typedef struct retention_plan {
    retention_policy policy;
    int64_t head;
    /* Of the snapshots that are not after the cutoff, or NONE. Clocks differ between writers, so
     * the two need not agree, and a reader may take either for the state at the cutoff. */
    int64_t latest_before, highest_before;
    int64_t first_of_last;               /* --keep-last keeps this id and those above */
    int64_list of_periods[PERIOD_COUNT]; /* ascending ids */
    text_list pin_reasons;               /* one for each pin */
} retention_plan;

retention_plan retention_decide(arena *a, const timeline *snapshots,
                                const retention_policy *policy);
/* Why a snapshot of the timeline stays; NULL if it expires. */
const char *retention_reason(const retention_plan *plan, int64_t id, int64_t time_us);
snapshot_set retention_kept(arena *a, const retention_plan *plan, const timeline *snapshots);

#endif
