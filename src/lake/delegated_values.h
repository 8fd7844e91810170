/* Whether the extension's own compaction would keep a table's values. It casts and fills in
 * whatever it reads, so dredge can only keep it away from the tables where that may be inexact. */
#ifndef DREDGE_LAKE_DELEGATED_VALUES_H
#define DREDGE_LAKE_DELEGATED_VALUES_H

#include "lake/delegated.h"

/* Sets `reason` to why the call must not be made, or to NULL. CORRUPT if `check` would find fault
 * with the table's partition values. */
status delegated_check_values(const char **reason, arena *a, lake *l, compaction_call call,
                              const lake_table *table, error *err);

#endif
