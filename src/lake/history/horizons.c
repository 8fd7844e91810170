/* Applies the rules of retention once for each window. Pins and keep rules count in all of them. */
#include "lake/history/horizons.h"

#include "base/clock.h"

table_window table_window_of(const history_rules *rules, int64_t table_id) {
    const size_t at = LIST_LOWER_BOUND(&rules->windows, &table_id, compare_int64);
    if (at < rules->windows.count && rules->windows.items[at].table_id == table_id)
        return rules->windows.items[at];
    return (table_window){table_id, rules->expire_us, rules->cleanup_us};
}

int64_t longest_window_us(const history_rules *rules) {
    int64_t longest_us = rules->expire_us;
    for (size_t i = 0; i < rules->windows.count; i++)
        longest_us = MAX(longest_us, rules->windows.items[i].expire_us);
    return longest_us;
}

static retention_plan plan_window(const horizons *h, arena *a, int64_t cutoff_us) {
    return retention_decide(a, &h->snapshots,
                            &(retention_policy){cutoff_us, h->rules.keep, h->pins});
}

static const snapshot_set *find_window(const horizons *h, int64_t window_us) {
    for (size_t i = 0; i < h->shorter.count; i++)
        if (h->shorter.items[i].window_us == window_us)
            return &h->shorter.items[i].kept;
    return NULL;
}

horizons horizons_decide(arena *a, const history_rules *rules, const timeline *snapshots,
                         pin_list pins, int64_t now_us) {
    horizons h = {.rules = *rules, .pins = pins, .snapshots = *snapshots};
    const int64_t longest_us = longest_window_us(rules);
    h.of_lake = plan_window(&h, a, now_us - longest_us);
    h.kept = retention_kept(a, &h.of_lake, snapshots);
    for (size_t i = 0; i <= rules->windows.count; i++) {
        const int64_t window_us = i ? rules->windows.items[i - 1].expire_us : rules->expire_us;
        if (window_us == longest_us || find_window(&h, window_us))
            continue;
        const retention_plan plan = plan_window(&h, a, now_us - window_us);
        LIST_ADD(a, &h.shorter, (horizon){window_us, retention_kept(a, &plan, snapshots)});
    }
    return h;
}

status lake_read_horizons(horizons *out, arena *a, lake *l, const history_rules *rules,
                          error *err) {
    const int64_t now_us = clock_now_us();
    pin_list pins;
    timeline snapshots;
    if (lake_read_pins(&pins, a, l, err) != OK)
        return fail_within(err, "all history stays, because the pins cannot be read");
    TRY(lake_read_timeline(&snapshots, a, l, err));
    *out = horizons_decide(a, rules, &snapshots, pins, now_us);
    return OK;
}

const snapshot_set *horizon_of(const horizons *h, int64_t table_id) {
    return find_window(h, table_window_of(&h->rules, table_id).expire_us);
}

bool horizons_keep(const horizons *h, int64_t table_id, int64_t begin, int64_t end) {
    const snapshot_set *own = horizon_of(h, table_id);
    return snapshot_set_sees(own ? own : &h->kept, begin, end);
}
