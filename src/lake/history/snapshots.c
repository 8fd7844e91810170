/* Reads which snapshots exist and when they were made, and removes those that expire. */
#include "lake/history/snapshots.h"

#include "base/clock.h"
#include "lake/catalog/transaction.h"
#include "lake/state/own_tables.h"

void snapshot_set_add(snapshot_set *set, arena *a, int64_t id) {
    if (set->count > 0 && set->items[set->count - 1].last >= id - 1)
        set->items[set->count - 1].last = id;
    else
        LIST_ADD(a, set, (snapshot_run){id, id});
}

static int compare_run_end(const void *run, const void *id) {
    return COMPARE(((const snapshot_run *)run)->last, *(const int64_t *)id);
}

size_t snapshot_set_find(const snapshot_set *set, int64_t id) {
    return LIST_LOWER_BOUND(set, &id, compare_run_end);
}

bool snapshot_set_sees(const snapshot_set *set, int64_t begin, int64_t end) {
    if (end == NONE)
        return true;
    const size_t at = snapshot_set_find(set, begin);
    const int64_t first_seer = at < set->count ? MAX(begin, set->items[at].first) : begin;
    return first_seer < end;
}

static status no_snapshot(const lake *l, error *err) {
    return fail(err, CORRUPT, "%s has no snapshot; restore its catalog from a backup", l->label);
}

/* The usual lake has one run, which the database finds without sending every id. */
status lake_read_snapshots(snapshot_set *out, arena *a, lake *l, error *err) {
    *out = (snapshot_set){0};
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT min(snapshot_id), max(snapshot_id), count(DISTINCT snapshot_id)"
                  " FROM ducklake_snapshot",
                  SQL_NO_ARGS, err));
    if (!rows_next(rows) || rows_int(rows, 2) <= 0)
        return no_snapshot(l, err);
    const snapshot_run all = {rows_int(rows, 0), rows_int(rows, 1)};
    if (all.last - all.first == rows_int(rows, 2) - 1) {
        LIST_ADD(a, out, all);
        return OK;
    }
    TRY(sql_query(&rows, a, l->db, "SELECT snapshot_id FROM ducklake_snapshot ORDER BY snapshot_id",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        snapshot_set_add(out, a, rows_int(rows, 0));
    return out->count > 0 ? OK : no_snapshot(l, err);
}

status lake_read_head(lake_head *out, lake *l, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT snapshot_id, schema_version, next_catalog_id, next_file_id"
                  " FROM ducklake_snapshot"
                  " WHERE snapshot_id = (SELECT max(snapshot_id) FROM ducklake_snapshot)",
                  SQL_NO_ARGS, err));
    if (!rows_next(rows))
        return no_snapshot(l, err);
    *out = (lake_head){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2), rows_int(rows, 3)};
    return OK;
}

/* Removes snapshots by ranges of their primary key, and logs each range with its time. */

enum {
    FORGET_BATCH_SNAPSHOTS = 5000,
    FORGET_BATCH_RANGES = 100
};

static const own_table EXPIRED_LOG = {
    "dredge_expired", "first_snapshot BIGINT, last_snapshot BIGINT, expired_at_us BIGINT"};

status lake_read_timeline(timeline *out, arena *a, lake *l, error *err) {
    *out = (timeline){0};
    SCRATCH(query);
    sql_rows *rows;
    const status result =
        sql_query(&rows, query, l->db,
                  "SELECT snapshot_id, snapshot_time FROM ducklake_snapshot ORDER BY snapshot_id",
                  SQL_NO_ARGS, err);
    int64_t previous = NONE;
    while (result == OK && rows_next(rows)) {
        const int64_t id = rows_int(rows, 0);
        if (id <= previous) /* only in a catalog that has lost its primary key */
            continue;
        const char *text = rows_text(rows, 1);
        int64_t time_us;
        if (!text || !time_parse(&time_us, text))
            time_us = UNKNOWN_TIME;
        snapshot_set_add(&out->ids, a, id);
        LIST_ADD(a, &out->times_us, time_us);
        previous = id;
    }
    return result;
}

status lake_prepare_expiry(bool *logged, lake *l, error *err) {
    const status result = lake_create_own_table(l, &EXPIRED_LOG, err);
    *logged = result == OK;
    return result == DENIED ? OK : result;
}

typedef struct expiry {
    const snapshot_set *runs;
    bool logged;
    arena *arena;
    int64_list *spared;
    size_t spared_before;
} expiry;

static status delete_run(lake *l, snapshot_run run, bool logged, error *err) {
    if (run.first > run.last)
        return OK;
    const sql_value first = sql_int(run.first), last = sql_int(run.last);
    TRY(sql_exec(l->db, "DELETE FROM ducklake_snapshot WHERE snapshot_id BETWEEN ? AND ?",
                 SQL_ARGS(first, last), err));
    if (!logged)
        return OK;
    return sql_exec(l->db,
                    "INSERT INTO dredge_expired (first_snapshot, last_snapshot, expired_at_us)"
                    " VALUES (?, ?, ?)",
                    SQL_ARGS(first, last, sql_int(clock_now_us())), err);
}

static status write_expiry(lake *l, arena *a, void *context, error *err) {
    const expiry *work = context;
    work->spared->count = work->spared_before;
    pin_list pins;
    TRY(lake_lock_pins(&pins, a, l, err));
    for (size_t i = 0; i < work->runs->count; i++) {
        snapshot_run rest = work->runs->items[i];
        for (size_t k = 0; k < pins.count; k++) {
            const int64_t pinned = pins.items[k].snapshot;
            if (pinned < rest.first || pinned > rest.last)
                continue;
            TRY(delete_run(l, (snapshot_run){rest.first, pinned - 1}, work->logged, err));
            LIST_ADD(work->arena, work->spared, pinned);
            rest.first = pinned + 1;
        }
        TRY(delete_run(l, rest, work->logged, err));
    }
    return OK;
}

status lake_expire_snapshots(int64_list *spared, arena *a, lake *l, const snapshot_set *runs,
                             bool logged, error *err) {
    expiry work = {runs, logged, a, spared, spared->count};
    return lake_write(l, write_expiry, &work, err);
}

typedef struct forgetting {
    snapshot_run runs[FORGET_BATCH_RANGES]; /* by first id */
    size_t count;
    int64_t cutoff_us;
} forgetting;

static status write_forgetting(lake *l, arena *a, void *context, error *err) {
    (void)a;
    const forgetting *work = context;
    for (size_t i = 0; i < work->count; i++) {
        const sql_value first = sql_int(work->runs[i].first), last = sql_int(work->runs[i].last);
        TRY(sql_exec(l->db,
                     "DELETE FROM ducklake_snapshot_changes WHERE snapshot_id BETWEEN ? AND ?"
                     " AND snapshot_id NOT IN (SELECT snapshot_id FROM ducklake_snapshot"
                     " WHERE snapshot_id BETWEEN ? AND ?)",
                     SQL_ARGS(first, last, first, last), err));
    }
    return sql_exec(
        l->db,
        "DELETE FROM dredge_expired WHERE first_snapshot BETWEEN ? AND ? AND expired_at_us <= ?",
        SQL_ARGS(sql_int(work->runs[0].first), sql_int(work->runs[work->count - 1].first),
                 sql_int(work->cutoff_us)),
        err);
}

static status forget_changes(lake *l, arena *a, int64_t cutoff_us, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT first_snapshot, last_snapshot FROM dredge_expired"
                  " WHERE expired_at_us <= ? ORDER BY first_snapshot",
                  SQL_ARGS(sql_int(cutoff_us)), err));
    for (;;) {
        forgetting work = {.cutoff_us = cutoff_us};
        int64_t snapshots = 0;
        while (work.count < FORGET_BATCH_RANGES && snapshots < FORGET_BATCH_SNAPSHOTS &&
               rows_next(rows)) {
            const snapshot_run run = {rows_int(rows, 0), rows_int(rows, 1)};
            work.runs[work.count++] = run;
            snapshots += run.last - run.first + 1;
        }
        if (work.count == 0)
            return OK;
        TRY(lake_write(l, write_forgetting, &work, err));
    }
}

status lake_forget_changes(lake *l, int64_t now_us, error *err) {
    bool exists;
    TRY(lake_find_own_table(&exists, l, &EXPIRED_LOG, err));
    SCRATCH(a);
    return exists ? forget_changes(l, a, now_us - DAY_US, err) : OK;
}
