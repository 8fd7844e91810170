/* Turns lines of tasks into lines of results. It needs storage, and no catalog. */
#ifndef DREDGE_COMPACT_EXCHANGE_WORKER_H
#define DREDGE_COMPACT_EXCHANGE_WORKER_H

#include "base/lines.h"
#include "compact/compact.h"
#include "compact/work/work_context.h"

/* Delivers one result for each task, once its outputs are durable. A task that fails is a problem
 * for the observer, and the next one is taken; FAILED comes at the end. */
status work_on_lines(work_context *w, line_reader *tasks, line_sink results, error *err);

#endif
