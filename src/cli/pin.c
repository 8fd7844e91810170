/* dredge pin and dredge unpin */
#include "cli/command.h"

#include "base/clock.h"
#include "lake/state/pins.h"
#include "lake/state/released.h"

#include <inttypes.h>

typedef struct pin_settings {
    const char *name;
    int64_t snapshot;
} pin_settings;

static const option_spec pin_options[] = {
    {.name = "name",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     .positional = true,
     OWN_FIELD(pin_settings, name),
     .help = "What to call the pin. Without it, the pins are listed."},
    {.name = "snapshot",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(pin_settings, snapshot),
     .help = "The snapshot to keep. Default: the newest."},
    {0},
};

static const option_spec unpin_options[] = {
    {.name = "name",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     .positional = true,
     .required = true,
     OWN_FIELD(pin_settings, name),
     .help = "The pin to remove."},
    {0},
};

static json_t *describe_pin(arena *a, const lake_pin *pin) {
    return json_pack("{sosIsssb}", "name", json_text(pin->name), "snapshot",
                     (json_int_t)pin->snapshot, "pinned_at", time_format_iso(a, pin->pinned_us),
                     "lost", pin->lost);
}

static status list_pins(json_t *document, arena *a, lake *l, console *c, error *err) {
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    json_t *list = json_array();
    json_object_set_new(document, "pins", list);
    for (size_t i = 0; i < pins.count; i++) {
        const lake_pin *pin = &pins.items[i];
        json_array_append_new(list, describe_pin(a, pin));
        console_result(c, STYLE_STRONG, arena_printf(a, "%-24s ", pin->name),
                       arena_printf(a, "snapshot %-10" PRId64, pin->snapshot),
                       arena_printf(a, " pinned %s", time_format_iso(a, pin->pinned_us)));
        if (pin->lost)
            console_notice(
                c, NOTICE_PROBLEM, NULL,
                arena_printf(a,
                             "another program has expired snapshot %" PRId64
                             ", which \"%s\" pins; restore it from a backup, or unpin it",
                             pin->snapshot, pin->name));
    }
    if (pins.count == 0)
        console_result(c, STYLE_PLAIN, "No pins.", "", "");
    return OK;
}

static void show_change(json_t *document, arena *a, console *c, const char *verb,
                        const lake_pin *pin) {
    json_object_set_new(document, "pin", describe_pin(a, pin));
    console_result(c, STYLE_GOOD, verb,
                   arena_printf(a, " snapshot %" PRId64 " (%s).", pin->snapshot, pin->name), "");
}

static status tell_released(arena *a, lake *l, console *c, int64_t snapshot, error *err) {
    int64_list tables;
    TRY(lake_list_released_tables(&tables, a, l, snapshot, err));
    for (size_t i = 0; i < tables.count; i++) {
        const lake_table *table = lake_find_table(l, tables.items[i]);
        if (table)
            console_notice(c, NOTICE_PROBLEM, table->name,
                           arena_printf(a,
                                        "its files of snapshot %" PRId64
                                        " were released, so the pin keeps only the other tables; a "
                                        "backup may hold them",
                                        snapshot));
    }
    return OK;
}

static status answer_pin(json_t *document, arena *a, settings *s, console *c, error *err) {
    const pin_settings *own = s->own;
    const int64_t snapshot = settings_given(s, &own->snapshot) ? own->snapshot : NONE;
    if (!own->name && snapshot != NONE)
        return fail(err, INVALID, "a pin needs a name: dredge pin LAKE NAME --snapshot N");
    lake *l;
    TRY(policy_open_lake(&l, a, s, own->name ? LAKE_WRITE : LAKE_READ, err));
    if (!own->name)
        return list_pins(document, a, l, c, err);
    lake_pin pin;
    TRY(lake_add_pin(&pin, l, own->name, snapshot, err));
    show_change(document, a, c, "Pinned", &pin);
    return tell_released(a, l, c, pin.snapshot, err);
}

static status answer_unpin(json_t *document, arena *a, settings *s, console *c, error *err) {
    const pin_settings *own = s->own;
    lake *l;
    TRY(policy_open_lake(&l, a, s, LAKE_WRITE, err));
    lake_pin pin;
    TRY(lake_remove_pin(&pin, l, own->name, err));
    show_change(document, a, c, "Unpinned", &pin);
    return OK;
}

const command pin_command = {
    .name = "pin",
    .options = {{lake_options, pin_options, attach_options}, sizeof(pin_settings)},
    .summary = "Shield a snapshot from expiry, or list the pins",
    .description = "dredge keeps a pinned snapshot and its files until it is unpinned. DuckLake's\n"
                   "own CHECKPOINT and ducklake_expire_snapshots do not know of pins.\n",
    .closing = "Examples:\n"
               "  dredge pin lake.ducklake audit-2026 --snapshot 1200\n"
               "  dredge pin lake.ducklake\n",
    .answer = answer_pin,
};

const command unpin_command = {
    .name = "unpin",
    .options = {{lake_options, unpin_options, attach_options}, sizeof(pin_settings)},
    .summary = "Remove a pin",
    .description = "The next maintenance expires the snapshot, unless something else keeps it.\n",
    .closing = "Example:\n"
               "  dredge unpin lake.ducklake audit-2026\n",
    .answer = answer_unpin,
};
