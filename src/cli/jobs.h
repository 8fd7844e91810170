/* What the commands on jobs share. */
#ifndef DREDGE_CLI_JOBS_H
#define DREDGE_CLI_JOBS_H

#include "jobs/spec/spec.h"

/* An options_finder. NULL if the program has no such command. */
const option_set *command_options(const char *name);
/* INVALID, with advice, if no project file was found. */
status command_need_project(const project *p, error *err);
/* The jobs of a project that was read already, such as `settings.project`. */
status command_read_jobs(job_list *out, arena *a, const project *p, error *err);
/* The worker of jobs/verb.h. What goes wrong in the verb is in its result, and no error here. */
status command_serve_verb(arena *a, error *err);

#endif
