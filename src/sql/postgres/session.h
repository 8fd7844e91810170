/* What the parts of the PostgreSQL driver share. Private to sql/.
 *
 * Behind a pooler, each transaction may run on another server connection, which strangers use in
 * between. So nothing here outlasts a transaction: no setting, no search path and no lock. */
#ifndef DREDGE_SQL_POSTGRES_SESSION_H
#define DREDGE_SQL_POSTGRES_SESSION_H

#include "sql/driver.h"

#include <libpq-fe.h>

typedef struct postgres_lock postgres_lock;

typedef struct postgres_session {
    PGconn *link;
    int64_t last_used_us;
    const char *schema;
    const char *settings; /* the query with which every transaction starts */
    int64_t write_token;  /* the advisory lock that marks this session's write transaction */
    postgres_lock *lock;  /* the maintainer's, or NULL */
} postgres_session;

/* Sets `link` even when it fails. No error quotes the connection string. */
status postgres_connect(PGconn **link, const char *target, error *err);
/* Connects again if the server has hung up on an idle session. Only between transactions. */
status postgres_wake(sql *db, error *err);
/* A key for an advisory lock that nobody else takes. */
int64_t postgres_new_token(void);
/* Ends the transaction that holds `token`, if any does, and waits until it is over. */
status postgres_end_holder(sql *db, int64_t token, error *err);

/* Outside a transaction, each of these makes one of its own, with the session's settings. */
status postgres_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err);
status postgres_insert(sql *db, const char *into, sql_rows *rows, error *err);
/* Sends statements as they are, with no settings around them. */
status postgres_send(sql *db, PGconn *link, const char *statements, sql_rows *rows, error *err);

/* Takes the maintainer's lock, or takes it again if it was lost. */
status postgres_lock_take(sql *db, error *err);
/* Fails if the lock was lost. With `ask`, by the server's word now, and not by the last pulse. */
status postgres_lock_check(const sql *db, bool ask, error *err);
void postgres_lock_release(postgres_lock *lock);

#endif
