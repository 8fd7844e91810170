/* Sends statements and rows to PostgreSQL, and reads its results a row at a time. */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "sql/postgres/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TYPE_UNKNOWN = 0,
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    COPY_BUFFER_BYTES = 65536,
};

static PGconn *link_of(const sql *db) {
    return ((const postgres_session *)db->connection)->link;
}

static status status_of_state(const char *state) {
    static const struct {
        const char *state;
        status code;
    } known[] = {{"23505", CONFLICT}, {"40001", CONFLICT}, {"40P01", CONFLICT}, {"55P03", CONFLICT},
                 {"53100", NO_SPACE}, {"42501", DENIED},   {"25006", DENIED},   {"XX001", CORRUPT}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_equal(state, known[i].state))
            return known[i].code;
    return FAILED;
}

/* Only the primary message is shown: the others quote statements and rows. `reply` may be NULL. */
static status fail_postgres(sql *db, const PGconn *link, const PGresult *reply, error *err) {
    const char *state = PQresultErrorField(reply, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(reply, PG_DIAG_MESSAGE_PRIMARY);
    db->met_lock = text_equal(state, "55P03") || text_equal(state, "40P01");
    return driver_fail(err, status_of_state(state), "PostgreSQL",
                       message ? message : PQerrorMessage(link));
}

static status fail_on_nul(error *err) {
    return fail(err, UNSUPPORTED, "PostgreSQL cannot store text that holds a NUL byte");
}

/* The length of the quoted text, quoted name, comment or single character at `text`. */
static size_t token_bytes(const char *text) {
    const char *end = text;
    if (*text == '\'' || *text == '"')
        end = strchr(text + 1, *text);
    else if (text[0] == '-' && text[1] == '-')
        end = strchr(text, '\n');
    else if (text[0] == '/' && text[1] == '*')
        end = strstr(text + 2, "*/");
    return end ? (size_t)(end - text) + 1 : strlen(text);
}

static const char *number_placeholders(arena *a, const char *statement) {
    buffer text = {.arena = a};
    int placeholders = 0;
    for (size_t bytes = 0; *statement; statement += bytes) {
        bytes = token_bytes(statement);
        if (*statement == '?')
            buffer_printf(&text, "$%d", ++placeholders);
        else
            buffer_append(&text, statement, bytes);
    }
    return buffer_text(&text);
}

static status send_statement(arena *a, sql *db, const char *statement, sql_args args, error *err) {
    Oid *types = NEW_ARRAY(a, Oid, args.count);
    const char **values = NEW_ARRAY(a, const char *, args.count);
    int *lengths = NEW_ARRAY(a, int, args.count);
    int *binary = NEW_ARRAY(a, int, args.count);
    for (size_t i = 0; i < args.count; i++) {
        const sql_value value = args.values[i];
        if (value.kind == SQL_INT || value.kind == SQL_BOOL) {
            types[i] = value.kind == SQL_INT ? TYPE_INT8 : TYPE_BOOL;
            values[i] = arena_printf(a, "%" PRId64, value.number);
        } else if (value.kind == SQL_TEXT) {
            if (memchr(value.data, 0, (size_t)value.number))
                return fail_on_nul(err);
            types[i] = TYPE_UNKNOWN;
            values[i] = arena_strndup(a, value.data, (size_t)value.number);
        } else if (value.kind == SQL_BLOB) {
            types[i] = TYPE_BYTEA;
            values[i] = value.data;
            lengths[i] = (int)MIN(value.number, INT32_MAX); /* the server refuses that much */
            binary[i] = 1;
        }
    }
    const char *text = args.count ? number_placeholders(a, statement) : statement;
    if (!PQsendQueryParams(link_of(db), text, (int)args.count, types, values, lengths, binary, 0))
        return fail_postgres(db, link_of(db), NULL, err);
    return OK;
}

static status add_value(sql_rows *rows, const PGresult *reply, int row, int column, error *err) {
    const char *text = PQgetvalue(reply, row, column);
    const Oid type = PQftype(reply, column);
    if (PQgetisnull(reply, row, column)) {
        rows_add_value(rows, sql_null());
    } else if (type == TYPE_INT8 || type == TYPE_INT4 || type == TYPE_INT2) {
        rows_add_value(rows, sql_int(strtoll(text, NULL, 10)));
    } else if (type == TYPE_BOOL) {
        rows_add_value(rows, sql_bool(*text == 't'));
    } else if (type == TYPE_BYTEA) {
        size_t bytes = 0;
        unsigned char *data = PQunescapeBytea((const unsigned char *)text, &bytes);
        if (!data)
            return fail(err, FAILED, "out of memory for a value from PostgreSQL");
        rows_add_value(rows, sql_blob(data, bytes));
        PQfreemem(data);
    } else {
        rows_add_value(rows, sql_sized_text(text, (size_t)PQgetlength(reply, row, column)));
    }
    return OK;
}

static status take_reply(sql *db, const PGconn *link, PGresult *reply, sql_rows *rows, error *err) {
    const ExecStatusType kind = PQresultStatus(reply);
    if (kind != PGRES_SINGLE_TUPLE && kind != PGRES_TUPLES_OK && kind != PGRES_COMMAND_OK)
        return fail_postgres(db, link, reply, err);
    if (kind != PGRES_SINGLE_TUPLE) {
        const char *tag = PQcmdStatus(reply);
        if (text_starts_with(tag, "INSERT") || text_starts_with(tag, "UPDATE") ||
            text_starts_with(tag, "DELETE"))
            db->changed_rows = strtoll(PQcmdTuples(reply), NULL, 10);
    }
    if (!rows)
        return OK;
    for (int column = rows_columns(rows); column < PQnfields(reply); column++)
        rows_add_column(rows, PQfname(reply, column));
    for (int row = 0; row < PQntuples(reply); row++) {
        for (int column = 0; column < PQnfields(reply); column++)
            TRY(add_value(rows, reply, row, column, err));
        TRY(rows_end_row(rows, err));
    }
    return OK;
}

/* Reads to the end even after a failure, which leaves the connection usable. */
static status take_replies(sql *db, PGconn *link, status result, sql_rows *rows, error *err) {
    for (PGresult *reply; (reply = PQgetResult(link)) != NULL;) {
        const ExecStatusType kind = PQresultStatus(reply);
        if (result == OK && kind != PGRES_PIPELINE_SYNC)
            result = take_reply(db, link, reply, rows, err);
        PQclear(reply);
        if (kind == PGRES_COPY_IN || kind == PGRES_COPY_OUT) /* repeats for as long as it is read */
            break;
    }
    postgres_session *session = db->connection;
    if (link == session->link)
        session->last_used_us = clock_steady_us();
    return result;
}

status postgres_send(sql *db, PGconn *link, const char *statements, sql_rows *rows, error *err) {
    if (!PQsendQuery(link, statements))
        return fail_postgres(db, link, NULL, err);
    return take_replies(db, link, OK, rows, err);
}

static status run_in_transaction(arena *a, sql *db, const char *statement, sql_args args,
                                 sql_rows *rows, error *err) {
    TRY(send_statement(a, db, statement, args, err));
    PQsetSingleRowMode(link_of(db));
    return take_replies(db, link_of(db), OK, rows, err);
}

/* A pipeline is one transaction, so the settings and the statement take a single round trip. A
 * connection that cannot leave the pipeline is replaced when it is next needed. */
static status run_alone(arena *a, sql *db, const char *statement, sql_args args, sql_rows *rows,
                        error *err) {
    TRY(postgres_lock_check(db, false, err));
    TRY(postgres_wake(db, err));
    const postgres_session *session = db->connection;
    PGconn *link = session->link;
    PQenterPipelineMode(link);
    TRY(send_statement(a, db, session->settings, SQL_NO_ARGS, err));
    TRY(send_statement(a, db, statement, args, err));
    if (!PQpipelineSync(link))
        return fail_postgres(db, link, NULL, err);
    status result = take_replies(db, link, OK, NULL, err);
    PQsetSingleRowMode(link);
    result = take_replies(db, link, result, rows, err);
    result = take_replies(db, link, result, NULL, err); /* of the commit */
    PQexitPipelineMode(link);
    return result;
}

status postgres_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err) {
    SCRATCH(a);
    return (db->in_transaction ? run_in_transaction : run_alone)(a, db, statement, args, rows, err);
}

static status add_copy_value(buffer *b, const sql_rows *rows, int column, error *err) {
    const sql_value value = rows_value(rows, column);
    if (value.kind == SQL_NULL) {
        buffer_add(b, "\\N");
    } else if (value.kind == SQL_BLOB) {
        SCRATCH(a);
        buffer_printf(b, "\\\\x%s", hex_encode(a, value.data, (size_t)value.number));
    } else if (value.kind == SQL_TEXT && strlen(value.data) != (size_t)value.number) {
        return fail_on_nul(err);
    } else {
        for (const char *text = rows_text(rows, column); *text;) {
            const size_t plain = strcspn(text, "\\\t\n\r");
            buffer_append(b, text, plain);
            text += plain;
            if (*text)
                buffer_printf(b, "\\%03o", (unsigned)*text++);
        }
    }
    return OK;
}

static status send_rows(arena *a, sql *db, sql_rows *rows, error *err) {
    buffer lines = {.arena = a};
    for (int64_t left = rows_count(rows); rows_next(rows); left--) {
        for (int column = 0; column < rows_columns(rows); column++) {
            TRY(add_copy_value(&lines, rows, column, err));
            buffer_add_byte(&lines, column + 1 < rows_columns(rows) ? '\t' : '\n');
        }
        if (lines.bytes < COPY_BUFFER_BYTES && left > 1)
            continue;
        if (lines.bytes > INT32_MAX)
            return fail(err, UNSUPPORTED, "a row is too large for PostgreSQL");
        if (PQputCopyData(link_of(db), lines.data, (int)lines.bytes) != 1)
            return fail_postgres(db, link_of(db), NULL, err);
        buffer_clear(&lines);
    }
    return OK;
}

static status copy_in(sql *db, const char *into, sql_rows *rows, error *err) {
    SCRATCH(a);
    PGresult *reply = PQexecParams(link_of(db), arena_printf(a, "COPY %s FROM STDIN", into), 0,
                                   NULL, NULL, NULL, NULL, 0);
    status result = OK;
    if (PQresultStatus(reply) == PGRES_COPY_IN) {
        result = send_rows(a, db, rows, err);
        if (PQputCopyEnd(link_of(db), result == OK ? NULL : "abandoned") != 1 && result == OK)
            result = fail_postgres(db, link_of(db), NULL, err);
        result = take_replies(db, link_of(db), result, NULL, err);
    } else {
        result = fail_postgres(db, link_of(db), reply, err);
    }
    PQclear(reply);
    return result;
}

/* A pipeline takes no COPY. */
status postgres_insert(sql *db, const char *into, sql_rows *rows, error *err) {
    if (db->in_transaction)
        return copy_in(db, into, rows, err);
    db->in_transaction = true;
    status result = db->driver->begin(db, SQL_WRITE, err);
    if (result == OK)
        result = copy_in(db, into, rows, err);
    if (result == OK)
        result = db->driver->commit(db, err);
    const bool met_lock = db->met_lock;
    if (result != OK)
        driver_rollback(db);
    db->met_lock = met_lock;
    db->in_transaction = false;
    return result;
}
