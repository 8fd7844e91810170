/* Removes from the catalog what no remaining snapshot can see. Each transaction leaves a valid
 * lake, and whatever a crash leaves undone is found again by the next run. */
#ifndef DREDGE_LAKE_HISTORY_EXPIRY_H
#define DREDGE_LAKE_HISTORY_EXPIRY_H

#include "lake/files/queue.h"
#include "lake/history/snapshots.h"

/* What is dead stays dead, whatever writers commit after this was read. */
typedef struct lake_remains {
    snapshot_set snapshots;
    int64_list dead_tables;   /* ascending; none of their versions is seen */
    int64_list deleted_files; /* ascending; released and deleted, so they are not queued */
} lake_remains;

/* Loads the lake's tables again. */
status lake_read_remains(lake_remains *out, arena *a, lake *l, error *err);
bool lake_table_is_dead(const lake_remains *remains, int64_t table_id);

/* Hears of each file once its row is gone, or it is found out of reach. `table` may be NULL. */
typedef void (*retired_visitor)(void *context, const lake_table *table, const retired_file *file);

/* Removes the rows of dead delete files and data files, and queues the files. A table with a
 * file that is out of reach waits for a later run, and leaves `dead_tables`: without its rows,
 * nothing would lead to that file again. */
status lake_remove_dead_files(lake *l, lake_remains *remains, retired_visitor visit, void *context,
                              error *err);
/* After that: dead inlined rows, tables, views, tags, macros and schemas. Loads the lake's tables
 * again if any has gone. */
status lake_remove_dead_objects(lake *l, const lake_remains *remains, error *err);
/* The statistics and partition values of data files that are gone, in one pass over each table. */
status lake_remove_ownerless_rows(lake *l, error *err);

#endif
