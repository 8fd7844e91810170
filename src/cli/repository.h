/* For the commands that take `repo_options`. */
#ifndef DREDGE_CLI_REPOSITORY_H
#define DREDGE_CLI_REPOSITORY_H

#include "backup/repository/repository.h"
#include "cli/command.h"

/* Opens the repository that the settings name, with a store and scratch space of its own. INVALID
 * if they name none. With `create` it need not exist, and the first backup makes it. It closes
 * with `a`. */
status command_open_repository(repository **out, arena *a, const settings *s, bool create,
                               error *err);

#endif
