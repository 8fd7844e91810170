/* Decides which of the files that await deletion may go. It trusts no entry, since other programs
 * fill the queue too, and it deletes nothing. */
#ifndef DREDGE_MAINTAIN_CLEANUP_H
#define DREDGE_MAINTAIN_CLEANUP_H

#include "base/spool.h"
#include "lake/files/queue.h"
#include "maintain/listed_files.h"
#include "maintain/tally.h"

typedef enum verdict {
    VERDICT_DELETE,
    VERDICT_WAIT,       /* for its cleanup window, or the bucket's lock period */
    VERDICT_NOT_CHOSEN, /* by --table */
    VERDICT_IN_USE,
    VERDICT_OUTSIDE, /* of the data path, for all that is known */
    VERDICT_UNSAVED, /* the failsafe's backup does not hold it */
    VERDICT_REFUSED, /* for its `objection` */
} verdict;

typedef struct waiting_file {
    queue_entry entry;
    const lake_table *table; /* or NULL */
    bool chosen, due;        /* by --table, and by its cleanup window */
    /* Set by cleanup_judge. */
    verdict verdict;
    const char *objection;
    listed_file *seen; /* NULL on disk, where the removal tells the size */
} waiting_file;

/* It ends with the step's arena, and the lake's tables must not be loaded again meanwhile. */
typedef struct cleanup {
    step_context *step;
    int64_t now_us;
    locator *locator; /* NULL where the storage is out of dredge's reach */
    spool *files;     /* each is a waiting_file, then its two paths */
    place_set young;  /* the files of entries that are not due */
    place_set in_use;
    listed_files due; /* in a bucket, the files of the other entries */

    /* Only for released files, which have no entry in the queue. */
    const pin_list *known_pins; /* NULL for the queue */
    int64_list released_ids;    /* ascending: the catalog rows that no longer use their files */
    int64_t last_end;           /* no snapshot from here on sees any of them */

    int64_t live_files, live_files_found; /* inside the data path */
    text_list live_samples;
    const char *other_lake; /* a sign that swept orphans may be another lake's files */
} cleanup;

/* Loads the lake's tables again. */
status cleanup_open(cleanup *out, step_context *step, int64_t now_us, error *err);
status cleanup_add(cleanup *c, arena *a, const waiting_file *file, error *err);
/* After the last file has been added, so that a young duplicate protects its file. */
status cleanup_survey(cleanup *c, error *err);
/* The next file, not yet judged. Its texts are in `a`. */
bool cleanup_next(waiting_file *out, arena *a, cleanup *c);
void cleanup_judge(waiting_file *file, arena *a, cleanup *c);
/* After the survey: takes the failsafe's deferred backup if a file waits only for that. Then
 * `backed_up` is set, and the cleanup must be opened anew. */
status cleanup_back_up(bool *backed_up, cleanup *c, error *err);

#endif
