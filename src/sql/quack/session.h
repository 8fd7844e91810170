/* What the parts of the Quack driver share. Private to sql/. */
#ifndef DREDGE_SQL_QUACK_SESSION_H
#define DREDGE_SQL_QUACK_SESSION_H

#include "base/buffer.h"
#include "sql/driver.h"

/* link.c: a session on the server, through a DuckDB of this process. */

/* `client` starts zeroed, and must be closed even after a failure. Enters the config's schema. */
status quack_connect(sql *client, const sql_config *config, error *err);
void quack_disconnect(sql *client);
/* One call, of any number of statements. `rows`, which may be NULL, gets the result of the first
 * query, or else of the last statement. A failure leaves no transaction open, and is IN_DOUBT
 * unless the server is known to have committed nothing that the call began. */
status quack_call(sql *client, const char *statements, sql_rows *rows, error *err);
status quack_call_int(int64_t *out, sql *client, const char *statement, error *err);
/* Of one query, whose result need not fit in memory. It may run twice. */
status quack_stream(sql *client, const char *query, sql_rows *rows, error *err);
/* A query for the client that has the server run `query`. */
const char *quack_forward(arena *a, const char *query);
/* Each adds a statement that fails the call unless `condition` holds: with CONFLICT, or LOCKED. */
void quack_add_check(buffer *statements, const char *condition, int number);
void quack_add_lock_check(buffer *statements, const char *condition);

/* driver.c: what the queries of a transaction returned. */

typedef struct quack_answer {
    int number; /* of its check, and of the session's variable that holds its digest */
    const char *query;
    arena *memory;
    sql_rows *rows;     /* NULL if the server must be asked */
    bool is_used;       /* by this attempt */
    bool changes;       /* it has failed a check, and is not kept any more */
    bool was_overtaken; /* by a writer, while it was asked after the held writes */
} quack_answer;

typedef struct quack_answers {
    arena memory;
    LIST(quack_answer) list;
    bool met_conflict;
} quack_answers;

/* One that this attempt has not used yet, or a new one. Valid until the next call. */
quack_answer *quack_find_answer(quack_answers *all, const char *query);
status quack_copy_answer(sql_rows *to, const quack_answer *answer, error *err);
void quack_note_conflict(quack_answers *all, int64_t number);
/* Forgets them all unless the attempt met a conflict. */
void quack_end_attempt(quack_answers *all);

/* link.c: a call takes no bound values, so statements are read and completed here. */

void quack_add_literal(buffer *text, sql_value value);
status quack_bind(const char **out, arena *a, const char *statement, sql_args args, error *err);
bool quack_is_query(const char *statement);
/* The table of an INSERT, UPDATE or DELETE; "" for other statements, which may change anything. */
const char *quack_written_table(arena *a, const char *statement);
/* Counts the rows that an INSERT, UPDATE or DELETE would change; NULL for other statements. */
const char *quack_count_query(arena *a, const char *statement);

/* lock.c: the rows of this table. It is the server's state, and no part of the lake. */

#define QUACK_LOCK_TABLE "dredge_lock"

typedef struct quack_lease quack_lease;

/* Creates the table beside a lake. `*exists` is false if there is no lake. */
status quack_prepare_locks(bool *exists, sql *client, error *err);
/* Takes the maintainer's lock, or fails with LOCKED. A thread renews it until the release. */
status quack_lease_take(quack_lease **out, arena *a, sql *client, error *err);
void quack_lease_release(quack_lease *lease, sql *client); /* `lease` may be NULL */
/* Adds what each commit of `session` runs between its checks and its writes. `lease` may be NULL.
 */
void quack_add_turn(buffer *statements, const char *session, const quack_lease *lease);
/* Returns once no commit of `session` can land any more. */
status quack_shut_out(sql *client, const char *session, error *err);

#endif
