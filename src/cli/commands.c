/* The list of commands. `X(name)` stands for the `name_command` that some file here defines. */
#include "cli/command.h"

/* clang-format off */
#define COMMANDS(X) \
    X(maintain) \
    X(status) \
    X(pin) \
    X(unpin) \
    X(queue) \
    X(check) \
    X(doctor) \
    X(backup) \
    X(backups) \
    X(restore) \
    X(drill) \
    X(rollback) \
    X(init) \
    X(run) \
    X(runs) \
    X(serve) \
    X(plan) \
    X(work) \
    X(commit) \
    X(completion) \
    X(manual) \
    /* each line above ends in a backslash */
/* clang-format on */

#define DECLARE(name) extern const command name##_command;
#define POINT_AT(name) &name##_command,

COMMANDS(DECLARE)

const command *const all_commands[] = {COMMANDS(POINT_AT) NULL};
