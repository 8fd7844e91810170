/* The table of holds. One is in force while its row has no time of release. */
#include "lake/state/hold.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/transaction.h"
#include "lake/state/own_tables.h"

enum {
    MOST_REASON_CHARACTERS = 2000
};

static const own_table HOLD = {"dredge_hold",
                               "reason VARCHAR, placed_at_us BIGINT, released_at_us BIGINT"};

status lake_read_hold(lake_hold *out, arena *a, lake *l, error *err) {
    *out = (lake_hold){.placed_us = NONE, .released_us = NONE};
    bool exists;
    TRY(lake_find_own_table(&exists, l, &HOLD, err));
    if (!exists)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT coalesce(reason, ''), placed_at_us, released_at_us FROM dredge_hold"
                  " ORDER BY 2",
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        out->released_us = MAX(out->released_us, rows_int(rows, 2));
        if (rows_int(rows, 2) == NONE && !out->reason) {
            out->reason = arena_strdup(a, rows_text(rows, 0));
            out->placed_us = rows_int(rows, 1);
        }
    }
    return OK;
}

static status write_hold(lake *l, arena *a, void *context, error *err) {
    lake_hold earlier;
    TRY(lake_read_hold(&earlier, a, l, err));
    if (earlier.reason)
        return OK;
    return sql_exec(l->db, "INSERT INTO dredge_hold (reason, placed_at_us) VALUES (?, ?)",
                    SQL_ARGS(sql_text(context), sql_int(clock_now_us())), err);
}

status lake_place_hold(lake *l, const char *reason, error *err) {
    char *text = text_trim(l->arena, utf8_printable(l->arena, reason));
    if (utf8_length(text) > MOST_REASON_CHARACTERS)
        return fail(err, INVALID, "give the hold a reason of at most %d characters",
                    MOST_REASON_CHARACTERS);
    TRY(lake_create_own_table(l, &HOLD, err));
    return lake_write(l, write_hold, text, err);
}

static status write_release(lake *l, arena *a, void *context, error *err) {
    (void)context;
    lake_hold hold;
    TRY(lake_read_hold(&hold, a, l, err));
    if (!hold.reason)
        return OK;
    return sql_exec(l->db, "UPDATE dredge_hold SET released_at_us = ? WHERE released_at_us IS NULL",
                    SQL_ARGS(sql_int(clock_now_us())), err);
}

status lake_release_hold(lake *l, error *err) {
    return lake_write(l, write_release, NULL, err);
}

static status write_withdrawal(lake *l, arena *a, void *context, error *err) {
    (void)context;
    lake_hold hold;
    TRY(lake_read_hold(&hold, a, l, err));
    if (!hold.reason)
        return OK;
    return sql_exec(l->db, "DELETE FROM dredge_hold WHERE released_at_us IS NULL", SQL_NO_ARGS,
                    err);
}

status lake_withdraw_hold(lake *l, error *err) {
    return lake_write(l, write_withdrawal, NULL, err);
}

const char *lake_describe_hold(arena *a, const lake_hold *hold) {
    return arena_printf(a,
                        "Deletions are on hold since %s%s%s. Review them with `dredge queue LAKE "
                        "--orphans`, then end the hold with `dredge queue LAKE --release`",
                        time_format_iso(a, hold->placed_us), *hold->reason ? ": " : "",
                        hold->reason);
}
