/* Five-field cron schedules in a time zone. Pure: it never reads the clock. */
#ifndef DREDGE_JOBS_CRON_H
#define DREDGE_JOBS_CRON_H

#include "base/arena.h"

typedef struct cron cron;
typedef struct time_zone time_zone;

/* Both fail with INVALID, and say what would be right. So does a schedule that never comes. */
status time_zone_open(const time_zone **out, arena *a, const char *name, error *err);
status cron_parse(const cron **out, arena *a, const char *text, error *err);

/* The first due time after `after_us`. A fixed time that the clocks skip is due when they jump, and
 * one that they repeat is due once. Thread-safe. */
int64_t cron_next_us(const cron *c, const time_zone *zone, int64_t after_us);

#endif
