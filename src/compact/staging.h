/* Writes a loaded page of inlined rows as scratch files, which are then read like any other. */
#ifndef DREDGE_COMPACT_STAGING_H
#define DREDGE_COMPACT_STAGING_H

#include "compact/task.h"

typedef struct staging {
    arena *arena;
    sql *duckdb; /* holds dredge_rows */
    scratch *scratch;
    const column *columns;
    const write_options *options;
} staging;

/* Writes the rows `r` for which `condition` holds to the file's path and under its key, in the
 * order of a version_list. Sets its rows and sizes. */
status staging_write(stored_file *file, const staging *s, const char *condition, error *err);
/* Takes the rows out of the page that would not read back from Parquet as they are. */
status staging_remove_inexact(int64_t *removed, const staging *s, error *err);

#endif
