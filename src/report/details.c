/* A record is its numbers, then its strings, each with its NUL. An empty string stands for NULL. */
#include "report/details.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/history/snapshots.h"

#include <inttypes.h>
#include <string.h>

enum {
    RANGES_COLUMNS = 26 /* a line ends with the range that reaches this */
};

details details_open(arena *a) {
    return (details){.files = spool_open(a), .snapshots = spool_open(a), .record.arena = a};
}

static void put_text(buffer *record, const char *text) {
    buffer_add(record, text ? text : "");
    buffer_add_byte(record, 0);
}

static const char *take_text(const char **at) {
    const char *text = *at;
    *at += strlen(text) + 1;
    return text;
}

static status add_record(details *d, spool *list, error *err) {
    const status result = d->lost ? OK : spool_add(list, d->record.data, d->record.bytes, err);
    d->lost |= result != OK;
    buffer_clear(&d->record);
    return result;
}

status details_add_file(details *d, const file_event *event, error *err) {
    buffer_append(&d->record, &event->bytes, sizeof event->bytes);
    put_text(&d->record, event->action);
    put_text(&d->record, event->path);
    put_text(&d->record, event->table);
    return add_record(d, d->files, err);
}

status details_add_snapshot(details *d, const snapshot_event *event, error *err) {
    buffer_append(&d->record, &event->id, sizeof event->id);
    buffer_append(&d->record, &event->time_us, sizeof event->time_us);
    put_text(&d->record, event->kept_because);
    return add_record(d, d->snapshots, err);
}

static void rewind_lists(details *d) {
    error ignored; /* the output says that the lists are lost */
    d->lost = d->lost || spool_rewind(d->files, &ignored) != OK ||
              spool_rewind(d->snapshots, &ignored) != OK;
}

static bool next_file(file_event *event, details *d) {
    size_t bytes;
    const int64_t *numbers = d->lost ? NULL : spool_next(d->files, &bytes);
    if (!numbers)
        return false;
    const char *at = (const char *)(numbers + 1);
    event->bytes = numbers[0];
    event->action = take_text(&at);
    event->path = take_text(&at);
    event->table = *at ? at : NULL;
    return true;
}

static bool next_snapshot(snapshot_event *event, details *d) {
    size_t bytes;
    const int64_t *numbers = d->lost ? NULL : spool_next(d->snapshots, &bytes);
    if (!numbers)
        return false;
    const char *reason = (const char *)(numbers + 2);
    *event = (snapshot_event){numbers[0], numbers[1], *reason ? reason : NULL};
    return true;
}

static void print_line(console *c, arena *a, bool dry_run, const char *action, const char *thing,
                       const char *note) {
    console_result(c, STYLE_FAINT,
                   arena_printf(a, "    %s%-9s", dry_run ? "would be " : "", action), thing,
                   note ? arena_printf(a, " (%s)", note) : "");
}

void details_print(details *d, console *c, bool dry_run) {
    arena a = {0};
    rewind_lists(d);
    for (snapshot_event s; next_snapshot(&s, d); arena_free(&a))
        print_line(
            c, &a, dry_run, s.kept_because ? "kept" : "expired",
            arena_printf(&a, "snapshot %" PRId64 " of %s", s.id, time_format_iso(&a, s.time_us)),
            s.kept_because);
    for (file_event f; next_file(&f, d); arena_free(&a))
        print_line(c, &a, dry_run, f.action, f.path, f.bytes < 0 ? NULL : format_size(&a, f.bytes));
    if (d->lost)
        console_result(c, STYLE_WARNING, "    too little temporary space to name them all", "", "");
}

typedef struct kept_group {
    const char *reason;
    snapshot_set ids;
} kept_group;

static void print_group(console *c, arena *a, const kept_group *group) {
    const char *head =
        arena_printf(a, "  would keep, %-22s ", arena_printf(a, "%s:", group->reason));
    buffer ranges = {.arena = a};
    for (size_t i = 0; i < group->ids.count; i++) {
        const snapshot_run run = group->ids.items[i];
        buffer_separate(&ranges, ", ");
        buffer_printf(&ranges, "%" PRId64, run.first);
        if (run.last > run.first)
            buffer_printf(&ranges, "-%" PRId64, run.last);
        if (i + 1 == group->ids.count || ranges.bytes >= RANGES_COLUMNS) {
            console_result(c, STYLE_FAINT, head, buffer_text(&ranges), "");
            buffer_clear(&ranges);
        }
    }
}

void details_print_kept(details *d, console *c) {
    SCRATCH(a);
    LIST(kept_group) groups = {0};
    rewind_lists(d);
    for (snapshot_event s; next_snapshot(&s, d);) {
        if (!s.kept_because)
            continue;
        size_t at = 0;
        while (at < groups.count && !text_equal(groups.items[at].reason, s.kept_because))
            at++;
        if (at == groups.count)
            LIST_ADD(a, &groups, (kept_group){.reason = arena_strdup(a, s.kept_because)});
        snapshot_set_add(&groups.items[at].ids, a, s.id);
    }
    for (size_t i = 0; i < groups.count; i++)
        print_group(c, a, &groups.items[i]);
}

void details_write(details *d, json_stream *json) {
    arena a = {0};
    rewind_lists(d);
    json_stream_open(json, "snapshot_details", '[');
    for (snapshot_event s; next_snapshot(&s, d); arena_free(&a))
        json_stream_put(json, NULL,
                        json_pack("{sIssssso}", "id", (json_int_t)s.id, "time",
                                  time_format_iso(&a, s.time_us), "action",
                                  s.kept_because ? "kept" : "expired", "kept_because",
                                  json_text(s.kept_because)));
    json_stream_close(json, ']');
    json_stream_open(json, "file_details", '[');
    for (file_event f; next_file(&f, d);)
        json_stream_put(json, NULL,
                        json_pack("{sosososo}", "action", json_text(f.action), "table",
                                  json_text(f.table), "path", json_text(f.path), "bytes",
                                  json_count(f.bytes)));
    json_stream_close(json, ']');
    json_stream_put(json, "details_complete", json_boolean(!d->lost));
}
