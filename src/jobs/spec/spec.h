/* The `jobs` of the project file. Every error is INVALID, and names its line. */
#ifndef DREDGE_JOBS_SPEC_SPEC_H
#define DREDGE_JOBS_SPEC_SPEC_H

#include "base/json.h"
#include "jobs/spec/cron.h"
#include "project/settings.h"

#define STEP_NAME_CUT " ..." /* ends a name that is only the start of a command line */

typedef enum param_type {
    PARAM_TEXT,
    PARAM_INTEGER,
    PARAM_NUMBER,
    PARAM_BOOLEAN,
} param_type;

typedef struct job_param {
    const char *name;
    param_type type;   /* that of its default */
    const char *value; /* a boolean is "true" or "false"; a number is as DuckDB and JSON read it */
} job_param;

typedef LIST(job_param) param_list;

typedef enum action_kind {
    ACTION_SQL,
    ACTION_CHECK, /* `check: FILE`, a query for offending rows */
    ACTION_NOTEBOOK,
    ACTION_SHELL,   /* `run` */
    ACTION_JOB,     /* a child run */
    ACTION_COMMAND, /* maintain, backup, backups, drill, erase, publish, or `check` with a map */
} action_kind;

typedef enum job_phase {
    PHASE_STEPS,
    PHASE_ALWAYS,
    PHASE_ON_FAILURE,
} job_phase;

typedef struct step_spec {
    job_phase phase;
    action_kind kind;
    const char *key;    /* as in the file: "sql", "run", "maintain" */
    const char *name;   /* its `name`, or else made from the key and the target */
    const char *place;  /* "dredge.yaml:12" */
    const char *target; /* a file relative to the project, a command line, job or share; or NULL */
    option_values values;  /* of a command */
    bool needs_repo;       /* of a command */
    bool without_lake;     /* a command that does not take the job's */
    const node *condition; /* of erase: its `where`, which no record may show */
    bool when_needed;      /* of maintain */
    param_list params;     /* that a child run is given */
    int64_t timeout_us;    /* 0 for none */
} step_spec;

typedef struct job_spec {
    const char *name; /* safe as the name of a folder */
    const char *place;
    const char *description;              /* or NULL */
    const char *lake;                     /* a lake of the project, or NULL */
    const char *schedule, *timezone_name; /* as typed; the schedule may be NULL */
    const cron *cron;                     /* or NULL */
    const time_zone *timezone;
    int64_t timeout_us;              /* of each attempt; 0 for none */
    int64_t retries, retry_delay_us; /* the delay is that before the first retry */
    int64_t threads, memory_bytes;   /* 0 for no limit */
    param_list params;
    int64_t retain_runs, retain_snapshots;
    bool full_output;
    LIST(step_spec) steps; /* `steps`, then `on_failure`, then `always` */
} job_spec;

typedef LIST(job_spec) job_list;

/* What a command of the program takes, so that a step's settings are checked with the rest. */
typedef const option_set *(*options_finder)(const char *command);

/* Checks every job, and that no job runs itself. It does not look at the steps' files. */
status jobs_read(job_list *out, arena *a, const project *p, options_finder options_of, error *err);
status jobs_find(const job_spec **out, const job_list *jobs, const char *name, error *err);
/* Letters, digits and "_-.", up to 64, that start with neither a dot nor a dash. */
bool job_name_is_safe(const char *name);
/* The job's parameters, with each "name=value" in the place of a default. */
status job_bind_params(param_list *out, arena *a, const job_spec *job, const text_list *given,
                       error *err);
/* Adds a "name=value" for each member of a JSON object. */
status job_params_from_json(text_list *given, arena *a, json_t *object, error *err);

#endif
