/* What `dredge commit` asks of the catalog about many results at once. */
#ifndef DREDGE_LAKE_STATE_TASK_LOG_H
#define DREDGE_LAKE_STATE_TASK_LOG_H

#include "lake/files/files.h"

/* The member of a commit's extra info that lists the ids of its tasks. */
#define COMMITTED_TASKS_KEY "dredge_tasks"

/* Visits the id of each task that was committed after a snapshot, as far as the catalog still has
 * the changes of those commits. The id is borrowed for the call. */
status lake_visit_committed_tasks(lake *l, int64_t after_snapshot,
                                  void (*visit)(void *context, const char *id), void *context,
                                  error *err);
/* The partition of each file of a list by id, in two statements. */
status lake_read_partitions(partition **out, arena *a, lake *l, const file_list *by_id, error *err);

#endif
