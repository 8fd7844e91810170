/* Cuts rows into consecutive ranges of partition and sort key, each small enough to sort in memory.
 * A sample gives the limits of the ranges, and one pass deals the rows out to scratch files. */
#ifndef DREDGE_COMPACT_WORK_ORDER_SCATTER_H
#define DREDGE_COMPACT_WORK_ORDER_SCATTER_H

#include "compact/work/encoding.h"

typedef LIST(segment_list) range_list;

/* Adds the ranges of the rows of `e` to `out`, in order. Each has about `range_rows` rows, and none
 * is empty. Their files last as long as `a` at most. If one range is enough and one query can read
 * it, its segments are those of `e`. */
status scatter_rows(range_list *out, arena *a, work_context *w, const encoding *e,
                    int64_t range_rows, error *err);
/* Removes the scratch files of a range that has been read. */
void range_discard(const segment_list *range);
/* About what a row takes in DuckDB's memory. */
int64_t encoding_row_bytes(const encoding *e);

#endif
