/* The state of a server, and the changes to it. One thread does everything, and only its children
 * touch a lake. */
#ifndef DREDGE_SERVE_SERVER_H
#define DREDGE_SERVE_SERVER_H

#include "jobs/record/history.h"
#include "serve/lake_sizes.h"
#include "serve/schedule.h"
#include "serve/serve.h"

/* The project file as it was read at one time. */
typedef struct edition {
    arena memory;
    char *text;
    project project;
    job_list jobs;
    lake_sizes *lake_sizes;
} edition;

typedef struct server {
    const serve_config *config;
    const char *cookie_name;
    logins logins;
    int64_t started_us;
    bool stopping;

    edition *edition;      /* the last that was good */
    error project_problem; /* its code is OK if there is none */

    schedule_state schedule;
    arena *schedule_memory;
    error schedule_problem; /* likewise */

    struct launch *launches; /* the runs that it started and that have not ended */
    json_t *refusals;        /* by job: why its last start left no run, and when */
    json_t *tickets;         /* by job: that of the form which last started it */
} server;

/* A failure keeps the old edition, and is remembered in `project_problem`. */
status server_load(server *s, error *err);
/* The project file if it is good now, or else a copy of the edition in force. */
status server_usable_file(const char **path, server *s, arena *a, error *err);
void server_remove_copy(const server *s);
/* Takes in the pauses of other processes, and starts what is due. A state file that cannot be read
 * or saved, as on a full disk, is remembered in `schedule_problem` and stops no job. */
void server_tick(server *s);
status server_pause(server *s, const job_spec *job, bool paused, error *err);
void server_close(server *s);

typedef struct run_request {
    int64_t due_us; /* NONE if a person asked */
    bool dry_run;
    const char *ticket; /* of a form, or NULL. The same one again starts nothing, and is OK */
    text_list params;   /* each "name=value" */
} run_request;

/* LOCKED if the job is running, and INTERRUPTED if the server is stopping. */
status launch_start(server *s, const job_spec *job, const run_request *request, error *err);
bool launch_is_running(const server *s, const char *job); /* whoever started it */
void launch_note_refusal(server *s, const char *job, const char *why);
/* Why its last start left no run, until there is a newer run or a reload; or NULL. */
const char *launch_refusal(const server *s, const char *job);
void launch_reap(server *s); /* may give a due time back to the schedule */
void launch_cancel_all(server *s);
void launch_kill_all(server *s);

#endif
