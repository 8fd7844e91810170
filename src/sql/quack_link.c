/* Sends statements to a Quack server, and tells from its answer what became of them. */
#include "base/text.h"
#include "sql/duckdb_session.h"
#include "sql/quack.h"

#include <stdlib.h>
#include <string.h>

/* The protocol has no error codes, so dredge's own checks raise these texts. */
#define OUTDATED "another writer changed what the transaction had read in query "
#define LOCK_LOST "another dredge took over the lake when the lease of this run ran out"

static const char *forward(arena *a, const char *verb, const char *statements) {
    return arena_printf(a, "%s quack_query_by_name('" CATALOG_NAME "', %s)", verb,
                        sql_quote_text(a, statements));
}

const char *quack_forward(arena *a, const char *query) {
    return forward(a, "FROM", query);
}

#define CHECK "SET VARIABLE dredge_check = (SELECT CASE WHEN %s THEN 1 ELSE error('"

void quack_add_check(buffer *statements, const char *condition, int number) {
    buffer_printf(statements, CHECK OUTDATED "%d') END);", condition, number);
}

void quack_add_lock_check(buffer *statements, const char *condition) {
    buffer_printf(statements, CHECK LOCK_LOST "') END);", condition);
}

int64_t quack_failed_check(const error *err) {
    const char *found = strstr(err->message, OUTDATED);
    return found ? strtoll(found + strlen(OUTDATED), NULL, 10) : NONE;
}

/* The server's errors all arrive as one kind, with the text that DuckDB gave them. */
static status classify(bool rolled_back, error *err) {
    static const char from_server[] = "DuckDB: Invalid Input Error: ";
    static const struct {
        const char *words;
        status code;
    } known[] = {
        {OUTDATED, CONFLICT},
        {LOCK_LOST, LOCKED},
        {"uplicate key", CONFLICT},
        {"Conflict on ", CONFLICT},
        {"write-write conflict", CONFLICT},
        {"Transaction conflict", CONFLICT},
        {"in read-only mode", DENIED},
        {"Authorization failed", DENIED},
        {"Failed to commit", FAILED},
    };
    if (!text_starts_with(err->message, from_server))
        return fail(err, IN_DOUBT, "no answer from the Quack server: %s", err->message);
    const char *message = err->message + strlen(from_server);
    status code = rolled_back ? FAILED : IN_DOUBT;
    for (size_t i = COUNT_OF(known); i-- > 0;)
        if (strstr(message, known[i].words))
            code = known[i].code;
    return fail(err, code, "Quack: %s", message);
}

static status send(sql *client, const char *verb, const char *statements, sql_rows *rows,
                   error *err) {
    if (!client->connection)
        return fail(err, FAILED, "the connection to the catalog is lost; run dredge again");
    SCRATCH(a);
    status result = driver_run(client, forward(a, verb, statements), SQL_NO_ARGS, rows, err);
    if (result != OK) {
        error none_open;
        const bool rolled_back =
            driver_exec(client, forward(a, "CALL", "ROLLBACK"), &none_open) == OK;
        result = classify(rolled_back, err);
    }
    return result;
}

/* The server runs the statements while the client binds the call, and only a CALL is sure to be
 * bound once. */
status quack_call(sql *client, const char *statements, sql_rows *rows, error *err) {
    return send(client, "CALL", statements, rows, err);
}

status quack_stream(sql *client, const char *query, sql_rows *rows, error *err) {
    return send(client, "FROM", query, rows, err);
}

status quack_call_int(int64_t *out, sql *client, const char *statement, error *err) {
    SCRATCH(a);
    sql_rows *rows = rows_open(a);
    const status result = quack_call(client, statement, rows, err);
    *out = result == OK && rows_next(rows) ? rows_int(rows, 0) : NONE;
    return result;
}

static status enter_schema(arena *a, sql *client, const char *schema, error *err) {
    const char *literal = sql_quote_text(a, schema);
    sql_rows *rows = rows_open(a);
    TRY(quack_call(client,
                   arena_printf(a,
                                "SELECT database_name FROM duckdb_schemas() WHERE database_name ="
                                " current_database() AND lower(schema_name) = lower(%s)",
                                literal),
                   rows, err));
    if (!rows_next(rows))
        return fail(err, NOT_FOUND, "the catalog has no schema \"%s\"; check the metadata schema",
                    schema);
    return quack_call(client,
                      arena_printf(a, "USE %s.%s", sql_quote_name(a, rows_text(rows, 0)),
                                   sql_quote_name(a, schema)),
                      NULL, err);
}

status quack_connect(sql *client, const sql_config *config, error *err) {
    *client = (sql){.driver = &sql_duckdb_driver, .config = *config};
    TRY(client->driver->open(client, err));
    TRY(quack_call(client, "SET SESSION TimeZone = 'UTC'; SET SESSION Calendar = 'gregorian'", NULL,
                   err));
    return config->schema ? enter_schema(&client->memory, client, config->schema, err) : OK;
}

void quack_disconnect(sql *client) {
    if (client->driver)
        client->driver->close(client);
    arena_free(&client->memory);
}
