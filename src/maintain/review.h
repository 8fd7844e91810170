/* What cleanup and the sweep have before them, for a person to review. Changes nothing. */
#ifndef DREDGE_MAINTAIN_REVIEW_H
#define DREDGE_MAINTAIN_REVIEW_H

#include "base/spool.h"
#include "lake/lake.h"

typedef struct reviewed_file {
    const char *path;   /* full */
    const char *inside; /* relative to the data path; NULL unless known to lie there */
    int64_t bytes;      /* NONE if it could not be looked at; 0 if it is gone */
    int64_t since_us;   /* when it was queued, or an orphan written; INT64_MAX if unknown */
    bool gone;
    bool in_use;   /* a row of the catalog still names it, so cleanup would keep it */
    bool released; /* it waits in dredge's own table, and older snapshots still name it */
} reviewed_file;

/* Each gives a spool that ends with the arena, and outlasts the lake. */
status review_queue(spool **out, arena *a, lake *l, error *err);
/* Of any age, since each is swept once it is old enough. */
status review_orphans(spool **out, arena *a, lake *l, error *err);

/* Once the spool is rewound. The file is borrowed until the next call. */
bool review_next(reviewed_file *out, spool *files);

#endif
