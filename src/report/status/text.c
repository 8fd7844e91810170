/* A status for the terminal. Each state has a shade of its own, so bars need no colour. */
#include "report/status/views.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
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
        if (byte_columns(*text))
            buffer_add_byte(&plain, (uint8_t)*text < 0x80 ? (uint8_t)*text : '?');
    return buffer_text(&plain);
}

/* Pads a name to its column, or cuts out its middle: long names often differ only at the end. */
static const char *name_cell(const view *v, const char *name) {
    name = showable(v, name);
    int used;
    if (name[fitting_bytes(&used, name, NAME_COLUMNS)]) {
        const int head = (int)fitting_bytes(&used, name, NAME_COLUMNS / 2 - 2);
        const char *tail = name + head;
        while (!byte_columns(*tail) || tail[fitting_bytes(&used, tail, NAME_COLUMNS / 2)])
            tail++;
        name = arena_printf(v->arena, "%.*s..%s", head, name, tail);
        fitting_bytes(&used, name, NAME_COLUMNS);
    }
    return arena_printf(v->arena, "%s%*s", name, NAME_COLUMNS - used, "");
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

/* Leaves 18 columns for the note. */
static void print_row(const view *v, const char *name, const char *amount, const char *bar,
                      const char *note) {
    char *row = arena_printf(v->arena, "  %s %10s  %s ", name_cell(v, name), amount, bar);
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
    print_wrapped(v, STYLE_PLAIN, 2, status_catalog_words(a, s));
    print_wrapped(v, STYLE_PLAIN, 2, status_growth_words(a, s));
}

static void print_tables(const view *v, const lake_status *s) {
    if (!s->tables.count)
        return;
    print_heading(v, "Tables");
    const int64_t full = account_bytes(&s->tables.items[0].stored);
    for (size_t i = 0; i < shown_of(v, s->tables.count); i++) {
        const table_status *t = &s->tables.items[i];
        int64_t values[BYTE_STATES];
        for (size_t state = 0; state < BYTE_STATES; state++)
            values[state] = account_part(&t->stored, state).bytes;
        const char *pattern = t->pattern == INGEST_UNKNOWN ? "" : ingest_pattern_name(t->pattern);
        print_row(v, t->name, status_size(v->arena, account_bytes(&t->stored)),
                  stacked_bar(v, values, full), t->dropped ? "dropped" : pattern);
        if (v->verbose)
            print_wrapped(v, STYLE_FAINT, 4, status_table_words(v->arena, t));
        const char *slowness = status_slowness_words(v->arena, t);
        if (slowness)
            print_wrapped(v, t->needs_maintenance ? STYLE_WARNING : STYLE_FAINT, 4, slowness);
    }
    print_rest(v, s->tables.count);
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

static void print_retention(const view *v, const lake_status *s) {
    arena *a = v->arena;
    print_heading(v, "What an expiry window would free");
    for (size_t i = 0; i < COUNT_OF(s->windows); i++) {
        const window_cost *w = &s->windows[i];
        print_row(v, format_duration(a, w->window_us), status_size(a, w->freed_bytes),
                  plain_bar(v, 1, w->freed_bytes, s->stored.history.bytes),
                  w->snapshots_expired > 0 ? format_noun(a, w->snapshots_expired, "snapshot") : "");
    }
    print_wrapped(v, STYLE_PLAIN, 2, status_window_words(a, s));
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
        print_wrapped(v, STYLE_GOOD, 2, status_advice_words(v->arena, &s->advice.items[i]));
        print_wrapped(v, STYLE_PLAIN, 4, s->advice.items[i].evidence);
    }
    print_rest(v, s->advice.count);
    if (!s->advice_yaml)
        return;
    print_heading(v, "# To paste into dredge.yaml");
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
    print_retention(&v, s);
    print_advice(&v, s);
}
