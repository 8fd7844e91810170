/* What the parts of the DuckDB driver share. Private to sql/. */
#ifndef DREDGE_SQL_DUCKDB_SESSION_H
#define DREDGE_SQL_DUCKDB_SESSION_H

#include "base/hash_set.h"
#include "sql/driver.h"
#include "sql/duckdb/library.h"

#define CATALOG_NAME "__dredge_catalog"

typedef struct duck_session {
    duckdb_database instance;
    duckdb_connection link;
    bool wrote;
    hash_set deleted_from; /* tables, since dredge last asked for a checkpoint */
    bool has_hash, has_filter;
    sql_row_filter filter;
    void *filter_context;
    struct result_sample *sample; /* see script.c; NULL until its function is registered */
} duck_session;

/* Fills `err` from one of DuckDB's messages, and returns its status, which is never OK. */
status duck_fail(const char *message, error *err);
/* INTERRUPTED once a stop was requested, but never for a catalog, whose clean-up must go on. */
status duck_check_stop(const sql *db, error *err);

/* For the table of traits. */
status duck_load_scanner(arena *a, sql *db, const sql_config *catalog, error *err);
status duck_load_motherduck(arena *a, sql *db, const sql_config *catalog, error *err);
status duck_load_quack(arena *a, sql *db, const sql_config *catalog, error *err);
status duck_attach_motherduck(arena *a, sql *db, error *err);
status duck_attach_quack(arena *a, sql *db, error *err);
/* Takes the address and its secret out of a message, since extensions quote what they attach. */
void duck_hide_secret(const sql *db, error *err);

status duck_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err);
status duck_insert(sql *db, const char *into, sql_rows *rows, error *err);
/* Reads a result to its end. `rows` may be NULL. */
status duck_read_result(sql *db, duckdb_result *result, sql_rows *rows, error *err);

/* The type in which a vector holds values of `type`: an integer for a decimal or an enum. */
duckdb_type duck_storage_type(duckdb_logical_type type);

static inline bool duck_is_null(const uint64_t *validity, idx_t row) {
    return validity && !(validity[row / 64] >> (row % 64) & 1);
}

#endif
