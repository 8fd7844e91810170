/* Prepares a DuckDB for people's SQL, and attaches their lake to it. */
#include "base/buffer.h"
#include "base/clock.h"
#include "sql/address.h"
#include "sql/duckdb_session.h"
#include "sql/script.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define CATALOG_WAIT_US (15 * SECOND_US)

status script_configure(sql *db, int64_t threads, error *err) {
    static const char *const usual[] = {
        "SET autoload_known_extensions = true",
        "SET autoinstall_known_extensions = true",
        "RESET enable_external_file_cache",
        "RESET allocator_flush_threshold",
        "RESET allocator_bulk_deallocation_flush_threshold",
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        TRY(driver_exec(db, usual[i], err));
    return driver_exec(db, arena_printf(&db->memory, "SET threads = %" PRId64, threads), err);
}

static status load_extensions(arena *a, sql *db, const sql_config *catalog, error *err) {
    TRY(sql_duckdb_load(db, "ducklake", err));
    if (catalog->remote == REMOTE_MOTHERDUCK) {
        TRY(sql_duckdb_load(db, "motherduck", err));
        return driver_exec(
            db, arena_printf(a, "SET motherduck_token = %s", sql_quote_text(a, catalog->secret)),
            err);
    }
    if (catalog->remote == REMOTE_QUACK)
        return duck_load_quack(a, db, catalog, err);
    if (!catalog->remote && catalog->dialect == SQL_DUCKDB)
        return OK;
    return sql_duckdb_load(db, arena_printf(a, "%s_scanner", duck_catalog_kind(catalog)), err);
}

static const char *database_name(arena *a, const char *lake_name) {
    static const char *const taken[] = {"main", "memory", "system", "temp"};
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (strcasecmp(lake_name, taken[i]) == 0)
            return arena_printf(a, "%s_lake", lake_name);
    return lake_name;
}

static const char *attach_statement(arena *a, const sql_config *catalog, const script_lake *lake) {
    if (catalog->managed)
        return arena_printf(a, "ATTACH IF NOT EXISTS %s",
                            sql_quote_text(a, arena_printf(a, "md:%s", catalog->managed)));
    const char *address =
        arena_printf(a, "ducklake:%s:%s", duck_catalog_kind(catalog), catalog->target);
    buffer text = {.arena = a};
    buffer_printf(&text, "ATTACH %s AS %s (", sql_quote_text(a, address),
                  sql_quote_name(a, database_name(a, lake->name)));
    if (catalog->schema)
        buffer_printf(&text, "METADATA_SCHEMA %s, ", sql_quote_text(a, catalog->schema));
    if (lake->new_data_path)
        buffer_printf(&text, "DATA_PATH %s)", sql_quote_text(a, lake->new_data_path));
    else
        buffer_add(&text, "CREATE_IF_NOT_EXISTS false, AUTOMATIC_MIGRATION false)");
    return buffer_text(&text);
}

static status attach_when_free(sql *db, const char *statement, error *err) {
    for (lock_wait wait = {.limit_us = CATALOG_WAIT_US};;) {
        const status result = duck_run(db, statement, SQL_NO_ARGS, NULL, err);
        if (result == OK || (!strstr(err->message, "Could not set lock") &&
                             !strstr(err->message, "database is locked")))
            return result;
        TRY(lock_wait_pause(&wait, err));
    }
}

status script_attach(const char **name, arena *a, sql *db, const script_lake *lake, error *err) {
    sql_config catalog = {.delegated = true, .schema = lake->metadata_schema};
    const char *label;
    TRY(sql_parse_address(&catalog, &label, a, lake->address, err));
    *name = catalog.managed ? catalog.managed : database_name(a, lake->name);
    if (load_extensions(a, db, &catalog, err) == OK &&
        attach_when_free(db, attach_statement(a, &catalog, lake), err) == OK)
        return OK;
    duck_hide_secret(&(sql){.config = catalog}, err);
    if (catalog.remote == REMOTE_MYSQL)
        error_set(err, FAILED, "DuckDB's message may hold the password; ATTACH it there to see it");
    return fail_within(err, "cannot attach the lake %s", lake->name);
}
