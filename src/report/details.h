/* The files and snapshots that a step touched. There can be millions, so they are spooled. Not
 * thread-safe. */
#ifndef DREDGE_REPORT_DETAILS_H
#define DREDGE_REPORT_DETAILS_H

#include "base/buffer.h"
#include "base/spool.h"
#include "report/console.h"

typedef struct details {
    spool *files, *snapshots;
    buffer record;
    bool lost; /* temporary space failed, so the lists count as empty */
} details;

details details_open(arena *a); /* ends with the arena */
/* Only the call that loses the lists fails. */
status details_add_file(details *d, const file_event *event, error *err);
status details_add_snapshot(details *d, const snapshot_event *event, error *err);

void details_print(details *d, console *c, bool dry_run);
/* The snapshots that stay, as ranges of ids for each reason. */
void details_print_kept(details *d, console *c);
/* As the members "snapshot_details", "file_details" and "details_complete". */
void details_write(details *d, json_stream *json);

#endif
