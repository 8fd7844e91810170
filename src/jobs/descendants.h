/* The processes below one, as /proc shows them now. */
#ifndef DREDGE_JOBS_DESCENDANTS_H
#define DREDGE_JOBS_DESCENDANTS_H

#include "base/arena.h"

/* The ids of `root` and its descendants, less those in the process group `group`. */
int64_list descendants_outside_group(arena *a, int64_t root, int64_t group);

#endif
