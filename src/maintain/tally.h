/* How the steps that queue and delete files count them and tell of them. */
#ifndef DREDGE_MAINTAIN_TALLY_H
#define DREDGE_MAINTAIN_TALLY_H

#include "lake/files/locator.h"
#include "maintain/steps.h"

/* The lake's tables must not be loaded again while it is open. */
typedef struct tally {
    step_context *step;
    step_totals *by_table; /* in the order of the lake's tables */
    int64_t refused;
    size_t batch_files; /* how many to remove at once */
    bool versioned;     /* a deleted file stayed as an old version */
} tally;

tally tally_open(step_context *step);
/* Reports the totals of each table. */
void tally_close(tally *t);

/* In each of these, `table` may be NULL. */
void tally_mention(tally *t, const char *action, const lake_table *table, const char *path,
                   int64_t bytes);
/* Also adds the file to the totals. */
void tally_count(tally *t, const char *action, const lake_table *table, const char *path,
                 int64_t bytes);
/* Counts a file that was deleted, with the bytes that this freed. */
void tally_deletion(tally *t, const lake_table *table, const char *path, int64_t bytes);
/* Counts an orphan that was renamed and queued. */
void tally_swept(tally *t, const lake_table *table, const char *path, int64_t bytes);
/* A file that should have been deleted and was not. */
void tally_refusal(tally *t, const lake_table *table, const char *path, const char *reason);

/* The table that a folder's files are reported under. `folder` may be NULL in both. */
const lake_table *folder_table(const table_folder *folder);
/* Whether --table chooses a table that has this folder. */
bool step_covers_folder(const step_context *step, const table_folder *folder);

/* For storage that dredge cannot look at: a file's table, and its path below the data path, by the
 * spelling alone. Each may be NULL. */
const lake_table *spelled_owner(const lake *l, const char *path);
const char *spelled_inside(const lake *l, const char *path);

#endif
