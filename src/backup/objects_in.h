/* Brings a lake's files into a repository. */
#ifndef DREDGE_BACKUP_OBJECTS_IN_H
#define DREDGE_BACKUP_OBJECTS_IN_H

#include "backup/backup.h"
#include "backup/ledger.h"

typedef struct judge_result {
    int64_t objects, bytes, objects_copied, bytes_copied;
    int64_list missing_ids; /* of the data and delete files that are gone or have the wrong size */
    text_list complaints;   /* about the first few of those */
} judge_result;

/* Records each file that the repository then holds in the ledger. CONFLICT if a file went or
 * changed in the middle of its copy, so that the whole must be tried again. */
status objects_take_in(judge_result *out, arena *a, lake *l, repository *r, ledger *g,
                       const backup_settings *settings, observer *o, error *err);

#endif
