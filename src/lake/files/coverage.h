/* The snapshots and files of a lake that one backup holds. It starts zeroed but for `lake`. */
#ifndef DREDGE_LAKE_FILES_COVERAGE_H
#define DREDGE_LAKE_FILES_COVERAGE_H

#include "base/clock.h"
#include "lake/history/snapshots.h"

/* Nothing is deleted on the strength of an older backup, so pruning knows when deletions ended. */
#define COVERAGE_LIFE_US DAY_US

typedef struct covered_file {
    int64_t path_hash, bytes, file_id;
    uint8_t sha256[32];
} covered_file;

typedef struct coverage {
    const lake *lake;   /* whose data path shortens the paths that are asked for */
    int64_t started_us; /* the backup has seen all that was there by then */
    snapshot_set snapshots;
    LIST(covered_file) files;
} coverage;

/* Paths are relative to the data path, or full if they lie outside. */
void coverage_add_file(coverage *c, arena *a, const char *path, int64_t bytes, int64_t file_id,
                       const char *sha256);
void coverage_seal(coverage *c); /* between adding and asking */
const covered_file *coverage_find_file(const coverage *c, const char *full_path); /* or NULL */
/* An input_check on a coverage: CORRUPT if the fetched file differs from its backup. Thread-safe.
 */
status coverage_judge_file(void *context, int64_t file_id, const store_file *file, error *err);
bool coverage_has_snapshot(const coverage *c, int64_t id);

/* A file that is to be deleted on the strength of its copy. */
typedef struct backed_file {
    const char *path; /* full */
    int64_t bytes;
    const char *sha256;    /* in hex */
    const char *objection; /* why it must stay, or NULL */
} backed_file;

#endif
