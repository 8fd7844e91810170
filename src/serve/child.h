/* Another dredge, started by the server and never waited for. It has a session of its own, so that
 * Ctrl-C reaches only the server. */
#ifndef DREDGE_SERVE_CHILD_H
#define DREDGE_SERVE_CHILD_H

#include "base/arena.h"

#include <sys/types.h>

typedef struct child {
    pid_t pid;     /* 0 when it is not running */
    int output;    /* a nameless file, with its standard output */
    int exit_code; /* once it has ended; 128 plus the signal that killed it */
} child;

/* `arguments` follow the program's name, and `input` is its standard input, or NULL. A child that
 * still runs when `a` is freed is killed. */
status child_start(child **out, arena *a, const char *program, const text_list *arguments,
                   const char *input, error *err);
bool child_has_ended(child *c);
void child_signal(const child *c, int number);
/* The JSON document that it printed, which ends with `a`; or NULL. */
const struct json_t *child_document(const child *c, arena *a);
/* The error in that document, or else how it ended. */
const char *child_failure(const child *c, arena *a);

#endif
