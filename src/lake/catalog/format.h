/* The DuckLake format versions that dredge knows. */
#ifndef DREDGE_LAKE_CATALOG_FORMAT_H
#define DREDGE_LAKE_CATALOG_FORMAT_H

#include "lake/lake.h"

extern const char *const lake_format_names[]; /* by lake_format, up to a NULL */

/* Any other version is UNSUPPORTED, with what to do about it. */
status lake_read_format(lake_format *out, lake *l, error *err);

/* Whether any column has a type that only DuckDB 2.0 reads and writes as it is. */
status lake_has_newer_types(bool *found, lake *l, error *err);

/* A subquery for the rows of ducklake_schema, with a column `full_name`: "outer.inner" for a nested
 * schema, whose own name may repeat. */
const char *lake_schemas_sql(const lake *l);

#endif
