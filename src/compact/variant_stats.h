/* The statistics of the fields that DuckDB shredded out of a VARIANT column. */
#ifndef DREDGE_COMPACT_VARIANT_STATS_H
#define DREDGE_COMPACT_VARIANT_STATS_H

#include "base/json.h"
#include "lake/files.h"

/* `all` is the `column_statistics` of a COPY, and `path` the column's quoted path in it. Sets the
 * column's size, and its `extra` to DuckLake's list of the fields that were shredded in full. */
void variant_stats_read(column_stats *out, arena *a, const json_t *all, const char *path);

#endif
