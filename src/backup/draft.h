/* A backup as a lake that may be changed, without restoring it. */
#ifndef DREDGE_BACKUP_DRAFT_H
#define DREDGE_BACKUP_DRAFT_H

#include "backup/repository/repository.h"

/* The catalog is a scratch copy. The files have their old paths, but are read from the repository
 * and verified, and every write and removal stays in scratch space: neither the repository nor the
 * lake that was backed up can change. It ends with the arena. See backup_replace. */
status backup_open_draft(lake **out, arena *a, repository *r, const backup_manifest *backup,
                         error *err);

#endif
