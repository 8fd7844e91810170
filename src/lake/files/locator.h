/* Where a path leads: whether it is inside the data path, which file it is, and whose folder it is
 * in. Spelling decides nothing, so links, `//` and `..` cannot mislead a deletion. */
#ifndef DREDGE_LAKE_FILES_LOCATOR_H
#define DREDGE_LAKE_FILES_LOCATOR_H

#include "lake/lake.h"

typedef struct locator locator;

status locator_open(locator **out, arena *a, lake *l, error *err); /* ends with the arena */

typedef struct lake_place {
    const char *path;   /* as it was given */
    const char *inside; /* resolved, relative to the data path; NULL unless known to lie there */
    const char *doubt;  /* why it could not be looked at, or NULL */
    bool floats;        /* it is relative, so from another folder it would be another file */
    bool identified;    /* whether the next two are known */
    bool exists;        /* as for store_identify */
    uint64_t identity;
} lake_place;

/* Asks the store about the folder only, and remembers the answer. Leaves the file unidentified. */
lake_place locator_place(locator *loc, arena *a, const char *path);
/* Also identifies the file, where that is possible. */
lake_place locator_identify(locator *loc, arena *a, const char *path);

/* Tables share a folder when one replaced another, or took the name that another gave up. */
typedef struct table_folder {
    uint64_t identity;
    size_t index;                    /* below the lake's count of tables */
    LIST(const lake_table *) tables; /* those that still exist first, then the newest */
} table_folder;

/* The table folder that holds a file, directly or under `key=value` folders; or NULL. The lake's
 * tables must not be loaded again between calls. */
const table_folder *locator_owner(locator *loc, const char *path);

/* Whether so many of the files in a table's folder are unknown that a second lake may be using it.
 */
static inline bool may_be_another_lake(int64_t orphans, int64_t files) {
    return orphans > 10 && orphans * 2 > files;
}

/* A set of files that errs towards containing one, so use it only to spare files. It holds each by
 * identity and by path, and by bare name if it floats or could not be identified. Empty when
 * zeroed. */
typedef struct place_set {
    int64_list keys;
    bool has_names;
} place_set;

void place_set_add(place_set *set, arena *a, const lake_place *place);
void place_set_seal(place_set *set); /* between adding and asking */
bool place_set_has(const place_set *set, const lake_place *place);

#endif
