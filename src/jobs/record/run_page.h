/* A run as a page without scripts, from its record and the files in its folder. */
#ifndef DREDGE_JOBS_RECORD_RUN_PAGE_H
#define DREDGE_JOBS_RECORD_RUN_PAGE_H

#include "base/buffer.h"
#include "jobs/record/history.h"

/* What goes between html_begin_page and html_end_page, for a run in any state. It brings its own
 * heading and styles, and its links are relative to the run's folder. */
void run_page_body(buffer *page, const run_record *run);
/* The file in the run's folder. That of a run under way is a short note, which stays right if the
 * run is killed. */
const char *run_page(arena *a, const run_record *run);
bool run_page_is_first(const char *page); /* whether it is that note */

/* Around a body in the same styles. */
void run_page_begin(buffer *page);
void run_page_end(buffer *page);

#endif
