/* What the joiner knows of a leaf column: its levels, and the layout and meaning of its values. */
#ifndef DREDGE_PARQUET_JOIN_LEAF_H
#define DREDGE_PARQUET_JOIN_LEAF_H

#include "parquet/schema.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are copied as Parquet has them");

typedef enum value_kind {
    VALUE_UNORDERED, /* intervals, and times with a zone */
    VALUE_SIGNED,    /* integers and decimals */
    VALUE_UNSIGNED,  /* booleans too */
    VALUE_FLOAT,
    VALUE_DATE,
    VALUE_TIME,
    VALUE_TIMESTAMP,
    VALUE_TIMESTAMP_UTC,
    VALUE_WIDE_DECIMAL, /* big-endian */
    VALUE_UUID,
    VALUE_TEXT,
    VALUE_BLOB,
} value_kind;

typedef struct leaf_levels {
    uint8_t definition, repetition;
} leaf_levels;

typedef struct leaf {
    int64_t id;
    const span *path;
    size_t path_length;
    int physical;
    size_t width; /* of a plain value in memory; 0 if each follows its length */
    value_kind kind;
    int scale; /* the digits after the point, of a decimal or of a second */
    leaf_levels most;
    leaf_levels shared; /* those of the innermost group that also holds the leaf before it */
} leaf;

typedef LIST(leaf) leaf_list;

enum {
    LENGTH_BYTES = 4
};

/* The data columns of a schema, of which the result borrows nothing. A type that the joiner does
 * not know is UNSUPPORTED. Errors do not name the file. */
status leaves_of(leaf_list *out, arena *a, const file_schema *schema, error *err);
leaf leaf_of_internal(arena *a, internal_column column);
size_t physical_width(int physical, size_t fixed_bytes);

static inline uint32_t load_u32(const void *from) {
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t load_u64(const void *from) {
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* A plain FLOAT or DOUBLE. */
static inline double float_of(span value) {
    union {
        float narrow;
        double wide;
    } number;
    if (value.bytes == sizeof number.narrow) {
        memcpy(&number.narrow, value.data, sizeof number.narrow);
        return number.narrow;
    }
    memcpy(&number.wide, value.data, sizeof number.wide);
    return number.wide;
}

/* Steps over a plain value that is known to be whole, and returns it without its length. */
static inline span next_value(const uint8_t **at, size_t width) {
    const span value = width ? (span){*at, width} : (span){*at + LENGTH_BYTES, load_u32(*at)};
    *at = value.data + value.bytes;
    return value;
}

#endif
