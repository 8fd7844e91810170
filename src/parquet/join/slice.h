/* Whole rows of a column in memory, borrowed. */
#ifndef DREDGE_PARQUET_JOIN_SLICE_H
#define DREDGE_PARQUET_JOIN_SLICE_H

#include "parquet/join/leaf.h"
#include "parquet/join/values.h"

typedef struct slice {
    span definitions, repetitions, plain;
} slice;

/* A place between two rows of a column. */
typedef struct column_mark {
    size_t entries, plain_bytes;
} column_mark;

column_mark column_end(const column_values *column);
slice column_since(const column_values *column, column_mark start);
/* Moves a slice of the column to an earlier place in it, and returns the place after it. */
column_mark column_move(column_values *column, column_mark to, slice part);
void column_truncate(column_values *column, column_mark end);
void column_shrink(column_values *column); /* gives unused room back, which voids its slices */

/* Takes rows off the start of a slice that has as many. */
slice slice_take(slice *rest, const leaf *l, size_t rows);
size_t slice_value_count(const slice *s, const leaf *l);
size_t count_level(span levels, uint8_t level);

#endif
