/* Makes the outputs of worked jobs durable, and commits them. */
#ifndef DREDGE_COMPACT_COMMIT_COMMIT_H
#define DREDGE_COMPACT_COMMIT_COMMIT_H

#include "compact/work/compaction.h"

typedef struct committer {
    lake *lake;
    workshop *workshop;
    const char *message;
    int64_t deadline_us; /* on the steady clock: no job catches up after it. Or NONE */
} committer;

/* Small jobs share a snapshot. A job that a writer overtook takes on the newer deletes and is tried
 * again. One that cannot be committed gets its own `result`: CONFLICT if it must be planned anew.
 */
status commit_jobs(const committer *to, job **jobs, size_t count, error *err);

#endif
