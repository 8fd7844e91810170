/* A hold as JSON. */
#include "report/hold.h"

#include "base/clock.h"

json_t *hold_json(const lake_hold *hold) {
    if (!hold->reason)
        return json_null();
    SCRATCH(a);
    json_t *object = json_pack("{soss}", "reason", json_text(hold->reason), "placed_at",
                               time_format_iso(a, hold->placed_us));
    return object;
}
