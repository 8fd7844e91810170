/* Opens DuckDB. Every instance starts in memory with no thread of its own, and a file is attached
 * under a fixed name and type, so that neither its name nor its content chooses what runs. */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "sql/duckdb/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static status start_instance(arena *a, sql *db, error *err) {
    duck_session *session = db->connection;
    const sql_config *config = &db->config;
    const char *const settings[][2] = {
        {"threads", "1"},
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
        {"allow_unredacted_secrets", config->reveals_secrets ? "true" : NULL},
        {"enable_external_file_cache", "false"},
        {"allocator_flush_threshold", "8MiB"},
        {"allocator_bulk_deallocation_flush_threshold", "8MiB"},
        {"temp_directory",
         config->temp_folder ? arena_printf(a, "%s/duckdb-%s", config->temp_folder, crypto_uuid(a))
                             : ""},
        {"memory_limit",
         config->memory_bytes > 0 ? arena_printf(a, "%" PRId64 "B", config->memory_bytes) : NULL},
    };
    duckdb_config options = NULL;
    status result = duck.create_config(&options) == DuckDBSuccess ? OK : duck_fail(NULL, err);
    for (size_t i = 0; result == OK && i < COUNT_OF(settings); i++)
        if (settings[i][1] &&
            duck.set_config(options, settings[i][0], settings[i][1]) != DuckDBSuccess)
            result = fail(err, FAILED, "DuckDB %s refuses the setting %s", duck.library_version(),
                          settings[i][0]);
    char *message = NULL;
    if (result == OK &&
        (duck.open_ext(NULL, &session->instance, options, &message) != DuckDBSuccess ||
         duck.connect(session->instance, &session->link) != DuckDBSuccess))
        result = duck_fail(message, err);
    duck.free(message);
    duck.destroy_config(&options);
    return result;
}

/* Only after a failure: closing any descriptor of a file drops the process's locks on it. */
static status explain_failure(const char *path, error *err) {
    static const char sqlite_magic[] = "SQLite format 3";
    enum {
        DUCKDB_MAGIC_AT = 8
    };
    char head[sizeof sqlite_magic] = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_code(err);
    const ssize_t bytes = read(file, head, sizeof head);
    close(file);
    if (memcmp(head, sqlite_magic, sizeof head) == 0)
        return fail(err, INVALID, "%s is a SQLite database; name it as sqlite:%s", path, path);
    if (bytes >= 0 && err->code == FAILED && memcmp(head + DUCKDB_MAGIC_AT, "DUCK", 4) != 0)
        return fail(err, INVALID, "%s is not a DuckDB database; name the lake's catalog file",
                    path);
    return fail_within(err, "cannot open %s", path);
}

static status attach_file(arena *a, sql *db, error *err) {
    const sql_config *config = &db->config;
    const char *mode = config->disposable ? ", RECOVERY_MODE no_wal_writes" : "";
    /* Naming a version would raise that of an existing file. The default is the newest that 1.5
     * opens: older storage cannot hold an inlined VARIANT. */
    const char *storage = config->storage_version ? config->storage_version : "v1.5.0";
    const char *version = access(config->target, F_OK) == 0
                              ? ""
                              : arena_printf(a, ", STORAGE_VERSION %s", sql_quote_text(a, storage));
    const char *statement =
        arena_printf(a, "ATTACH %s AS " CATALOG_NAME " (TYPE duckdb%s%s%s%s%s)",
                     sql_quote_text(a, config->target), config->read_only ? ", READ_ONLY" : mode,
                     version, config->small_blocks ? ", BLOCK_SIZE 16384" : "",
                     config->passphrase ? ", ENCRYPTION_KEY " : "",
                     config->passphrase ? sql_quote_text(a, config->passphrase) : "");
    if (config->passphrase && sql_duckdb_load(db, "httpfs", err) != OK)
        return fail_within(err, "a passphrase needs the cipher in DuckDB's httpfs extension");
    /* Closing must not fold another program's log into a file that dredge only read. */
    TRY(driver_exec(db, "PRAGMA disable_checkpoint_on_shutdown", err));
    for (lock_wait wait = {.limit_us = 3 * SECOND_US};;) {
        const status result = driver_exec(db, statement, err);
        if (result != OK && config->passphrase && err->cause == CAUSE_WRONG_PASSPHRASE)
            return fail(err, DENIED, "the passphrase is wrong");
        if (result != OK && config->passphrase && err->cause == CAUSE_NO_CIPHER)
            return fail(err, FAILED, "DuckDB cannot use a passphrase for %s", config->target);
        if (result != CONFLICT)
            return result == OK ? OK : explain_failure(config->target, err);
        (void)fail_because(err, CONFLICT, CAUSE_CATALOG_IN_USE,
                           "%s is in use by another process, and DuckDB lets only one write "
                           "to a file; close it there, or try again later",
                           config->target);
        TRY(lock_wait_pause(&wait, err));
    }
}

static status enter_schema(arena *a, sql *db, error *err) {
    const char *catalog = db->config.target ? CATALOG_NAME : "memory";
    const char *schema = db->config.schema;
    int64_t found = 1;
    if (schema)
        TRY(driver_query_int(&found, db,
                             "SELECT 1 FROM duckdb_schemas() "
                             "WHERE database_name = ? AND lower(schema_name) = lower(?)",
                             SQL_ARGS(sql_text(catalog), sql_text(schema)), err));
    if (found == NONE)
        return fail(err, NOT_FOUND, "the catalog has no schema \"%s\"; check the metadata schema",
                    schema);
    return driver_exec(
        db, arena_printf(a, "USE %s.%s", catalog, sql_quote_name(a, schema ? schema : "main")),
        err);
}

static status attach_by_extension(arena *a, sql *db, error *err);

/* A table that loses rows holds a block of 256 KiB, which cannot spill, until a checkpoint. */
static size_t most_deleted_tables(const sql_config *config) {
    enum {
        BYTES_A_TABLE = 384 << 10, /* with room for those of earlier transactions */
        OTHER_BYTES = 22 << 20,    /* a block for each column that gains rows, and the checkpoint */
    };
    const bool limited = config->target && config->memory_bytes > 0;
    return limited ? (size_t)MAX((config->memory_bytes - OTHER_BYTES) / BYTES_A_TABLE, 1) : 0;
}

static status prepare_session(sql *db, error *err) {
    SCRATCH(a);
    TRY(start_instance(a, db, err));
    TRY(driver_exec(db, "SET GLOBAL TimeZone = 'UTC'", err));
    TRY(driver_exec(db, "SET GLOBAL Calendar = 'gregorian'", err));
    if (sql_traits_of(&db->config)->by_extension || db->config.delegated)
        return attach_by_extension(a, db, err);
    if (db->config.target)
        TRY(attach_file(a, db, err));
    db->is_sole_writer = db->config.target != NULL; /* DuckDB locks the file */
    db->most_deleted_tables = most_deleted_tables(&db->config);
    return db->config.target || db->config.schema ? enter_schema(a, db, err) : OK;
}

static void close_session(sql *db) {
    duck_session *session = db->connection;
    if (!session)
        return;
    if (session->wrote && db->config.target) {
        error ignored; /* without a checkpoint, the changes stay in the log */
        if (db->in_transaction)
            driver_rollback(db);
        (void)driver_exec(db, "PRAGMA enable_checkpoint_on_shutdown", &ignored);
    }
    duck.disconnect(&session->link);
    duck.close(&session->instance);
    duck_library_release();
    db->connection = NULL;
}

static status open_session(sql *db, error *err) {
    TRY(duck_library_acquire(&db->config, err));
    duck_session *session = NEW(&db->memory, duck_session);
    session->deleted_from.arena = &db->memory;
    db->connection = session;
    const status result = prepare_session(db, err);
    session->wrote = false;
    if (result != OK)
        close_session(db);
    return result;
}

/* After a fatal error DuckDB refuses every statement, and only the file knows what was saved. */
static status recover(sql *db, error *err) {
    if (!db->config.target)
        return OK;
    /* A new connection would lack the settings and secrets that were given to this one. */
    if (db->config.delegated)
        return driver_exec(db, "SELECT count(*) FROM ducklake_metadata", err);
    if (sql_is_file(&db->config) &&
        driver_exec(db, "SELECT count(*) FROM duckdb_schemas()", err) == OK &&
        driver_exec(db, "CHECKPOINT", err) == OK)
        return OK;
    close_session(db);
    return open_session(db, err);
}

static status begin(sql *db, sql_access access, error *err) {
    enum {
        USUAL_TABLES = 8 /* a long expiry deletes from the same few again and again */
    };
    duck_session *session = db->connection;
    if (session && access == SQL_WRITE &&
        session->deleted_from.count > MAX(db->most_deleted_tables / 4, USUAL_TABLES)) {
        session->deleted_from = (hash_set){.arena = &db->memory};
        TRY(driver_exec(db, "CHECKPOINT", err));
    }
    return driver_exec(db, "BEGIN", err);
}

static status commit(sql *db, error *err) {
    const status result = driver_exec(db, "COMMIT", err);
    /* Any other failure may have come from the checkpoint that follows a saved commit. */
    if (result != OK && err->cause != CAUSE_NOT_COMMITTED)
        return fail(err, IN_DOUBT, "a commit may not have been saved: %s", err->message);
    return result;
}

static status slice_start(int64_t *start, sql *db, const char *table, int64_t end, error *err) {
    enum {
        SLICE_ROWS = 4 * 122880 /* four row groups */
    };
    if (end == INT64_MAX) {
        SCRATCH(a);
        const char *query = arena_printf(a, "SELECT max(rowid) FROM %s", sql_quote_name(a, table));
        TRY(driver_query_int(&end, db, query, SQL_NO_ARGS, err));
    }
    *start = (end - 1) / SLICE_ROWS * SLICE_ROWS;
    return OK;
}

const sql_driver sql_duckdb_driver = {
    .open = open_session,
    .close = close_session,
    .run = duck_run,
    .insert = duck_insert,
    .begin = begin,
    .commit = commit,
    .recover = recover,
    .slice_start = slice_start,
    .position_column = "rowid",
    .position_prefix = "",
    .position_suffix = "",
    .tables_query =
        "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database() "
        "AND schema_name = current_schema() ORDER BY 1",
    .columns_query = "SELECT column_name FROM duckdb_columns() "
                     "WHERE database_name = current_database() AND schema_name = current_schema() "
                     "AND lower(table_name) = lower(?) ORDER BY column_index",
};

/* Attaches what takes one of DuckDB's extensions: MotherDuck, Quack, and any lake that is
 * delegated. */

static void hide(char *message, const char *secret) {
    const size_t bytes = secret ? strlen(secret) : 0, stars = MIN(bytes, 3);
    for (char *at = message; bytes && (at = strstr(at, secret)) != NULL; at += stars) {
        memset(at, '*', stars);
        memmove(at + stars, at + bytes, strlen(at + bytes) + 1);
    }
}

void duck_hide_secret(const sql *db, error *err) {
    if (sql_traits_of(&db->config)->secret_target)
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

status duck_load_motherduck(arena *a, sql *db, const sql_config *catalog, error *err) {
    TRY(sql_duckdb_load(db, "motherduck", err));
    return driver_exec(
        db, arena_printf(a, "SET motherduck_token = %s", sql_quote_text(a, catalog->secret)), err);
}

status duck_attach_motherduck(arena *a, sql *db, error *err) {
    const sql_config *config = &db->config;
    if (!config->delegated || config->managed)
        TRY(attach_from_motherduck(a, db, config->target, err));
    return config->delegated && config->managed
               ? attach_from_motherduck(a, db, config->managed, err)
               : OK;
}

status duck_load_scanner(arena *a, sql *db, const sql_config *catalog, error *err) {
    return sql_duckdb_load(db, arena_printf(a, "%s_scanner", sql_traits_of(catalog)->scheme), err);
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
status duck_attach_quack(arena *a, sql *db, error *err) {
    const char *address = arena_printf(a, "quack:%s", db->config.target);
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
        arena_printf(a, "ducklake:%s:%s", sql_traits_of(config)->scheme, config->target);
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
    static const struct {
        error_cause cause;
        const char *extension;
    } storages[] = {{CAUSE_NEEDS_HTTPFS, "httpfs"}, {CAUSE_NEEDS_AZURE, "azure"}};
    const char *statement = attach_statement(a, &db->config, catalog);
    status result = driver_exec(db, statement, err);
    for (size_t i = 0; i < COUNT_OF(storages) && result == FAILED; i++) {
        if (err->cause == storages[i].cause) {
            TRY(sql_duckdb_load(db, storages[i].extension, err));
            result = driver_exec(db, statement, err);
        }
    }
    /* MySQL's scanner may quote an address in a spelling of its own. */
    if (result != OK && sql_traits_of(&db->config)->opaque_password)
        return fail(err, result,
                    "the ducklake extension cannot attach the MySQL catalog; its message may hold "
                    "the password, so ATTACH the lake in DuckDB to see it");
    return result == OK ? OK : fail_within(err, "the ducklake extension cannot attach the lake");
}

/* Except on Quack, it enters the catalog's schema. */
static status attach_by_extension(arena *a, sql *db, error *err) {
    const sql_config *config = &db->config;
    const catalog_traits *traits = sql_traits_of(config);
    const char *catalog = traits->hosted ? config->target : CATALOG_NAME;
    if (!traits->native_only)
        TRY(driver_exec(db, "PRAGMA disable_checkpoint_on_shutdown", err));
    if (config->delegated)
        TRY(sql_duckdb_load(db, "ducklake", err));
    if (traits->load)
        TRY(traits->load(a, db, config, err));
    if (traits->attach)
        TRY(traits->attach(a, db, err));
    if (config->delegated && !config->managed)
        TRY(attach_lake(a, db, catalog, err));
    return traits->native_only ? OK : enter(a, db, catalog, err);
}
