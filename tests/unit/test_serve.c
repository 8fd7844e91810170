/* The scheduler on an injected clock, its state file, and the rules of access. */
#include "checks.h"

#include "base/scratch.h"
#include "serve/access.h"
#include "serve/schedule.h"

static error err;

typedef struct bench {
    arena *arena;
    job_spec job;
    schedule_state state;
    bool running;
} bench;

static int64_t at(const char *text) {
    int64_t time_us = 0;
    assert_true(time_parse(&time_us, text));
    return time_us;
}

static void set_schedule(bench *b, const char *schedule, const char *zone) {
    b->job = (job_spec){.name = "job", .schedule = schedule, .timezone_name = zone};
    assert_ok(cron_parse(&b->job.cron, b->arena, schedule, &err), err);
    assert_ok(time_zone_open(&b->job.timezone, b->arena, zone, &err), err);
}

static bench bench_for(arena *a, const char *schedule, const char *zone) {
    bench b = {.arena = a};
    set_schedule(&b, schedule, zone);
    return b;
}

/* Lets the clock run, with three ticks a minute, and counts the starts. */
static int starts(bench *b, const char *from, const char *until) {
    const job_list jobs = {&b->job, 1, 1};
    int count = 0;
    for (int64_t now_us = at(from), end_us = at(until); now_us < end_us; now_us += 20 * SECOND_US) {
        schedule_align(&b->state, b->arena, &jobs, now_us);
        count += schedule_claim(&b->state, &b->job, b->running, now_us);
    }
    return count;
}

static void downtime_costs_one_run_and_a_first_start_none(void **state) {
    bench b = bench_for(*state, "@hourly", "UTC");
    assert_int_equal(starts(&b, "2026-01-01 00:00:01", "2026-01-01 01:00"), 0);
    assert_int_equal(starts(&b, "2026-01-01 01:00", "2026-01-01 03:30"), 3);
    assert_int_equal(starts(&b, "2026-01-01 03:50", "2026-01-01 03:59"), 0);
    assert_int_equal(starts(&b, "2026-03-01 10:10", "2026-03-01 10:59"), 1);
    assert_int_equal(schedule_next_us(&b.state, &b.job), at("2026-03-01 11:00"));
}

static void a_running_job_is_owed_one_run(void **state) {
    bench b = bench_for(*state, "@hourly", "UTC");
    b.running = true;
    assert_int_equal(starts(&b, "2026-01-01 00:30", "2026-01-01 04:30"), 0);
    b.running = false;
    assert_int_equal(starts(&b, "2026-01-01 04:30", "2026-01-01 04:40"), 1);
    schedule_give_back(&b.state, "job", at("2026-01-01 01:00"));
    assert_int_equal(starts(&b, "2026-01-01 04:40", "2026-01-01 04:50"), 1);
}

static void a_clock_that_jumps(void **state) {
    bench b = bench_for(*state, "@hourly", "UTC");
    assert_int_equal(starts(&b, "2026-01-01 00:30", "2026-01-01 01:05"), 1);
    assert_int_equal(starts(&b, "2026-01-01 00:20", "2026-01-01 01:59"), 0);
    assert_int_equal(starts(&b, "2036-01-01 00:20", "2036-01-01 00:30"), 1);
    assert_int_equal(starts(&b, "2026-01-01 02:10", "2026-01-01 02:59"), 0);
    assert_int_equal(starts(&b, "2026-01-01 02:59", "2026-01-01 03:01"), 1);
}

static void daylight_saving_neither_drops_nor_doubles(void **state) {
    bench b = bench_for(*state, "30 2 * * *", "Europe/Berlin");
    assert_int_equal(starts(&b, "2026-03-28 22:00", "2026-03-29 05:00"), 1);
    b.state = (schedule_state){0};
    assert_int_equal(starts(&b, "2026-10-24 22:00", "2026-10-25 05:00"), 1);
}

static void pauses_and_changes_catch_nothing_up(void **state) {
    bench b = bench_for(*state, "@hourly", "UTC");
    assert_int_equal(starts(&b, "2026-01-01 00:30", "2026-01-01 00:40"), 0);
    schedule_set_paused(&b.state, b.arena, "job", true, at("2026-01-01 00:40"));
    assert_int_equal(starts(&b, "2026-01-01 00:40", "2026-01-01 03:30"), 0);
    schedule_set_paused(&b.state, b.arena, "job", false, at("2026-01-01 03:30"));
    assert_int_equal(starts(&b, "2026-01-01 03:30", "2026-01-01 03:59"), 0);
    schedule_set_paused(&b.state, b.arena, "job", false, at("2026-01-01 05:30"));
    assert_int_equal(starts(&b, "2026-01-01 05:30", "2026-01-01 05:40"), 1);

    set_schedule(&b, "45 * * * *", "UTC");
    assert_int_equal(starts(&b, "2026-01-01 07:50", "2026-01-01 08:40"), 0);
    schedule_align(&b.state, b.arena, &(job_list){0}, at("2026-01-01 08:40"));
    assert_int_equal(starts(&b, "2026-01-01 09:50", "2026-01-01 10:40"), 0);
    assert_int_equal(starts(&b, "2026-01-01 10:40", "2026-01-01 10:50"), 1);
}

static void the_state_outlives_the_process(void **state) {
    scratch *folder = NULL;
    assert_ok(scratch_open(&folder, *state, &err), err);
    const project p = {.file = "dredge.yaml", .folder = scratch_folder(folder)};
    bench b = bench_for(*state, "@hourly", "UTC");
    assert_ok(schedule_lock_server(*state, &p, &err), err);
    assert_int_equal(schedule_lock_server(*state, &p, &err), LOCKED);
    assert_int_equal(starts(&b, "2026-01-01 00:30", "2026-01-01 01:10"), 1);
    assert_ok(schedule_save(&b.state, &p, &err), err);
    assert_ok(schedule_read(&b.state, *state, &p, &err), err);
    assert_int_equal(schedule_next_us(&b.state, &b.job), at("2026-01-01 02:00"));
    assert_ok(schedule_save_pause(&p, &b.job, true, &err), err);
    assert_ok(schedule_read(&b.state, *state, &p, &err), err);
    assert_int_equal(schedule_next_us(&b.state, &b.job), NONE);
}

static void only_loopback_goes_without_a_token(void **state) {
    static const struct {
        const char *typed, *meant;
        status without_token;
    } cases[] = {
        {"LocalHost", "127.0.0.1:7", OK}, {"80", "127.0.0.1:80", OK},
        {":0", "127.0.0.1:0", OK},        {"127.8.8.8:65535", "127.8.8.8:65535", OK},
        {"[::1]:80", "[::1]:80", OK},     {"0.0.0.0:80", "0.0.0.0:80", INVALID},
        {"[::]", "[::]:7", INVALID},      {"192.0.2.1", "192.0.2.1:7", INVALID},
    };
    static const char *const wrong[] = {
        "",       "example.test:80", "localhost:65536",        "[::1",
        "[::1]x", "localhost:",      "127.0.0.1.example.test", "localhost:80@x"};
    listen_address address;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(address_parse(&address, cases[i].typed, 7, &err), err);
        assert_string_equal(address_format(*state, &address), cases[i].meant);
        assert_int_equal(address_check(&address, NULL, &err), cases[i].without_token);
        assert_ok(address_check(&address, "token", &err), err);
        assert_int_equal(host_is_loopback(cases[i].meant), cases[i].without_token == OK);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(address_parse(&address, wrong[i], 7, &err), INVALID);
        assert_false(host_is_loopback(wrong[i]));
    }
}

static void origins_and_tokens_match_whole(void **state) {
    (void)state;
    assert_true(origin_matches("https://Lake.test", "lake.test"));
    assert_false(origin_matches("http://localhost:81", "localhost:8"));
    assert_false(origin_matches("null", "null"));
    assert_false(origin_matches("http://localhost", NULL));
    assert_true(bearer_matches("bearer  secret", "secret"));
    assert_false(bearer_matches("Bearer secrets", "secret"));
    assert_false(bearer_matches("Bearer ", "secret"));
    assert_false(bearer_matches(NULL, "secret"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(downtime_costs_one_run_and_a_first_start_none),
        TEST(a_running_job_is_owed_one_run),
        TEST(a_clock_that_jumps),
        TEST(daylight_saving_neither_drops_nor_doubles),
        TEST(pauses_and_changes_catch_nothing_up),
        TEST(the_state_outlives_the_process),
        TEST(only_loopback_goes_without_a_token),
        TEST(origins_and_tokens_match_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
