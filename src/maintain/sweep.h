/* What becomes of an orphan, in either engine. One that no backup holds is renamed to NAME.swept
 * and queued, so that it can be put back until the cleanup window has passed. */
#ifndef DREDGE_MAINTAIN_SWEEP_H
#define DREDGE_MAINTAIN_SWEEP_H

#include "lake/files/inventory.h"
#include "maintain/tally.h"

/* Which orphans go, as step_orphans has decided it. */
typedef struct sweep {
    step_context *step;
    int64_t now_us;
    int64_t cutoff_us; /* no later file goes */
    /* NULL where the storage is out of dredge's reach. The rest is then unset, and the engine has
     * only the names to go by. */
    inventory *inventory;
    tally tally;
    int64_t doomed;
    struct folder_count *folders; /* by table_folder.index */
    int64_t unsaved;
    int64_t foreign_files, foreign_bytes;
    const char *foreign_example;
} sweep;

bool sweep_next(inventory_file *out, sweep *s); /* of those that go */

/* Sets `sign` to what shows that another lake uses the data path, with the next move; or to NULL.
 * It rewinds the inventory. */
status sweep_find_other_lake(const char **sign, const step_context *step, inventory *listing,
                             error *err);

/* Whether this run's orphans are renamed, and not deleted at once. */
bool sweep_renames(const step_context *step);

/* Why cleanup must not delete a queued file that is a swept orphan, or NULL. `other_lake` is from
 * sweep_find_other_lake. */
const char *sweep_objection(arena *a, bool now_in_use, const char *other_lake);

/* Gives each swept orphan its name again, and dequeues it. One that cannot be put back is a problem
 * for the observer, and stays queued. The lake must be open in LAKE_MAINTAIN. */
status sweep_put_back(int64_t *files, lake *l, observer *o, error *err);

#endif
