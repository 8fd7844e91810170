/* A status for the terminal. Each state has a shade of its own, so bars need no colour. */
#include "report/status/views.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "report/log_report.h"
#include "report/progress.h"
#include "report/status/words.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    COLUMNS = 80,
    NAME_COLUMNS = 26,
    BAR_COLUMNS = 20,
    BRIEF_ITEMS = 10, /* of a list, without --verbose */
    BRIEF_COMMITS = 3,
};

typedef struct view {
    console *console;
    arena *arena;
    bool unicode, verbose;
} view;

static bool locale_is_utf8(void) {
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value)
            return strcasestr(value, "utf-8") || strcasestr(value, "utf8");
    }
    return false;
}

/* Of the character that starts with this byte. Those from U+3000 on are nearly all wide. */
static int byte_columns(char byte) {
    const uint8_t lead = (uint8_t)byte;
    return lead >= 0xE3 ? 2 : (lead & 0xC0) != 0x80;
}

/* How many bytes of the text fit; `used` gets their columns. */
static size_t fitting_bytes(int *used, const char *text, int columns) {
    size_t bytes = 0;
    for (*used = 0; text[bytes] && *used + byte_columns(text[bytes]) <= columns; bytes++)
        *used += byte_columns(text[bytes]);
    return bytes;
}

/* The text as the terminal will get it, so that it can be measured. */
static const char *showable(const view *v, const char *text) {
    text = utf8_printable(v->arena, text);
    if (v->unicode)
        return text;
    buffer plain = {.arena = v->arena};
    for (; *text; text++)
        buffer_printf(&plain, (uint8_t)*text < 0x80 ? "%c" : "\\x%02x", (uint8_t)*text);
    return buffer_text(&plain);
}

/* Starts each line with `margin`, which is ASCII and well short of a line. */
static void print_behind(const view *v, text_style style, const char *margin, const char *text) {
    for (text = showable(v, text); *text; text += strspn(text, " ")) {
        int used;
        size_t bytes = fitting_bytes(&used, text, COLUMNS - (int)strlen(margin));
        const char *space = text[bytes] ? text_find_last(text, ' ', bytes + 1) : NULL;
        if (space && space > text)
            bytes = (size_t)(space - text);
        console_result(v->console, style,
                       arena_printf(v->arena, "%s%.*s", margin, (int)bytes, text), "", "");
        text += bytes;
    }
}

static void print_wrapped(const view *v, text_style style, int indent, const char *text) {
    print_behind(v, style, arena_printf(v->arena, "%*s", indent, ""), text);
}

/* Only comments can be wrapped without changing what the YAML says. */
static void print_yaml_line(const view *v, const char *line) {
    const size_t indent = strspn(line, " ");
    if (indent < COLUMNS / 2 && text_starts_with(line + indent, "# "))
        print_behind(v, STYLE_FAINT, arena_strndup(v->arena, line, indent + 2), line + indent + 2);
    else
        console_result(v->console, STYLE_PLAIN, "", line, "");
}

static void print_gap(const view *v) {
    console_result(v->console, STYLE_PLAIN, "", "", "");
}

static void print_heading(const view *v, const char *text) {
    print_gap(v);
    print_wrapped(v, STYLE_STRONG, 0, text);
}

static const char *shade(const view *v, size_t state) {
    static const char *const blocks[BYTE_STATES] = {"█", "▒", "░", "×", "·"};
    static const char *const letters[BYTE_STATES] = {"#", "=", "-", "x", "."};
    return v->unicode ? blocks[state] : letters[state];
}

/* Stacks a value for each state. Anything above nothing shows. */
static const char *stacked_bar(const view *v, const int64_t values[BYTE_STATES], int64_t full) {
    buffer bar = {.arena = v->arena};
    int drawn = 0;
    double sum = 0;
    for (size_t state = 0; state < BYTE_STATES; state++) {
        if (values[state] <= 0)
            continue;
        sum += (double)values[state];
        const int end = (int)(BAR_COLUMNS * MIN(sum / (double)MAX(full, 1), 1) + 0.5);
        for (; drawn < MAX(end, 1); drawn++)
            buffer_add(&bar, shade(v, state));
    }
    buffer_printf(&bar, "%*s", BAR_COLUMNS - drawn, "");
    return buffer_text(&bar);
}

static const char *plain_bar(const view *v, size_t state, int64_t value, int64_t full) {
    int64_t values[BYTE_STATES] = {0};
    values[state] = value;
    return stacked_bar(v, values, full);
}

/* Leaves 18 columns for the note. A long name gets a line of its own, as any cut could make two
 * names alike. */
static void print_row(const view *v, const char *name, const char *amount, const char *bar,
                      const char *note) {
    name = showable(v, name);
    int used;
    if (name[fitting_bytes(&used, name, NAME_COLUMNS)]) {
        print_wrapped(v, STYLE_PLAIN, 2, name);
        name = "";
        used = 0;
    }
    char *row =
        arena_printf(v->arena, "  %s%*s %10s  %s ", name, NAME_COLUMNS - used, "", amount, bar);
    for (size_t end = strlen(row); !*note && end && row[end - 1] == ' '; end--)
        row[end - 1] = '\0';
    console_result(v->console, STYLE_PLAIN, "", row, note);
}

static size_t shown_of(const view *v, size_t count) {
    return v->verbose ? count : MIN(count, (size_t)BRIEF_ITEMS);
}

static void print_rest(const view *v, size_t count) {
    if (shown_of(v, count) < count)
        print_wrapped(v, STYLE_FAINT, 2,
                      arena_printf(v->arena, "and %zu more; -v shows all", count - BRIEF_ITEMS));
}

static void print_storage(const view *v, const lake_status *s) {
    arena *a = v->arena;
    print_wrapped(v, STYLE_STRONG, 0, s->label);
    if (s->missing_files > 0)
        print_wrapped(v, STYLE_BAD, 0, arena_printf(a, "Damaged: %s.", status_missing_words(a, s)));
    if (s->hold.reason)
        print_wrapped(v, STYLE_WARNING, 0, lake_describe_hold(a, &s->hold));
    print_heading(v,
                  arena_printf(a, "%s stored for %s of live data", status_size(a, s->total_bytes),
                               status_size(a, s->stored.live.bytes)));
    for (size_t state = 0; state < BYTE_STATES; state++) {
        const file_count part = account_part(&s->stored, state);
        print_row(v, arena_printf(a, "%s %s", shade(v, state), byte_states[state].label),
                  status_size(a, part.bytes), plain_bar(v, state, part.bytes, s->total_bytes),
                  part.files > 0 ? format_noun(a, part.files, "file") : "");
    }
    if (s->data_path_bytes != NONE)
        print_wrapped(v, STYLE_PLAIN, 2, status_data_path_words(a, s));
    print_wrapped(v, STYLE_PLAIN, 2, status_catalog_words(a, s));
    print_wrapped(v, STYLE_PLAIN, 2, status_growth_words(a, s));
}

static void add_account(int64_t values[BYTE_STATES], const byte_account *account) {
    for (size_t state = 0; state < BYTE_STATES; state++)
        values[state] += MAX(account_part(account, state).bytes, 0);
}

static void print_account(const view *v, const char *name, const byte_account *account,
                          int64_t full, const char *note) {
    int64_t values[BYTE_STATES] = {0};
    add_account(values, account);
    print_row(v, name, status_size(v->arena, account_bytes(account)), stacked_bar(v, values, full),
              note);
}

/* The rows add up to the total, also when some tables are left out. */
static void print_tables(const view *v, const lake_status *s) {
    arena *a = v->arena;
    if (!s->tables.count)
        return;
    const size_t needy = status_needy_tables(s), shown = shown_of(v, s->tables.count);
    print_heading(v, needy ? arena_printf(a, "Tables, first the %zu in need of attention", needy)
                           : "Tables");
    const int64_t full = status_largest_row(s);
    for (size_t i = 0; i < shown; i++) {
        const table_status *t = &s->tables.items[i];
        const char *pattern = t->pattern == INGEST_UNKNOWN ? "" : ingest_pattern_name(t->pattern);
        print_account(v, t->label, &t->stored, full, t->dropped ? "dropped" : pattern);
        if (v->verbose)
            print_wrapped(v, STYLE_FAINT, 4, status_table_words(a, t));
        const char *slowness = status_slowness_words(a, t);
        if (slowness)
            print_wrapped(v, table_needs_attention(t) ? STYLE_WARNING : STYLE_FAINT, 4, slowness);
    }
    int64_t rest_bytes = 0;
    for (size_t i = shown; i < s->tables.count; i++)
        rest_bytes += account_bytes(&s->tables.items[i].stored);
    if (shown < s->tables.count)
        print_row(v, arena_printf(a, "(%zu more)", s->tables.count - shown),
                  status_size(a, rest_bytes), "-v shows all", "");
    if (account_has_files(&s->no_table))
        print_account(v, NO_TABLE_LABEL, &s->no_table, full, "");
    print_row(v, "Total", status_size(a, s->total_bytes), "", "");
}

static void print_file_sizes(const view *v, const lake_status *s) {
    if (s->stored.live.files <= 0)
        return;
    print_heading(v, "Live data files by size");
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        const int64_t files = status_files_in_class(s, i);
        if (files)
            print_row(v, size_class_labels[i], format_count(v->arena, files),
                      plain_bar(v, 0, files, s->stored.live.files), "");
    }
}

static void print_forecasts(const view *v, const lake_status *s) {
    arena *a = v->arena;
    print_heading(v, "Forecasts");
    const text_list lines = status_forecasts(a, s);
    for (size_t i = 0; i < lines.count; i++)
        print_wrapped(v, STYLE_PLAIN, 2, lines.items[i]);
    print_wrapped(v, STYLE_PLAIN, 2, "What an expiry window would free:");
    for (size_t i = 0; i < COUNT_OF(s->windows); i++) {
        const window_cost *w = &s->windows[i];
        print_row(v, format_duration(a, w->window_us), status_size(a, w->freed_bytes),
                  plain_bar(v, 1, w->freed_bytes, s->stored.history.bytes),
                  w->snapshots_expired > 0 ? format_noun(a, w->snapshots_expired, "snapshot") : "");
    }
}

static void print_backups(const view *v, const lake_status *s) {
    print_heading(v, "Backups");
    print_wrapped(v, STYLE_PLAIN, 2, status_backup_words(v->arena, s));
    const char *drill = status_drill_words(v->arena, s);
    if (drill)
        print_wrapped(v, s->backups.drill.passed ? STYLE_PLAIN : STYLE_WARNING, 2, drill);
}

static void print_policy(const view *v, const lake_status *s) {
    arena *a = v->arena;
    print_heading(v, "Policy");
    size_t of_tables = 0;
    for (size_t i = 0; i < s->policy.count; i++) {
        const rule_status *r = &s->policy.items[i];
        of_tables += r->table != NULL;
        if (shown_of(v, of_tables) == of_tables)
            print_wrapped(v, STYLE_PLAIN, 2,
                          arena_printf(a, "%-25s %-11s %s%s%s", r->key, r->value,
                                       status_source_words(a, r), r->table ? ", for " : "",
                                       r->table ? r->table : ""));
    }
    print_rest(v, of_tables);
}

static void print_logs(const view *v, const lake_status *s) {
    arena *a = v->arena;
    print_heading(v, "Recent commits");
    for (size_t i = 0; i < s->commits.count && (v->verbose || i < BRIEF_COMMITS); i++) {
        const lake_commit *commit = &s->commits.items[i];
        print_wrapped(v, STYLE_PLAIN, 2,
                      arena_printf(a, "%s  %" PRId64 "  %s", status_time(a, commit->time_us),
                                   commit->id, log_commit_summary(a, commit)));
    }
    if (s->runs.count)
        print_heading(v, "Recent maintenance");
    for (size_t i = 0; i < s->runs.count && (v->verbose || i == 0); i++)
        print_wrapped(v, STYLE_PLAIN, 2,
                      arena_printf(a, "%s  %s", status_time(a, s->runs.items[i].started_us),
                                   status_run_words(a, &s->runs.items[i])));
}

static void print_pins(const view *v, const lake_status *s) {
    arena *a = v->arena;
    if (s->pins.count)
        print_heading(v, "What each pin holds");
    for (size_t i = 0; i < shown_of(v, s->pins.count); i++) {
        const pin_cost *pin = &s->pins.items[i];
        print_row(v, pin->name, status_size(a, pin->held_bytes),
                  plain_bar(v, 1, pin->held_bytes, s->stored.history.bytes),
                  arena_printf(a, "snapshot %" PRId64, pin->snapshot));
    }
    print_rest(v, s->pins.count);
}

static void print_advice(const view *v, const lake_status *s) {
    if (!s->advice.count)
        return;
    print_heading(v, "Advice");
    for (size_t i = 0; i < shown_of(v, s->advice.count); i++) {
        const recommendation *r = &s->advice.items[i];
        print_wrapped(v, STYLE_GOOD, 2, status_advice_words(v->arena, r));
        print_wrapped(v, STYLE_PLAIN, 4, r->evidence);
        if (!r->command)
            print_wrapped(v, STYLE_PLAIN, 4, status_applying_words(v->arena, r));
        if (r->command || r->sql) /* never wrapped, so that it can be copied */
            console_result(v->console, STYLE_PLAIN, "    ", r->command ? r->command : r->sql, "");
    }
    print_rest(v, s->advice.count);
    if (!s->advice_yaml)
        return;
    print_heading(v, "# To paste into dredge.yaml, for the same advice in a project");
    char *rest = arena_strdup(v->arena, s->advice_yaml);
    while (rest && *rest)
        print_yaml_line(v, strsep(&rest, "\n"));
}

void status_print(console *c, const lake_status *s) {
    SCRATCH(a);
    const view v = {c, a, locale_is_utf8(), console_config_of(c)->verbose};
    print_storage(&v, s);
    print_tables(&v, s);
    print_file_sizes(&v, s);
    print_pins(&v, s);
    print_backups(&v, s);
    print_policy(&v, s);
    print_logs(&v, s);
    print_forecasts(&v, s);
    print_advice(&v, s);
}
