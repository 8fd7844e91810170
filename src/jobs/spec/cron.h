/* Five-field cron schedules in a time zone. Pure: it never reads the clock. */
#ifndef DREDGE_JOBS_SPEC_CRON_H
#define DREDGE_JOBS_SPEC_CRON_H

#include "jobs/spec/time_zone.h"

typedef struct cron cron;

/* Fails with INVALID, and says what would be right. So does a schedule that never comes. */
status cron_parse(const cron **out, arena *a, const char *text, error *err);

/* The first due time after `after_us`. A fixed time that the clocks skip is due when they jump, and
 * one that they repeat is due once. A schedule for every hour just follows the clocks. */
int64_t cron_next_us(const cron *c, const time_zone *zone, int64_t after_us);

#endif
