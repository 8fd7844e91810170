/* What the two halves of the PostgreSQL driver share. Private to sql/. */
#ifndef DREDGE_SQL_POSTGRES_H
#define DREDGE_SQL_POSTGRES_H

#include "sql/driver.h"

#include <libpq-fe.h>

typedef struct postgres_session {
    PGconn *link; /* NULL after a failure to connect again */
    const char *schema;
    int64_t process_id, started_us; /* together they name the server's session */
    bool locked;
} postgres_session;

status postgres_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err);
status postgres_insert(sql *db, const char *into, sql_rows *rows, error *err);

#endif
