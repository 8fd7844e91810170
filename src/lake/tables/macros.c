/* Finds calls in SQL as DuckDB prints it, which has no comments and one kind of string. */
#include "lake/tables/macros.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/tables/columns.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct resolver {
    arena *arena;
    lake *lake;
    const lake_table *table;
    macro_list *used;
    int64_list open; /* being defined; a call of one of these means DuckDB's own function */
} resolver;

const char *macro_sql_name(arena *a, int64_t id) {
    return arena_printf(a, "\"dredge macro %" PRId64 "\"", id);
}

static bool is_name_byte(char c) {
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* Passes a word, or text in quotes of either kind, and gives it without them. */
static const char *take_word(arena *a, const char **at) {
    buffer word = {.arena = a};
    const char *c = *at, quote = *c;
    if (is_name_byte(*c)) {
        for (; is_name_byte(*c); c++)
            buffer_add_byte(&word, (uint8_t)*c);
    } else {
        for (c++; *c && (*c != quote || *++c == quote); c++)
            buffer_add_byte(&word, (uint8_t)*c);
    }
    *at = c;
    return buffer_text(&word);
}

static bool starts_name(const char *text) {
    return is_name_byte(*text) || *text == '"';
}

/* A qualifier that is no schema is the name under which the writer had attached the lake. */
static status find_macro(int64_t *id, const resolver *r, const char *qualifier, const char *name,
                         error *err) {
    return sql_query_int(
        id, r->lake->db,
        "SELECT m.macro_id FROM ducklake_macro m JOIN ducklake_schema s USING (schema_id)"
        " WHERE m.end_snapshot IS NULL AND lower(m.macro_name) = lower(?) AND m.macro_id IN"
        " (SELECT macro_id FROM ducklake_macro_impl WHERE dialect = 'duckdb' AND type = 'scalar')"
        " ORDER BY CASE WHEN lower(s.schema_name) = lower(?) THEN 0 WHEN s.schema_id = ? THEN 1"
        " WHEN s.schema_name = 'main' THEN 2 ELSE 3 END, m.macro_id LIMIT 1",
        SQL_ARGS(sql_text(name), sql_text(qualifier), sql_int(r->table->schema_id)), err);
}

/* NULL for "unknown", which stands for none. */
static const char *sql_type(arena *a, const char *type) {
    const column c = {.name = "", .type = type ? type : ""};
    error ignored;
    return column_check(&c, false, &ignored) == OK ? column_sql_type(a, &c) : NULL;
}

static void add_parameter(buffer *text, const sql_rows *rows) {
    arena *a = text->arena;
    const char *type = sql_type(a, rows_text(rows, 3)), *value = rows_text(rows, 4);
    const char *value_type = sql_type(a, rows_text(rows, 5));
    buffer_printf(text, "%s %s", sql_quote_name(a, rows_text(rows, 2)), type ? type : "");
    if (value_type)
        buffer_printf(text, " := CAST(%s AS %s)", value ? sql_quote_text(a, value) : "NULL",
                      value_type);
}

static status resolve(const char **expression, resolver *r, error *err);

static status define(resolver *r, int64_t id, error *err) {
    for (size_t i = 0; i < r->used->count; i++)
        if (r->used->items[i].id == id)
            return OK;
    if (r->open.count == MOST_NESTING)
        return fail(err, UNSUPPORTED, "its macros nest more than %d deep", MOST_NESTING);
    arena *a = r->arena;
    sql_rows *rows;
    TRY(sql_query(&rows, a, r->lake->db,
                  "SELECT i.impl_id, coalesce(i.sql, ''), p.parameter_name, p.parameter_type,"
                  " p.default_value, p.default_value_type FROM ducklake_macro_impl i"
                  " LEFT JOIN ducklake_macro_parameters p USING (macro_id, impl_id)"
                  " WHERE i.macro_id = ? AND i.dialect = 'duckdb' ORDER BY 1, p.column_id",
                  SQL_ARGS(sql_int(id)), err));
    LIST_ADD(a, &r->open, id);
    buffer definition = {.arena = a};
    for (bool more = rows_next(rows); more;) {
        const int64_t overload = rows_int(rows, 0);
        const char *body = arena_strdup(a, rows_text(rows, 1));
        buffer parameters = {.arena = a};
        for (; more && rows_int(rows, 0) == overload; more = rows_next(rows)) {
            buffer_separate(&parameters, ", ");
            if (rows_text(rows, 2))
                add_parameter(&parameters, rows);
        }
        TRY(resolve(&body, r, err));
        buffer_separate(&definition, ", ");
        buffer_printf(&definition, "(%s) AS (%s)", buffer_text(&parameters), body);
    }
    r->open.count--;
    LIST_ADD(a, r->used, (macro){id, buffer_text(&definition)});
    return OK;
}

/* Copies a dotted name, or puts a macro's new name in its place. */
static status resolve_name(buffer *out, const char **at, resolver *r, error *err) {
    const char *start = *at, *qualifier = "", *name = take_word(r->arena, at);
    while (**at == '.' && starts_name(*at + 1)) {
        ++*at;
        qualifier = name;
        name = take_word(r->arena, at);
    }
    int64_t id = NONE;
    if (**at == '(')
        TRY(find_macro(&id, r, qualifier, name, err));
    for (size_t i = 0; i < r->open.count; i++)
        id = r->open.items[i] == id ? NONE : id;
    if (id == NONE) {
        buffer_printf(out, "%.*s", (int)(*at - start), start);
        return OK;
    }
    buffer_add(out, macro_sql_name(r->arena, id));
    return define(r, id, err);
}

static status resolve(const char **expression, resolver *r, error *err) {
    buffer out = {.arena = r->arena};
    for (const char *at = *expression; *at;) {
        const char *start = at;
        if (starts_name(at)) {
            TRY(resolve_name(&out, &at, r, err));
            continue;
        }
        if (*at == '\'')
            take_word(r->arena, &at);
        else
            at++;
        buffer_printf(&out, "%.*s", (int)(at - start), start);
    }
    *expression = buffer_text(&out);
    return OK;
}

status lake_resolve_macros(const char **expression, macro_list *used, arena *a, lake *l,
                           const lake_table *table, error *err) {
    return resolve(expression, &(resolver){.arena = a, .lake = l, .table = table, .used = used},
                   err);
}
