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
/* An address that opens the same catalog, and holds no secret. If it had one, `variable` is the one
 * that can give it instead; otherwise NULL. */
const char *sql_address_without_secrets(const char **variable, arena *a, const char *address);
/* Whether it is "ducklake:NAME" or "ducklake:", and such a secret is stored. */
bool sql_address_is_secret(const char *address);

#endif
