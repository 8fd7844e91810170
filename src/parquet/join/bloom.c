/* Parquet's split-block Bloom filter, sized for one false answer in a hundred, as DuckDB's is. */
#include "parquet/join/bloom.h"

#include <math.h>

enum {
    BLOCK_WORDS = 8,
    BLOCK_BYTES = BLOCK_WORDS * sizeof(uint32_t),
    BITS_PER_VALUE = 10,
};

enum bloom_header_field {
    BLOOM_BYTES = 1,
    BLOOM_ALGORITHM,
    BLOOM_HASH,
    BLOOM_COMPRESSION,
};

/* XXH64 with a seed of 0, which the format prescribes. */

static const uint64_t prime1 = 0x9E3779B185EBCA87, prime2 = 0xC2B2AE3D27D4EB4F,
                      prime3 = 0x165667B19E3779F9, prime4 = 0x85EBCA77C2B2AE63,
                      prime5 = 0x27D4EB2F165667C5;

static uint64_t rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

static uint64_t mix(uint64_t sum, uint64_t word) {
    return rotate(sum + word * prime2, 31) * prime1;
}

static uint64_t hash_stripes(const uint8_t **at, size_t stripes) {
    uint64_t lanes[4] = {prime1 + prime2, prime2, 0, -prime1};
    for (size_t i = 0; i < 4 * stripes; i++, *at += 8)
        lanes[i % 4] = mix(lanes[i % 4], load_u64(*at));
    uint64_t hash =
        rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    for (size_t i = 0; i < 4; i++)
        hash = (hash ^ mix(0, lanes[i])) * prime1 + prime4;
    return hash;
}

static uint64_t xxh64(span value) {
    const uint8_t *at = value.data, *end = at + value.bytes;
    uint64_t hash =
        (value.bytes >= 32 ? hash_stripes(&at, value.bytes / 32) : prime5) + value.bytes;
    for (; end - at >= 8; at += 8)
        hash = rotate(hash ^ mix(0, load_u64(at)), 27) * prime1 + prime4;
    for (; end - at >= 4; at += 4)
        hash = rotate(hash ^ load_u32(at) * prime1, 23) * prime2 + prime3;
    for (; at < end; at++)
        hash = rotate(hash ^ *at * prime5, 11) * prime1;
    hash = (hash ^ hash >> 33) * prime2;
    hash = (hash ^ hash >> 29) * prime3;
    return hash ^ hash >> 32;
}

static void insert(uint8_t *blocks, size_t block_count, span value) {
    static const uint32_t salts[BLOCK_WORDS] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                                0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
    const uint64_t hash = xxh64(value);
    uint8_t *block = blocks + ((hash >> 32) * block_count >> 32) * BLOCK_BYTES;
    for (size_t word = 0; word < BLOCK_WORDS; word++) {
        const uint32_t bit = (uint32_t)hash * salts[word] >> 27;
        block[word * sizeof(uint32_t) + bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

static void put_header(buffer *out, size_t bytes) {
    thrift_writer header = {.out = out};
    thrift_put_int(&header, BLOOM_BYTES, THRIFT_I32, (int64_t)bytes);
    for (int id = BLOOM_ALGORITHM; id <= BLOOM_COMPRESSION; id++) {
        thrift_writer choices = thrift_put_struct(&header, id);
        thrift_writer only_choice = thrift_put_struct(&choices, 1);
        thrift_end(&only_choice);
        thrift_end(&choices);
    }
    thrift_end(&header);
}

void bloom_write(buffer *out, const leaf *l, span plain, size_t count) {
    /* DuckDB 1.5 looks a BLOB up by its escaped text, and so would miss its rows. */
    if (l->kind == VALUE_BLOB || l->kind == VALUE_UNORDERED)
        return;
    size_t block_count = 1;
    while (block_count * BLOCK_BYTES * 8 < count * BITS_PER_VALUE)
        block_count *= 2;
    const size_t start = out->bytes, bytes = block_count * BLOCK_BYTES;
    put_header(out, bytes);
    uint8_t *blocks = memset(buffer_extend(out, bytes), 0, bytes);
    for (const uint8_t *at = plain.data; count--;) {
        const span value = next_value(&at, l->width);
        insert(blocks, block_count, value);
        if (l->kind != VALUE_FLOAT)
            continue;
        /* In SQL all NaNs are equal, and so are both zeroes, but their hashes are not. */
        const double number = float_of(value);
        if (isnan(number)) {
            buffer_truncate(out, start);
            return;
        }
        if (number == 0) {
            uint8_t other[sizeof number] = {0};
            other[value.bytes - 1] = value.data[value.bytes - 1] ^ 0x80;
            insert(blocks, block_count, (span){other, value.bytes});
        }
    }
}
