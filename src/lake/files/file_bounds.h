/* What the catalog records of one column for each data file of a table, live or ended. */
#ifndef DREDGE_LAKE_FILES_FILE_BOUNDS_H
#define DREDGE_LAKE_FILES_FILE_BOUNDS_H

#include "lake/files/files.h"
#include "lake/tables/layout.h"

/* Text is borrowed for the call, and NULL unless it is UTF-8 without a NUL. */
typedef struct file_bounds {
    int64_t file_id, rows;
    bool added; /* another program wrote the file and its statistics */
    column_stats stats;
} file_bounds;

typedef status (*bounds_visitor)(void *context, const file_bounds *bounds, error *err);

/* Visits the files that have statistics of the column. */
status lake_visit_file_bounds(lake *l, int64_t table_id, int64_t column_id, bounds_visitor visit,
                              void *context, error *err);
/* Visits the files whose partition values fit `spec`, with that of one key as both bounds. */
status lake_visit_partition_values(lake *l, int64_t table_id, const partition_spec *spec,
                                   size_t key, bounds_visitor visit, void *context, error *err);

#endif
