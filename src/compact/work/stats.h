/* The statistics of new files. They decide pruning, so a bound that is in doubt is left out. */
#ifndef DREDGE_COMPACT_WORK_STATS_H
#define DREDGE_COMPACT_WORK_STATS_H

#include "base/json.h"
#include "lake/files/files.h"
#include "lake/tables/layout.h"
#include "parquet/join/written.h"

/* A member of one column's entry in DuckDB's statistics: NULL or NONE if it is missing. Text with a
 * NUL in it, which a catalog cannot hold, counts as missing. */
const char *stats_text(const json_t *stats, const char *name);
int64_t stats_number(const json_t *stats, const char *name);
/* Reads the `column_statistics` of DuckDB's COPY ... RETURN_STATS, given as JSON. */
status stats_from_copy(stats_list *out, arena *a, const column *columns, const char *json,
                       size_t json_bytes, error *err);
/* Takes those of a file that dredge encoded itself. */
stats_list stats_from_written(arena *a, const column *columns, const written_file *file);
/* The statistics of the parts taken as one file. */
stats_list stats_combine(arena *a, const column *columns, const stats_list *const *parts,
                         size_t count);

enum {
    UNORDERED = 2
};

/* -1, 0 or 1 for two bounds of a column, or UNORDERED if their text does not tell. */
int stats_compare_bounds(const column *c, const char *x, const char *y);
/* Widens the bounds of `sum`, which has both, to cover those of `part`. False if that cannot be
 * told, because `part` lacks a bound or their order is not known. */
bool stats_widen(column_stats *sum, const column *c, const column_stats *part);
/* Keeps only the counts of the columns whose ids `ids` lists, and of all that is nested in them. */
void stats_drop_bounds(stats_list *stats, const column *columns, const char *ids);
/* The same for those that were written in a type whose bounds would mislead in the table's,
 * or in one that it got later. */
void stats_drop_foreign_bounds(stats_list *stats, const column *written, const column *declared,
                               const revision_list *later);

#endif
