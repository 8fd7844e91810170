/* Whether two addresses, each as DuckLake's ATTACH takes it, lead to one catalog. */
#ifndef DREDGE_SQL_SAME_CATALOG_H
#define DREDGE_SQL_SAME_CATALOG_H

#include <stdbool.h>

/* Connects to nothing, and ignores who logs in. A schema is NULL for the default. An address that
 * cannot be read equals none. */
bool sql_same_catalog(const char *address, const char *schema, const char *other_address,
                      const char *other_schema);

#endif
