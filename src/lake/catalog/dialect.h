/* Where the databases differ in their SQL. Callers ask this, and never which database it is. */
#ifndef DREDGE_LAKE_CATALOG_DIALECT_H
#define DREDGE_LAKE_CATALOG_DIALECT_H

#include "sql/sql.h"

typedef struct dialect_traits {
    /* Each of these statements is NULL where the database has no such thing. */
    const char *columns_query;   /* takes a table; NULL where it takes DESCRIBE */
    const char *keys_query;      /* takes a table, and counts its primary keys */
    const char *foreign_query;   /* takes a table: a row if neither it nor its schema is ours */
    const char *integrity_query; /* "ok", or what is damaged */
    const char *bytes_query;     /* the size of the catalog's tables */
    const char *turn_statement;  /* takes a key, and waits for other transactions with that key */
    const char *enter_schema;    /* is followed by its name */
    const char *row_address;     /* a column that tells equal rows apart */
    const char *queue_position;  /* see lake/files/queue.c */
    /* For a database that is slow to plan a long IN list: a query that takes all of its texts as
     * one value, with a NUL between them. */
    const char *texts_query;
    size_t most_name_bytes; /* of a column; 0 for no limit */
    bool duckdb_types;      /* it stores each of DuckDB's types as it is */
    bool positions_are_pages;
    bool signs_intervals;       /* with a plus after a negative part, which DuckDB does not parse */
    bool prefers_not_in;        /* to NOT EXISTS, which it would run for each row */
    bool prefers_unnest;        /* to a long IN list of numbers */
    bool new_tables_look_empty; /* to a transaction that began before they were made */
    bool has_grants;
    bool needs_indexes; /* on the statistics of a large lake */
} dialect_traits;

extern const dialect_traits dialects[]; /* by sql_dialect */

const dialect_traits *dialect_of(const sql *db);
/* What goes inside `IN (...)` for one text or more, and the values that it takes. */
const char *dialect_text_list(sql_args *args, arena *a, const sql *db, const text_list *texts);
/* A condition on the rows of `table` whose `field` is the `key` of no row of `owners`. */
const char *dialect_unmatched(arena *a, const sql *db, const char *table, const char *field,
                              const char *owners, const char *key);

#endif
