/* Chooses encodings as DuckDB does: a dictionary where it pays, and otherwise plain values, or in
 * version 2 of the format deltas and byte streams. */
#include "parquet/join/encode.h"

#include "parquet/format.h"
#include "parquet/join/bloom.h"
#include "parquet/join/codec.h"
#include "parquet/join/dictionary.h"
#include "parquet/join/packing.h"

#include <strings.h>

enum {
    PAGE_BYTES = 1 << 20 /* of values, on average */
};

struct chunk_encoder {
    codec_choice codec;
    codec_state *codecs;
    bool is_version_2;
    dictionary dictionary;
    buffer header, body, stored, lengths;
};

status chunk_encoder_new(chunk_encoder **out, arena *a, const encoding_options *options,
                         error *err) {
    chunk_encoder *e = NEW(a, chunk_encoder);
    TRY(codec_choose(&e->codec, options, err));
    const char *version = options->parquet_version;
    e->is_version_2 = version && (strcasecmp(version, "V2") == 0 || strcmp(version, "2") == 0);
    e->codecs = codec_state_new(a);
    e->dictionary = dictionary_in(a);
    e->header = e->body = e->stored = e->lengths = (buffer){.arena = a};
    *out = e;
    return OK;
}

static status write_page(chunk_description *chunk, chunk_encoder *e, sink *to, int type,
                         size_t entries, span body, error *err) {
    buffer_clear(&e->stored);
    TRY(codec_compress(&e->stored, e->codecs, e->codec, body, err));
    buffer_clear(&e->header);
    describe_page(&e->header, type, (int64_t)entries,
                  type == DATA_PAGE ? chunk->encoding : ENCODING_PLAIN, body.bytes,
                  e->stored.bytes);
    chunk->plain_bytes += (int64_t)(e->header.bytes + body.bytes);
    chunk->pages.bytes += (int64_t)(e->header.bytes + e->stored.bytes);
    TRY(sink_write(to, e->header.data, e->header.bytes, err));
    return sink_write(to, e->stored.data, e->stored.bytes, err);
}

static void add_levels(buffer *body, span levels, uint8_t most) {
    if (most == 0)
        return;
    const size_t start = body->bytes;
    buffer_extend(body, LENGTH_BYTES);
    runs_write_levels(body, levels, most);
    const uint32_t bytes = (uint32_t)(body->bytes - start - LENGTH_BYTES);
    memcpy(body->data + start, &bytes, LENGTH_BYTES);
}

static void add_bits(buffer *body, span booleans) {
    const size_t bytes = (booleans.bytes + 7) / 8;
    uint8_t *bits = memset(buffer_extend(body, bytes), 0, bytes);
    for (size_t i = 0; i < booleans.bytes; i++)
        bits[i / 8] |= (uint8_t)(booleans.data[i] << i % 8);
}

static void add_delta_lengths(chunk_encoder *e, span plain, size_t count) {
    buffer_clear(&e->lengths);
    uint32_t *lengths = buffer_extend(&e->lengths, count * sizeof *lengths);
    const uint8_t *at = plain.data;
    for (size_t i = 0; i < count; i++)
        lengths[i] = (uint32_t)next_value(&at, 0).bytes;
    deltas_write(&e->body, lengths, count, sizeof *lengths);
    for (at = plain.data; count--;) {
        const span value = next_value(&at, 0);
        buffer_append(&e->body, value.data, value.bytes);
    }
}

static void add_byte_streams(buffer *body, span plain, size_t count, size_t width) {
    uint8_t *streams = buffer_extend(body, plain.bytes);
    for (size_t stream = 0; stream < width; stream++)
        for (size_t i = 0; i < count; i++)
            *streams++ = plain.data[i * width + stream];
}

static void add_values(chunk_encoder *e, const leaf *l, int encoding, const slice *page) {
    const size_t count = slice_value_count(page, l);
    if (encoding == ENCODING_DICTIONARY) {
        const dictionary *d = &e->dictionary;
        buffer_add_byte(&e->body, (uint8_t)d->bits);
        runs_write_indexes(&e->body, (const void *)d->indexes.data, count, d->bits);
    } else if (encoding == ENCODING_DELTA) {
        deltas_write(&e->body, page->plain.data, count, l->width);
    } else if (encoding == ENCODING_DELTA_LENGTHS) {
        add_delta_lengths(e, page->plain, count);
    } else if (encoding == ENCODING_BYTE_STREAMS) {
        add_byte_streams(&e->body, page->plain, count, l->width);
    } else if (l->physical == PHYSICAL_BOOLEAN) {
        add_bits(&e->body, page->plain);
    } else {
        buffer_append(&e->body, page->plain.data, page->plain.bytes);
    }
}

/* Leaves the dictionary in the encoder, if that is the choice. */
static int choose_encoding(chunk_encoder *e, const leaf *l, span plain, size_t count) {
    if (count == 0 || l->physical == PHYSICAL_BOOLEAN)
        return ENCODING_PLAIN;
    if (l->id == FIELD_ROW_ID && l->physical == PHYSICAL_INT64)
        return ENCODING_DELTA; /* they mostly rise by one, which takes no bits */
    if (dictionary_build(&e->dictionary, plain, count, l->width))
        return ENCODING_DICTIONARY;
    if (!e->is_version_2 || l->physical == PHYSICAL_FIXED_BYTES)
        return ENCODING_PLAIN;
    return l->physical == PHYSICAL_BYTES ? ENCODING_DELTA_LENGTHS
           : l->kind == VALUE_FLOAT      ? ENCODING_BYTE_STREAMS
                                         : ENCODING_DELTA;
}

static status write_data_pages(chunk_description *chunk, chunk_encoder *e, sink *to, const leaf *l,
                               slice rest, size_t rows, error *err) {
    /* Indexes are small, so they all go in one. */
    const size_t pages =
        chunk->encoding == ENCODING_DICTIONARY ? 1 : rest.plain.bytes / PAGE_BYTES + 1;
    const size_t page_rows = (rows + pages - 1) / pages;
    for (size_t done = 0; done < rows; done += page_rows) {
        const slice page = slice_take(&rest, l, MIN(page_rows, rows - done));
        buffer_clear(&e->body);
        add_levels(&e->body, page.repetitions, l->most.repetition);
        add_levels(&e->body, page.definitions, l->most.definition);
        add_values(e, l, chunk->encoding, &page);
        TRY(write_page(chunk, e, to, DATA_PAGE, page.definitions.bytes, span_of(&e->body), err));
    }
    return OK;
}

status encode_chunk(encoded_chunk *out, arena *a, chunk_encoder *e, sink *to, const leaf *l,
                    slice values, size_t rows, error *err) {
    const size_t entries = values.definitions.bytes, count = slice_value_count(&values, l);
    *out = (encoded_chunk){.description = {.physical = l->physical,
                                           .encoding = choose_encoding(e, l, values.plain, count),
                                           .codec = e->codec.codec,
                                           .path = l->path,
                                           .path_length = l->path_length,
                                           .entries = (int64_t)entries,
                                           .pages.at = sink_position(to),
                                           .statistics = &out->statistics},
                           .statistics.nulls = (int64_t)(entries - count),
                           .bloom_filter.arena = a};
    chunk_description *chunk = &out->description;
    if (chunk->encoding == ENCODING_DICTIONARY) {
        const span distinct = span_of(&e->dictionary.plain);
        TRY(write_page(chunk, e, to, DICTIONARY_PAGE, e->dictionary.count, distinct, err));
        chunk->dictionary_bytes = chunk->pages.bytes;
        out->statistics.distinct = (int64_t)e->dictionary.count;
        out->bounds = bounds_find(l, distinct, e->dictionary.count);
        if (l->id != FIELD_SNAPSHOT_ID) /* which is searched by range */
            bloom_write(&out->bloom_filter, l, distinct, e->dictionary.count);
    } else {
        out->bounds = bounds_find(l, values.plain, count);
    }
    bounds_record(&out->statistics, a, l, &out->bounds);
    return write_data_pages(chunk, e, to, l, values, rows, err);
}
