/* The schema changes of a rollback. They run in the transaction that has claimed `commit`, give it
 * a new schema version, and add their tokens, each with a comma after it. */
#ifndef DREDGE_LAKE_REDEFINE_H
#define DREDGE_LAKE_REDEFINE_H

#include "base/buffer.h"
#include "lake/lineage.h"

typedef struct redefinition {
    lake *lake;
    arena *arena;
    const lineage *table;
    int64_t commit;
    buffer *tokens;
    /* Set by lake_recreate_table. The source's partitioning, if any, has a new id in the copy. */
    int64_t table_id, source_spec_id, spec_id;
} redefinition;

/* Gives the current table the name that was asked for. */
status lake_rename_table(redefinition *r, error *err);
/* Drops the current table, if there is one, and creates one without rows that is defined as the
 * source was at the snapshot. It takes over the source's bounds and its next row id. */
status lake_recreate_table(redefinition *r, error *err);

#endif
