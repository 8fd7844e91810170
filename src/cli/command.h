/* A command of the program, and what commands share. Each has a line in command.c. */
#ifndef DREDGE_CLI_COMMAND_H
#define DREDGE_CLI_COMMAND_H

#include "policy/policy.h"
#include "report/console.h"

typedef struct command {
    const char *name;
    option_set options;
    const char *summary;               /* one line, for the list of commands */
    const char *description, *closing; /* of its help, before and after the options */
    /* Most commands have this. It prints its text with console_result, and sets members of
     * `document`, which --json prints after status, error, notices, lake and dry_run, also after a
     * failure. `a` is freed before that, so that a slow reader holds no lock. */
    status (*answer)(json_t *document, arena *a, settings *s, console *c, error *err);
    /* Or this, to stream its own document. It leaves the error to the caller. When the settings
     * were refused, `refused` is true, `err` says why, and it only reports that. */
    status (*run)(settings *s, console *c, bool refused, error *err);
} command;

extern const command *const all_commands[]; /* up to a NULL, in the order of the help */

/* Calls whichever of `answer` and `run` it has. */
status command_run(const command *cmd, settings *s, console *c, bool refused, error *err);

#endif
