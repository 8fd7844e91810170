/* Named snapshots that expiry keeps. Pinning and expiring exclude each other, so a pin that was
 * made names a snapshot that exists, and no later expiry overlooks it. */
#ifndef DREDGE_LAKE_STATE_PINS_H
#define DREDGE_LAKE_STATE_PINS_H

#include "lake/lake.h"

typedef struct lake_pin {
    int64_t snapshot; /* first, so that compare_int64 orders pins */
    const char *name; /* the case of ASCII letters does not tell names apart */
    int64_t pinned_us;
    bool lost; /* another program has expired the snapshot */
} lake_pin;

typedef LIST(lake_pin) pin_list; /* by snapshot, then name */

status lake_read_pins(pin_list *out, arena *a, lake *l, error *err); /* creates nothing */
/* Inside lake_write: reads the pins, which then cannot change until the transaction ends. */
status lake_lock_pins(pin_list *out, arena *a, lake *l, error *err);

/* A `snapshot` of NONE is the newest. Repeating a pin changes nothing; moving one is refused. */
status lake_add_pin(lake_pin *out, lake *l, const char *name, int64_t snapshot, error *err);
status lake_remove_pin(lake_pin *out, lake *l, const char *name, error *err);

#endif
