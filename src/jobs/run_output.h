/* What a run left in its folder, and what its record says, made ready for a person. A file that is
 * missing or damaged reads as empty. */
#ifndef DREDGE_JOBS_RUN_OUTPUT_H
#define DREDGE_JOBS_RUN_OUTPUT_H

#include "jobs/history.h"

typedef struct query_result {
    const char *sql;
    text_list columns;
    LIST(text_list) rows; /* each as long as `columns`; NULL is SQL's */
    int64_t row_count;    /* of the whole result, which may be longer than `rows` */
} query_result;

typedef LIST(query_result) query_results;

query_results run_results(arena *a, const run_record *run, size_t step);
/* Whether every value of the column is a number or NULL. */
bool result_column_is_numeric(const query_result *table, size_t column);
const char *result_row_note(arena *a, const query_result *table, size_t shown); /* "3 rows" */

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
int64_t step_elapsed_us(const step_record *step);          /* or NONE */
const char *step_figures_text(arena *a, const step_record *step);

#endif
