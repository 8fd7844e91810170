/* What the files that read `jobs` share. */
#ifndef DREDGE_JOBS_SPEC_PARTS_H
#define DREDGE_JOBS_SPEC_PARTS_H

#include "jobs/spec/spec.h"

typedef struct spec_reader {
    arena *arena;
    const project *project;
    options_finder options_of;
    const job_list *jobs; /* all of them, with their parameters, by the time that steps are read */
} spec_reader;

/* Puts the node's line and `key` before the message of an error that is already set. */
status spec_fail_at(const node *n, const char *key, error *err);
/* Each leaves `out` as it is if the map lacks the key. Text is trimmed, and never empty. */
status spec_read_text(const char **out, arena *a, const node *map, const char *key, error *err);
status spec_read_timeout(int64_t *out_us, arena *a, const node *map, error *err);
/* Reads the value by the rules of the option, into a field of the option's kind. */
status spec_read_option(void *field, arena *a, const option_spec *option, const node *value,
                        error *err);

/* Adds the steps that `list` holds to the job's. */
status spec_read_steps(job_spec *job, const spec_reader *r, job_phase phase, const node *list,
                       error *err);
/* A job's own `params`, each typed by its default. */
status spec_read_params(param_list *out, arena *a, const node *map, error *err);
/* The `params` that a step gives to `child`. */
status spec_read_child_params(param_list *out, arena *a, const job_spec *child, const node *map,
                              error *err);

#endif
