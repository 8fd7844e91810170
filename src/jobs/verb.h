/* Calls one of dredge's verbs in a worker process, which is handed values and gives back a result.
 * A process of its own can be killed at a timeout, may load either DuckDB, and takes its memory and
 * its locks with it. No value shows in the process list. */
#ifndef DREDGE_JOBS_VERB_H
#define DREDGE_JOBS_VERB_H

#include "inspect/status.h"
#include "os/process.h"
#include "project/settings.h"

#define VERB_WORKER_COMMAND "internal-worker"
/* Measures a lake as `status` does, and leaves two of its views in the call's folder. */
#define VERB_MEASURE "measure"
#define MEASURED_PAGE "page.html"
#define MEASURED_METRICS "metrics.txt"

typedef struct verb_call {
    const char *verb; /* the name of a command, or VERB_MEASURE */
    const char *project_file;
    const char *lake; /* a name in the project or an address; or NULL */
    option_values values;
    const text_list *compact_only; /* see table_policy */

    /* Of VERB_MEASURE: */
    const char *folder;       /* with a final slash */
    const char *catalog_copy; /* see lake_config */
    bool listing;
} verb_call;

/* The chief figures of a lake_status. */
typedef struct lake_summary {
    lake_totals totals;
    byte_account stored;
    int64_t total_bytes, missing_files;
    size_t needy_tables;
    bool held;
} lake_summary;

typedef struct verb_result {
    error failure;     /* its code is OK if there was none */
    unsigned reasons;  /* bit 1 << notice_level for each kind of problem */
    bool changed;      /* of maintain: some step did something */
    lake_summary lake; /* of VERB_MEASURE */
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
