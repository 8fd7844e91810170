/* What a database must provide to stand behind sql.h, and what the drivers share. Private to sql/.
 */
#ifndef DREDGE_SQL_DRIVER_H
#define DREDGE_SQL_DRIVER_H

#include "sql/traits.h"

typedef struct sql_driver {
    /* Sets db->connection. `close` follows even a failure, and may be called twice. */
    status (*open)(sql *db, error *err);
    void (*close)(sql *db);
    /* Runs one statement to its end. `rows` is NULL when the result is not wanted. */
    status (*run)(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err);
    /* Inserts all of `rows` or none. `into` is a quoted table with its list of columns. */
    status (*insert)(sql *db, const char *into, sql_rows *rows, error *err);
    status (*begin)(sql *db, sql_access access, error *err);
    status (*commit)(sql *db, error *err);
    /* NULL unless the driver holds back the writes of a transaction. */
    status (*count_changes)(sql *db, error *err); /* sets db->changed_rows */
    bool (*is_outdated)(sql *db);
    /* NULL for a database in a file, which is locked from outside. */
    status (*lock)(sql *db, error *err);
    /* NULL when a rollback is all that it takes. */
    status (*recover)(sql *db, error *err);
    /* Where the slice of `table` that ends before the position `end` begins; 0 or less for the
     * start of the table. INT64_MAX stands for its end. */
    status (*slice_start)(int64_t *start, sql *db, const char *table, int64_t end, error *err);
    /* A row's position as a column, and what surrounds a number to compare it with. */
    const char *position_column, *position_prefix, *position_suffix;
    const char *tables_query;
    const char *columns_query; /* takes the table's name */
} sql_driver;

extern const sql_driver sql_duckdb_driver, sql_sqlite_driver, sql_postgres_driver, sql_quack_driver;

/* For the table of traits. */
status duck_vacuum(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err);
status sqlite_vacuum(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err);

struct sql {
    const sql_driver *driver;
    void *connection;
    arena memory;      /* lasts as long as the connection */
    sql_config config; /* a file's target is its absolute path */
    sql *guard;        /* of a delegated connection to PostgreSQL: the session with the lock */
    int64_t changed_rows;
    bool in_transaction;
    status transaction_failure; /* of its first statement that failed */
    int64_t failed_check;       /* by the last call to a Quack server: its number, or NONE */
    bool met_lock;              /* set by a driver whose CONFLICT may pass with time */
    bool is_sole_writer;        /* set by a driver if no other connection can change the tables */
    text_list tables;           /* then their names, until a statement may have changed them */
    arena tables_memory;
    size_t most_deleted_tables; /* set by a driver that has such a limit for a transaction */
};

/* Runs a statement for a driver. Outside a transaction it waits out locks. `rows` may be NULL. */
status driver_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err);
status driver_exec(sql *db, const char *statement, error *err);
status driver_query(sql_rows **out, arena *a, sql *db, const char *query, sql_args args,
                    error *err);
status driver_query_int(int64_t *out, sql *db, const char *query, sql_args args, error *err);
void driver_rollback(sql *db);

/* Paces the attempts at something that meets a lock. Zeroed to begin with. */
typedef struct lock_wait {
    int64_t limit_us; /* 0 for a minute */
    int64_t started_us;
    int attempts;
} lock_wait;

/* OK after a pause when it is worth another attempt; otherwise INTERRUPTED, or `err` as it is. */
status lock_wait_pause(lock_wait *wait, error *err);

/* Sets `err` to a database's message, less any quotation of the statement, which may hold keys. */
void driver_set_error(error *err, status code, const char *database, const char *message);
#define driver_fail(err, ...) (driver_set_error((err), __VA_ARGS__), error_code(err))

enum {
    REAL_TEXT_BYTES = 32
};
/* Writes a short text that reads back as the same double, or the same float if `single`. */
size_t real_to_text(char text[REAL_TEXT_BYTES], double real, bool single);

/* A result is built by naming its columns, and then adding each row's values and ending it. */
sql_rows *rows_open(arena *a);
void rows_reset(sql_rows *rows);
void rows_add_column(sql_rows *rows, const char *name);
void rows_add_value(sql_rows *rows, sql_value value);
status rows_end_row(sql_rows *rows, error *err);
status rows_rewind(sql_rows *rows, error *err);
/* The kind of the column's values other than NULL; SQL_TEXT if they differ. */
int rows_column_kind(const sql_rows *rows, int column);
sql_value sql_sized_text(const char *text, size_t bytes);

#endif
