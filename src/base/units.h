/* Durations, sizes and switches as people write them. A parser's error is INVALID and quotes the
 * text. Case and surrounding spaces do not matter. */
#ifndef DREDGE_BASE_UNITS_H
#define DREDGE_BASE_UNITS_H

#include "base/arena.h"

/* "7d", "36 hours", "1 day 12:00:00". Needs a unit; never negative. */
status parse_duration(int64_t *duration_us, const char *text, error *err);
/* "256MB" is 256,000,000 bytes and "256MiB" 268,435,456, as in DuckDB. A bare number is bytes. */
status parse_size(int64_t *bytes, const char *text, error *err);
status parse_time(int64_t *time_us, const char *text, error *err); /* see time_parse; from 1970 */
status parse_switch(bool *on, const char *text, error *err);
status parse_fraction(double *fraction, const char *text, error *err); /* from 0 to 1 */
status parse_count(int64_t *count, const char *text, error *err);      /* 0 or more */

char *format_size(arena *a, int64_t bytes);                   /* "1.5 MiB" */
char *format_count(arena *a, int64_t count);                  /* "12,345" */
char *format_noun(arena *a, int64_t count, const char *noun); /* "1 file", "1,200 files" */
char *format_duration(arena *a, int64_t duration_us);         /* "7 days", "1.2 s" */

#endif
