/* A status as one page. */
#include "report/status/views.h"

#include "base/clock.h"
#include "base/units.h"
#include "report/html.h"
#include "report/log_report.h"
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
    html_element(page, "div", "faint",
                 arena_printf(a, "Measured at %s", status_time(a, s->totals.taken_us)));
    if (s->missing_files > 0)
        html_element(page, "p", "alarm",
                     arena_printf(a, "Damaged: %s.", status_missing_words(a, s)));
    if (s->hold.reason)
        html_element(page, "p", "alarm", lake_describe_hold(a, &s->hold));
    buffer_add(page, "<div class=\"figures\">\n");
    html_figure(page, status_size(a, s->total_bytes), "stored");
    html_figure(page, status_size(a, s->stored.live.bytes), "live data");
    html_figure(page, status_size(a, s->totals.growth_bytes_per_day), "growth a day");
    html_figure(page, arena_printf(a, "%zu of %zu", status_needy_tables(s), s->tables.count),
                "tables need attention");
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
    if (s->data_path_bytes != NONE)
        html_element(page, "p", NULL, status_data_path_words(a, s));
    html_element(page, "p", NULL, status_catalog_words(a, s));
    html_end_section(page);
}

static void add_number(buffer *page, int64_t value, const char *text) {
    buffer_printf(page, "<td data-key=\"%" PRId64 "\"%s>", value,
                  value > 0 ? "" : " class=\"faint\"");
    html_text(page, text);
    buffer_add(page, "</td>");
}

/* Ends the row. */
static void add_account(buffer *page, const byte_account *account) {
    arena *a = page->arena;
    add_number(page, account_bytes(account), status_size(a, account_bytes(account)));
    for (size_t state = 0; state < BYTE_STATES; state++) {
        const int64_t bytes = account_part(account, state).bytes;
        add_number(page, bytes, status_size(a, bytes));
    }
    add_number(page, account->live.files, format_count(a, account->live.files));
    buffer_add(page, "</tr>\n");
}

static void add_table(buffer *page, const table_status *t, size_t rank, int64_t full) {
    arena *a = page->arena;
    buffer_add(page, "<tr><th scope=\"row\" data-key=\"");
    html_text(page, t->label);
    buffer_add(page, "\" title=\"");
    html_text(page, status_table_words(a, t));
    buffer_add(page, "\">");
    html_element(page, "span", "name", status_table_name(a, t));
    html_part parts[BYTE_STATES];
    account_parts(parts, a, &t->stored);
    html_bar(page, parts, BYTE_STATES, full);
    buffer_printf(page, "</th><td class=\"notes\" data-key=\"-%zu\">", rank);
    const char *slowness = status_slowness_words(a, t);
    if (slowness)
        html_element(page, "div", table_needs_attention(t) ? "warn" : "faint", slowness);
    if (t->pattern != INGEST_UNKNOWN)
        html_element(page, "div", "faint", ingest_pattern_name(t->pattern));
    buffer_add(page, "</td>");
    add_account(page, &t->stored);
}

static void add_sum(buffer *page, const char *name, const byte_account *account) {
    buffer_printf(page, "<tr><th scope=\"row\">%s</th><td></td>", name);
    add_account(page, account);
}

static void add_tables(buffer *page, const lake_status *s) {
    if (!s->tables.count)
        return;
    const char *columns[BYTE_STATES + 4] = {"Table", "Attention", "Stored"};
    for (size_t state = 0; state < BYTE_STATES; state++)
        columns[3 + state] = byte_states[state].label;
    columns[3 + BYTE_STATES] = "Live files";
    html_begin_section(page, "Tables");
    html_begin_table(page, "tables", "Find a table", columns, COUNT_OF(columns));
    const int64_t full = status_largest_row(s);
    for (size_t i = 0; i < s->tables.count; i++)
        add_table(page, &s->tables.items[i], i, full);
    buffer_add(page, "</tbody><tfoot>\n");
    if (account_has_files(&s->no_table))
        add_sum(page, NO_TABLE_LABEL, &s->no_table);
    add_sum(page, "Whole lake", &s->stored);
    buffer_add(page, "</tfoot></table></div>\n");
    html_end_section(page);
}

/* A line of a list, with a remark at its right. */
static void add_entry(buffer *page, const char *text, const char *remark) {
    buffer_add(page, "<div class=\"entry\">");
    html_element(page, "span", NULL, text);
    html_element(page, "span", "faint", remark);
    buffer_add(page, "</div>\n");
}

static void add_backups(buffer *page, const lake_status *s) {
    html_begin_section(page, "Backups");
    html_element(page, "p", NULL, status_backup_words(page->arena, s));
    const char *drill = status_drill_words(page->arena, s);
    if (drill)
        html_element(page, "p", s->backups.drill.passed ? NULL : "warn", drill);
    html_end_section(page);
}

static void add_policy(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    html_begin_section(page, "Policy");
    for (size_t i = 0; i < s->policy.count; i++) {
        const rule_status *r = &s->policy.items[i];
        fold_before(page, i, s->policy.count);
        add_entry(page,
                  arena_printf(a, "%s: %s%s%s", r->key, r->value, r->table ? " for " : "",
                               r->table ? r->table : ""),
                  status_source_words(a, r));
    }
    end_fold(page, s->policy.count);
    html_end_section(page);
}

static void add_logs(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    html_begin_section(page, "Recent commits");
    for (size_t i = 0; i < s->commits.count; i++) {
        const lake_commit *commit = &s->commits.items[i];
        add_entry(page,
                  arena_printf(a, "%" PRId64 ": %s", commit->id, log_commit_summary(a, commit)),
                  status_time(a, commit->time_us));
    }
    if (s->runs.count)
        html_element(page, "h3", NULL, "Recent maintenance");
    for (size_t i = 0; i < s->runs.count; i++)
        add_entry(page, status_run_words(a, &s->runs.items[i]),
                  status_time(a, s->runs.items[i].started_us));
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

static void add_forecasts(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    html_begin_section(page, "Forecasts");
    const text_list lines = status_forecasts(a, s);
    for (size_t i = 0; i < lines.count; i++)
        html_element(page, "p", NULL, lines.items[i]);
    html_element(page, "h3", NULL, "What an expiry window would free");
    html_part windows[COUNT_OF(s->windows)];
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        const window_cost *w = &s->windows[i];
        windows[i] = (html_part){arena_printf(a, "%s (%s)", format_duration(a, w->window_us),
                                              format_noun(a, w->snapshots_expired, "snapshot")),
                                 status_size(a, w->freed_bytes), w->freed_bytes, HISTORY_COLOUR};
    }
    html_bar_chart(page, windows, COUNT_OF(windows), s->stored.history.bytes);
    html_end_section(page);
}

static void add_pins(buffer *page, const lake_status *s) {
    arena *a = page->arena;
    if (!s->pins.count)
        return;
    html_part *pins = NEW_ARRAY(a, html_part, s->pins.count);
    for (size_t i = 0; i < s->pins.count; i++) {
        const pin_cost *pin = &s->pins.items[i];
        pins[i] = (html_part){arena_printf(a, "%s, snapshot %" PRId64, pin->name, pin->snapshot),
                              status_size(a, pin->held_bytes), pin->held_bytes, HISTORY_COLOUR};
    }
    html_begin_section(page, "What each pin holds");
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
        const recommendation *r = &s->advice.items[i];
        html_element(page, "h3", NULL, status_advice_words(page->arena, r));
        html_element(page, "div", "faint", r->evidence);
        if (!r->command)
            html_element(page, "div", "faint", status_applying_words(page->arena, r));
        if (r->command || r->sql)
            html_element(page, "pre", "command", r->command ? r->command : r->sql);
    }
    end_fold(page, s->advice.count);
    if (s->advice_yaml) {
        html_element(page, "h3", NULL,
                     "To paste into dredge.yaml, for the same advice in a project");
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
    add_file_sizes(page, s);
    add_backups(page, s);
    add_policy(page, s);
    add_logs(page, s);
    buffer_add(page, "</div>\n");
    add_pins(page, s);
    add_forecasts(page, s);
    add_advice(page, s);
}

const char *status_html(arena *a, const lake_status *s) {
    buffer page = {.arena = a};
    html_begin_page_with_tables(&page, arena_printf(a, "Status of %s", s->label));
    html_element(&page, "h1", NULL, "Lake status");
    status_html_body(&page, s);
    html_end_page(&page);
    return buffer_text(&page);
}
