/* One row for each kind of catalog. address.c reads their addresses. */
#include "sql/traits.h"

#include "sql/duckdb/session.h"

static const catalog_traits direct[] = {
    [SQL_DUCKDB] = {.scheme = "duckdb",
                    .driver = &sql_duckdb_driver,
                    .vacuum = duck_vacuum,
                    .in_file = true,
                    .duckdb_storage = true,
                    .has_schemas = true,
                    .can_create = true},
    [SQL_SQLITE] = {.scheme = "sqlite",
                    .driver = &sql_sqlite_driver,
                    .load = duck_load_scanner,
                    .vacuum = sqlite_vacuum,
                    .in_file = true,
                    .can_create = true},
    [SQL_POSTGRES] = {.scheme = "postgres",
                      .driver = &sql_postgres_driver,
                      .load = duck_load_scanner,
                      .lasting_schema = "pg_catalog",
                      .has_schemas = true,
                      .can_create = true,
                      .guarded = true,
                      .secret_target = true},
};

static const catalog_traits remote[] = {
    [REMOTE_MOTHERDUCK] = {.scheme = "md",
                           .driver = &sql_duckdb_driver,
                           .load = duck_load_motherduck,
                           .attach = duck_attach_motherduck,
                           .by_extension = true,
                           .has_schemas = true,
                           .hosted = true},
    [REMOTE_MYSQL] = {.scheme = "mysql",
                      .driver = &sql_duckdb_driver,
                      .load = duck_load_scanner,
                      .by_extension = true,
                      .has_schemas = true,
                      .secret_target = true,
                      .opaque_password = true},
    [REMOTE_QUACK] = {.scheme = "quack",
                      .driver = &sql_quack_driver,
                      .load = duck_load_quack,
                      .attach = duck_attach_quack,
                      .by_extension = true,
                      .has_schemas = true,
                      .can_create = true,
                      .native_only = true},
};

const catalog_traits *sql_traits_of(const sql_config *config) {
    return config->remote ? &remote[config->remote] : &direct[config->dialect];
}

bool sql_is_file(const sql_config *config) {
    return sql_traits_of(config)->in_file;
}
