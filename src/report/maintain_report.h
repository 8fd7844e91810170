/* Watches a maintenance run and shows it: as text after each step, or as JSON at the end. */
#ifndef DREDGE_REPORT_MAINTAIN_REPORT_H
#define DREDGE_REPORT_MAINTAIN_REPORT_H

#include "backup/backup.h"
#include "maintain/maintain.h"
#include "report/setting.h"

typedef struct maintain_report maintain_report;

maintain_report *maintain_report_open(arena *a, console *c, bool dry_run); /* ends with the arena */
/* Once the lake is open and the settings, which it borrows, are final. */
void maintain_report_begin(maintain_report *r, const char *lake_label, setting_list in_force);
maintain_observer *maintain_report_observer(maintain_report *r);
/* That the run has a failsafe, and then what it does. */
void maintain_report_failsafe(maintain_report *r, const char *repository_path, int64_t keep_us);
/* `backup` is NULL in a dry run. */
void maintain_report_backup(maintain_report *r, const backup_result *backup, int64_t duration_us);
void maintain_report_prune(maintain_report *r, const prune_result *pruned);
/* Also for a run that never began. Totals without a snapshot count as unknown. `failure` is NULL if
 * there was none. */
void maintain_report_end(maintain_report *r, const maintain_result *result, const error *failure);

#endif
