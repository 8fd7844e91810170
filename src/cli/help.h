/* The help texts. */
#ifndef DREDGE_CLI_HELP_H
#define DREDGE_CLI_HELP_H

#include "cli/command.h"

void help_print_overview(FILE *file, const command *const *commands); /* up to a NULL */
void help_print_command(FILE *file, const command *cmd);

#endif
