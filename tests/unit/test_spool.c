/* A spool gives back what it was given, from memory and from its file. */
#include "base/spool.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    LARGE_BYTES = 3 << 20
};

static size_t size_of_record(int index) {
    return index % 1000 == 999 ? (size_t)(LARGE_BYTES - index) : (size_t)(index * 37 % 2001);
}

static void check_round_trip(int count) {
    arena a = {0};
    error err;
    char *pattern = arena_alloc(&a, LARGE_BYTES + (size_t)count, 1);
    for (int i = 0; i < LARGE_BYTES + count; i++)
        pattern[i] = (char)(i % 251);
    spool *s = spool_open(&a);
    for (int i = 0; i < count; i++)
        assert_int_equal(spool_add(s, pattern + i, size_of_record(i), &err), OK);
    assert_int_equal(spool_count(s), count);
    const int passes[] = {count / 2, count, count};
    size_t bytes = 0;
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        assert_int_equal(spool_rewind(s, &err), OK);
        for (int i = 0; i < passes[pass]; i++) {
            const void *record = spool_next(s, &bytes);
            assert_non_null(record);
            assert_int_equal((uintptr_t)record % _Alignof(max_align_t), 0);
            assert_int_equal(bytes, size_of_record(i));
            assert_int_equal(memcmp(record, pattern + i, bytes), 0);
        }
    }
    assert_null(spool_next(s, &bytes));
    assert_int_equal(spool_add(s, "late", 4, &err), FAILED);
    arena_free(&a);
}

static void records_come_back_in_order(void **state) {
    (void)state;
    const int counts[] = {0, 1, 100, 1000, 3500};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        check_round_trip(counts[i]);
}

static void only_a_large_spool_needs_the_temporary_folder(void **state) {
    (void)state;
    arena a = {0};
    error err;
    setenv("TMPDIR", "/dev/null/missing", 1);
    spool *s = spool_open(&a);
    assert_int_equal(spool_add(s, "small", 5, &err), OK);
    assert_int_equal(spool_add(s, arena_alloc(&a, LARGE_BYTES, 1), LARGE_BYTES, &err), FAILED);
    assert_non_null(strstr(err.message, "TMPDIR"));
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_in_order),
        cmocka_unit_test(only_a_large_spool_needs_the_temporary_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
