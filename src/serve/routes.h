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
    bool api, logged_in; /* the latter by a cookie */
    const job_spec *job;
    bool job_is_gone; /* from the project, so that it has only a name and runs */
    const lake_reading *lake;
    run_record run;
    run_record base;  /* that `?compare=` names; its `job` is NULL without that */
    const char *file; /* in the run's folder */
} call;

/* The one zone of all the times on a page. */
typedef struct page_zone {
    const time_zone *zone;
    const char *name;
} page_zone;

/* How soon a page is fetched again, in milliseconds. */
typedef enum pace {
    PACE_NEVER = 0,
    PACE_BUSY = 1000,
    PACE_IDLE = 5000
} pace;

/* A handler fills the reply, or fails and leaves it alone. */
typedef status call_handler(call *c, error *err);

/* api.c */
call_handler api_status, api_job, api_run, api_health;
void api_reply(exchange *x, json_t *document); /* takes the reference */
call_handler act_run, act_pause, act_resume, act_cancel, act_measure, act_log_in, act_log_out;

/* assets.c */
call_handler send_script, send_style;

/* lake_pages.c */
call_handler show_lake;
/* `runs` has a list for each job. */
void add_lake_sections(buffer *page, const server *s, const run_list *runs, page_zone zone);

/* metrics.c */
call_handler show_metrics;

/* pages.c */
call_handler show_overview, show_job, show_run;
void show_error(call *c, const char *message);
void show_login(call *c, const char *next, const char *message); /* which may be NULL */
/* `job` is the one to link back to, or NULL. */
buffer *page_begin(call *c, const char *title, const char *job, pace refresh);
void page_link(buffer *page, const char *url, const char *text);
page_zone job_zone(const job_spec *job);
const char *time_words(arena *a, page_zone zone, int64_t time_us);
const char *next_run_words(arena *a, const server *s, const job_spec *job, page_zone zone);

/* routes.c */
call_handler send_run_file, send_log;
const char *job_url(arena *a, const char *job); /* safe in an attribute and a header */
const char *lake_url(arena *a, const char *lake);
const char *run_url(arena *a, const run_record *run);
/* The newest `most` runs of each job of the project; none where they cannot be listed. */
const run_list *recent_runs(arena *a, const server *s, int64_t most);

#endif
