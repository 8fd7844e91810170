/* A hold, as every command's document shows it. */
#ifndef DREDGE_REPORT_HOLD_H
#define DREDGE_REPORT_HOLD_H

#include "base/json.h"
#include "lake/state/hold.h"

json_t *hold_json(const lake_hold *hold); /* null if none is in force */

#endif
