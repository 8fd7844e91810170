/* Gives a maintenance run the repository that the settings name. */
#ifndef DREDGE_CLI_FAILSAFE_H
#define DREDGE_CLI_FAILSAFE_H

#include "cli/command.h"
#include "report/maintain_report.h"

/* NULL if they name none. The repository opens at first use, so one that is out of reach stops only
 * the deletions. It closes with the lake. */
const failsafe *command_failsafe(lake *l, const settings *s, console *c, maintain_report *report);

#endif
