/* What a copy of a lake knows of its source, and of the state in which `dredge copy` left it. */
#ifndef DREDGE_LAKE_STATE_ORIGIN_H
#define DREDGE_LAKE_STATE_ORIGIN_H

#include "lake/lake.h"

typedef struct lake_origin {
    const char *source_data_path; /* NULL if the lake is no copy */
    const char *data_path;        /* the same, if only the catalog was copied */
    int64_t snapshot, snapshot_us;
    int64_t files; /* that its snapshots used */
    int64_t copied_us;
} lake_origin;

status lake_read_origin(lake_origin *out, arena *a, lake *l, error *err); /* creates nothing */
status lake_write_origin(lake *l, const lake_origin *origin, error *err);

/* When a snapshot was made, which tells it from another lake's of that id. 0 if that cannot be
 * read, and NOT_FOUND if there is no such snapshot. */
status lake_read_snapshot_time(int64_t *time_us, lake *l, int64_t snapshot, error *err);

#endif
