/* Creating and dropping tables in a catalog whose tables may belong to another role. */
#ifndef DREDGE_LAKE_OWNERSHIP_H
#define DREDGE_LAKE_OWNERSHIP_H

#include "lake/lake.h"

/* Creates a table if it is missing. Each role may do to it what it may do to the catalog's
 * snapshots, so that a pin or a hold placed by one role is seen by the others. */
status lake_create_table(lake *l, arena *a, const char *name, const char *columns, error *err);
/* Drops a table if it exists. One that only its owner may drop is emptied instead. */
status lake_drop_table(lake *l, arena *a, const char *name, error *err);

#endif
