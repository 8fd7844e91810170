/* What the parts of `status` share while they gather its figures. */
#ifndef DREDGE_INSPECT_STATUS_WORK_H
#define DREDGE_INSPECT_STATUS_WORK_H

#include "inspect/advice.h"
#include "lake/catalog/usage.h"
#include "lake/files/inventory.h"
#include "lake/history/horizons.h"
#include "lake/history/snapshots.h"

enum {
    RECENT_DAYS = 30
};

typedef struct status_work {
    lake_status *out;
    arena *result; /* holds `out` */
    arena arena;
    lake *lake;
    const status_settings *settings;
    observer *observer;
    rulebook rules;

    LIST(table_profile) profiles; /* one for each name */
    size_t *profile_of;           /* for each of the lake's tables */
    int64_t commits_by_hour[HOURS_A_DAY];

    /* Set by history_open. */
    timeline timeline;
    size_t *run_starts; /* the position in the timeline of each run of ids */
    pin_list pins;
    horizons window_only, retained; /* what the expiry in force keeps, without and with pins */
    horizons kept[4];               /* the same with each of the compared windows for the lake's */
    int64_t observed_from_us;       /* since when every snapshot is known */

    inventory *inventory;      /* NULL without a listing */
    locator *locator;          /* likewise */
    LIST(struct claim) claims; /* the files that the listing should hold */
    int64_t first_later_id;    /* files from here on may be newer than the listing */
} status_work;

table_profile *status_profile(const status_work *w, int64_t table_id); /* or NULL */

/* status_history.c: time, retention and growth. */
status history_open(status_work *w, error *err);
void history_add_file(status_work *w, const used_file *f, bool deleted);
status history_read_commits(status_work *w, error *err);
status history_find_growth(status_work *w, error *err); /* once all files are added */

/* status_bytes.c: the account of stored bytes. */
status bytes_open(status_work *w, error *err); /* loads the lake's tables */
/* A file that is `going` may be gone without being missing. */
void bytes_add_file(status_work *w, arena *row, const used_file *f, bool going);
status bytes_finish(status_work *w, error *err);

/* status_care.c: rules, logs and backups. */
status care_describe(status_work *w, error *err);

/* status.c: what slows reads. */
status files_measure(status_work *w, error *err);

#endif
