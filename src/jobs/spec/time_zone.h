/* IANA time zones, from the C library and the system's tzdata (TZDIR, or /usr/share/zoneinfo).
 * A question about a zone other than UTC sets TZ for a moment, so only a process with one thread
 * may ask, as the scheduler is. Opening a zone is safe anywhere. */
#ifndef DREDGE_JOBS_SPEC_TIME_ZONE_H
#define DREDGE_JOBS_SPEC_TIME_ZONE_H

#include "base/arena.h"

typedef struct time_zone time_zone;

/* The name may be in any case. UTC needs no tzdata. Fails with INVALID, and suggests a name. */
status time_zone_open(const time_zone **out, arena *a, const char *name, error *err);

typedef struct zone_span {
    int64_t offset_s; /* east of UTC */
    int64_t until_s;  /* when the offset may next change, or INT64_MAX */
} zone_span;

zone_span time_zone_span(const time_zone *zone, int64_t time_s);
char *time_zone_format(arena *a, const time_zone *zone, int64_t time_us); /* Sat 2026-01-31 12:00 */

#endif
