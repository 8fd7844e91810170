/* Watches a maintenance run and shows it: as text after each step, or as JSON at the end. */
#ifndef DREDGE_REPORT_MAINTAIN_REPORT_H
#define DREDGE_REPORT_MAINTAIN_REPORT_H

#include "maintain/maintain.h"
#include "report/setting.h"

typedef struct maintain_report maintain_report;

maintain_report *maintain_report_open(arena *a, console *c, bool dry_run); /* ends with the arena */
maintain_observer *maintain_report_observer(maintain_report *r);
/* Also for a run that never began. Totals without a snapshot count as unknown. `failure` is NULL if
 * there was none. */
void maintain_report_end(maintain_report *r, const maintain_result *result, const error *failure);

#endif
