/* Every size is checked against the page and against the room that is left before anything is
 * allocated for it. A reader of values reports damage by failing its cursor. */
#include "parquet/join/decode.h"

#include "base/text.h"
#include "parquet/format.h"
#include "parquet/join/codec.h"
#include "parquet/join/join.h"
#include "parquet/join/packing.h"
#include "parquet/join/slice.h"
#include "parquet/pages.h"

#include <inttypes.h>

enum {
    SHORT_VALUE_BYTES = 32 /* copying this many, whatever the length, spares a call and a branch */
};

struct decoder {
    codec_state *codecs;
    const source *from;
    int64_t rows;
    size_t room_bytes;
    bool is_full; /* something was refused for lack of room */
    const leaf *leaf;
    buffer page;    /* decompressed */
    buffer numbers; /* a page's indexes or lengths, as uint32_t */
    buffer dictionary;
    buffer starts; /* of its values and of its end, as uint32_t, if they vary in length */
    size_t dictionary_count;
};

decoder *decoder_new(arena *a) {
    decoder *d = NEW(a, decoder);
    d->codecs = codec_state_new(a);
    d->page = d->numbers = d->dictionary = d->starts = (buffer){.arena = a};
    return d;
}

void decoder_start_group(decoder *d, const source *from, int64_t rows) {
    d->from = from;
    d->rows = rows;
    d->room_bytes = JOIN_GROUP_LIMIT_BYTES;
}

static bool has_room(decoder *d, uint64_t bytes, cursor *in) {
    if (!in->failed && bytes > d->room_bytes) {
        d->is_full = true;
        cursor_fail(in);
    }
    return !in->failed;
}

/* NULL if the cursor has failed, or does so now for lack of room. */
static uint8_t *extend(buffer *out, decoder *d, uint64_t bytes, cursor *in) {
    if (!has_room(d, bytes, in))
        return NULL;
    d->room_bytes -= bytes;
    return buffer_extend(out, bytes);
}

/* The same for a page's numbers, which never take more room than the values that they stand for. */
static uint32_t *make_numbers(decoder *d, size_t count, cursor *in) {
    buffer_clear(&d->numbers);
    return has_room(d, count * sizeof(uint32_t), in)
               ? buffer_extend(&d->numbers, count * sizeof(uint32_t))
               : NULL;
}

/* Runs that follow their length. */
static cursor take_runs(cursor *in) {
    const span length = cursor_take(in, LENGTH_BYTES);
    cursor runs = cursor_over(cursor_take(in, length.data ? load_u32(length.data) : 0));
    runs.failed = in->failed;
    return runs;
}

static span take_plain(cursor *in, size_t count, size_t width) {
    if (width)
        return cursor_take(in, count * width);
    const size_t left = cursor_left(in);
    size_t bytes = 0;
    for (; count && bytes + LENGTH_BYTES <= left; count--)
        bytes += LENGTH_BYTES + (size_t)load_u32(in->at + bytes);
    return cursor_take(in, count ? UINT64_MAX : bytes);
}

static void read_plain(buffer *out, decoder *d, size_t count, cursor *in) {
    const span plain = take_plain(in, count, d->leaf->width);
    uint8_t *to = extend(out, d, plain.bytes, in);
    if (to)
        memcpy(to, plain.data, plain.bytes);
}

static void read_bits(buffer *out, decoder *d, size_t count, cursor *in) {
    const span bits = cursor_take(in, (count + 7) / 8);
    uint8_t *to = extend(out, d, count, in);
    for (size_t i = 0; to && i < count; i++)
        to[i] = bits.data[i / 8] >> i % 8 & 1;
}

static void read_bit_runs(buffer *out, decoder *d, size_t count, cursor *in) {
    *in = take_runs(in);
    uint8_t *to = extend(out, d, count, in);
    if (to)
        runs_read_levels(to, count, in, 1);
}

static inline void look_up_fixed(uint8_t *to, const char *dictionary, const uint32_t *indexes,
                                 size_t count, size_t width) {
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * width, dictionary + indexes[i] * width, width);
}

static void look_up_variable(buffer *out, decoder *d, const uint32_t *indexes, size_t count,
                             cursor *in) {
    const uint32_t *starts = (const void *)d->starts.data;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += starts[indexes[i] + 1] - starts[indexes[i]];
    uint8_t *to = extend(out, d, total, in);
    for (size_t i = 0; to && i < count; i++) {
        const char *value = d->dictionary.data + starts[indexes[i]];
        const size_t bytes = starts[indexes[i] + 1] - starts[indexes[i]];
        if (bytes <= SHORT_VALUE_BYTES && total >= SHORT_VALUE_BYTES)
            memcpy(to, value, SHORT_VALUE_BYTES);
        else
            memcpy(to, value, bytes);
        to += bytes;
        total -= bytes;
    }
}

static void read_indexed(buffer *out, decoder *d, size_t count, cursor *in) {
    const int bits = cursor_byte(in);
    if (d->dictionary_count == 0)
        cursor_fail(in);
    uint32_t *indexes = make_numbers(d, count, in);
    if (indexes)
        runs_read_indexes(indexes, count, in, bits, (uint32_t)d->dictionary_count - 1);
    if (!indexes || in->failed)
        return;
    const size_t width = d->leaf->width;
    uint8_t *to = width ? extend(out, d, count * width, in) : NULL;
    if (!width)
        look_up_variable(out, d, indexes, count, in);
    else if (to && width == 4)
        look_up_fixed(to, d->dictionary.data, indexes, count, 4);
    else if (to && width == 8)
        look_up_fixed(to, d->dictionary.data, indexes, count, 8);
    else if (to)
        look_up_fixed(to, d->dictionary.data, indexes, count, width);
}

static void read_deltas(buffer *out, decoder *d, size_t count, cursor *in) {
    uint8_t *to = extend(out, d, count * d->leaf->width, in);
    if (to)
        deltas_read(to, count, d->leaf->width, in);
}

/* Each value is the start of the one before it, if there are `prefixes`, and then its own bytes. */
static void read_suffixes(buffer *out, decoder *d, const uint32_t *prefixes, uint32_t *lengths,
                          size_t count, cursor *in) {
    const size_t width = d->leaf->width, head_bytes = width ? 0 : LENGTH_BYTES;
    deltas_read(lengths, count, sizeof *lengths, in);
    for (size_t i = 0, previous_bytes = 0; i < count && !in->failed; i++) {
        const size_t prefix = prefixes ? prefixes[i] : 0, bytes = prefix + lengths[i];
        const span suffix = cursor_take(in, lengths[i]);
        if (prefix > previous_bytes || (width && bytes != width))
            cursor_fail(in);
        uint8_t *to = extend(out, d, head_bytes + bytes, in);
        if (!to)
            return;
        memcpy(to, &bytes, head_bytes);
        memcpy(to + head_bytes, to - previous_bytes, prefix);
        memcpy(to + head_bytes + prefix, suffix.data, suffix.bytes);
        previous_bytes = bytes;
    }
}

static void read_delta_lengths(buffer *out, decoder *d, size_t count, cursor *in) {
    uint32_t *lengths = make_numbers(d, count, in);
    if (lengths)
        read_suffixes(out, d, NULL, lengths, count, in);
}

static void read_delta_prefixes(buffer *out, decoder *d, size_t count, cursor *in) {
    uint32_t *prefixes = make_numbers(d, 2 * count, in);
    if (!prefixes)
        return;
    deltas_read(prefixes, count, sizeof *prefixes, in);
    read_suffixes(out, d, prefixes, prefixes + count, count, in);
}

/* Only the page's size says where a stream starts, so it must be exact. */
static void read_byte_streams(buffer *out, decoder *d, size_t count, cursor *in) {
    const size_t width = d->leaf->width;
    if (cursor_left(in) != count * width)
        cursor_fail(in);
    uint8_t *to = extend(out, d, count * width, in);
    for (size_t stream = 0; to && stream < width; stream++) {
        const uint8_t *from = in->at + stream * count;
        for (size_t i = 0; i < count; i++)
            to[i * width + stream] = from[i];
    }
}

typedef void value_reader(buffer *out, decoder *d, size_t count, cursor *in);

static value_reader *find_reader(int64_t encoding, const leaf *l) {
    if (l->physical == PHYSICAL_BOOLEAN)
        return encoding == ENCODING_PLAIN ? read_bits
               : encoding == ENCODING_RLE ? read_bit_runs
                                          : NULL;
    switch (encoding) {
    case ENCODING_PLAIN:
        return read_plain;
    case ENCODING_OLD_DICTIONARY:
    case ENCODING_DICTIONARY:
        return read_indexed;
    case ENCODING_DELTA:
        return l->physical == PHYSICAL_INT32 || l->physical == PHYSICAL_INT64 ? read_deltas : NULL;
    case ENCODING_DELTA_LENGTHS:
        return l->physical == PHYSICAL_BYTES ? read_delta_lengths : NULL;
    case ENCODING_DELTA_PREFIXES:
        return l->physical >= PHYSICAL_BYTES ? read_delta_prefixes : NULL;
    case ENCODING_BYTE_STREAMS:
        return l->kind == VALUE_FLOAT ? read_byte_streams : NULL;
    default:
        return NULL;
    }
}

static status refuse(const decoder *d, const page_header *page, status code, const char *fault,
                     error *err) {
    if (d->is_full)
        error_set(err, UNSUPPORTED, "a row group decodes to more than %d MiB",
                  JOIN_GROUP_LIMIT_BYTES >> 20);
    else
        error_set(err, code, "the page at byte %" PRId64 " %s", page->at, fault);
    return source_blame(d->from, err);
}

/* DuckDB reads no column with such a value, so in a joined file it would spoil all the others. */
static status check_text(const decoder *d, const page_header *page, span plain, error *err) {
    if (d->leaf->kind != VALUE_TEXT || text_is_ascii(plain.data, plain.bytes))
        return OK;
    for (const uint8_t *at = plain.data; at < plain.data + plain.bytes;) {
        const span text = next_value(&at, 0);
        if (!utf8_is_valid(text.data, text.bytes))
            return refuse(d, page, CORRUPT, "holds text that is not UTF-8", err);
    }
    return OK;
}

static status read_dictionary(decoder *d, const page_header *page, cursor *in, error *err) {
    if (d->leaf->physical == PHYSICAL_BOOLEAN ||
        (page->encoding != ENCODING_PLAIN && page->encoding != ENCODING_OLD_DICTIONARY))
        return refuse(d, page, UNSUPPORTED, "has an encoding that only DuckDB reads", err);
    const span plain = take_plain(in, (size_t)page->values, d->leaf->width);
    if (in->failed)
        return refuse(d, page, CORRUPT, "has values that do not decode", err);
    d->dictionary_count = (size_t)page->values;
    buffer_clear(&d->dictionary);
    buffer_append(&d->dictionary, plain.data, plain.bytes);
    memset(buffer_extend(&d->dictionary, SHORT_VALUE_BYTES), 0, SHORT_VALUE_BYTES);
    if (d->leaf->width)
        return OK;
    buffer_clear(&d->starts);
    uint32_t *starts = buffer_extend(&d->starts, (d->dictionary_count + 1) * sizeof *starts);
    starts[0] = 0;
    for (size_t i = 0; i < d->dictionary_count; i++)
        starts[i + 1] = starts[i] + LENGTH_BYTES + load_u32(plain.data + starts[i]);
    return check_text(d, page, plain, err);
}

/* `outside` holds the levels of a page of version 2, and `in` those of an older one. */
static status read_levels(buffer *out, decoder *d, const page_header *page, page_levels layout,
                          uint8_t most, cursor *outside, cursor *in, error *err) {
    cursor runs = {0};
    if (page->type == DATA_PAGE_V2)
        runs = cursor_over(cursor_take(outside, (uint64_t)layout.bytes));
    else if (most && layout.encoding == ENCODING_RLE)
        runs = take_runs(in);
    else if (most)
        return refuse(d, page, UNSUPPORTED, "has levels that only DuckDB reads", err);
    if (!out)
        return OK;
    const size_t count = (size_t)page->values;
    uint8_t *levels = extend(out, d, count, &runs);
    if (levels && most)
        runs_read_levels(levels, count, &runs, most);
    else if (levels)
        memset(levels, 0, count);
    return runs.failed ? refuse(d, page, CORRUPT, "has levels that do not decode", err) : OK;
}

static status read_data(column_values *out, decoder *d, const page_header *page, cursor *outside,
                        cursor *in, error *err) {
    const leaf *l = d->leaf;
    const column_mark start = column_end(out);
    TRY(read_levels(l->most.repetition ? &out->repetitions : NULL, d, page, page->repetitions,
                    l->most.repetition, outside, in, err));
    TRY(read_levels(&out->definitions, d, page, page->definitions, l->most.definition, outside, in,
                    err));
    const size_t count = count_level(column_since(out, start).definitions, l->most.definition);
    if (count == 0)
        return OK;
    value_reader *reader = find_reader(page->encoding, l);
    if (!reader)
        return refuse(d, page, UNSUPPORTED, "has an encoding that only DuckDB reads", err);
    reader(&out->plain, d, count, in);
    if (in->failed)
        return refuse(d, page, CORRUPT, "has values that do not decode", err);
    return reader == read_indexed ? OK : check_text(d, page, column_since(out, start).plain, err);
}

static status read_page(column_values *out, decoder *d, const page_header *page, int64_t codec,
                        error *err) {
    if (MAX(page->plain_bytes, page->stored_bytes) > JOIN_PAGE_LIMIT_BYTES ||
        page->values > JOIN_GROUP_LIMIT_BYTES)
        return refuse(d, page, UNSUPPORTED, "is too large to join", err);
    SCRATCH(a);
    span stored;
    TRY(source_read(&stored, a, d->from, page_body(page), err));
    cursor in = cursor_over(stored), outside = {0};
    if (page->type == DATA_PAGE_V2) {
        const int64_t first = page->repetitions.bytes, second = page->definitions.bytes;
        if (first < 0 || second < 0 || first > MIN(page->plain_bytes, page->stored_bytes) - second)
            return refuse(d, page, CORRUPT, "has levels that do not fit it", err);
        outside = cursor_over(cursor_take(&in, (uint64_t)(first + second)));
    }
    const size_t plain_bytes = (size_t)page->plain_bytes - cursor_left(&outside);
    if (codec != CODEC_NONE && !page->skips_codec && (plain_bytes || cursor_left(&in))) {
        buffer_clear(&d->page);
        if (!codec_expand(buffer_extend(&d->page, plain_bytes), plain_bytes, d->codecs, codec,
                          cursor_take(&in, cursor_left(&in))))
            return refuse(d, page, CORRUPT, "does not decompress", err);
        in = cursor_over(span_of(&d->page));
    }
    return page->type == DICTIONARY_PAGE ? read_dictionary(d, page, &in, err)
                                         : read_data(out, d, page, &outside, &in, err);
}

static bool holds_rows(const slice *s, const leaf *l, int64_t rows) {
    if (!l->most.repetition)
        return s->definitions.bytes == (size_t)rows;
    return count_level(s->repetitions, 0) == (size_t)rows && s->repetitions.data[0] == 0;
}

status decode_chunk(column_values *out, decoder *d, const column_chunk *chunk, const leaf *l,
                    error *err) {
    if (!codec_is_known(chunk->codec))
        return fail(err, UNSUPPORTED, "%s has a codec that only DuckDB reads", d->from->path);
    d->leaf = l;
    d->dictionary_count = 0;
    const column_mark start = column_end(out);
    page_walk walk;
    TRY(pages_start(&walk, d->from, chunk, d->rows, err));
    for (page_header page; walk.values_left > 0;) {
        TRY(pages_next(&page, &walk, err));
        if (page.type != INDEX_PAGE)
            TRY(read_page(out, d, &page, chunk->codec, err));
    }
    const slice added = column_since(out, start);
    if (holds_rows(&added, l, d->rows))
        return OK;
    error_set(err, CORRUPT, "the column at byte %" PRId64 " does not hold the rows of its group",
              chunk->parts[PART_PAGES].at);
    return source_blame(d->from, err);
}
