/* What a run left in its folder, and what its record says, made ready for a person. A file that is
 * missing or damaged reads as empty. */
#ifndef DREDGE_JOBS_RECORD_RUN_OUTPUT_H
#define DREDGE_JOBS_RECORD_RUN_OUTPUT_H

#include "jobs/record/history.h"

/* A step's results in the form of history.h, or NULL. They end with the arena. */
const json_t *run_results(arena *a, const run_record *run, size_t step);

/* The lines among the next `most_bytes` of a log, without colours and carriage returns. `offset`
 * moves past them. A last line without its end is left for later, unless the log is `complete`. */
text_list log_read_lines(arena *a, const char *path, int64_t *offset, size_t most_bytes,
                         bool complete);
/* The last `most_bytes` of a log, after a line that says so if there is more. */
text_list log_read_tail(arena *a, const char *path, size_t most_bytes);
/* Text of several lines, cleaned in the same way. */
text_list log_split_lines(arena *a, const char *text);

typedef struct run_fact {
    const char *label, *value;
} run_fact;

typedef LIST(run_fact) run_facts;

/* Those that are known, of: start, trigger, lake, snapshots, disk growth, commit and versions. */
run_facts run_describe(arena *a, const run_record *run);
/* These three give "" when nothing is known. What is running has its time so far. */
const char *run_start_text(arena *a, const run_record *run);
const char *run_time_text(arena *a, const run_record *run);
const char *run_growth_text(arena *a, before_after bytes); /* "+1.5 MiB" */
int64_t run_elapsed_us(const run_record *run);             /* or NONE */
int64_t step_elapsed_us(const step_record *step);          /* or NONE */
/* "Wrote 50 rows and 1.2 KiB in snapshot 7", or "". */
const char *step_writes_text(arena *a, const step_record *step);
const char *step_figures_text(arena *a, const step_record *step);
/* Its message, unless that only says why its turn never came; or NULL. */
const char *step_remark(const step_record *step);

#endif
