/* The PostgreSQL driver's connection, settings and transactions. */
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "sql/postgres/extras.h"
#include "sql/postgres/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A session that has been idle for longer may have been ended by the server. */
static const int64_t surely_awake_us = 100 * MILLISECOND_US;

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

status postgres_connect(PGconn **link, const char *target, error *err) {
    *link = NULL;
    target = target ? target : "";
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
    *link = PQconnectdbParams(keys, values, 1);
    if (PQstatus(*link) != CONNECTION_OK)
        return driver_fail(err, FAILED, "cannot connect to PostgreSQL",
                           discreet ? "check the connection string; in a URL, write a password's "
                                      "@ as %40 and its / as %2F"
                                    : PQerrorMessage(*link));
    PQsetNoticeProcessor(*link, ignore_notice, NULL);
    return OK;
}

static status reconnect(sql *db, int64_t patience_us, error *err) {
    postgres_session *session = db->connection;
    for (lock_wait wait = {.limit_us = patience_us};;) {
        PQfinish(session->link);
        if (postgres_connect(&session->link, db->config.target, err) == OK)
            return OK;
        TRY(lock_wait_pause(&wait, err));
    }
}

status postgres_wake(sql *db, error *err) {
    const postgres_session *session = db->connection;
    if (PQtransactionStatus(session->link) == PQTRANS_IDLE &&
        PQpipelineStatus(session->link) == PQ_PIPELINE_OFF &&
        (clock_steady_us() - session->last_used_us < surely_awake_us ||
         postgres_send(db, session->link, "SELECT 1", NULL, err) == OK))
        return OK;
    return reconnect(db, 10 * SECOND_US, err);
}

/* A stranger's temporary table would come first in a search path that did not name pg_temp. */
static const char *settings_query(sql *db, const char *schema, int64_t lock_timeout_ms) {
    arena *a = &db->memory;
    const char *path = arena_printf(a, "%s, pg_temp", sql_quote_name(a, schema));
    return arena_printf(a,
                        "SELECT set_config('search_path', convert_from(decode('%s', 'hex'),"
                        " 'UTF8'), true), set_config('TimeZone', 'UTC', true),"
                        " set_config('DateStyle', 'ISO, YMD', true),"
                        " set_config('IntervalStyle', 'postgres', true),"
                        " set_config('extra_float_digits', '3', true),"
                        " set_config('standard_conforming_strings', 'on', true),"
                        " set_config('jit', 'off', true),"
                        " set_config('lock_timeout', '%" PRId64 "', true),"
                        " CASE current_setting('synchronous_commit') WHEN 'off'"
                        " THEN set_config('synchronous_commit', 'on', true) END%s",
                        hex_encode(a, path, strlen(path)), lock_timeout_ms,
                        db->config.read_only ? ", set_config('transaction_read_only', 'on', true)"
                                             : "");
}

/* Letter case matters only between schemas that differ in nothing else. The lock timeout is a
 * quarter of the time after which the server looks for a deadlock and picks a victim, so that
 * dredge has given way before a writer can be picked. */
static status choose_settings(sql *db, error *err) {
    SCRATCH(a);
    postgres_session *session = db->connection;
    const char *wanted = db->config.schema ? db->config.schema : "public";
    session->settings = settings_query(db, "pg_catalog", 0);
    sql_rows *rows = NULL;
    TRY(driver_query(&rows, a, db,
                     "SELECT nspname, has_schema_privilege(oid, 'USAGE'),"
                     " (SELECT greatest(1, least(250, setting::int / 4)) FROM pg_settings"
                     " WHERE name = 'deadlock_timeout') FROM pg_namespace"
                     " WHERE lower(nspname) = lower(?) ORDER BY nspname = ? DESC",
                     SQL_ARGS(sql_text(wanted), sql_text(wanted)), err));
    if (!rows_next(rows) || (rows_count(rows) > 1 && !text_equal(rows_text(rows, 0), wanted)))
        return fail(err, NOT_FOUND, "the database has no schema \"%s\"; check the metadata schema",
                    wanted);
    if (!rows_bool(rows, 1))
        return fail(err, DENIED, "this user may not use the schema \"%s\"; grant it USAGE", wanted);
    session->schema = arena_strdup(&db->memory, rows_text(rows, 0));
    session->settings = settings_query(db, session->schema, rows_int(rows, 2));
    return OK;
}

static status open_session(sql *db, error *err) {
    postgres_session *session = NEW(&db->memory, postgres_session);
    db->connection = session;
    session->write_token = postgres_new_token();
    TRY(postgres_connect(&session->link, db->config.target, err));
    session->last_used_us = clock_steady_us();
    return choose_settings(db, err);
}

static void close_session(sql *db) {
    postgres_session *session = db->connection;
    if (!session)
        return;
    PQfinish(session->link);
    postgres_lock_release(session->lock);
    db->connection = NULL;
}

int64_t postgres_new_token(void) {
    uint64_t token;
    crypto_random(&token, sizeof token);
    return (int64_t)(token >> 1);
}

status postgres_end_holder(sql *db, int64_t token, error *err) {
    for (lock_wait wait = {0};;) {
        int64_t found = NONE;
        TRY(driver_query_int(&found, db,
                             "SELECT pg_terminate_backend(pid) FROM pg_locks"
                             " WHERE locktype = 'advisory' AND objsubid = 1"
                             " AND (classid::bigint << 32 | objid::bigint) = ?",
                             SQL_ARGS(sql_int(token)), err));
        if (found == NONE)
            return OK;
        error_set(err, IN_DOUBT,
                  "dredge's lost PostgreSQL session has not ended; run dredge again");
        TRY(lock_wait_pause(&wait, err));
    }
}

/* The COMMIT of a lost connection might otherwise still be on its way. */
static status recover(sql *db, error *err) {
    const postgres_session *session = db->connection;
    if (session->lock)
        TRY(postgres_lock_take(db, err));
    return postgres_end_holder(db, session->write_token, err);
}

/* A reader holds up nobody, so it may wait for locks, and take its time between statements. */
static status begin(sql *db, sql_access access, error *err) {
    const postgres_session *session = db->connection;
    TRY(postgres_wake(db, err));
    SCRATCH(a);
    const char *statements =
        access == SQL_WRITE ? arena_printf(a,
                                           "BEGIN ISOLATION LEVEL READ COMMITTED; %s,"
                                           " pg_advisory_xact_lock(%" PRId64 ")",
                                           session->settings, session->write_token)
                            : arena_printf(a,
                                           "BEGIN ISOLATION LEVEL REPEATABLE READ; %s;"
                                           " SET LOCAL lock_timeout = '60s';"
                                           " SET LOCAL idle_in_transaction_session_timeout = 0",
                                           session->settings);
    return postgres_send(db, session->link, statements, NULL, err);
}

static status commit(sql *db, error *err) {
    const postgres_session *session = db->connection;
    if (PQtransactionStatus(session->link) != PQTRANS_INTRANS)
        return fail(err, FAILED, "PostgreSQL ended the transaction before it could commit");
    TRY(postgres_lock_check(db, true, err));
    const status result = driver_exec(db, "COMMIT", err);
    if (result != OK && PQtransactionStatus(session->link) != PQTRANS_IDLE)
        return fail(err, IN_DOUBT, "the connection was lost during a commit: %s", err->message);
    return result;
}

/* A concurrent build runs in no transaction, and so without the search path. One that was
 * interrupted leaves an invalid index under the name. */
status sql_postgres_build_index(sql *db, arena *a, const char *name, const char *table,
                                const char *columns, error *err) {
    const postgres_session *session = db->connection;
    const char *schema = sql_quote_name(a, session->schema), *index = sql_quote_name(a, name);
    TRY(postgres_wake(db, err));
    TRY(postgres_send(db, session->link,
                      arena_printf(a, "DROP INDEX CONCURRENTLY IF EXISTS %s.%s", schema, index),
                      NULL, err));
    return postgres_send(db, session->link,
                         arena_printf(a, "CREATE INDEX CONCURRENTLY %s ON %s.%s (%s)", index,
                                      schema, sql_quote_name(a, table), columns),
                         NULL, err);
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
    .lock = postgres_lock_take,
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
