/* The command that puts back the files which a check found missing or damaged. */
#ifndef DREDGE_CLI_MEND_HINT_H
#define DREDGE_CLI_MEND_HINT_H

#include "inspect/check.h"
#include "project/settings.h"
#include "report/console.h"

/* Shows it if a backup holds any of them, and sets `restore_command` and `files_in_backups`. A
 * repository that cannot be read is a notice. */
void mend_hint_show(json_t *document, console *c, const settings *s, lake *l,
                    const check_result *found);

#endif
