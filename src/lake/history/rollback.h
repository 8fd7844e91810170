/* The commit that returns a table to an earlier snapshot. */
#ifndef DREDGE_LAKE_HISTORY_ROLLBACK_H
#define DREDGE_LAKE_HISTORY_ROLLBACK_H

#include "lake/files/replace.h"
#include "lake/history/lineage.h"

typedef struct inlined_rollback {
    const char *name;
    version_list returning; /* get a new version with the same values */
    version_list leaving;   /* end */
} inlined_rollback;

typedef struct rollback_commit {
    const lineage *lineage;
    int64_t base; /* the head before anything about the table was read */
    /* A new table takes the name, and holds the outputs. Otherwise the source goes on. */
    bool recreate;
    lake_table table; /* which the replacements point at; the commit sets a new table's id */
    LIST(inlined_rollback) inlined;
    stats_list bounds; /* those that change */
    bool inserts, deletes;
    bool beside_appends; /* they do not count as touching the table, unless its bounds change */
    bool overtaken;      /* set with the failure that another writer caused */
    replacement **items; /* at least one, if need be without files */
    size_t count;
} rollback_commit;

/* Fails, with nothing changed, if another writer has touched a table or its name since `base`, or
 * the snapshot has expired. `all` has a message, and the items of every table. */
status lake_commit_rollbacks(lake *l, arena *a, rollback_commit *const *tables, size_t count,
                             replacement_commit *all, error *err);
/* Only the checks of that commit. */
status lake_check_rollback(lake *l, arena *a, rollback_commit *commit, error *err);

#endif
