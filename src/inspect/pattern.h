/* Tells from a table's commits how it is written to. Pure. */
#ifndef DREDGE_INSPECT_PATTERN_H
#define DREDGE_INSPECT_PATTERN_H

#include "inspect/status.h"

typedef enum change_kind {
    CHANGE_INSERT,
    CHANGE_INLINED_INSERT,
    CHANGE_DELETE,
    CHANGE_DROP,
    CHANGE_KINDS,
} change_kind;

/* Moves `changes_made` past its next token of one of those kinds. False at the end. */
bool change_next(change_kind *kind, int64_t *table_id, const char **changes_made);

/* Snapshots in which something happened. Empty when zeroed. */
typedef struct event_series {
    int64_t count, first_us, last_us, last_snapshot;
} event_series;

/* Counts a snapshot once, if its events are added one after another. */
void series_add(event_series *s, int64_t snapshot, int64_t time_us);

/* Over the snapshots that remain. */
typedef struct table_activity {
    event_series commits; /* that inserted or deleted */
    event_series by_kind[CHANGE_KINDS];
    int64_t written_bytes, written_rows, ended_rows; /* of data files */
    int64_t live_files, files_with_deletes, live_rows;
} table_activity;

typedef struct ingest_verdict {
    ingest_pattern pattern;
    const char *evidence;
    int64_t gap_us; /* between commits, or between rebuilds; or NONE */
} ingest_verdict;

ingest_verdict pattern_recognise(arena *a, const table_activity *t);
/* `kept_us` is the sum of the expiry and cleanup windows. */
double pattern_stored_copies(const ingest_verdict *verdict, int64_t kept_us);

#endif
