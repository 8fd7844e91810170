/* Strict readers of the common types. Each gives exactly what DuckDB's cast would, or declines. */
#include "compact/plan/plain_value.h"

#include "base/clock.h"
#include "base/text.h"
#include "parquet/join/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;

enum {
    MOST_DIGITS = 38, /* of a decimal; they fit 128 bits */
    UUID_CHARACTERS = 36,
};
static const char decimal_digits[] = "0123456789";

static void add_bits(buffer *plain, uint128 bits, int bytes) {
    const bool big_endian = bytes == sizeof bits;
    for (int i = 0; i < bytes; i++)
        buffer_add_byte(plain, (uint8_t)(bits >> 8 * (big_endian ? bytes - 1 - i : i)));
}

static bool add_boolean(buffer *plain, const plain_type *type, sql_value value) {
    const bool truth = text_equal(value.data, "true") || text_equal(value.data, "1");
    add_bits(plain, truth, type->bytes);
    return truth || text_equal(value.data, "false") || text_equal(value.data, "0");
}

static bool is_in_range(const plain_type *type, uint128 magnitude, bool negative) {
    if (type->is_unsigned)
        return !negative && magnitude >> type->bits == 0;
    if (type->bits)
        return magnitude < ((uint128)1 << (type->bits - 1)) + negative;
    for (int i = 0; i < type->digits; i++)
        magnitude /= 10;
    return magnitude == 0;
}

/* An integer is a decimal without a fraction. */
static bool add_number(buffer *plain, const plain_type *type, sql_value value) {
    const bool negative = value.data[0] == '-';
    const char *whole = value.data + negative;
    const size_t whole_digits = strspn(whole, decimal_digits), scale = (size_t)type->scale;
    const char *fraction = whole + whole_digits + (whole[whole_digits] == '.');
    const size_t fraction_digits = strspn(fraction, decimal_digits);
    if (!whole_digits || fraction[fraction_digits] || fraction_digits > scale ||
        whole_digits + scale > MOST_DIGITS)
        return false;
    uint128 magnitude = 0;
    for (size_t i = 0; i < whole_digits; i++)
        magnitude = magnitude * 10 + (uint128)(whole[i] - '0');
    for (size_t i = 0; i < scale; i++)
        magnitude = magnitude * 10 + (uint128)(i < fraction_digits ? fraction[i] - '0' : 0);
    add_bits(plain, negative ? -magnitude : magnitude, type->bytes);
    return is_in_range(type, magnitude, negative);
}

/* Only finite ones, as text does not keep the bits of a NaN. */
static bool add_real(buffer *plain, const plain_type *type, sql_value value) {
    char *end;
    errno = 0;
    if (type->bytes == sizeof(float))
        buffer_append(plain, &(float){strtof(value.data, &end)}, sizeof(float));
    else
        buffer_append(plain, &(double){strtod(value.data, &end)}, sizeof(double));
    return !errno && end != value.data && !*end &&
           !value.data[strspn(value.data, "0123456789.e+-")];
}

/* The C library's calendar does under a zone like "right/UTC", and DuckDB's never. */
static bool counts_leap_seconds(void) {
    int64_t midnight_us;
    return !time_parse(&midnight_us, "2000-01-01") || midnight_us % DAY_US != 0;
}

/* Reads the start of "2026-01-31 12:00:00.123456", of at least `least_bytes`. */
static bool read_time(int64_t *time_us, arena *a, const char *text, size_t least_bytes) {
    return strlen(text) >= least_bytes && text[0] != '0' && !strchr(text, '+') &&
           time_parse(time_us, text) && text_starts_with(time_format_sql(a, *time_us), text) &&
           !counts_leap_seconds();
}

static bool add_date(buffer *plain, const plain_type *type, sql_value value) {
    SCRATCH(a);
    int64_t time_us;
    if (value.number != sizeof "2026-01-31" - 1 || !read_time(&time_us, a, value.data, 0))
        return false;
    add_bits(plain, (uint128)(time_us / DAY_US), type->bytes);
    return true;
}

static bool add_time(buffer *plain, const plain_type *type, sql_value value) {
    SCRATCH(a);
    const char *text = value.data;
    if (text_equal(type->name, "time"))
        text = arena_printf(a, "1970-01-01 %s", text);
    else if (text_equal(type->name, "timestamptz") && text_ends_with(text, "+00"))
        text = arena_strndup(a, text, strlen(text) - strlen("+00"));
    int64_t time_us;
    if (!read_time(&time_us, a, text, strlen("2026-01-31 12:00:00")))
        return false;
    add_bits(plain, (uint128)time_us, type->bytes);
    return true;
}

static bool add_uuid(buffer *plain, const plain_type *type, sql_value value) {
    static const char hex[] = "0123456789abcdef";
    if (value.number != UUID_CHARACTERS)
        return false;
    uint128 bits = 0;
    for (int i = 0; i < UUID_CHARACTERS; i++) {
        const char *digit = strchr(hex, value.data[i]);
        if (i == 8 || i == 13 || i == 18 || i == 23 ? value.data[i] != '-' : !digit)
            return false;
        if (digit)
            bits = bits << 4 | (uint128)(digit - hex);
    }
    add_bits(plain, bits, type->bytes);
    return true;
}

static void add_sized(buffer *plain, sql_value value) {
    add_bits(plain, (uint128)value.number, sizeof(uint32_t));
    buffer_append(plain, value.data, (size_t)value.number);
}

static bool add_text(buffer *plain, const plain_type *type, sql_value value) {
    (void)type;
    add_sized(plain, value);
    return utf8_is_valid(value.data, (size_t)value.number);
}

static bool add_blob(buffer *plain, const plain_type *type, sql_value value) {
    (void)type;
    add_sized(plain, value);
    return value.kind == SQL_BLOB;
}

static const plain_type plain_types[] = {
    {.name = "boolean", .add = add_boolean},
    {.name = "int8", .add = add_number, .bits = 8},
    {.name = "int16", .add = add_number, .bits = 16},
    {.name = "int32", .add = add_number, .bits = 32},
    {.name = "int64", .add = add_number, .bits = 64},
    {.name = "uint8", .add = add_number, .bits = 8, .is_unsigned = true},
    {.name = "uint16", .add = add_number, .bits = 16, .is_unsigned = true},
    {.name = "uint32", .add = add_number, .bits = 32, .is_unsigned = true},
    {.name = "uint64", .add = add_number, .bits = 64, .is_unsigned = true},
    {.name = "float32", .add = add_real},
    {.name = "float64", .add = add_real},
    {.name = "date", .add = add_date},
    {.name = "time", .add = add_time},
    {.name = "timestamp", .add = add_time},
    {.name = "timestamptz", .add = add_time},
    {.name = "uuid", .add = add_uuid},
    {.name = "varchar", .add = add_text},
    {.name = "blob", .add = add_blob},
};

bool plain_type_find(plain_type *out, const char *name) {
    *out = (plain_type){0};
    for (size_t i = 0; i < COUNT_OF(plain_types); i++)
        if (text_equal(plain_types[i].name, name))
            *out = plain_types[i];
    if (text_starts_with(name, "decimal(")) {
        char *comma;
        const long digits = strtol(name + strlen("decimal("), &comma, 10);
        const long scale = *comma == ',' ? strtol(comma + 1, NULL, 10) : -1;
        if (scale >= 0 && scale <= digits && digits <= MOST_DIGITS)
            *out = (plain_type){name, add_number, .digits = (int)digits, .scale = (int)scale};
    }
    out->bytes = table_value_bytes(name);
    return out->add && out->bytes != TABLE_TYPE_UNKNOWN;
}

bool plain_value_add(column_values *column, const plain_type *type, sql_value value) {
    buffer_add_byte(&column->definitions, value.kind != SQL_NULL);
    if (value.kind == SQL_NULL)
        return true;
    return (type->add == add_blob || strlen(value.data) == (size_t)value.number) &&
           type->add(&column->plain, type, value);
}
