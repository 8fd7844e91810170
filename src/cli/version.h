/* What --version prints. */
#ifndef DREDGE_CLI_VERSION_H
#define DREDGE_CLI_VERSION_H

#include "cli/command.h"

extern const command version_command; /* reached by its flag only, so not in `all_commands` */

#endif
