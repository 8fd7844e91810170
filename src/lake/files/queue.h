/* The queue of files that await deletion. A file enters it only when no row names it any more and
 * it lies inside the data path, or dredge wrote it, since a stock cleanup deletes whatever it finds
 * there. */
#ifndef DREDGE_LAKE_FILES_QUEUE_H
#define DREDGE_LAKE_FILES_QUEUE_H

#include "lake/lake.h"

/* Whether this is the delegated engine's dry run, which has no copy of the catalog to write to. */
static inline bool lake_only_projects(const lake *l) {
    return l->delegated && l->mode == LAKE_REHEARSE;
}

/* A data or delete file whose catalog row is about to be removed. */
typedef struct retired_file {
    int64_t id;
    const char *path; /* full; NULL if it cannot be resolved, and then it is not queued */
    int64_t bytes;
    /* Set by lake_prepare_retired. */
    uint64_t identity;
    const char *queue_path; /* relative to the data path, or else `path`; NULL if it must stay */
    bool out_of_reach;      /* it could not be looked at, so only a later run might queue it */
    /* Set by lake_queue_retired. */
    bool queued;
} retired_file;

/* The file work, before the transaction. */
status lake_prepare_retired(lake *l, arena *a, retired_file *files, size_t count, error *err);
/* Once in the transaction that removes the rows, with all of its files. */
status lake_queue_retired(lake *l, arena *a, retired_file *files, size_t count, error *err);
/* After that transaction has committed. */
void lake_confirm_retired(lake *l, const retired_file *files, size_t count);

/* Queues the full paths that orphans in the data path are about to get, in place of any entries
 * that an interrupted sweep left for them. */
status lake_queue_swept(lake *l, const text_list *paths, error *err);
status lake_queue_has_swept(bool *any, lake *l, error *err);

/* Whether a file outside the data path is this lake's all the same, as dredge wrote it. */
bool lake_wrote_file(const lake *l, const char *path);

typedef struct queue_entry {
    int64_t file_id;    /* or NONE */
    const char *path;   /* full */
    const char *stored; /* as the row spells it */
    bool relative;
    int64_t queued_us; /* INT64_MAX if the time cannot be read */
    int64_t position;  /* roughly where the row lies; for lake_dequeue */
} queue_entry;

/* Every entry, in stored order, which makes lake_dequeue cheap. The queue can hold duplicates. */
status lake_read_queue(sql_rows **out, arena *a, lake *l, error *err);
bool lake_next_queued(queue_entry *out, arena *a, const lake *l, sql_rows *queue);
/* Removes entries that were read near one another, in one transaction. */
status lake_dequeue(lake *l, const queue_entry *entries, size_t count, error *err);

/* The size of a queued file that exists only in a rehearsal's catalog; NONE for any other. */
int64_t lake_projected_bytes(lake *l, int64_t file_id);

#endif
