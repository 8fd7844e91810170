/* What `restore` and `drill` share. */
#ifndef DREDGE_CLI_RESTORE_H
#define DREDGE_CLI_RESTORE_H

#include "backup/restore/restore.h"
#include "cli/command.h"

/* For the newest backup, whole. */
restore_settings restore_settings_of(const settings *s, const char *address, const char *data_path);
/* Adds what was done to the document. Damage becomes a problem, so that the exit code is 3. */
status restore_conclude(json_t *document, console *c, const restore_result *r, status outcome,
                        const error *err);

#endif
