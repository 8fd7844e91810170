/* Which files cannot hold a row for which a predicate is true, by the catalog alone. */
#ifndef DREDGE_COMPACT_PLAN_PRUNING_H
#define DREDGE_COMPACT_PLAN_PRUNING_H

#include "lake/tables/layout.h"
#include "sql/duckdb/expression.h"

/* `columns` are the newest, which the predicate's inputs count. The ids are ascending. */
status prune_files(int64_list *file_ids, arena *a, lake *l, table_layout *layout,
                   const column *columns, const predicate *p, error *err);

#endif
