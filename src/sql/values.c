/* Values to bind, and quoting for where nothing can be bound. */
#include "sql/driver.h"

#include <string.h>

sql_value sql_null(void) {
    return (sql_value){.kind = SQL_NULL};
}

sql_value sql_int(int64_t number) {
    return (sql_value){.kind = SQL_INT, .number = number};
}

sql_value sql_optional(int64_t number) {
    return number == NONE ? sql_null() : sql_int(number);
}

sql_value sql_bool(bool truth) {
    return (sql_value){.kind = SQL_BOOL, .number = truth};
}

sql_value sql_sized_text(const char *text, size_t bytes) {
    return (sql_value){.kind = SQL_TEXT, .number = (int64_t)bytes, .data = text ? text : ""};
}

sql_value sql_text(const char *text) {
    return text ? sql_sized_text(text, strlen(text)) : sql_null();
}

sql_value sql_blob(const void *data, size_t bytes) {
    return (sql_value){.kind = SQL_BLOB, .number = (int64_t)bytes, .data = data ? data : ""};
}

static char *quote(arena *a, const char *text, char mark) {
    char *quoted = arena_alloc(a, 2 * strlen(text) + 3, 1);
    char *end = quoted;
    *end++ = mark;
    for (; *text; text++) {
        if (*text == mark)
            *end++ = mark;
        *end++ = *text;
    }
    *end = mark;
    return quoted;
}

char *sql_quote_name(arena *a, const char *name) {
    return quote(a, name, '"');
}

char *sql_quote_text(arena *a, const char *text) {
    return quote(a, text, '\'');
}
