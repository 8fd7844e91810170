/* A fixed set of threads for parallel loops. */
#ifndef DREDGE_BASE_POOL_H
#define DREDGE_BASE_POOL_H

#include "base/arena.h"

typedef struct pool pool;
typedef status (*pool_work)(void *context, size_t index, error *err);

/* The caller counts as one of `threads`. The pool ends with the arena. */
pool *pool_open(arena *a, int threads);
/* Calls `work` for each index below `count`, on the caller and on idle threads, and waits. After a
 * failure no further index starts, and the first error is returned. Loops may nest. */
status pool_for(pool *p, size_t count, pool_work work, void *context, error *err);

#endif
