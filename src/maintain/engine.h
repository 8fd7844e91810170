/* An engine carries out what the steps have decided: dredge itself, or DuckDB's ducklake extension.
 * It may do less than was decided, and says so, but never more. */
#ifndef DREDGE_MAINTAIN_ENGINE_H
#define DREDGE_MAINTAIN_ENGINE_H

#include "maintain/cleanup.h"
#include "maintain/sweep.h"

typedef struct engine {
    /* Before the first step: stores the options, and tells what the engine cannot promise. */
    status (*begin)(const step_context *step, error *err);
    /* Whether one of the steps that compact would set out to change a table. */
    status (*has_work)(bool *any, const step_context *step, error *err);
    status (*compact)(step_context *step, maintain_step which, error *err);
    /* Removes the snapshots. Adds those that it finds pinned after all to `spared`, ascending. */
    status (*expire)(int64_list *spared, step_context *step, const snapshot_set *batch, error *err);
    /* Queues the files that no snapshot sees now that `kept` were chosen to stay, and if expiry has
     * `finished`, removes the other dead rows. */
    status (*remove_dead)(step_context *step, const snapshot_set *kept, bool finished, error *err);
    /* Deletes the queued files that have VERDICT_DELETE. */
    status (*clean_up)(cleanup *queue, error *err);
    /* Renames or deletes the orphans that sweep_next gives. */
    status (*sweep)(sweep *orphans, error *err);
} engine;

extern const engine native_engine, delegated_engine;

/* The entries that have files of their own. */
status native_clean_up(cleanup *queue, error *err);
status native_sweep(sweep *orphans, error *err);
status delegated_clean_up(cleanup *queue, error *err);
status delegated_sweep(sweep *orphans, error *err);
/* Before one of the extension's calls that touch files. */
status delegated_prepare(lake *l, error *err);

#endif
