/* What a backup needs to know of a catalog. */
#ifndef DREDGE_LAKE_CATALOG_CONTENTS_H
#define DREDGE_LAKE_CATALOG_CONTENTS_H

#include "lake/history/snapshots.h"

/* The lake as a copy from lake_export_catalog describes it, with the storage of `l`. */
status lake_view_copy(lake **out, arena *a, const lake *l, sql *duckdb, const char *data_path,
                      error *err);

typedef struct named_file {
    const char *kind; /* "data", "delete" or "queued" */
    int64_t id;
    const char *path; /* full; as it is stored if `unresolved` */
    bool unresolved;  /* its table's folder is unknown */
    int64_t bytes;    /* NONE where the catalog does not say */
} named_file;

/* The data and delete files of every snapshot, and the queue. */
status lake_read_named_files(sql_rows **out, arena *a, lake *l, error *err);
bool lake_next_named_file(named_file *out, arena *a, const lake *l, sql_rows *files);

/* The times of the oldest and the newest snapshot; 0 for one that cannot be read. */
status lake_read_time_span(int64_t *oldest_us, int64_t *newest_us, arena *a, lake *l, error *err);
/* Its mark, and then those that it would come to have if its oldest schemas were expired. */
status lake_read_marks(text_list *marks, arena *a, lake *l, error *err);

/* For a backup's copy from which inlined rows were erased: drops what it kept beside them. */
status lake_drop_stale_zeros(lake *l, error *err);

#endif
