/* `maintain --full --where`: which files it leaves as they are. */
#ifndef DREDGE_COMPACT_PLAN_NARROWING_H
#define DREDGE_COMPACT_PLAN_NARROWING_H

#include "compact/compactor.h"

/* INVALID unless the policy has no condition, or one that fits each chosen table that has its
 * columns, of which there must be one. */
status narrowing_check(const table_policy *policy, lake *l, error *err);
/* Whether the catalog rules the file out, or its table lacks a column of the condition. */
status narrowing_spares(bool *spared, compactor *c, table_state *state, const data_file *f,
                        error *err);

#endif
