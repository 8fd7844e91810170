/* The repository that a command's settings name. */
#ifndef DREDGE_BACKUP_REPOSITORY_OPEN_H
#define DREDGE_BACKUP_REPOSITORY_OPEN_H

#include "backup/repository/repository.h"
#include "policy/policy.h"

/* Opens it with a store and scratch space of its own. INVALID if they name none. With `create` it
 * need not exist, and the first backup makes it, unless the lake has stored it. It closes with `a`.
 */
status repository_open_named(repository **out, arena *a, const settings *s, bool create,
                             error *err);
/* The same for the one at this resolved path. */
status repository_open_at(repository **out, arena *a, const settings *s, const char *path,
                          bool create, error *err);
/* Before a lake stores the repository at this resolved path: creates it if need be, and refuses one
 * that could not hold the lake's backups. Unless the lake is in LAKE_MAINTAIN, it only checks. */
status repository_establish(lake *l, const settings *s, const char *path, error *err);

#endif
