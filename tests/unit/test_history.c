/* The folders of runs: their numbers, locks, stored form, pruning and page. */
#include "checks.h"

#include "base/buffer.h"
#include "base/scratch.h"
#include "jobs/record/run_output.h"
#include "jobs/record/run_page.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* As the first release wrote it. Later ones must read it, so it is never edited. */
static const char format_1[] =
    "{\"format\": 1, \"job\": \"load\", \"number\": 1, \"status\": \"failed\", \"message\": \"m\","
    " \"started_at\": \"2026-01-31T07:00:00.000250Z\", \"seconds\": 1.5,"
    " \"peak_memory_bytes\": 4096, \"trigger\": \"schedule\", \"dry_run\": false, \"attempts\": 2,"
    " \"params\": {\"rows\": 100, \"share\": 0.1, \"on\": true, \"label\": \"7\"},"
    " \"dredge_version\": \"0.1.0\", \"duckdb_version\": \"v1.5.5\", \"git_commit\": \"abc\","
    " \"git_dirty\": true, \"lake\": \"shop\", \"snapshot\": {\"before\": null, \"after\": 3},"
    " \"lake_bytes\": {\"before\": 0, \"after\": 2048},"
    " \"project_bytes\": {\"before\": 20, \"after\": 10},"
    " \"steps\": [{\"name\": \"check ids.sql\", \"kind\": \"check\", \"phase\": \"steps\","
    " \"status\": \"failed\", \"message\": \"2 rows\","
    " \"started_at\": \"2026-01-31T07:00:01.000000Z\", \"seconds\": 0.25,"
    " \"peak_memory_bytes\": null, \"offending_rows\": 2}],"
    " \"earlier_attempts\": [{\"steps\": []}]}";

static project new_project(arena *a) {
    scratch *folder;
    error err;
    assert_ok(scratch_open(&folder, a, &err), err);
    return (project){.file = PROJECT_FILE, .folder = scratch_folder(folder)};
}

static const char *in_job(arena *a, const project *p, const char *name) {
    return arena_printf(a, "%sruns/load/%s", p->folder, name);
}

static void add_runs(const project *p, int count) {
    for (int i = 0; i < count; i++) {
        arena a = {0};
        run_record run;
        error err;
        assert_ok(history_begin(&run, &a, p, "load", &err), err);
        run.state = RUN_SUCCEEDED;
        assert_ok(history_save(&run, &err), err);
        arena_free(&a);
    }
}

static const char *listing(arena *a, const project *p) {
    run_list runs;
    error err;
    assert_ok(history_list(&runs, a, p, "load", INT64_MAX, &err), err);
    buffer text = {.arena = a};
    for (size_t i = 0; i < runs.count; i++) {
        buffer_separate(&text, ", ");
        buffer_printf(&text, "%" PRId64 " %s", runs.items[i].number,
                      run_state_name(runs.items[i].state));
    }
    return buffer_text(&text);
}

static void format_1_stays_readable(void **state) {
    arena *a = *state;
    const project p = new_project(a);
    add_runs(&p, 1);
    write_text_file(in_job(a, &p, "1/run.json"),
                    arena_printf(a, "{\"added_later\": [1], %s", format_1 + 1));
    run_record run;
    error err;
    assert_ok(history_read(&run, a, &p, "load", 1, &err), err);
    assert_int_equal(run.started_us, INT64_C(1769842800000250));
    assert_true(run.duration_us == 1500000 && run.snapshot.before == NONE);
    assert_true(run.params.items[0].type == PARAM_INTEGER &&
                run.params.items[3].type == PARAM_TEXT);
    json_t *stored = json_loads(format_1, 0, NULL), *again = run_to_json(&run);
    const step_record *step = run.steps.items;
    assert_true(step->rows_written == NONE && step->snapshot.after == NONE && !step->child_job);
    const char *const added[] = {"snapshot", "rows_written", "bytes_written", "files", "child_run"};
    for (size_t i = 0; i < COUNT_OF(added); i++)
        json_object_del(json_array_get(json_object_get(again, "steps"), 0), added[i]);
    for (void *at = json_object_iter(stored); at; at = json_object_iter_next(stored, at)) {
        const char *key = json_object_iter_key(at);
        const bool same = json_equal(json_object_iter_value(at), json_object_get(again, key));
        assert_string_equal(same ? "same" : key, "same");
    }
    json_decref(stored);
    json_decref(again);
}

static void a_run_lives_as_long_as_its_lock(void **state) {
    arena *a = *state, holder = {0};
    const project p = new_project(a);
    run_record run, second;
    error err;
    assert_false(history_job_is_running(&p, "load"));
    assert_ok(history_begin(&run, &holder, &p, "load", &err), err);
    LIST_ADD(a, &run.steps, (step_record){.name = "a", .state = RUN_RUNNING});
    LIST_ADD(a, &run.steps, (step_record){.name = "b", .state = RUN_PENDING});
    assert_ok(history_save(&run, &err), err);
    assert_true(history_job_is_running(&p, "load"));
    assert_int_equal(history_begin(&second, a, &p, "load", &err), LOCKED);
    assert_string_equal(listing(a, &p), "1 running");
    assert_false(history_cancel_asked(&run));
    assert_ok(history_ask_cancel(&run, &err), err);
    assert_true(history_cancel_asked(&run));

    arena_free(&holder);
    assert_false(history_job_is_running(&p, "load"));
    assert_ok(history_begin(&second, a, &p, "load", &err), err);
    assert_false(history_cancel_asked(&second));
    assert_string_equal(listing(a, &p), "2 running, 1 interrupted");
    assert_ok(history_read(&run, a, &p, "load", 1, &err), err);
    assert_int_equal(run.steps.items[0].state, RUN_INTERRUPTED);
    assert_int_equal(run.steps.items[1].state, RUN_SKIPPED);
}

static void numbers_are_never_reused(void **state) {
    arena *a = *state;
    const project p = new_project(a);
    add_runs(&p, 2);
    error err;
    assert_ok(history_prune(&p, "load", 0, &err), err);
    text_list jobs;
    assert_ok(history_jobs(&jobs, a, &p, &err), err);
    assert_int_equal(jobs.count, 0);
    add_runs(&p, 1);
    write_text_file(in_job(a, &p, ".last"), "damaged");
    add_runs(&p, 1);
    assert_string_equal(listing(a, &p), "4 succeeded, 3 succeeded");
    assert_ok(history_jobs(&jobs, a, &p, &err), err);
    assert_true(jobs.count == 1 && strcmp(jobs.items[0], "load") == 0);
}

static void a_bad_record_hides_no_other(void **state) {
    arena *a = *state;
    const project p = new_project(a);
    add_runs(&p, 5);
    write_text_file(in_job(a, &p, "2/run.json"), "{\"format\": 2}");
    write_text_file(in_job(a, &p, "3/run.json"), "{\"format\": 1, \"sta");
    write_text_file(in_job(a, &p, "4/run.json"), "[]");
    assert_string_equal(listing(a, &p),
                        "5 succeeded, 4 unreadable, 3 unreadable, 2 unreadable, 1 succeeded");
    run_record run;
    error err;
    assert_int_equal(history_read(&run, a, &p, "load", 2, &err), UNSUPPORTED);
    assert_contains(err.message, "has format 2");
    assert_int_equal(history_read(&run, a, &p, "load", 3, &err), CORRUPT);
    assert_int_equal(history_read(&run, a, &p, "load", 6, &err), NOT_FOUND);
    assert_int_equal(history_read(&run, a, &p, "../runs/load", 1, &err), INVALID);
    assert_ok(history_prune(&p, "load", 1, &err), err);
    assert_string_equal(listing(a, &p), "5 succeeded, 2 unreadable");
}

static void pruning_removes_only_runs(void **state) {
    arena *a = *state;
    const project p = new_project(a);
    add_runs(&p, 5);
    const char *outside = arena_printf(a, "%soutside", p.folder);
    assert_int_equal(rename(in_job(a, &p, "1"), outside), 0);
    assert_int_equal(symlink(outside, in_job(a, &p, "1")), 0);
    assert_int_equal(symlink(outside, in_job(a, &p, "2/link")), 0);
    assert_int_equal(symlink(outside, in_job(a, &p, ".pruned")), 0);
    assert_int_equal(unlink(in_job(a, &p, "3/run.json")), 0);
    assert_int_equal(rename(in_job(a, &p, "4"), in_job(a, &p, "4-keep")), 0);
    error err;
    assert_ok(history_prune(&p, "load", 1, &err), err);
    const char *const kept[] = {"1/run.json", "3/index.html", "4-keep/run.json", "5/run.json"};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_int_equal(access(in_job(a, &p, kept[i]), F_OK), 0);
    assert_true(access(in_job(a, &p, "2"), F_OK) && access(in_job(a, &p, ".pruned"), F_OK));
}

static void a_log_is_read_in_whole_clean_lines(void **state) {
    arena *a = *state;
    const char *path = arena_printf(a, "%slog", new_project(a).folder);
    write_text_file(path, "\033[1;31mred\033[0m\r\n10%\r99%\na\tb\nhalf");
    int64_t offset = 0;
    text_list lines = log_read_lines(a, path, &offset, 100, false);
    assert_int_equal(lines.count, 3);
    assert_string_equal(lines.items[0], "red");
    assert_string_equal(lines.items[1], "99%");
    assert_string_equal(lines.items[2], "a       b");
    assert_string_equal(log_read_lines(a, path, &offset, 2, false).items[0], "ha");
    assert_int_equal(log_read_lines(a, path, &offset, 100, false).count, 0);
    assert_string_equal(log_read_lines(a, path, &offset, 100, true).items[0], "lf");
    lines = log_read_tail(a, path, 6);
    assert_int_equal(lines.count, 2);
    assert_contains(lines.items[0], "are in log only");
    assert_string_equal(lines.items[1], "half");
}

static void the_page_keeps_text_as_text_and_stays_small(void **state) {
    arena *a = *state;
    const project p = new_project(a);
    run_record run;
    error err;
    assert_ok(history_begin(&run, a, &p, "load", &err), err);
    run.message = run.git_commit = run.lake = "<x>";
    LIST_ADD(a, &run.params, (job_param){"p", PARAM_TEXT, "<x>"});
    LIST_ADD(a, &run.steps,
             (step_record){"<x>", "sql", "<x>", RUN_FAILED, "<x>", 1, 5000, 1024, NONE,
                           .child_job = "<x>"});
    LIST_ADD(a, &run.steps.items[0].files, "<x>");
    write_text_file(run_step_file(a, &run, 0, ".log"), "<x>");
    run.state = RUN_FAILED;
    write_text_file(run_step_file(a, &run, 0, ".results.json"),
                    "[{\"sql\": \"<x>\", \"columns\": [\"<x>\", \"n\"], \"row_count\": 9,"
                    " \"rows\": [[\"<x>\", \"1.5\"], [null, null]]}]");
    write_text_file(in_job(a, &p, "1/log.txt"), arena_printf(a, "%01000000d\n<x> last", 0));
    assert_int_equal(mkdir(in_job(a, &p, "1/sources"), 0777), 0);
    write_text_file(in_job(a, &p, "1/sources/<x>"), "SELECT '<x>'");
    write_text_file(in_job(a, &p, "1/sources/a:b #.sql"), arena_printf(a, "%0100000d", 0));
    const char *page = run_page(a, &run);
    assert_null(strstr(page, "<x>"));
    assert_true(strlen(page) < 20000);
    const char *const parts[] = {
        "&#60;x&#62; last",      "SELECT &#39;&#60;x", "<td class=\"number\">1.5<",
        "the first 2 of 9 rows", "5 ms, 1.0 KiB",      "href=\"sources/a%3Ab%20%23.sql\""};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_contains(page, parts[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(format_1_stays_readable),
        TEST(a_run_lives_as_long_as_its_lock),
        TEST(numbers_are_never_reused),
        TEST(a_bad_record_hides_no_other),
        TEST(pruning_removes_only_runs),
        TEST(a_log_is_read_in_whole_clean_lines),
        TEST(the_page_keeps_text_as_text_and_stays_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
