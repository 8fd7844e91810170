/* The lake's macros, for a DuckDB that has not attached the lake. */
#ifndef DREDGE_LAKE_TABLES_MACROS_H
#define DREDGE_LAKE_TABLES_MACROS_H

#include "lake/lake.h"

/* It is created as `CREATE MACRO "dredge macro <id>"<definition>`, so that it hides no function. */
typedef struct macro {
    int64_t id;
    const char *definition; /* "(x) AS -x", with any overloads after commas */
} macro;

typedef LIST(macro) macro_list;

const char *macro_sql_name(arena *a, int64_t id);
/* Renames the calls of the lake's macros in an expression of a table. Adds those macros, and the
 * ones that they call, to `used`: each after all that it needs. */
status lake_resolve_macros(const char **expression, macro_list *used, arena *a, lake *l,
                           const lake_table *table, error *err);

#endif
