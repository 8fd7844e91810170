/* A user's expression over the columns of one row. One that passes the check has no statement,
 * subquery or parameter, and calls only built-in functions that read nothing but their arguments
 * and the clock. It is then safe in any query. No message repeats a part of it. */
#ifndef DREDGE_SQL_DUCKDB_EXPRESSION_H
#define DREDGE_SQL_DUCKDB_EXPRESSION_H

#include "sql/sql.h"

/* A small DuckDB in memory that can open no file or extension, and whose settings are locked. It
 * spills to `temp_folder`, unless that is NULL. */
status sql_open_sandbox(sql **out, arena *a, const char *temp_folder, error *err);

typedef struct typed_name {
    const char *name, *type; /* DuckDB's type */
} typed_name;

typedef LIST(typed_name) row_type;

typedef struct expression {
    const char *sql;  /* in parentheses */
    const char *type; /* as typeof gives it */
    const row_type *row;
    int64_list inputs; /* the ascending positions of the columns that it needs */
    bool reads_clock;
    const struct json_t *tree; /* DuckDB's parse; NULL if that could not be kept exactly */
} expression;

/* INVALID, with a message that calls the expression "it". Borrows `row`. */
status expression_check(expression *out, arena *a, sql *sandbox, const char *text,
                        const row_type *row, error *err);

typedef enum predicate_kind {
    PREDICATE_UNKNOWN, /* may hold for any row */
    PREDICATE_AND,
    PREDICATE_OR,
    PREDICATE_IS_NULL,
    PREDICATE_IS_NOT_NULL,
    PREDICATE_IN, /* also = */
    PREDICATE_BETWEEN,
    PREDICATE_NOT_EQUAL,
    PREDICATE_LESS,
    PREDICATE_AT_MOST,
    PREDICATE_GREATER,
    PREDICATE_AT_LEAST,
} predicate_kind;

/* What a condition says of single columns. It holds for every row that the condition holds for. */
typedef struct predicate {
    predicate_kind kind;
    LIST(struct predicate) parts; /* of AND and OR */
    size_t input;                 /* the column's position */
    const char *function; /* of the column: "year", "month", "day", "hour", "date"; or NULL */
    text_list operands;   /* SQL that needs no row */
} predicate;

status expression_predicate(predicate *out, arena *a, sql *sandbox, const expression *e,
                            error *err);

#endif
