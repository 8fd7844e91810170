/* The rules of retention. Each rule can only keep more. */
#include "maintain/retention.h"

retention_plan retention_decide(const timeline *snapshots, const retention_policy *policy) {
    retention_plan plan = {*policy, NONE, NONE, NONE};
    int64_t latest_us = UNKNOWN_TIME;
    size_t next = 0;
    for (size_t i = 0; i < snapshots->ids.count; i++) {
        const snapshot_run run = snapshots->ids.items[i];
        for (int64_t id = run.first; id <= run.last; id++) {
            const int64_t time_us = snapshots->times_us.items[next++];
            if (time_us == UNKNOWN_TIME || time_us > policy->cutoff_us)
                continue;
            plan.highest_before = id;
            if (time_us >= latest_us) {
                latest_us = time_us;
                plan.latest_before = id;
            }
        }
        plan.head = run.last;
    }
    return plan;
}

const char *retention_reason(const retention_plan *plan, int64_t id, int64_t time_us) {
    if (id >= plan->head)
        return "newest";
    if (time_us == UNKNOWN_TIME)
        return "unreadable time";
    if (time_us >= plan->policy.cutoff_us)
        return "inside the window";
    if (id == plan->latest_before || id == plan->highest_before)
        return "current at the cutoff";
    return NULL;
}
