/* What each kind of catalog can do. Callers ask this, and never which kind it is. How the kinds
 * spell SQL on a catalog is in lake/catalog/dialect.h. */
#ifndef DREDGE_SQL_TRAITS_H
#define DREDGE_SQL_TRAITS_H

#include "sql/sql.h"

typedef struct catalog_traits {
    const char *scheme; /* what stands before the colon in its address */
    const struct sql_driver *driver;
    /* Loads what DuckDB needs to attach it, and logs in. NULL if it needs nothing. */
    status (*load)(arena *a, sql *duckdb, const sql_config *catalog, error *err);
    /* Attaches it without a lake on top. NULL if `load` is all that comes before the lake. */
    status (*attach)(arena *a, sql *duckdb, error *err);
    /* See sql_vacuum. NULL for a server: PostgreSQL's VACUUM FULL would stop the writers, and its
     * autovacuum, like the checkpoints of Quack's DuckDB, frees the space for new rows. */
    status (*vacuum)(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err);
    const char *lasting_schema; /* to connect to while its own is missing; NULL for the default */
    bool in_file;               /* the target is a path on this machine */
    bool duckdb_storage;        /* a file with a storage version, a log to fold in, and spills */
    bool by_extension;          /* only one of DuckDB's extensions reaches it */
    bool has_schemas;
    bool can_create;      /* a restore may make one */
    bool native_only;     /* DuckLake's extension cannot maintain it */
    bool hosted;          /* on MotherDuck, which names the database and may own the storage */
    bool guarded;         /* when delegated, a direct session holds its lock */
    bool secret_target;   /* the target may hold a password */
    bool opaque_password; /* which dredge cannot pick out, and DuckDB may quote in any spelling */
} catalog_traits;

const catalog_traits *sql_traits_of(const sql_config *config);

#endif
