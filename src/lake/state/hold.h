/* A hold stops expiry, cleanup and the sweep until someone has reviewed the queue. */
#ifndef DREDGE_LAKE_STATE_HOLD_H
#define DREDGE_LAKE_STATE_HOLD_H

#include "lake/lake.h"

typedef struct lake_hold {
    const char *reason; /* NULL if there is no hold */
    int64_t placed_us;
    int64_t released_us; /* when a hold was last released, or NONE */
} lake_hold;

status lake_read_hold(lake_hold *out, arena *a, lake *l, error *err); /* creates nothing */
status lake_place_hold(lake *l, const char *reason, error *err); /* an earlier one stays as it is */
status lake_release_hold(lake *l, error *err);
/* Ends a hold as if it had never been placed. A release would say that someone has looked. */
status lake_withdraw_hold(lake *l, error *err);
/* Sentences that say why a hold is in force, and how it ends. */
const char *lake_describe_hold(arena *a, const lake_hold *hold);

#endif
