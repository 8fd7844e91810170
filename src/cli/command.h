/* A command of the program, and what commands share. Each has a line in commands.c. */
#ifndef DREDGE_CLI_COMMAND_H
#define DREDGE_CLI_COMMAND_H

#include "project/settings.h"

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
/* Whoever sets DRY_RUN expects that no lake changes, even by a command that has no dry run. */
status command_refuse_dry_run(const settings *s, error *err);
/* Opens the lake that the settings name, and lets its options replace their defaults. It closes
 * with `a`. */
status command_open_lake(lake **out, arena *a, settings *s, lake_mode mode, error *err);

#endif
