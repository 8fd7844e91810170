/* The rules of sorting across files, on files that are lists of keys. */
#include "compact/plan/order/regroup.h"

#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

enum {
    TARGET = 100, /* a key is a byte */
    MOST_KEYS = 100000,
};

/* `data.row_id_start` is where a file's keys start in `keys`. */
typedef struct table {
    arena *arena;
    int64_list keys;
    LIST(placed_file) files;
    int64_t next_id, written;
    uint64_t random;
} table;

static void add_file(table *t, const int64_t *keys, int64_t count, uint64_t run) {
    static const partition only;
    placed_file f = {.data = {.file = {.id = t->next_id++, .bytes = count, .rows = count},
                              .row_id_start = (int64_t)t->keys.count},
                     .partition = &only,
                     .low = keys[0],
                     .high = keys[count - 1],
                     .run = run};
    for (int64_t i = 0; i < count; i++)
        LIST_ADD(t->arena, &t->keys, keys[i]);
    LIST_ADD(t->arena, &t->files, f);
}

static int64_t next_random(table *t, int64_t below) {
    t->random = t->random * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(t->random >> 33) % below;
}

static void append(table *t, int64_t count, int64_t first, int64_t width) {
    int64_t keys[TARGET];
    for (int64_t i = 0; i < count; i++)
        keys[i] = first + next_random(t, width);
    list_sort(keys, (size_t)count, sizeof keys[0], compare_int64);
    add_file(t, keys, count, (uint64_t)t->next_id);
}

static void sort_files(table *t, file_span inputs) {
    SCRATCH(a);
    int64_list keys = {0};
    for (size_t i = 0; i < inputs.count; i++)
        for (int64_t k = 0; k < inputs.items[i].data.file.rows; k++)
            LIST_ADD(a, &keys, t->keys.items[inputs.items[i].data.row_id_start + k]);
    LIST_SORT(&keys, compare_int64);
    const uint64_t run = (uint64_t)t->next_id;
    for (size_t at = 0; at < keys.count; at += TARGET)
        add_file(t, keys.items + at, (int64_t)MIN(keys.count - at, TARGET), run);
    t->written += (int64_t)keys.count;
    for (size_t i = 0; i < inputs.count; i++)
        inputs.items[i].data.file.end = 1;
}

/* Returns the number of rounds. */
static int bring_to_rest(table *t, regroup_aim aim, int64_t task_bytes) {
    const regroup_rules rules = {aim, true, TARGET, task_bytes};
    for (int round = 0;; round++) {
        assert_true(round < 64);
        SCRATCH(a);
        const file_span before = {t->files.items, t->files.count};
        const regrouping_list tasks = regroup_files(a, before, &rules);
        if (!tasks.count)
            return round;
        t->files.items = NULL;
        t->files.count = t->files.capacity = 0;
        for (size_t i = 0; i < tasks.count; i++) {
            assert_true(tasks.items[i].bytes <= task_bytes);
            assert_true(i == 0 || tasks.items[i].urgency <= tasks.items[i - 1].urgency);
            sort_files(t, tasks.items[i].files);
        }
        for (size_t i = 0; i < before.count; i++)
            if (!before.items[i].data.file.end)
                LIST_ADD(t->arena, &t->files, before.items[i]);
    }
}

static void bounded_tasks_order_a_large_table(void **state) {
    (void)state;
    static const int64_t widths[] = {1, 3, 500, MOST_KEYS};
    for (uint64_t seed = 0; seed < 12; seed++) {
        SCRATCH(a);
        table t = {.arena = a, .random = seed};
        for (int i = 0; i < 400; i++)
            append(&t, 1 + next_random(&t, TARGET), seed % 3 ? 0 : next_random(&t, MOST_KEYS),
                   widths[seed % COUNT_OF(widths)]);
        const int64_t stored = (int64_t)t.keys.count;
        bring_to_rest(&t, REGROUP_FULL, 16 * TARGET);
        for (size_t i = 0; i < t.files.count; i++)
            for (size_t k = 0; k < i; k++)
                assert_false(files_overlap(&t.files.items[i], &t.files.items[k]));
        assert_true((int64_t)t.files.count <= 2 * stored / TARGET);
        assert_true(t.written <= 4 * stored);
    }
}

static void frequent_runs_rewrite_each_byte_a_few_times(void **state) {
    (void)state;
    SCRATCH(a);
    table t = {.arena = a};
    for (int i = 0; i < 500; i++) {
        append(&t, 50, 0, MOST_KEYS);
        bring_to_rest(&t, REGROUP_CLUSTER, INT32_MAX);
        assert_true(span_depth((file_span){t.files.items, t.files.count}) <= 6);
    }
    assert_true(t.written <= 8 * 500 * 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounded_tasks_order_a_large_table),
        cmocka_unit_test(frequent_runs_rewrite_each_byte_a_few_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
