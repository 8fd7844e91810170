/* Keeps DuckDB from shredding a VARIANT into Parquet where that would lose values. */
#ifndef DREDGE_SQL_DUCKDB_SHREDDING_H
#define DREDGE_SQL_DUCKDB_SHREDDING_H

#include "base/buffer.h"
#include "sql/sql.h"

/* Scans the VARIANT column `name` of a query. If it must stay whole, adds an entry to `exceptions`,
 * the inside of a COPY's `SHREDDING {...}`. */
status shredding_check(buffer *exceptions, sql *duckdb, const char *query, const char *name,
                       error *err);

#endif
