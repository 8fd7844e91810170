/* Arguments, variables and catalog options. */
#include "checks.h"

#include "base/clock.h"
#include "policy/policy.h"

#include <stdlib.h>

static const option_set options = {.groups = {lake_options, maintain_options, machine_options}};

/* `line` is split at spaces. */
static status read_line(settings *s, arena *a, const char *line, error *err) {
    text_list words = {.items = NEW_ARRAY(a, const char *, strlen(line) + 1)};
    char *rest = NULL;
    for (char *text = arena_strdup(a, line), *word; (word = strtok_r(text, " ", &rest));
         text = NULL)
        words.items[words.count++] = word;
    return settings_read(s, a, &options, (int)words.count, words.items, err);
}

static int clear_variables(void **state) {
    (void)state;
    arena a = {0};
    const option_list rows = option_set_rows(&a, &options);
    for (size_t i = 0; i < rows.count; i++)
        if (rows.items[i]->variable)
            unsetenv(rows.items[i]->variable);
    arena_free(&a);
    return 0;
}

static void flags_take_every_usual_form(void **state) {
    settings s;
    error err;
    assert_ok(read_line(&s, *state,
                        "-v --table a --table=b* --steps Merge,flush --target-file-size=8MB "
                        "--dry-run=no -- -lake",
                        &err),
              err);
    assert_string_equal(s.lake, "-lake");
    assert_true(s.verbose && !s.dry_run);
    const table_policy chosen = policy_of(&s);
    assert_int_equal(chosen.tables.count, 2);
    assert_int_equal(s.steps, 1 << STEP_FLUSH | 1 << STEP_MERGE);
    assert_int_equal(chosen.target_file_bytes, NONE); /* under --table it is not the lake's */
    assert_int_equal(chosen.rules.items[0].target_file_bytes, 8000000);
    assert_true(chosen.rewrite_threshold == NONE && s.threads >= 1);
}

static void mistakes_are_named(void **state) {
    const char *const cases[][2] = {
        {"--json", "LAKE is missing"},
        {"l --dryrun --json", "did you mean --dry-run?"},
        {"l --steps merge,expier --json", "did you mean expire?"},
        {"l --steps , --json", "is not a step"},
        {"l --table= --json", "--table: the value is empty"},
        {"l --threads --json", "--threads needs a value"},
        {"l --max-duration 0s --json", "no time at all"},
        {"l --keep-daily 100001 --json", "at most 100,000"},
        {"l --threads 0 --json", "\"0\" is too small"},
        {"l --memory-limit 512 --json", "at least 64 MB"},
        {"l --expire-older-than -1d --json", "\"-1d\" is negative"},
        {"l --cleanup-older-than 59m --json", "--no-writers"},
        {"postgres:dbname=l password=hunter2 --json", "not shown"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        settings s;
        error err;
        assert_int_equal(read_line(&s, *state, cases[i][0], &err), INVALID);
        assert_contains(err.message, cases[i][1]);
        assert_true(s.json);
    }
}

static void the_strongest_source_wins(void **state) {
    arena *a = *state;
    setenv("DUCKLAKE_DATABASE", "my_lake", 1);
    setenv("EXPIRE_OLDER_THAN", "2d", 1);
    setenv("CLEANUP_OLDER_THAN", "2d", 1);
    setenv("ORPHAN_OLDER_THAN", " ", 1);
    lake l = {0};
    LIST_ADD(a, &l.options, (lake_option){"delete_older_than", "3 days", NULL, NONE});
    LIST_ADD(a, &l.options, (lake_option){"target_file_size", "500", NULL, NONE});
    settings s;
    error err;
    assert_ok(read_line(&s, a, "--expire-older-than 1d", &err), err);
    clear_variables(state);
    assert_ok(settings_read_catalog(&s, &l, &err), err);
    assert_string_equal(s.lake, "md:my_lake");
    assert_int_equal(s.expire_us, DAY_US);
    assert_int_equal(s.cleanup_us, 2 * DAY_US);
    assert_int_equal(s.orphan_us, 3 * DAY_US);
    assert_int_equal(s.target_file_bytes, 500);
    assert_int_equal(policy_of(&s).target_file_bytes, NONE);
}

static void a_short_window_matters_only_to_its_step(void **state) {
    arena *a = *state;
    lake l = {0};
    LIST_ADD(a, &l.options, (lake_option){"expire_older_than", "5 minutes", NULL, NONE});
    const char *const lines[] = {"l", "l --no-writers", "l --steps merge --orphan-older-than 0s"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        settings s;
        error err;
        assert_ok(read_line(&s, a, lines[i], &err), err);
        assert_int_equal(settings_read_catalog(&s, &l, &err), i == 0 ? INVALID : OK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(flags_take_every_usual_form),
        TEST(mistakes_are_named),
        TEST(the_strongest_source_wins),
        TEST(a_short_window_matters_only_to_its_step),
    };
    return cmocka_run_group_tests(tests, clear_variables, NULL);
}
