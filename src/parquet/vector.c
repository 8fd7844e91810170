/* A vector is its length, a magic, Roaring bitmaps under the high halves of their positions, and a
 * CRC. A Puffin container is several of them, listed by a JSON footer. CRoaring does not validate
 * what it reads, so a bitmap is only ever walked, and each position is checked as it comes. */
#include "parquet/vector.h"

#include "base/json.h"
#include "parquet/io.h"

#include <errno.h>
#include <inttypes.h>
#include <roaring/roaring.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define VECTOR_MAGIC "\xD1\xD3\x39\x64"
#define PUFFIN_MAGIC "PFA1"

enum {
    WORD_BYTES = 4,            /* a length, a magic, a key or a CRC */
    PUFFIN_TRAILER_BYTES = 12, /* the length of the JSON, flags and the magic */
    PUFFIN_JSON_LIMIT_BYTES = 16 << 20,
    ROARING_PLAIN_COOKIE = 12346, /* a count of containers follows it */
    ROARING_MOST_CONTAINERS = 65536,
};

typedef struct position_reader {
    arena *arena;
    deletion_list found;
    int64_t data_rows, snapshot;
    int64_t high_bits; /* of the bitmap that is being walked */
} position_reader;

static uint32_t take_little(cursor *in) {
    const span word = cursor_take(in, WORD_BYTES);
    return word.data ? load_little_u32(word.data) : 0;
}

static uint32_t take_big(cursor *in) {
    return __builtin_bswap32(take_little(in));
}

static uint32_t checksum(const void *data, size_t bytes) {
    return (uint32_t)crc32_z(0, data, bytes);
}

static bool add_position(uint32_t low_bits, void *context) {
    position_reader *r = context;
    const int64_t position = r->high_bits | low_bits;
    if (position >= r->data_rows || (int64_t)r->found.count >= r->data_rows)
        return false;
    LIST_ADD(r->arena, &r->found, (deletion){position, r->snapshot});
    return true;
}

/* NULL if the bytes are not a bitmap. */
static roaring_bitmap_t *take_bitmap(cursor *in) {
    /* The library takes this count as signed, and misses a negative one. */
    cursor peek = *in;
    const uint32_t cookie = take_little(&peek);
    const uint32_t containers = take_little(&peek);
    if (peek.failed || (cookie == ROARING_PLAIN_COOKIE && containers > ROARING_MOST_CONTAINERS))
        return NULL;
    const char *start = (const char *)in->at;
    const size_t bytes =
        roaring_bitmap_portable_deserialize_size(start, (size_t)(in->end - in->at));
    if (bytes == 0 || !cursor_take(in, bytes).data)
        return NULL;
    return roaring_bitmap_portable_deserialize_safe(start, bytes);
}

static status read_bitmap(position_reader *r, cursor *in, error *err) {
    const uint32_t key = take_little(in);
    roaring_bitmap_t *bitmap = key <= INT32_MAX ? take_bitmap(in) : NULL;
    if (!bitmap)
        return fail(err, CORRUPT, "a bitmap does not decode");
    r->high_bits = (int64_t)key << 32;
    const bool fits = roaring_iterate(bitmap, add_position, r);
    roaring_bitmap_free(bitmap);
    if (!fits)
        return fail(err, CORRUPT, "it deletes rows beyond the %" PRId64 " of its data file",
                    r->data_rows);
    return OK;
}

/* Replaces `r->found` with the vector's positions, in order. */
static status read_vector(position_reader *r, span vector, error *err) {
    cursor outer = cursor_over(vector);
    const span body = cursor_take(&outer, take_big(&outer));
    const uint32_t recorded = take_big(&outer);
    cursor in = cursor_over(body);
    if (outer.failed || outer.at != outer.end ||
        !span_is(cursor_take(&in, WORD_BYTES), VECTOR_MAGIC))
        return fail(err, CORRUPT, "it is not a whole deletion vector");
    if (checksum(body.data, body.bytes) != recorded)
        return fail(err, CORRUPT, "its checksum is wrong");
    const uint32_t bitmaps = take_little(&in);
    if (take_little(&in) != 0) /* the high half of that count */
        cursor_fail(&in);
    r->found.count = 0;
    for (uint32_t i = 0; i < bitmaps; i++)
        TRY(read_bitmap(r, &in, err));
    if (in.failed || in.at != in.end)
        return fail(err, CORRUPT, "its bitmaps do not fill it");
    LIST_SORT(&r->found, compare_int64); /* DuckLake writes its bitmaps in any order */
    for (size_t i = 1; i < r->found.count; i++)
        if (r->found.items[i].position == r->found.items[i - 1].position)
            return fail(err, CORRUPT, "it deletes a row twice");
    return OK;
}

/* Gives the positions that `earlier` holds their snapshots. False if `later` lacks one of them. */
static bool inherit_snapshots(deletion_list *later, const deletion_list *earlier) {
    size_t matched = 0;
    for (size_t i = 0; i < later->count && matched < earlier->count; i++)
        if (later->items[i].position == earlier->items[matched].position)
            later->items[i].snapshot = earlier->items[matched++].snapshot;
    return matched == earlier->count;
}

static status blob_snapshot(int64_t *out, const json_t *blob, error *err) {
    const json_t *property =
        json_object_get(json_object_get(blob, "properties"), "ducklake-snapshot-id");
    *out = -1;
    if (!property)
        return OK;
    const char *text = json_string_value(property);
    char *end = NULL;
    errno = 0;
    if (text)
        *out = strtoll(text, &end, 10);
    if (!text || end == text || *end || errno || *out < 0)
        return fail(err, CORRUPT, "a vector's snapshot is not a number");
    return OK;
}

/* `*unclaimed_bytes` keeps a footer from listing the same bytes over and over. */
static status blob_bytes(span *out, size_t *unclaimed_bytes, const json_t *blob, span blobs,
                         error *err) {
    const json_int_t at = json_integer_value(json_object_get(blob, "offset"));
    const json_int_t bytes = json_integer_value(json_object_get(blob, "length"));
    if (at < WORD_BYTES || bytes <= 0 || bytes > (json_int_t)*unclaimed_bytes ||
        at > (json_int_t)blobs.bytes - bytes)
        return fail(err, CORRUPT, "a vector lies outside it");
    *unclaimed_bytes -= (size_t)bytes;
    *out = (span){blobs.data + at, (size_t)bytes};
    return OK;
}

static status read_blobs(position_reader *r, const json_t *list, span blobs, error *err) {
    if (!json_is_array(list))
        return fail(err, CORRUPT, "its footer lists no vectors");
    deletion_list earlier = {0};
    size_t unclaimed_bytes = blobs.bytes, vectors = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *blob = json_array_get(list, i);
        const char *type = json_string_value(json_object_get(blob, "type"));
        if (!type)
            return fail(err, CORRUPT, "its footer lists something without a type");
        if (strcmp(type, "deletion-vector-v1") != 0)
            continue;
        span vector;
        TRY(blob_bytes(&vector, &unclaimed_bytes, blob, blobs, err));
        const int64_t previous = r->snapshot;
        TRY(blob_snapshot(&r->snapshot, blob, err));
        if (vectors > 0 && (r->snapshot < previous || (previous < 0 && r->snapshot >= 0)))
            return fail(err, CORRUPT, "its vectors are not in the order of their snapshots");
        const deletion_list spare = earlier;
        earlier = r->found;
        r->found = spare;
        TRY(read_vector(r, vector, err));
        if (!inherit_snapshots(&r->found, &earlier))
            return fail(err, CORRUPT, "a vector lacks rows that an earlier one deletes");
        vectors++;
    }
    return vectors > 0 ? OK : fail(err, CORRUPT, "its footer lists no vectors");
}

static status read_container(position_reader *r, span file, error *err) {
    const size_t frame_bytes = 2 * WORD_BYTES + PUFFIN_TRAILER_BYTES;
    if (file.bytes < frame_bytes)
        return fail(err, CORRUPT, "it is cut short");
    const uint8_t *json_end = file.data + file.bytes - PUFFIN_TRAILER_BYTES;
    cursor trailer = cursor_over((span){json_end, PUFFIN_TRAILER_BYTES});
    const size_t json_bytes = take_little(&trailer);
    const uint32_t flags = take_little(&trailer);
    if (!span_is(cursor_take(&trailer, WORD_BYTES), PUFFIN_MAGIC) ||
        json_bytes > file.bytes - frame_bytes ||
        !span_is((span){json_end - json_bytes - WORD_BYTES, WORD_BYTES}, PUFFIN_MAGIC))
        return fail(err, CORRUPT, "it does not end with a Puffin footer");
    if (flags != 0 || json_bytes > PUFFIN_JSON_LIMIT_BYTES)
        return fail(err, UNSUPPORTED, "its footer is compressed, or larger than %d MiB",
                    PUFFIN_JSON_LIMIT_BYTES >> 20);
    json_t *footer = json_loadb((const char *)json_end - json_bytes, json_bytes, 0, NULL);
    const span blobs = {file.data, file.bytes - PUFFIN_TRAILER_BYTES - json_bytes - WORD_BYTES};
    const status result = read_blobs(r, json_object_get(footer, "blobs"), blobs, err);
    json_decref(footer);
    return result;
}

/* The source must be wholly in memory, if it is within the limit. */
static status read_source(deletion_list *out, arena *a, const source *from, int64_t data_rows,
                          error *err) {
    if (from->bytes > VECTOR_LIMIT_BYTES)
        return fail(err, UNSUPPORTED, "cannot use %s: it is larger than %d MiB", from->path,
                    VECTOR_LIMIT_BYTES >> 20);
    arena scratch = {0};
    position_reader r = {.arena = &scratch, .data_rows = data_rows, .snapshot = -1};
    const span file = from->tail;
    const bool is_container = span_is((span){file.data, MIN(file.bytes, WORD_BYTES)}, PUFFIN_MAGIC);
    const status result = is_container ? read_container(&r, file, err) : read_vector(&r, file, err);
    for (size_t i = 0; result == OK && i < r.found.count; i++)
        LIST_ADD(a, out, r.found.items[i]);
    arena_free(&scratch);
    return result == OK ? OK : source_blame(from, err);
}

status vector_read(deletion_list *out, arena *a, const char *path, int64_t data_rows, error *err) {
    SCRATCH(scratch);
    source *from;
    TRY(source_open(&from, scratch, path, VECTOR_LIMIT_BYTES, err));
    return read_source(out, a, from, data_rows, err);
}

status vector_parse(deletion_list *out, arena *a, const void *file, size_t file_bytes,
                    int64_t data_rows, error *err) {
    const source from = source_in_memory("the deletion vector", file, file_bytes);
    return read_source(out, a, &from, data_rows, err);
}

/* Adds a key and a bitmap for the positions from `*next` on that share their high half. */
static void add_bitmap(buffer *out, const deletion_list *deletions, size_t *next) {
    const int64_t key = deletions->items[*next].position >> 32;
    roaring_bitmap_t *bitmap = roaring_bitmap_create();
    for (; *next < deletions->count && deletions->items[*next].position >> 32 == key; ++*next)
        roaring_bitmap_add(bitmap, (uint32_t)deletions->items[*next].position);
    roaring_bitmap_run_optimize(bitmap);
    char *encoded = arena_alloc(out->arena, roaring_bitmap_portable_size_in_bytes(bitmap), 1);
    buffer_add_little(out, (uint64_t)key, WORD_BYTES);
    buffer_append(out, encoded, roaring_bitmap_portable_serialize(bitmap, encoded));
    roaring_bitmap_free(bitmap);
}

static void add_big(buffer *out, uint32_t value) {
    buffer_add_little(out, __builtin_bswap32(value), WORD_BYTES);
}

status vector_write(int64_t *file_bytes, const char *path, const deletion_list *deletions,
                    error *err) {
    SCRATCH(a);
    buffer bitmaps = {.arena = a}, file = {.arena = a};
    uint64_t count = 0;
    for (size_t next = 0; next < deletions->count; count++)
        add_bitmap(&bitmaps, deletions, &next);
    const size_t body_bytes = WORD_BYTES + sizeof count + bitmaps.bytes;
    add_big(&file, (uint32_t)body_bytes);
    buffer_add(&file, VECTOR_MAGIC);
    buffer_add_little(&file, count, sizeof count);
    buffer_append(&file, bitmaps.data, bitmaps.bytes);
    add_big(&file, checksum(file.data + WORD_BYTES, body_bytes));
    *file_bytes = (int64_t)file.bytes;
    sink *to;
    TRY(sink_open(&to, a, path, true, err));
    TRY(sink_write(to, file.data, file.bytes, err));
    return sink_finish(to, err);
}
