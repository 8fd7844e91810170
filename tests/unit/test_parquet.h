/* What the tests of src/parquet share: a folder, and whole files in memory. */
#ifndef DREDGE_TEST_PARQUET_H
#define DREDGE_TEST_PARQUET_H

#include "base/scratch.h"
#include "parquet/io.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

typedef struct fixture {
    arena arena;
    scratch *folder;
    error err;
} fixture;

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_fixture, close_fixture)
#define ASSERT_OK(f, call) assert_string_equal((call) == OK ? "OK" : (f)->err.message, "OK")
#define ASSERT_FAILS(f, call, code, words)                                                         \
    do {                                                                                           \
        assert_int_equal((call), (code));                                                          \
        assert_string_equal(strstr((f)->err.message, (words)) ? (words) : (f)->err.message,        \
                            (words));                                                              \
    } while (0)

static inline int open_fixture(void **state) {
    fixture *f = calloc(1, sizeof *f);
    *state = f;
    return f && scratch_open(&f->folder, &f->arena, &f->err) == OK ? 0 : -1;
}

static inline int close_fixture(void **state) {
    fixture *f = *state;
    arena_free(&f->arena);
    free(f);
    return 0;
}

static inline const char *new_path(fixture *f) {
    return scratch_file(f->folder, &f->arena, ".data");
}

static inline const char *save(fixture *f, const void *data, size_t bytes) {
    const char *path = new_path(f);
    arena a = {0};
    sink *to;
    ASSERT_OK(f, sink_open(&to, &a, path, false, &f->err));
    ASSERT_OK(f, sink_write(to, data, bytes, &f->err));
    ASSERT_OK(f, sink_finish(to, &f->err));
    arena_free(&a);
    return path;
}

static inline buffer load(fixture *f, const char *path) {
    source *from;
    ASSERT_OK(f, source_open(&from, &f->arena, path, INT64_MAX, &f->err));
    buffer file = {.arena = &f->arena};
    buffer_append(&file, from->tail.data, from->tail.bytes);
    return file;
}

/* A copy with nothing around it, so that the sanitizer sees any read outside. The caller frees. */
static inline uint8_t *exact_copy(const void *data, size_t bytes) {
    uint8_t *copy = malloc(MAX(bytes, 1));
    if (!copy)
        abort();
    return memcpy(copy, data, bytes);
}

static inline uint32_t next_random(uint64_t *seed) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 33);
}

#endif
