/* A command of the program. Each has a file of its own, and a line in main.c's table. */
#ifndef DREDGE_CLI_COMMAND_H
#define DREDGE_CLI_COMMAND_H

#include "project/settings.h"

typedef struct command {
    const char *name;
    command_mask mask;
    const char *summary;               /* one line, for the list of commands */
    const char *description, *closing; /* of its help, before and after the options */
    /* Shows its own results, as a document too, but leaves the error to the caller. When the
     * settings were refused, `refused` is true, `err` says why, and it only reports that. */
    status (*run)(settings *s, console *c, bool refused, error *err);
} command;

extern const command maintain_command;

#endif
