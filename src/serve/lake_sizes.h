/* The status of the project's lakes, measured on demand by a worker, one lake at a time. Even
 * a reader's lock on a catalog file can make a writer fail, so such a catalog is read from a copy.
 */
#ifndef DREDGE_SERVE_LAKE_SIZES_H
#define DREDGE_SERVE_LAKE_SIZES_H

#include "base/clock.h"
#include "jobs/verb.h"

typedef struct lake_reading {
    const char *name;
    /* Of the last measurement that succeeded. Its views are NULL until there is one. */
    lake_summary summary;
    const char *page, *metrics;
    arena views;

    error problem; /* of the last one; its code is OK if there was none */
    bool wanted;   /* it is being measured, or waits to be */
    int64_t fresh_until_us;
} lake_reading;

/* It must not be moved. */
typedef struct lake_sizes {
    const project *project;
    LIST(lake_reading) lakes;
    lake_reading *current; /* or NULL. The rest belongs to its measurement */
    arena memory;
    verb_worker *worker;
    verb_call call;
    int64_t started_us;
    error listing_problem; /* why it has started again without a listing */
} lake_sizes;

lake_sizes *lake_sizes_open(arena *a, const project *p); /* ends with the arena */
void lake_sizes_ask(lake_sizes *g);                      /* for each lake whose figures are stale */
void lake_sizes_outdate(lake_sizes *g, const char *lake);       /* which may be NULL */
lake_reading *lake_sizes_find(lake_sizes *g, const char *lake); /* or NULL */
void lake_sizes_advance(lake_sizes *g);

#endif
