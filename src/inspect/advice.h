/* Proposes settings from what is known of a lake's tables. Pure. */
#ifndef DREDGE_INSPECT_ADVICE_H
#define DREDGE_INSPECT_ADVICE_H

#include "inspect/status.h"

/* Tells from a table's commits how it is written to. Pure. */

typedef enum write_kind {
    WRITE_INSERT,
    WRITE_INLINED_INSERT,
    WRITE_DELETE,
    WRITE_DROP,
    WRITE_KINDS,
} write_kind;

/* Moves `changes_made` past its next token of one of those kinds. False at the end. */
bool change_next(write_kind *kind, int64_t *table_id, const char **changes_made);

/* Snapshots in which something happened. Empty when zeroed. */
typedef struct event_series {
    int64_t count, first_us, last_us, last_snapshot;
} event_series;

/* Counts a snapshot once, if its events are added one after another. */
void series_add(event_series *s, int64_t snapshot, int64_t time_us);

/* Over the snapshots that remain. */
typedef struct table_activity {
    event_series commits; /* that inserted or deleted */
    event_series by_kind[WRITE_KINDS];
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

enum {
    HOURS_A_DAY = 24
};

typedef struct table_profile {
    table_status status;
    const char *short_name; /* the end of its name, without the schema */
    table_activity activity;
    ingest_verdict verdict;
    int64_t recent_bytes; /* written in the days that growth is measured over */
    /* The settings in force. */
    int64_t target_bytes, inlining_rows;
    double rewrite_threshold;
    rule target_rule, threshold_rule;
    table_window window;
} table_profile;

typedef struct advice_basis {
    const table_profile *tables; /* largest first */
    size_t table_count;
    const int64_t *commits_by_hour; /* for each hour of the day, in UTC */
    rule cleanup_rule;
    const char *project_file, *lake_name, *metadata_schema; /* each may be NULL */
} advice_basis;

/* Sets the advice and its YAML. There is always a schedule; anything else is proposed only where
 * the setting in force is further from what the table's pattern calls for:
 *   schedule                  hourly if a streaming or update-heavy table has several commits an
 *                             hour; otherwise daily, in the hour furthest from any commit
 *   cleanup_older_than        1d, if a rebuilt table is stored more than twice
 *   target_file_size          128MB for streaming tables, 64MB for update-heavy ones
 *   rewrite_delete_threshold  0.3 for update-heavy tables
 *   data_inlining_row_limit   100 or 1000, if that is twice a streaming table's average commit */
void advise(lake_status *s, arena *a, const advice_basis *basis);

#endif
