/* Copies of values that a catalog keeps beside its bounds, and that cannot be worked out anew from
 * the rows that remain. They are made to say nothing. */
#ifndef DREDGE_LAKE_TABLES_TRACES_H
#define DREDGE_LAKE_TABLES_TRACES_H

#include "lake/lake.h"

/* Those are the table's statistics of VARIANT and GEOMETRY columns, and the bounds, partition
 * values and folders of `gone_files`: released files that can no longer be searched. */
status lake_has_traces(bool *any, lake *l, int64_t table_id, int64_list *gone_files, error *err);
/* In a transaction. */
status lake_blur_traces(lake *l, int64_t table_id, int64_list *gone_files, error *err);

#endif
