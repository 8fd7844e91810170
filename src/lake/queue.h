/* The queue of files that await deletion. A file enters it only when no row names it any more and
 * it lies inside the data path, since a stock cleanup deletes whatever it finds there. */
#ifndef DREDGE_LAKE_QUEUE_H
#define DREDGE_LAKE_QUEUE_H

#include "lake/lake.h"

/* A data or delete file whose catalog row is about to be removed. */
typedef struct released_file {
    int64_t id;
    const char *path; /* full */
    int64_t bytes;
    /* Set by lake_prepare_release. */
    uint64_t identity;
    const char *queue_path; /* relative to the data path; NULL if it lies outside */
    /* Set by lake_queue_released. */
    bool queued;
} released_file;

/* The file work, before the transaction. */
status lake_prepare_release(lake *l, arena *a, released_file *files, size_t count, error *err);
/* Once in the transaction that removes the rows, with all of its files. */
status lake_queue_released(lake *l, arena *a, released_file *files, size_t count, error *err);
/* After that transaction has committed. */
void lake_confirm_release(lake *l, const released_file *files, size_t count);

#endif
