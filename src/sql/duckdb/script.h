/* Runs files of SQL that people wrote, on a DuckDB that behaves as their own would. It may load the
 * SQLite scanner, so its process must not use libsqlite3. */
#ifndef DREDGE_SQL_DUCKDB_SCRIPT_H
#define DREDGE_SQL_DUCKDB_SCRIPT_H

#include "sql/sql.h"

typedef struct script_statement {
    const char *text; /* without the comments before it and the semicolon after it */
    int64_t line;
} script_statement;

typedef LIST(script_statement) script_statements;

/* Cuts at each semicolon outside quotes and comments, and leaves out what is empty. DuckDB's own
 * splitter does not tell where a statement starts. */
script_statements script_split(arena *a, const char *text);

/* Lets a database in memory use this many threads, and load extensions as it needs them. */
status script_configure(sql *db, int64_t threads, error *err);

typedef struct script_lake {
    const char *name, *address;
    const char *metadata_schema; /* or NULL */
    const char *new_data_path;   /* creates the lake if it is missing; or NULL */
} script_lake;

/* Waits a while for a catalog that another process holds. `*name` is what to USE. */
status script_attach(const char **name, arena *a, sql *db, const script_lake *lake, error *err);

enum {
    SCRIPT_SHOWN_ROWS = 50,
    SCRIPT_SHOWN_COLUMNS = 100,
    SCRIPT_SHOWN_CHARACTERS = 200 /* of a value; a longer one is cut, and ends in this mark */
};
#define SCRIPT_CUT_MARK "…"

typedef struct script_result {
    bool is_query;
    int64_t row_count;
    text_list columns;
    sql_rows *shown; /* the first rows, as text; NULL if there are none */
} script_result;

/* An error starts with "file:line: ". */
status script_parse(sql *db, const char *file, const script_statement *statement, error *err);
status script_run(script_result *out, arena *a, sql *db, const char *file,
                  const script_statement *statement, error *err);
/* Rolls back a transaction that is open, and tells whether one was. */
bool script_abandon_transaction(sql *db);

/* False only if it surely leaves the default database and the variables as they are. */
bool script_may_change_session(const script_statement *statement);

#endif
