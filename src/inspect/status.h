/* Where a lake's bytes are, what slows its reads, and what to do about both. Changes nothing.
 * A figure that could not be had is NONE. */
#ifndef DREDGE_INSPECT_STATUS_H
#define DREDGE_INSPECT_STATUS_H

#include "base/observer.h"
#include "lake/lake.h"

typedef struct file_count {
    int64_t files, bytes;
} file_count;

/* Every stored byte is in exactly one of these. Without a listing, the bytes of the queue and all
 * of the last two are NONE. */
typedef struct byte_account {
    file_count live, history, queued, orphaned, foreign;
} byte_account;

typedef enum ingest_pattern {
    INGEST_UNKNOWN, /* too little history to tell */
    INGEST_STREAMING,
    INGEST_BATCH,
    INGEST_UPDATE_HEAVY,
    INGEST_REBUILT,
} ingest_pattern;

const char *ingest_pattern_name(ingest_pattern pattern);

enum {
    SIZE_CLASSES = 5
}; /* live data files under 128 KiB, 1 MiB, 16 MiB, 128 MiB, and the rest */

typedef struct table_status {
    const char *name; /* tables that replaced one another under one name count as one */
    bool dropped;
    byte_account stored;
    int64_t rows, deleted_rows; /* in live data files, and how many of those are deleted */
    int64_t inlined_rows, inlined_deletes;
    int64_t growth_bytes_per_day;
    int64_t size_classes[SIZE_CLASSES], median_file_bytes;
    int64_t mergeable_files, files_after_merge; /* by the rules that maintenance uses */
    int64_t files_to_rewrite;
    int64_t tiny_row_group_files;
    bool needs_maintenance;
    const char *flagged_because; /* or NULL */
    ingest_pattern pattern;
    const char *pattern_evidence;
    double stored_copies; /* how many times over the windows in force will store it, or 0 */
} table_status;

typedef struct window_cost {
    int64_t window_us, snapshots_expired, freed_bytes;
} window_cost;

typedef struct pin_cost {
    const char *name;
    int64_t snapshot, held_bytes; /* that nothing else in the expiry window or pinned would keep */
} pin_cost;

typedef struct day_bytes {
    int64_t day_us, added_bytes;
} day_bytes;

typedef struct recommendation {
    const char *table; /* or NULL for the lake */
    const char *setting, *value, *evidence;
} recommendation;

typedef struct lake_status {
    const char *label, *data_path;
    int64_t taken_us;
    int64_t snapshots, oldest_snapshot_us;
    byte_account stored;
    int64_t total_bytes; /* of all that is known in `stored` */
    int64_t inlined_rows, inlined_deletes, catalog_bytes;
    int64_t growth_bytes_per_day, free_bytes, days_until_full;
    LIST(day_bytes) days; /* the last 30 at most, oldest first */
    int64_t expire_us, cleanup_us;
    window_cost windows[4]; /* 1 hour, 1, 7 and 30 days */
    LIST(pin_cost) pins;
    LIST(table_status) tables; /* largest first */
    LIST(recommendation) advice;
    const char *advice_yaml; /* a dredge.yaml to paste, without secrets */
} lake_status;

typedef struct status_settings {
    bool listing; /* whether to scan the storage */
    int64_t expire_us, cleanup_us;
    int64_t target_file_bytes; /* NONE leaves it to the catalog */
    double rewrite_threshold;  /* likewise */
} status_settings;

status inspect_status(lake_status *out, arena *a, lake *l, const status_settings *settings,
                      observer *o, error *err);

#endif
