/* A leaf column in memory, between the decoder and the encoder. */
#ifndef DREDGE_PARQUET_JOIN_VALUES_H
#define DREDGE_PARQUET_JOIN_VALUES_H

#include "base/buffer.h"

/* An entry is a value, a NULL or an empty list; a flat column has one for each row. */
typedef struct column_values {
    /* A byte for each entry. In a flat column that may be NULL, 0 is NULL and 1 a value. */
    buffer definitions;
    buffer repetitions; /* a byte for each entry; empty unless the column is in a list or a map */
    /* The values without the NULLs, in Parquet's PLAIN encoding: numbers are little-endian, and
     * text follows its length in four bytes. Only a boolean differs: it is a byte, 0 or 1. */
    buffer plain;
} column_values;

static inline column_values column_values_in(arena *a) {
    return (column_values){{.arena = a}, {.arena = a}, {.arena = a}};
}

#endif
