/* What becomes of an orphan, in either engine. One that no backup holds is renamed to NAME.swept
 * and queued, so that it can be put back until the cleanup window has passed. */
#ifndef DREDGE_MAINTAIN_SWEEP_H
#define DREDGE_MAINTAIN_SWEEP_H

#include "lake/files/inventory.h"
#include "maintain/tally.h"

/* Sets `sign` to what shows that another lake uses the data path, with the next move; or to NULL.
 * It rewinds the inventory. */
status sweep_find_other_lake(const char **sign, const step_context *step, inventory *listing,
                             error *err);

/* Whether this run's orphans are renamed, and not deleted at once. */
bool sweep_renames(const step_context *step);
/* Renames or deletes one batch of orphans, with their paths and sizes in `files`, and counts them.
 */
status sweep_files(tally *t, arena *a, store_removal *files, const lake_table *const *tables,
                   size_t count, error *err);

/* Why cleanup must not delete a queued file that is a swept orphan, or NULL. `other_lake` is from
 * sweep_find_other_lake. */
const char *sweep_objection(arena *a, bool now_in_use, const char *other_lake);

/* Gives each swept orphan its name again, and dequeues it. One that cannot be put back is a problem
 * for the observer, and stays queued. The lake must be open in LAKE_MAINTAIN. */
status sweep_put_back(int64_t *files, lake *l, observer *o, error *err);

#endif
