/* The pure decisions behind expiry and the sweep: snapshot sets, retention, names, sets of files.
 */
#include "lake/files/inventory.h"
#include "lake/history/retention.h"

#include <setjmp.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

enum {
    IDS = 8
};

static bool sees_by_search(unsigned members, int64_t head, int64_t begin, int64_t end) {
    for (int64_t id = begin; id < end; id++)
        if (id > head || (members >> id & 1U))
            return true;
    return false;
}

static void every_small_set_agrees_with_a_search(void **state) {
    (void)state;
    for (unsigned members = 1; members < 1U << IDS; members++) {
        arena a = {0};
        snapshot_set set = {0};
        int64_t head = NONE;
        for (int64_t id = 0; id < IDS; id++) {
            if (members >> id & 1U) {
                snapshot_set_add(&set, &a, id);
                head = id;
            }
        }
        for (size_t i = 1; i < set.count; i++)
            assert_true(set.items[i].first > set.items[i - 1].last + 1);
        for (int64_t begin = 0; begin < IDS + 3; begin++) {
            assert_true(snapshot_set_sees(&set, begin, NONE));
            for (int64_t end = 0; end < IDS + 3; end++)
                assert_int_equal(snapshot_set_sees(&set, begin, end),
                                 sees_by_search(members, head, begin, end));
        }
        arena_free(&a);
    }
}

/* `expected` has a letter for each time: k for kept, x for expired. The ids have gaps. */
static void assert_retains(const char *expected, int64_t cutoff_us, const int64_t *times_us) {
    arena a = {0};
    timeline snapshots = {0};
    const size_t count = strlen(expected);
    for (size_t i = 0; i < count; i++) {
        snapshot_set_add(&snapshots.ids, &a, (int64_t)(i + i / 2));
        LIST_ADD(&a, &snapshots.times_us, times_us[i]);
    }
    const retention_plan plan =
        retention_decide(&a, &snapshots, &(retention_policy){.cutoff_us = cutoff_us});
    char *found = arena_alloc(&a, count + 1, 1);
    for (size_t i = 0; i < count; i++)
        found[i] = retention_reason(&plan, (int64_t)(i + i / 2), times_us[i]) ? 'k' : 'x';
    assert_string_equal(found, expected);
    arena_free(&a);
}

static void the_whole_window_stays_readable(void **state) {
    (void)state;
    const int64_t times_us[] = {10, 20, 30, 40, 50};
    assert_retains("kkkkk", 5, times_us);
    assert_retains("kkkkk", 15, times_us);
    assert_retains("xkkkk", 29, times_us);
    assert_retains("xxkkk", 30, times_us);
    assert_retains("xxxxk", 99, times_us);
}

static void clocks_that_disagree_keep_more(void **state) {
    (void)state;
    assert_retains("xkxkk", 45, (const int64_t[]){10, 40, 20, 30, 50});
    assert_retains("kxxk", 45, (const int64_t[]){90, 10, 20, 30});
    assert_retains("xxkk", 45, (const int64_t[]){20, 20, 20, 50});
}

static void an_unreadable_time_is_kept_and_stands_for_no_moment(void **state) {
    (void)state;
    assert_retains("xkkk", 45, (const int64_t[]){10, 20, UNKNOWN_TIME, 50});
    assert_retains("kk", 45, (const int64_t[]){10, UNKNOWN_TIME});
}

#define NAME "ducklake-019b5412-d123-7abc-8def-d123456789ab"

static void names_tell_who_wrote_a_file(void **state) {
    (void)state;
    static const struct {
        const char *name;
        file_author author;
    } cases[] = {
        {NAME ".parquet", AUTHOR_DUCKLAKE},
        {NAME "-delete.parquet", AUTHOR_DUCKLAKE},
        {NAME "-delete.puffin", AUTHOR_DUCKLAKE},
        {"ducklake-.parquet", AUTHOR_DUCKLAKE},
        {"ducklake-delete.puffin", AUTHOR_DUCKLAKE},
        {NAME "-d0123abcd.parquet", AUTHOR_DREDGE},
        {NAME "-d0123abcd-delete.parquet", AUTHOR_DREDGE},
        {NAME "-d0123abcd-delete.puffin", AUTHOR_DREDGE},
        {NAME "-d0123abce.parquet", AUTHOR_OTHER_DREDGE},
        {NAME "-dffffffff-delete.puffin", AUTHOR_OTHER_DREDGE},
        {NAME ".parquet.bak", AUTHOR_UNKNOWN},
        {"copy of " NAME ".parquet", AUTHOR_UNKNOWN},
        {"", AUTHOR_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(file_author_of(cases[i].name, "0123abcd"), cases[i].author);
}

static bool holds(const place_set *set, const char *inside, uint64_t identity) {
    const lake_place place = {
        .path = inside, .inside = inside, .identified = true, .identity = identity};
    return place_set_has(set, &place);
}

static void a_file_is_spared_by_identity_path_or_if_need_be_name(void **state) {
    (void)state;
    arena a = {0};
    place_set set = {0};
    assert_false(holds(&set, "t/known", 1));
    place_set_add(
        &set, &a,
        &(lake_place){
            .path = "/d/t/known", .inside = "t/known", .identified = true, .identity = 1});
    place_set_add(&set, &a, &(lake_place){.path = "somewhere/lost"});
    place_set_seal(&set);
    assert_true(holds(&set, "t/link", 1));
    assert_true(holds(&set, "t/known", 2));
    assert_true(holds(&set, "u/lost", 3));
    assert_false(holds(&set, "u/known", 4));
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_set_agrees_with_a_search),
        cmocka_unit_test(the_whole_window_stays_readable),
        cmocka_unit_test(clocks_that_disagree_keep_more),
        cmocka_unit_test(an_unreadable_time_is_kept_and_stands_for_no_moment),
        cmocka_unit_test(names_tell_who_wrote_a_file),
        cmocka_unit_test(a_file_is_spared_by_identity_path_or_if_need_be_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
