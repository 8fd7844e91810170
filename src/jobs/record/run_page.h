/* A run as a page without scripts, from its record and the files in its folder. */
#ifndef DREDGE_JOBS_RECORD_RUN_PAGE_H
#define DREDGE_JOBS_RECORD_RUN_PAGE_H

#include "base/buffer.h"
#include "jobs/record/history.h"

/* What goes between html_begin_page and html_end_page, for a run in any state. It brings its own
 * heading and styles, and its links are relative to the run's folder. */
void run_page_body(buffer *page, const run_record *run);
const char *run_page(arena *a, const run_record *run);

#endif
