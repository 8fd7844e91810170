/* What is known of a maintenance run, and its two views. */
#ifndef DREDGE_REPORT_MAINTAIN_RECORD_H
#define DREDGE_REPORT_MAINTAIN_RECORD_H

#include "backup/backup.h"
#include "maintain/maintain.h"
#include "report/details.h"
#include "report/setting.h"

typedef struct table_record {
    const char *name;
    step_totals totals;
} table_record;

typedef struct step_record {
    maintain_step step;
    step_totals totals;
    int64_t duration_us;
    bool had_problems;
    LIST(table_record) tables;
    details details;
} step_record;

typedef struct failsafe_record {
    const char *repository; /* NULL if deletions are final */
    int64_t keep_us;
    LIST(backup_result) backups;
    int64_t backups_pruned, bytes_freed;
} failsafe_record;

typedef struct maintain_record {
    const char *lake_label; /* NULL if the run never began */
    bool dry_run;
    setting_list settings;
    LIST(step_record) steps; /* those that started */
    lake_hold hold;          /* that the run met */
    failsafe_record failsafe;
    maintain_result result;
    int64_t duration_us;
} maintain_record;

/* Every lake has a snapshot, so totals without one were never counted. */
static inline bool totals_are_known(const lake_totals *totals) {
    return totals->snapshots > 0;
}

/* `backup` is NULL in a dry run. */
void maintain_print_backup(console *c, const maintain_record *run, const backup_result *backup,
                           int64_t duration_us);
void maintain_print_step(console *c, step_record *step, bool dry_run);
void maintain_print_summary(console *c, const maintain_record *run, const error *failure);
void maintain_write_document(console *c, maintain_record *run, const error *failure);

#endif
