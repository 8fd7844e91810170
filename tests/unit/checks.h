/* cmocka, and what tests of functions that return a status share. */
#ifndef DREDGE_TESTS_CHECKS_H
#define DREDGE_TESTS_CHECKS_H

#include "base/arena.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#pragma push_macro("fail")
#undef fail
#include <cmocka.h>
#pragma pop_macro("fail")

/* Every test gets an arena as its state. */
#define TEST(function) cmocka_unit_test_setup_teardown(function, open_test_arena, free_test_arena)

static inline int open_test_arena(void **state) {
    static arena memory;
    *state = &memory;
    return 0;
}

static inline int free_test_arena(void **state) {
    arena_free(*state);
    return 0;
}

/* Each shows both texts when it fails. */
#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
#define assert_ok(call, err) assert_string_equal((call) == OK ? "OK" : (err).message, "OK")

static inline void write_text_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

#endif
