/* What the catalog knows of one column in each live file of a table. */
#ifndef DREDGE_LAKE_FILES_RANGES_H
#define DREDGE_LAKE_FILES_RANGES_H

#include "lake/lake.h"

typedef struct file_range {
    int64_t file_id, rows;
    int64_t deleted_rows;    /* by its delete file and inlined */
    int64_t newest_snapshot; /* that wrote one of its rows */
    bool is_added, has_stats;
    int64_t nulls;         /* or NONE */
    const char *min, *max; /* or NULL; borrowed until the next row */
} file_range;

status lake_read_ranges(sql_rows **out, arena *a, lake *l, int64_t table_id, int64_t column_id,
                        error *err); /* by file id */
bool lake_next_range(file_range *out, sql_rows *rows);

#endif
