/* Makes the outputs of worked jobs durable, and commits them. */
#ifndef DREDGE_COMPACT_COMMIT_H
#define DREDGE_COMPACT_COMMIT_H

#include "compact/job.h"

/* Small jobs share a snapshot. A job that a writer overtook takes on the newer deletes and is tried
 * again. One that cannot be committed gets its own `result`: CONFLICT if it must be planned anew.
 */
status commit_jobs(lake *l, observer *o, job **jobs, size_t count, const char *verb, error *err);

#endif
