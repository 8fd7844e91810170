/* Time, as microseconds since 1970 in UTC. */
#ifndef DREDGE_BASE_CLOCK_H
#define DREDGE_BASE_CLOCK_H

#include "base/arena.h"

#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)
#define MINUTE_US (60 * SECOND_US)
#define HOUR_US (60 * MINUTE_US)
#define DAY_US (24 * HOUR_US)

int64_t clock_now_us(void);
int64_t clock_steady_us(void); /* for durations; its origin means nothing */
void clock_sleep_us(int64_t duration_us);
/* Sleeps a random time that doubles with `attempt`, from about 1 ms up to `most_us`. */
void clock_back_off(int attempt, int64_t most_us);

/* Reads "2026-01-31[ 12:00[:00[.123456]]][Z|+01|+01:30|+0130]", with a space or a T. No offset
 * means UTC. */
bool time_parse(int64_t *time_us, const char *text);
char *time_format_sql(arena *a, int64_t time_us); /* 2026-01-31 12:00:00.123456+00 */
char *time_format_iso(arena *a, int64_t time_us); /* 2026-01-31T12:00:00Z */

#endif
