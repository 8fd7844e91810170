/* The contract of sql.h. Without an argument it runs on DuckDB and SQLite. With `postgres` it runs
 * on the empty database that DREDGE_TEST_POSTGRES names, as tests/e2e/test_sql_contract.py does. */
#include "test_sql_fixture.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sql_config config;
static sql *db;
static arena connection;

static sql *open_another(void) {
    sql *other = NULL;
    assert_ok(sql_open(&other, &memory, &config, &err));
    return other;
}

static void free_connection(void *handle) {
    arena_free(handle);
}

static int set_up(void **state) {
    open_folder(state);
    config =
        (sql_config){.dialect = config.dialect, .target = in_folder("main.db"), .create = true};
    if (config.dialect == SQL_POSTGRES) {
        const char *schema = arena_printf(&memory, "Odd \"one\" %s", crypto_uuid(&memory));
        config.target = getenv("DREDGE_TEST_POSTGRES");
        assert_exec(open_another(),
                    arena_printf(&memory, "CREATE SCHEMA %s", sql_quote_name(&memory, schema)));
        config.schema = schema;
    }
    arena_defer(&memory, free_connection, &connection);
    assert_ok(sql_open(&db, &connection, &config, &err));
    assert_exec(db,
                "CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR, flag BOOLEAN, data BYTEA)");
    return 0;
}

static void fill(const char *table, int64_t count, int64_t step) {
    sql_bulk *bulk = sql_bulk_open(&memory, db, table, "id");
    for (int64_t i = 0; i < count; i++)
        assert_ok(sql_bulk_add(bulk, SQL_ARGS(sql_int(i * step)), &err));
    assert_ok(sql_bulk_finish(bulk, &err));
}

static void values_survive_binding_and_bulk(void **state) {
    (void)state;
    const char text[] = "it's \"?\" $1 \\N\t\r\n\xc3\xa9", bytes[] = {0, '\\', (char)255, '\n'};
    const sql_value given[][4] = {
        {sql_int(INT64_MIN), sql_text(text), sql_bool(true), sql_blob(bytes, sizeof bytes)},
        {sql_int(0), sql_text(""), sql_bool(false), sql_blob(NULL, 0)},
        {sql_int(INT64_MAX), sql_text(NULL), sql_optional(NONE), sql_null()}};
    for (int use_bulk = 0; use_bulk <= 1; use_bulk++) {
        sql_bulk *bulk = sql_bulk_open(&memory, db, "t", "id, name, flag, data");
        for (size_t i = 0; i < COUNT_OF(given); i++) {
            const sql_args row = {given[i], 4};
            assert_ok(use_bulk ? sql_bulk_add(bulk, row, &err)
                               : sql_exec(db, "INSERT INTO t VALUES (?, ?, ?, ?)", row, &err));
        }
        assert_ok(sql_bulk_finish(bulk, &err));
        sql_rows *rows = first_row(db, "SELECT * FROM t ORDER BY id");
        assert_exec(db, "DELETE FROM t");
        assert_int_equal(sql_changed_rows(db), 3);
        assert_int_equal(rows_count(rows), 3);
        assert_int_equal(rows_columns(rows), 4);
        assert_string_equal(rows_column_name(rows, 1), "name");
        assert_string_equal(rows_text(rows, 0), "-9223372036854775808");
        assert_int_equal(rows_value(rows, 0).kind, SQL_INT);
        assert_string_equal(rows_text(rows, 1), text);
        assert_true(rows_bool(rows, 2));
        assert_int_equal(rows_value(rows, 3).kind, SQL_BLOB);
        assert_int_equal(rows_bytes(rows, 3), sizeof bytes);
        assert_memory_equal(rows_text(rows, 3), bytes, sizeof bytes);
        assert_true(rows_next(rows));
        assert_string_equal(rows_text(rows, 1), "");
        assert_false(rows_bool(rows, 2));
        assert_string_equal(rows_text(rows, 3), "");
        assert_true(rows_next(rows));
        assert_int_equal(rows_int(rows, 0), INT64_MAX);
        assert_null(rows_text(rows, 1));
        assert_int_equal(rows_int(rows, 2), NONE);
        assert_false(rows_next(rows));
    }
}

static void text_converts_to_the_type_of_its_column(void **state) {
    (void)state;
    assert_exec(db, "CREATE TABLE typed (moment TIMESTAMPTZ, key UUID, ratio DOUBLE PRECISION)");
    const char *uuid = "f0e1d2c3-0000-4000-8000-00000000000a";
    const sql_args row = SQL_ARGS(sql_text("2026-01-31 12:00:00.000123+01"), sql_text(uuid),
                                  sql_text("0.30000000000000004"));
    assert_ok(sql_exec(db, "INSERT INTO typed VALUES (?, ?, ?)", row, &err));
    sql_bulk *bulk = sql_bulk_open(&memory, db, "typed", "moment, key, ratio");
    assert_ok(sql_bulk_add(bulk, row, &err));
    assert_ok(sql_bulk_finish(bulk, &err));
    sql_rows *rows = first_row(db, "SELECT * FROM typed");
    assert_int_equal(rows_count(rows), 2);
    do {
        int64_t time_us = 0;
        assert_true(time_parse(&time_us, rows_text(rows, 0)));
        assert_int_equal(time_us, 1769857200000123);
        assert_string_equal(rows_text(rows, 1), uuid);
        assert_string_equal(rows_text(rows, 2), "0.30000000000000004");
    } while (rows_next(rows));
}

static void quoted_marks_are_not_placeholders(void **state) {
    (void)state;
    sql_rows *rows = NULL;
    const char *query =
        arena_printf(&memory, "SELECT %s AS %s, /* it's? */ ? -- why?\n, ? + 1",
                     sql_quote_text(&memory, "a'?\\"), sql_quote_name(&memory, "b\"?"));
    assert_ok(sql_query(&rows, &memory, db, query, SQL_ARGS(sql_text("x"), sql_int(1)), &err));
    assert_true(rows_next(rows));
    assert_string_equal(rows_text(rows, 0), "a'?\\");
    assert_string_equal(rows_column_name(rows, 0), "b\"?");
    assert_int_equal(rows_int(rows, 2), 2);
}

static void bad_statements_fail_without_quoting_themselves(void **state) {
    (void)state;
    const char *statements[] = {"SELECT \"missing\", 'secret' FROM t",
                                "SELECT 1 1, 'secret'",
                                "SELECT 1 FROM t WHERE (1 = 1) 'secret'",
                                "SELECT 'secret",
                                "INSERT INTO t (id) VALUES (1); SELECT 'secret'",
                                "SELECT ?, 'secret'"};
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        assert_status(sql_exec(db, statements[i], SQL_NO_ARGS, &err), FAILED);
        assert_hides("secret");
    }
    assert_int_equal(int_of(db, "SELECT id FROM t"), NONE);
}

static void long_results_and_statements_work(void **state) {
    (void)state;
    enum {
        COUNT = 100000
    };
    fill("t", COUNT, 1);
    sql_rows *rows = first_row(db, "SELECT id FROM t ORDER BY id");
    buffer query = {.arena = &memory};
    buffer_add(&query, "SELECT sum(id) - sum(id - 1) FROM t WHERE id IN (0");
    int64_t seen = 1;
    for (; rows_next(rows); seen++) {
        assert_int_equal(rows_int(rows, 0), seen);
        if (seen % 2 == 0)
            buffer_printf(&query, ",%s", rows_text(rows, 0));
    }
    buffer_add(&query, ")");
    assert_int_equal(seen, COUNT);
    assert_int_equal(int_of(db, buffer_text(&query)), COUNT / 2);
}

static void a_failed_transaction_cannot_commit(void **state) {
    (void)state;
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    fill("t", 2, 1);
    assert_status(sql_exec(db, "INSERT INTO t (id) VALUES (1)", SQL_NO_ARGS, &err), CONFLICT);
    assert_status(sql_exec(db, "INSERT INTO t (id) VALUES (9)", SQL_NO_ARGS, &err), CONFLICT);
    assert_status(sql_commit(db, &err), CONFLICT);
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    fill("t", 3, 1);
    sql_rollback(db);
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    fill("t", 1, 1);
    assert_ok(sql_commit(db, &err));
    assert_ok(sql_recover(db, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 1);
}

static void a_bulk_goes_in_whole_or_not_at_all(void **state) {
    (void)state;
    sql_bulk *bulk = sql_bulk_open(&memory, db, "t", "id");
    for (int i = 0; i <= 40000; i++)
        assert_ok(sql_bulk_add(bulk, SQL_ARGS(sql_int(i % 40000)), &err));
    assert_status(sql_bulk_add(bulk, SQL_ARGS(sql_int(1), sql_int(2)), &err), FAILED);
    assert_status(sql_bulk_finish(bulk, &err), CONFLICT);
    bulk = sql_bulk_open(&memory, db, "missing", "id");
    assert_ok(sql_bulk_add(bulk, SQL_ARGS(sql_int(1)), &err));
    assert_status(sql_bulk_finish(bulk, &err), FAILED);
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 0);
}

static void read_only_is_enforced(void **state) {
    (void)state;
    arena_free(&connection);
    config.read_only = true;
    db = open_another();
    assert_status(sql_exec(db, "INSERT INTO t (id) VALUES (1)", SQL_NO_ARGS, &err), DENIED);
    assert_ok(sql_begin(db, SQL_READ, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 0);
    assert_ok(sql_commit(db, &err));
}

static void tables_and_columns_are_listed(void **state) {
    (void)state;
    assert_exec(db, "CREATE TABLE \"A b\" (z INT, \"Y\" INT)");
    text_list names = {0};
    assert_ok(sql_list_tables(&names, &memory, db, &err));
    assert_int_equal(names.count, 2);
    assert_string_equal(names.items[0], "A b");
    assert_ok(sql_list_columns(&names, &memory, db, "A b", &err));
    assert_int_equal(names.count, 2);
    assert_string_equal(names.items[1], "Y");
    assert_ok(sql_list_columns(&names, &memory, db, "missing", &err));
    assert_int_equal(names.count, 0);
}

static void a_missing_schema_is_not_found(void **state) {
    (void)state;
    arena_free(&connection);
    config.schema = "missing";
    assert_status(sql_open(&db, &memory, &config, &err), NOT_FOUND);
    assert_mentions("missing");
}

static void slices_cover_the_table(void **state) {
    (void)state;
    /* Enough rows for more than one slice. */
    static const int counts[] = {
        [SQL_DUCKDB] = 510000, [SQL_SQLITE] = 9000, [SQL_POSTGRES] = 12000};
    const int64_t count = counts[config.dialect];
    int64_t deleted = NONE;
    assert_exec(db, config.dialect == SQL_POSTGRES
                        ? "CREATE TABLE big (id BIGINT, pad TEXT DEFAULT repeat('x', 1800))"
                        : "CREATE TABLE big (id BIGINT)");
    const char *condition = "NOT EXISTS (SELECT 1 FROM t WHERE t.id = big.id) OR id = 0";
    assert_ok(sql_delete_in_slices(&deleted, db, "big", condition, &err));
    assert_int_equal(deleted, 0);
    fill("big", count, 1);
    fill("t", count / 30, 30);
    assert_ok(sql_delete_in_slices(&deleted, db, "big", condition, &err));
    assert_int_equal(deleted, count - count / 30 + 1);
    assert_int_equal(int_of(db, "SELECT count(*) FROM big WHERE id % 30 = 0"), count / 30 - 1);
}

static void one_maintainer_holds_the_lock(void **state) {
    (void)state;
    arena_free(&connection);
    sql *second = NULL;
    assert_ok(sql_open_locked(&db, &connection, &config, &err));
    assert_status(sql_open_locked(&second, &memory, &config, &err), LOCKED);
    assert_status(sql_open_locked(&second, &memory, &config, &err), LOCKED);
    arena_free(&connection);
    assert_int_not_equal(access(in_folder("main.db.dredge-lock"), F_OK), 0);
    assert_ok(sql_open_locked(&second, &memory, &config, &err));
}

static void a_missing_file_is_not_made(void **state) {
    (void)state;
    config.target = in_folder("missing.db");
    config.create = false;
    assert_status(sql_open_locked(&db, &memory, &config, &err), NOT_FOUND);
    assert_int_not_equal(access(config.target, F_OK), 0);
    assert_int_not_equal(access(in_folder("missing.db.dredge-lock"), F_OK), 0);
}

static void another_kind_of_file_is_refused(void **state) {
    (void)state;
    arena_free(&connection);
    config.dialect = config.dialect == SQL_DUCKDB ? SQL_SQLITE : SQL_DUCKDB;
    const status result = sql_open(&db, &memory, &config, &err);
    config.dialect = config.dialect == SQL_DUCKDB ? SQL_SQLITE : SQL_DUCKDB;
    assert_status(result, INVALID);
    assert_mentions("sqlite:");
    config.target = in_folder("table.csv");
    FILE *file = fopen(config.target, "w");
    fputs("id,name\n1,a name that is long enough\n", file);
    fclose(file);
    assert_status(sql_open(&db, &memory, &config, &err), INVALID);
    assert_mentions("table.csv is not a");
}

static void a_writer_gives_way(void **state) {
    (void)state;
    sql *other = open_another();
    const char *insert = "INSERT INTO t (id) VALUES (1)";
    assert_ok(sql_begin(other, SQL_WRITE, &err));
    assert_exec(other, insert);
    const status began = sql_begin(db, SQL_WRITE, &err);
    assert_status(began == OK ? sql_exec(db, insert, SQL_NO_ARGS, &err) : began, CONFLICT);
    sql_rollback(db);
    assert_ok(sql_commit(other, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 1);
}

static void a_reader_sees_one_state(void **state) {
    (void)state;
    sql *other = open_another(); /* now, as it would wait for readers if it found WAL mode */
    if (config.dialect == SQL_SQLITE)
        assert_exec(db, "PRAGMA journal_mode = WAL");
    assert_ok(sql_begin(db, SQL_READ, &err));
    assert_exec(other, "INSERT INTO t (id) VALUES (1)");
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 0);
    assert_ok(sql_commit(db, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 1);
}

static void a_lost_commit_is_in_doubt_and_recovery_takes_the_lock(void **state) {
    (void)state;
    assert_ok(sql_open_locked(&db, &connection, &config, &err));
    const sql_value process = sql_int(int_of(db, "SELECT pg_backend_pid()"));
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    fill("t", 1, 1);
    sql *other = open_another();
    assert_ok(
        sql_exec(other, "SELECT pg_terminate_backend(?::int, 10000)", SQL_ARGS(process), &err));
    assert_status(sql_commit(db, &err), IN_DOUBT);
    assert_ok(sql_recover(db, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 0);
    assert_status(sql_open_locked(&other, &memory, &config, &err), LOCKED);
}

static void nothing_is_written_once_the_lock_is_lost(void **state) {
    (void)state;
    assert_ok(sql_open_locked(&db, &connection, &config, &err));
    sql *other = open_another();
    assert_exec(other, "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks"
                       " WHERE locktype = 'advisory' AND database ="
                       " (SELECT oid FROM pg_database WHERE datname = current_database())");
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    fill("t", 1, 1);
    assert_status(sql_commit(db, &err), FAILED);
    assert_mentions("lock");
    assert_status(sql_exec(db, "INSERT INTO t (id) VALUES (1)", SQL_NO_ARGS, &err), FAILED);
    assert_ok(sql_recover(db, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 0);
    assert_status(sql_open_locked(&other, &memory, &config, &err), LOCKED);
}

static void a_session_outlives_the_idle_timeouts(void **state) {
    (void)state;
    const char *usual = config.target;
    config.target = arena_printf(&memory,
                                 "%s options='-c idle_session_timeout=300"
                                 " -c idle_in_transaction_session_timeout=300'",
                                 usual);
    assert_ok(sql_open_locked(&db, &connection, &config, &err));
    config.target = usual;
    const int64_t process = int_of(db, "SELECT pg_backend_pid()");
    sql *other = open_another();
    const char *alive =
        arena_printf(&memory, "SELECT count(*) FROM pg_stat_activity WHERE pid = %d", (int)process);
    while (int_of(other, alive) > 0)
        assert_exec(other, "SELECT pg_sleep(0.4)");
    fill("t", 1, 1);
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 1);
    assert_status(sql_open_locked(&other, &memory, &config, &err), LOCKED);
}

static void errors_hide_the_password(void **state) {
    (void)state;
    const char *targets[] = {
        "password=a secret",
        "postgresql://me:secret%zz@127.0.0.1/x",
        "me:secret@127.0.0.1/x",
        "postgresql://127.0.0.1:secret/x@127.0.0.1/x",
        arena_printf(&memory, "%s port= password=secret", config.target),
        arena_printf(&memory, "%s dbname=missing password=secret", config.target)};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        config.target = targets[i];
        assert_int_not_equal(sql_open(&db, &memory, &config, &err), OK);
        assert_hides("secret");
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, close_folder)

static int run_contract(sql_dialect dialect, const char *name) {
    const struct CMUnitTest always[] = {
        TEST(values_survive_binding_and_bulk),
        TEST(text_converts_to_the_type_of_its_column),
        TEST(quoted_marks_are_not_placeholders),
        TEST(bad_statements_fail_without_quoting_themselves),
        TEST(long_results_and_statements_work),
        TEST(a_failed_transaction_cannot_commit),
        TEST(a_bulk_goes_in_whole_or_not_at_all),
        TEST(read_only_is_enforced),
        TEST(tables_and_columns_are_listed),
        TEST(a_missing_schema_is_not_found),
        TEST(slices_cover_the_table),
        TEST(one_maintainer_holds_the_lock),
    };
    const struct CMUnitTest files[] = {TEST(a_missing_file_is_not_made),
                                       TEST(another_kind_of_file_is_refused)};
    const struct CMUnitTest shared[] = {TEST(a_writer_gives_way), TEST(a_reader_sees_one_state)};
    const struct CMUnitTest server[] = {TEST(a_lost_commit_is_in_doubt_and_recovery_takes_the_lock),
                                        TEST(nothing_is_written_once_the_lock_is_lost),
                                        TEST(a_session_outlives_the_idle_timeouts),
                                        TEST(errors_hide_the_password)};
    print_message("%s\n", name);
    config.dialect = dialect;
    int failures = cmocka_run_group_tests(always, NULL, NULL);
    if (dialect != SQL_DUCKDB)
        failures += cmocka_run_group_tests(shared, NULL, NULL);
    if (dialect == SQL_POSTGRES)
        return failures + cmocka_run_group_tests(server, NULL, NULL);
    return failures + cmocka_run_group_tests(files, NULL, NULL);
}

int main(int argc, char **argv) {
    if (argc == 1)
        return run_contract(SQL_DUCKDB, "DuckDB") + run_contract(SQL_SQLITE, "SQLite");
    if (strcmp(argv[1], "postgres") == 0 && getenv("DREDGE_TEST_POSTGRES"))
        return run_contract(SQL_POSTGRES, "PostgreSQL");
    fputs("usage: test_sql, or DREDGE_TEST_POSTGRES='host=... dbname=...' test_sql postgres\n",
          stderr);
    return 2;
}
