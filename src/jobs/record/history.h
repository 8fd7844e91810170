/* The runs of a project's jobs. Each is a plain folder, runs/<job>/<number>/, beside the project
 * file; docs/reference/runs.md describes it. A figure that is not known is NONE. */
#ifndef DREDGE_JOBS_RECORD_HISTORY_H
#define DREDGE_JOBS_RECORD_HISTORY_H

#include "base/json.h"
#include "jobs/spec/spec.h"
#include "sql/sql.h"

typedef enum run_state {
    RUN_PENDING, /* only a step */
    RUN_RUNNING,
    RUN_SUCCEEDED,
    RUN_FAILED, /* a timeout too */
    RUN_SKIPPED,
    RUN_CANCELLED,
    RUN_INTERRUPTED, /* its process died */
    RUN_UNREADABLE,  /* only a run; its record has no more than job, number, folder and message */
} run_state;

const char *run_state_name(run_state state);

typedef struct before_after {
    int64_t before, after;
} before_after;

typedef struct step_record {
    const char *name, *kind, *phase; /* the kind is the step's key */
    run_state state;
    const char *message; /* why it failed or was skipped, or NULL */
    int64_t started_us, duration_us, peak_memory_bytes;
    int64_t offending_rows; /* of a check */
    before_after snapshot;
    int64_t rows_written, bytes_written; /* to the lake, between those snapshots */
    text_list files;                     /* that it left in the run's folder, relative to that */
    const char *child_job;               /* of the run that it started, or NULL */
    int64_t child_number;
} step_record;

typedef LIST(step_record) step_records;

typedef struct run_record {
    const char *job;
    int64_t number;
    const char *folder; /* with a final slash; not stored */
    run_state state;
    const char *message; /* why it did not succeed, or NULL */
    const char *trigger; /* "manual", "schedule", "dashboard", or "job NAME N" */
    bool dry_run;
    int64_t started_us, duration_us, peak_memory_bytes;
    int64_t attempts;
    param_list params;
    const char *dredge_version, *duckdb_version, *git_commit; /* the last may be NULL */
    bool git_dirty;
    const char *lake; /* its name in the project, or NULL */
    before_after snapshot, lake_bytes, project_bytes;
    step_records steps;           /* of the last attempt, in the order of the job's */
    LIST(step_records) abandoned; /* those of earlier attempts */
} run_record;

typedef LIST(run_record) run_list;

#define RUNS_FOLDER "runs/"
/* Files in a run's folder. The log holds every step's output, as it came. */
#define RUN_LOG "log.txt"
#define RUN_PAGE "index.html"
#define RUN_SOURCES "sources/"
/* The path, with the run's folder, of what the step with this index in `steps` leaves: ".log",
 * ".results.json", ".notebook.html". Each attempt has its own, by the count of `abandoned`.
 * Results are [{"sql", "columns": [], "rows": [[]], "row_count"}], with each value text or null. */
const char *run_step_file(arena *a, const run_record *run, size_t step, const char *suffix);

/* Makes the folder of runs, and closes it and all runs in it to other users. */
status history_make_private(const project *p, error *err);
/* The path of a file in the job's own folder, beside its runs. */
const char *history_job_file(arena *a, const project *p, const char *job, const char *name);

/* Takes the job's lock until `a` is freed or the process dies, and makes the folder of the next
 * run, whose number was never used before. LOCKED if the job is running. */
status history_begin(run_record *out, arena *a, const project *p, const char *job, error *err);
/* Replaces the record at once. When the run has ended it is synced, and the page is written. */
status history_save(const run_record *run, error *err);
/* Writes the page. One of a run under way says what it means if it is never replaced. */
status history_save_page(const run_record *run, error *err);
/* Removes all but the newest `keep` runs, and as many dry runs. The caller holds the job's lock. */
status history_prune(const project *p, const char *job, int64_t keep, error *err);

/* Those that have runs, whether or not the project still has them. */
status history_jobs(text_list *out, arena *a, const project *p, error *err);
/* The newest `most` runs, newest first. One that cannot be read is there, and says why. */
status history_list(run_list *out, arena *a, const project *p, const char *job, int64_t most,
                    error *err);
status history_read(run_record *out, arena *a, const project *p, const char *job, int64_t number,
                    error *err);
bool history_job_is_running(const project *p, const char *job); /* never makes a start fail */

/* Leaves a request in the folder, which the runner looks for. */
status history_ask_cancel(const run_record *run, error *err);
bool history_cancel_asked(const run_record *run);

json_t *run_to_json(const run_record *run);

#endif
