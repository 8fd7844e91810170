/* Calls one of dredge's verbs in a worker process, which is handed values and gives back a result.
 * A process of its own can be killed at a timeout, may load either DuckDB, and takes its memory and
 * its locks with it. No value shows in the process list. */
#ifndef DREDGE_JOBS_VERB_H
#define DREDGE_JOBS_VERB_H

#include "os/process.h"
#include "project/settings.h"

#define VERB_WORKER_COMMAND "internal-worker"
#define VERB_TOTALS "totals" /* measures a lake by its catalog */

typedef struct verb_call {
    const char *verb; /* the name of a command, or VERB_TOTALS */
    const char *project_file;
    const char *lake; /* a name in the project or an address; or NULL */
    option_values values;
    const text_list *compact_only; /* see table_policy */
} verb_call;

typedef struct verb_result {
    error failure;      /* its code is OK if there was none */
    unsigned reasons;   /* bit 1 << notice_level for each kind of problem */
    bool changed;       /* of maintain: some step did something */
    lake_totals totals; /* of VERB_TOTALS */
} verb_result;

typedef struct verb_worker {
    process *process; /* for the caller to watch */
    process_config config;
    verb_result result;
    size_t result_bytes; /* that have arrived */
} verb_worker;

/* `config` gives the kind, the environment and the receiver of output. `out` is always set. */
status verb_start(verb_worker **out, arena *a, const verb_call *call, const process_config *config,
                  error *err);
/* Ends the process. If it gave no result, the failure says how it ended. */
const verb_result *verb_finish(verb_worker *w);

/* The worker's side. */
status verb_receive_call(verb_call *out, arena *a, error *err);
void verb_send_result(const verb_result *result);

#endif
