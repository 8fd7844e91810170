/* Finds why a program failed in what it printed last. */
#ifndef DREDGE_JOBS_RECORD_CAUSE_H
#define DREDGE_JOBS_RECORD_CAUSE_H

#include "base/arena.h"

/* One short line, or "". Each argument is the end of a stream. */
const char *cause_of_failure(arena *a, const char *errors, const char *output);

#endif
