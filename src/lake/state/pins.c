/* The table of pins. */
#include "lake/state/pins.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/transaction.h"
#include "lake/history/snapshots.h"
#include "lake/state/own_tables.h"

#include <inttypes.h>
#include <strings.h>

#define PINS_LOCK_KEY INT64_C(0x64726467706E7301) /* arbitrary, and the same in every release */

enum {
    MOST_NAME_CHARACTERS = 200
};

static const own_table PINS = {"dredge_pins",
                               "name VARCHAR, snapshot_id BIGINT, pinned_at_us BIGINT"};

status lake_read_pins(pin_list *out, arena *a, lake *l, error *err) {
    *out = (pin_list){0};
    bool exists;
    TRY(lake_find_own_table(&exists, l, &PINS, err));
    if (!exists)
        return OK;
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        "SELECT p.snapshot_id, coalesce(p.name, ''), p.pinned_at_us, s.snapshot_id"
        " FROM dredge_pins p LEFT JOIN ducklake_snapshot s ON s.snapshot_id = p.snapshot_id"
        " ORDER BY 1, 2",
        SQL_NO_ARGS, err));
    while (rows_next(rows))
        if (rows_int(rows, 0) != NONE)
            LIST_ADD(a, out,
                     (lake_pin){rows_int(rows, 0), arena_strdup(a, rows_text(rows, 1)),
                                rows_int(rows, 2), rows_int(rows, 3) == NONE});
    return OK;
}

status lake_lock_pins(pin_list *out, arena *a, lake *l, error *err) {
    /* A catalog in a file has one writer at a time anyway. */
    const char *turn = dialect_of(l->db)->turn_statement;
    if (turn)
        TRY(sql_exec(l->db, turn, SQL_ARGS(sql_int(PINS_LOCK_KEY)), err));
    return lake_read_pins(out, a, l, err);
}

/* If a pin has the name of `pin`, copies it there. */
static bool find_pin(lake_pin *pin, lake *l, const pin_list *pins) {
    for (size_t i = 0; i < pins->count; i++) {
        if (strcasecmp(pins->items[i].name, pin->name) == 0) {
            *pin = pins->items[i];
            pin->name = arena_strdup(l->arena, pin->name);
            return true;
        }
    }
    return false;
}

static status check_snapshot(lake *l, int64_t snapshot, error *err) {
    int64_t found;
    TRY(sql_query_int(&found, l->db,
                      "SELECT snapshot_id FROM ducklake_snapshot WHERE snapshot_id = ?",
                      SQL_ARGS(sql_int(snapshot)), err));
    if (found != NONE)
        return OK;
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    return fail(err, NOT_FOUND,
                "snapshot %" PRId64 " of %s %s, so it cannot be pinned; the newest is %" PRId64
                ", and the lake's snapshots() lists them all",
                snapshot, l->label, snapshot > head.snapshot ? "does not exist" : "has expired",
                head.snapshot);
}

static status write_pin(lake *l, arena *a, void *context, error *err) {
    lake_pin *pin = context, existing = *pin;
    pin_list pins;
    TRY(lake_lock_pins(&pins, a, l, err));
    TRY(check_snapshot(l, pin->snapshot, err));
    if (!find_pin(&existing, l, &pins))
        return sql_exec(
            l->db, "INSERT INTO dredge_pins (name, snapshot_id, pinned_at_us) VALUES (?, ?, ?)",
            SQL_ARGS(sql_text(pin->name), sql_int(pin->snapshot), sql_int(pin->pinned_us)), err);
    if (existing.snapshot != pin->snapshot)
        return fail(err, FAILED,
                    "\"%s\" already pins snapshot %" PRId64
                    "; choose another name, or `dredge unpin` it first",
                    existing.name, existing.snapshot);
    *pin = existing;
    return OK;
}

static status start_pin(lake_pin *out, lake *l, const char *name, error *err) {
    *out = (lake_pin){.name = text_trim(l->arena, name), .pinned_us = clock_now_us()};
    if (!*out->name || utf8_length(out->name) > MOST_NAME_CHARACTERS ||
        !text_equal(out->name, utf8_printable(l->arena, out->name)))
        return fail(err, INVALID, "give the pin a name of 1 to %d printable characters",
                    MOST_NAME_CHARACTERS);
    return OK;
}

status lake_add_pin(lake_pin *out, lake *l, const char *name, int64_t snapshot, error *err) {
    TRY(start_pin(out, l, name, err));
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    out->snapshot = snapshot == NONE ? head.snapshot : snapshot;
    TRY(check_snapshot(l, out->snapshot, err)); /* so that a refusal creates no table */
    TRY(lake_create_own_table(l, &PINS, err));
    return lake_write(l, write_pin, out, err);
}

static status delete_pin(lake *l, arena *a, void *context, error *err) {
    lake_pin *pin = context;
    pin_list pins;
    TRY(lake_lock_pins(&pins, a, l, err));
    if (!find_pin(pin, l, &pins))
        return fail(err, NOT_FOUND, "%s has no pin \"%s\"; `dredge pin LAKE` lists its pins",
                    l->label, pin->name);
    return sql_exec(l->db, "DELETE FROM dredge_pins WHERE name = ?", SQL_ARGS(sql_text(pin->name)),
                    err);
}

status lake_remove_pin(lake_pin *out, lake *l, const char *name, error *err) {
    TRY(start_pin(out, l, name, err));
    return lake_write(l, delete_pin, out, err);
}
