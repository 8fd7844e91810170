/* Runs as lines on the console. */
#ifndef DREDGE_JOBS_RECORD_RUN_TEXT_H
#define DREDGE_JOBS_RECORD_RUN_TEXT_H

#include "jobs/record/history.h"
#include "report/console.h"

/* Aligned columns, of which the first row is the heading. Each row is as long as that. */
typedef LIST(text_list) text_rows;

void text_rows_add(arena *a, text_rows *rows, const char *const *cells, size_t count);
void text_rows_show(console *c, arena *a, const text_rows *rows);

void run_show_list(console *c, arena *a, const run_list *runs);
/* Its status, details and steps. */
void run_show_summary(console *c, arena *a, const run_record *run);
void run_show_results(console *c, arena *a, const run_record *run);
void run_show_lines(console *c, text_list lines);

#endif
