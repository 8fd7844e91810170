/* The table `dredge_copy`, which has one row. */
#include "lake/state/origin.h"

#include "base/clock.h"
#include "lake/catalog/transaction.h"
#include "lake/state/own_tables.h"

#include <inttypes.h>

enum {
    ORIGIN_VERSION = 1
};

static const own_table ORIGIN = {
    "dredge_copy", "version BIGINT, source_data_path VARCHAR, data_path VARCHAR,"
                   " snapshot_id BIGINT, snapshot_us BIGINT, files BIGINT, copied_at_us BIGINT"};

status lake_read_origin(lake_origin *out, arena *a, lake *l, error *err) {
    *out = (lake_origin){0};
    bool exists;
    TRY(lake_find_own_table(&exists, l, &ORIGIN, err));
    if (!exists)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT version, source_data_path, coalesce(data_path, ''), snapshot_id,"
                  " snapshot_us, files, copied_at_us FROM dredge_copy",
                  SQL_NO_ARGS, err));
    if (!rows_next(rows))
        return OK;
    if (rows_int(rows, 0) != ORIGIN_VERSION)
        return fail(err, UNSUPPORTED,
                    "%s is a copy of format %" PRId64 ", and this dredge knows only %d; upgrade it",
                    l->label, rows_int(rows, 0), ORIGIN_VERSION);
    *out = (lake_origin){.source_data_path = arena_strdup(a, rows_text(rows, 1)),
                         .data_path = arena_strdup(a, rows_text(rows, 2)),
                         .snapshot = rows_int(rows, 3),
                         .snapshot_us = rows_int(rows, 4),
                         .files = rows_int(rows, 5),
                         .copied_us = rows_int(rows, 6)};
    return OK;
}

static status write_origin(lake *l, arena *a, void *context, error *err) {
    (void)a;
    const lake_origin *o = context;
    TRY(sql_exec(l->db, "DELETE FROM dredge_copy", SQL_NO_ARGS, err));
    return sql_exec(l->db,
                    "INSERT INTO dredge_copy (version, source_data_path, data_path, snapshot_id,"
                    " snapshot_us, files, copied_at_us) VALUES (?, ?, ?, ?, ?, ?, ?)",
                    SQL_ARGS(sql_int(ORIGIN_VERSION), sql_text(o->source_data_path),
                             sql_text(o->data_path), sql_int(o->snapshot), sql_int(o->snapshot_us),
                             sql_int(o->files), sql_int(o->copied_us)),
                    err);
}

status lake_write_origin(lake *l, const lake_origin *origin, error *err) {
    TRY(lake_create_own_table(l, &ORIGIN, err));
    lake_origin context = *origin;
    return lake_write(l, write_origin, &context, err);
}

status lake_read_snapshot_time(int64_t *time_us, lake *l, int64_t snapshot, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT snapshot_time FROM ducklake_snapshot WHERE snapshot_id = ?",
                  SQL_ARGS(sql_int(snapshot)), err));
    if (!rows_next(rows))
        return fail(err, NOT_FOUND, "%s has no snapshot %" PRId64, l->label, snapshot);
    if (!rows_text(rows, 0) || !time_parse(time_us, rows_text(rows, 0)))
        *time_us = 0;
    return OK;
}
