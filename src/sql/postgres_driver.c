/* The PostgreSQL driver's sessions, transactions and lock. No error quotes the connection string.
 */
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "sql/postgres.h"

#include <stdlib.h>
#include <string.h>

/* A quarter of the time after which the server looks for a deadlock and picks a victim, so that
 * dredge has given way before a writer can be picked. */
#define SHORT_LOCK_TIMEOUT                                                                         \
    "(SELECT greatest(1, least(250, setting::int / 4))::text FROM pg_catalog.pg_settings "         \
    "WHERE name = 'deadlock_timeout')"
#define STARTED_US "(extract(epoch FROM backend_start) * 1000000)::bigint"

static void ignore_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

/* True when a typing mistake may have moved part of a password into a setting that libpq quotes. */
static bool may_misplace_password(const char *target, const PQconninfoOption *options) {
    const char *authority = strstr(target, "://");
    const char *last_at = strrchr(target, '@');
    if (authority && last_at && last_at != strpbrk(authority + 3, "@/"))
        return true;
    for (const PQconninfoOption *option = options; option->keyword; option++)
        if (option->val && option->dispchar[0] != '*' && strcasestr(option->val, "password"))
            return true;
    return false;
}

static status connect_link(postgres_session *session, const char *target, error *err) {
    PQconninfoOption *options = PQconninfoParse(target, NULL);
    if (!options)
        return fail(err, INVALID,
                    "the PostgreSQL connection string is malformed; write it as "
                    "`host=HOST dbname=NAME user=USER` or `postgresql://USER@HOST/NAME`");
    const bool discreet = may_misplace_password(target, options);
    PQconninfoFree(options);
    const char *timeout = getenv("PGCONNECT_TIMEOUT");
    /* The connection string overrides what comes before `dbname`, but not what comes after. */
    const char *const keys[] = {"connect_timeout",
                                "keepalives_idle",
                                "keepalives_interval",
                                "dbname",
                                "application_name",
                                "client_encoding",
                                NULL};
    const char *const values[] = {
        timeout ? timeout : "10", "60", "10", target, "dredge", "UTF8", NULL};
    session->link = PQconnectdbParams(keys, values, 1);
    if (PQstatus(session->link) != CONNECTION_OK)
        return driver_fail(err, FAILED, "cannot connect to PostgreSQL",
                           discreet ? "check the connection string; in a URL, write a password's "
                                      "@ as %40 and its / as %2F"
                                    : PQerrorMessage(session->link));
    PQsetNoticeProcessor(session->link, ignore_notice, NULL);
    return OK;
}

static status configure(sql *db, error *err) {
    return driver_run(
        db,
        "SELECT set_config('TimeZone', 'UTC', false), "
        "set_config('DateStyle', 'ISO, YMD', false), "
        "set_config('IntervalStyle', 'postgres', false), "
        "set_config('extra_float_digits', '3', false), "
        "set_config('standard_conforming_strings', 'on', false), "
        "set_config('jit', 'off', false), "
        "set_config('lock_timeout', " SHORT_LOCK_TIMEOUT ", false), "
        "CASE current_setting('synchronous_commit') WHEN 'off' "
        "THEN set_config('synchronous_commit', 'on', false) END, "
        "CASE WHEN ? THEN set_config('default_transaction_read_only', 'on', false) END",
        SQL_ARGS(sql_bool(db->config.read_only)), NULL, err);
}

/* Letter case matters only between schemas that differ in nothing else. */
static status enter_schema(arena *a, sql *db, error *err) {
    postgres_session *session = db->connection;
    const char *wanted = session->schema;
    sql_rows *rows = NULL;
    TRY(driver_query(&rows, a, db,
                     "SELECT nspname, has_schema_privilege(oid, 'USAGE') FROM pg_namespace "
                     "WHERE lower(nspname) = lower(?) ORDER BY nspname = ? DESC",
                     SQL_ARGS(sql_text(wanted), sql_text(wanted)), err));
    if (!rows_next(rows) || (rows_count(rows) > 1 && !text_equal(rows_text(rows, 0), wanted)))
        return fail(err, NOT_FOUND, "the database has no schema \"%s\"; check the metadata schema",
                    wanted);
    if (!rows_bool(rows, 1))
        return fail(err, DENIED, "this user may not use the schema \"%s\"; grant it USAGE", wanted);
    session->schema = arena_strdup(&db->memory, rows_text(rows, 0));
    return driver_run(db, "SELECT set_config('search_path', ?, false)",
                      SQL_ARGS(sql_text(sql_quote_name(a, session->schema))), NULL, err);
}

static status identify(arena *a, sql *db, error *err) {
    postgres_session *session = db->connection;
    sql_rows *rows = NULL;
    TRY(driver_query(&rows, a, db,
                     "SELECT pid, " STARTED_US " FROM pg_stat_get_activity(pg_backend_pid())",
                     SQL_NO_ARGS, err));
    rows_next(rows);
    session->process_id = rows_int(rows, 0);
    session->started_us = rows_int(rows, 1);
    return OK;
}

/* Ends the session that this one replaces, whose COMMIT might otherwise still be on its way. */
static status end_old_session(sql *db, error *err) {
    const postgres_session *session = db->connection;
    for (lock_wait wait = {0}; session->process_id > 0;) {
        int64_t found = NONE;
        TRY(driver_query_int(
            &found, db,
            "SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(?::int) "
            "WHERE pid <> pg_backend_pid() AND application_name = 'dredge' "
            "AND coalesce(" STARTED_US " = ?, true)",
            SQL_ARGS(sql_int(session->process_id), sql_optional(session->started_us)), err));
        if (found == NONE)
            break;
        error_set(err, IN_DOUBT,
                  "dredge's lost PostgreSQL session has not ended; run dredge again");
        TRY(lock_wait_pause(&wait, err));
    }
    return OK;
}

static status lock(sql *db, error *err) {
    postgres_session *session = db->connection;
    const char *name = arena_printf(&db->memory, "dredge:%s", session->schema);
    const int64_t key = (int64_t)crypto_hash64(name, strlen(name));
    /* The session of a holder that was just killed can outlive it for a moment. */
    for (lock_wait wait = {.limit_us = SECOND_US};;) {
        int64_t taken = 0;
        TRY(driver_query_int(&taken, db, "SELECT pg_try_advisory_lock(?)", SQL_ARGS(sql_int(key)),
                             err));
        if (taken == 1) {
            session->locked = true;
            return OK;
        }
        error_set(err, LOCKED,
                  "another dredge is running on this lake; try again when it has finished");
        TRY(lock_wait_pause(&wait, err));
    }
}

static void close_session(sql *db) {
    postgres_session *session = db->connection;
    if (!session)
        return;
    PQfinish(session->link);
    session->link = NULL;
}

static status prepare_session(arena *a, sql *db, error *err) {
    const postgres_session *session = db->connection;
    TRY(configure(db, err));
    TRY(enter_schema(a, db, err));
    TRY(end_old_session(db, err));
    TRY(identify(a, db, err));
    return session->locked ? lock(db, err) : OK;
}

/* A session that is half set up, or lacks the lock that it had, is closed rather than used. */
static status start_session(sql *db, int64_t patience_us, error *err) {
    const char *target = db->config.target ? db->config.target : "";
    status result = OK;
    for (lock_wait wait = {.limit_us = patience_us};;) {
        close_session(db);
        result = connect_link(db->connection, target, err);
        if (result == OK || patience_us == 0 || lock_wait_pause(&wait, err) != OK)
            break;
    }
    arena a = {0};
    if (result == OK)
        result = prepare_session(&a, db, err);
    arena_free(&a);
    if (result != OK)
        close_session(db);
    return result == OK ? OK : error_code(err);
}

static status open_session(sql *db, error *err) {
    postgres_session *session = NEW(&db->memory, postgres_session);
    session->schema = db->config.schema ? db->config.schema : "public";
    db->connection = session;
    return start_session(db, 0, err);
}

static status recover(sql *db, error *err) {
    return driver_exec(db, "SELECT 1", err) == OK ? OK : start_session(db, 10 * SECOND_US, err);
}

static status begin(sql *db, sql_access access, error *err) {
    if (access == SQL_WRITE) /* with the session's short lock timeout */
        return driver_exec(db, "BEGIN ISOLATION LEVEL READ COMMITTED", err);
    TRY(driver_exec(db, "BEGIN ISOLATION LEVEL REPEATABLE READ", err));
    return driver_exec(db, "SELECT set_config('lock_timeout', '60s', true)", err);
}

static status commit(sql *db, error *err) {
    const postgres_session *session = db->connection;
    if (PQtransactionStatus(session->link) != PQTRANS_INTRANS)
        return fail(err, FAILED, "PostgreSQL ended the transaction before it could commit");
    const status result = driver_exec(db, "COMMIT", err);
    if (result != OK && PQtransactionStatus(session->link) != PQTRANS_IDLE)
        return fail(err, IN_DOUBT, "the connection was lost during a commit: %s", err->message);
    return result;
}

static status slice_start(int64_t *start, sql *db, const char *table, int64_t end, error *err) {
    enum {
        SLICE_PAGES = 2048
    };
    if (end == INT64_MAX)
        TRY(driver_query_int(&end, db,
                             "SELECT pg_relation_size(quote_ident(?)::regclass) / "
                             "current_setting('block_size')::bigint",
                             SQL_ARGS(sql_text(table)), err));
    *start = end - SLICE_PAGES;
    return OK;
}

const sql_driver sql_postgres_driver = {
    .open = open_session,
    .close = close_session,
    .run = postgres_run,
    .insert = postgres_insert,
    .begin = begin,
    .commit = commit,
    .lock = lock,
    .recover = recover,
    .slice_start = slice_start,
    .position_column = "ctid",
    .position_prefix = "'(",
    .position_suffix = ",0)'::tid",
    .tables_query =
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1",
    .columns_query =
        "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(quote_ident(?)) "
        "AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
};
