/* Runs a job from its first step to its record. docs/reference/jobs.md describes what happens. */
#ifndef DREDGE_JOBS_RUNNER_H
#define DREDGE_JOBS_RUNNER_H

#include "jobs/record/history.h"
#include "report/console.h"

typedef struct run_request {
    const char *project_file;
    options_finder options_of;
    const job_list *jobs;
    const job_spec *job;
    param_list params;
    const char *trigger;
    bool dry_run;
    bool recorded; /* false leaves nothing behind, and takes no lock */
} run_request;

/* Makes the project's folder the working folder. INVALID or LOCKED if the run did not begin, and
 * then `out->job` is NULL. FAILED, with the step and the cause, if it did not succeed. */
status runner_run(run_record *out, arena *a, const run_request *request, console *c, error *err);

#endif
