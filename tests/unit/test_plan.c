/* The planner's rules, as tables of cases. */
#include "compact/plan/plan.h"

#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define MB INT64_C(1000000)

enum {
    ROWS = 1000,
    INSERTED_AT = 2,
    DELETED_AT = 5,
    HEAD = 9,
};

static plan_rules rules_from(arena *a, int64_t oldest_retained) {
    snapshot_set *retained = NEW(a, snapshot_set);
    for (int64_t id = oldest_retained; id <= HEAD; id++)
        snapshot_set_add(retained, a, id);
    return (plan_rules){.target_bytes = 100 * MB,
                        .rewrite_threshold = DEFAULT_REWRITE_THRESHOLD,
                        .retained = retained};
}

static data_file file_of(arena *a, int64_t bytes, int64_t deleted_rows) {
    const stored_file stored = {
        .bytes = bytes, .rows = ROWS, .begin = INSERTED_AT, .end = NONE, .partial_max = NONE};
    data_file f = {.file = stored};
    if (deleted_rows)
        LIST_ADD(a, &f.delete_files,
                 (stored_file){
                     .rows = deleted_rows, .begin = DELETED_AT, .end = NONE, .partial_max = NONE});
    return f;
}

static void one_file_is_judged(void **state) {
    (void)state;
    static const struct {
        const char *what;
        int64_t bytes, deleted_rows, oldest_retained;
        bool merges, rewrites;
        int64_t purge_rows;
    } cases[] = {
        {"small", MB, 0, 0, true, false, NONE},
        {"half the target", 50 * MB, 0, 0, true, false, NONE},
        {"too near the target to grow by half", 70 * MB, 0, 0, false, false, NONE},
        {"at the target", 100 * MB, 0, 0, false, false, NONE},
        {"deletes that history sees", 100 * MB, 500, 0, false, false, NONE},
        {"the last snapshot to see them stays", 100 * MB, 500, DELETED_AT - 1, false, false, NONE},
        {"deletes that nothing sees", 100 * MB, 500, DELETED_AT, true, false, 200},
        {"too few dead rows", 100 * MB, 199, DELETED_AT, false, false, NONE},
        {"just below the threshold", 100 * MB, 949, 0, false, false, NONE},
        {"at the threshold", 100 * MB, 950, 0, false, true, NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(a);
        print_message("%s\n", cases[i].what);
        const plan_rules rules = rules_from(a, cases[i].oldest_retained);
        const data_file f = file_of(a, cases[i].bytes, cases[i].deleted_rows);
        assert_int_equal(plan_may_merge(&rules, &f), cases[i].merges);
        assert_int_equal(plan_wants_rewrite(&rules, &f), cases[i].rewrites);
        assert_int_equal(plan_purge_rows(&rules, &f), cases[i].purge_rows);
    }
}

static void files_are_packed_and_trimmed(void **state) {
    (void)state;
    static const struct {
        int64_t megabytes[4]; /* up to a 0 */
        size_t packed, merged;
    } cases[] = {
        {{1, 1, 1}, 3, 3}, {{50, 50, 1}, 2, 2}, {{500, 1}, 1, 0},   {{16, 1}, 2, 2},
        {{40, 19}, 2, 0},  {{40, 20}, 2, 2},    {{60, 5, 5}, 3, 2}, {{60, 20, 1}, 3, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(a);
        print_message("case %zu\n", i);
        const plan_rules rules = rules_from(a, 0);
        plan_bin bin = {0};
        file_list inputs = {0};
        for (const int64_t *size = cases[i].megabytes; *size; size++) {
            const data_file f = file_of(a, *size * MB, 0);
            if (!plan_bin_add(&bin, &rules, TASK_MERGE, &f))
                break;
            LIST_ADD(a, &inputs, f);
        }
        assert_int_equal(inputs.count, cases[i].packed);
        plan_trim_merge(&inputs, &rules);
        assert_int_equal(inputs.count > 1 ? inputs.count : 0, cases[i].merged);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_file_is_judged),
                                       cmocka_unit_test(files_are_packed_and_trimmed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
