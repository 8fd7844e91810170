/* Compares the files that a catalog needs with those that lie in another data path, and points the
 * catalog there. The lists are tables beside it, so their length does not count against memory.
 * For lake_open_copy only. Paths are relative to the new data path, unless they are the source's.
 */
#ifndef DREDGE_LAKE_FILES_MIRROR_H
#define DREDGE_LAKE_FILES_MIRROR_H

#include "lake/catalog/relocate.h"

typedef struct mirror {
    relocation relocation;
    sql_bulk *listed, *owned;
} mirror;

status mirror_begin(mirror *out, arena *a, lake *l, error *err);
status mirror_add_source(mirror *m, const char *full_path, int64_t bytes, error *err);
status mirror_add_found(mirror *m, const char *path, int64_t bytes, error *err);
/* A path that an earlier copy wrote, or was about to. No other is ever called surplus. */
status mirror_add_owned(mirror *m, const char *path, error *err);
/* After those. A queued file stays in the queue only while both sides have it. */
status mirror_apply(mirror *m, const char *source_data_path, error *err);

typedef struct mirror_file {
    const char *source, *path;
    int64_t id, bytes;                 /* of its newest record */
    int64_t listed_bytes, found_bytes; /* in the source and here, or NONE */
    bool owned;
} mirror_file;

/* The files that some snapshot needs. Each is borrowed until the next. */
status mirror_needed(sql_rows **out, arena *a, mirror *m, error *err);
bool mirror_next_needed(mirror_file *out, sql_rows *rows);
/* Path and size of the owned files that were found, and that the catalog does not name. */
status mirror_surplus(sql_rows **out, arena *a, mirror *m, error *err);
/* The paths that were found, and are not owned. */
status mirror_strangers(sql_rows **out, arena *a, mirror *m, error *err);
/* The paths that are needed, or owned and found. */
status mirror_claims(sql_rows **out, arena *a, mirror *m, error *err);

#endif
