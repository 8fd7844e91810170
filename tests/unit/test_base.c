/* Arenas, lists, buffers, text, time, hashes and the thread pool. */
#include "base/arena.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/pool.h"
#include "base/text.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static int open_arena(void **state) {
    *state = calloc(1, sizeof(arena));
    return *state ? 0 : -1;
}

static int close_arena(void **state) {
    arena_free(*state);
    free(*state);
    return 0;
}

static void allocations_are_zeroed_aligned_and_apart(void **state) {
    static const size_t sizes[] = {0, 1, 7, 4096, 3, 1 << 20, 100, 70000, 17};
    unsigned char *blocks[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        blocks[i] = arena_alloc(*state, sizes[i], 1);
        assert_int_equal((uintptr_t)blocks[i] % _Alignof(max_align_t), 0);
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], 0);
        memset(blocks[i], (int)i + 1, sizes[i]);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], i + 1);
}

static void arena_copies_text(void **state) {
    assert_null(arena_strdup(*state, NULL));
    assert_string_equal(arena_strdup(*state, "lake"), "lake");
    assert_string_equal(arena_strndup(*state, "lake", 2), "la");
    assert_string_equal(arena_printf(*state, "%s %d", "file", 7), "file 7");
    assert_int_equal(strlen(arena_printf(*state, "%100000d", 1)), 100000);
}

typedef struct ticket {
    int *next, drawn;
} ticket;

static void draw(void *handle) {
    ticket *t = handle;
    t->drawn = ++*t->next;
}

static void cleanups_run_once_and_newest_first(void **state) {
    int next = 0;
    ticket older = {.next = &next}, newer = {.next = &next};
    arena_defer(*state, draw, &older);
    arena_defer(*state, draw, &newer);
    arena_free(*state);
    assert_string_equal(arena_strdup(*state, "again"), "again");
    arena_free(*state);
    assert_int_equal(newer.drawn, 1);
    assert_int_equal(older.drawn, 2);
}

static void lists_grow_side_by_side_and_sort(void **state) {
    enum {
        COUNT = 50000
    };
    int64_list evens = {0}, others = {0};
    LIST_SORT(&evens, compare_int64);
    assert_int_equal(LIST_LOWER_BOUND(&evens, &(int64_t){1}, compare_int64), 0);
    for (int64_t i = 0; i < COUNT; i++) {
        LIST_ADD(*state, &evens, i * 7919 % COUNT * 2); /* a prime stride visits each once */
        LIST_ADD(*state, &others, -i);
    }
    LIST_SORT(&evens, compare_int64);
    for (int64_t i = 0; i < COUNT; i++) {
        assert_int_equal(evens.items[i], i * 2);
        assert_int_equal(others.items[i], -i);
        assert_int_equal(LIST_LOWER_BOUND(&evens, &(int64_t){i * 2}, compare_int64), i);
        assert_int_equal(LIST_LOWER_BOUND(&evens, &(int64_t){i * 2 + 1}, compare_int64), i + 1);
    }
    assert_true(compare_int64(&(int64_t){INT64_MIN}, &(int64_t){INT64_MAX}) < 0);
}

static void buffers_hold_text_and_bytes(void **state) {
    buffer b = {.arena = *state};
    buffer_clear(&b);
    buffer_separate(&b, ", ");
    assert_string_equal(buffer_text(&b), "");
    buffer_add(&b, "a");
    buffer_separate(&b, ", ");
    buffer_printf(&b, "%03d", 7);
    buffer_add_byte(&b, '!');
    assert_string_equal(buffer_text(&b), "a, 007!");
    buffer_clear(&b);
    assert_string_equal(buffer_text(&b), "");
    buffer_append(&b, "x\0y", 3);
    assert_int_equal(b.bytes, 3);
    assert_memory_equal(b.data, "x\0y", 4);
}

static void printing_is_whole_at_every_capacity(void **state) {
    for (int width = 1; width < 1100; width++) {
        buffer b = {.arena = *state};
        buffer_add(&b, "<");
        buffer_printf(&b, "%*s", width, ">");
        assert_int_equal(b.bytes, width + 1);
        assert_int_equal(b.data[0], '<');
        assert_string_equal(b.data + width, ">");
    }
}

static void text_is_compared_trimmed_and_decoded(void **state) {
    assert_true(text_equal(NULL, NULL) && text_equal("a", "a"));
    assert_false(text_equal(NULL, "") || text_equal("", NULL) || text_equal("a", "A"));
    assert_true(text_starts_with("lake", "la") && text_starts_with("", ""));
    assert_false(text_starts_with("la", "lake"));
    assert_true(text_ends_with("lake", "ke") && text_ends_with("lake", "lake"));
    assert_false(text_ends_with("ke", "lake"));
    assert_string_equal(text_trim(*state, " \t7 days\r\n"), "7 days");
    assert_string_equal(text_trim(*state, "  "), "");
    assert_string_equal(text_percent_decode(*state, "a%20b%2f%C3%A4+"), "a b/\xc3\xa4+");
    assert_string_equal(text_percent_decode(*state, "%zz %2541 %4"), "%zz %41 %4");
    assert_string_equal(text_percent_decode(*state, "%"), "%");
}

static void paths_split_at_the_last_slash(void **state) {
    static const char *const cases[][3] = {{"/a/b.parquet", "/a/", "b.parquet"},
                                           {"b", "", "b"},
                                           {"s3://a//", "s3://a//", ""},
                                           {"", "", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(path_folder(*state, cases[i][0]), cases[i][1]);
        assert_string_equal(path_name(cases[i][0]), cases[i][2]);
    }
}

static void times_are_read_in_every_spelling(void **state) {
    static const char *const cases[][2] = {
        {"2026-01-31", "2026-01-31 00:00:00.000000+00"},
        {"2026-01-31T12:34Z", "2026-01-31 12:34:00.000000+00"},
        {"2026-01-31 12:00:00.5+01", "2026-01-31 11:00:00.500000+00"},
        {"2026-01-31 12:00:00.123456789+01:30", "2026-01-31 10:30:00.123456+00"},
        {"2026-01-31 23:00:00-0130", "2026-02-01 00:30:00.000000+00"},
        {"2024-02-29t00:00:01z", "2024-02-29 00:00:01.000000+00"},
        {"1969-12-31 23:59:59.75", "1969-12-31 23:59:59.750000+00"},
    };
    int64_t time_us;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(time_parse(&time_us, cases[i][0]));
        assert_string_equal(time_format_sql(*state, time_us), cases[i][1]);
    }
    assert_true(time_parse(&time_us, "2001-09-09 01:46:40"));
    assert_int_equal(time_us, 1000000000 * SECOND_US);
    assert_string_equal(time_format_iso(*state, time_us + 999999), "2001-09-09T01:46:40Z");
}

static void impossible_times_are_refused(void **state) {
    (void)state;
    static const char *const cases[] = {
        NULL,         "",           "soon",          "2026-1-31",         "2026-02-29",
        "2026-00-10", "2026-13-01", "2026-01-00",    "2026-01-31 24:00",  "2026-01-31 12:60",
        "2026-04-31", "2026-01",    "2026-01-31 12", "2026-01-31 12:00+", "2026-01-31 12:00Zulu",
    };
    int64_t time_us;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(time_parse(&time_us, cases[i]));
}

static void times_survive_formatting(void **state) {
    for (int64_t time_us = -20000 * DAY_US; time_us < 50000 * DAY_US;
         time_us += 37 * DAY_US + 12345678901) {
        int64_t read_us;
        assert_true(time_parse(&read_us, time_format_sql(*state, time_us)));
        assert_int_equal(read_us, time_us);
    }
}

static void hashes_and_spellings_match_the_standards(void **state) {
    assert_int_equal(crypto_hash64("abc", 3), UINT64_C(0xba7816bf8f01cfea)); /* FIPS 180 */
    assert_string_equal(hex_encode(*state, "\x00\x7f\xff", 3), "007fff");
    static const char *const encoded[] = {"",         "Zg==",     "Zm8=",    "Zm9v", /* RFC 4648 */
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    size_t bytes;
    for (size_t i = 0; i < COUNT_OF(encoded); i++) {
        assert_string_equal(base64_encode(*state, "foobar", i), encoded[i]);
        const uint8_t *decoded = base64_decode(*state, &bytes, encoded[i]);
        assert_non_null(decoded);
        assert_int_equal(bytes, i);
        assert_memory_equal(decoded, "foobar", i);
    }
    assert_null(base64_decode(*state, &bytes, "Zm9"));
    assert_null(base64_decode(*state, &bytes, "Zm!v"));
}

static void uuids_are_version_7_and_sort_by_time(void **state) {
    const char *first = crypto_uuid(*state);
    assert_int_equal(strlen(first), 36);
    assert_true(first[8] == '-' && first[13] == '-' && first[18] == '-' && first[23] == '-');
    assert_int_equal(first[14], '7');
    assert_non_null(strchr("89ab", first[19]));
    assert_string_not_equal(first, crypto_uuid(*state));
    clock_sleep_us(2 * MILLISECOND_US);
    assert_true(strcmp(first, crypto_uuid(*state)) < 0);
}

enum {
    ROWS = 40,
    COLUMNS = 50,
    CELLS = ROWS * COLUMNS
};

typedef struct grid {
    pool *pool;
    size_t bad_cell; /* CELLS for none */
    atomic_int visits[CELLS];
} grid;

typedef struct grid_row {
    grid *grid;
    size_t first_cell;
} grid_row;

static status visit_cell(void *context, size_t index, error *err) {
    const grid_row *row = context;
    const size_t cell = row->first_cell + index;
    row->grid->visits[cell]++;
    if (cell != row->grid->bad_cell)
        return OK;
    error_set(err, CORRUPT, "cell %zu", cell);
    return CORRUPT;
}

static status visit_row(void *context, size_t index, error *err) {
    grid_row row = {context, index * COLUMNS};
    return pool_for(row.grid->pool, COLUMNS, visit_cell, &row, err);
}

static grid *new_grid(arena *a, pool *p, size_t bad_cell) {
    grid *g = NEW(a, grid);
    g->pool = p;
    g->bad_cell = bad_cell;
    return g;
}

static void nested_loops_visit_each_index_once(void **state) {
    error err;
    for (int threads = 1; threads <= 8; threads++) {
        grid *g = new_grid(*state, pool_open(*state, threads), CELLS);
        assert_int_equal(pool_for(g->pool, 0, visit_row, g, &err), OK);
        assert_int_equal(pool_for(g->pool, ROWS, visit_row, g, &err), OK);
        for (size_t cell = 0; cell < CELLS; cell++)
            assert_int_equal(g->visits[cell], 1);
    }
}

static void a_failure_ends_the_loops_but_not_the_pool(void **state) {
    error err;
    for (int threads = 1; threads <= 8; threads++) {
        grid *g = new_grid(*state, pool_open(*state, threads), 123);
        assert_int_equal(pool_for(g->pool, ROWS, visit_row, g, &err), CORRUPT);
        assert_string_equal(err.message, "cell 123");
        /* With more threads, how far the others got is a matter of chance. */
        for (size_t cell = 0; cell < CELLS; cell++)
            assert_in_range(g->visits[cell], cell <= 123, threads > 1 || cell <= 123);

        g = new_grid(*state, g->pool, CELLS);
        assert_int_equal(pool_for(g->pool, ROWS, visit_row, g, &err), OK);
        assert_int_equal(g->visits[CELLS - 1], 1);
    }
}

static void versions_are_ordered_by_their_numbers(void **state) {
    (void)state;
    const char *const rising[] = {"",         "mr",           "mr 1.0",    "mr 1.2.8 (b)",
                                  "mr 1.2.9", "mr 1.2.9 (b)", "mr 1.2.10", "mr 1.10.0",
                                  "mr 2",     "rs 0.1"};
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        for (size_t j = 0; j < COUNT_OF(rising); j++) {
            const int order = text_compare_versions(rising[i], rising[j]);
            assert_true((order < 0) == (i < j) && (order > 0) == (i > j));
        }
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, open_arena, close_arena)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(allocations_are_zeroed_aligned_and_apart),
        TEST(arena_copies_text),
        TEST(versions_are_ordered_by_their_numbers),
        TEST(cleanups_run_once_and_newest_first),
        TEST(lists_grow_side_by_side_and_sort),
        TEST(buffers_hold_text_and_bytes),
        TEST(printing_is_whole_at_every_capacity),
        TEST(text_is_compared_trimmed_and_decoded),
        TEST(paths_split_at_the_last_slash),
        TEST(times_are_read_in_every_spelling),
        TEST(impossible_times_are_refused),
        TEST(times_survive_formatting),
        TEST(hashes_and_spellings_match_the_standards),
        TEST(uuids_are_version_7_and_sort_by_time),
        TEST(nested_loops_visit_each_index_once),
        TEST(a_failure_ends_the_loops_but_not_the_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
