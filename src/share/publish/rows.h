/* Turns the difference of a source table into new files of the target. It commits nothing. */
#ifndef DREDGE_SHARE_PUBLISH_ROWS_H
#define DREDGE_SHARE_PUBLISH_ROWS_H

#include "compact/plan/difference.h"
#include "lake/history/publication.h"
#include "lake/state/shares.h"
#include "share/publish/selection.h"

typedef struct table_refresh {
    arena *arena;
    const selection *selection;
    const char *key;
    /* Since the last refresh, or all rows for a new table. It speaks as a rollback would: the rows
     * that "leave" are the source's new ones, and those that "return" are its old ones. */
    const difference *difference;
    work_context *work_context; /* on the source's storage */
    const share_records *records;
    lake *target;
    published_table *table; /* gets the files that end and begin */
    int64_t rows_written, rows_removed;
} table_refresh;

/* Each file is durable, and its map is in the source, when this returns. NOT_FOUND or CORRUPT if a
 * file or a map does not say what it should, which a rebuild may not need to ask. */
status refresh_rows(table_refresh *r, error *err);

#endif
