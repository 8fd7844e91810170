/* What a user's expression may be, and what it says of single columns, in both DuckDBs. */
#include "checks.h"

#include "base/buffer.h"
#include "sql/duckdb/expression.h"
#include "sql/duckdb/extras.h"

static const char *const releases[] = {SQL_DUCKDB_OLDER, SQL_DUCKDB_NEWER};
static typed_name names[] = {{"id", "BIGINT"},      {"email", "VARCHAR"},
                             {"ts", "TIMESTAMPTZ"}, {"tags", "VARCHAR[]"},
                             {"doc", "JSON"},       {"home", "STRUCT(city VARCHAR)"}};
static const row_type row = {names, COUNT_OF(names), COUNT_OF(names)};

static sql *open_sandbox(arena *a, const char *release) {
    sql *db;
    error err;
    arena_free(a);
    sql_duckdb_choose(release);
    assert_ok(sql_open_sandbox(&db, a, NULL, &err), err);
    return db;
}

static void bad_expressions_are_refused_without_being_repeated(void **state) {
    static const char *const cases[][2] = {
        {"", "not one expression"},
        {"email = 'private", "not one expression"},
        {"id = 7; DROP TABLE private", "not one expression"},
        {"id = 7;", "not one expression"},
        {"id = 7) OR (private", "not one expression"},
        {"id = 7, private", "not one expression"},
        {"id = 7 FROM private", "not one expression"},
        {"id IN (FROM 'private.csv')", "subquery"},
        {"id = ?", "parameter"},
        {"COLUMNS(*) IS NULL", "star"},
        {"row_number() OVER () = 1", "window"},
        {"email = \"private\"", "single quotes"},
        {"emial = 'private'", "did you mean email?"},
        {"user <> 'private'", "lacks"},
        {"random() < 0.5", "random"},
        {"email = current_setting('private')", "more than the row"},
        {"json_serialize_plan('FROM private') IS NULL", "more than the row"},
        {"max(id) = 7", "aggregate"},
        {"unnest(tags) = 'private'", "does not fit"},
        {"private(id)", "does not fit"},
        {"read_text('private') IS NULL", "does not fit"},
        {"home.private = 1", "does not fit"},
        {"id = 'private'", "each value"},
    };
    for (size_t r = 0; r < COUNT_OF(releases); r++) {
        sql *db = open_sandbox(*state, releases[r]);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            expression e;
            error err = {0};
            const status result = expression_check(&e, *state, db, cases[i][0], &row, &err);
            assert_contains(result == INVALID ? err.message : cases[i][0], cases[i][1]);
            assert_null(strstr(err.message, "private"));
        }
    }
}

static void the_sandbox_opens_no_file(void **state) {
    sql *db = open_sandbox(*state, SQL_DUCKDB_OLDER);
    error err;
    assert_int_not_equal(sql_exec(db, "FROM read_text('" __FILE__ "')", SQL_NO_ARGS, &err), OK);
    assert_contains(err.message, "disabled");
}

static void describe(buffer *out, const predicate *p) {
    static const char *const kinds[] = {"?",       "and", "or", "null", "set", "in",
                                        "between", "<>",  "<",  "<=",   ">",   ">="};
    buffer_printf(out, "%s(", kinds[p->kind]);
    for (size_t i = 0; i < p->parts.count; i++)
        describe(out, &p->parts.items[i]);
    if (p->kind != PREDICATE_UNKNOWN && !p->parts.count)
        buffer_printf(out, "%s%s %zu", p->function ? p->function : "", names[p->input].name,
                      p->operands.count);
    buffer_add(out, ")");
}

static void predicates_say_only_what_is_certain(void **state) {
    static const char *const cases[][2] = {
        {"ID = 7 -- why", "in(id 1)"},
        {"-7.5 < id", ">(id 1)"},
        {"NOT (id < 7 OR email IS NULL)", "and(>=(id 1)set(email 0))"},
        {"email IN ('a''b', 'c') AND id NOT IN (1, 2)", "and(in(email 2)?())"},
        {"ts BETWEEN DATE '2020-01-01' AND current_date", "between(ts 2)"},
        {"ts > now() - INTERVAL 7 DAY", ">(ts 1)"},
        {"year(ts) = 2024 OR ts::DATE <> '2020-01-01'", "or(in(yearts 1)<>(datets 1))"},
        {"email = 'a' COLLATE nocase", "?()"},
        {"email.lower() = 'a' OR email = email.upper()", "or(?()?())"},
        {"id = id + 1", "?()"},
        {"7 IN (id, 3)", "?()"},
        {"home.city = 'a' AND (doc -> 'a') IS NULL", "and(?()?())"},
        {"len(list_filter(tags, lambda t: t = email)) > 0", "?()"},
    };
    for (size_t r = 0; r < COUNT_OF(releases); r++) {
        sql *db = open_sandbox(*state, releases[r]);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            expression e;
            predicate p;
            error err;
            assert_ok(expression_check(&e, *state, db, cases[i][0], &row, &err), err);
            assert_string_equal(e.type, "BOOLEAN");
            assert_int_equal(e.reads_clock,
                             strstr(cases[i][0], "now") || strstr(cases[i][0], "current"));
            assert_ok(expression_predicate(&p, *state, db, &e, &err), err);
            buffer text = {.arena = *state};
            describe(&text, &p);
            assert_string_equal(text.data, cases[i][1]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(bad_expressions_are_refused_without_being_repeated),
        TEST(the_sandbox_opens_no_file),
        TEST(predicates_say_only_what_is_certain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
