#include "jobs/spec/cron.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    MINUTE,
    HOUR,
    DAY,
    MONTH,
    WEEKDAY,
    FIELDS
};
enum {
    MINUTE_S = 60,
    HOUR_S = 3600,
    DAY_S = 86400,
    MOST_TEXT_BYTES = 1000
};

struct cron {
    uint64_t allowed[FIELDS]; /* a bit for each value */
    bool either_day;          /* neither field of days starts with a star, so one match is enough */
};

typedef struct field {
    const char *title;
    int least, most;
    const char *names[13]; /* from `least` on */
} field;

static const field fields[FIELDS] = {
    {"minute", 0, 59, {NULL}},
    {"hour", 0, 23, {NULL}},
    {"day of the month", 1, 31, {NULL}},
    {"month",
     1,
     12,
     {"january", "february", "march", "april", "may", "june", "july", "august", "september",
      "october", "november", "december"}},
    {"day of the week",
     0,
     7,
     {"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}},
};

static const struct {
    const char *name, *meaning;
} shorthands[] = {
    {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
};

static bool allows(const cron *c, int which, int value) {
    return c->allowed[which] >> value & 1;
}

static int small_number(const char *text) { /* or -1 */
    const size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 5 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

static status parse_value(int *value, const field *f, const char *text, error *err) {
    const size_t length = strlen(text);
    *value = small_number(text);
    for (int i = 0; length >= 3 && f->names[i]; i++)
        if (strncasecmp(f->names[i], text, length) == 0)
            *value = f->least + i;
    if (*value < f->least || *value > f->most)
        return fail(err, INVALID, "the %s must be from %d to %d%s%.3s, not '%s'", f->title,
                    f->least, f->most, f->names[0] ? " or a name like " : "",
                    f->names[0] ? f->names[0] : "", text);
    return OK;
}

/* "*", "5" or "1-5", with or without a step. */
static status parse_item(uint64_t *allowed, const field *f, char *item, error *err) {
    char *last = strsep(&item, "/");
    const char *step_text = item, *first = strsep(&last, "-");
    int from = f->least, to = f->most;
    if (last || strcmp(first, "*") != 0) {
        TRY(parse_value(&from, f, first, err));
        if (last || !step_text)
            TRY(parse_value(&to, f, last ? last : first, err));
    }
    if (f == &fields[WEEKDAY] && from > 0 && to == 0)
        to = 7;
    if (from > to)
        return fail(err, INVALID, "the range %d-%d runs backwards; write %d-%d,%d-%d", from, to,
                    from, f->most, f->least, to);
    const int step = step_text ? small_number(step_text) : 1, values = f->most - f->least + 1;
    if (step < 1 || step > values)
        return fail(err, INVALID, "the step of the %s must be from 1 to %d, not '%s'", f->title,
                    values, step_text ? step_text : "");
    for (int value = MAX(from, 0); value <= to; value += step)
        *allowed |= UINT64_C(1) << value;
    return OK;
}

/* Splits at spaces, but not at those beside a comma. */
static text_list split_fields(arena *a, const char *text) {
    text_list words = {0};
    char *rest = arena_strdup(a, text);
    for (const char *word; (word = strsep(&rest, " \t\r\n"));) {
        const char **before = words.count ? &words.items[words.count - 1] : NULL;
        if (before && (word[0] == ',' || text_ends_with(*before, ",")))
            *before = arena_printf(a, "%s%s", *before, word);
        else if (word[0])
            LIST_ADD(a, &words, word);
    }
    return words;
}

static bool ever_comes(const cron *c) {
    static const int longest[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if (allows(c, MONTH, month) && __builtin_ctzll(c->allowed[DAY]) <= longest[month - 1])
            return true;
    return c->either_day;
}

static status parse_fields(cron *c, arena *a, const char *text, error *err) {
    if (strlen(text) > MOST_TEXT_BYTES)
        return fail(err, INVALID, "it is longer than %d characters", MOST_TEXT_BYTES);
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (strcasecmp(text, shorthands[i].name) == 0)
            text = shorthands[i].meaning;
    const text_list words = split_fields(a, text);
    if (words.count != FIELDS)
        return fail(err, INVALID,
                    "give five fields (minute, hour, day of the month, month, day of the week) as "
                    "in \"0 7 * * *\", or @hourly, @daily, @weekly, @monthly or @yearly");
    for (int i = 0; i < FIELDS; i++) {
        char *rest = arena_strdup(a, words.items[i]);
        for (char *item; (item = strsep(&rest, ","));)
            TRY(parse_item(&c->allowed[i], &fields[i], item, err));
    }
    c->allowed[WEEKDAY] |= allows(c, WEEKDAY, 7);
    c->either_day = words.items[DAY][0] != '*' && words.items[WEEKDAY][0] != '*';
    if (!ever_comes(c))
        return fail(err, INVALID, "it never comes, because none of its months has such a day");
    return OK;
}

status cron_parse(const cron **out, arena *a, const char *text, error *err) {
    cron *c = NEW(a, cron);
    text = text_trim(a, text);
    if (parse_fields(c, a, text, err) != OK)
        return fail_within(err, "'%.80s' is not a cron schedule", text);
    *out = c;
    return OK;
}

static bool allows_date(const cron *c, const struct tm *date) {
    const bool day = allows(c, DAY, date->tm_mday), weekday = allows(c, WEEKDAY, date->tm_wday);
    return allows(c, MONTH, date->tm_mon + 1) && (c->either_day ? day || weekday : day && weekday);
}

/* The first match from `from_s` on and before `until_s`, or INT64_MAX; all on the local clock. */
static int64_t first_match_s(const cron *c, int64_t from_s, int64_t until_s) {
    time_t at = from_s + (MINUTE_S - from_s % MINUTE_S) % MINUTE_S;
    for (struct tm t; at < until_s && gmtime_r(&at, &t);) {
        if (!allows_date(c, &t))
            at += DAY_S - t.tm_hour * HOUR_S - t.tm_min * MINUTE_S;
        else if (!allows(c, HOUR, t.tm_hour))
            at += HOUR_S - t.tm_min * MINUTE_S;
        else if (!allows(c, MINUTE, t.tm_min))
            at += MINUTE_S;
        else
            return at;
    }
    return INT64_MAX;
}

/* Walks the spans in which the zone's offset is constant. It starts two days early, to learn which
 * local times the clocks have shown already. */
int64_t cron_next_us(const cron *c, const time_zone *zone, int64_t after_us) {
    const bool fixed = c->allowed[HOUR] != (UINT64_C(1) << 24) - 1;
    const int64_t earliest_s = after_us / SECOND_US + 1;
    int64_t shown_until_s = INT64_MIN;
    for (int64_t start_s = earliest_s - 2 * DAY_S;;) {
        const zone_span span = time_zone_span(zone, start_s);
        if (fixed && start_s >= earliest_s &&
            first_match_s(c, shown_until_s, start_s + span.offset_s) != INT64_MAX)
            return start_s * SECOND_US;
        const int64_t from_s = MAX(start_s, earliest_s) + span.offset_s;
        const int64_t until_s =
            span.until_s == INT64_MAX ? INT64_MAX : span.until_s + span.offset_s;
        const int64_t due_s =
            first_match_s(c, fixed ? MAX(from_s, shown_until_s) : from_s, until_s);
        if (due_s != INT64_MAX)
            return (due_s - span.offset_s) * SECOND_US;
        /* The calendar repeats after 400 years, so this only bounds the work on a faulty zone. */
        if (span.until_s - earliest_s > INT64_C(400) * 366 * DAY_S)
            return INT64_MAX;
        shown_until_s = MAX(shown_until_s, until_s);
        start_s = span.until_s;
    }
}
