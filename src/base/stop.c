/* The request to stop. */
#include "base/stop.h"

#include <stdatomic.h>

static atomic_bool requested;

void stop_request(void) {
    requested = true;
}

bool stop_requested(void) {
    return requested;
}

status stop_check(error *err) {
    if (!requested)
        return OK;
    return fail(err, INTERRUPTED, "interrupted; the lake is whole, and the next run continues");
}
