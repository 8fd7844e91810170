/* Answers requests. routes.c has the table, and the guards that every request passes first. */
#ifndef DREDGE_SERVE_ROUTES_H
#define DREDGE_SERVE_ROUTES_H

#include "serve/http.h"
#include "serve/server.h"

void routes_answer(void *serving, exchange *x); /* an http_handler for a server */

/* A request that has found its route, with what the path names. */
typedef struct call {
    server *server;
    exchange *x;
    arena *arena;
    bool api;
    const job_spec *job;
    run_record run;
    const char *file; /* in the run's folder */
} call;

/* A handler fills the reply, or fails and leaves it alone. */
typedef status call_handler(call *c, error *err);

/* api.c */
call_handler api_status, api_job, api_run, api_health;
void api_reply(exchange *x, json_t *document); /* takes the reference */
call_handler act_run, act_pause, act_resume, act_cancel, act_log_in;

/* metrics.c */
call_handler show_metrics;

/* pages.c */
call_handler show_overview, show_job, show_run;
void show_error(exchange *x, const char *message);
void show_login(exchange *x, const char *message); /* which may be NULL */
const char *next_run_words(arena *a, const server *s, const job_spec *job);
/* `runs` has a list for each job. */
void add_lake_sections(buffer *page, const server *s, const run_list *runs);

/* routes.c */
call_handler send_run_file, send_log, send_script, send_style;
const char *job_url(arena *a, const char *job); /* safe in an attribute and a header */
const char *run_url(arena *a, const run_record *run);
/* The newest `most` runs of each job of the project; none where they cannot be listed. */
const run_list *recent_runs(arena *a, const server *s, int64_t most);

#endif
