/* A status as one page. */
#include "report/status/views.h"

#include "base/clock.h"
#include "base/units.h"
#include "report/html.h"
#include "report/progress.h"
#include "report/status/words.h"

#include <inttypes.h>
#include <string.h>

enum {
    CHART_DAYS = 30,
    OPEN_ITEMS = 12, /* of a list; the rest is folded away */
    HISTORY_COLOUR = 1,
};

static void fold_before(buffer *page, size_t index, size_t count) {
    if (index == OPEN_ITEMS)
        buffer_printf(page, "<details><summary>%zu more</summary>\n", count - index);
}

static void end_fold(buffer *page, size_t count) {
    if (count > OPEN_ITEMS)
        buffer_add(page, "</details>\n");
}

static void account_parts(html_part parts[BYTE_STATES], arena *a, const byte_account *account) {
    for (size_t state = 0; state < BYTE_STATES; state++) {
        const int64_t bytes = account_part(account, state).bytes;
        parts[state] =
            (html_part){byte_states[state].label, status_size(a, bytes), bytes, (int)state};
    }
}

static void add_summary(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    html_element(page, "div", NULL, s->label);
    if (s->hold.reason)
        html_element(page, "p", NULL, lake_describe_hold(page->arena, &s->hold));
    html_element(page, "div", "faint",
                 arena_printf(a, "%.16s UTC", time_format_sql(a, s->totals.taken_us)));
    size_t needy = 0;
    for (size_t i = 0; i < s->tables.count; i++)
        needy += s->tables.items[i].needs_maintenance;
    buffer_add(page, "<div class=\"figures\">\n");
    html_figure(page, status_size(a, s->total_bytes), "stored");
    html_figure(page, status_size(a, s->stored.live.bytes), "live data");
    html_figure(page, status_size(a, s->totals.growth_bytes_per_day), "growth a day");
    html_figure(page, arena_printf(a, "%zu of %zu", needy, s->tables.count), "tables to maintain");
    buffer_add(page, "</div>\n");
}

static void add_storage(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    html_part parts[BYTE_STATES];
    account_parts(parts, a, &s->stored);
    html_begin_section(page, "Where the bytes are");
    buffer_add(page, "<div class=\"tall\">");
    html_bar(page, parts, BYTE_STATES, s->total_bytes);
    buffer_add(page, "</div>\n<div class=\"legend\">\n");
    for (size_t state = 0; state < BYTE_STATES; state++) {
        const int64_t files = account_part(&s->stored, state).files;
        buffer_printf(page, "<div><i class=\"key c%zu\"></i>%s ", state, parts[state].label);
        html_element(page, "b", NULL, parts[state].amount);
        html_element(page, "p", "faint", byte_states[state].meaning);
        if (files != NONE)
            html_element(page, "p", "faint", format_noun(a, files, "file"));
        buffer_add(page, "</div>\n");
    }
    buffer_add(page, "</div>\n");
    html_element(page, "p", NULL, status_catalog_words(a, s));
    html_end_section(page);
}

static void add_tables(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    if (!s->tables.count)
        return;
    html_begin_section(page, "Tables");
    const int64_t full = account_bytes(&s->tables.items[0].stored);
    for (size_t i = 0; i < s->tables.count; i++) {
        const table_status *t = &s->tables.items[i];
        html_part parts[BYTE_STATES];
        account_parts(parts, a, &t->stored);
        fold_before(page, i, s->tables.count);
        html_bar_row(page, status_table_name(a, t), status_size(a, account_bytes(&t->stored)),
                     parts, BYTE_STATES, full);
        html_element(page, "div", "faint", status_table_words(a, t));
        const char *slowness = status_slowness_words(a, t);
        if (slowness)
            html_element(page, "div", t->needs_maintenance ? "warn" : "faint", slowness);
    }
    end_fold(page, s->tables.count);
    html_end_section(page);
}

static html_part day_part(arena *a, const lake_status *s, int64_t day) {
    int64_t bytes = 0;
    for (size_t i = 0; i < s->days.count; i++)
        if (s->days.items[i].day_us / DAY_US == day)
            bytes = s->days.items[i].added_bytes;
    char *date = time_format_iso(a, day * DAY_US);
    date[strcspn(date, "T")] = '\0';
    return (html_part){date, status_size(a, bytes), bytes, 0};
}

static void add_growth(buffer *page, const lake_status *s) {
    html_part days[CHART_DAYS];
    for (int i = 0; i < CHART_DAYS; i++)
        days[i] = day_part(page->arena, s, s->totals.taken_us / DAY_US - (CHART_DAYS - 1 - i));
    html_begin_section(page, "Bytes added each day");
    html_column_chart(page, days, CHART_DAYS);
    html_element(page, "p", NULL, status_growth_words(page->arena, s));
    html_end_section(page);
}

static void add_retention(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    html_begin_section(page, "What an expiry window would free");
    html_part windows[COUNT_OF(s->windows)];
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        const window_cost *w = &s->windows[i];
        windows[i] = (html_part){arena_printf(a, "%s (%s)", format_duration(a, w->window_us),
                                              format_noun(a, w->snapshots_expired, "snapshot")),
                                 status_size(a, w->freed_bytes), w->freed_bytes, HISTORY_COLOUR};
    }
    html_bar_chart(page, windows, COUNT_OF(windows), s->stored.history.bytes);
    html_element(page, "p", NULL, status_window_words(a, s));
    html_part *pins = NEW_ARRAY(a, html_part, s->pins.count);
    for (size_t i = 0; i < s->pins.count; i++) {
        const pin_cost *pin = &s->pins.items[i];
        pins[i] = (html_part){arena_printf(a, "%s, snapshot %" PRId64, pin->name, pin->snapshot),
                              status_size(a, pin->held_bytes), pin->held_bytes, HISTORY_COLOUR};
    }
    if (s->pins.count)
        html_element(page, "h3", NULL, "What each pin holds");
    html_bar_chart(page, pins, s->pins.count, s->stored.history.bytes);
    html_end_section(page);
}

static void add_file_sizes(buffer *page, const lake_status *s) {
    html_part classes[SIZE_CLASSES];
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        const int64_t files = status_files_in_class(s, i);
        classes[i] =
            (html_part){size_class_labels[i], format_noun(page->arena, files, "file"), files, 0};
    }
    html_begin_section(page, "Live data files by size");
    html_bar_chart(page, classes, SIZE_CLASSES, 0);
    html_end_section(page);
}

static void add_advice(buffer *page, const lake_status *s) {
    if (!s->advice.count)
        return;
    html_begin_section(page, "Advice");
    for (size_t i = 0; i < s->advice.count; i++) {
        fold_before(page, i, s->advice.count);
        html_element(page, "h3", NULL, status_advice_words(page->arena, &s->advice.items[i]));
        html_element(page, "div", "faint", s->advice.items[i].evidence);
    }
    end_fold(page, s->advice.count);
    if (s->advice_yaml) {
        html_element(page, "h3", NULL, "To paste into dredge.yaml");
        buffer_add(page, "<pre tabindex=\"0\">");
        for (char *rest = arena_strdup(page->arena, s->advice_yaml); rest && *rest;) {
            html_text(page, strsep(&rest, "\n"));
            buffer_add(page, "\n");
        }
        buffer_add(page, "</pre>\n");
    }
    html_end_section(page);
}

void status_html_body(buffer *page, const lake_status *s) {
    add_summary(page, s);
    add_storage(page, s);
    add_tables(page, s);
    add_growth(page, s);
    buffer_add(page, "<div class=\"pair\">\n");
    add_retention(page, s);
    add_file_sizes(page, s);
    buffer_add(page, "</div>\n");
    add_advice(page, s);
}

const char *status_html(arena *a, const lake_status *s) {
    buffer page = {.arena = a};
    html_begin_page(&page, arena_printf(a, "Status of %s", s->label));
    html_element(&page, "h1", NULL, "Lake status");
    status_html_body(&page, s);
    html_end_page(&page);
    return buffer_text(&page);
}
