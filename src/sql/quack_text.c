/* Puts values into dredge's own statements, and reads what those do. They have no comments. */
#include "base/crypto.h"
#include "base/text.h"
#include "sql/quack.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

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
