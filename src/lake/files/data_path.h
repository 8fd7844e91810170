/* Whether the lake's paths really lead to its files. A relative path starts where the writers run,
 * which no catalog records, so it may mean any folder until something anchors it. */
#ifndef DREDGE_LAKE_FILES_DATA_PATH_H
#define DREDGE_LAKE_FILES_DATA_PATH_H

#include "lake/lake.h"

#define LAKE_MARKER_PREFIX ".dredge-lake-"

const char *lake_marker_path(arena *a, const lake *l); /* see lake/files/marker.h */

/* Whether a full path is a relative one that does not start with the data path. */
bool lake_path_floats(const lake *l, const char *path);

/* Before anything is written or deleted. NOT_FOUND, with what would anchor it, if the data path or
 * the folder of `table` is relative and not shown to start here. `table` may be NULL. */
status lake_require_anchor(lake *l, const lake_table *table, error *err);

/* For a step that writes files without reading any. It also refuses an absolute data path that
 * lacks the lake's files: with a disk not mounted, rows would go where no reader looks. */
status lake_confirm_data_path(lake *l, error *err);

#endif
