/* One interface to DuckDB, SQLite, PostgreSQL and Quack. A connection belongs to one thread at a
 * time. Statements name tables without a schema, take values through `?`, and come one at a time.
 */
#ifndef DREDGE_SQL_SQL_H
#define DREDGE_SQL_SQL_H

#include "base/arena.h"

typedef enum sql_dialect {
    SQL_DUCKDB,
    SQL_SQLITE,
    SQL_POSTGRES,
} sql_dialect;

/* Catalogs that only one of DuckDB's extensions can reach. Only Quack has a maintainer's lock. */
typedef enum sql_remote {
    REMOTE_NONE,
    REMOTE_MOTHERDUCK, /* the target is the name of the metadata database */
    REMOTE_MYSQL,
    REMOTE_QUACK, /* the target is what follows "quack:" */
} sql_remote;

typedef struct sql_config {
    sql_dialect dialect;
    const char *target; /* a file or a libpq string; for DuckDB, NULL is a database in memory */
    const char *schema; /* NULL for the default. NOT_FOUND if it does not exist */
    bool read_only;     /* enforced by the database */
    bool create;        /* otherwise a missing file is NOT_FOUND */
    bool disposable;    /* a scratch database, which needs no journal and no syncing */
    bool small_blocks;  /* for a new DuckDB file that is kept: each table then takes less room */
    const char *storage_version; /* of a new DuckDB file, like "v2.0.0"; NULL for that of 1.5 */
    const char *passphrase;      /* encrypts a DuckDB file; a wrong one is DENIED */
    bool reveals_secrets;        /* lets duckdb_secrets() show them unredacted */
    int64_t memory_bytes;        /* DuckDB's limit; it spills beyond that */
    const char *temp_folder;     /* where it spills; each database takes a subfolder of its own */
    sql_remote remote;
    const char *managed; /* the lake's name on MotherDuck, if its compute is MotherDuck's too */
    const char *secret;  /* the token or password in the address, to keep out of messages */
    /* DuckDB's ducklake extension attaches the lake. Statements are then DuckDB's, whatever the
     * catalog is, and name the catalog's tables as usual. */
    bool delegated;
    bool prefers_newer;    /* DuckDB 2.0, unless the user has chosen */
    const char *data_path; /* for that extension: overrides the catalog's, or NULL */
} sql_config;

/* Whether the target is the path of a database on this machine. */
bool sql_is_file(const sql_config *config);

/* What a delegated connection calls a lake that is not managed. */
#define SQL_DELEGATED_LAKE "__dredge_lake"

typedef struct sql sql;

/* The connection closes with the arena. A DuckDB file that another process holds is CONFLICT;
 * one process must not have the same DuckDB file open twice. */
status sql_open(sql **out, arena *a, const sql_config *config, error *err);
sql_dialect sql_dialect_of(const sql *db);

typedef struct sql_value {
    enum {
        SQL_NULL,
        SQL_INT,
        SQL_BOOL,
        SQL_TEXT,
        SQL_BLOB
    } kind;
    int64_t number;   /* the value, or the length of text or a blob */
    const char *data; /* borrowed for the call */
} sql_value;

typedef struct sql_args {
    const sql_value *values;
    size_t count;
} sql_args;

#define SQL_ARGS(...)                                                                              \
    ((sql_args){(const sql_value[]){__VA_ARGS__},                                                  \
                sizeof((const sql_value[]){__VA_ARGS__}) / sizeof(sql_value)})
#define SQL_NO_ARGS ((sql_args){NULL, 0})

/* Stands for NULL among ids, counts and sizes, which are never negative. */
#define NONE INT64_C(-1)

sql_value sql_null(void);
sql_value sql_int(int64_t number);
sql_value sql_optional(int64_t number); /* NONE becomes NULL */
sql_value sql_bool(bool truth);
sql_value sql_text(const char *text); /* NULL becomes NULL. Converts to the column's type */
sql_value sql_blob(const void *data, size_t bytes);

/* For the places where a statement takes no bound value. */
char *sql_quote_name(arena *a, const char *name);
char *sql_quote_text(arena *a, const char *text);
/* Undoes sql_quote_name. Any other text stays as it is. */
const char *sql_unquote_name(arena *a, const char *name);

/* Outside a transaction, a statement waits for a lock. Inside one, a lock, a duplicate key or a
 * serialisation failure is CONFLICT: roll back and try again. After any failure, the transaction
 * refuses further statements and cannot commit. */
status sql_exec(sql *db, const char *statement, sql_args args, error *err);
/* By the last INSERT, UPDATE or DELETE. In a transaction, ask before the next statement. */
int64_t sql_changed_rows(sql *db);

/* A whole result, spooled: the connection is free again at once, no lock is held while the rows
 * are read, and their number does not count against memory. It ends with the arena. */
typedef struct sql_rows sql_rows;

status sql_query(sql_rows **out, arena *a, sql *db, const char *query, sql_args args, error *err);
/* The first value of the first row; NONE if there is none or it is NULL. */
status sql_query_int(int64_t *out, sql *db, const char *query, sql_args args, error *err);

bool rows_next(sql_rows *rows);
int64_t rows_count(const sql_rows *rows);
int rows_columns(const sql_rows *rows);
const char *rows_column_name(const sql_rows *rows, int column);
/* Any value as text, or NULL; borrowed until the next row. A blob is its raw bytes, a time with a
 * zone is what time_parse reads, and DuckDB's lists, maps and structs are JSON, in which a
 * string may hold \u0000, and fractional decimals and integers beyond int64_t are strings. */
const char *rows_text(const sql_rows *rows, int column);
size_t rows_bytes(const sql_rows *rows, int column);
int64_t rows_int(const sql_rows *rows, int column); /* NONE for NULL */
bool rows_bool(const sql_rows *rows, int column);   /* false for NULL */
/* The value with the kind that the database gave it, fit to be bound again. */
sql_value rows_value(const sql_rows *rows, int column);

/* Inserts many rows the fastest way that the database has. Other statements may run in between.
 * The rows are spooled, and all go in at the finish, after which more may be added. Rows that were
 * not finished when the arena is freed are dropped. */
typedef struct sql_bulk sql_bulk;

sql_bulk *sql_bulk_open(arena *a, sql *db, const char *table, const char *columns /* "a, b" */);
sql *sql_bulk_database(const sql_bulk *bulk);
status sql_bulk_add(sql_bulk *bulk, sql_args row, error *err);
status sql_bulk_finish(sql_bulk *bulk, error *err);

typedef enum sql_access {
    SQL_READ,  /* every statement sees the same state */
    SQL_WRITE, /* gives way to other writers with CONFLICT, and never makes them deadlock */
} sql_access;

status sql_begin(sql *db, sql_access access, error *err);
/* How many tables one transaction should delete from at most, to stay within the memory limit. */
size_t sql_most_deleted_tables(const sql *db);
/* Ends the transaction whatever it returns. IN_DOUBT when the outcome is unknown. */
status sql_commit(sql *db, error *err);
void sql_rollback(sql *db);
/* Whether another writer has changed what this write transaction read. Only on Quack can it have
 * seen parts of two states, which may look like damage; such a transaction never commits. */
bool sql_is_outdated(sql *db);

/* Takes the maintainer's lock, which lasts until the connection closes or its process dies. LOCKED
 * if another has it. A file is locked before it is opened, hence the config. */
status sql_open_locked(sql **out, arena *a, const sql_config *config, error *err);
/* After IN_DOUBT or a lost connection: connects again if need be, and returns once the old session
 * has ended, so that its outcome can be looked up. Takes the lock again if it was held. */
status sql_recover(sql *db, error *err);

typedef enum sql_vacuum_mode {
    VACUUM_BESIDE_WRITERS, /* if half of the file is free space, and no writer would wait long */
    VACUUM_ALONE,          /* likewise, however long it takes */
    VACUUM_NOW,            /* in any case, so that no free page or log keeps a deleted value */
} sql_vacuum_mode;

/* Writes a catalog file anew without its free space, outside a transaction. A crash leaves it
 * whole. A server sees to its own space, so VACUUM_NOW is UNSUPPORTED there. A DuckDB file is
 * opened again afterwards, which is CONFLICT if another process was quicker. */
status sql_vacuum(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err);

status sql_list_tables(text_list *names, arena *a, sql *db, error *err);
status sql_list_columns(text_list *names, arena *a, sql *db, const char *table, error *err);
/* DELETE FROM `table` WHERE `condition`, outside a transaction, in slices of the table that each
 * commit alone. Reads the table once in all, and takes no write lock where nothing matches.
 * SQLite runs a subquery for each row, so it should look rows up by a key. */
status sql_delete_in_slices(int64_t *deleted, sql *db, const char *table, const char *condition,
                            error *err);

#endif
