/* Whether paths are shared: between rows, with the queue, or with another lake. */
#ifndef DREDGE_INSPECT_CHECK_PATHS_H
#define DREDGE_INSPECT_CHECK_PATHS_H

#include "inspect/check.h"

typedef struct listed_size {
    int64_t identity, bytes;
} listed_size;

typedef LIST(listed_size) listed_sizes; /* by identity */

/* For a bucket, also sets `sizes` from the listing, which saves a request for each file. */
status check_paths(listed_sizes *sizes, arena *a, checker *c, error *err);

#endif
