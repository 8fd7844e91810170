/* The pure parts of `status`: tokens, patterns and advice. */
#include "base/clock.h"
#include "inspect/advice.h"

#include <setjmp.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static void tokens_inside_names_are_not_read(void **state) {
    (void)state;
    const char *changes = "created_table:\"main\".\"a,dropped_table:9,\"\"b\",dropped_table:,"
                          "dropped_table:3,merge_adjacent:4,inlined_delete:12";
    write_kind kind;
    int64_t table;
    assert_true(change_next(&kind, &table, &changes) && kind == WRITE_DROP && table == 3);
    assert_true(change_next(&kind, &table, &changes) && kind == WRITE_DELETE && table == 12);
    assert_false(change_next(&kind, &table, &changes));
}

static event_series every(int64_t gap_us, int64_t count) {
    event_series s = {0};
    for (int64_t i = 0; i < 2 * count; i++)
        series_add(&s, i / 2, i / 2 * gap_us);
    return s;
}

static void each_pattern_is_recognised(void **state) {
    (void)state;
    const struct {
        ingest_pattern wanted;
        table_activity activity;
    } cases[] = {
        {INGEST_UNKNOWN, {.commits = every(SECOND_US, 2)}},
        {INGEST_STREAMING, {.commits = every(MINUTE_US, 10)}},
        {INGEST_BATCH, {.commits = every(HOUR_US, 10)}},
        {INGEST_BATCH, {.commits = every(MINUTE_US, 10), .written_bytes = 1 << 30}},
        {INGEST_UPDATE_HEAVY,
         {.commits = every(HOUR_US, 10), .by_kind[WRITE_DELETE] = every(HOUR_US, 2)}},
        {INGEST_REBUILT, {.by_kind[WRITE_DROP] = every(DAY_US, 2)}},
        {INGEST_REBUILT,
         {.by_kind[WRITE_DELETE] = every(DAY_US, 3), .ended_rows = 290, .live_rows = 100}},
    };
    arena a = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const ingest_verdict verdict = pattern_recognise(&a, &cases[i].activity);
        assert_int_equal(verdict.pattern, cases[i].wanted);
        assert_true(pattern_stored_copies(&verdict, 14 * DAY_US) ==
                    (cases[i].wanted == INGEST_REBUILT ? 14 : 0));
    }
    arena_free(&a);
}

static void a_daily_run_keeps_away_from_the_writers(void **state) {
    (void)state;
    arena a = {0};
    lake_status s = {.label = "a${B}\"\n\xe2\x80\xa8\xff"};
    const int64_t by_hour[HOURS_A_DAY] = {[2] = 30};
    advise(&s, &a, &(advice_basis){.commits_by_hour = by_hour});
    assert_int_equal(s.advice.count, 1);
    assert_string_equal(s.advice.items[0].value, "0 14 * * *");
    assert_non_null(strstr(s.advice_yaml, "catalog: \"a$${B}\\\"\\n\\L\xef\xbf\xbd\"\n"));
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_inside_names_are_not_read),
        cmocka_unit_test(each_pattern_is_recognised),
        cmocka_unit_test(a_daily_run_keeps_away_from_the_writers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
