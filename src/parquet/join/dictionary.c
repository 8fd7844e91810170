/* A table with open addressing, which is at most half full. */
#include "parquet/join/dictionary.h"

#include "parquet/join/packing.h"

enum {
    /* As in DuckDB, a fifth of the values may be distinct; in a short chunk, half. */
    LEAST_REPEATS = 5,
    SHORT_CHUNK_VALUES = 8192,
    MOST_VALUES = 1 << 20,
    MOST_BYTES = 32 << 20,
    MOST_PROBES = 256, /* only values that were chosen to collide take more */
};

dictionary dictionary_in(arena *a) {
    const buffer empty = {.arena = a};
    return (dictionary){.plain = empty, .indexes = empty, .slots = empty, .starts = empty};
}

static inline uint64_t stir(uint64_t hash, uint64_t word) {
    hash ^= word;
    return (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
}

/* Of a value with its length, if it has one. The high bits are the good ones. */
static inline uint64_t hash_of(const uint8_t *value, size_t bytes) {
    uint64_t hash = 0;
    if (bytes < 4) {
        memcpy(&hash, value, bytes);
        return stir(0, hash);
    }
    if (bytes < 8)
        return stir(0, load_u32(value) | (uint64_t)load_u32(value + bytes - 4) << 24);
    for (size_t at = 0; at + 8 < bytes; at += 8)
        hash = stir(hash, load_u64(value + at));
    return stir(hash, load_u64(value + bytes - 8));
}

static inline bool same_bytes(const uint8_t *left, const uint8_t *right, size_t bytes) {
    if (bytes < 4 || bytes > 16)
        return memcmp(left, right, bytes) == 0;
    if (bytes < 8)
        return load_u32(left) == load_u32(right) &&
               load_u32(left + bytes - 4) == load_u32(right + bytes - 4);
    return load_u64(left) == load_u64(right) &&
           load_u64(left + bytes - 8) == load_u64(right + bytes - 8);
}

static inline bool holds_at(const dictionary *d, size_t index, const uint8_t *value, size_t bytes,
                            size_t width) {
    const uint32_t *starts = (const void *)d->starts.data;
    const uint8_t *known = (const uint8_t *)d->plain.data + (width ? index * width : starts[index]);
    return (width || load_u32(known) == load_u32(value)) && same_bytes(known, value, bytes);
}

/* A slot holds an index plus one, or 0. This is inlined for each of the usual widths. */
static inline __attribute__((always_inline)) bool
index_values(dictionary *d, const uint8_t *value, size_t count, size_t width, size_t most_values) {
    const int slot_bits = bits_needed(most_values) + 1;
    const size_t slot_count = (size_t)1 << slot_bits, table_bytes = slot_count * sizeof(uint32_t);
    uint32_t *slots = memset(buffer_extend(&d->slots, table_bytes), 0, table_bytes);
    uint32_t *starts = buffer_extend(&d->starts, most_values * sizeof *starts);
    uint32_t *indexes = buffer_extend(&d->indexes, count * sizeof *indexes);
    for (size_t i = 0; i < count; i++) {
        const size_t bytes = width ? width : LENGTH_BYTES + load_u32(value);
        size_t slot = hash_of(value, bytes) >> (64 - slot_bits);
        for (int probes = 0; slots[slot] && !holds_at(d, slots[slot] - 1, value, bytes, width);) {
            if (++probes == MOST_PROBES)
                return false;
            slot = (slot + (size_t)probes) & (slot_count - 1);
        }
        if (!slots[slot]) {
            if (d->count == most_values || d->plain.bytes + bytes > MOST_BYTES)
                return false;
            starts[d->count] = (uint32_t)d->plain.bytes;
            buffer_append(&d->plain, value, bytes);
            slots[slot] = (uint32_t)++d->count;
        }
        indexes[i] = slots[slot] - 1;
        value += bytes;
    }
    return true;
}

bool dictionary_build(dictionary *d, span plain, size_t count, size_t width) {
    const size_t most =
        MIN(MAX(count / LEAST_REPEATS, MIN(count, SHORT_CHUNK_VALUES) / 2), MOST_VALUES);
    d->count = 0;
    buffer_clear(&d->plain);
    buffer_clear(&d->indexes);
    buffer_clear(&d->slots);
    buffer_clear(&d->starts);
    const bool fits = most && (width == 0   ? index_values(d, plain.data, count, 0, most)
                               : width == 4 ? index_values(d, plain.data, count, 4, most)
                               : width == 8 ? index_values(d, plain.data, count, 8, most)
                                            : index_values(d, plain.data, count, width, most));
    if (!fits)
        return false;
    d->bits = MAX(bits_needed(d->count - 1), 1); /* not every reader takes 0 */
    return d->plain.bytes + count * (size_t)d->bits / 8 < plain.bytes;
}
