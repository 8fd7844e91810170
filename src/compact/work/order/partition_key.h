/* The partition that DuckLake's writer gives a row, and the one in which its reader looks. */
#ifndef DREDGE_COMPACT_WORK_ORDER_PARTITION_KEY_H
#define DREDGE_COMPACT_WORK_ORDER_PARTITION_KEY_H

#include "lake/tables/layout.h"
#include "sql/sql.h"

/* An expression for a key's value as text, to run on `duckdb`. It calls the columns by their names,
 * or else c0, c1 and so on. */
status partition_key_sql(const char **out, arena *a, sql *duckdb, const column *columns,
                         bool by_name, const partition_key *key, error *err);
/* DuckLake prunes all files by the buckets of the reader's spec and types, whatever they were
 * written under. Whether that finds the rows written under `own`, with the columns of `era`. */
bool partition_shares_buckets(table_layout *layout, size_t era, const partition_spec *own,
                              const partition_spec *readers);

#endif
