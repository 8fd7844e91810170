/* A DuckLake writer inserts, by position, into the highest listed inlined table. If none is listed,
 * it makes one whose rows it misreads after the next ALTER. So a table that goes back to a schema
 * version whose inlined table has been dropped needs that table again. */
#ifndef DREDGE_LAKE_INLINED_CURRENT_H
#define DREDGE_LAKE_INLINED_CURRENT_H

#include "lake/inlined/inlined.h"

/* In a transaction on a catalog of DuckDB's types, with its tables loaded: gives each table that
 * had an inlined table in `before` one with its current columns, unless it has that. */
status lake_add_current_inlined(lake *l, const inlined_list *before, error *err);

#endif
