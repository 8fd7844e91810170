/* The dredge_* tables beside the catalog's own. Each is created when first written to, and
 * `dredge_format` holds the version of them all. */
#ifndef DREDGE_LAKE_OWN_TABLES_H
#define DREDGE_LAKE_OWN_TABLES_H

#include "lake/lake.h"

typedef struct own_table {
    const char *name;
    const char *columns; /* as in CREATE TABLE, in types that all three catalogs have */
} own_table;

/* Changes nothing. UNSUPPORTED if a newer dredge has written its tables here. */
status lake_find_own_table(bool *exists, lake *l, const own_table *table, error *err);
/* Creates it unless it exists. DENIED if the catalog's user may not. */
status lake_create_own_table(lake *l, const own_table *table, error *err);

#endif
