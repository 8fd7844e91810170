/* A query's result, in the form of jobs/record/history.h, as lines of text. */
#ifndef DREDGE_JOBS_RECORD_RESULT_TABLE_H
#define DREDGE_JOBS_RECORD_RESULT_TABLE_H

#include "base/json.h"

/* Shows up to `most_rows`, and then how many there are. */
const char *result_table(arena *a, const json_t *result, size_t most_rows);

#endif
