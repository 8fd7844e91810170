/* Runs a project's jobs on their schedules and serves its dashboard, until a signal stops it. */
#ifndef DREDGE_SERVE_SERVE_H
#define DREDGE_SERVE_SERVE_H

#include "jobs/spec/spec.h"
#include "report/console.h"
#include "serve/access.h"

typedef struct serve_config {
    const char *project_file;
    options_finder options_of;
    listen_address address;
    const char *token; /* or NULL */
    int64_t grace_us;  /* how long a stop waits for runs before it cancels them */
    console *console;
} serve_config;

/* Takes over SIGHUP, SIGINT, SIGTERM and SIGCHLD for good. The process must have no other thread.
 */
status serve(const serve_config *config, error *err);

#endif
