/* Moves a whole catalog between databases of any kind. What lies between is a DuckDB database, laid
 * out as DuckLake itself would, with inlined values in their own types where they fit them. */
#ifndef DREDGE_LAKE_CATALOG_TRANSFER_H
#define DREDGE_LAKE_CATALOG_TRANSFER_H

#include "lake/catalog/transaction.h"

/* Copies one consistent state of every ducklake_* and dredge_* table into an empty DuckDB database.
 * The copy has no primary keys, and a failure leaves part of it. Neither connection may be in a
 * transaction. */
status lake_export_catalog(sql *duckdb, lake *l, error *err);

/* What a DuckDB file needs to hold the lake's catalog, as in sql_config. */
status lake_storage_version(const char **version, arena *a, lake *l, error *err);

/* Whether the address holds a lake already, or is a file that exists. Creates nothing. */
status lake_exists(bool *exists, const lake_config *address, error *err);
/* INVALID unless a lake could be created at the address. Changes nothing. `label` is the address
 * without its secrets. */
status lake_check_new(const char **label, arena *a, const lake_config *address, error *err);
/* Creates a lake at the address from such a database, with its primary keys, all or nothing. Fails
 * rather than touch a lake that is there. `storage_version` is as in sql_config. */
status lake_import_catalog(const lake_config *address, sql *duckdb, const char *storage_version,
                           error *err);
/* Puts such a database in the place of the lake's catalog, in one transaction, which `check` begins
 * and may refuse. A reader sees all of the one or all of the other. */
status lake_replace_catalog(lake *l, sql *duckdb, lake_writer check, void *context, error *err);

/* Opens such a database as a lake, in LAKE_MAINTAIN, with its files under `config->data_path`. */
status lake_open_copy(lake **out, arena *a, sql *duckdb, const lake_config *config, error *err);

#endif
