/* Deletion vectors, bare and in Puffin containers. */
#include "parquet/vector.h"

#include "test_parquet.h"

#include <zlib.h>

/* What DuckDB 1.5.5 wrote for the deletion of positions 3, 5, 64 and 99999. */
static const char STOCK[] =
    "\x00\x00\x00\x30\xd1\xd3\x39\x64\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x3a\x30"
    "\x00\x00\x02\x00\x00\x00\x00\x00\x02\x00\x01\x00\x00\x00\x18\x00\x00\x00\x1e\x00\x00\x00"
    "\x03\x00\x05\x00\x40\x00\x9f\x86\x43\x42\xc2\x1f";

static buffer encode(fixture *f, const deletion_list *deletions) {
    const char *path = new_path(f);
    int64_t bytes;
    ASSERT_OK(f, vector_write(&bytes, path, deletions, &f->err));
    const buffer file = load(f, path);
    assert_int_equal(file.bytes, bytes);
    return file;
}

static const char *print(fixture *f, const deletion_list *deletions) {
    buffer text = {.arena = &f->arena};
    for (size_t i = 0; i < deletions->count; i++) {
        buffer_separate(&text, " ");
        buffer_printf(&text, "%d@%d", (int)deletions->items[i].position,
                      (int)deletions->items[i].snapshot);
    }
    return buffer_text(&text);
}

/* Single positions, a dense stretch and a run, which Roaring stores in three ways. */
static deletion_list every_kind(fixture *f) {
    deletion_list all = {0};
    for (int64_t at = 0; at < 200000; at++)
        if (at < 65536 ? at % 1000 == 7 : at < 131072 ? at % 3 == 0 : at < 131500)
            LIST_ADD(&f->arena, &all, (deletion){at, -1});
    return all;
}

static void a_stock_vector_is_read_and_written_alike(void **state) {
    fixture *f = *state;
    const char *path = save(f, STOCK, sizeof STOCK - 1);
    deletion_list found = {0};
    ASSERT_FAILS(f, vector_read(&found, &f->arena, path, 99999, &f->err), CORRUPT, path);
    ASSERT_OK(f, vector_read(&found, &f->arena, path, 100000, &f->err));
    assert_string_equal(print(f, &found), "3@-1 5@-1 64@-1 99999@-1");
    const buffer ours = encode(f, &found);
    assert_int_equal(ours.bytes, sizeof STOCK - 1);
    assert_memory_equal(ours.data, STOCK, ours.bytes);
}

static void positions_survive_in_every_kind_of_bitmap(void **state) {
    fixture *f = *state;
    deletion_list all = every_kind(f), found = {0};
    LIST_ADD(&f->arena, &all, (deletion){(INT64_C(5) << 32) + 1, -1});
    const buffer empty = encode(f, &found), file = encode(f, &all);
    ASSERT_OK(f, vector_parse(&found, &f->arena, empty.data, empty.bytes, 0, &f->err));
    ASSERT_OK(f, vector_parse(&found, &f->arena, file.data, file.bytes, INT64_MAX, &f->err));
    assert_int_equal(found.count, all.count);
    assert_memory_equal(found.items, all.items, all.count * sizeof(deletion));
}

/* Vector i holds the positions whose bits are set in `masks[i]`. */
static buffer container(fixture *f, const int masks[2], const char *const snapshots[2]) {
    buffer file = {.arena = &f->arena}, json = {.arena = &f->arena};
    buffer_add(&file, "PFA1");
    buffer_add(&json, "{\"blobs\": [{\"type\": \"something-else\"}");
    for (int i = 0; i < 2; i++) {
        deletion_list deletions = {0};
        for (int bit = 0; bit < 8; bit++)
            if (masks[i] >> bit & 1)
                LIST_ADD(&f->arena, &deletions, (deletion){bit, -1});
        const buffer vector = encode(f, &deletions);
        buffer_printf(&json,
                      ", {\"type\": \"deletion-vector-v1\", \"offset\": %zu, \"length\": %zu, "
                      "\"properties\": {\"ducklake-snapshot-id\": \"%s\"}}",
                      file.bytes, vector.bytes, snapshots[i]);
        buffer_append(&file, vector.data, vector.bytes);
    }
    buffer_add(&json, "]}");
    buffer_printf(&file, "PFA1%s", json.data);
    buffer_add_little(&file, json.bytes, 8); /* and no flags */
    buffer_add(&file, "PFA1");
    return file;
}

static status read_container(deletion_list *out, fixture *f, int later_mask, const char *later) {
    const buffer file = container(f, (int[]){0x0a, later_mask}, (const char *[]){"4", later});
    return vector_parse(out, &f->arena, file.data, file.bytes, 8, &f->err);
}

static void a_position_has_the_snapshot_of_its_first_vector(void **state) {
    fixture *f = *state;
    deletion_list found = {0};
    ASSERT_FAILS(f, read_container(&found, f, 0x03, "9"), CORRUPT, "lacks rows");
    ASSERT_FAILS(f, read_container(&found, f, 0x0a, "3"), CORRUPT, "order");
    ASSERT_FAILS(f, read_container(&found, f, 0x0a, "9x"), CORRUPT, "not a number");
    ASSERT_OK(f, read_container(&found, f, 0x8f, "9"));
    assert_string_equal(print(f, &found), "0@9 1@4 2@9 3@4 7@9");
}

static status parse_and_check(fixture *f, const uint8_t *file, size_t bytes) {
    enum {
        ROWS = 200000
    };
    arena a = {0};
    deletion_list found = {0};
    const status result = vector_parse(&found, &a, file, bytes, ROWS, &f->err);
    bool is_sound = true;
    for (size_t i = 0; i < found.count; i++)
        is_sound &= found.items[i].position < ROWS &&
                    found.items[i].position > (i ? found.items[i - 1].position : -1);
    arena_free(&a);
    assert_true(is_sound);
    return result;
}

static void cut_or_changed_files_are_refused_or_harmless(void **state) {
    fixture *f = *state;
    const buffer files[] = {container(f, (int[]){1, 3}, (const char *[]){"1", "2"}),
                            load(f, save(f, STOCK, sizeof STOCK - 1))};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        for (size_t at = 0; at < files[i].bytes; at++) {
            uint8_t *cut = exact_copy(files[i].data, at);
            uint8_t *changed = exact_copy(files[i].data, files[i].bytes);
            changed[at] ^= 1 << at % 8;
            assert_int_equal(parse_and_check(f, cut, at), CORRUPT);
            /* A container's footer has no checksum. */
            assert_true(parse_and_check(f, changed, files[i].bytes) != OK || i == 0);
            free(cut);
            free(changed);
        }
    }
}

static void bad_bitmaps_under_a_good_checksum_are_harmless(void **state) {
    fixture *f = *state;
    const deletion_list all = every_kind(f);
    const buffer files[] = {encode(f, &all), load(f, save(f, STOCK, sizeof STOCK - 1))};
    uint64_t seed = 2;
    int refused = 0;
    for (int round = 0; round < 3000; round++) {
        const buffer *file = &files[round % 20 != 0];
        uint8_t *copy = exact_copy(file->data, file->bytes);
        const size_t at = 8 + next_random(&seed) % MIN(file->bytes - 12, 60);
        copy[at] = (uint8_t)next_random(&seed);
        const uLong crc = crc32_z(0, copy + 4, file->bytes - 8);
        for (size_t i = 0; i < 4; i++)
            copy[file->bytes - 1 - i] = (uint8_t)(crc >> (8 * i));
        refused += parse_and_check(f, copy, file->bytes) == CORRUPT;
        free(copy);
    }
    assert_in_range(refused, 1000, 2900);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_stock_vector_is_read_and_written_alike),
        TEST(positions_survive_in_every_kind_of_bitmap),
        TEST(a_position_has_the_snapshot_of_its_first_vector),
        TEST(cut_or_changed_files_are_refused_or_harmless),
        TEST(bad_bitmaps_under_a_good_checksum_are_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
