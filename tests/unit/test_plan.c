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
        {"too near the target to double", 60 * MB, 0, 0, false, false, NONE},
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
        {{1, 1, 1}, 3, 3},  {{50, 50, 1}, 2, 2}, {{500, 1}, 1, 0},
        {{16, 1}, 2, 0},    {{40, 31}, 2, 0},    {{40, 32}, 2, 2},
        {{60, 5, 5}, 3, 2}, {{60, 20, 1}, 3, 0}, {{2, 1, 1}, 3, 3},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(a);
        print_message("case %zu\n", i);
        const plan_rules rules = rules_from(a, 0);
        plan_bin bin = {0};
        file_list inputs = {0};
        for (const int64_t *size = cases[i].megabytes; *size; size++) {
            data_file f = file_of(a, *size * MB, 0);
            f.file.id = (int64_t)inputs.count;
            if (!plan_bin_add(&bin, &rules, TASK_MERGE, &f))
                break;
            LIST_ADD(a, &inputs, f);
        }
        assert_int_equal(inputs.count, cases[i].packed);
        plan_trim_merge(&inputs, &rules);
        assert_int_equal(inputs.count, cases[i].merged);
    }
}

static void full_takes_what_would_wait(void **state) {
    (void)state;
    SCRATCH(a);
    plan_rules rules = rules_from(a, 0);
    rules.full = true;
    const data_file large = file_of(a, 60 * MB, 0), touched = file_of(a, MB, 1);
    assert_true(plan_may_merge(&rules, &large) && plan_may_merge(&rules, &touched));
    assert_true(plan_wants_rewrite(&rules, &touched));
    assert_false(plan_wants_rewrite(&rules, &large));
    rules.rewrite_follows = true;
    assert_false(plan_may_merge(&rules, &touched));

    plan_bin bin = {0};
    file_list inputs = {0};
    for (int i = 0; i < 3; i++) {
        assert_true(plan_bin_add(&bin, &rules, TASK_MERGE, &large));
        LIST_ADD(a, &inputs, large);
    }
    plan_trim_merge(&inputs, &rules);
    assert_int_equal(inputs.count, 3);
    assert_int_equal(plan_merged_files(&inputs, &rules), 2);
    inputs.count = 2;
    plan_trim_merge(&inputs, &rules);
    assert_int_equal(inputs.count, 0);
}

static void inlined_deletes_wait_for_a_large_delete_file(void **state) {
    (void)state;
    SCRATCH(a);
    plan_rules rules = rules_from(a, 0);
    data_file f = file_of(a, MB, 100);
    stored_file *deletes = f.delete_files.items;
    deletes->bytes = 2000;
    assert_false(plan_wants_delete_file(&rules, &f));
    LIST_ADD(a, &f.inlined_deletes, (deletion){0, HEAD});
    assert_true(plan_wants_delete_file(&rules, &f));
    deletes->bytes = 10000;
    assert_false(plan_wants_delete_file(&rules, &f));
    assert_true(plan_wants_delete_file(&(plan_rules){.full = true}, &f));
    f.file.partial_max = INSERTED_AT + 1; /* the feed would misdate its deletes */
    assert_true(plan_wants_delete_file(&rules, &f));
    f.file.partial_max = NONE;
    while (f.inlined_deletes.count < 200)
        LIST_ADD(a, &f.inlined_deletes, (deletion){(int64_t)f.inlined_deletes.count, HEAD});
    assert_true(plan_wants_delete_file(&rules, &f));
}

/* A settled table, and a commit and a run in turn, with all history kept. A commit adds one version
 * each of a block of rows, and a merge puts the versions of a block into separate outputs. */

enum {
    BLOCK_ROWS = 200,
    ROW_BYTES = 60,
    FOOTER_BYTES = 1500,
    DELETE_BYTES = 4,
    SETTLED_BLOCKS = 500,
    MOST_ROUNDS = 1000,
};

typedef struct block_version {
    int64_t block, begin, end, file_id;
} block_version;

typedef struct simulation {
    arena *arena;
    plan_rules rules;
    LIST(block_version) versions; /* oldest first */
    int64_list live_ids;
    int64_t next_id;
} simulation;

static data_file describe(const simulation *s, int64_t id) {
    data_file f = {.file = {.id = id, .begin = INT64_MAX, .end = NONE}, .row_id_start = NONE};
    stored_file deletes = {.begin = INT64_MAX, .end = NONE};
    for (size_t i = 0; i < s->versions.count; i++) {
        const block_version *v = &s->versions.items[i];
        if (v->file_id != id)
            continue;
        f.file.rows += BLOCK_ROWS;
        f.file.begin = MIN(f.file.begin, v->begin);
        f.file.partial_max = MAX(f.file.partial_max, v->begin);
        if (v->end == NONE)
            continue;
        deletes.rows += BLOCK_ROWS;
        deletes.begin = MIN(deletes.begin, v->end);
        deletes.partial_max = MAX(deletes.partial_max, v->end);
    }
    f.file.bytes = FOOTER_BYTES + f.file.rows * ROW_BYTES;
    deletes.bytes = FOOTER_BYTES + deletes.rows * DELETE_BYTES;
    if (deletes.rows)
        LIST_ADD(s->arena, &f.delete_files, deletes);
    return f;
}

static void commit(simulation *s, int64_t block, int64_t snapshot) {
    for (size_t i = 0; i < s->versions.count; i++)
        if (s->versions.items[i].block == block && s->versions.items[i].end == NONE)
            s->versions.items[i].end = snapshot;
    LIST_ADD(s->arena, &s->versions, (block_version){block, snapshot, NONE, s->next_id});
}

/* Returns the bytes written. */
static int64_t merge(simulation *s) {
    file_list inputs = {0};
    for (size_t i = 0; i < s->live_ids.count; i++)
        LIST_ADD(s->arena, &inputs, describe(s, s->live_ids.items[i]));
    plan_trim_merge(&inputs, &s->rules);
    int layers[SETTLED_BLOCKS + MOST_ROUNDS] = {0}, outputs = 0;
    for (size_t i = 0; i < s->versions.count; i++) {
        const block_version *v = &s->versions.items[i];
        layers[v->block] += file_list_find(&inputs, v->file_id) != NULL;
        outputs = MAX(outputs, layers[v->block]);
    }
    if ((size_t)outputs >= inputs.count)
        return 0;
    for (size_t i = s->versions.count; i-- > 0;) {
        block_version *v = &s->versions.items[i];
        if (file_list_find(&inputs, v->file_id))
            v->file_id = s->next_id + --layers[v->block];
    }
    size_t kept = 0;
    for (size_t i = 0; i < s->live_ids.count; i++)
        if (!file_list_find(&inputs, s->live_ids.items[i]))
            s->live_ids.items[kept++] = s->live_ids.items[i];
    s->live_ids.count = kept;
    int64_t bytes = 0;
    for (; outputs > 0; outputs--) {
        const data_file f = describe(s, s->next_id);
        bytes += f.file.bytes + (f.delete_files.count ? f.delete_files.items[0].bytes : 0);
        LIST_ADD(s->arena, &s->live_ids, s->next_id++);
    }
    return bytes;
}

static void frequent_runs_rewrite_each_byte_a_few_times(void **state) {
    (void)state;
    static const struct {
        const char *what;
        int64_t first_block, blocks; /* that the commits write in turn */
        int64_t rounds, most_ratio;
        size_t most_files;
    } cases[] = {
        {"appends", SETTLED_BLOCKS, MOST_ROUNDS, 48, 5, 8},
        {"appends", SETTLED_BLOCKS, MOST_ROUNDS, 1000, 8, 12},
        {"updates", 0, SETTLED_BLOCKS, 48, 5, 8},
        {"updates", 0, SETTLED_BLOCKS, 1000, 8, 12},
        {"updates of a fifth, ten times over", 0, 100, 1000, 8, 32},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(a);
        simulation s = {.arena = a, .rules = rules_from(a, 0)};
        for (int64_t block = 0; block < SETTLED_BLOCKS; block++)
            commit(&s, block, 1);
        LIST_ADD(a, &s.live_ids, s.next_id++);
        int64_t written = 0;
        size_t most_files = 0;
        for (int64_t round = 0; round < cases[i].rounds; round++) {
            commit(&s, cases[i].first_block + round % cases[i].blocks, 2 + round);
            LIST_ADD(a, &s.live_ids, s.next_id++);
            for (int64_t bytes; (bytes = merge(&s)) > 0;) /* as the planner's passes do */
                written += bytes;
            most_files = MAX(most_files, s.live_ids.count);
        }
        const int64_t ingested = cases[i].rounds * (FOOTER_BYTES + BLOCK_ROWS * ROW_BYTES);
        print_message("%s, %d rounds: %.1f bytes a byte, %zu files\n", cases[i].what,
                      (int)cases[i].rounds, (double)written / (double)ingested, most_files);
        assert_in_range(written, 1, cases[i].most_ratio * ingested);
        assert_in_range(most_files, 1, cases[i].most_files);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_file_is_judged),
        cmocka_unit_test(files_are_packed_and_trimmed),
        cmocka_unit_test(full_takes_what_would_wait),
        cmocka_unit_test(inlined_deletes_wait_for_a_large_delete_file),
        cmocka_unit_test(frequent_runs_rewrite_each_byte_a_few_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
