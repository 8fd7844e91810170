/* `retain.snapshots`. A run that succeeded has the pin "job:NAME:N@TAG". While a run goes on, what
 * it saw is shielded from its own maintenance by "job:NAME:N@TAG:unfinished". A new pin is always
 * made before an old one goes, so a crash leaves one too many, which the next good run removes. */
#include "jobs/job_run.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static const char *unfinished_name(arena *a, const pin_owner *owner) {
    const job_run *r = owner->run;
    return arena_printf(a, "job:%s:%" PRId64 "@%s" PIN_UNFINISHED, r->job->name, r->record.number,
                        owner->tag);
}

static bool has_pin(const pin_list *pins, const char *name) {
    for (size_t i = 0; i < pins->count; i++)
        if (text_equal(pins->items[i].name, name))
            return true;
    return false;
}

/* Where the history is lost, as in a fresh container, numbers repeat: run 1 then pins "1.2". */
static status pin_finished(const char **name, lake *l, arena *a, const pin_owner *owner,
                           error *err) {
    const job_run *r = owner->run;
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    const char *start = arena_printf(a, "job:%s:%" PRId64, r->job->name, r->record.number);
    *name = arena_printf(a, "%s@%s", start, owner->tag);
    for (size_t repeat = 2; has_pin(&pins, *name); repeat++)
        *name = arena_printf(a, "%s.%zu@%s", start, repeat, owner->tag);
    lake_pin made;
    return lake_add_pin(&made, l, *name, r->record.snapshot.after, err);
}

static status unpin(lake *l, const char *name, error *err) {
    lake_pin removed;
    const status result = lake_remove_pin(&removed, l, name, err);
    return result == NOT_FOUND ? OK : result;
}

/* The name may be in use: by an earlier step, or by a run whose history was deleted. */
static status pin_afresh(lake *l, arena *a, const char *name, error *err) {
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    if (has_pin(&pins, name))
        TRY(unpin(l, name, err));
    lake_pin made;
    return lake_add_pin(&made, l, name, NONE, err);
}

static int compare_newest_first(const void *left, const void *right) {
    const lake_pin *x = left, *y = right;
    return x->snapshot != y->snapshot ? COMPARE(y->snapshot, x->snapshot)
                                      : COMPARE(y->pinned_us, x->pinned_us);
}

/* Leaves `own`, and enough pins of the last good runs to make up retain.snapshots. */
static status release_older(lake *l, arena *a, job_run *r, const pin_owner *owner, const char *own,
                            error *err) {
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    LIST_SORT(&pins, compare_newest_first);
    int64_t kept = 1;
    for (size_t i = 0; i < pins.count; i++) {
        lake_pin pin = pins.items[i];
        if (!pin_owner_owns(owner, &pin) || text_equal(pin.name, own))
            continue;
        const bool finished = !text_ends_with(pin.name, PIN_UNFINISHED);
        if (finished && kept++ < r->job->retain_snapshots)
            continue;
        TRY(unpin(l, pin.name, err));
        pin.name = arena_strdup(r->arena, pin.name);
        if (!pin.lost)
            LIST_ADD(r->arena, &r->lake.released, pin);
    }
    return OK;
}

static bool only_maintenance_is_left(const step_run *step) {
    const job_spec *job = step->run->job;
    for (size_t i = step->index; i < job->steps.count; i++)
        if (job->steps.items[i].phase != PHASE_ON_FAILURE &&
            !text_equal(job->steps.items[i].key, "maintain"))
            return false;
    return true;
}

/* An old pin would hold a whole copy of each rebuilt table through this maintenance. It may go
 * early only when all of the run's own work has succeeded. */
static status shield(arena *a, const step_run *step, error *err) {
    job_run *r = step->run;
    lake *l;
    TRY(job_lake_open(&l, a, r, LAKE_WRITE, err));
    pin_owner owner;
    TRY(pin_owner_open(&owner, a, r, err));
    const char *own = unfinished_name(a, &owner);
    TRY(pin_afresh(l, a, own, err));
    r->lake.has_pins = true;
    return only_maintenance_is_left(step) ? release_older(l, a, r, &owner, own, err) : OK;
}

status job_pins_before_maintain(const step_run *step, error *err) {
    if (!step->run->job->retain_snapshots || step->run->failed_step)
        return OK;
    SCRATCH(a);
    const status result = shield(a, step, err);
    return result == OK ? OK : fail_within(err, "cannot pin the run's snapshot");
}

/* If maintenance has expired a released snapshot before it failed, this run's stands in for it. */
static status take_back(lake *l, job_run *r, const char *own, error *err) {
    bool all_are_back = true;
    for (size_t i = 0; i < r->lake.released.count; i++) {
        const lake_pin *old = &r->lake.released.items[i];
        lake_pin made;
        const status result = lake_add_pin(&made, l, old->name, old->snapshot, err);
        if (result != OK && result != NOT_FOUND)
            return result;
        if (result == NOT_FOUND)
            transcript_say(r->transcript, STYLE_WARNING,
                           "The snapshot of %s has expired, so %s stays in its place", old->name,
                           own);
        all_are_back &= result == OK;
    }
    return all_are_back ? unpin(l, own, err) : OK;
}

static status settle(arena *a, job_run *r, error *err) {
    lake *l;
    TRY(job_lake_open(&l, a, r, LAKE_WRITE, err));
    pin_owner owner;
    TRY(pin_owner_open(&owner, a, r, err));
    if (r->record.state == RUN_SUCCEEDED) {
        const char *own = NULL;
        if (r->job->retain_snapshots)
            TRY(pin_finished(&own, l, a, &owner, err));
        TRY(release_older(l, a, r, &owner, own, err));
    } else {
        TRY(take_back(l, r, unfinished_name(a, &owner), err));
    }
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    return pin_owner_save(&owner, &pins, err);
}

status job_pins_settle(job_run *r, error *err) {
    const bool pins_anew = r->record.state == RUN_SUCCEEDED && r->job->retain_snapshots;
    if (!r->lake.settings || r->request.dry_run || !(pins_anew || r->lake.has_pins))
        return OK;
    SCRATCH(a);
    const status result = settle(a, r, err);
    return result == OK ? OK : fail_within(err, "cannot update the pins of retain.snapshots");
}
