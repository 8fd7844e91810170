/* Values, and the spooled rows that hold them. */
#include "base/buffer.h"
#include "base/spool.h"
#include "sql/driver.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Rows in a spool, one record each. A value is its kind in a byte and, unless it is NULL, its
 * number; text and blobs go on with their bytes and a NUL. */

typedef struct rows_column {
    const char *name;
    int kind;
    sql_value value;
    char digits[sizeof "-9223372036854775808"];
} rows_column;

struct sql_rows {
    arena *arena;
    spool *records; /* NULL until the first row */
    LIST(rows_column) columns;
    buffer record;
    size_t next_column;
};

sql_rows *rows_open(arena *a) {
    sql_rows *rows = NEW(a, sql_rows);
    *rows = (sql_rows){.arena = a, .record = {.arena = a}};
    return rows;
}

void rows_reset(sql_rows *rows) {
    rows->records = NULL;
    rows->columns.count = 0;
    rows->next_column = 0;
    buffer_clear(&rows->record);
}

void rows_add_column(sql_rows *rows, const char *name) {
    LIST_ADD(rows->arena, &rows->columns, (rows_column){.name = arena_strdup(rows->arena, name)});
}

static bool has_bytes(sql_value value) {
    return value.kind == SQL_TEXT || value.kind == SQL_BLOB;
}

void rows_add_value(sql_rows *rows, sql_value value) {
    rows_column *column = &rows->columns.items[rows->next_column++];
    char head[1 + sizeof value.number] = {(char)value.kind};
    memcpy(head + 1, &value.number, sizeof value.number);
    buffer_append(&rows->record, head, value.kind == SQL_NULL ? 1 : sizeof head);
    if (has_bytes(value)) {
        buffer_append(&rows->record, value.data, (size_t)value.number);
        buffer_add_byte(&rows->record, 0);
    }
    if (value.kind != SQL_NULL && (int)value.kind != column->kind)
        column->kind = column->kind == SQL_NULL ? (int)value.kind : SQL_TEXT;
}

status rows_end_row(sql_rows *rows, error *err) {
    if (!rows->records)
        rows->records = spool_open(rows->arena);
    const status result = spool_add(rows->records, rows->record.data, rows->record.bytes, err);
    buffer_clear(&rows->record);
    rows->next_column = 0;
    return result;
}

status rows_rewind(sql_rows *rows, error *err) {
    return rows->records ? spool_rewind(rows->records, err) : OK;
}

bool rows_next(sql_rows *rows) {
    size_t bytes = 0;
    const char *at = rows->records ? spool_next(rows->records, &bytes) : NULL;
    for (size_t i = 0; i < rows->columns.count; i++) {
        sql_value *value = &rows->columns.items[i].value;
        *value = (sql_value){.kind = at ? (uint8_t)*at++ : SQL_NULL};
        if (!at || value->kind == SQL_NULL)
            continue;
        memcpy(&value->number, at, sizeof value->number);
        at += sizeof value->number;
        if (has_bytes(*value)) {
            value->data = at;
            at += value->number + 1;
        }
    }
    return at != NULL;
}

int64_t rows_count(const sql_rows *rows) {
    return rows->records ? spool_count(rows->records) : 0;
}

int rows_columns(const sql_rows *rows) {
    return (int)rows->columns.count;
}

/* A column that is not there must never be read as a value. */
static rows_column *column_at(const sql_rows *rows, int column) {
    if (column < 0 || column >= rows_columns(rows)) {
        (void)fprintf(stderr, "dredge: a result has no column %d; please report this\n", column);
        abort();
    }
    return &rows->columns.items[column];
}

const char *rows_column_name(const sql_rows *rows, int column) {
    return column_at(rows, column)->name;
}

int rows_column_kind(const sql_rows *rows, int column) {
    return column_at(rows, column)->kind;
}

sql_value rows_value(const sql_rows *rows, int column) {
    return column_at(rows, column)->value;
}

const char *rows_text(const sql_rows *rows, int column) {
    rows_column *c = column_at(rows, column);
    if (c->value.kind == SQL_BOOL)
        return c->value.number ? "true" : "false";
    if (c->value.kind != SQL_INT)
        return c->value.data;
    (void)snprintf(c->digits, sizeof c->digits, "%" PRId64, c->value.number);
    return c->digits;
}

size_t rows_bytes(const sql_rows *rows, int column) {
    const sql_value value = rows_value(rows, column);
    if (value.kind == SQL_NULL || has_bytes(value))
        return (size_t)value.number;
    return strlen(rows_text(rows, column));
}

int64_t rows_int(const sql_rows *rows, int column) {
    const sql_value value = rows_value(rows, column);
    if (!has_bytes(value))
        return value.kind == SQL_NULL ? NONE : value.number;
    char *end = NULL;
    const int64_t number = strtoll(value.data, &end, 10);
    return end == value.data ? NONE : number;
}

bool rows_bool(const sql_rows *rows, int column) {
    const sql_value value = rows_value(rows, column);
    if (!has_bytes(value))
        return value.number != 0;
    return strcasecmp(value.data, "true") == 0 || strcasecmp(value.data, "t") == 0 ||
           strcmp(value.data, "1") == 0;
}

/* Values to bind, and quoting for where nothing can be bound. */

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

const char *sql_unquote_name(arena *a, const char *name) {
    if (*name != '"')
        return name;
    char *plain = arena_strdup(a, name), *end = plain;
    for (const char *at = name + 1; *at && at[1]; at += *at == '"' ? 2 : 1)
        *end++ = *at;
    *end = '\0';
    return strcmp(sql_quote_name(a, plain), name) == 0 ? plain : name;
}

char *sql_quote_text(arena *a, const char *text) {
    return quote(a, text, '\'');
}
