/* Emptied inlined tables of old schema versions. A reader scans each table that
 * ducklake_inlined_data_tables lists, but one that is attached has cached the list, and fails if a
 * table is gone. So they leave the list at once, and wait in `dredge_unlisted` to be dropped. */
#ifndef DREDGE_LAKE_INLINED_UNLIST_H
#define DREDGE_LAKE_INLINED_UNLIST_H

#include "lake/inlined/inlined.h"

typedef struct unlist_totals {
    int64_t unlisted, dropped;
    int64_t relisted; /* since another program has put rows where no reader looks */
} unlist_totals;

/* Unlists what it can of the tables in `table_ids`, which ascend. Drops the unlisted ones whose
 * month is over or whose table is dead, and never one that holds a row. */
status lake_unlist_inlined(unlist_totals *out, lake *l, const int64_list *table_ids, int64_t now_us,
                           error *err);

/* Adds the unlisted tables that exist to `list`, with their rows uncounted. */
status lake_list_unlisted(inlined_list *list, arena *a, lake *l, error *err);
/* Those of them that hold rows, which no DuckLake writer puts there. */
status lake_list_unlisted_with_rows(inlined_list *out, arena *a, lake *l, error *err);
/* In a transaction: lists them all again, as an earlier snapshot may insert into any. */
status lake_relist_inlined(lake *l, arena *a, error *err);

#endif
