/* Makes a table's bounds cover rows that come back. DuckLake's own rewrite narrows them to the rows
 * that are live, so they may no longer. */
#ifndef DREDGE_COMPACT_COMMIT_TABLE_BOUNDS_H
#define DREDGE_COMPACT_COMMIT_TABLE_BOUNDS_H

#include "compact/work/as_of.h"

/* Lists the bounds that must change to cover the table's files, the statistics of `more`, and its
 * inlined rows up to the snapshot. No bound is narrowed; a missing one is set only if every part
 * has one. `inlined` may hold those of other tables too. */
status widen_table_bounds(stats_list *changed, arena *a, const as_of *at,
                          const inlined_list *inlined, const file_list *more, error *err);
/* The same for a copy of the table as of the snapshot, all of whose rows are in `files`. */
status widen_copy_bounds(stats_list *changed, arena *a, const as_of *at, const file_list *files,
                         error *err);
/* The statistics that the next page of inlined rows would have in a file, but for the columns that
 * Parquet cannot hold. `work` holds an engine until it is freed. */
status measure_inlined_page(stats_list *out, arena *a, arena *work, work_context *w, lake *l,
                            inlined_page *page, error *err);

#endif
