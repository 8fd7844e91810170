/* Creates an empty lake of format 1.0, which every DuckDB with DuckLake reads. */
#ifndef DREDGE_LAKE_CATALOG_CREATE_H
#define DREDGE_LAKE_CATALOG_CREATE_H

#include "lake/lake.h"

#define FIRST_SCHEMA_PATH "main/"

/* All or nothing, and never over a lake that is there. It records `config->data_path` as it is. */
status lake_create(const lake_config *config, bool encrypted, error *err);

#endif
