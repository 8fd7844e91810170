/* What a rollback needs to take its snapshot from a backup. */
#ifndef DREDGE_EDIT_ROLLBACK_BACKUP_H
#define DREDGE_EDIT_ROLLBACK_BACKUP_H

#include "backup/repository/repository.h"
#include "compact/plan/difference.h"
#include "edit/rollback.h"

/* Sets the table and the backup of `out`, from the newest backup of the lake's own history that has
 * the table's files at `snapshot`; or, if that is NONE, at the time asked for. The backup is opened
 * as a draft, which ends with the arena, and no longer has the rows that the lake has erased. */
status rollback_trace_in_backups(rollback_result *out, arena *a, lake *l, repository *r,
                                 const rollback_settings *asked, int64_t snapshot, observer *o,
                                 error *err);
/* Takes out, unread, the rows that would leave a file only to return from its backup. */
void rollback_cancel_shared_files(difference *d);
/* Fails if a row would return that may have been erased from `l`, and whose id does not tell. */
status rollback_refuse_shared_ids(const difference *d, const as_of *backup, lake *l, error *err);

#endif
