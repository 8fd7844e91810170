/* The verb `erase`: takes rows out of a lake's catalog, its other files and its backups, and ends
 * by searching them all again. It takes no backup, since that would keep the rows. */
#ifndef DREDGE_EDIT_ERASE_ERASE_H
#define DREDGE_EDIT_ERASE_ERASE_H

#include "base/hash_set.h"
#include "edit/erase/rows.h"
#include "policy/policy.h"

typedef struct erase_options {
    const char *table, *where;
    bool backups; /* replace those that hold the rows */
} erase_options;

typedef struct remaining_place {
    const char *kind; /* "lake", "file", "catalog", "backup" or "repository" */
    const char *name, *reason;
} remaining_place;

typedef struct remaining_list {
    remaining_place *items;
    size_t count, capacity;
    hash_set names;
} remaining_list;

typedef struct replaced_backup {
    const char *id, *new_id; /* the second is NULL in a dry run */
} replaced_backup;

typedef struct erase_result {
    erase_outcome erased; /* its `table` is NULL until the first search has ended */
    bool barred;          /* by a guard, so that nothing was changed */
    int64_t files_deleted;
    LIST(replaced_backup) backups;
    remaining_list remaining; /* in a dry run, what would remain */
    text_list beyond_reach;
} erase_result;

/* Opens the lake of `s`. Whatever bars it, and each place that remains, is a problem for the
 * observer. INVALID comes only before the first change. */
status erase_lake(erase_result *out, arena *a, settings *s, const erase_options *options,
                  observer *o, error *err);

#endif
