/* Which snapshots stay, and why. It only decides; nothing here touches a lake. */
#ifndef DREDGE_MAINTAIN_RETENTION_H
#define DREDGE_MAINTAIN_RETENTION_H

#include "lake/history.h"

typedef struct retention_policy {
    int64_t cutoff_us; /* every moment from here on must stay readable */
} retention_policy;

typedef struct retention_plan {
    retention_policy policy;
    int64_t head;
    /* Of the snapshots that are not after the cutoff, or NONE. Clocks differ between writers, so
     * the two need not agree, and a reader may take either for the state at the cutoff. */
    int64_t latest_before, highest_before;
} retention_plan;

retention_plan retention_decide(const timeline *snapshots, const retention_policy *policy);
/* Why a snapshot of the timeline stays; NULL if it expires. */
const char *retention_reason(const retention_plan *plan, int64_t id, int64_t time_us);

#endif
