/* Makes the outputs of worked compactions durable, and commits them. */
#ifndef DREDGE_COMPACT_COMMIT_COMMIT_H
#define DREDGE_COMPACT_COMMIT_COMMIT_H

#include "compact/work/compaction.h"

typedef struct committer {
    lake *lake;
    work_context *work_context;
    const char *message;
    int64_t deadline_us; /* on the steady clock: no compaction catches up after it. Or NONE */
} committer;

/* Small compactions share a snapshot. A compaction that a writer overtook takes on the newer
 * deletes and is tried again. One that cannot be committed gets its own `result`: CONFLICT if it
 * must be planned anew.
 */
status commit_compactions(const committer *to, compaction **compactions, size_t count, error *err);

#endif
