/* What only the DuckDB driver does: its types, its functions, its files and its way of stopping. */
#include "test_sql_fixture.h"

#include "base/stop.h"
#include "sql/duckdb/extras.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static sql *open_in_memory(void) {
    const sql_config config = {
        .dialect = SQL_DUCKDB, .memory_bytes = 64 << 20, .temp_folder = folder};
    sql *db = NULL;
    assert_ok(sql_open(&db, &memory, &config, &err));
    return db;
}

static void buckets_equal_those_of_ducklake(void **state) {
    (void)state;
    /* From the DuckLake extension of DuckDB 1.5.5: (murmur3_32(value) & 2147483647) % 1000003. */
    static const struct {
        const char *value;
        int64_t bucket;
    } cases[] = {
        {"true", 987380},
        {"false", 666669},
        {"(-5)::TINYINT", 803308},
        {"(-300)::SMALLINT", 650028},
        {"34", 233328},
        {"-34", 870710},
        {"9223372036854775807", 977479},
        {"200::UTINYINT", 817639},
        {"34::USMALLINT", 920100},
        {"34::UINTEGER", 920100},
        {"34::UBIGINT", 920100},
        {"(-34)::HUGEINT", 202941},
        {"34::UHUGEINT", 920100},
        {"1.1::FLOAT", 72828},
        {"'-0.0'::DOUBLE", 666669},
        {"'nan'::DOUBLE", 783953},
        {"-1e300", 234324},
        {"(-14.2)::DECIMAL(4,2)", 973928},
        {"14.2::DECIMAL(9,2)", 51890},
        {"14.2::DECIMAL(18,3)", 469558},
        {"14.2::DECIMAL(38,4)", 600083},
        {"DATE '1917-11-16'", 277133},
        {"TIME '22:31:08'", 716207},
        {"'22:31:08.123456789'::TIME_NS", 311814},
        {"TIMETZ '22:31:08+02'", 553518},
        {"TIMESTAMP '2017-11-16 22:31:08.5'", 596443},
        {"'2017-11-16 22:31:08'::TIMESTAMP_S", 215667},
        {"'2017-11-16 22:31:08'::TIMESTAMP_MS", 696585},
        {"'2017-11-16 22:31:08'::TIMESTAMP_NS", 729352},
        {"TIMESTAMPTZ '2017-11-16 14:31:08-08'", 538910},
        {"INTERVAL '1 day 2 seconds'", 913190},
        {"'f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID", 411843},
        {"''", 0},
        {"'a'", 81823},
        {"'iceberg'", 996462},
        {"'longer than twelve ' || chr(233)", 535013},
        {"'[1]'::JSON", 428927},
        {"from_hex('00ff0203fe')", 77767},
        {"'POINT(1 2)'::GEOMETRY", 819864},
        {"42::VARIANT", 439130},
        {"'a'::VARIANT", 81823},
        {"[1, NULL]", 294241},
        {"['a b', 'c,d', '']", 332705},
        {"{'a': 'x', 't': TIMESTAMPTZ '2020-01-01'}", 227968},
        {"MAP {'k': 1.5}", 953998},
        {"NULL", NONE},
        {"NULL::VARCHAR", NONE},
    };
    sql *db = open_in_memory();
    const char *bucket = NULL;
    assert_ok(sql_duckdb_bucket(&bucket, &memory, db, "v", 1000003, &err));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *query = arena_printf(&memory, "SELECT %s FROM (VALUES (%s), (NULL)) t(v)",
                                         bucket, cases[i].value);
        if (int_of(db, query) != cases[i].bucket)
            fail_msg("wrong bucket for %s", cases[i].value);
    }
    assert_status(sql_duckdb_bucket(&bucket, &memory, db, "v", 0, &err), CORRUPT);
}

static void values_become_text(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"true", "true"},
        {"(-128)::TINYINT", "-128"},
        {"18446744073709551615::UBIGINT", "18446744073709551615"},
        {"'-170141183460469231731687303715884105728'::HUGEINT",
         "-170141183460469231731687303715884105728"},
        {"~0::UHUGEINT", "340282366920938463463374607431768211455"},
        {"0.1::FLOAT", "0.1"},
        {"0.1::DOUBLE + 0.2", "0.30000000000000004"},
        {"(-0.05)::DECIMAL(4,3)", "-0.050"},
        {"12.5::DECIMAL(38,20)", "12.50000000000000000000"},
        {"'b'::ENUM('a', 'b')", "b"},
        {"'00112233-4455-6677-8899-aabbccddeeff'::UUID", "00112233-4455-6677-8899-aabbccddeeff"},
        {"TIMESTAMP '1969-12-31 23:59:59.5'", "1969-12-31 23:59:59.500000"},
        {"TIMESTAMPTZ '2026-01-31 12:00:00'", "2026-01-31 12:00:00+00"},
        {"(TIMESTAMPTZ '2026-01-31 12:00:00+01')::VARCHAR", "2026-01-31 11:00:00+00"},
        {"[[1, NULL], [], NULL]", "[[1,null],[],null]"},
        {"{'a': 1.5::DOUBLE, 'b': 'inf'::DOUBLE, 'c': false}",
         "{\"a\":1.5,\"b\":\"inf\",\"c\":false}"},
        {"MAP {'\"k\"': MAP {7: chr(0) || '\\'}}", "{\"\\\"k\\\"\":{\"7\":\"\\u0000\\\\\"}}"},
    };
    sql *db = open_in_memory();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const sql_rows *rows = first_row(db, arena_printf(&memory, "SELECT %s", cases[i][0]));
        assert_string_equal(rows_text(rows, 0), cases[i][1]);
    }
    assert_null(rows_text(first_row(db, "SELECT NULL::INT[]"), 0));
    int64_t number = 0;
    assert_status(sql_query_int(&number, db, "SELECT INTERVAL 1 DAY", SQL_NO_ARGS, &err),
                  UNSUPPORTED);
    assert_mentions("cast");
}

static void copy_returns_its_statistics(void **state) {
    (void)state;
    const char *copy =
        arena_printf(&memory, "COPY (SELECT chr(1) AS c FROM range(3)) TO %s (RETURN_STATS)",
                     sql_quote_text(&memory, in_folder("out.parquet")));
    const sql_rows *rows = first_row(open_in_memory(), copy);
    assert_int_equal(rows_int(rows, 1), 3);
    assert_non_null(strstr(rows_text(rows, 4), "\"min\":\"\\u0001\""));
}

static void a_late_error_is_not_a_short_result(void **state) {
    (void)state;
    const char *query =
        "SELECT CASE WHEN i < 900000 THEN i ELSE error('late') END FROM range(1000000) t(i)";
    sql_rows *rows = NULL;
    assert_status(sql_query(&rows, &memory, open_in_memory(), query, SQL_NO_ARGS, &err), FAILED);
    assert_mentions("late");
}

static void text_that_is_not_utf8_is_refused(void **state) {
    (void)state;
    sql *db = open_in_memory();
    assert_exec(db, "CREATE TEMP TABLE t (name VARCHAR)");
    const sql_args row = SQL_ARGS(sql_text("caf\xe9"));
    assert_status(sql_exec(db, "INSERT INTO t VALUES (?)", row, &err), UNSUPPORTED);
    sql_bulk *bulk = sql_bulk_open(&memory, db, "t", "name");
    assert_ok(sql_bulk_add(bulk, row, &err));
    assert_status(sql_bulk_finish(bulk, &err), UNSUPPORTED);
    assert_ok(sql_bulk_add(bulk, SQL_ARGS(sql_text("fine")), &err));
    assert_ok(sql_bulk_finish(bulk, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 1);
}

static void keep_multiples(void *context, const int64_t *files, const int64_t *positions,
                           size_t count, bool *keep) {
    for (size_t i = 0; i < count; i++)
        keep[i] = files[i] == 7 && positions[i] % *(const int *)context == 0;
}

static void the_filter_can_be_replaced(void **state) {
    (void)state;
    sql *db = open_in_memory();
    int divisors[] = {2, 5};
    for (size_t i = 0; i < COUNT_OF(divisors); i++) {
        assert_ok(sql_duckdb_set_filter(db, keep_multiples, &divisors[i], &err));
        assert_int_equal(
            int_of(db, "SELECT count(*) FROM range(10000) t(i) WHERE dredge_keep(7, i)"),
            10000 / divisors[i]);
    }
    assert_status(sql_exec(db, "SELECT dredge_keep(7, NULL)", SQL_NO_ARGS, &err), FAILED);
}

static void a_bad_extension_is_named(void **state) {
    (void)state;
    sql *db = open_in_memory();
    assert_ok(sql_duckdb_load(db, "parquet", &err));
    close(creat(in_folder("broken.duckdb_extension"), 0600));
    setenv("DREDGE_EXTENSION_DIR", folder, 1);
    assert_status(sql_duckdb_load(db, "broken", &err), FAILED);
    assert_mentions("broken.duckdb_extension");
}

static sql_config make_lake_file(void) {
    sql_config config = {
        .dialect = SQL_DUCKDB, .target = in_folder("lake.ducklake"), .create = true};
    arena a = {0};
    sql *db = NULL;
    assert_ok(sql_open(&db, &a, &config, &err));
    assert_exec(db, "CREATE SCHEMA lake");
    assert_exec(db, "CREATE TABLE lake.t AS SELECT 1::BIGINT AS id");
    arena_free(&a);
    config.schema = "Lake";
    return config;
}

static int64_t hash_of_files(void) {
    return int_of(open_in_memory(),
                  arena_printf(&memory, "SELECT bit_xor(hash(content)) >> 1 FROM read_blob(%s)",
                               sql_quote_text(&memory, in_folder("lake.*"))));
}

static void a_held_file_conflicts_and_reading_leaves_its_log_alone(void **state) {
    (void)state;
    const sql_config config = make_lake_file();
    assert_int_not_equal(access(in_folder("lake.ducklake.wal"), F_OK), 0);
    arena a = {0};
    sql *db = NULL;
    const pid_t holder = fork();
    if (holder == 0) {
        if (sql_open_locked(&db, &a, &config, &err) == OK &&
            sql_exec(db, "INSERT INTO t VALUES (2)", SQL_NO_ARGS, &err) == OK)
            raise(SIGSTOP);
        _exit(1);
    }
    int outcome = 0;
    waitpid(holder, &outcome, WUNTRACED);
    assert_true(WIFSTOPPED(outcome));
    const status opened = sql_open(&db, &a, &config, &err);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    assert_status(opened, CONFLICT);
    assert_mentions("another process");

    assert_int_equal(access(in_folder("lake.ducklake.wal"), F_OK), 0);
    assert_ok(sql_open_locked(&db, &a, &config, &err));
    arena_free(&a);
    assert_int_equal(access(in_folder("lake.ducklake.wal"), F_OK), 0);
    const int64_t before = hash_of_files();
    assert_ok(sql_open(&db, &a, &config, &err));
    assert_int_equal(int_of(db, "SELECT sum(id) FROM t"), 3);
    arena_free(&a);
    assert_int_equal(hash_of_files(), before);
}

static void a_commit_without_room_changes_nothing(void **state) {
    (void)state;
    const sql_config config = make_lake_file();
    sql *db = NULL;
    assert_ok(sql_open(&db, &memory, &config, &err));
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    assert_exec(db, "INSERT INTO t FROM range(50000)");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});
    const status committed = sql_commit(db, &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_status(committed, NO_SPACE);
    assert_ok(sql_recover(db, &err));
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 1);
}

static void keep_and_stop(void *context, const int64_t *files, const int64_t *positions,
                          size_t count, bool *keep) {
    keep_multiples(context, files, positions, count, keep);
    stop_request();
}

/* Runs last, since a stop cannot be taken back. */
static void a_stop_ends_work_but_spares_the_catalog(void **state) {
    (void)state;
    const sql_config config = make_lake_file();
    sql *db = open_in_memory();
    int divisor = 1;
    assert_ok(sql_duckdb_set_filter(db, keep_and_stop, &divisor, &err));
    const char *endless = "SELECT count(*) FROM range(1000000000000) t(i) WHERE dredge_keep(7, i)";
    assert_status(sql_exec(db, endless, SQL_NO_ARGS, &err), INTERRUPTED);
    assert_ok(sql_open(&db, &memory, &config, &err));
    assert_ok(sql_begin(db, SQL_WRITE, &err));
    assert_exec(db, "INSERT INTO t VALUES (2)");
    assert_ok(sql_commit(db, &err));
    int64_t deleted = 0;
    assert_status(sql_delete_in_slices(&deleted, db, "t", "true", &err), INTERRUPTED);
    assert_int_equal(int_of(db, "SELECT count(*) FROM t"), 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_folder, close_folder)

int main(void) {
    setenv("TZ", "Asia/Kolkata", 1);
    const struct CMUnitTest tests[] = {
        TEST(buckets_equal_those_of_ducklake),
        TEST(values_become_text),
        TEST(copy_returns_its_statistics),
        TEST(a_late_error_is_not_a_short_result),
        TEST(text_that_is_not_utf8_is_refused),
        TEST(the_filter_can_be_replaced),
        TEST(a_bad_extension_is_named),
        TEST(a_held_file_conflicts_and_reading_leaves_its_log_alone),
        TEST(a_commit_without_room_changes_nothing),
        TEST(a_stop_ends_work_but_spares_the_catalog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
