/* A temporary folder for each test of sql/, and assertions on statements. */
#ifndef DREDGE_TEST_SQL_FIXTURE_H
#define DREDGE_TEST_SQL_FIXTURE_H

#include "base/scratch.h"
#include "sql/sql.h"

#include <setjmp.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static arena memory;
static error err;
static const char *folder;

#define assert_status(call, expected) check_status((call), (expected), __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, OK)
#define assert_exec(db, statement) assert_ok(sql_exec((db), (statement), SQL_NO_ARGS, &err))
#define assert_mentions(words) assert_non_null(strstr(err.message, (words)))
#define assert_hides(words) assert_null(strstr(err.message, (words)))

static inline void check_status(status found, status expected, const char *file, int line) {
    if (found != expected && found != OK)
        print_error("%s\n", err.message);
    _assert_int_equal(found, expected, file, line);
}

static inline int open_folder(void **state) {
    (void)state;
    scratch *s = NULL;
    assert_ok(scratch_open(&s, &memory, &err));
    folder = scratch_folder(s);
    return 0;
}

static inline int close_folder(void **state) {
    (void)state;
    arena_free(&memory);
    return 0;
}

static inline const char *in_folder(const char *name) {
    return arena_printf(&memory, "%s%s", folder, name);
}

static inline sql_rows *first_row(sql *db, const char *query) {
    sql_rows *rows = NULL;
    assert_ok(sql_query(&rows, &memory, db, query, SQL_NO_ARGS, &err));
    assert_true(rows_next(rows));
    return rows;
}

static inline int64_t int_of(sql *db, const char *query) {
    int64_t number = 0;
    assert_ok(sql_query_int(&number, db, query, SQL_NO_ARGS, &err));
    return number;
}

#endif
