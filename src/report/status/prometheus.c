/* A status in Prometheus's text format. */
#include "report/status/views.h"

#include "base/clock.h"
#include "report/metrics.h"
#include "report/status/words.h"

#include <inttypes.h>

/* Where the next sample belongs. */
typedef struct cursor {
    metrics *out;
    const struct metric *metric;
    const lake_status *lake;
    const table_status *table; /* NULL in a metric of the lake */
} cursor;

typedef struct metric {
    const char *name, *help;
    void (*write)(const cursor *at);
    size_t field; /* in the lake's or the table's status, for write_field */
} metric;

/* `key` is NULL, or names one more label. */
static void add_sample(const cursor *at, const char *key, const char *label, int64_t value) {
    const char *lake = at->lake->label;
    const table_status *t = at->table;
    metric_add(
        at->out, (double)value,
        t ? METRIC_LABELS("lake", lake, "table", t->name_is_shared ? t->label : t->name, key, label)
          : METRIC_LABELS("lake", lake, key, label));
}

static void write_field(const cursor *at) {
    const char *base = at->table ? (const char *)at->table : (const char *)at->lake;
    add_sample(at, NULL, NULL, *(const int64_t *)(base + at->metric->field));
}

static const byte_account *account_at(const cursor *at) {
    return at->table ? &at->table->stored : &at->lake->stored;
}

static void write_bytes(const cursor *at) {
    for (size_t state = 0; state < BYTE_STATES; state++)
        add_sample(at, "state", byte_states[state].key, account_part(account_at(at), state).bytes);
}

static void write_files(const cursor *at) {
    for (size_t state = 0; state < BYTE_STATES; state++)
        add_sample(at, "state", byte_states[state].key, account_part(account_at(at), state).files);
}

static void write_windows(const cursor *at) {
    for (size_t i = 0; i < COUNT_OF(at->lake->windows); i++) {
        const window_cost *w = &at->lake->windows[i];
        add_sample(at, "window_seconds",
                   arena_printf(at->out->out->arena, "%" PRId64, w->window_us / SECOND_US),
                   w->freed_bytes);
    }
}

static void write_pins(const cursor *at) {
    for (size_t i = 0; i < at->lake->pins.count; i++)
        add_sample(at, "pin", at->lake->pins.items[i].name, at->lake->pins.items[i].held_bytes);
}

static void write_need(const cursor *at) {
    add_sample(at, NULL, NULL, at->table->needs_maintenance);
}

static void write_no_table(const cursor *at) {
    for (size_t state = 0; state < BYTE_STATES; state++)
        add_sample(at, "state", byte_states[state].key,
                   account_part(&at->lake->no_table, state).bytes);
}

static void add_age(const cursor *at, int64_t time_us) {
    if (time_us != NONE)
        add_sample(at, NULL, NULL, status_age_us(at->lake, time_us) / SECOND_US);
}

static void write_held(const cursor *at) {
    add_sample(at, NULL, NULL, at->lake->hold.reason != NULL);
}

static void write_hold_age(const cursor *at) {
    add_age(at, at->lake->hold.reason ? at->lake->hold.placed_us : NONE);
}

static void write_backup_age(const cursor *at) {
    add_age(at, at->lake->backups.taken_us);
}

static void write_drill_age(const cursor *at) {
    add_age(at, at->lake->backups.drill.ended_us);
}

static void write_drill_outcome(const cursor *at) {
    const drill_record *drill = &at->lake->backups.drill;
    add_sample(at, NULL, NULL, drill->ended_us == NONE ? NONE : drill->passed);
}

#define OF_LAKE(field, help)                                                                       \
    { "lake_" #field, help, write_field, offsetof(lake_status, field) }
#define OF_TABLE(field, help)                                                                      \
    { "table_" #field, help, write_field, offsetof(table_status, field) }

/* clang-format off */
static const metric lake_metrics[] = {
    {"lake_bytes", "Stored bytes, by state.", write_bytes, 0},
    {"lake_files", "Stored files, by state.", write_files, 0},
    {"lake_no_table_bytes", "Stored bytes that belong to no table, by state.", write_no_table, 0},
    OF_LAKE(missing_files, "Files that the catalog names and the storage lacks."),
    {"lake_held", "1 while a hold stops deletions.", write_held, 0},
    {"lake_hold_age_seconds", "Age of the hold.", write_hold_age, 0},
    {"lake_backup_age_seconds", "Age of the last complete backup.", write_backup_age, 0},
    {"lake_drill_age_seconds", "Age of the last drill.", write_drill_age, 0},
    {"lake_drill_passed", "1 if the last drill found no damage.", write_drill_outcome, 0},
    OF_LAKE(inlined_rows, "Rows held in the catalog."),
    OF_LAKE(inlined_deletes, "Deletes held in the catalog."),
    OF_LAKE(free_bytes, "Free space on the disk of the data path."),
    OF_LAKE(days_until_full, "Forecast: days that the free space lasts."),
    {"window_freed_bytes", "Forecast: bytes that an expiry window would free.", write_windows, 0},
    {"pin_held_bytes", "Bytes that only this pin keeps.", write_pins, 0},
};

static const metric table_metrics[] = {
    {"table_bytes", "Stored bytes, by state.", write_bytes, 0},
    {"table_files", "Stored files, by state.", write_files, 0},
    OF_TABLE(missing_files, "Files that the catalog names and the storage lacks."),
    OF_TABLE(rows, "Rows in live data files, deleted or not."),
    OF_TABLE(deleted_rows, "Deleted rows in live data files."),
    OF_TABLE(inlined_rows, "Rows held in the catalog."),
    OF_TABLE(growth_bytes_per_day, "Bytes added a day."),
    OF_TABLE(median_file_bytes, "Median size of a live data file."),
    OF_TABLE(mergeable_files, "Files that maintenance would merge."),
    OF_TABLE(files_to_rewrite, "Files that maintenance would rewrite."),
    OF_TABLE(overlapping_files, "Files of a sorted table that may share keys with another."),
    OF_TABLE(overlap_depth, "The most files of a partition that may hold one sort key."),
    OF_TABLE(misplaced_files, "Files that are not under the current partitioning."),
    OF_TABLE(tiny_row_group_files, "Files with tiny row groups."),
    {"table_needs_maintenance", "1 if the table needs maintenance.", write_need, 0},
};
/* clang-format on */

const char *status_prometheus(arena *a, const lake_status *s) {
    buffer text = {.arena = a};
    metrics out = {.out = &text};
    metrics_add_totals(&out, NAMES_OF_STATUS, &(named_totals){s->label, &s->totals}, 1);
    for (const metric *m = lake_metrics; m < lake_metrics + COUNT_OF(lake_metrics); m++) {
        metric_begin(&out, m->name, m->help);
        m->write(&(cursor){&out, m, s, NULL});
    }
    for (const metric *m = table_metrics; m < table_metrics + COUNT_OF(table_metrics); m++) {
        metric_begin(&out, m->name, m->help);
        for (size_t i = 0; i < s->tables.count; i++)
            m->write(&(cursor){&out, m, s, &s->tables.items[i]});
    }
    return buffer_text(&text);
}
