/* Takes a lake or a table back to an earlier snapshot. */
#ifndef DREDGE_BACKUP_RESTORE_REWIND_H
#define DREDGE_BACKUP_RESTORE_REWIND_H

#include "base/observer.h"
#include "lake/lake.h"

typedef struct rewind_settings {
    int64_t snapshot;
    int threads;
    int64_t memory_bytes;
} rewind_settings;

/* For a copy that nobody uses yet, in two parts. The first removes from the catalog all that came
 * after the snapshot, and touches no file, so that only the files which remain need be restored. */
status rewind_catalog(lake *l, int64_t snapshot, error *err);
/* The second replaces each data and delete file that still holds later rows, and queues it. It
 * makes no snapshot. Only then may the lake be used. */
status rewind_files(lake *l, const rewind_settings *settings, observer *o, error *err);

#endif
