/* Tables that were dropped and have expired. The catalog has forgotten them, but their files may
 * still be queued or orphaned, and backups may still have them. Such a file is known only by its
 * folder and its own columns. */
#ifndef DREDGE_EDIT_ERASE_EXPIRED_H
#define DREDGE_EDIT_ERASE_EXPIRED_H

#include "backup/repository/repository.h"
#include "compact/plan/condition.h"
#include "edit/erase/rows.h"

typedef LIST(repository *) repository_set;

/* The folder in the data path that DuckLake gives a new "schema.table", with a final slash. */
const char *expired_folder(arena *a, const char *table);

typedef enum expired_owner {
    EXPIRED_NONE,     /* the file does not lie where a table of this lake would */
    EXPIRED_NAMESAKE, /* it lies in the folder of the name */
    EXPIRED_UNKNOWN,  /* in another, whose table may have been renamed */
} expired_owner;

/* For a file in no folder of the catalog's tables, by its path within the data path, or NULL. */
expired_owner expired_owner_of(const char *inside, const char *table);

/* The condition over a file's own columns. It serves all files with that `schema_hash`. */
status expired_condition(condition **out, arena *a, const parquet_footer *footer, const char *where,
                         error *err);

/* For a name that the catalog does not know. Sets `table` to its full spelling if a backup or a
 * file shows that there was such a table, and else to NULL. INVALID if the condition fits none of
 * what is left. Changes nothing. */
status expired_find_table(const char **table, arena *a, lake *l, const repository_set *repositories,
                          const erase_request *request, error *err);

#endif
