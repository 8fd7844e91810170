/* The allow-lists of exact casts and defaults. */
#include "lake/tables/promotion.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

enum {
    FLOAT_BITS = 24,
    DOUBLE_BITS = 53,
    DOUBLE_DIGITS = 15,
};

typedef struct integer_type {
    const char *name;
    int bits, digits; /* of its largest magnitude */
    bool is_signed;
} integer_type;

static const integer_type integers[] = {
    {"int8", 7, 3, true},        {"int16", 15, 5, true},    {"int32", 31, 10, true},
    {"int64", 63, 19, true},     {"int128", 127, 39, true}, {"uint8", 8, 3, false},
    {"uint16", 16, 5, false},    {"uint32", 32, 10, false}, {"uint64", 64, 20, false},
    {"uint128", 128, 39, false},
};

/* In each row, a type holds every value of those before it. */
static const char *const ladders[][6] = {
    {"float32", "float64"},
    {"date", "timestamp_s", "timestamp_ms", "timestamp_us", "timestamp", "timestamp_ns"},
    {"timestamptz", "timestamptz_ns"},
    {"time", "time_ns"},
    {"json", "varchar", "json"},
    {"blob", "geometry"},
};

static bool is(const char *type, const char *name) {
    return strcasecmp(type, name) == 0;
}

static bool is_one_of(const char *type, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (is(type, names[i]))
            return true;
    return false;
}

static const integer_type *as_integer(const char *type) {
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        if (is(type, integers[i].name))
            return &integers[i];
    return NULL;
}

bool type_is_integer(const char *type) {
    return as_integer(type) != NULL;
}

/* Digits before and after the point. */
typedef struct decimal_type {
    long whole, fraction;
} decimal_type;

static bool as_decimal(decimal_type *out, const char *type) {
    static const char prefix[] = "decimal(";
    if (strncasecmp(type, prefix, strlen(prefix)) != 0)
        return false;
    char *end;
    const long precision = strtol(type + strlen(prefix), &end, 10);
    const long scale = *end == ',' ? strtol(end + 1, NULL, 10) : -1;
    if (scale < 0 || precision < scale)
        return false;
    *out = (decimal_type){precision - scale, scale};
    return true;
}

static bool is_huge(const char *type) {
    return is(type, "int128") || is(type, "uint128");
}

const char *type_in_parquet(const char *type) {
    if (is_huge(type))
        return "float64";
    return is(type, "timestamp_s") || is(type, "timestamp_us") ? "timestamp" : type;
}

static bool climbs_a_ladder(const char *from, const char *to) {
    for (size_t i = 0; i < COUNT_OF(ladders); i++) {
        bool passed = false;
        for (size_t k = 0; k < COUNT_OF(ladders[i]) && ladders[i][k]; k++) {
            if (passed && is(to, ladders[i][k]))
                return true;
            passed |= is(from, ladders[i][k]);
        }
    }
    return false;
}

static bool holds_integers(const char *type, const integer_type *from) {
    const integer_type *to = as_integer(type);
    decimal_type decimal;
    if (to)
        return to->bits >= from->bits && (to->is_signed || !from->is_signed);
    if (as_decimal(&decimal, type))
        return decimal.whole >= from->digits;
    return (is(type, "float32") && from->bits <= FLOAT_BITS) ||
           (is(type, "float64") && from->bits <= DOUBLE_BITS);
}

bool promotion_keeps_values(const char *from, const char *to) {
    decimal_type narrow, wide;
    if (is(from, to) || is(from, "null"))
        return true;
    if (is(from, "boolean"))
        return type_is_integer(to);
    if (type_is_integer(from))
        return holds_integers(to, as_integer(from));
    if (as_decimal(&narrow, from))
        return as_decimal(&wide, to) && wide.whole >= narrow.whole &&
               wide.fraction >= narrow.fraction;
    return climbs_a_ladder(from, to);
}

bool promotion_is_exact(const char *from, const char *to) {
    return is(from, to) || (promotion_keeps_values(from, to) && !is_huge(to));
}

/* An integer rounds to the same float whatever its width. */
bool promotion_may_follow(const char *from, const char *to) {
    return promotion_keeps_values(from, to) ||
           (type_is_integer(from) && (is(to, "float32") || is(to, "float64")));
}

static bool is_short_integer(const char *text) {
    text += *text == '-';
    return strlen(text) <= DOUBLE_DIGITS && !text[strspn(text, DIGITS)];
}

/* As in "2026-01-10 12:00:00+05:30". */
static bool has_offset(const char *text) {
    const char *time = strchr(text, ':'), *sign = time ? strpbrk(time, "+-") : NULL;
    return sign && sign[1] && !sign[1 + strspn(sign + 1, DIGITS ":")];
}

/* Parquet's intervals are unsigned, and hold whole milliseconds for up to 1,193 hours. This knows
 * DuckDB's own spelling, as in "1 year 2 days 03:04:05.006". */
static bool is_coarse_interval(const char *text) {
    static const char *const units[] = {"year", "month", "day"};
    while (*text) {
        const size_t digits = strspn(text, DIGITS);
        if (!digits || (text[digits] != ' ' && text[digits] != ':'))
            return false;
        if (text[digits] == ':') {
            const char *rest = text + strspn(text, DIGITS ":");
            const size_t fraction = *rest == '.' ? strspn(++rest, DIGITS) : 0;
            return digits <= 3 && fraction <= 3 && !rest[fraction];
        }
        text += digits + 1;
        size_t unit = 0;
        while (unit < COUNT_OF(units) && !text_starts_with(text, units[unit]))
            unit++;
        if (unit == COUNT_OF(units))
            return false;
        text += strlen(units[unit]);
        text += strspn(text, "s ");
    }
    return true;
}

bool literal_is_exact(const char *type, const char *text) {
    static const char *const always[] = {
        "boolean",      "float32",      "float64", "date", "time", "timestamp", "timestamp_s",
        "timestamp_ms", "timestamp_us", "varchar", "blob", "uuid", "json",      "timestamp_ns"};
    decimal_type decimal;
    if (is_huge(type))
        return is_short_integer(text);
    if (is(type, "timestamptz"))
        return has_offset(text);
    if (is(type, "timetz"))
        return text_ends_with(text, "+00");
    if (is(type, "interval"))
        return is_coarse_interval(text);
    return type_is_integer(type) || as_decimal(&decimal, type) ||
           is_one_of(type, always, COUNT_OF(always));
}
