/* An observer that passes progress and notices on to a console. */
#ifndef DREDGE_REPORT_RELAY_H
#define DREDGE_REPORT_RELAY_H

#include "base/json.h"
#include "report/console.h"

observer *relay_open(arena *a, console *c); /* wants no details */
/* Also names each file if the console is verbose, and adds each to `files`, which may be NULL. */
observer *relay_open_with_files(arena *a, console *c, json_t *files);

#endif
