/* The retained commits as the catalog tells them: who made each, and what it did to which table. */
#ifndef DREDGE_LAKE_HISTORY_COMMITS_H
#define DREDGE_LAKE_HISTORY_COMMITS_H

#include "lake/history/snapshots.h"
#include "lake/history/tokens.h"

typedef enum change_kind {
    CHANGE_CREATE,
    CHANGE_DROP,
    CHANGE_RENAME,
    CHANGE_ALTER,
    CHANGE_INSERT,
    CHANGE_DELETE,
    CHANGE_UPDATE,
    CHANGE_WRITE, /* more than one of those three, or not known to be just one */
    CHANGE_AGE,
    CHANGE_ERASE,
    CHANGE_REPAIR,
    /* These leave every snapshot as it reads. */
    CHANGE_MERGE,
    CHANGE_REWRITE,
    CHANGE_FLUSH,
    CHANGE_KINDS,
} change_kind;

typedef struct lake_change {
    change_kind kind;
    object_type object;
    int64_t id;               /* NONE for the creation of anything but a table */
    const char *name;         /* as of the commit; NULL if the catalog has forgotten it */
    const char *renamed_from; /* or NULL */
    /* By its tokens: whether versions of rows may begin or end here, and whether it flushed. */
    bool adds, removes, flushes;
    int64_t inserted, deleted, updated; /* 0 until they are counted; NONE if unknown */
    const char *note;                   /* why a count is unknown or too low, or NULL */
} lake_change;

typedef struct lake_commit {
    int64_t id;
    int64_t time_us;                           /* or UNKNOWN_TIME */
    const char *author, *message, *extra_info; /* each may be NULL */
    bool by_dredge;
    bool unreadable; /* its record of changes is missing or malformed, so some may be left out */
    lake_change *changes;
    size_t change_count;
} lake_commit;

typedef struct commit_list {
    lake_commit *items; /* newest first */
    size_t count, capacity;
    bool more; /* the limit left older ones out */
} commit_list;

typedef struct commit_filter {
    const int64_list *tables; /* ascending ids; NULL for every change */
    int64_t since_us, before; /* a time and a snapshot; each may be NONE */
    int64_t limit;
} commit_filter;

status lake_read_commits(commit_list *out, arena *a, lake *l, const commit_filter *filter,
                         error *err);

/* Where the versions of rows are that begin or end in a span of snapshots. */

/* The ascending ids of the tables' data files that may hold some. */
status lake_list_changed_files(int64_list *ids, arena *a, lake *l, int64_list *table_ids,
                               snapshot_run span, error *err);
/* Rows of row id, begin and end from a table of inlined rows. A drop ends no inlined row, so those
 * that are live get `dropped` as their end, unless that is NONE. */
status lake_read_changed_inlined(sql_rows **out, arena *a, lake *l, const char *inlined_name,
                                 snapshot_run span, int64_t dropped, error *err);

typedef struct table_loss {
    int64_t table_id, snapshot;
} table_loss;

typedef LIST(table_loss) loss_list;

/* The repairs that gave up files, which took their rows out of every snapshot. */
status lake_list_losses(loss_list *out, arena *a, lake *l, error *err);

#endif
