/* Reads which snapshots exist, and answers whether any of them sees a row. */
#include "lake/snapshots.h"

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
