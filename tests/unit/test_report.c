/* The text and the JSON of a run whose events are made up. */
#include "checks.h"

#include "base/clock.h"
#include "report/maintain_report.h"
#include "report/progress.h"

#include <stdlib.h>

#define ODD_NAME "main.\033[2J\xFF"

static void play_events(maintain_observer *o) {
    const step_totals merged = {
        .files_in = 1200, .bytes_in = 3 << 20, .files_out = 1, .bytes_out = 1 << 20};
    o->step_started(o, STEP_EXPIRE);
    o->base.snapshot(&o->base, &(snapshot_event){7, 0, NULL});
    o->step_done(o, &(step_totals){.snapshots = 1}, SECOND_US);
    o->step_started(o, STEP_MERGE);
    o->base.progress(&o->base, PROGRESS_BYTES, 10, 5);
    o->base.file(&o->base, &(file_event){"written", ODD_NAME, "/data/new.parquet", 1 << 20});
    o->base.notice(&o->base, NOTICE_PROBLEM, ODD_NAME, "a file is damaged");
    o->table_done(o, ODD_NAME, &merged);
    o->step_done(o, &merged, SECOND_US);
}

/* The results of a dry run, and its log too unless that is JSON. */
static const char *shown(arena *a, console_config config) {
    char *text = NULL;
    size_t bytes;
    config.results.file = open_memstream(&text, &bytes);
    config.log.file = config.json ? tmpfile() : config.results.file;
    arena run = {0};
    maintain_report *report = maintain_report_open(&run, console_open(&run, &config), true);
    maintain_observer *o = maintain_report_observer(report);
    o->began(o, "lake", (setting_list){0});
    play_events(o);
    maintain_report_end(report, &(maintain_result){.before.snapshots = 3, .after.snapshots = 2},
                        NULL);
    arena_free(&run);
    if (config.json)
        fclose(config.log.file);
    fclose(config.results.file);
    arena_defer(a, free, text);
    return text;
}

static void text_names_everything_safely(void **state) {
    const char *text = shown(*state, (console_config){.verbose = true});
    assert_contains(text, "would merge 1,200 files (3.0 MiB) into 1 (1.0 MiB)");
    assert_contains(text, "would be expired  snapshot 7");
    assert_contains(text, "would be written  /data/new.parquet");
    assert_contains(text, "Z problem: main.\\x1b[2J\\xff: a file is damaged");
    assert_contains(text, "Partly done");
    assert_null(strpbrk(text, "\033\r\xFF"));
}

static void quiet_leaves_only_problems(void **state) {
    const char *text = shown(*state, (console_config){.quiet = true});
    assert_contains(text, "damaged");
    assert_string_equal(strchr(text, '\n'), "\n");
}

static void json_is_one_valid_document(void **state) {
    json_t *document = json_loads(shown(*state, (console_config){.json = true}), 0, NULL);
    const char *outcome = "", *table = "";
    int expired = 0, id = 0, files_in = 0, bytes = 0;
    assert_int_equal(json_unpack(document, "{ss s[{si s[{si}]} {si s[{ss}] s[{si}]}]}", "status",
                                 &outcome, "steps", "snapshots", &expired, "snapshot_details", "id",
                                 &id, "files_in", &files_in, "tables", "table", &table,
                                 "file_details", "bytes", &bytes),
                     0);
    assert_string_equal(outcome, "partial");
    assert_string_equal(table, "main.\033[2J�");
    assert_true(expired == 1 && id == 7 && files_in == 1200 && bytes == 1 << 20);
    json_decref(document);
}

static void progress_has_a_rate_and_fits(void **state) {
    const progress p = {.label = "merge", .total = {40 << 20}, .done = {10 << 20}};
    assert_string_equal(progress_line(*state, &p, 2 * SECOND_US, 80),
                        "merge    [####-------------]  25% of 40.0 MiB, 5.0 MiB/s, 7 s left");
    for (int columns = 1; columns < 120; columns++)
        assert_true(strlen(progress_line(*state, &p, DAY_US, columns)) < (size_t)columns);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(text_names_everything_safely),
        TEST(quiet_leaves_only_problems),
        TEST(json_is_one_valid_document),
        TEST(progress_has_a_rate_and_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
