/* Verifies the parts of a repository that one restore did not read. */
#ifndef DREDGE_BACKUP_REPOSITORY_AUDIT_H
#define DREDGE_BACKUP_REPOSITORY_AUDIT_H

#include "backup/repository/repository.h"

/* Reads each other piece and object once. Each damaged one is a problem for the observer. */
status repository_audit(repository *r, const backup_manifest *restored, int threads, observer *o,
                        error *err);

#endif
