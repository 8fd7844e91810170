/* Reads the string that names a catalog's database. */
#ifndef DREDGE_SQL_ADDRESS_H
#define DREDGE_SQL_ADDRESS_H

#include "sql/sql.h"

#define SQL_DELEGATION_HINT                                                                        \
    "`dredge maintain --engine duckdb` leaves the work to DuckDB's extension"

/* Sets the dialect and target of `config` from a string as DuckLake's ATTACH takes it. `label` is
 * the same address without its secrets, and is set even on failure. `config->delegated` must be
 * set beforehand. "ducklake:NAME" is read from DuckDB's stored secret of that name, which also
 * gives the schema if `config` has none. */
status sql_parse_address(sql_config *config, const char **label, arena *a, const char *address,
                         error *err);
/* Whether it is "ducklake:NAME" or "ducklake:", and such a secret is stored. */
bool sql_address_is_secret(const char *address);

#endif
