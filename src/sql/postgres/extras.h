/* What only a connection to PostgreSQL can do. */
#ifndef DREDGE_SQL_POSTGRES_EXTRAS_H
#define DREDGE_SQL_POSTGRES_EXTRAS_H

#include "sql/sql.h"

/* Builds an index anew without holding up writers, outside any transaction. `columns` is SQL. */
status sql_postgres_build_index(sql *db, arena *a, const char *name, const char *table,
                                const char *columns, error *err);

#endif
