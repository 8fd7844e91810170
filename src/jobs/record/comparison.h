/* Two runs of a job side by side, step by step. */
#ifndef DREDGE_JOBS_RECORD_COMPARISON_H
#define DREDGE_JOBS_RECORD_COMPARISON_H

#include "base/buffer.h"
#include "jobs/record/history.h"
#include "report/console.h"

/* Each change is from `base` to `run`. */
json_t *comparison_to_json(const run_record *base, const run_record *run);
void comparison_show(console *c, const run_record *base, const run_record *run);
/* Like run_page_body, for a page in the place of that of `run`. */
void comparison_page_body(buffer *page, const run_record *base, const run_record *run);

#endif
