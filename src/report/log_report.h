/* Commits as text and as JSON. */
#ifndef DREDGE_REPORT_LOG_REPORT_H
#define DREDGE_REPORT_LOG_REPORT_H

#include "lake/history/commits.h"
#include "report/console.h"

json_t *log_commit_json(const lake_commit *commit);
/* One line without counts: "insert main.t, drop main.u, by ana: message". */
const char *log_commit_summary(arena *a, const lake_commit *commit);
void log_commit_show(console *c, const lake_commit *commit);

#endif
