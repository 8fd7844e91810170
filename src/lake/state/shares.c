/* A map is text: the steps from each row id to the next, where "2*500" is 500 steps of 2. */
#include "lake/state/shares.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/transaction.h"
#include "lake/state/own_tables.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    SHARE_RECORD_VERSION = 1
};

static const own_table states_table = {
    "dredge_shares", "version BIGINT, target VARCHAR, refresh VARCHAR, fingerprint VARCHAR,"
                     " snapshot_id BIGINT, snapshot_us BIGINT"};
static const own_table maps_table = {
    "dredge_share_maps",
    "target VARCHAR, file_name VARCHAR, least_id BIGINT, most_id BIGINT, row_ids VARCHAR"};

status shares_prepare(const share_records *r, error *err) {
    TRY(lake_create_own_table(r->source, &states_table, err));
    TRY(lake_create_own_table(r->source, &maps_table, err));
    int64_t version;
    TRY(sql_query_int(&version, r->source->db,
                      "SELECT max(version) FROM dredge_shares WHERE target = ?",
                      SQL_ARGS(sql_text(r->target)), err));
    if (version > SHARE_RECORD_VERSION)
        return fail(err, UNSUPPORTED, "a newer dredge has published this share; upgrade dredge");
    return OK;
}

/* NONE if the snapshot is gone. */
static status read_time(int64_t *time_us, lake *l, int64_t snapshot, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT snapshot_time FROM ducklake_snapshot WHERE snapshot_id = ?",
                  SQL_ARGS(sql_int(snapshot)), err));
    if (!rows_next(rows) || !rows_text(rows, 0) || !time_parse(time_us, rows_text(rows, 0)))
        *time_us = NONE;
    return OK;
}

status shares_read_states(shared_states *out, arena *a, const share_records *r, const char *refresh,
                          error *err) {
    *out = (shared_states){0};
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, r->source->db,
                  "SELECT fingerprint, snapshot_id, snapshot_us FROM dredge_shares"
                  " WHERE target = ? AND refresh = ?",
                  SQL_ARGS(sql_text(r->target), sql_text(refresh)), err));
    while (rows_next(rows)) {
        int64_t time_us;
        TRY(read_time(&time_us, r->source, rows_int(rows, 1), err));
        if (time_us != NONE && time_us == rows_int(rows, 2))
            LIST_ADD(a, out,
                     (shared_state){arena_strdup(a, rows_text(rows, 0)), rows_int(rows, 1)});
    }
    return OK;
}

typedef struct record_change {
    const share_records *records;
    const char *refresh;
    const shared_states *states;
    const text_list *files;
} record_change;

static status write_states(lake *l, arena *a, void *context, error *err) {
    (void)a;
    const record_change *c = context;
    const sql_value target = sql_text(c->records->target), refresh = sql_text(c->refresh);
    TRY(sql_exec(l->db, "DELETE FROM dredge_shares WHERE target = ? AND refresh = ?",
                 SQL_ARGS(target, refresh), err));
    for (size_t i = 0; i < c->states->count; i++) {
        const shared_state *s = &c->states->items[i];
        int64_t time_us;
        TRY(read_time(&time_us, l, s->snapshot, err));
        TRY(sql_exec(l->db, "INSERT INTO dredge_shares VALUES (?, ?, ?, ?, ?, ?)",
                     SQL_ARGS(sql_int(SHARE_RECORD_VERSION), target, refresh,
                              sql_text(s->fingerprint), sql_int(s->snapshot), sql_int(time_us)),
                     err));
    }
    return OK;
}

status shares_write_states(const share_records *r, const char *refresh, const shared_states *states,
                           error *err) {
    return lake_write(r->source, write_states, &(record_change){r, refresh, states, NULL}, err);
}

static status write_map(lake *l, arena *a, void *row, error *err) {
    (void)a;
    return sql_exec(l->db, "INSERT INTO dredge_share_maps VALUES (?, ?, ?, ?, ?)",
                    *(const sql_args *)row, err);
}

status shares_write_map(const share_records *r, const char *file, const int64_list *row_ids,
                        error *err) {
    SCRATCH(a);
    buffer text = {.arena = a};
    const int64_t *ids = row_ids->items;
    int64_t least = INT64_MAX, most = 0;
    for (size_t i = 0, end; i < row_ids->count; i = end) {
        const int64_t step = ids[i] - (i ? ids[i - 1] : 0);
        for (end = i + 1; end < row_ids->count && ids[end] - ids[end - 1] == step;)
            end++;
        buffer_printf(&text, "%s%" PRId64, i ? " " : "", step);
        if (end > i + 1)
            buffer_printf(&text, "*%zu", end - i);
        least = MIN(least, MIN(ids[i], ids[end - 1]));
        most = MAX(most, MAX(ids[i], ids[end - 1]));
    }
    return lake_write(r->source, write_map,
                      &SQL_ARGS(sql_text(r->target), sql_text(file), sql_int(least), sql_int(most),
                                sql_text(text.data)),
                      err);
}

static bool parse_map(int64_list *out, arena *a, const char *text, int64_t rows) {
    int64_t id = 0;
    for (char *end; *text; text = end) {
        const int64_t step = strtoll(text, &end, 10);
        int64_t steps = *end == '*' ? strtoll(end + 1, &end, 10) : 1;
        if (end == text || steps > rows - (int64_t)out->count)
            return false;
        for (; steps > 0; steps--) {
            if (__builtin_add_overflow(id, step, &id) || id < 0)
                return false;
            LIST_ADD(a, out, id);
        }
    }
    return (int64_t)out->count == rows;
}

status shares_read_map(int64_list *out, arena *a, const share_records *r, const char *file,
                       int64_t rows, error *err) {
    *out = (int64_list){0};
    SCRATCH(work);
    sql_rows *found;
    TRY(sql_query(&found, work, r->source->db,
                  "SELECT row_ids FROM dredge_share_maps WHERE target = ? AND file_name = ?",
                  SQL_ARGS(sql_text(r->target), sql_text(file)), err));
    if (!rows_next(found) || !rows_text(found, 0) || !parse_map(out, a, rows_text(found, 0), rows))
        return fail(err, CORRUPT, "the source's map of %s is missing or damaged", file);
    return OK;
}

status shares_find_files(text_list *out, arena *a, const share_records *r,
                         const int64_list *row_ids, error *err) {
    *out = (text_list){0};
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, r->source->db,
                  "SELECT file_name, least_id, most_id FROM dredge_share_maps WHERE target = ?",
                  SQL_ARGS(sql_text(r->target)), err));
    while (rows_next(rows)) {
        const int64_t least = rows_int(rows, 1);
        const size_t at = LIST_LOWER_BOUND(row_ids, &least, compare_int64);
        if (rows_text(rows, 0) && at < row_ids->count && row_ids->items[at] <= rows_int(rows, 2))
            LIST_ADD(a, out, arena_strdup(a, rows_text(rows, 0)));
    }
    LIST_SORT(out, compare_text);
    return OK;
}

static status keep_only(lake *l, arena *a, void *context, error *err) {
    const record_change *c = context;
    const sql_value target = sql_text(c->records->target);
    TRY(sql_exec(l->db, "DELETE FROM dredge_shares WHERE target = ? AND refresh <> ?",
                 SQL_ARGS(target, sql_text(c->refresh)), err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, "SELECT file_name FROM dredge_share_maps WHERE target = ?",
                  SQL_ARGS(target), err));
    buffer gone = {.arena = a};
    while (rows_next(rows)) {
        if (!rows_text(rows, 0) || text_list_has(c->files, rows_text(rows, 0)))
            continue;
        buffer_separate(&gone, ", ");
        buffer_add(&gone, sql_quote_text(a, rows_text(rows, 0)));
    }
    if (!gone.bytes)
        return OK;
    return sql_exec(
        l->db,
        arena_printf(a, "DELETE FROM dredge_share_maps WHERE target = ? AND file_name IN (%s)",
                     gone.data),
        SQL_ARGS(target), err);
}

status shares_keep_only(const share_records *r, const char *refresh, const text_list *files,
                        error *err) {
    return lake_write(r->source, keep_only, &(record_change){r, refresh, NULL, files}, err);
}
