/* The verb `publish`: brings the target of a share up to one snapshot of its source, in one commit.
 */
#ifndef DREDGE_SHARE_PUBLISH_PUBLISH_H
#define DREDGE_SHARE_PUBLISH_PUBLISH_H

#include "project/settings.h"

typedef struct table_outcome {
    const char *table;           /* "schema.table" */
    const char *rebuilt_because; /* NULL if it was only refreshed */
    int64_t rows_written;        /* that are new or changed */
    int64_t rows_removed;        /* or replaced, by a refresh */
} table_outcome;

typedef struct publish_result {
    const char *source, *target; /* their labels, once they are open */
    int64_t snapshot;            /* of the source; NONE until the target shows it */
    int64_t commit;              /* in the target; NONE if nothing had changed */
    LIST(table_outcome) tables;
    text_list withdrawn; /* tables that the share no longer names */
} publish_result;

/* `s` gives the project, and the flags for both lakes. Nothing is created before the definition has
 * been checked. */
status publish_share(publish_result *out, arena *a, const settings *s, const char *name,
                     observer *o, error *err);

#endif
