/* Numbers are compared as unsigned keys, and all else as bytes. */
#include "parquet/join/bounds.h"

#include "parquet/format.h"

#include <math.h>

enum {
    MOST_BOUND_BYTES = 256 /* as in DuckDB */
};

static bool is_number(const leaf *l) {
    return l->physical < PHYSICAL_BYTES;
}

/* Puts -0.0 before 0.0. */
static inline uint64_t key_of(const uint8_t *value, size_t width, value_kind kind) {
    const uint64_t sign = UINT64_C(1) << 63;
    const uint64_t bits = width == 8   ? load_u64(value)
                          : width == 4 ? (uint64_t)load_u32(value) << 32
                                       : *value;
    return kind == VALUE_UNSIGNED ? bits : kind == VALUE_FLOAT && bits & sign ? ~bits : bits ^ sign;
}

static inline int compare_bytes(span left, span right, value_kind kind) {
    if (left.bytes && right.bytes && left.data[0] != right.data[0])
        return kind == VALUE_WIDE_DECIMAL ? (left.data[0] ^ 0x80) - (right.data[0] ^ 0x80)
                                          : left.data[0] - right.data[0];
    const int order = memcmp(left.data, right.data, MIN(left.bytes, right.bytes));
    return order ? order : COMPARE(left.bytes, right.bytes);
}

static int compare(const leaf *l, span left, span right) {
    if (!is_number(l))
        return compare_bytes(left, right, l->kind);
    return COMPARE(key_of(left.data, l->width, l->kind), key_of(right.data, l->width, l->kind));
}

static inline __attribute__((always_inline)) bounds find_numbers(span plain, size_t width,
                                                                 value_kind kind) {
    bounds found = {.min.bytes = width, .max.bytes = width};
    uint64_t least = UINT64_MAX, greatest = 0;
    for (const uint8_t *at = plain.data; at < plain.data + plain.bytes; at += width) {
        if (kind == VALUE_FLOAT && isnan(float_of((span){at, width}))) {
            found.has_nan = true;
            continue;
        }
        const uint64_t key = key_of(at, width, kind);
        found.min.data = key <= least ? at : found.min.data;
        found.max.data = key >= greatest ? at : found.max.data;
        least = MIN(least, key);
        greatest = MAX(greatest, key);
    }
    return found;
}

bounds bounds_find(const leaf *l, span plain, size_t count) {
    bounds found = {0};
    if (l->kind == VALUE_UNORDERED)
        return found;
    if (is_number(l) && l->kind != VALUE_FLOAT && l->kind != VALUE_UNSIGNED)
        return l->width == 4 ? find_numbers(plain, 4, VALUE_SIGNED)
                             : find_numbers(plain, 8, VALUE_SIGNED);
    if (is_number(l))
        return find_numbers(plain, l->width, l->kind);
    for (const uint8_t *at = plain.data; count--;) {
        const span value = next_value(&at, l->width);
        if (!found.min.data || compare_bytes(value, found.min, l->kind) < 0)
            found.min = value;
        if (!found.max.data || compare_bytes(value, found.max, l->kind) > 0)
            found.max = value;
    }
    return found;
}

/* One byte more than a bound may have shows that it must be cut. */
static span copy_start(arena *a, span value) {
    const size_t bytes = MIN(value.bytes, MOST_BOUND_BYTES + 1);
    return (span){(const uint8_t *)arena_strndup(a, (const char *)value.data, bytes), bytes};
}

void bounds_widen(bounds *sum, arena *a, const leaf *l, const bounds *part) {
    sum->has_nan |= part->has_nan;
    if (!part->min.data)
        return;
    if (!sum->min.data || compare(l, part->min, sum->min) < 0)
        sum->min = copy_start(a, part->min);
    if (!sum->max.data || compare(l, part->max, sum->max) > 0)
        sum->max = copy_start(a, part->max);
}

/* A start of a long value, which splits no character of a text. */
static span cut_down(span value, bool is_text) {
    value.bytes = MOST_BOUND_BYTES;
    while (is_text && value.bytes && (value.data[value.bytes] & 0xC0) == 0x80)
        value.bytes--;
    return value;
}

/* A short value above a long one: its start, with the last byte that can be raised raised. */
static span cut_up(arena *a, span value, bool is_text) {
    for (size_t bytes = MOST_BOUND_BYTES; bytes; bytes--) {
        if (value.data[bytes - 1] < (is_text ? 0x7F : 0xFF)) {
            uint8_t *raised = memcpy(arena_alloc(a, bytes, 1), value.data, bytes);
            raised[bytes - 1]++;
            return (span){raised, bytes};
        }
    }
    return (span){0};
}

void bounds_record(chunk_statistics *out, arena *a, const leaf *l, const bounds *found) {
    /* Readers skip by these bounds without a thought of NaN, which SQL puts above all numbers. */
    if (!found->min.data || found->has_nan || l->width > MOST_BOUND_BYTES)
        return;
    const bool is_text = l->kind == VALUE_TEXT;
    out->is_signed = is_number(l) && l->kind != VALUE_UNSIGNED;
    out->min_is_cut = found->min.bytes > MOST_BOUND_BYTES;
    out->max_is_cut = found->max.bytes > MOST_BOUND_BYTES;
    out->max = out->max_is_cut ? cut_up(a, found->max, is_text) : copy_start(a, found->max);
    if (out->max.data)
        out->min = copy_start(a, out->min_is_cut ? cut_down(found->min, is_text) : found->min);
}
