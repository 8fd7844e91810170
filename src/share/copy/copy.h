/* Copies a lake with its history, or brings such a copy up to date. */
#ifndef DREDGE_SHARE_COPY_COPY_H
#define DREDGE_SHARE_COPY_COPY_H

#include "policy/policy.h"

typedef struct copy_result {
    const char *label, *data_path; /* of the target */
    bool created;
    int64_t snapshot;
    int64_t source_snapshot; /* its newest afterwards, or NONE if it could not be asked */
    int64_t objects, bytes;  /* that the copy needs */
    int64_t objects_copied, bytes_copied, objects_removed;
} copy_result;

/* Each lake is open only while it is needed, as a catalog in a DuckDB file admits one process. The
 * dry run, threads and memory are those of `target`. With `catalog_only` the files stay, and become
 * the target's. INVALID, before anything is written, rather than touch another lake. After any
 * failure the target is a whole lake or none, and the same call goes on. */
status copy_lake(copy_result *out, arena *a, settings *source, settings *target, bool catalog_only,
                 observer *o, error *err);

#endif
