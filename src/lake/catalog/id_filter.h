/* SQL conditions for long lists of ids. */
#ifndef DREDGE_LAKE_CATALOG_ID_FILTER_H
#define DREDGE_LAKE_CATALOG_ID_FILTER_H

#include "sql/sql.h"

/* True exactly where `column` is one of `ids`, which this sorts. In parentheses. */
const char *id_filter(arena *a, const char *column, int64_list *ids);
/* The same for ids that may be many and scattered, in the form that `db` plans fastest. */
const char *id_filter_for(arena *a, const sql *db, const char *column, int64_list *ids);

#endif
