/* The least and the greatest of plain values, in the order that Parquet gives to their type. */
#ifndef DREDGE_PARQUET_JOIN_BOUNDS_H
#define DREDGE_PARQUET_JOIN_BOUNDS_H

#include "parquet/describe.h"
#include "parquet/join/leaf.h"

typedef struct bounds {
    span min, max; /* absent if there is no value but NaN, or no order */
    bool has_nan;
} bounds;

/* The result borrows from `plain`. */
bounds bounds_find(const leaf *l, span plain, size_t count);
/* What `sum` takes from `part` is copied, though of a long value only enough for bounds_record. */
void bounds_widen(bounds *sum, arena *a, const leaf *l, const bounds *part);
/* Sets the bounds of `out`, which borrows nothing. Long ones are cut so that they still cover the
 * values, and left out if they cannot be. */
void bounds_record(chunk_statistics *out, arena *a, const leaf *l, const bounds *found);

#endif
