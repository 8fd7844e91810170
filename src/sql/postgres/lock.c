/* The maintainer's lock in PostgreSQL: an advisory lock of a transaction that stays open on a
 * connection of its own. That transaction holds no snapshot, so it keeps nothing from vacuum. A
 * thread sends it a pulse, since poolers and routers hang up on connections that are silent. */
#include "base/clock.h"
#include "base/crypto.h"
#include "sql/postgres/session.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

static const int64_t pulse_us = 500 * MILLISECOND_US;

struct postgres_lock {
    PGconn *link;
    int64_t token; /* a second lock, by which this one's transaction is known after a loss */
    atomic_bool held;
    pthread_mutex_t mutex; /* over `link` and `closing` */
    pthread_cond_t closed;
    pthread_t thread;
    bool closing;
};

/* With the mutex held. */
static void pulse(postgres_lock *lock) {
    if (!lock->held)
        return;
    PGresult *reply = PQexec(lock->link, "SELECT 1");
    lock->held = PQresultStatus(reply) == PGRES_TUPLES_OK &&
                 PQtransactionStatus(lock->link) == PQTRANS_INTRANS;
    PQclear(reply);
}

static void *keep_pulsing(void *context) {
    postgres_lock *lock = context;
    pthread_mutex_lock(&lock->mutex);
    while (!lock->closing) {
        const int64_t next_us = clock_now_us() + pulse_us;
        const struct timespec next = {next_us / SECOND_US, next_us % SECOND_US * 1000};
        if (pthread_cond_timedwait(&lock->closed, &lock->mutex, &next) != 0)
            pulse(lock);
    }
    pthread_mutex_unlock(&lock->mutex);
    return NULL;
}

static status try_lock(bool *taken, arena *a, sql *db, error *err) {
    const postgres_session *session = db->connection;
    const char *name = arena_printf(a, "dredge:%s", session->schema);
    sql_rows *rows = rows_open(a);
    TRY(postgres_send(db, session->lock->link,
                      arena_printf(a, "SELECT pg_try_advisory_xact_lock('%" PRId64 "'::bigint)",
                                   (int64_t)crypto_hash64(name, strlen(name))),
                      rows, err));
    TRY(rows_rewind(rows, err));
    *taken = rows_next(rows) && rows_bool(rows, 0);
    return OK;
}

static status acquire(arena *a, sql *db, error *err) {
    postgres_lock *lock = ((postgres_session *)db->connection)->lock;
    PQfinish(lock->link);
    TRY(postgres_connect(&lock->link, db->config.target, err));
    TRY(postgres_send(db, lock->link,
                      arena_printf(a,
                                   "BEGIN ISOLATION LEVEL READ COMMITTED;"
                                   " SELECT set_config(name, '0', true) FROM pg_settings WHERE name"
                                   " IN ('idle_in_transaction_session_timeout',"
                                   " 'transaction_timeout');"
                                   " SELECT pg_advisory_xact_lock(%" PRId64 ")",
                                   lock->token),
                      NULL, err));
    /* The session of a holder that was just killed can outlive it for a moment. */
    for (lock_wait wait = {.limit_us = SECOND_US};;) {
        bool taken = false;
        TRY(try_lock(&taken, a, db, err));
        lock->held = taken;
        if (taken)
            return OK;
        error_set(err, LOCKED,
                  "another dredge is running on this lake; try again when it has finished");
        TRY(lock_wait_pause(&wait, err));
    }
}

static status start(postgres_session *session, postgres_lock *lock, error *err) {
    lock->token = postgres_new_token();
    pthread_mutex_init(&lock->mutex, NULL);
    pthread_cond_init(&lock->closed, NULL);
    if (pthread_create(&lock->thread, NULL, keep_pulsing, lock) != 0)
        return fail(err, FAILED, "cannot start a thread to keep the lake's lock");
    session->lock = lock;
    return OK;
}

/* The server may not have noticed yet that the old connection is gone. */
static status end_lost_lock(sql *db, error *err) {
    postgres_session *session = db->connection;
    postgres_lock *lock = session->lock;
    session->lock = NULL; /* or the statements would be refused for want of it */
    const status result = postgres_end_holder(db, lock->token, err);
    session->lock = lock;
    return result;
}

status postgres_lock_take(sql *db, error *err) {
    postgres_session *session = db->connection;
    if (session->lock && postgres_lock_check(db, true, err) == OK)
        return OK;
    postgres_lock *lock = session->lock ? session->lock : NEW(&db->memory, postgres_lock);
    TRY(session->lock ? end_lost_lock(db, err) : start(session, lock, err));
    arena a = {0};
    pthread_mutex_lock(&lock->mutex);
    const status result = acquire(&a, db, err);
    pthread_mutex_unlock(&lock->mutex);
    arena_free(&a);
    TRY(result);
    if (driver_exec(db, "SELECT 1", err) != OK)
        return fail_within(err, "maintenance needs two connections at once, also from a pool");
    return OK;
}

status postgres_lock_check(const sql *db, bool ask, error *err) {
    postgres_lock *lock = ((const postgres_session *)db->connection)->lock;
    if (lock && ask) {
        pthread_mutex_lock(&lock->mutex);
        pulse(lock);
        pthread_mutex_unlock(&lock->mutex);
    }
    if (lock && !lock->held)
        return fail(err, FAILED, "the connection that held the lake's lock was lost");
    return OK;
}

void postgres_lock_release(postgres_lock *lock) {
    if (!lock)
        return;
    pthread_mutex_lock(&lock->mutex);
    lock->closing = true;
    pthread_cond_signal(&lock->closed);
    pthread_mutex_unlock(&lock->mutex);
    pthread_join(lock->thread, NULL);
    /* Hanging up would free the lock too, but later, and cost a pool its server connection. */
    PQclear(PQexec(lock->link, "ROLLBACK"));
    PQfinish(lock->link);
    pthread_cond_destroy(&lock->closed);
    pthread_mutex_destroy(&lock->mutex);
}
