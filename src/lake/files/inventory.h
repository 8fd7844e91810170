/* Everything that lies under the data path, and what the catalog makes of each file. */
#ifndef DREDGE_LAKE_FILES_INVENTORY_H
#define DREDGE_LAKE_FILES_INVENTORY_H

#include "lake/files/locator.h"

typedef enum file_class {
    FILE_LIVE,
    FILE_HISTORY,
    FILE_QUEUED,
    FILE_ORPHAN,  /* named as this lake names files, in a table's folder, and not in the catalog */
    FILE_FOREIGN, /* anything else that is not in the catalog */
    FILE_CATALOG, /* the catalog's own file or one that goes with it, or a lake's marker */
} file_class;

typedef enum file_author {
    AUTHOR_UNKNOWN,      /* not a name that DuckLake gives */
    AUTHOR_DUCKLAKE,     /* any writer of any lake */
    AUTHOR_DREDGE,       /* dredge, for the lake with this mark */
    AUTHOR_OTHER_DREDGE, /* dredge, for another lake */
} file_author;

file_author file_author_of(const char *name, const char *mark); /* also of a swept file */
/* Whether two records of one path must have the same bytes. DuckLake never uses one of its own
 * names twice, but an added file can be replaced under its name and added again. */
bool file_is_same_version(const char *path, int64_t file_id, int64_t other_id);

#define SWEPT_SUFFIX ".swept"
/* The path that a swept orphan had, or NULL if this is none. */
const char *swept_file_name(arena *a, const char *path);

typedef struct inventory_file {
    store_object object;
    file_class class;
    file_author author;
    const table_folder *folder; /* or NULL */
} inventory_file;

typedef struct inventory inventory;

/* Lists first and reads the catalog afterwards, so that a file committed in between is known.
 * Fails unless the listing is complete. Loads the lake's tables again; they must then stay put. */
status inventory_open(inventory **out, arena *a, lake *l, error *err);
/* How many live files the listing should have held and did not. `example` is set if any. */
int64_t inventory_missing(const inventory *s, const char **example);
/* Starts or restarts the reading. */
status inventory_rewind(inventory *s, error *err);
bool inventory_next(inventory_file *out, inventory *s); /* borrowed until the next call */

/* Signs that another lake has this data path. Each is NULL if there is none. */
typedef struct other_lake {
    const char *marker, *catalog; /* its marker, and what that names */
    const char *file;             /* one that dredge wrote for it */
} other_lake;

/* A lake whose marker lies in a folder further down has its own data path. Rewinds the reading. */
status inventory_find_other_lake(other_lake *out, inventory *s, error *err);

#endif
