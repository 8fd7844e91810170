/* The two rows by which dredges take turns on a Quack server, which has no locks of its own.
 *
 * The row "maintainer" is the run's lock: a lease by the server's clock. Each commit checks that it
 * is still the run's. Every commit also updates the row "commit", so that of two at once one fails.
 * Otherwise a pin and an expiry, which write different tables, could each miss the other. */
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "os/machine.h"
#include "os/thread.h"
#include "sql/quack/session.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define NOW_US "epoch_us(now())"
#define LEASE_END_US NOW_US " + 60000000"

enum {
    LOCK_FORMAT_VERSION = 1,
    RENEWAL_SECONDS = 10
};

struct quack_lease {
    sql_config config;
    const char *is_ours; /* a condition on the table */
    const char *renewal, *release;
    pthread_t renewer;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    bool ending;
};

static status call_patiently(sql *client, const char *statements, error *err) {
    for (lock_wait wait = {0};;) {
        const status result = quack_call(client, statements, NULL, err);
        if (result != CONFLICT)
            return result;
        TRY(lock_wait_pause(&wait, err));
    }
}

static status has_table(bool *exists, sql *client, const char *name, error *err) {
    int64_t found;
    TRY(quack_call_int(&found, client,
                       arena_printf(&client->memory,
                                    "SELECT 1 FROM duckdb_tables() WHERE table_name = '%s' AND"
                                    " database_name = current_database() AND"
                                    " schema_name = current_schema()",
                                    name),
                       err));
    *exists = found != NONE;
    return OK;
}

status quack_prepare_locks(bool *exists, sql *client, error *err) {
    TRY(has_table(exists, client, QUACK_LOCK_TABLE, err));
    if (!*exists) {
        TRY(has_table(exists, client, "ducklake_metadata", err));
        if (!*exists)
            return OK;
        TRY(call_patiently(
            client,
            arena_printf(&client->memory,
                         "CREATE TABLE IF NOT EXISTS " QUACK_LOCK_TABLE " AS SELECT"
                         " unnest(['maintainer', 'commit']) AS name, %d AS version,"
                         " NULL::VARCHAR AS holder, NULL::VARCHAR AS machine, NULL::BIGINT AS pid,"
                         " NULL::BIGINT AS expires_at_us, 0::BIGINT AS commits",
                         LOCK_FORMAT_VERSION),
            err));
    }
    int64_t version;
    TRY(quack_call_int(&version, client,
                       "SELECT max(version) FROM " QUACK_LOCK_TABLE " HAVING count(*) >= 2", err));
    if (version != LOCK_FORMAT_VERSION)
        return fail(err, UNSUPPORTED,
                    "the table " QUACK_LOCK_TABLE
                    " is not as this dredge makes it; upgrade dredge, "
                    "or drop the table while none is running");
    return OK;
}

/* A holder that has died on this machine need not be waited for. `*holder` is NULL otherwise. */
static status find_dead_holder(const char **holder, arena *a, sql *client, const char *machine,
                               error *err) {
    sql_rows *rows = rows_open(a);
    TRY(quack_call(
        client, "SELECT holder, machine, pid FROM " QUACK_LOCK_TABLE " WHERE name = 'maintainer'",
        rows, err));
    const bool dead = rows_next(rows) && machine && text_equal(rows_text(rows, 1), machine) &&
                      machine_lacks_process(rows_int(rows, 2));
    *holder = dead ? rows_text(rows, 0) : NULL;
    return OK;
}

static bool await_renewal(quack_lease *lease) {
    const int64_t due_us = clock_steady_us() + RENEWAL_SECONDS * SECOND_US;
    pthread_mutex_lock(&lease->mutex);
    while (!lease->ending && thread_wait_until(&lease->wake, &lease->mutex, due_us))
        continue;
    const bool goes_on = !lease->ending;
    pthread_mutex_unlock(&lease->mutex);
    return goes_on;
}

/* On a session of its own, since the run's may be busy for longer than the lease lasts. */
static void *renew(void *context) {
    quack_lease *lease = context;
    sql client = {0};
    while (await_renewal(lease)) {
        error ignored; /* the next renewal tries again, and a lost lease fails the next commit */
        if ((!client.connection && quack_connect(&client, &lease->config, &ignored) != OK) ||
            quack_call(&client, lease->renewal, NULL, &ignored) != OK)
            quack_disconnect(&client);
    }
    quack_disconnect(&client);
    return NULL;
}

status quack_lease_take(quack_lease **out, arena *a, sql *client, error *err) {
    const char *holder = crypto_uuid(a), *machine = machine_name(a, '/'), *dead, *claim;
    TRY(find_dead_holder(&dead, a, client, machine, err));
    TRY(quack_bind(&claim, a,
                   "UPDATE " QUACK_LOCK_TABLE " SET holder = ?, machine = ?, pid = ?,"
                   " expires_at_us = " LEASE_END_US " WHERE name = 'maintainer'"
                   " AND (holder IS NULL OR holder = ? OR expires_at_us < " NOW_US ")",
                   SQL_ARGS(sql_text(holder), sql_text(machine), sql_int(getpid()), sql_text(dead)),
                   err));
    int64_t claimed;
    const status result = quack_call_int(&claimed, client, claim, err);
    if (result != OK && result != CONFLICT)
        return result;
    if (claimed != 1)
        return fail(err, LOCKED,
                    "another dredge is running on quack:%s; try again when it has finished, or a "
                    "minute after it has died",
                    client->config.target);
    const char *is_ours = arena_printf(a, "name = 'maintainer' AND holder = '%s'", holder);
    quack_lease *lease = NEW(a, quack_lease);
    *lease = (quack_lease){
        .config = client->config,
        .is_ours = is_ours,
        .renewal = arena_printf(
            a, "UPDATE " QUACK_LOCK_TABLE " SET expires_at_us = " LEASE_END_US " WHERE %s",
            is_ours),
        .release =
            arena_printf(a, "UPDATE " QUACK_LOCK_TABLE " SET holder = NULL WHERE %s", is_ours),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    thread_condition_init(&lease->wake);
    errno = thread_start(&lease->renewer, renew, lease);
    if (errno != 0)
        return fail_errno(err, "cannot start the thread that renews the lake's lock");
    *out = lease;
    return OK;
}

void quack_lease_release(quack_lease *lease, sql *client) {
    if (!lease)
        return;
    pthread_mutex_lock(&lease->mutex);
    lease->ending = true;
    pthread_cond_signal(&lease->wake);
    pthread_mutex_unlock(&lease->mutex);
    pthread_join(lease->renewer, NULL);
    error ignored; /* it runs out by itself */
    (void)quack_call(client, lease->release, NULL, &ignored);
}

void quack_add_turn(buffer *statements, const char *session, const quack_lease *lease) {
    arena *a = statements->arena;
    if (lease)
        quack_add_lock_check(
            statements,
            arena_printf(a, "EXISTS (FROM " QUACK_LOCK_TABLE " WHERE %s)", lease->is_ours));
    buffer_printf(statements,
                  "UPDATE " QUACK_LOCK_TABLE " SET commits = CASE WHEN holder = '%s'"
                  " THEN error('the session was given up') ELSE commits + 1 END"
                  " WHERE name = 'commit';",
                  session);
}

/* A commit that has had its turn makes this wait. One that has not will fail at its turn. */
status quack_shut_out(sql *client, const char *session, error *err) {
    return call_patiently(client,
                          arena_printf(&client->memory,
                                       "UPDATE " QUACK_LOCK_TABLE " SET holder = '%s',"
                                       " commits = commits + 1 WHERE name = 'commit'",
                                       session),
                          err);
}
