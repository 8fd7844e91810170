/* Attaches what takes one of DuckDB's extensions: MotherDuck, Quack, and any lake that is
 * delegated. */
#include "base/buffer.h"
#include "base/text.h"
#include "sql/duckdb_session.h"

#include <string.h>

static void hide(char *message, const char *secret) {
    const size_t bytes = secret ? strlen(secret) : 0, stars = MIN(bytes, 3);
    for (char *at = message; bytes && (at = strstr(at, secret)) != NULL; at += stars) {
        memset(at, '*', stars);
        memmove(at + stars, at + bytes, strlen(at + bytes) + 1);
    }
}

void duck_hide_secret(const sql *db, error *err) {
    if (db->config.dialect == SQL_POSTGRES || db->config.remote == REMOTE_MYSQL)
        hide(err->message, db->config.target);
    hide(err->message, db->config.secret);
}

static status enter(arena *a, sql *db, const char *catalog, error *err) {
    const char *schema = db->config.schema;
    return driver_exec(db,
                       arena_printf(a, "USE %s%s%s", sql_quote_name(a, catalog), schema ? "." : "",
                                    schema ? sql_quote_name(a, schema) : ""),
                       err);
}

static status attach_from_motherduck(arena *a, sql *db, const char *name, error *err) {
    const char *statement = arena_printf(a, "ATTACH IF NOT EXISTS %s%s",
                                         sql_quote_text(a, arena_printf(a, "md:%s", name)),
                                         db->config.read_only ? " (READ_ONLY)" : "");
    if (driver_exec(db, statement, err) == OK)
        return OK;
    return fail_within(
        err, "cannot attach md:%s; check the name, and that the token is the owner's", name);
}

static status attach_motherduck(arena *a, sql *db, error *err) {
    const sql_config *config = &db->config;
    TRY(sql_duckdb_load(db, "motherduck", err));
    TRY(driver_exec(
        db, arena_printf(a, "SET motherduck_token = %s", sql_quote_text(a, config->secret)), err));
    if (!config->delegated || config->managed)
        TRY(attach_from_motherduck(a, db, config->target, err));
    return config->delegated && config->managed
               ? attach_from_motherduck(a, db, config->managed, err)
               : OK;
}

const char *duck_catalog_kind(const sql_config *config) {
    static const char *const kinds[] = {
        [SQL_DUCKDB] = "duckdb", [SQL_SQLITE] = "sqlite", [SQL_POSTGRES] = "postgres"};
    static const char *const remote_kinds[] = {
        [REMOTE_MOTHERDUCK] = "md", [REMOTE_MYSQL] = "mysql", [REMOTE_QUACK] = "quack"};
    return config->remote ? remote_kinds[config->remote] : kinds[config->dialect];
}

status duck_load_quack(arena *a, sql *db, const sql_config *catalog, error *err) {
    TRY(sql_duckdb_load(db, "httpfs", err));
    TRY(sql_duckdb_load(db, "quack", err));
    if (!catalog->secret) /* a stored secret may have it */
        return OK;
    return driver_exec(
        db,
        arena_printf(a, "CREATE TEMPORARY SECRET dredge_quack (TYPE quack, TOKEN %s, SCOPE %s)",
                     sql_quote_text(a, catalog->secret),
                     sql_quote_text(a, arena_printf(a, "quack:%s", catalog->target))),
        err);
}

/* The current database stays the one in memory: the server gets its statements as text. */
static status attach_quack(arena *a, sql *db, error *err) {
    const char *address = arena_printf(a, "quack:%s", db->config.target);
    TRY(duck_load_quack(a, db, &db->config, err));
    TRY(driver_exec(db, "SET http_retries = 0", err)); /* a commit must not be sent twice */
    TRY(driver_exec(db, "SET http_timeout = 300", err));
    if (driver_exec(db, arena_printf(a, "ATTACH %s AS " CATALOG_NAME, sql_quote_text(a, address)),
                    err) == OK)
        return OK;
    return fail_within(err, "cannot attach %s; check the address, and the token in QUACK_TOKEN",
                       address);
}

static const char *attach_statement(arena *a, const sql_config *config, const char *catalog) {
    const char *address =
        arena_printf(a, "ducklake:%s:%s", duck_catalog_kind(config), config->target);
    buffer text = {.arena = a};
    buffer_printf(&text,
                  "ATTACH %s AS " SQL_DELEGATED_LAKE " (METADATA_CATALOG %s,"
                  " CREATE_IF_NOT_EXISTS false, AUTOMATIC_MIGRATION false",
                  sql_quote_text(a, address), sql_quote_text(a, catalog));
    if (config->schema)
        buffer_printf(&text, ", METADATA_SCHEMA %s", sql_quote_text(a, config->schema));
    if (config->data_path)
        buffer_printf(&text, ", DATA_PATH %s, OVERRIDE_DATA_PATH true",
                      sql_quote_text(a, config->data_path));
    buffer_add(&text, config->read_only ? ", READ_ONLY)" : ")");
    return buffer_text(&text);
}

/* Which extension the storage needs shows only once the catalog has been read. */
static status attach_lake(arena *a, sql *db, const char *catalog, error *err) {
    static const char *const storages[] = {"httpfs", "azure"};
    const char *statement = attach_statement(a, &db->config, catalog);
    status result = driver_exec(db, statement, err);
    for (size_t i = 0; i < COUNT_OF(storages) && result == FAILED; i++) {
        if (strstr(err->message, "Extension Error") && strstr(err->message, storages[i])) {
            TRY(sql_duckdb_load(db, storages[i], err));
            result = driver_exec(db, statement, err);
        }
    }
    /* MySQL's scanner may quote an address in a spelling of its own. */
    if (result != OK && db->config.remote == REMOTE_MYSQL)
        return fail(err, result,
                    "the ducklake extension cannot attach the MySQL catalog; its message may hold "
                    "the password, so ATTACH the lake in DuckDB to see it");
    return result == OK ? OK : fail_within(err, "the ducklake extension cannot attach the lake");
}

status duck_attach_by_extension(arena *a, sql *db, error *err) {
    const sql_config *config = &db->config;
    const bool motherduck = config->remote == REMOTE_MOTHERDUCK;
    const char *catalog = motherduck ? config->target : CATALOG_NAME;
    if (config->remote == REMOTE_QUACK)
        return attach_quack(a, db, err);
    TRY(driver_exec(db, "PRAGMA disable_checkpoint_on_shutdown", err));
    if (config->delegated)
        TRY(sql_duckdb_load(db, "ducklake", err));
    if (motherduck)
        TRY(attach_motherduck(a, db, err));
    else if (config->remote || config->dialect != SQL_DUCKDB)
        TRY(sql_duckdb_load(db, arena_printf(a, "%s_scanner", duck_catalog_kind(config)), err));
    if (config->delegated && !config->managed)
        TRY(attach_lake(a, db, catalog, err));
    return enter(a, db, catalog, err);
}
