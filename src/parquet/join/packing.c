/* The loops take the width of an item in memory as a constant, and are inlined for each. */
#include "parquet/join/packing.h"

#include "parquet/join/leaf.h"

#define SPECIALISED static inline __attribute__((always_inline))

enum {
    GROUP = 8,         /* packed numbers come in groups, which end on a byte */
    SHORTEST_RUN = 16, /* readers are faster on few long stretches than on many short runs */
    LONGEST_STRETCH = 1024,
    BLOCK_VALUES = 2048, /* as DuckDB writes deltas */
    MINIBLOCKS = 8,
    MINIBLOCK_VALUES = BLOCK_VALUES / MINIBLOCKS,
    MOST_BLOCK_VALUES = 1 << 24,
};

int bits_needed(uint64_t most) {
    return most ? 64 - __builtin_clzll(most) : 0;
}

SPECIALISED uint64_t load_item(const void *items, size_t index, size_t width) {
    const uint8_t *at = (const uint8_t *)items + index * width;
    return width == 1 ? *at : width == 4 ? load_u32(at) : load_u64(at);
}

SPECIALISED void store_item(void *items, size_t index, size_t width, uint64_t value) {
    memcpy((uint8_t *)items + index * width, &value, width);
}

/* The number must lie inside `packed`. */
SPECIALISED uint64_t unpack(span packed, size_t index, int bits) {
    const size_t at = index * (size_t)bits / 8;
    const int shift = (int)(index * (size_t)bits % 8);
    uint64_t word = 0;
    if (at + sizeof word <= packed.bytes)
        word = load_u64(packed.data + at);
    else
        for (size_t i = at; i < packed.bytes; i++)
            word |= (uint64_t)packed.data[i] << 8 * (i - at);
    word >>= shift;
    if (shift + bits > 64)
        word |= (uint64_t)packed.data[at + sizeof word] << (64 - shift);
    return bits == 64 ? word : word & ((UINT64_C(1) << bits) - 1);
}

/* Packs `count` numbers, and zeroes after them up to `padded_count`, a multiple of GROUP. */
SPECIALISED void pack(buffer *out, const void *items, size_t count, size_t width, int bits,
                      size_t padded_count) {
    const size_t bytes = padded_count / GROUP * (size_t)bits;
    uint8_t *to = buffer_extend(out, bytes), *const end = to + bytes;
    uint64_t word = 0;
    int filled = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t item = load_item(items, i, width);
        word |= item << filled;
        filled += bits;
        if (filled >= 64) {
            memcpy(to, &word, sizeof word);
            to += sizeof word;
            filled -= 64;
            word = filled ? item >> (bits - filled) : 0;
        }
    }
    memset(to, 0, (size_t)(end - to));
    memcpy(to, &word, (size_t)(filled + 7) / 8);
}

SPECIALISED void read_runs(void *out, size_t count, size_t width, cursor *in, int bits,
                           uint64_t most) {
    for (size_t done = 0; done < count && !in->failed;) {
        const uint64_t header = cursor_varint(in), length = MIN(header >> 1, UINT32_MAX);
        const size_t taken = MIN(header & 1 ? length * GROUP : length, count - done);
        /* A last stretch need not be whole. */
        const span packed = {in->at, cursor_left(in)};
        cursor_take(in, ((header & 1 ? taken : 1) * (size_t)bits + 7) / 8);
        if (in->failed)
            return;
        uint64_t highest = 0;
        if (header & 1) {
            for (size_t i = 0; i < taken; i++) {
                const uint64_t item = unpack(packed, i, bits);
                highest = MAX(highest, item);
                store_item(out, done + i, width, item);
            }
        } else {
            highest = unpack(packed, 0, (bits + 7) / 8 * 8);
            for (size_t i = 0; i < taken; i++)
                store_item(out, done + i, width, highest);
        }
        if (taken && highest > most)
            cursor_fail(in);
        done += taken;
    }
}

void runs_read_levels(uint8_t *out, size_t count, cursor *in, uint8_t most) {
    read_runs(out, count, sizeof *out, in, bits_needed(most), most);
}

void runs_read_indexes(uint32_t *out, size_t count, cursor *in, int bits, uint32_t most) {
    if (bits > 32)
        cursor_fail(in);
    read_runs(out, count, sizeof *out, in, bits, most);
}

SPECIALISED size_t run_length(const void *items, size_t first, size_t count, size_t width) {
    const uint8_t *at = (const uint8_t *)items + first * width;
    size_t end = first + 1;
    for (; (count - end) * width >= 8 && load_u64(at) == load_u64(at + width); at += 8)
        end += 8 / width;
    while (end < count && load_item(items, end, width) == load_item(items, first, width))
        end++;
    return end - first;
}

SPECIALISED void write_runs(buffer *out, const void *items, size_t count, size_t width, int bits) {
    for (size_t first = 0, end; first < count; first = end) {
        const size_t run = run_length(items, first, count, width);
        if (run >= SHORTEST_RUN || first + run == count) {
            buffer_add_varint(out, run << 1);
            buffer_add_little(out, load_item(items, first, width), (bits + 7) / 8);
            end = first + run;
            continue;
        }
        for (end = first + GROUP; end < count && end - first < LONGEST_STRETCH; end += GROUP)
            if (run_length(items, end, MIN(count, end + SHORTEST_RUN), width) == SHORTEST_RUN)
                break;
        buffer_add_varint(out, (end - first) / GROUP << 1 | 1);
        pack(out, (const uint8_t *)items + first * width, MIN(end, count) - first, width, bits,
             end - first);
    }
}

void runs_write_levels(buffer *out, span levels, uint8_t most) {
    write_runs(out, levels.data, levels.bytes, 1, bits_needed(most));
}

void runs_write_indexes(buffer *out, const uint32_t *indexes, size_t count, int bits) {
    write_runs(out, indexes, count, sizeof *indexes, bits);
}

/* Sums wrap around, as the specification wants. */
SPECIALISED void read_deltas(void *out, size_t count, size_t width, cursor *in) {
    const uint64_t block = cursor_varint(in), miniblocks = cursor_varint(in);
    if (cursor_varint(in) != count || block == 0 || block > MOST_BLOCK_VALUES || miniblocks == 0 ||
        block % miniblocks || block / miniblocks % GROUP) {
        cursor_fail(in);
        return;
    }
    const size_t miniblock_values = block / miniblocks;
    uint64_t value = (uint64_t)cursor_zigzag(in);
    store_item(out, 0, width, value);
    for (size_t done = 1; done < count && !in->failed;) {
        const uint64_t least = (uint64_t)cursor_zigzag(in);
        const span all_bits = cursor_take(in, miniblocks);
        for (size_t m = 0; m < all_bits.bytes && done < count; m++) {
            const int bits = all_bits.data[m];
            const span packed = cursor_take(in, miniblock_values / GROUP * (size_t)bits);
            if (bits > 64 || in->failed) {
                cursor_fail(in);
                return;
            }
            for (size_t i = 0; i < miniblock_values && done < count; i++) {
                value += least + unpack(packed, i, bits);
                store_item(out, done++, width, value);
            }
        }
    }
}

void deltas_read(void *out, size_t count, size_t width, cursor *in) {
    if (width == 4)
        read_deltas(out, count, 4, in);
    else
        read_deltas(out, count, 8, in);
}

static int64_t as_signed(uint64_t number, size_t width) {
    return width == 4 ? (int32_t)(uint32_t)number : (int64_t)number;
}

/* The deltas from each of `count` numbers to the one after it. */
static void write_block(buffer *out, const void *numbers, size_t count, size_t width) {
    uint64_t deltas[BLOCK_VALUES], unions[MINIBLOCKS] = {0};
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        const int64_t delta =
            as_signed(load_item(numbers, i + 1, width) - load_item(numbers, i, width), width);
        least = MIN(least, delta);
        deltas[i] = (uint64_t)delta;
    }
    for (size_t i = 0; i < count; i++) {
        deltas[i] -= (uint64_t)least;
        unions[i / MINIBLOCK_VALUES] |= deltas[i];
    }
    buffer_add_zigzag(out, least);
    for (size_t m = 0; m < MINIBLOCKS; m++)
        buffer_add_byte(out, (uint8_t)bits_needed(unions[m]));
    for (size_t first = 0; first < count; first += MINIBLOCK_VALUES) {
        const int bits = bits_needed(unions[first / MINIBLOCK_VALUES]);
        if (bits)
            pack(out, deltas + first, MIN(count - first, MINIBLOCK_VALUES), sizeof *deltas, bits,
                 MINIBLOCK_VALUES);
    }
}

void deltas_write(buffer *out, const void *numbers, size_t count, size_t width) {
    buffer_add_varint(out, BLOCK_VALUES);
    buffer_add_varint(out, MINIBLOCKS);
    buffer_add_varint(out, count);
    buffer_add_zigzag(out, count ? as_signed(load_item(numbers, 0, width), width) : 0);
    for (size_t first = 0; first + 1 < count; first += BLOCK_VALUES)
        write_block(out, (const uint8_t *)numbers + first * width,
                    MIN(count - first - 1, BLOCK_VALUES), width);
}
