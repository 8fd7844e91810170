/* Sorting across files, and moving files to the current partitioning. */
#ifndef DREDGE_COMPACT_PLAN_ORDER_CLUSTER_H
#define DREDGE_COMPACT_PLAN_ORDER_CLUSTER_H

#include "compact/compactor.h"

/* Does all of it for --full, and otherwise moves only the files that buckets hide. */
status cluster_with_rewrite(compactor *c, error *err);
/* A bounded part of it, for the tables that have the rule `cluster`. */
status cluster_by_rule(compactor *c, error *err);
/* Lists the files that --full will sort or move, so that no merge or rewrite writes them first. */
status cluster_list_claimed(int64_list *ids, arena *a, compactor *c, error *err);
/* Only counts. `forecasts` has one for each of the lake's tables. */
status cluster_foresee(compact_forecast *forecasts, compactor *c, error *err);

#endif
