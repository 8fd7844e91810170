/* Proposes settings from what is known of a lake's tables. Pure. */
#ifndef DREDGE_INSPECT_ADVICE_H
#define DREDGE_INSPECT_ADVICE_H

#include "inspect/pattern.h"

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
} table_profile;

typedef struct advice_basis {
    const table_profile *tables; /* largest first */
    size_t table_count;
    const int64_t *commits_by_hour;          /* for each hour of the day, in UTC */
    const char *lake_name, *metadata_schema; /* each may be NULL */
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
