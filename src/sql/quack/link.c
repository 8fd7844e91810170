/* Sends statements to a Quack server, and tells from its answer what became of them. */
#include "base/crypto.h"
#include "base/text.h"
#include "sql/duckdb/session.h"
#include "sql/quack/session.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

/* The server's errors all arrive as one kind, with the text that DuckDB gave them. */
static status classify(sql *client, bool rolled_back, error *err) {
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
    const char *check = strstr(message, OUTDATED);
    if (check)
        client->failed_check = strtoll(check + strlen(OUTDATED), NULL, 10);
    status code = rolled_back ? FAILED : IN_DOUBT;
    for (size_t i = COUNT_OF(known); i-- > 0;)
        if (strstr(message, known[i].words))
            code = known[i].code;
    return fail(err, code, "Quack: %s", message);
}

static status send(sql *client, const char *verb, const char *statements, sql_rows *rows,
                   error *err) {
    client->failed_check = NONE;
    if (!client->connection)
        return fail(err, FAILED, "the connection to the catalog is lost; run dredge again");
    SCRATCH(a);
    status result = driver_run(client, forward(a, verb, statements), SQL_NO_ARGS, rows, err);
    if (result != OK) {
        error none_open;
        const bool rolled_back =
            driver_exec(client, forward(a, "CALL", "ROLLBACK"), &none_open) == OK;
        result = classify(client, rolled_back, err);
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

/* Puts values into dredge's own statements, and reads what those do. They have no comments. */

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* Past a word, a quoted text or name, or else one character. */
static const char *skip_token(const char *at) {
    if (*at == '\'' || *at == '"') {
        const char *end = strchr(at + 1, *at);
        while (end && end[1] == *at) /* doubled, so part of the text */
            end = strchr(end + 2, *at);
        return end ? end + 1 : at + strlen(at);
    }
    const char *end = at;
    while (is_in_word(*end))
        end++;
    return end == at && *at ? at + 1 : end;
}

static bool is_word(const char *at, const char *word) {
    return strncasecmp(at, word, strlen(word)) == 0 && !is_in_word(at[strlen(word)]);
}

/* The first `word` outside quotes and parentheses, or NULL. */
static const char *find_clause(const char *at, const char *word) {
    for (int depth = 0; *at; at = skip_token(at)) {
        if (depth == 0 && is_word(at, word))
            return at;
        depth += (*at == '(') - (*at == ')');
    }
    return NULL;
}

void quack_add_literal(buffer *text, sql_value value) {
    SCRATCH(a);
    const size_t bytes = (size_t)value.number;
    if (value.kind == SQL_NULL)
        buffer_add(text, "NULL");
    else if (value.kind == SQL_BOOL)
        buffer_add(text, value.number ? "true" : "false");
    else if (value.kind == SQL_INT)
        buffer_printf(text, value.number < 0 ? "(%" PRId64 ")" : "%" PRId64, value.number);
    else if (value.kind == SQL_BLOB)
        buffer_printf(text, "from_hex('%s')", hex_encode(a, value.data, bytes));
    else if (memchr(value.data, 0, bytes))
        buffer_printf(text, "decode(from_hex('%s'))", hex_encode(a, value.data, bytes));
    else
        buffer_add(text, sql_quote_text(a, arena_strndup(a, value.data, bytes)));
}

status quack_bind(const char **out, arena *a, const char *statement, sql_args args, error *err) {
    buffer text = {.arena = a};
    size_t marks = 0;
    for (const char *at = statement, *end; *at; at = end) {
        end = skip_token(at);
        if (*at != '?')
            buffer_append(&text, at, (size_t)(end - at));
        else if (marks++ < args.count)
            quack_add_literal(&text, args.values[marks - 1]);
    }
    if (marks != args.count)
        return fail(err, FAILED, "a statement was given the wrong number of values");
    *out = buffer_text(&text);
    return OK;
}

bool quack_is_query(const char *statement) {
    if (is_word(statement, "WITH"))
        return !find_clause(statement, "INSERT") && !find_clause(statement, "UPDATE") &&
               !find_clause(statement, "DELETE");
    return *statement == '(' || is_word(statement, "SELECT") || is_word(statement, "FROM");
}

/* Where the table's name begins, or NULL. */
static const char *find_table(const char *statement) {
    static const char *const verbs[] = {"INSERT INTO ", "UPDATE ", "DELETE FROM "};
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (text_starts_with(statement, verbs[i]))
            return statement + strlen(verbs[i]);
    return NULL;
}

const char *quack_written_table(arena *a, const char *statement) {
    const char *name = find_table(statement);
    if (!name)
        return "";
    const size_t quotes = *name == '"', bytes = (size_t)(skip_token(name) - name);
    return bytes > 2 * quotes ? arena_strndup(a, name + quotes, bytes - 2 * quotes) : "";
}

const char *quack_count_query(arena *a, const char *statement) {
    const char *table = find_table(statement);
    if (!table || find_clause(table, "USING") || find_clause(table, "CONFLICT"))
        return NULL;
    if (is_word(statement, "DELETE"))
        return arena_printf(a, "SELECT count(*) FROM %s", table);
    if (is_word(statement, "INSERT")) {
        const char *source = find_clause(table, "SELECT");
        source = source ? source : find_clause(table, "VALUES");
        return source ? arena_printf(a, "SELECT count(*) FROM (%s)", source) : NULL;
    }
    const char *set = find_clause(table, "SET"), *from = find_clause(table, "FROM");
    const char *where = find_clause(table, "WHERE");
    if (!set || (from && (!where || from < where)))
        return NULL;
    return arena_printf(a, "SELECT count(*) FROM %.*s%s", (int)(set - table), table,
                        where ? where : "");
}
