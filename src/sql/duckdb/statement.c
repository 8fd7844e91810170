/* Runs statements on DuckDB a task at a time, and appends rows to its tables. */
#include "base/stop.h"
#include "base/text.h"
#include "sql/duckdb/session.h"

#include <string.h>

/* DuckDB gives only text. This is the one place that reads it; the first row that fits counts. */
status duck_fail(const char *message, error *err) {
    static const struct {
        const char *kind, *words;
        status code;
    } known[] = {
        {"", "No space left on device", NO_SPACE},
        {"", "Disk quota exceeded", NO_SPACE},
        {"", "File too large", NO_SPACE},
        {"Out of Memory", "failed to offload data block", NO_SPACE},
        {"IO", "Could not set lock", CONFLICT},
        {"IO", "Permission denied", DENIED},
        {"IO", "Read-only file system", DENIED},
        {"", "in read-only mode", DENIED},
        {"Constraint", "uplicate key", CONFLICT},
        {"Transaction", "uplicate key", CONFLICT},
        {"Transaction", "onflict", CONFLICT},
        {"Invalid Input", "Failed to read file", CORRUPT},
        {"Invalid Error", "", CORRUPT}, /* from Thrift, or from a decoder of Parquet pages */
        {"INTERRUPT", "", INTERRUPTED},
    };
    static const struct {
        const char *words, *more_words;
        error_cause cause;
    } causes[] = {
        {"TransactionContext Error: Failed to commit", "", CAUSE_NOT_COMMITTED},
        {"Wrong encryption key", "", CAUSE_WRONG_PASSPHRASE},
        {"ENCRYPTION_KEY", "", CAUSE_NO_CIPHER},
        {"Could not set lock", "", CAUSE_CATALOG_IN_USE},
        {"database is locked", "", CAUSE_CATALOG_IN_USE},
        {"Extension Error", "httpfs", CAUSE_NEEDS_HTTPFS},
        {"Extension Error", "azure", CAUSE_NEEDS_AZURE},
        {"negative interval", "", CAUSE_NEGATIVE_INTERVAL},
    };
    driver_set_error(err, FAILED, "DuckDB", message);
    for (size_t i = 0; i < COUNT_OF(causes) && err->cause == CAUSE_OTHER; i++)
        if (strstr(err->message, causes[i].words) && strstr(err->message, causes[i].more_words))
            err->cause = causes[i].cause;
    for (size_t i = 0; message && i < COUNT_OF(known) && err->code == FAILED; i++)
        if (text_starts_with(message, known[i].kind) && strstr(err->message, known[i].words))
            err->code = known[i].code;
    return error_code(err);
}

status duck_check_stop(const sql *db, error *err) {
    return db->config.target ? OK : stop_check(err);
}

static duckdb_state bind_value(duckdb_prepared_statement statement, idx_t index, sql_value value) {
    switch (value.kind) {
    case SQL_INT:
        return duck.bind_int64(statement, index, value.number);
    case SQL_BOOL:
        return duck.bind_boolean(statement, index, value.number != 0);
    case SQL_TEXT:
        return duck.bind_varchar_length(statement, index, value.data, (idx_t)value.number);
    case SQL_BLOB:
        return duck.bind_blob(statement, index, value.data, (idx_t)value.number);
    default:
        return duck.bind_null(statement, index);
    }
}

static status fail_on_encoding(error *err) {
    return fail(err, UNSUPPORTED, "DuckDB cannot take text that is not UTF-8");
}

static status run_tasks(sql *db, duckdb_pending_result pending, bool may_stop, error *err) {
    const duck_session *session = db->connection;
    for (bool stopping = false;;) {
        if (may_stop && !stopping && duck_check_stop(db, err) != OK) {
            /* Running on until the interrupt is noticed lets DuckDB undo the statement. */
            duck.interrupt(session->link);
            stopping = true;
        }
        const duckdb_pending_state state = duck.pending_execute_task(pending);
        if (state == DUCKDB_PENDING_RESULT_READY)
            return OK;
        if (state == DUCKDB_PENDING_ERROR)
            return stopping ? INTERRUPTED : duck_fail(duck.pending_error(pending), err);
    }
}

static status take_result(sql *db, duckdb_pending_result pending, sql_rows *rows, error *err) {
    duckdb_result answer = {0};
    status result = OK;
    if (duck.execute_pending(pending, &answer) != DuckDBSuccess) {
        result = duck_fail(duck.result_error(&answer), err);
    } else {
        if (duck.result_return_type(answer) == DUCKDB_RESULT_TYPE_CHANGED_ROWS)
            db->changed_rows = (int64_t)duck.rows_changed(&answer);
        result = duck_read_result(db, &answer, rows, err);
    }
    duck.destroy_result(&answer);
    return result;
}

static status execute(sql *db, duckdb_prepared_statement statement, sql_args args, sql_rows *rows,
                      error *err) {
    duck_session *session = db->connection;
    if (duck.nparams(statement) != args.count)
        return fail(err, FAILED, "a statement was given the wrong number of values");
    for (size_t i = 0; i < args.count; i++)
        if (bind_value(statement, i + 1, args.values[i]) != DuckDBSuccess)
            return fail_on_encoding(err);
    const duckdb_statement_type type = duck.prepared_statement_type(statement);
    const bool reads = type == DUCKDB_STATEMENT_TYPE_SELECT;
    const bool may_stop = type != DUCKDB_STATEMENT_TYPE_TRANSACTION;
    if (may_stop)
        TRY(duck_check_stop(db, err));
    session->wrote |= may_stop && !reads;
    duckdb_pending_result pending = NULL;
    const duckdb_state started = reads ? duck.pending_prepared_streaming(statement, &pending)
                                       : duck.pending_prepared(statement, &pending);
    status result = started == DuckDBSuccess ? run_tasks(db, pending, may_stop, err)
                                             : duck_fail(duck.pending_error(pending), err);
    if (result == OK)
        result = take_result(db, pending, rows, err);
    duck.destroy_pending(&pending);
    return result;
}

/* DuckLake's and Quack's calls do part of their work while they are bound, and a prepared statement
 * may be bound twice. The price is that a signal cannot stop them. */
static status run_unprepared(sql *db, const char *statement, sql_rows *rows, error *err) {
    duck_session *session = db->connection;
    session->wrote = true;
    duckdb_result answer = {0};
    const status result = duck.query(session->link, statement, &answer) == DuckDBSuccess
                              ? duck_read_result(db, &answer, rows, err)
                              : duck_fail(duck.result_error(&answer), err);
    duck.destroy_result(&answer);
    return result;
}

static status run_prepared(sql *db, const char *statement, sql_args args, sql_rows *rows,
                           error *err) {
    const duck_session *session = db->connection;
    duckdb_prepared_statement prepared = NULL;
    const status result = duck.prepare(session->link, statement, &prepared) == DuckDBSuccess
                              ? execute(db, prepared, args, rows, err)
                              : duck_fail(duck.prepare_error(prepared), err);
    duck.destroy_prepare(&prepared);
    return result;
}

static void note_deletion(sql *db, const char *statement) {
    duck_session *session = db->connection;
    const char *condition = strstr(statement, " WHERE ");
    SCRATCH(a);
    const char *table =
        condition ? arena_strndup(a, statement, (size_t)(condition - statement)) : statement;
    (void)hash_set_add(&session->deleted_from, hash_text(table));
}

status duck_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err) {
    const bool by_extension = db->config.delegated || sql_traits_of(&db->config)->native_only;
    const status result = by_extension && text_starts_with(statement, "CALL ")
                              ? run_unprepared(db, statement, rows, err)
                              : run_prepared(db, statement, args, rows, err);
    if (result != OK)
        duck_hide_secret(db, err);
    else if (db->most_deleted_tables && text_starts_with(statement, "DELETE FROM "))
        note_deletion(db, statement);
    return result;
}

static status set_cell(duckdb_vector vector, idx_t row, const sql_rows *rows, int column,
                       error *err) {
    const sql_value value = rows_value(rows, column);
    const int kind = rows_column_kind(rows, column);
    if (value.kind == SQL_NULL) {
        duck.vector_ensure_validity_writable(vector);
        duck.validity_set_row_invalid(duck.vector_get_validity(vector), row);
    } else if (kind == SQL_INT) {
        ((int64_t *)duck.vector_get_data(vector))[row] = value.number;
    } else if (kind == SQL_BOOL) {
        ((bool *)duck.vector_get_data(vector))[row] = value.number != 0;
    } else {
        duck.vector_assign_string_element_len(vector, row, rows_text(rows, column),
                                              rows_bytes(rows, column));
        /* That is how DuckDB reports bad text. */
        if (duck_is_null(duck.vector_get_validity(vector), row))
            return fail_on_encoding(err);
    }
    return OK;
}

static status fail_to_append(duckdb_appender appender, error *err) {
    duckdb_error_data problem = duck.appender_error_data(appender);
    const char *message = duck.error_data_message(problem);
    const bool constraint = duck.error_data_error_type(problem) == DUCKDB_ERROR_CONSTRAINT;
    arena a = {0};
    const status result = duck_fail(
        arena_printf(&a, "%s%s", constraint ? "Constraint Error: " : "", message ? message : ""),
        err);
    arena_free(&a);
    duck.destroy_error_data(&problem);
    return result;
}

static status append_chunks(sql *db, duckdb_appender appender, duckdb_data_chunk chunk,
                            sql_rows *rows, error *err) {
    enum {
        CHUNKS_PER_FLUSH = 16 /* bounds what the appender holds */
    };
    int chunks = 0;
    for (int64_t left = rows_count(rows); left > 0;) {
        TRY(duck_check_stop(db, err));
        const idx_t count = MIN((idx_t)left, duck.vector_size());
        duck.data_chunk_reset(chunk);
        for (idx_t row = 0; row < count && rows_next(rows); row++)
            for (int column = 0; column < rows_columns(rows); column++)
                TRY(set_cell(duck.data_chunk_get_vector(chunk, (idx_t)column), row, rows, column,
                             err));
        duck.data_chunk_set_size(chunk, count);
        left -= (int64_t)count;
        const bool flush = left == 0 || ++chunks % CHUNKS_PER_FLUSH == 0;
        if (duck.append_data_chunk(appender, chunk) != DuckDBSuccess ||
            (flush && duck.appender_flush(appender) != DuckDBSuccess))
            return fail_to_append(appender, err);
    }
    return OK;
}

/* The rows go in with their own types, and the INSERT casts them to those of the table. */
static status append_rows(sql *db, const char *into, sql_rows *rows, error *err) {
    static const duckdb_type type_of_kind[] = {[SQL_NULL] = DUCKDB_TYPE_VARCHAR,
                                               [SQL_INT] = DUCKDB_TYPE_BIGINT,
                                               [SQL_BOOL] = DUCKDB_TYPE_BOOLEAN,
                                               [SQL_TEXT] = DUCKDB_TYPE_VARCHAR,
                                               [SQL_BLOB] = DUCKDB_TYPE_BLOB};
    const duck_session *session = db->connection;
    const idx_t columns = (idx_t)rows_columns(rows);
    SCRATCH(a);
    duckdb_logical_type *types = NEW_ARRAY(a, duckdb_logical_type, columns);
    for (idx_t i = 0; i < columns; i++)
        types[i] = duck.create_logical_type(type_of_kind[rows_column_kind(rows, (int)i)]);
    duckdb_data_chunk chunk = duck.create_data_chunk(types, columns);
    duckdb_appender appender = NULL;
    const char *statement = arena_printf(a, "INSERT INTO %s SELECT * FROM dredge_appended", into);
    const status result =
        duck.appender_create_query(session->link, statement, columns, types, "dredge_appended",
                                   NULL, &appender) == DuckDBSuccess
            ? append_chunks(db, appender, chunk, rows, err)
            : fail_to_append(appender, err);
    duck.appender_destroy(&appender);
    duck.destroy_data_chunk(&chunk);
    for (idx_t i = 0; i < columns; i++)
        duck.destroy_logical_type(&types[i]);
    return result;
}

status duck_insert(sql *db, const char *into, sql_rows *rows, error *err) {
    duck_session *session = db->connection;
    session->wrote = true;
    if (db->in_transaction)
        return append_rows(db, into, rows, err);
    TRY(driver_exec(db, "BEGIN", err));
    const status result = append_rows(db, into, rows, err);
    if (result == OK)
        return driver_exec(db, "COMMIT", err);
    driver_rollback(db);
    return result;
}
