/* The file `.dredge-lake-<mark>` in the data path. It tells other lakes that the path is in use,
 * and tells this lake's catalog from copies of it, to which all newer files look like orphans. */
#ifndef DREDGE_LAKE_FILES_MARKER_H
#define DREDGE_LAKE_FILES_MARKER_H

#include "lake/lake.h"

typedef struct lake_marker {
    const char *rival; /* why the data path may be another catalog's; or NULL */
    const char *due;   /* the text that would name this catalog, unless it is there; or NULL */
    bool exists;
} lake_marker;

/* Whether dredge itself can read and write the data path, as it cannot for some delegated lakes. */
bool lake_storage_is_in_reach(lake *l);

/* All empty where the storage is out of reach. UNSUPPORTED if a newer dredge wrote the marker. */
status lake_read_marker(lake_marker *out, arena *a, lake *l, error *err);
/* Writes what is due, also in a rival's place. Does nothing in a dry run, and makes no folder.
 * NOT_FOUND if the data path is not shown to be the lake's. */
status lake_write_marker(lake_marker *marker, lake *l, error *err);

/* For a marker with another mark. `ours` is true if this catalog left it, before the schema that
 * gave it that mark was dropped. Otherwise `catalog` is the one that it names, or NULL. */
status lake_judge_marker(bool *ours, const char **catalog, arena *a, lake *l, const char *path,
                         error *err);

#endif
