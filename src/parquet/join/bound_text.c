/* Spells values as DuckDB's writer does in its statistics, so that the two can be compared. */
#include "parquet/join/bound_text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SECONDS_PER_DAY = 86400
};

static int64_t signed_of(span value) {
    return value.bytes == 4 ? (int32_t)load_u32(value.data) : (int64_t)load_u64(value.data);
}

static uint64_t unsigned_of(span value) {
    uint64_t number = 0;
    memcpy(&number, value.data, value.bytes);
    return number;
}

static __int128 big_endian_of(span value) {
    unsigned __int128 number = value.data[0] & 0x80 ? ~(unsigned __int128)0 : 0;
    for (size_t i = 0; i < value.bytes; i++)
        number = number << 8 | value.data[i];
    return (__int128)number;
}

static void add_decimal(buffer *out, __int128 number, int scale) {
    char digits[MOST_DECIMAL_DIGITS + 2];
    int count = 0;
    for (unsigned __int128 rest = number < 0 ? -(unsigned __int128)number
                                             : (unsigned __int128)number;
         rest || count <= scale; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    if (number < 0)
        buffer_add(out, "-");
    while (count--)
        buffer_printf(out, "%s%c", count + 1 == scale ? "." : "", digits[count]);
}

/* With the fewest digits that read back as the same number. */
static void add_float(buffer *out, span value) {
    const double number = float_of(value);
    char text[32];
    int decimals = 0;
    for (; decimals < DBL_DECIMAL_DIG; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, number);
        if ((value.bytes == sizeof(float) ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    const int exponent = isinf(number) ? INT32_MAX : (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        buffer_add(out, text);
    else
        buffer_printf(out, "%.*f", MAX(decimals - exponent, 1), strtod(text, NULL));
}

static int64_t divide_down(int64_t x, int64_t y) {
    return x / y - (x % y < 0);
}

/* Counts in years that start in March, so that a leap day is the last of its year. */
static void add_date(buffer *out, int64_t days_since_1970) {
    enum {
        DAYS_PER_400_YEARS = 146097,
        DAYS_BEFORE_1970 = 719468
    };
    const int64_t days = days_since_1970 + DAYS_BEFORE_1970;
    const int64_t era = divide_down(days, DAYS_PER_400_YEARS);
    const int in_era = (int)(days - era * DAYS_PER_400_YEARS);
    const int years = (in_era - in_era / 1460 + in_era / 36524 - in_era / 146096) / 365;
    const int in_year = in_era - (365 * years + years / 4 - years / 100);
    const int months = (5 * in_year + 2) / 153;
    const int64_t year = era * 400 + years + (months >= 10);
    buffer_printf(out, "%04" PRId64 "-%02d-%02d%s", year > 0 ? year : 1 - year,
                  (months + 2) % 12 + 1, in_year - (153 * months + 2) / 5 + 1,
                  year > 0 ? "" : " (BC)");
}

static int64_t ticks_per_second(int scale) {
    return scale == 3 ? 1000 : scale == 6 ? 1000000 : 1000000000;
}

static void add_time(buffer *out, int64_t ticks, int scale) {
    const int seconds = (int)(ticks / ticks_per_second(scale));
    int fraction = (int)(ticks % ticks_per_second(scale));
    buffer_printf(out, "%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (fraction == 0)
        return;
    for (; fraction % 10 == 0; fraction /= 10)
        scale--;
    buffer_printf(out, ".%0*d", scale, fraction);
}

/* False for a value that DuckDB's type of that name does not hold. */
static bool add_temporal(buffer *out, const leaf *l, int64_t ticks) {
    const int64_t infinity = l->width == 4 ? INT32_MAX : INT64_MAX;
    const int64_t day = ticks_per_second(l->scale) * SECONDS_PER_DAY;
    if (l->kind == VALUE_TIME) {
        if (ticks < 0 || ticks > day)
            return false;
        add_time(out, ticks, l->scale);
    } else if (ticks == infinity || ticks == -infinity) {
        buffer_add(out, ticks < 0 ? "-infinity" : "infinity");
    } else if (l->kind == VALUE_DATE) {
        add_date(out, ticks);
        return ticks > -infinity;
    } else {
        const int64_t days = divide_down(ticks, day);
        const int64_t most_days = infinity / MAX(day, ticks_per_second(6) * SECONDS_PER_DAY);
        add_date(out, days);
        buffer_add(out, " ");
        add_time(out, (ticks % day + day) % day, l->scale);
        buffer_add(out, l->kind == VALUE_TIMESTAMP_UTC ? "+00" : "");
        return days >= -most_days && days <= most_days;
    }
    return true;
}

static void add_hex(buffer *out, span value, bool is_uuid) {
    const char *digits = is_uuid ? "0123456789abcdef" : "0123456789ABCDEF";
    for (size_t i = 0; i < value.bytes; i++) {
        if (is_uuid && i >= 4 && i <= 10 && i % 2 == 0)
            buffer_add(out, "-");
        buffer_add_byte(out, (uint8_t)digits[value.data[i] >> 4]);
        buffer_add_byte(out, (uint8_t)digits[value.data[i] & 15]);
    }
}

const char *bound_text(arena *a, const leaf *l, span value) {
    buffer out = {.arena = a};
    if (!value.data)
        return NULL;
    switch (l->kind) {
    case VALUE_UNORDERED:
        return NULL;
    case VALUE_SIGNED:
        add_decimal(&out, signed_of(value), l->scale);
        break;
    case VALUE_UNSIGNED:
        add_decimal(&out, unsigned_of(value), 0);
        break;
    case VALUE_WIDE_DECIMAL:
        add_decimal(&out, big_endian_of(value), l->scale);
        break;
    case VALUE_FLOAT:
        add_float(&out, value);
        break;
    case VALUE_DATE:
    case VALUE_TIME:
    case VALUE_TIMESTAMP:
    case VALUE_TIMESTAMP_UTC:
        return add_temporal(&out, l, signed_of(value)) ? out.data : NULL;
    case VALUE_UUID:
    case VALUE_BLOB:
        add_hex(&out, value, l->kind == VALUE_UUID);
        break;
    case VALUE_TEXT: /* a catalog cannot hold a NUL */
        if (memchr(value.data, 0, value.bytes))
            return NULL;
        buffer_append(&out, value.data, value.bytes);
        break;
    }
    return buffer_text(&out);
}
