/* The SQLite driver. It sets no busy timeout: a connection that waits inside SQLite keeps a pending
 * lock, which makes DuckLake's writers fail. Waiting happens outside, with no lock held. */
#include "sql/driver.h"
#include "base/buffer.h"
#include "base/text.h"
#include "sql/sqlite/wal_gate.h"

#include <errno.h>
#include <sqlite3.h>
#include <strings.h>

static const char touch_query[] = "SELECT 1 FROM sqlite_master LIMIT 1";

typedef struct sqlite_session {
    sqlite3 *handle;
    wal_gate *gate; /* NULL unless the file is in WAL mode and may be written */
} sqlite_session;

static sqlite3 *handle_of(const sql *db) {
    return ((const sqlite_session *)db->connection)->handle;
}

static status fail_sqlite(sql *db, error *err) {
    sqlite3 *connection = handle_of(db);
    const char *path = db->config.target ? db->config.target : "SQLite";
    const char *message = sqlite3_errmsg(connection);
    const int code = sqlite3_extended_errcode(connection);
    const int cause = sqlite3_system_errno(connection);
    if (code == SQLITE_CONSTRAINT_PRIMARYKEY || code == SQLITE_CONSTRAINT_UNIQUE)
        return driver_fail(err, CONFLICT, path, message);
    switch (sqlite3_errcode(connection)) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
    case SQLITE_PROTOCOL:
        db->met_lock = true;
        return fail(err, CONFLICT, "%s is locked by another program; try again later", path);
    case SQLITE_NOTADB:
        return fail(err, INVALID,
                    "%s is not a SQLite database; check the path, and leave out "
                    "`sqlite:` for a DuckDB file",
                    path);
    case SQLITE_FULL:
        return driver_fail(err, NO_SPACE, path, message);
    case SQLITE_CORRUPT:
        return driver_fail(err, CORRUPT, path, message);
    case SQLITE_READONLY:
    case SQLITE_PERM:
        return driver_fail(err, DENIED, path, message);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
            return driver_fail(err, NO_SPACE, path, "the disk is full");
        return driver_fail(err, cause == EACCES ? DENIED : FAILED, path, message);
    default:
        return driver_fail(err, FAILED, path, message);
    }
}

static int bind_value(sqlite3_stmt *statement, int index, sql_value value) {
    const sqlite3_uint64 bytes = (sqlite3_uint64)value.number;
    switch (value.kind) {
    case SQL_INT:
    case SQL_BOOL:
        return sqlite3_bind_int64(statement, index, value.number);
    case SQL_TEXT:
        return sqlite3_bind_text64(statement, index, value.data, bytes, SQLITE_STATIC, SQLITE_UTF8);
    case SQL_BLOB:
        return sqlite3_bind_blob64(statement, index, value.data, bytes, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

static sql_value column_value(char real[REAL_TEXT_BYTES], sqlite3_stmt *statement, int column) {
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return sql_int(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT:
        real_to_text(real, sqlite3_column_double(statement, column), false);
        return sql_text(real);
    case SQLITE_TEXT: {
        const char *text = (const char *)sqlite3_column_text(statement, column);
        return sql_sized_text(text, (size_t)sqlite3_column_bytes(statement, column));
    }
    case SQLITE_BLOB: {
        const void *data = sqlite3_column_blob(statement, column);
        return sql_blob(data, (size_t)sqlite3_column_bytes(statement, column));
    }
    default:
        return sql_null();
    }
}

static status prepare(sqlite3_stmt **out, sql *db, const char *text, error *err) {
    const char *rest = NULL;
    if (sqlite3_prepare_v2(handle_of(db), text, -1, out, &rest) != SQLITE_OK)
        return fail_sqlite(db, err);
    while (*rest == ';' || *rest == ' ' || *rest == '\n')
        rest++;
    return *out && !*rest ? OK : fail(err, FAILED, "SQLite takes one statement at a time");
}

static status execute(sql *db, sqlite3_stmt *statement, sql_args args, sql_rows *rows, error *err) {
    if ((size_t)sqlite3_bind_parameter_count(statement) != args.count)
        return fail(err, FAILED, "a statement was given the wrong number of values");
    for (size_t i = 0; i < args.count; i++)
        if (bind_value(statement, (int)i + 1, args.values[i]) != SQLITE_OK)
            return fail_sqlite(db, err);
    int step = sqlite3_step(statement); /* first, since a changed schema may change the columns */
    const int columns = rows ? sqlite3_column_count(statement) : 0;
    for (int i = 0; i < columns; i++)
        rows_add_column(rows, sqlite3_column_name(statement, i));
    for (; step == SQLITE_ROW; step = sqlite3_step(statement)) {
        char real[REAL_TEXT_BYTES];
        for (int i = 0; i < columns; i++)
            rows_add_value(rows, column_value(real, statement, i));
        if (rows)
            TRY(rows_end_row(rows, err));
    }
    if (step != SQLITE_DONE)
        return fail_sqlite(db, err);
    db->changed_rows = sqlite3_changes(handle_of(db));
    return OK;
}

static status run(sql *db, const char *text, sql_args args, sql_rows *rows, error *err) {
    const sqlite_session *session = db->connection;
    sqlite3_stmt *statement = NULL;
    status result = prepare(&statement, db, text, err);
    if (result == OK && session->gate && sqlite3_get_autocommit(session->handle) &&
        !sqlite3_stmt_readonly(statement))
        wal_gate_close(session->gate);
    if (result == OK)
        result = execute(db, statement, args, rows, err);
    sqlite3_finalize(statement);
    if (session->gate && sqlite3_get_autocommit(session->handle))
        wal_gate_open(session->gate);
    return result;
}

static status insert_each(sql *db, sqlite3_stmt *statement, sql_rows *rows, error *err) {
    while (rows_next(rows)) {
        for (int i = 0; i < rows_columns(rows); i++)
            if (bind_value(statement, i + 1, rows_value(rows, i)) != SQLITE_OK)
                return fail_sqlite(db, err);
        if (sqlite3_step(statement) != SQLITE_DONE)
            return fail_sqlite(db, err);
        sqlite3_reset(statement);
    }
    return OK;
}

static status insert(sql *db, const char *into, sql_rows *rows, error *err) {
    if (!db->in_transaction)
        TRY(run(db, "BEGIN EXCLUSIVE", SQL_NO_ARGS, NULL, err));
    arena a = {0};
    buffer text = {.arena = &a};
    buffer_printf(&text, "INSERT INTO %s VALUES (?", into);
    for (int i = 1; i < rows_columns(rows); i++)
        buffer_add(&text, ", ?");
    buffer_add(&text, ")");
    sqlite3_stmt *statement = NULL;
    status result = prepare(&statement, db, buffer_text(&text), err);
    if (result == OK)
        result = insert_each(db, statement, rows, err);
    sqlite3_finalize(statement);
    arena_free(&a);
    if (result == OK && !db->in_transaction)
        result = run(db, "COMMIT", SQL_NO_ARGS, NULL, err);
    if (result != OK && !db->in_transaction)
        (void)run(db, "ROLLBACK", SQL_NO_ARGS, NULL, &(error){0});
    return result;
}

static status begin(sql *db, sql_access access, error *err) {
    if (access == SQL_WRITE)
        return driver_exec(db, "BEGIN EXCLUSIVE", err);
    /* The first read fixes the state, and is the only one that can meet a lock. */
    TRY(driver_exec(db, "BEGIN", err));
    for (lock_wait wait = {0};;) {
        const status result = driver_exec(db, touch_query, err);
        if (result != CONFLICT)
            return result;
        TRY(lock_wait_pause(&wait, err));
    }
}

static status commit(sql *db, error *err) {
    const status result = driver_exec(db, "COMMIT", err);
    if (result != OK && sqlite3_errcode(handle_of(db)) == SQLITE_IOERR)
        return fail(err, IN_DOUBT, "a commit may not have been saved: %s", err->message);
    return result;
}

static status slice_start(int64_t *start, sql *db, const char *table, int64_t end, error *err) {
    enum {
        SLICE_ROWS = 4000
    };
    SCRATCH(a);
    const char *query =
        arena_printf(a, "SELECT rowid FROM %s WHERE rowid < ? ORDER BY rowid DESC LIMIT 1 OFFSET ?",
                     sql_quote_name(a, table));
    return driver_query_int(start, db, query, SQL_ARGS(sql_int(end), sql_int(SLICE_ROWS - 1)), err);
}

static status make_gate(sql *db, error *err) {
    sqlite_session *session = db->connection;
    sql_rows *mode = NULL;
    TRY(driver_query(&mode, &db->memory, db, "PRAGMA journal_mode", SQL_NO_ARGS, err));
    if (rows_next(mode) && text_equal(rows_text(mode, 0), "wal"))
        session->gate = wal_gate_of(&db->memory, session->handle);
    return OK;
}

static status open_file(sql *db, error *err) {
    const sql_config *config = &db->config;
    if (config->schema && strcasecmp(config->schema, "main") != 0)
        return fail(err, NOT_FOUND, "a SQLite catalog has no schema \"%s\"; leave out the schema",
                    config->schema);
    int flags = SQLITE_OPEN_READONLY;
    if (!config->read_only)
        flags = SQLITE_OPEN_READWRITE | (config->create ? SQLITE_OPEN_CREATE : 0);
    sqlite3 *connection = NULL;
    const int opened = sqlite3_open_v2(config->target ? config->target : "", &connection,
                                       flags | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite_session *session = NEW(&db->memory, sqlite_session);
    session->handle = connection;
    db->connection = session;
    if (opened != SQLITE_OK)
        return fail_sqlite(db, err);
    /* Otherwise the quoted name of a missing column would pass for text. */
    sqlite3_db_config(connection, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_DQS_DDL, 0, NULL);
    TRY(driver_exec(db, touch_query, err));
    if (!config->disposable) {
        TRY(driver_exec(db, "PRAGMA synchronous = FULL", err));
        TRY(driver_exec(db, "PRAGMA fullfsync = ON", err)); /* past the drive's cache, on macOS */
        return config->read_only ? OK : make_gate(db, err);
    }
    TRY(driver_exec(db, "PRAGMA journal_mode = MEMORY", err));
    return driver_exec(db, "PRAGMA synchronous = OFF", err);
}

static void close_file(sql *db) {
    const sqlite_session *session = db->connection;
    if (!session)
        return;
    if (session->gate) /* a transaction may have been left to end with the connection */
        (void)run(db, "ROLLBACK", SQL_NO_ARGS, NULL, &(error){0});
    sqlite3_close(session->handle);
    db->connection = NULL;
}

const sql_driver sql_sqlite_driver = {
    .open = open_file,
    .close = close_file,
    .run = run,
    .insert = insert,
    .begin = begin,
    .commit = commit,
    .slice_start = slice_start,
    .position_column = "rowid",
    .position_prefix = "",
    .position_suffix = "",
    .tables_query = "SELECT name FROM sqlite_master WHERE type = 'table' "
                    "AND substr(name, 1, 7) <> 'sqlite_' ORDER BY name",
    .columns_query = "SELECT name FROM pragma_table_info(?) ORDER BY cid",
};
