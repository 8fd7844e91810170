/* The rules of retention. Each rule can only keep more. */
#include "lake/history/retention.h"

#include "base/clock.h"

#include <string.h>
#include <time.h>

static int64_t divide_down(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

/* Later periods have higher numbers. */
static int64_t period_of(period_kind kind, int64_t time_us) {
    const int64_t day = divide_down(time_us, DAY_US);
    if (kind == PERIOD_DAY)
        return day;
    if (kind == PERIOD_WEEK)
        return divide_down(day + 3, 7); /* day 0 was a Thursday */
    const time_t seconds = divide_down(time_us, SECOND_US);
    struct tm date = {0};
    gmtime_r(&seconds, &date);
    return (int64_t)date.tm_year * 12 + date.tm_mon;
}

typedef struct period_best {
    int64_t age; /* the period's number, negated, so that compare_int64 puts the newest first */
    int64_t time_us, id;
} period_best;

typedef LIST(period_best) period_list;

/* Holds the newest `most` periods. Of two snapshots with one time, the first that is offered wins.
 */
static void offer(period_list *best, arena *a, size_t most, period_best one) {
    const size_t at = LIST_LOWER_BOUND(best, &one, compare_int64);
    if (at < best->count && best->items[at].age == one.age) {
        if (one.time_us > best->items[at].time_us)
            best->items[at] = one;
    } else if (at < most) {
        if (best->count < most)
            LIST_ADD(a, best, one);
        memmove(best->items + at + 1, best->items + at, (best->count - at - 1) * sizeof one);
        best->items[at] = one;
    }
}

static int64_list keep_periods(arena *a, const timeline *snapshots, period_kind kind, size_t most) {
    period_list best = {0};
    size_t next = snapshots->times_us.count;
    for (size_t i = snapshots->ids.count; most > 0 && i-- > 0;) {
        for (int64_t id = snapshots->ids.items[i].last; id >= snapshots->ids.items[i].first; id--) {
            const int64_t time_us = snapshots->times_us.items[--next];
            if (time_us != UNKNOWN_TIME)
                offer(&best, a, most, (period_best){-period_of(kind, time_us), time_us, id});
        }
    }
    int64_list ids = {0};
    for (size_t i = 0; i < best.count; i++)
        LIST_ADD(a, &ids, best.items[i].id);
    LIST_SORT(&ids, compare_int64);
    return ids;
}

static int64_t first_of_last(const snapshot_set *ids, int64_t wanted) {
    int64_t first = INT64_MAX;
    for (size_t i = ids->count; wanted > 0 && i-- > 0;) {
        const int64_t taken = MIN(wanted, ids->items[i].last - ids->items[i].first + 1);
        first = ids->items[i].last - taken + 1;
        wanted -= taken;
    }
    return first;
}

retention_plan retention_decide(arena *a, const timeline *snapshots,
                                const retention_policy *policy) {
    retention_plan plan = {.policy = *policy,
                           .head = NONE,
                           .latest_before = NONE,
                           .highest_before = NONE,
                           .first_of_last = first_of_last(&snapshots->ids, policy->keep.last)};
    for (period_kind kind = 0; kind < PERIOD_COUNT; kind++)
        plan.of_periods[kind] =
            keep_periods(a, snapshots, kind, (size_t)policy->keep.periods[kind]);
    for (size_t i = 0; i < policy->pins.count; i++)
        LIST_ADD(a, &plan.pin_reasons, arena_printf(a, "pinned as %s", policy->pins.items[i].name));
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
    static const char *const rules[PERIOD_COUNT] = {"keep-daily", "keep-weekly", "keep-monthly"};
    const pin_list *pins = &plan->policy.pins;
    const size_t pin = LIST_LOWER_BOUND(pins, &id, compare_int64);
    if (pin < pins->count && pins->items[pin].snapshot == id)
        return plan->pin_reasons.items[pin];
    if (id >= plan->head)
        return "newest";
    if (time_us == UNKNOWN_TIME)
        return "unreadable time";
    if (time_us >= plan->policy.cutoff_us)
        return "inside the window";
    if (id == plan->latest_before || id == plan->highest_before)
        return "current at the cutoff";
    if (id >= plan->first_of_last)
        return "keep-last";
    for (period_kind kind = 0; kind < PERIOD_COUNT; kind++)
        if (int64_list_has(&plan->of_periods[kind], id))
            return rules[kind];
    return NULL;
}

snapshot_set retention_kept(arena *a, const retention_plan *plan, const timeline *snapshots) {
    snapshot_set kept = {0};
    const int64_t *time_us = snapshots->times_us.items;
    for (size_t i = 0; i < snapshots->ids.count; i++)
        for (int64_t id = snapshots->ids.items[i].first; id <= snapshots->ids.items[i].last; id++)
            if (retention_reason(plan, id, *time_us++))
                snapshot_set_add(&kept, a, id);
    return kept;
}
