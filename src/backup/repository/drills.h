/* The drills that were run on a repository's backups. Each leaves one small file there, since a
 * drill needs no lake. */
#ifndef DREDGE_BACKUP_REPOSITORY_DRILLS_H
#define DREDGE_BACKUP_REPOSITORY_DRILLS_H

#include "backup/repository/repository.h"

typedef struct drill_record {
    int64_t ended_us; /* NONE if there was no drill */
    const char *backup_id;
    bool passed;
} drill_record;

status repository_log_drill(repository *r, const backup_manifest *backup, bool passed, error *err);
/* The newest of the lake that has this data path. A damaged record counts as none. */
status repository_last_drill(drill_record *out, arena *a, repository *r, const char *data_path,
                             error *err);

#endif
