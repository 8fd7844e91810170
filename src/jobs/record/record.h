/* The stored form of a run, run.json. run_to_json in history.h writes it. */
#ifndef DREDGE_JOBS_RECORD_RECORD_H
#define DREDGE_JOBS_RECORD_RECORD_H

#include "jobs/record/history.h"

#define RUN_RECORD "run.json"

/* A record that knows nothing yet. */
run_record run_blank(const char *job, int64_t number, const char *folder);
/* Fills a blank record from its folder, or leaves it blank: UNSUPPORTED for a newer format, CORRUPT
 * for a damaged file. */
status run_load(run_record *run, arena *a, error *err);

#endif
