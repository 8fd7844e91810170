/* The sizes of the project's lakes, measured on demand by a worker, one lake at a time. Even
 * a reader's lock on a catalog file can make a writer fail, so such a catalog is read from a copy.
 */
#ifndef DREDGE_SERVE_LAKE_SIZES_H
#define DREDGE_SERVE_LAKE_SIZES_H

#include "base/clock.h"
#include "lake/lake.h"
#include "project/project.h"

typedef struct lake_reading {
    const char *name;
    lake_totals totals; /* of the last measurement that succeeded */
    error problem;      /* of the last one; its code is OK if there was none */
    bool wanted;        /* it is being measured, or waits to be */
    int64_t fresh_until_us;
} lake_reading;

/* It must not be moved. */
typedef struct lake_sizes {
    const project *project;
    LIST(lake_reading) lakes;
    lake_reading *current; /* or NULL. The rest belongs to its measurement */
    arena memory;
    struct verb_worker *worker;
    int64_t deadline_us;
} lake_sizes;

lake_sizes *lake_sizes_open(arena *a, const project *p); /* ends with the arena */
void lake_sizes_ask(lake_sizes *g);                      /* for each lake whose figures are stale */
void lake_sizes_outdate(lake_sizes *g, const char *lake); /* which may be NULL */
void lake_sizes_advance(lake_sizes *g);

#endif
