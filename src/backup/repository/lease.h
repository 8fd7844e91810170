/* Keeps pruning and backups apart on storage that has no locks. Each writes a lease and then looks
 * for the other's, so at least one of the two sees the other. A lease says all in its name. */
#ifndef DREDGE_BACKUP_REPOSITORY_LEASE_H
#define DREDGE_BACKUP_REPOSITORY_LEASE_H

#include "backup/repository/repository.h"
#include "base/clock.h"

/* How long a lease counts while its process may be alive. Pruning stops well within its own. A
 * backup may overrun, and so makes sure after its manifest that nobody has given it up. */
#define BACKUP_LEASE_US DAY_US
#define PRUNE_LEASE_US HOUR_US

typedef enum lease_kind {
    LEASE_BACKUP, /* the backup with this id is being written */
    LEASE_PRUNE,
    LEASE_REMOVE, /* the backup with this id is being removed */
    LEASE_ENDED,  /* the lease with this id has ended, but the storage would not delete it */
    LEASE_KINDS,
} lease_kind;

typedef struct lease {
    lease_kind kind;
    const char *id, *path;
    bool live;
} lease;

typedef LIST(lease) lease_list;

status lease_read_all(lease_list *out, arena *a, repository *r, error *err);
/* Whether a lease, live or not, explains why that backup has no manifest. */
bool lease_names_backup(const lease_list *leases, const char *id);
/* Sets `out` even if it fails, as the lease may have been written all the same. */
status lease_take(lease *out, arena *a, repository *r, lease_kind kind, const char *id, error *err);
void lease_end(repository *r, const lease *held);

#endif
