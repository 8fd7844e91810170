/* The work of the tasks that delete live rows, as an ordinary commit. They write no data file. */
#ifndef DREDGE_COMPACT_WORK_REMOVAL_H
#define DREDGE_COMPACT_WORK_REMOVAL_H

#include "compact/work/compaction.h"

/* Finds the rows, and describes the change. A TASK_DELETE still has to be dated. */
status removal_work(compaction *op, error *err);
/* Writes the delete file of a TASK_DELETE, for a commit that must get this snapshot. */
status removal_date(compaction *op, int64_t snapshot, error *err);
/* Leaves out what writers have deleted meanwhile. `now` is the inputs by id. */
status removal_catch_up_files(compaction *op, const file_list *now, error *err);
void removal_catch_up_rows(compaction *op, const version_list *stored);
/* The live rows that it deletes, and their share of their files' bytes. */
void removal_measure(int64_t *rows, int64_t *bytes, const compaction *op);

#endif
