/* The project file, and its place among the sources of settings. */
#include "checks.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "policy/policy.h"

#include <stdlib.h>

static const option_set options = {.groups = {lake_options, maintain_options, repo_options,
                                              machine_options, attach_options, engine_options}};

static status read_shop(settings *s, arena *a, const char *text, error *err) {
    *s = (settings){0};
    scratch *folder;
    TRY(scratch_open(&folder, a, err));
    const char *file = arena_printf(a, "%sdredge.yaml", scratch_folder(folder));
    write_text_file(file, text);
    const char *const arguments[] = {"shop", "--project", file, "--keep-last=9"};
    return settings_read(s, a, &options, COUNT_OF(arguments), arguments, err);
}

static void a_lake_takes_its_settings(void **state) {
    arena *a = *state;
    clearenv();
    setenv("NAME", "a: b", true);
    setenv("CLEANUP_OLDER_THAN", "3d", true);
    settings s;
    error err;
    assert_ok(
        read_shop(&s, a,
                  "\xEF\xBB\xBFstorage:\r\n"
                  "  s3://a/: {key_id: '${NAME}', secret: '$${x}$', ca_file: ca.pem}\r\n"
                  "  s3://b/: {key_id: k, secret: '${UNSET}'}\r\n"
                  "lakes:\r\n"
                  "  other: {catalog: '${UNSET}', maintain: &usual {steps: [merge, expire,\r\n"
                  "    cleanup], keep_last: 1, cleanup_older_than: 1d, expire_older_than: 2d,\r\n"
                  "    target_file_size: 8MB}}\r\n"
                  "  shop:\r\n"
                  "    catalog: ducklake:sqlite:c.db\r\n"
                  "    repo: backups/\r\n"
                  "    maintain: *usual\r\n"
                  "    tables: {raw.*: {rewrite_delete_threshold: 0.5}}\r\n"
                  "jobs: {anything: [goes]}\r\n",
                  &err),
        err);
    const char *folder = s.project.folder;
    assert_string_equal(s.lake, arena_printf(a, "ducklake:sqlite:%sc.db", folder));
    assert_string_equal(project_catalog(a, &s.project, "postgres:host=/x"), "postgres:host=/x");
    assert_string_equal(s.repo, arena_printf(a, "%sbackups/", folder));
    const table_policy chosen = policy_of(&s);
    assert_int_equal(s.steps, 1 << STEP_MERGE | 1 << STEP_EXPIRE | 1 << STEP_CLEANUP);
    assert_int_equal(s.keep.last, 9);
    assert_int_equal(s.cleanup_us, 3 * DAY_US);
    assert_int_equal(s.expire_us, 2 * DAY_US);
    assert_int_equal(chosen.target_file_bytes, NONE);
    assert_int_equal(chosen.rules.count, 2);
    assert_true(chosen.rules.items[0].rewrite_threshold == 0.5);
    assert_int_equal(chosen.rules.items[1].target_file_bytes, 8000000);

    const storage_settings storage = settings_storage(&s);
    assert_string_equal(storage.rules.items[0].key_id, "a: b");
    assert_string_equal(storage.rules.items[0].secret, "${x}$");
    assert_true(text_starts_with(storage.rules.items[0].ca_file, folder));
    bucket_access access;
    assert_int_equal(bucket_access_open(&access, a, &storage, "s3://b/x", &err), INVALID);
    assert_contains(err.message, "dredge.yaml:3: the variable UNSET is not set");
}

static const char *repeated(arena *a, const char *text, int times) {
    buffer all = {.arena = a};
    while (times-- > 0)
        buffer_add(&all, text);
    return buffer_text(&all);
}

#define SHOP "lakes:\n  shop:\n    catalog: c\n    "

static void mistakes_are_named_with_their_line(void **state) {
    arena *a = *state;
    clearenv();
    const char *const cases[][2] = {
        {"lake: {}", ":1: unknown key \"lake\" in the project; did you mean lakes?"},
        {"- a", ":1: the project must be a map"},
        {"lakes:\n  shop:\n", ":2: this lake needs a catalog"},
        {"lakes: {shops: {catalog: c}}", "did you mean shops?"},
        {SHOP "catalog: d", ":4: this key is already on line 3"},
        {SHOP "maintain: {keep_montly: 1}", "did you mean keep_monthly?"},
        {SHOP "maintain: {expire_older_than: 7}", ":4: expire_older_than: "},
        {SHOP "maintain: {expire_older_than: 1m}", ":4: expire_older_than: "},
        {SHOP "maintain: {table: []}", ":4: the list is empty"},
        {SHOP "tables: {t: {target_file_size: 1}}", ":4: target_file_size: \"1\" is too small"},
        {SHOP "data_path: ${UNSET}/x", ":4: the variable UNSET"},
        {SHOP "data_path: ${x", ":4: write a variable as"},
        {"```yaml\njobs:\n```", "Markdown fence"},
        {"%TAG ! x\n---\njobs:", "%TAG is not supported"},
        {"storage: {b: {}}", "must start with s3://"},
        {"storage: {'s3://': {secret: hunter2}}", "give key_id and secret together"},
        {"storage: {'s3://': {key_id: k, secret: a,hunter2}}", "unknown key in"},
        {"storage: {'gs://b': {}, 'gcs://b': {}}", "has the same prefix"},
        {"jobs:\n\ta: hunter2", ":2: not valid YAML"},
        {"jobs:\n  a: \xFF", ":2: invalid leading UTF-8"},
        {"jobs: 1\n---\njobs: 2", ":2: a second document"},
        {"jobs: &a [*a]", "no anchor above"},
        {repeated(a, "[", 100), "more than 32 levels"},
        {arena_printf(a, "[&a [%s], %s]", repeated(a, "1,", 999), repeated(a, "*a,", 999)),
         "more than 100000 values"},
        {repeated(a, "#\n", 600000), "larger than the limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        settings s;
        error err;
        assert_int_equal(read_shop(&s, a, cases[i][0], &err), INVALID);
        assert_contains(err.message, cases[i][1]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_lake_takes_its_settings),
        TEST(mistakes_are_named_with_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
