/* Durations, sizes and switches. Where DuckDB would guess, these parsers refuse. */
#include "base/units.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define YEAR_US (365 * DAY_US + 6 * HOUR_US)
#define LONGEST_US (1000 * YEAR_US) /* so that "now minus a duration" is always a valid time */
#define LARGEST_BYTES (INT64_C(1) << 60)

typedef struct unit {
    const char *names; /* separated by spaces */
    int64_t factor;
} unit;

static const unit time_units[] = {
    {"us usec usecs usecond useconds microsecond microseconds", 1},
    {"ms msec msecs msecond mseconds millisecond milliseconds", MILLISECOND_US},
    {"s sec secs second seconds", SECOND_US},
    {"m min mins minute minutes", MINUTE_US},
    {"h hr hrs hour hours", HOUR_US},
    {"d day days", DAY_US},
    {"w week weeks", 7 * DAY_US},
    {"mo mon mons month months", 30 * DAY_US},
    {"quarter quarters", 90 * DAY_US},
    {"y yr yrs year years", YEAR_US},
    {"dec decs decade decades", 10 * YEAR_US},
    {"century centuries", 100 * YEAR_US},
    {"millennium millennia", 1000 * YEAR_US},
    {NULL, 0},
};

static const unit size_units[] = {
    {"b byte bytes", 1},
    {"k kb kilobyte kilobytes", INT64_C(1000)},
    {"m mb megabyte megabytes", INT64_C(1000000)},
    {"g gb gigabyte gigabytes", INT64_C(1000000000)},
    {"t tb terabyte terabytes", INT64_C(1000000000000)},
    {"kib", INT64_C(1) << 10},
    {"mib", INT64_C(1) << 20},
    {"gib", INT64_C(1) << 30},
    {"tib", INT64_C(1) << 40},
    {NULL, 0},
};

static const unit switch_words[] = {{"true 1 yes on", 1}, {"false 0 no off", 0}, {NULL, 0}};

/* Also skips a byte order mark, which a variable read from a file may begin with. */
static const char *skip_spaces(const char *at) {
    if (strncmp(at, "\xEF\xBB\xBF", 3) == 0)
        at += 3;
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* Takes the word at `*at` if it names one of the units. */
static const unit *take_unit(const char **at, const unit *units, int (*in_word)(int)) {
    size_t bytes = 0;
    while (in_word((unsigned char)(*at)[bytes]))
        bytes++;
    for (const unit *u = units; u->names; u++) {
        for (const char *name = u->names; *name; name = skip_spaces(name + strcspn(name, " "))) {
            if (strcspn(name, " ") == bytes && strncasecmp(name, *at, bytes) == 0) {
                *at = skip_spaces(*at + bytes);
                return u;
            }
        }
    }
    return NULL;
}

/* Takes a decimal number without a sign. strtold alone would also take "inf" and hexadecimal. */
static bool take_number(long double *number, const char **at) {
    char *end;
    *number = strtold(*at, &end);
    const bool starts_well = isdigit((unsigned char)**at) || **at == '.';
    if (!starts_well || end == *at || strspn(*at, "0123456789.eE+-") < (size_t)(end - *at))
        return false;
    *at = skip_spaces(end);
    return true;
}

/* Takes the ":30" or ":30:15.5" after a number of hours. */
static bool take_clock(long double *duration_us, const char **at) {
    for (int64_t unit_us = MINUTE_US; **at == ':' && unit_us >= SECOND_US; unit_us /= 60) {
        long double part;
        ++*at;
        if (!take_number(&part, at) || part >= 60)
            return false;
        *duration_us += part * unit_us;
    }
    return true;
}

/* Adds one "3 days" or "12:00:00". Returns what is wrong with it, or NULL. */
static const char *take_duration_part(long double *duration_us, const char **at) {
    long double number;
    if (**at == '-')
        return "is negative";
    if (strncasecmp(*at, "ago", 3) == 0)
        return "has an \"ago\", which DuckDB reads as a minus sign";
    if (!take_number(&number, at))
        return "is not a duration";
    if (**at == ':') {
        *duration_us += number * HOUR_US;
        return take_clock(duration_us, at) ? NULL : "is not a duration";
    }
    if (!**at)
        return "has a number without a unit";
    const unit *u = take_unit(at, time_units, isalpha);
    if (!u)
        return "has an unknown unit";
    *duration_us += number * u->factor;
    return NULL;
}

status parse_duration(int64_t *duration_us, const char *text, error *err) {
    const char *at = skip_spaces(text), *fault;
    if (*at == '@')
        at = skip_spaces(at + 1);
    long double total_us = 0;
    do
        fault = take_duration_part(&total_us, &at);
    while (!fault && *at);
    if (!fault && total_us > LONGEST_US)
        fault = "is longer than 1000 years";
    if (fault)
        return fail(err, INVALID, "\"%.200s\" %s; write it like 7d or \"36 hours\"", text, fault);
    *duration_us = (int64_t)(total_us + 0.5L);
    return OK;
}

status parse_size(int64_t *bytes, const char *text, error *err) {
    const char *at = skip_spaces(text);
    long double number;
    const unit *u = NULL;
    if (take_number(&number, &at))
        u = *at ? take_unit(&at, size_units, isalpha) : &size_units[0];
    if (!u || *at)
        return fail(err, INVALID, "\"%.200s\" is not a size; write it like 256MB or 1GiB", text);
    if (number * u->factor > LARGEST_BYTES)
        return fail(err, INVALID, "\"%.200s\" is too large; write it like 256MB or 1GiB", text);
    *bytes = (int64_t)(number * u->factor + 0.001L); /* 0.1 is a little less in binary */
    return OK;
}

status parse_time(int64_t *time_us, const char *text, error *err) {
    SCRATCH(a);
    if (time_parse(time_us, text_trim(a, text)) && *time_us >= 0)
        return OK;
    return fail(err, INVALID,
                "\"%.200s\" is not a time since 1970; write it like 2026-01-31T12:00:00Z", text);
}

status parse_switch(bool *on, const char *text, error *err) {
    const char *at = skip_spaces(text);
    const unit *word = take_unit(&at, switch_words, isalnum);
    if (!word || *at)
        return fail(err, INVALID,
                    "\"%.200s\" is neither on nor off; use true, yes, on or 1, or their opposites",
                    text);
    *on = word->factor;
    return OK;
}

status parse_fraction(double *fraction, const char *text, error *err) {
    const char *at = skip_spaces(text);
    long double number;
    if (!take_number(&number, &at) || *at || number > 1)
        return fail(err, INVALID, "\"%.200s\" is not a number from 0 to 1; write it like 0.5",
                    text);
    *fraction = strtod(skip_spaces(text), NULL); /* rounded once, not twice */
    return OK;
}

status parse_count(int64_t *count, const char *text, error *err) {
    const char *at = skip_spaces(text);
    const size_t digits = strspn(at, "0123456789");
    if (!digits || *skip_spaces(at + digits))
        return fail(err, INVALID, "\"%.200s\" is not a whole number of 0 or more", text);
    if (digits > 18)
        return fail(err, INVALID, "\"%.200s\" is too large; use at most 18 digits", text);
    *count = strtoll(at, NULL, 10);
    return OK;
}

char *format_size(arena *a, int64_t bytes) {
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes > -1024 && bytes < 1024)
        return arena_printf(a, "%" PRId64 " B", bytes);
    double size = (bytes < 0 ? -(double)bytes : (double)bytes) / 1024;
    size_t at = 0;
    for (; size >= 1023.5 && at + 1 < COUNT_OF(names); at++)
        size /= 1024;
    return arena_printf(a, "%s%.*f %s", bytes < 0 ? "-" : "", size < 99.95, size, names[at]);
}

char *format_count(arena *a, int64_t count) {
    buffer text = {.arena = a};
    const char *digits = arena_printf(a, "%" PRId64, count);
    for (size_t left = strlen(digits); left; left--, digits++) {
        buffer_add_byte(&text, (uint8_t)*digits);
        if (*digits != '-' && left > 1 && left % 3 == 1)
            buffer_add(&text, ",");
    }
    return text.data;
}

char *format_noun(arena *a, int64_t count, const char *noun) {
    return arena_printf(a, "%s %s%s", format_count(a, count), noun, count == 1 ? "" : "s");
}

char *format_duration(arena *a, int64_t duration_us) {
    static const unit steps[] = {
        {"day", DAY_US}, {"hour", HOUR_US}, {"min", MINUTE_US}, {"s", SECOND_US}};
    if (duration_us <= 0)
        return arena_strdup(a, "0 s");
    if (duration_us < SECOND_US)
        return arena_printf(a, "%" PRId64 " ms", MAX(duration_us / MILLISECOND_US, 1));
    if (duration_us < MINUTE_US && duration_us % SECOND_US)
        return arena_printf(a, "%.1f s", (double)duration_us / SECOND_US);
    buffer text = {.arena = a};
    for (size_t i = 0, shown = 0; i < COUNT_OF(steps) && shown < 2; i++) {
        const int64_t count = duration_us / steps[i].factor;
        duration_us %= steps[i].factor;
        if (count) {
            const bool plural = count > 1 && steps[i].factor >= HOUR_US;
            buffer_separate(&text, " ");
            buffer_printf(&text, "%" PRId64 " %s%s", count, steps[i].names, plural ? "s" : "");
        }
        shown += text.bytes > 0;
    }
    return text.data;
}
