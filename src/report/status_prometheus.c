/* A status in Prometheus's text format, which wants all samples of a metric in one group. */
#include "report/status_report.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/status_words.h"

#include <inttypes.h>

/* Where the next sample belongs. */
typedef struct cursor {
    buffer *out;
    const struct metric *metric;
    const lake_status *lake;
    const table_status *table; /* NULL in a metric of the lake */
} cursor;

typedef struct metric {
    const char *name, *help;
    void (*write)(const cursor *at);
    size_t field; /* in the lake's or the table's status, for write_field */
} metric;

void prometheus_label(buffer *out, char before, const char *key, const char *value) {
    buffer_printf(out, "%c%s=\"", before, key);
    for (const char *at = utf8_repair(out->arena, value); *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, (uint8_t)(*at == '\n' ? 'n' : *at));
    }
    buffer_add_byte(out, '"');
}

/* `key` is NULL, or names one more label. */
static void add_sample(const cursor *at, const char *key, const char *label, int64_t value) {
    if (value == NONE)
        return;
    buffer_printf(at->out, "dredge_%s", at->metric->name);
    prometheus_label(at->out, '{', "lake", at->lake->label);
    if (at->table)
        prometheus_label(at->out, ',', "table", at->table->name);
    if (key)
        prometheus_label(at->out, ',', key, label);
    buffer_printf(at->out, "} %" PRId64 "\n", value);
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

static void write_time(const cursor *at) {
    add_sample(at, NULL, NULL, at->lake->taken_us / SECOND_US);
}

static void write_windows(const cursor *at) {
    for (size_t i = 0; i < COUNT_OF(at->lake->windows); i++) {
        const window_cost *w = &at->lake->windows[i];
        add_sample(at, "window_seconds",
                   arena_printf(at->out->arena, "%" PRId64, w->window_us / SECOND_US),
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

#define OF_LAKE(field, help)                                                                       \
    { "lake_" #field, help, write_field, offsetof(lake_status, field) }
#define OF_TABLE(field, help)                                                                      \
    { "table_" #field, help, write_field, offsetof(table_status, field) }

/* clang-format off */
static const metric lake_metrics[] = {
    {"lake_bytes", "Stored bytes, by state.", write_bytes, 0},
    {"lake_files", "Stored files, by state.", write_files, 0},
    OF_LAKE(snapshots, "Snapshots in the catalog."),
    OF_LAKE(inlined_rows, "Rows held in the catalog."),
    OF_LAKE(inlined_deletes, "Deletes held in the catalog."),
    OF_LAKE(catalog_bytes, "Size of the catalog."),
    OF_LAKE(growth_bytes_per_day, "Bytes added a day."),
    OF_LAKE(free_bytes, "Free space on the disk of the data path."),
    OF_LAKE(days_until_full, "Days that the free space lasts."),
    {"window_freed_bytes", "Bytes that an expiry window would free.", write_windows, 0},
    {"pin_held_bytes", "Bytes that only this pin keeps.", write_pins, 0},
    {"status_timestamp_seconds", "When these figures were taken.", write_time, 0},
};

static const metric table_metrics[] = {
    {"table_bytes", "Stored bytes, by state.", write_bytes, 0},
    {"table_files", "Stored files, by state.", write_files, 0},
    OF_TABLE(rows, "Rows in live data files, deleted or not."),
    OF_TABLE(deleted_rows, "Deleted rows in live data files."),
    OF_TABLE(inlined_rows, "Rows held in the catalog."),
    OF_TABLE(growth_bytes_per_day, "Bytes added a day."),
    OF_TABLE(median_file_bytes, "Median size of a live data file."),
    OF_TABLE(mergeable_files, "Files that maintenance would merge."),
    OF_TABLE(files_to_rewrite, "Files that maintenance would rewrite."),
    OF_TABLE(tiny_row_group_files, "Files with tiny row groups."),
    {"table_needs_maintenance", "1 if the table needs maintenance.", write_need, 0},
};
/* clang-format on */

static void add_metric(buffer *out, const metric *m, bool of_tables, const lake_status *lakes,
                       size_t count) {
    buffer_printf(out, "# HELP dredge_%s %s\n# TYPE dredge_%s gauge\n", m->name, m->help, m->name);
    for (size_t i = 0; i < count; i++) {
        const lake_status *s = &lakes[i];
        if (!of_tables)
            m->write(&(cursor){out, m, s, NULL});
        for (size_t t = 0; of_tables && t < s->tables.count; t++)
            m->write(&(cursor){out, m, s, &s->tables.items[t]});
    }
}

const char *status_prometheus(arena *a, const lake_status *lakes, size_t count) {
    buffer out = {.arena = a};
    for (size_t i = 0; i < COUNT_OF(lake_metrics); i++)
        add_metric(&out, &lake_metrics[i], false, lakes, count);
    for (size_t i = 0; i < COUNT_OF(table_metrics); i++)
        add_metric(&out, &table_metrics[i], true, lakes, count);
    return buffer_text(&out);
}
