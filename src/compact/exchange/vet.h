/* Holds a result against its own task, the catalog and the stored files. Each function fails with
 * the reason to refuse it. */
#ifndef DREDGE_COMPACT_EXCHANGE_VET_H
#define DREDGE_COMPACT_EXCHANGE_VET_H

#include "compact/exchange/task_line.h"

/* What the catalog says now of the inputs of some results. */
typedef struct catalog_view {
    snapshot_set retained;
    file_list files;       /* by id, with absolute paths */
    partition *partitions; /* for each of those */
} catalog_view;

/* Whether it was planned for this lake, and for a table that is still there. */
status vet_origin(const lake_table **table, const task_result *r, const lake *l, error *err);
/* Whether its outputs could have come from its inputs. Pure. */
status vet_outputs(const compaction *op, error *err);
/* Whether the task is one that the catalog would still give. Its inputs may have newer deletes. */
status vet_task(const compaction *op, const catalog_view *view, table_layout *layout, lake *l,
                error *err);

typedef struct file_checks {
    int64_t most_age_us;
    bool sizes_only;           /* otherwise each file is read, for its hash and footer */
    const input_check *inputs; /* or NULL; unless `sizes_only`, the inputs are then read too */
} file_checks;

/* Whether each output is stored as it was written. Thread-safe. */
status vet_files(const task_result *r, store *s, const file_checks *checks, error *err);

#endif
