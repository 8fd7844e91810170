/* A run in progress, and the parts of the runner. Private to jobs/. The working folder is the
 * project's throughout. */
#ifndef DREDGE_JOBS_JOB_RUN_H
#define DREDGE_JOBS_JOB_RUN_H

#include "jobs/record/transcript.h"
#include "jobs/runner.h"
#include "lake/state/pins.h"
#include "project/settings.h"

#define NO_DEADLINE INT64_MAX
#define UNKNOWN_COMMIT INT64_MIN

enum {
    MOST_STEP_FILE_BYTES = 16 << 20
};

typedef struct time_limit {
    int64_t end_us; /* on the steady clock, or NO_DEADLINE */
    int64_t length_us;
} time_limit;

/* A step that has ended, and whose writes to the lake are still to be counted. */
typedef struct uncounted_step {
    step_record *record;
    bool rewrites;    /* as a command may, so that the lake cannot tell what is new */
    bool left_worker; /* otherwise its writes reach to the lake's newest snapshot */
    int64_t last_commit;
} uncounted_step;

typedef struct job_lake {
    settings *settings; /* NULL if the job has no lake */
    bool exists;        /* is known to */
    bool encrypted;
    lake_format format;
    const char *data_path; /* the catalog's, or else the project's, or NULL */
    const char *misplaced; /* why a step that attached it would write in the wrong folder */
    int64_t wait_us;       /* that the current step gives for a busy lake */
    bool has_pins;         /* of a job of this name, in whichever project */
    pin_list released;     /* before this run was known to succeed */
    int64_t last_commit;   /* the snapshot that the worker last made, NONE or UNKNOWN_COMMIT */
    LIST(uncounted_step) uncounted;
    bool has_count;           /* the next is known */
    int64_t counted_snapshot; /* the last whose writes are no later step's; NONE in a new lake */
} job_lake;

typedef struct job_run {
    arena *arena;
    const struct job_run *parent; /* or NULL */
    run_request request;
    const job_spec *job;
    const project *project; /* its paths are absolute */
    console *console;
    mask *secrets;
    transcript *transcript;
    run_record record;
    job_lake lake;
    time_limit limit;            /* of the current step */
    const char *failed_step;     /* the first of the last attempt, or NULL */
    struct sql_session *session; /* while a worker holds the lake */
} job_run;

/* One step of an attempt. A step that is skipped sets that state, and returns OK. */
typedef struct step_run {
    job_run *run;
    arena *arena; /* ends with the step */
    size_t index;
    const step_spec *spec;
    step_record *record;
} step_run;

/* runner.c */
status step_child_job(const step_run *step, error *err);
void run_save(job_run *r); /* a failure is reported, and the run goes on */

/* Runs the steps of all phases, and sets the record's state and message. */
void run_all_steps(job_run *r);
step_records run_pending_steps(const job_run *r);

/* job_run.c */
bool run_is_cancelled(const job_run *r);
/* Waits for the next event of `p`. FAILED once the run is cancelled or the step out of time. */
status run_watch(bool *running, const job_run *r, process *p, error *err);
void run_pause(const job_run *r, int64_t until_us); /* on the steady clock, or until cancelled */
status step_skip(const step_run *step, const char *reason);
/* Writes a whole file, and makes the folders that lead to it. */
status run_write_file(const char *path, const char *text, error *err);

/* steps/sql.c */
status step_sql(const step_run *step, error *err);
status step_create_lake(const step_run *step, error *err); /* if it is missing, and may be */
void run_release_lake(job_run *r);                         /* ends the worker */

/* steps/program.c */
status step_shell(const step_run *step, error *err);
status step_notebook(const step_run *step, error *err);
status step_command(const step_run *step, error *err);

/* job_lake.c. The worker must not hold the lake during any of these. */
/* Those of a step that is a command, or with a NULL step those that only name the job's lake. */
status job_lake_settings(settings **out, arena *a, const job_run *r, const job_spec *job,
                         const step_spec *step, error *err);
status job_lake_open(lake **out, arena *a, job_run *r, lake_mode mode, error *err);
const char *job_lake_duckdb(const job_run *r); /* the release that its SQL steps need */
status job_lake_find(job_run *r, error *err);  /* NOT_FOUND if it does not exist yet */
/* INVALID if the lake is known to have no repository, in the project or among its own rules. */
status job_lake_require_repository(const job_run *r, const job_spec *job, const step_spec *step,
                                   error *err);
/* Before a step that attaches the lake, and so goes by the data path that the catalog records. */
status job_lake_require_anchor(const job_run *r, error *err);
void job_lake_measure(int64_t *snapshot, int64_t *bytes, job_run *r);
/* The tables that a maintain step covers and `status` flags. */
status job_lake_flagged_tables(text_list *out, const step_run *step, error *err);

/* job_made.c */
void job_made_note(const step_run *step); /* once it has ended */
void job_made_count(job_run *r);          /* once the worker has ended */

/* job_pins.c. Tells this job's pins from those of a job of the same name in another project. */
#define PIN_UNFINISHED ":unfinished"

typedef struct pin_owner {
    const job_run *run;
    const char *tag;       /* in the names of its new pins */
    const json_t *earlier; /* the pins that it held after its last run: snapshots by name */
} pin_owner;

bool pin_is_of_job(const lake_pin *pin, const char *job); /* by its name, in whichever project */
status pin_owner_open(pin_owner *out, arena *a, const job_run *r, error *err);
bool pin_owner_owns(const pin_owner *owner, const lake_pin *pin);
/* Notes which of the lake's pins are its own, and tells the user of the job's others. */
status pin_owner_save(const pin_owner *owner, const pin_list *pins, error *err);
status job_pins_before_maintain(const step_run *step, error *err);
status job_pins_settle(job_run *r, error *err); /* once the run's state is final */

/* job_secrets.c */
void job_secrets_collect(mask *secrets, const project *p);
/* The statements that give DuckDB the project's storage, and the bucket of the lake. */
status job_secrets_statements(text_list *out, arena *a, job_run *r, bool for_azure, error *err);

/* record/provenance.c */
status provenance_save_sources(const job_run *r, error *err);
status provenance_save_source(const job_run *r, size_t step, const char *text, error *err);
void provenance_read_git(job_run *r);

/* record/disk_use.c. A size is NONE if it cannot be told. */
int64_t disk_use_of_folder(const char *folder);
int64_t disk_use_of_project(const job_run *r);
bool disk_has_lake_files(const char *folder);

#endif
