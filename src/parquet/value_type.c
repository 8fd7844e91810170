/* Reads a leaf's annotations in DuckDB's order: the logical type where it says more than a
 * converted type can, then the converted type, then the physical one. */
#include "parquet/value_type.h"

#include "parquet/format.h"

enum {
    LOGICAL_TIME = 7,
    LOGICAL_TIMESTAMP = 8,
    TIME_IS_UTC = 1,
    TIME_UNIT = 2,
    UNIT_MILLIS = 1,
    UNIT_NANOS = 3,
    CONVERTED_DECIMAL = 5,
    MOST_DECIMAL_DIGITS = 38,
};

/* Each by its number in parquet.thrift. */
static const char *const physical_types[] = {"boolean", "int32",   "int64", "timestamp",
                                             "float32", "float64", "blob",  "blob"};
static const char *const converted_types[] = {
    [0] = "varchar",      [4] = "varchar",    [6] = "date",   [7] = "time",    [8] = "time",
    [9] = "timestamp_ms", [10] = "timestamp", [11] = "uint8", [12] = "uint16", [13] = "uint32",
    [14] = "uint64",      [15] = "int8",      [16] = "int16", [17] = "int32",  [18] = "int64",
    [19] = "json",        [21] = "interval"};
static const char *const logical_types[] = {
    [11] = "null", [14] = "uuid", [15] = "float32", [16] = "variant", [17] = "geometry"};

static const char *look_up(const char *const *names, size_t count, int64_t number) {
    return number >= 0 && (size_t)number < count ? names[number] : NULL;
}

static const char *time_type(cursor *in, bool has_date) {
    bool is_utc = false;
    int unit = 0;
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        is_utc |= f.id == TIME_IS_UTC && f.type == THRIFT_TRUE;
        if (f.id != TIME_UNIT || f.type != THRIFT_STRUCT) {
            thrift_skip(in, f);
            continue;
        }
        for (thrift_field choice = {0}; thrift_next(in, &choice); thrift_skip(in, choice))
            unit = choice.id;
    }
    if (!has_date)
        return is_utc ? "timetz" : unit == UNIT_NANOS ? "time_ns" : "time";
    if (unit == UNIT_NANOS)
        return is_utc ? "timestamptz_ns" : "timestamp_ns";
    return is_utc ? "timestamptz" : unit == UNIT_MILLIS ? "timestamp_ms" : "timestamp";
}

static const char *logical_type(cursor in) {
    thrift_field f = {0};
    if (!thrift_next(&in, &f) || f.type != THRIFT_STRUCT)
        return NULL;
    if (f.id == LOGICAL_TIME || f.id == LOGICAL_TIMESTAMP)
        return time_type(&in, f.id == LOGICAL_TIMESTAMP);
    return look_up(logical_types, COUNT_OF(logical_types), f.id);
}

const char *parquet_value_type(arena *a, span element) {
    int64_t physical = -1, converted = -1, scale = 0, precision = 0;
    span logical = {0};
    cursor in = cursor_over(element);
    for (thrift_field f = {0}; thrift_next_of(&in, &f, schema_element_shape);) {
        if (f.id == ELEMENT_TYPE)
            physical = thrift_int(&in, f);
        else if (f.id == ELEMENT_CONVERTED_TYPE)
            converted = thrift_int(&in, f);
        else if (f.id == ELEMENT_SCALE)
            scale = thrift_int(&in, f);
        else if (f.id == ELEMENT_PRECISION)
            precision = thrift_int(&in, f);
        else if (f.id == ELEMENT_LOGICAL_TYPE)
            logical = thrift_skip(&in, f);
        else
            thrift_skip(&in, f);
    }
    if (in.failed)
        return NULL;
    const char *type = logical.data ? logical_type(cursor_over(logical)) : NULL;
    if (type)
        return type;
    if (converted == CONVERTED_DECIMAL)
        return precision > 0 && precision <= MOST_DECIMAL_DIGITS && scale >= 0 && scale <= precision
                   ? arena_printf(a, "decimal(%d,%d)", (int)precision, (int)scale)
                   : NULL;
    return converted >= 0 ? look_up(converted_types, COUNT_OF(converted_types), converted)
                          : look_up(physical_types, COUNT_OF(physical_types), physical);
}
