/* The DuckLake format versions that dredge knows. */
#ifndef DREDGE_LAKE_CATALOG_FORMAT_H
#define DREDGE_LAKE_CATALOG_FORMAT_H

#include "lake/lake.h"

/* What a version has. Callers ask this, and never which version it is. */
typedef struct format_traits {
    const char *name;
    const char *inlined_prefix; /* of row_id and the snapshots' columns in an inlined table */
    bool needs_newer_duckdb;    /* no 1.5 reads it, so it may use the types of 2.0 */
    bool nested_schemas;
    bool view_column_tags; /* the table ducklake_view_column_tag */
    bool exact_bounds;     /* the columns min_is_exact and max_is_exact */
    bool optional_totals;  /* NULL totals in ducklake_table_stats are no damage */
    bool merges_span_eras; /* a merged file may hold columns that are newer than its beginning */
} format_traits;

extern const format_traits lake_formats[]; /* by lake_format, up to one without a name */

/* Any other version is UNSUPPORTED, with what to do about it. */
status lake_read_format(lake_format *out, lake *l, error *err);

/* Whether any column has a type that only DuckDB 2.0 reads and writes as it is. */
status lake_has_newer_types(bool *found, lake *l, error *err);

/* A subquery for the rows of ducklake_schema, with a column `full_name`: "outer.inner" for a nested
 * schema, whose own name may repeat. */
const char *lake_schemas_sql(const lake *l);

#endif
