/* Where a lake's bytes are, what slows its reads, and what to do about both. Changes nothing.
 * A figure that could not be had is NONE. */
#ifndef DREDGE_INSPECT_STATUS_H
#define DREDGE_INSPECT_STATUS_H

#include "backup/repository/drills.h"
#include "base/observer.h"
#include "lake/history/commits.h"
#include "lake/history/retention.h"
#include "lake/state/hold.h"
#include "lake/state/run_log.h"
#include "policy/policy.h"

typedef struct file_count {
    int64_t files, bytes;
} file_count;

/* Every stored byte is in exactly one of these. Without a listing, the bytes of the queue and all
 * of the last two are NONE, and sizes are the catalog's. With one, sizes are the storage's, so a
 * missing file counts for nothing; files outside the data path count by their catalog size, and
 * the catalog's own file is left out. A delete file of an ended data file is history. */
typedef struct byte_account {
    file_count live, history, queued, orphaned, foreign;
} byte_account;

/* From the writers' commits among the snapshots that remain. The first that fits:
 * rebuilt, if replaced or emptied twice or more; unknown, below 3 commits; update-heavy, if two or
 * more commits delete, and they are a fifth of all or reach half of the files; streaming, from 10
 * commits that average under 15 minutes apart and under 16 MiB; otherwise batch. */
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
    /* A dropped table counts towards the one that now has a name that it had, or its folder. */
    const char *name;
    const char *label; /* the name, quoted where it could be misread; no two tables share it */
    bool name_is_shared, dropped;
    byte_account stored;
    int64_t missing_files;      /* see lake_status */
    int64_t rows, deleted_rows; /* in live data files, and how many of those are deleted */
    int64_t inlined_rows, inlined_deletes;
    int64_t growth_bytes_per_day; /* bytes written a day, before anything is freed */
    int64_t size_classes[SIZE_CLASSES], median_file_bytes;
    int64_t mergeable_files, files_after_merge; /* by the rules that maintenance uses */
    int64_t files_to_rewrite;                   /* deleted up to the threshold, or worth a purge */
    int64_t files_to_age;                       /* see age_count_files */
    /* See table_overlap. The first two are NONE unless the table is sorted and has files. */
    int64_t overlapping_files, overlap_depth, misplaced_files, hidden_files;
    /* Files of under 10,000 rows and 1 MiB, in a table with several files. With a local listing,
     * also those of up to 200 sampled files whose row groups average that little. */
    int64_t tiny_row_group_files;
    /* The planner has work for it. For a table that is passed over, only ageing counts. */
    bool needs_maintenance;
    const char *flagged_because;     /* or NULL */
    const char *passed_over_because; /* why maintenance would not compact it, or NULL */
    ingest_pattern pattern;
    const char *pattern_evidence;
    /* Of a rebuilt table: (expiry + cleanup window) / time between rebuilds. Otherwise 0, as it is
     * for rebuilds under a minute apart. */
    double stored_copies;
} table_status;

/* What expiry would queue, by catalog sizes. Pins, what the keep rules choose and the snapshot that
 * was current at the cutoff stay. */
typedef struct window_cost {
    int64_t window_us, snapshots_expired, freed_bytes;
} window_cost;

typedef struct pin_cost {
    const char *name;
    int64_t snapshot, held_bytes; /* that nothing else in the expiry window or pinned would keep */
} pin_cost;

/* By the UTC day of each file's snapshot; a merged file is spread over the snapshots that it
 * spans. Expired snapshots have no time, so their files are left out. */
typedef struct day_bytes {
    int64_t day_us, added_bytes;
} day_bytes;

typedef struct recommendation {
    const char *table; /* or NULL for the lake */
    const char *setting, *value, *evidence;
    /* How to apply it. Each is NULL unless it would work. The schedule has none of them. */
    const char *command;    /* a line for a shell */
    const char *sql;        /* for an option of DuckLake's */
    const char *decided_by; /* what would override a stored rule, and must be changed instead */
} recommendation;

typedef struct rule_status {
    const char *key, *value;
    const char *table;               /* its label, or NULL for the lake */
    const char *source, *source_key; /* as in a setting */
} rule_status;

typedef struct backup_status {
    const char *repo;            /* NULL if the lake has none */
    const char *unknown_because; /* why it was not read to the end, or NULL */
    const char *id;              /* of the lake's newest complete backup, or NULL */
    int64_t taken_us;
    drill_record drill;
} backup_status;

typedef struct lake_status {
    const char *label, *data_path;
    lake_totals totals; /* its files and bytes are those of `stored` */
    int64_t oldest_snapshot_us;
    byte_account stored;
    int64_t total_bytes;   /* of all that is known in `stored` */
    byte_account no_table; /* with the tables' accounts, it adds up to `stored` */
    /* The sum of the listing: the total, less what lies elsewhere, plus the lake's marker and any
     * file of the catalog's that lies there. */
    int64_t data_path_bytes, elsewhere_bytes;
    /* Live or history files that the storage lacks. Objects outside the data path are taken on
     * trust. The example may be NULL. */
    int64_t missing_files;
    const char *missing_example;
    int64_t inlined_rows, inlined_deletes;
    /* Its growth is the change in live and history bytes since the oldest logged run of 1 to 30
     * days ago, and at least 0. Without such a run, it is the bytes written a day over the unbroken
     * history of the last 30 days, taken as at least one day. A bucket has no free bytes, and a
     * lake that does not grow no days until full. */
    int64_t free_bytes, days_until_full;
    LIST(day_bytes) days; /* the last 30 at most, oldest first */
    int64_t expire_us, cleanup_us;
    window_cost windows[4]; /* 1 hour, 1, 7 and 30 days */
    lake_hold hold;
    LIST(pin_cost) pins;
    LIST(rule_status) policy; /* the lake's rules, then those that tables have of their own */
    commit_list commits;      /* the newest few; their rows are not counted */
    run_log runs;             /* of maintenance: the newest few, newest first */
    backup_status backups;
    LIST(table_status) tables; /* those that need attention first, then the largest */
    LIST(recommendation) advice;
    const char *advice_yaml; /* a dredge.yaml to paste, without secrets */
} lake_status;

typedef struct status_settings {
    bool listing;     /* whether to scan the storage, and to read the repository */
    bool tables_only; /* leaves out the policy, the logs and the backups */
    int64_t expire_us, cleanup_us;
    keep_rules keep;
    table_policy policy;
    const settings *given;
} status_settings;

/* Of maintain, or of a command that assumes maintenance. It asks for no listing. */
static inline status_settings settings_for_status(const settings *s) {
    return (status_settings){
        .expire_us = s->expire_us,
        .cleanup_us = s->cleanup_us,
        .keep = s->keep,
        .policy = policy_of(s),
        .given = s,
    };
}

/* Whether it has lost files, has rows that filters miss, or needs maintenance. */
bool table_needs_attention(const table_status *t);

/* Damage that it finds is in the result, and is no notice: the caller decides what it means. */
status inspect_status(lake_status *out, arena *a, lake *l, const status_settings *settings,
                      observer *o, error *err);

#endif
