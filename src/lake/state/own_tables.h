/* The dredge_* tables beside the catalog's own. Each is created when first written to, and
 * `dredge_format` holds the version of them all. */
#ifndef DREDGE_LAKE_STATE_OWN_TABLES_H
#define DREDGE_LAKE_STATE_OWN_TABLES_H

#include "lake/lake.h"

typedef struct own_table {
    const char *name;
    const char *columns; /* as in CREATE TABLE, in types that all three catalogs have */
} own_table;

/* Changes nothing. UNSUPPORTED if a newer dredge has written its tables here. */
status lake_find_own_table(bool *exists, lake *l, const own_table *table, error *err);
/* Creates it unless it exists. DENIED if the catalog's user may not. */
status lake_create_own_table(lake *l, const own_table *table, error *err);
/* In a transaction, once a table has been created: makes an older dredge refuse the lake. */
status lake_raise_own_format(lake *l, error *err);

/* Creating and dropping tables in a catalog whose tables may belong to another role. */

/* Creates a table if it is missing. Each role may do to it what it may do to the catalog's
 * snapshots, so that a pin or a hold placed by one role is seen by the others. */
status lake_create_table(lake *l, arena *a, const char *name, const char *columns, error *err);
/* Gives those rights on a table that was created in another way. */
status lake_share_table(lake *l, arena *a, const char *name, error *err);
/* Drops a table if it exists. One that only its owner may drop is emptied instead. */
status lake_drop_table(lake *l, arena *a, const char *name, error *err);

#endif
