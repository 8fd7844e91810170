/* How far one activity has come, as a line of text. Pure: the caller brings the time. */
#ifndef DREDGE_REPORT_PROGRESS_H
#define DREDGE_REPORT_PROGRESS_H

#include "base/observer.h"

typedef struct progress {
    const char *label;
    int64_t started_us;
    int64_t total[PROGRESS_SNAPSHOTS + 1], done[PROGRESS_SNAPSHOTS + 1]; /* by unit */
} progress;

/* ASCII, and shorter than `columns`. With 0 columns it is a line for a log, without a bar. */
const char *progress_line(arena *a, const progress *p, int64_t now_us, int columns);

#endif
