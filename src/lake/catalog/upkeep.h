/* The care of the database that holds a catalog: its free space and its indexes. */
#ifndef DREDGE_LAKE_CATALOG_UPKEEP_H
#define DREDGE_LAKE_CATALOG_UPKEEP_H

#include "lake/lake.h"

/* sql_vacuum on the catalog, whose maintainer's lock the caller holds. A dry run does nothing. */
status lake_vacuum(int64_t *freed_bytes, lake *l, sql_vacuum_mode mode, error *err);

typedef struct stats_index {
    const char *name, *first_column, *columns;
} stats_index;

typedef LIST(stats_index) index_list;

/* Empty unless the catalog is in PostgreSQL and has many file statistics. */
status lake_missing_indexes(index_list *out, arena *a, lake *l, error *err);
/* Holds up no writer, and waits for the transactions that are open. */
status lake_add_index(lake *l, const stats_index *index, error *err);

#endif
