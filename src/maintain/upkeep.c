/* Unlists the inlined tables that the steps have emptied, and gives back the space of expiry. */
#include "maintain/upkeep.h"

#include "base/clock.h"
#include "base/units.h"
#include "lake/catalog/upkeep.h"
#include "lake/inlined/unlist.h"

static status unlist_inlined(const step_context *step, arena *a, error *err) {
    lake *l = step->lake;
    observer *o = &step->observer->base;
    TRY(lake_load_tables(l, err));
    int64_list chosen = {0};
    for (size_t i = 0; i < l->tables.count; i++)
        if (policy_covers(&step->settings->policy, &l->tables.items[i]))
            LIST_ADD(a, &chosen, l->tables.items[i].id);
    unlist_totals done;
    TRY(lake_unlist_inlined(&done, l, &chosen, clock_now_us(), err));
    if (done.unlisted > 0)
        observer_tell(o, NOTICE_INFO, NULL, "emptied inlined tables that readers now skip: %s",
                      format_count(a, done.unlisted));
    if (done.dropped > 0)
        observer_tell(o, NOTICE_INFO, NULL, "emptied inlined tables that are dropped: %s",
                      format_count(a, done.dropped));
    if (done.relisted > 0)
        observer_tell(o, NOTICE_INFO, NULL,
                      "inlined tables that are listed again, as another program put rows there: %s",
                      format_count(a, done.relisted));
    return OK;
}

static status vacuum(const step_context *step, arena *a, error *err) {
    int64_t freed_bytes;
    TRY(lake_vacuum(&freed_bytes, step->lake,
                    step->settings->no_writers ? VACUUM_ALONE : VACUUM_BESIDE_WRITERS, err));
    if (freed_bytes > 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL, "the catalog gave back %s",
                      format_size(a, freed_bytes));
    return OK;
}

void keep_up_catalog(const step_context *step) {
    if (step->lake->delegated || step_is_out_of_time(step))
        return;
    SCRATCH(a);
    error err;
    observer *o = &step->observer->base;
    const unsigned steps = step->settings->steps;
    const bool expired = steps & 1U << STEP_EXPIRE && !step->guard->barred;
    if ((expired || steps & 1U << STEP_FLUSH) && unlist_inlined(step, a, &err) != OK)
        observer_tell(o, NOTICE_INFO, NULL, "emptied inlined tables stay as they are: %s",
                      err.message);
    if (expired && vacuum(step, a, &err) != OK)
        observer_tell(o, NOTICE_INFO, NULL, "the catalog may keep its free space: %s", err.message);
}
