/* Schedules and time zones. libc, with TZ set, is the independent judge of the zones. */
#include "checks.h"

#include "base/clock.h"
#include "base/scratch.h"
#include "jobs/spec/cron.h"

#include <stdlib.h>
#include <time.h>

static error err;

static int64_t at(const char *text) {
    int64_t time_us = 0;
    assert_true(time_parse(&time_us, text));
    return time_us;
}

static const time_zone *zone_named(arena *a, const char *name) {
    const time_zone *zone = NULL;
    assert_ok(time_zone_open(&zone, a, name, &err), err);
    return zone;
}

static const cron *parsed(arena *a, const char *text) {
    const cron *c = NULL;
    assert_ok(cron_parse(&c, a, text, &err), err);
    return c;
}

static void due_times(void **state) {
    static const struct {
        const char *schedule, *zone, *times[5]; /* each is the next after the one before */
    } cases[] = {
        {" 0  7\t* * *\r\n", "utc", {"2026-01-01 06:59:59.999999", "2026-01-01 07:00"}},
        {"10-30/20 , 55 1 * * *",
         "UTC",
         {"2026-01-01", "2026-01-01 01:10", "2026-01-01 01:30", "2026-01-01 01:55"}},
        {"50/5 0 * * *", "UTC", {"2026-01-01", "2026-01-01 00:50", "2026-01-01 00:55"}},
        {"0 0 * Feb,MARCH SAT-sun", "UTC", {"2026-01-01", "2026-02-01", "2026-02-07"}},
        {"0 0 * * 7", "UTC", {"2026-01-01", "2026-01-04", "2026-01-11"}},
        {"0 0 13 * fri", "UTC", {"2026-01-03", "2026-01-09", "2026-01-13", "2026-01-16"}},
        {"0 0 */2 * fri", "UTC", {"2026-01-01", "2026-01-09", "2026-01-23"}},
        {"0 0 29 2 *", "UTC", {"2092-03-01", "2096-02-29", "2104-02-29"}},
        {"0 0 29 2 *", "Europe/Berlin", {"2026-01-01", "2028-02-29 00:00+01"}},
        {"@Weekly", "UTC", {"2026-01-01", "2026-01-04"}},
        {"@monthly", "asia/kolkata", {"2026-01-01", "2026-02-01 00:00+05:30"}},
        {"30 2 * * *",
         "Europe/Berlin",
         {"2026-03-28 02:30+01", "2026-03-29 03:00+02", "2026-03-30 02:30+02"}},
        {"30 2 * * *",
         "Europe/Berlin",
         {"2026-10-24 02:30+02", "2026-10-25 02:30+02", "2026-10-26 02:30+01"}},
        {"30 2 * * *", "Europe/Berlin", {"2026-10-25 02:10+01", "2026-10-26 02:30+01"}},
        {"30 * * * *",
         "Europe/Berlin",
         {"2026-10-25 02:30+02", "2026-10-25 02:30+01", "2026-10-25 03:30+01"}},
        {"30 * * * *", "Europe/Berlin", {"2026-03-29 01:30+01", "2026-03-29 03:30+02"}},
        {"0,30 2,3 * * *",
         "America/New_York",
         {"2026-03-08 01:00-05", "2026-03-08 03:00-04", "2026-03-08 03:30-04"}},
        {"30 1 * * *", "America/New_York", {"2050-11-06 01:30-04", "2050-11-07 01:30-05"}},
        {"15 2 * * *", "Australia/Lord_Howe", {"2026-10-03 02:15+10:30", "2026-10-04 02:30+11"}},
        {"45 1 * * *", "Australia/Lord_Howe", {"2026-04-05 01:45+11", "2026-04-06 01:45+10:30"}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cron *c = parsed(*state, cases[i].schedule);
        const time_zone *zone = zone_named(*state, cases[i].zone);
        for (const char *const *time = cases[i].times; time[1]; time++)
            assert_string_equal(time_format_iso(*state, cron_next_us(c, zone, at(time[0]))),
                                time_format_iso(*state, at(time[1])));
    }
}

static void mistakes_are_explained(void **state) {
    static const char *const schedules[][2] = {
        {"", "five fields"},
        {"0 0 7 * * *", "five fields"},
        {"@reboot", "@daily"},
        {"60 * * * *", "minute must be from 0 to 59, not '60'"},
        {"* * 0 * *", "from 1 to 31"},
        {"* * * * mo", "a name like sun"},
        {"1,,2 * * * *", "not ''"},
        {"*-5 * * * *", "not '*'"},
        {"99999999999999999999 * * * *", "from 0 to 59"},
        {"*/0 * * * *", "step"},
        {"*/90 * * * *", "from 1 to 60"},
        {"0 22-2 * * *", "write 22-23,0-2"},
        {"0 0 30,31 2 *", "never comes"},
    };
    static const char *const zones[][2] = {
        {"Europe/Berlinn", "did you mean Europe/Berlin?"},
        {"Europe", "not a time zone"},
        {"", "not a time zone"},
        {"../zoneinfo/UTC", "not a time zone"},
        {"zone.tab", "not a time zone"},
    };
    const cron *c;
    const time_zone *zone;
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        assert_int_equal(cron_parse(&c, *state, schedules[i][0], &err), INVALID);
        assert_contains(err.message, schedules[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(zones); i++) {
        assert_int_equal(time_zone_open(&zone, *state, zones[i][0], &err), INVALID);
        assert_contains(err.message, zones[i][1]);
    }
}

static void utc_needs_no_tzdata(void **state) {
    scratch *empty = NULL;
    const time_zone *zone;
    assert_ok(scratch_open(&empty, *state, &err), err);
    setenv("TZDIR", scratch_folder(empty), 1);
    assert_string_equal(time_zone_format(*state, zone_named(*state, "UTC"), at("2026-01-31 12:00")),
                        "Sat 2026-01-31 12:00");
    assert_int_equal(time_zone_open(&zone, *state, "Europe/Berlin", &err), INVALID);
    assert_contains(err.message, "install tzdata");
    unsetenv("TZDIR");
}

static const char *const odd_zones[] = {
    "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Europe/Dublin",
    "America/Nuuk",  "Pacific/Chatham",  "Africa/Casablanca",   "Asia/Jerusalem",   "Africa/Cairo",
};

static void tell_libc(const char *zone) {
    setenv("TZ", zone, 1);
    tzset();
}

static int64_t libc_offset_s(time_t time) {
    struct tm local;
    return localtime_r(&time, &local)->tm_gmtoff;
}

static void offsets_agree_with_libc(void **state) {
    const int64_t end_s = at("2060-01-01") / SECOND_US;
    for (size_t i = 0; i < COUNT_OF(odd_zones); i++) {
        const time_zone *zone = zone_named(*state, odd_zones[i]);
        tell_libc(odd_zones[i]);
        for (int64_t time_s = 0; time_s < end_s;) {
            const zone_span span = time_zone_span(zone, time_s);
            assert_int_equal(span.offset_s, libc_offset_s(time_s));
            time_s = MIN(span.until_s, time_s + 30 * DAY_US / SECOND_US);
            assert_int_equal(span.offset_s, libc_offset_s(time_s - 1));
        }
    }
}

static int random_below(uint64_t *seed, int limit) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*seed >> 33) % (uint64_t)limit);
}

typedef struct sample {
    int minute, minute_step, first_hour, last_hour;
} sample;

static bool matches(const sample *s, int64_t local_s) {
    const int64_t minute = local_s / 60 % 60, hour = local_s / 3600 % 24;
    return minute >= s->minute && (minute - s->minute) % s->minute_step == 0 &&
           hour >= s->first_hour && hour <= s->last_hour;
}

/* Watches libc's clock minute by minute around a change, and asks at each minute what is next. */
static void compare_around(const cron *c, const sample *s, const time_zone *zone, int64_t mid_s) {
    const bool every_hour = s->last_hour - s->first_hour == 23;
    int64_t time_s = mid_s - 4 * 3600, shown_s = time_s + libc_offset_s(time_s);
    for (; time_s < mid_s + 4 * 3600; time_s += 60) {
        const int64_t next_s = time_s + 60, local_s = next_s + libc_offset_s(next_s);
        bool due = false;
        while (shown_s < local_s)
            due |= matches(s, shown_s += 60);
        assert_int_equal(cron_next_us(c, zone, time_s * SECOND_US) == next_s * SECOND_US,
                         every_hour ? matches(s, local_s) : due);
    }
}

static void agrees_with_brute_force(void **state) {
    uint64_t seed = 7;
    for (size_t round = 0; round < 200; round++) {
        const char *name = odd_zones[round % COUNT_OF(odd_zones)];
        const time_zone *zone = zone_named(*state, name);
        tell_libc(name);
        sample s = {.last_hour = 23};
        s.minute = random_below(&seed, 60);
        s.minute_step = 1 + random_below(&seed, 60);
        if (random_below(&seed, 4) > 0) {
            s.first_hour = (23 + random_below(&seed, 5)) % 24;
            s.last_hour = (s.first_hour + random_below(&seed, 2)) % 24;
            s.last_hour = MAX(s.first_hour, s.last_hour);
        }
        const char *text = arena_printf(*state, "%d/%d %d-%d * * *", s.minute, s.minute_step,
                                        s.first_hour, s.last_hour);
        const int64_t from_s = (at("2024-01-01") + random_below(&seed, 9000) * DAY_US) / SECOND_US;
        int64_t change_s = from_s;
        for (int i = 0; i < 12 && libc_offset_s(change_s) == libc_offset_s(from_s); i++)
            change_s = time_zone_span(zone, change_s).until_s;
        compare_around(parsed(*state, text), &s, zone, change_s);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(due_times),
        TEST(mistakes_are_explained),
        TEST(utc_needs_no_tzdata),
        TEST(offsets_agree_with_libc),
        TEST(agrees_with_brute_force),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
