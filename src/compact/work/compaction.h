/* A task on its way from plan to commit. The work touches only storage. */
#ifndef DREDGE_COMPACT_WORK_COMPACTION_H
#define DREDGE_COMPACT_WORK_COMPACTION_H

#include "base/hash_set.h"
#include "compact/work/survey.h"
#include "lake/files/replace.h"

#include <stdatomic.h>

typedef enum job_state {
    JOB_PLANNED,
    JOB_IDLE, /* the task turned out not to be worth doing */
    JOB_WORKED,
    JOB_COMMITTED,
    JOB_IN_DOUBT, /* it may have been committed */
} job_state;

typedef struct job {
    arena arena;
    task task;
    replacement change; /* the planner sets its table, partition and inlined rows */
    workshop *workshop;
    bool projected; /* for a dry run: outputs are described, and not written */
    bool imagined;  /* for a dry run: an input may be such an output, and so not exist */
    bool adopted;   /* another process did the work, so it is surveyed only to catch up */
    survey survey;
    job_state state;
    LIST(store_file) written; /* the first `published` are durable */
    size_t published;
    atomic_int_fast64_t unreported_bytes;
    status result;
    error failure;
} job;

job *job_new(task_kind kind);
void job_set_kind(job *j, task_kind kind);
void job_free(job *j); /* accepts NULL */

/* Writes the outputs and describes them in `change`. They still have to be published. */
status job_work(job *j, error *err);
/* Takes on newer deletes: `now` is the inputs by id, as the catalog has them now. The outputs'
 * delete files are written again, and their data files stay. CONFLICT if that is not enough. */
status job_catch_up(job *j, const file_list *now, error *err);
/* An input that the work left out because it cannot be read, or NULL. */
const surveyed_input *job_first_fault(const job *j);
/* Tells the observer why inputs were left out. `told` has the paths that it has heard of. */
void job_tell_left_out(job *j, const char *table, const char *verb, hash_set *told);
/* Removes what the job wrote, except for the outputs of a commit that landed or may have. */
void job_clean_up(job *j);

#endif
