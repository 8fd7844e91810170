/* The review of what awaits deletion, as text or JSON. */
#ifndef DREDGE_REPORT_QUEUE_REPORT_H
#define DREDGE_REPORT_QUEUE_REPORT_H

#include "backup/backed_up.h"
#include "lake/state/hold.h"
#include "maintain/review.h"
#include "report/console.h"

typedef struct queue_report {
    const char *lake_label; /* NULL if the lake never opened */
    const char *data_path;
    int64_t put_back; /* swept files */
    lake_hold hold;
    spool *files, *orphans; /* each rewound, or NULL if it was not listed */
    const char *repository; /* NULL if no backups were consulted */
    backup_lookup backups;
} queue_report;

void queue_print(console *c, const queue_report *q);
/* `failure` is NULL if there was none. */
void queue_write_document(console *c, const queue_report *q, const error *failure);

#endif
