/* What people type, and what they are shown. */
#include "checks.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

typedef struct example {
    const char *text;
    int64_t value;
} example;

static void check_parser(status (*parse)(int64_t *, const char *, error *), const example *good,
                         const char *const *bad) {
    int64_t value = -1;
    error err;
    for (; good->text; good++) {
        assert_ok(parse(&value, good->text, &err), err);
        assert_int_equal(value, good->value);
    }
    for (; *bad; bad++) {
        assert_int_equal(parse(&value, *bad, &err), INVALID);
        assert_contains(err.message, *bad);
    }
}

static void durations_need_a_unit_and_no_sign(void **state) {
    (void)state;
    const example good[] = {{"0s", 0},
                            {" 7 DAYS\r\n", 7 * DAY_US},
                            {"1.5h", 90 * MINUTE_US},
                            {"1d12h", 36 * HOUR_US},
                            {"1 day 02:00:00", 26 * HOUR_US},
                            {"00:30", 30 * MINUTE_US},
                            {"@ 2 weeks", 14 * DAY_US},
                            {"1 month", 30 * DAY_US},
                            {"4 years", 1461 * DAY_US},
                            {NULL, 0}};
    const char *const bad[] = {"",     "7",      "0",       "7 days ago", "-1d",    "1d -2h",
                               "soon", "7 dayz", "1 day 5", "1e30 days",  "0x10 s", "inf s",
                               "1:60", "1:",     "1,5h",    "1:2:3:4",    NULL};
    check_parser(parse_duration, good, bad);
}

static void sizes_are_read_as_duckdb_reads_them(void **state) {
    (void)state;
    const example good[] = {{"256MB", 256000000}, {"256 mib ", 268435456}, {"0.1GB", 100000000},
                            {"1234", 1234},       {"1e3kb", 1000000},      {NULL, 0}};
    const char *const bad[] = {"", "MB", "-1MB", "1 XB", "1MB 2", "1e30TB", "nan", NULL};
    check_parser(parse_size, good, bad);
}

static void counts_switches_and_fractions_are_strict(void **state) {
    (void)state;
    check_parser(parse_count, (example[]){{" 12 ", 12}, {NULL, 0}},
                 (const char *[]){"", "-1", "1.5", "99999999999999999999", NULL});
    error err;
    bool on = false;
    assert_true(parse_switch(&on, "\xEF\xBB\xBFYes ", &err) == OK && on);
    assert_true(parse_switch(&on, "OFF", &err) == OK && !on);
    assert_int_equal(parse_switch(&on, "ture", &err), INVALID);
    assert_int_equal(parse_switch(&on, "", &err), INVALID);
    double share = 0;
    assert_true(parse_fraction(&share, ".3", &err) == OK && share == 0.3);
    assert_int_equal(parse_fraction(&share, "95", &err), INVALID);
    assert_int_equal(parse_fraction(&share, "nan", &err), INVALID);
}

static void figures_are_short(void **state) {
    arena *a = *state;
    assert_string_equal(format_size(a, 1023), "1023 B");
    assert_string_equal(format_size(a, 1536), "1.5 KiB");
    assert_string_equal(format_size(a, 1048575), "1.0 MiB");
    assert_string_equal(format_size(a, -(INT64_C(512) << 20)), "-512 MiB");
    assert_string_equal(format_count(a, -123456), "-123,456");
    assert_string_equal(format_count(a, 1000), "1,000");
    assert_string_equal(format_duration(a, 7 * DAY_US), "7 days");
    assert_string_equal(format_duration(a, 36 * HOUR_US), "1 day 12 hours");
    assert_string_equal(format_duration(a, 1200 * MILLISECOND_US), "1.2 s");
}

static const char *suggested(const char *typed) {
    suggestion s = {.typed = typed};
    suggestion_offer(&s, "merge");
    suggestion_offer(&s, "orphans");
    return s.best ? s.best : "";
}

static void only_a_close_name_is_suggested(void **state) {
    (void)state;
    assert_string_equal(suggested("MEGRE"), "merge");
    assert_string_equal(suggested("orp"), "orphans");
    assert_string_equal(suggested("vacuum"), "");
}

static void any_bytes_can_be_shown(void **state) {
    arena *a = *state;
    assert_string_equal(utf8_printable(a, "ä\033[2J\n\xC2\x9B"), "ä\\x1b[2J\\x0a\\xc2\\x9b");
    assert_string_equal(utf8_repair(a, "€\xC0\x80 \xED\xA0\x80 \xE2"), "€�� ��� �");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(durations_need_a_unit_and_no_sign),        TEST(sizes_are_read_as_duckdb_reads_them),
        TEST(counts_switches_and_fractions_are_strict), TEST(figures_are_short),
        TEST(only_a_close_name_is_suggested),           TEST(any_bytes_can_be_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
