/* What stands between a run and its deletions: the marker, a hold, and the failsafe. Once one has
 * barred deletions, they stay barred for the run, and the observer has been told why. */
#ifndef DREDGE_MAINTAIN_GUARD_H
#define DREDGE_MAINTAIN_GUARD_H

#include "lake/files/marker.h"
#include "maintain/maintain.h"

typedef struct guard {
    lake *lake;
    const failsafe *failsafe; /* or NULL */
    maintain_observer *observer;
    skip_reason barred;
    bool deferred; /* the backup waits until there is something to remove, and nothing may go */
    bool limited;  /* only what `backed_up` holds may go */
    coverage backed_up;
    bool has_checksums; /* `backed_up` has been read, if only from an earlier backup */
    lake_marker marker;
    arena memory;
} guard;

/* Before the first change of any run: reads the lake's marker, and leaves it unless it names
 * another catalog. With `deletes`, that puts the lake on hold. Fails only if the run cannot go on.
 */
status guard_mark(guard *g, bool deletes, error *err);

/* Each of these fails if it bars deletions or finds them barred. */

/* Before the first change of a run that may delete: looks for a hold and a stale catalog. The
 * backup is deferred. */
status guard_begin(guard *g, error *err);
/* Before each step that deletes: checks, and backs up again if half a day has passed. */
status guard_start_step(guard *g, error *err);
/* Before each batch of deletions: looks for a new hold, and at the backup's age. */
status guard_check(guard *g, error *err);
/* Backs up, for the first time or for what has come since. It may load the lake's tables again. */
status guard_renew(guard *g, error *err);

/* Without a failsafe, and after the backup of a dry run, anything may go. `path` is full, and
 * spelled as the catalog or the listing has it. `bytes` may be NONE. */
bool guard_lets_file_go(const guard *g, const char *path, int64_t bytes);
bool guard_lets_snapshot_go(const guard *g, int64_t id);
/* Whether something that happened at this time may be unknown to the backup. */
bool guard_is_older_than(const guard *g, int64_t time_us);

/* Reads the copies of files that may go, and sets an objection, or NULL, for each. */
status guard_verify(const char ***objections, guard *g, arena *a, const text_list *paths,
                    error *err);
/* store_remove, but a file with an objection stays, and is CORRUPT. */
status guard_remove(guard *g, arena *a, store_removal *files, size_t count, error *err);

/* Before each step that writes files. False if `backed_up` has no checksums for its inputs. */
bool guard_load_checksums(guard *g);

/* After the last step: leaves the marker in a data path that the run has made, and prunes the
 * failsafe's old backups, unless there is a hold. */
status guard_finish(guard *g, error *err);
void guard_close(guard *g);

#endif
