/* Makes a table's bounds cover rows that come back. DuckLake's own rewrite narrows them to the rows
 * that are live, so they may no longer. */
#ifndef DREDGE_COMPACT_COVER_H
#define DREDGE_COMPACT_COVER_H

#include "compact/workshop.h"
#include "lake/files.h"
#include "lake/inlined.h"
#include "lake/layout.h"

/* Lists the bounds that must change to cover the statistics of `files` and the table's inlined rows
 * up to `snapshot`. No bound is narrowed; a missing one is set only if every part has one.
 * `inlined` may hold those of other tables too. */
status cover_rows(stats_list *changed, arena *a, workshop *w, lake *l, table_layout *layout,
                  const file_list *files, const inlined_list *inlined, int64_t snapshot,
                  error *err);

#endif
