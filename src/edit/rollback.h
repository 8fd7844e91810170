/* Returns one table of a live lake to an earlier snapshot, as a new commit. */
#ifndef DREDGE_EDIT_ROLLBACK_H
#define DREDGE_EDIT_ROLLBACK_H

#include "base/observer.h"
#include "lake/history/lineage.h"
#include "project/settings.h"

typedef struct rollback_settings {
    const char *table;
    int64_t snapshot; /* or NONE, for the one that was current at `time_us` */
    int64_t time_us;
    int threads;
    int64_t memory_bytes;
    const settings *backups; /* name the repository, if any; it is opened only at need */
} rollback_settings;

typedef enum rollback_method {
    ROLLBACK_NOTHING,  /* the table is as it was */
    ROLLBACK_IN_PLACE, /* the rows that differ are deleted or inserted; it may get its name back */
    ROLLBACK_RECREATE, /* a copy of the table as it was takes the name */
} rollback_method;

typedef struct rollback_result {
    lineage table;
    const char *backup_id; /* that the snapshot came from, or NULL */
    rollback_method method;
    int64_t rows_returned, rows_removed; /* the second leaves out a table that is dropped whole */
    int64_t commit;                      /* the new snapshot, or NONE */
} rollback_result;

/* On a lake opened with LAKE_READ it only works out the result. */
status rollback_table(rollback_result *out, arena *a, lake *l, const rollback_settings *asked,
                      observer *o, error *err);

#endif
