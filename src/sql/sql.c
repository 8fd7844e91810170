/* Every public call that reaches a database. None calls another, so that a test can wrap each.
 * After a statement fails, its transaction can only roll back, whatever the database allows. */
#include "sql/driver.h"

#include "os/lock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

struct sql_bulk {
    sql *db;
    const char *into;
    arena memory; /* holds `rows` */
    sql_rows *rows;
};

static void close_database(void *handle) {
    sql *db = handle;
    db->driver->close(db);
    arena_free(&db->tables_memory);
    arena_free(&db->memory);
}

static const char *real_path(arena *a, const char *path) {
    char *resolved = realpath(path, NULL);
    const char *copy = arena_strdup(a, resolved);
    free(resolved);
    return copy;
}

/* Makes the target absolute, which also keeps a database from reading it as a URL. */
static status locate_file(bool *exists, sql *db, error *err) {
    const char *path = db->config.target;
    struct stat info;
    *exists = stat(path, &info) == 0;
    if (*exists && !S_ISREG(info.st_mode))
        return fail(err, INVALID, "%s is not a file; name the lake's catalog file", path);
    if (!*exists && errno != ENOENT)
        return fail_errno(err, "cannot open %s", path);
    if (!*exists && (!db->config.create || db->config.read_only))
        return fail(err, NOT_FOUND, "%s does not exist; check the path of the catalog", path);
    if (!*exists && *path == '/')
        return OK;
    const char *resolved = real_path(&db->memory, *exists ? path : ".");
    if (!resolved)
        return fail_errno(err, "cannot open %s", path);
    db->config.target = *exists ? resolved : arena_printf(&db->memory, "%s/%s", resolved, path);
    return OK;
}

static status lock_catalog_file(sql *db, error *err) {
    const char *path = arena_printf(&db->memory, "%s.dredge-lock", db->config.target);
    const status result = lock_file(&db->memory, path, FILE_LOCK_REMOVES, err);
    if (result != LOCKED)
        return result;
    return fail(err, LOCKED, "another dredge is running on %s; try again when it has finished",
                db->config.target);
}

static status open_database(sql **out, arena *a, const sql_config *config, bool locked, error *err);

static status connect_database(sql *db, bool locked, error *err) {
    const catalog_traits *traits = sql_traits_of(&db->config);
    if (db->config.delegated && traits->native_only)
        return fail(err, UNSUPPORTED,
                    "only the native engine works on a Quack catalog; leave out --engine duckdb");
    if (db->config.delegated && traits->guarded) {
        sql_config direct = db->config;
        direct.delegated = false;
        TRY(open_database(&db->guard, &db->memory, &direct, locked, err));
    }
    if (db->driver->lock) {
        TRY(db->driver->open(db, err));
        return locked ? db->driver->lock(db, err) : OK;
    }
    if (!db->config.target || !traits->in_file)
        return db->driver->open(db, err);
    bool existed = false;
    TRY(locate_file(&existed, db, err));
    if (locked && existed)
        TRY(lock_catalog_file(db, err));
    TRY(db->driver->open(db, err));
    if (!locked || existed)
        return OK;
    TRY(locate_file(&existed, db, err));
    return lock_catalog_file(db, err);
}

static status open_database(sql **out, arena *a, const sql_config *config, bool locked,
                            error *err) {
    sql *db = NEW(a, sql);
    db->driver = config->delegated ? &sql_duckdb_driver : sql_traits_of(config)->driver;
    db->config = *config;
    db->config.target = arena_strdup(a, config->target);
    db->config.schema = arena_strdup(a, config->schema);
    db->config.temp_folder = arena_strdup(a, config->temp_folder);
    db->config.managed = arena_strdup(a, config->managed);
    db->config.secret = arena_strdup(a, config->secret);
    db->config.storage_version = arena_strdup(a, config->storage_version);
    db->config.passphrase = arena_strdup(a, config->passphrase);
    db->config.data_path = arena_strdup(a, config->data_path);
    const status result = connect_database(db, locked, err);
    if (result == OK)
        arena_defer(a, close_database, db);
    else
        close_database(db);
    *out = result == OK ? db : NULL;
    return result;
}

status sql_open(sql **out, arena *a, const sql_config *config, error *err) {
    return open_database(out, a, config, false, err);
}

status sql_open_locked(sql **out, arena *a, const sql_config *config, error *err) {
    return open_database(out, a, config, true, err);
}

sql_dialect sql_dialect_of(const sql *db) {
    return db->config.delegated ? SQL_DUCKDB : db->config.dialect;
}

int64_t sql_changed_rows(sql *db) {
    error ignored; /* the transaction cannot commit then */
    if (db->driver->count_changes && db->in_transaction && db->transaction_failure == OK)
        db->transaction_failure = db->driver->count_changes(db, &ignored);
    return db->changed_rows;
}

bool sql_is_outdated(sql *db) {
    return db->driver->is_outdated && db->in_transaction && db->driver->is_outdated(db);
}

static status check_transaction(const sql *db, error *err) {
    if (db->transaction_failure == OK)
        return OK;
    return fail(err, db->transaction_failure,
                "the transaction changed nothing, because one of its statements failed");
}

static status note_outcome(sql *db, status outcome) {
    if (db->in_transaction)
        db->transaction_failure = outcome;
    return outcome;
}

status sql_exec(sql *db, const char *statement, sql_args args, error *err) {
    TRY(check_transaction(db, err));
    return note_outcome(db, driver_run(db, statement, args, NULL, err));
}

static status query_rows(sql_rows **out, arena *a, sql *db, const char *query, sql_args args,
                         error *err) {
    TRY(check_transaction(db, err));
    return note_outcome(db, driver_query(out, a, db, query, args, err));
}

status sql_query(sql_rows **out, arena *a, sql *db, const char *query, sql_args args, error *err) {
    return query_rows(out, a, db, query, args, err);
}

status sql_query_int(int64_t *out, sql *db, const char *query, sql_args args, error *err) {
    TRY(check_transaction(db, err));
    return note_outcome(db, driver_query_int(out, db, query, args, err));
}

static status query_names(text_list *names, arena *a, sql *db, const char *query, sql_args args,
                          error *err) {
    SCRATCH(result_memory);
    sql_rows *rows = NULL;
    const status result = query_rows(&rows, result_memory, db, query, args, err);
    *names = (text_list){0};
    while (result == OK && rows_next(rows))
        LIST_ADD(a, names, arena_strdup(a, rows_text(rows, 0)));
    return result;
}

status sql_list_tables(text_list *names, arena *a, sql *db, error *err) {
    if (!db->is_sole_writer)
        return query_names(names, a, db, db->driver->tables_query, SQL_NO_ARGS, err);
    *names = (text_list){0};
    TRY(check_transaction(db, err));
    if (!db->tables.count) {
        arena_free(&db->tables_memory);
        TRY(query_names(&db->tables, &db->tables_memory, db, db->driver->tables_query, SQL_NO_ARGS,
                        err));
    }
    for (size_t i = 0; i < db->tables.count; i++)
        LIST_ADD(a, names, arena_strdup(a, db->tables.items[i]));
    return OK;
}

status sql_list_columns(text_list *names, arena *a, sql *db, const char *table, error *err) {
    return query_names(names, a, db, db->driver->columns_query, SQL_ARGS(sql_text(table)), err);
}

static void drop_bulk_rows(void *handle) {
    sql_bulk *bulk = handle;
    arena_free(&bulk->memory);
    bulk->rows = NULL;
}

sql_bulk *sql_bulk_open(arena *a, sql *db, const char *table, const char *columns) {
    sql_bulk *bulk = NEW(a, sql_bulk);
    bulk->db = db;
    bulk->into = arena_printf(a, "%s (%s)", sql_quote_name(a, table), columns);
    arena_defer(a, drop_bulk_rows, bulk);
    return bulk;
}

sql *sql_bulk_database(const sql_bulk *bulk) {
    return bulk->db;
}

status sql_bulk_add(sql_bulk *bulk, sql_args row, error *err) {
    if (!bulk->rows) {
        bulk->rows = rows_open(&bulk->memory);
        for (size_t i = 0; i < row.count; i++)
            rows_add_column(bulk->rows, "");
    }
    if (row.count != (size_t)rows_columns(bulk->rows))
        return fail(err, FAILED, "the rows for %s differ in their number of values", bulk->into);
    for (size_t i = 0; i < row.count; i++)
        rows_add_value(bulk->rows, row.values[i]);
    return rows_end_row(bulk->rows, err);
}

static status insert_rows(sql_bulk *bulk, error *err) {
    sql *db = bulk->db;
    TRY(check_transaction(db, err));
    if (!db->connection)
        return fail(err, FAILED, "the connection to the catalog is lost; run dredge again");
    for (lock_wait wait = {0};;) {
        TRY(rows_rewind(bulk->rows, err));
        db->met_lock = false;
        const status result = db->driver->insert(db, bulk->into, bulk->rows, err);
        if (result == OK)
            db->changed_rows = rows_count(bulk->rows);
        if (result == OK || !db->met_lock || db->in_transaction)
            return result;
        TRY(lock_wait_pause(&wait, err));
    }
}

status sql_bulk_finish(sql_bulk *bulk, error *err) {
    const status result = bulk->rows ? note_outcome(bulk->db, insert_rows(bulk, err)) : OK;
    drop_bulk_rows(bulk);
    return result;
}

static void end_transaction(sql *db, bool roll_back) {
    if (roll_back && db->in_transaction)
        driver_rollback(db);
    db->in_transaction = false;
    db->transaction_failure = OK;
}

status sql_begin(sql *db, sql_access access, error *err) {
    if (db->in_transaction)
        return fail(err, FAILED, "a transaction began inside another");
    db->in_transaction = true;
    const status result = db->driver->begin(db, access, err);
    if (result != OK)
        end_transaction(db, true);
    return result;
}

size_t sql_most_deleted_tables(const sql *db) {
    return db->most_deleted_tables ? db->most_deleted_tables : SIZE_MAX;
}

status sql_commit(sql *db, error *err) {
    if (!db->in_transaction)
        return fail(err, FAILED, "there is no transaction to commit");
    status result = check_transaction(db, err);
    if (result == OK)
        result = db->driver->commit(db, err);
    end_transaction(db, result != OK);
    return result;
}

void sql_rollback(sql *db) {
    end_transaction(db, true);
}

status sql_vacuum(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err) {
    *freed_bytes = 0;
    const catalog_traits *traits = sql_traits_of(&db->config);
    if (!db->connection)
        return fail(err, FAILED, "the connection to the catalog is lost; run dredge again");
    if (traits->vacuum && !db->config.delegated)
        return traits->vacuum(freed_bytes, db, mode, err);
    return mode == VACUUM_NOW ? fail(err, UNSUPPORTED, "dredge cannot write this catalog anew")
                              : OK;
}

status sql_recover(sql *db, error *err) {
    end_transaction(db, true);
    if (db->guard)
        TRY(db->guard->driver->recover(db->guard, err));
    return db->driver->recover ? db->driver->recover(db, err) : OK;
}
