/* The newest maintenance runs that changed a lake. It holds numbers only: no path or message. */
#ifndef DREDGE_LAKE_STATE_RUN_LOG_H
#define DREDGE_LAKE_STATE_RUN_LOG_H

#include "lake/lake.h"

enum {
    MOST_LOGGED_RUNS = 200
};

typedef struct logged_run {
    int64_t number; /* counts up from 1; the log assigns it */
    int64_t started_us, duration_us;
    const char *outcome; /* "succeeded", "partial" or "failed" */
    int64_t live_bytes_before, live_bytes_after, history_bytes_before, history_bytes_after;
    int64_t written_bytes, deleted_bytes;
} logged_run;

typedef LIST(logged_run) run_log;

/* Needs the maintainer's lock. Forgets the oldest runs. */
status lake_log_run(lake *l, const logged_run *run, error *err);
status lake_read_run_log(run_log *out, arena *a, lake *l,
                         error *err); /* oldest first; creates nothing */

#endif
