/* Notices a catalog that has gone back behind its newest backup, as after a provider's restore.
 * Its queue may then name files that the later state used, and the later files look like orphans.
 */
#ifndef DREDGE_BACKUP_STALE_CATALOG_H
#define DREDGE_BACKUP_STALE_CATALOG_H

#include "backup/repository/repository.h"

/* Sets `reason` to one for a hold, or to NULL if the catalog carries on from that backup, is on
 * hold already, or has been released from a hold since. Changes nothing. */
status stale_catalog_find(const char **reason, arena *a, lake *l, repository *r, error *err);
/* Places that hold, as a problem for the observer. It must precede a backup, which would become the
 * newest. */
status stale_catalog_hold(lake *l, repository *r, observer *o, error *err);
/* Whether the lake's history runs through this backup, so that an id means the same in both. */
status backup_precedes_lake(bool *precedes, lake *l, const backup_manifest *backup, error *err);

#endif
