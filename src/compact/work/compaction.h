/* A task on its way from plan to commit. The work touches only storage. */
#ifndef DREDGE_COMPACT_WORK_COMPACTION_H
#define DREDGE_COMPACT_WORK_COMPACTION_H

#include "base/hash_set.h"
#include "compact/work/survey.h"
#include "lake/files/replace.h"

#include <stdatomic.h>

typedef enum compaction_state {
    COMPACTION_PLANNED,
    COMPACTION_IDLE, /* the task turned out not to be worth doing */
    COMPACTION_WORKED,
    COMPACTION_COMMITTED,
    COMPACTION_IN_DOUBT, /* it may have been committed */
} compaction_state;

typedef struct compaction {
    arena arena;
    task task;
    replacement change; /* the planner sets its table, partition and inlined rows */
    work_context *work_context;
    bool projected;  /* for a dry run: outputs are described, and not written */
    bool imagined;   /* for a dry run: an input may be such an output, and so not exist */
    bool adopted;    /* another process did the work, so it is surveyed only to catch up */
    bool incomplete; /* catching up took inputs out of it, which must be planned again */
    survey survey;
    int64_list leaving; /* the positions that a TASK_DELETE deletes, ascending */
    compaction_state state;
    LIST(store_file) written; /* the first `published` are durable */
    size_t published;
    atomic_int_fast64_t unreported_bytes;
    status result;
    error failure;
} compaction;

compaction *compaction_new(task_kind kind);
void compaction_set_kind(compaction *op, task_kind kind);
void compaction_free(compaction *op); /* accepts NULL */

/* Writes the outputs and describes them in `change`. They still have to be published. */
status compaction_work(compaction *op, error *err);
/* Gives an output a new delete file, or none if there are no deletions. */
status compaction_write_deletes(compaction *op, new_file *out, const deletion_list *deletions,
                                error *err);
/* Takes on newer deletes: `now` is the inputs by id, as the catalog has them now. The outputs'
 * delete files are written again, and their data files stay. CONFLICT if that is not enough. */
status compaction_catch_up(compaction *op, const file_list *now, error *err);
/* For the work: sets where a new file must be written, and reports progress from any thread. */
status compaction_stage(store_file *file, compaction *op, const char *path, error *err);
void compaction_advance(void *context, int64_t bytes);
/* An input that the work left out because it cannot be read, or NULL. */
const surveyed_input *compaction_first_fault(const compaction *op);
/* Tells the observer why inputs were left out. `told` has the paths that it has heard of. */
void compaction_tell_left_out(compaction *op, const char *table, const char *verb, hash_set *told);
/* Removes what the compaction wrote, except for the outputs of a commit that landed or may have. */
void compaction_clean_up(compaction *op);

#endif
