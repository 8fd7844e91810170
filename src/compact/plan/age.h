/* Which rows a table's row_ttl has made too old. compact_age deletes them. */
#ifndef DREDGE_COMPACT_PLAN_AGE_H
#define DREDGE_COMPACT_PLAN_AGE_H

#include "compact/plan/choice.h"

/* INVALID, with the column's name, unless the table has it and it is a DATE or a TIMESTAMP; and if
 * the rule may be meant for a table of another schema. */
status age_check_column(lake *l, const lake_table *table, const row_ttl *ttl, error *err);
/* The live files whose statistics prove that they hold a live row which is too old. */
status age_count_files(int64_t *count, lake *l, const lake_table *table, const row_ttl *ttl,
                       error *err);

#endif
