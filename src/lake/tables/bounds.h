/* The statistics of whole tables, by which DuckDB prunes queries and answers min and max. */
#ifndef DREDGE_LAKE_TABLES_BOUNDS_H
#define DREDGE_LAKE_TABLES_BOUNDS_H

#include "lake/files/files.h"

/* `nulls` is 1 if a column may hold a NULL, and 0 if it holds none. */
status lake_read_bounds(stats_list *out, arena *a, lake *l, int64_t table_id, error *err);
/* The table's `record_count`, or NONE. */
status lake_read_record_count(int64_t *count, lake *l, int64_t table_id, error *err);
/* These two run inside a transaction. */
status lake_write_bounds(lake *l, int64_t table_id, const stats_list *bounds, error *err);
/* Lifts `record_count` above any live count, so that DuckDB does not answer min and max from the
 * bounds. A `table_id` of NONE stands for every table. */
status lake_mark_bounds_inexact(lake *l, int64_t table_id, error *err);

#endif
