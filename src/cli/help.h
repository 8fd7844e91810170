/* The help texts. */
#ifndef DREDGE_CLI_HELP_H
#define DREDGE_CLI_HELP_H

#include "cli/command.h"

void help_print_overview(FILE *file, const command *const *commands); /* up to a NULL */
void help_print_command(FILE *file, const command *cmd);

/* The parts that the man page shares. `assumed` is the command's `assumes_maintenance`. */
const char *help_command_usage(arena *a, const command *cmd);
const char *help_option_usage(arena *a, const option_spec *option);
const char *help_option_text(arena *a, const option_spec *option, bool assumed);

#endif
