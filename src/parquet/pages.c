/* Walks page headers. A page's body is read only if it has a checksum, so a large file costs one
 * short read a page. Only what would stop or mislead a reader counts as damage. */
#include "parquet/pages.h"

#include "base/stop.h"
#include "parquet/format.h"

#include <inttypes.h>
#include <zlib.h>

enum {
    USUAL_HEADER_BYTES = 512,
    MOST_HEADER_BYTES = 16 << 20, /* its statistics can hold long strings */
    CHECKSUM_SLICE_BYTES = 256 << 10,
};

static void parse_inner(page_header *page, cursor *in, int field_id) {
    const bool is_v1 = field_id == PAGE_DATA_HEADER, is_v2 = field_id == PAGE_DATA_HEADER_V2;
    const int encoding_id = is_v2 ? HEADER_V2_ENCODING : HEADER_ENCODING;
    page->described_type = is_v1 ? DATA_PAGE : is_v2 ? DATA_PAGE_V2 : DICTIONARY_PAGE;
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        if (f.id == HEADER_VALUES && f.type == THRIFT_I32)
            page->values = thrift_int(in, f);
        else if (f.id == encoding_id && f.type == THRIFT_I32)
            page->encoding = thrift_int(in, f);
        else if (is_v1 && f.id == HEADER_DEFINITION_ENCODING && f.type == THRIFT_I32)
            page->definitions.encoding = thrift_int(in, f);
        else if (is_v1 && f.id == HEADER_REPETITION_ENCODING && f.type == THRIFT_I32)
            page->repetitions.encoding = thrift_int(in, f);
        else if (is_v2 && f.id == HEADER_V2_DEFINITION_BYTES && f.type == THRIFT_I32)
            page->definitions.bytes = thrift_int(in, f);
        else if (is_v2 && f.id == HEADER_V2_REPETITION_BYTES && f.type == THRIFT_I32)
            page->repetitions.bytes = thrift_int(in, f);
        else if (is_v2 && f.id == HEADER_V2_IS_COMPRESSED && f.type == THRIFT_FALSE)
            page->skips_codec = true;
        else
            thrift_skip(in, f);
    }
}

static bool parse_header(page_header *page, span bytes) {
    *page = (page_header){-1, -1, -1, -1, -1, -1, -1, -1, -1, {-1, -1}, {-1, -1}, false};
    cursor in = cursor_over(bytes);
    for (thrift_field f = {0}; thrift_next_of(&in, &f, page_header_shape);) {
        if (f.id == PAGE_TYPE)
            page->type = thrift_int(&in, f);
        else if (f.id == PAGE_PLAIN_BYTES)
            page->plain_bytes = thrift_int(&in, f);
        else if (f.id == PAGE_STORED_BYTES)
            page->stored_bytes = thrift_int(&in, f);
        else if (f.id == PAGE_CRC)
            page->crc = (uint32_t)thrift_int(&in, f);
        else if (f.id == PAGE_DATA_HEADER || f.id == PAGE_DICTIONARY_HEADER ||
                 f.id == PAGE_DATA_HEADER_V2)
            parse_inner(page, &in, f.id);
        else
            thrift_skip(&in, f);
    }
    page->bytes = in.at - bytes.data;
    return !in.failed;
}

static status damaged(const source *from, extent rest, const char *fault, error *err) {
    error_set(err, CORRUPT, "the page at byte %" PRId64 " %s", rest.at, fault);
    return source_blame(from, err);
}

/* A header does not say how long it is, so more is read until it parses. */
static status read_header(page_header *page, const source *from, extent rest, error *err) {
    for (int64_t wanted = USUAL_HEADER_BYTES;; wanted *= 32) {
        SCRATCH(a);
        span bytes;
        TRY(source_read(&bytes, a, from, (extent){rest.at, MIN(wanted, rest.bytes)}, err));
        if (parse_header(page, bytes))
            return OK;
        if (wanted >= MIN(rest.bytes, MOST_HEADER_BYTES))
            return damaged(from, rest, "has a header that does not decode", err);
    }
}

/* What is wrong with a header, or NULL. */
static const char *find_fault(const page_header *page, const column_chunk *chunk, extent rest,
                              bool has_dictionary) {
    if (page->plain_bytes < 0 || page->stored_bytes < 0 ||
        page->stored_bytes > rest.bytes - page->bytes)
        return "does not fit its column";
    if (chunk->codec == CODEC_NONE && page->plain_bytes != page->stored_bytes)
        return "has two different sizes";
    if (page->type == INDEX_PAGE)
        return NULL;
    if (page->type < 0 || page->type != page->described_type || page->values < 0 ||
        page->encoding < 0)
        return "has an incomplete header";
    if (page->type == DICTIONARY_PAGE)
        return has_dictionary ? "is a second dictionary" : NULL;
    const bool needs_dictionary =
        page->encoding == ENCODING_DICTIONARY || page->encoding == ENCODING_OLD_DICTIONARY;
    return needs_dictionary && !has_dictionary && page->values ? "lacks its dictionary" : NULL;
}

static status compute_checksum(uint32_t *crc, const source *from, extent body, error *err) {
    *crc = 0;
    for (int64_t done = 0; done < body.bytes; done += CHECKSUM_SLICE_BYTES) {
        SCRATCH(a);
        span slice;
        const extent part = {body.at + done, MIN(body.bytes - done, CHECKSUM_SLICE_BYTES)};
        TRY(source_read(&slice, a, from, part, err));
        *crc = (uint32_t)crc32(*crc, slice.data, (uInt)slice.bytes);
    }
    return OK;
}

status pages_start(page_walk *out, const source *from, const column_chunk *chunk, int64_t rows,
                   error *err) {
    *out = (page_walk){from, chunk, chunk->parts[PART_PAGES], chunk->values, false};
    if (chunk->values < rows)
        return damaged(from, out->rest, "starts a column with fewer values than rows", err);
    return OK;
}

status pages_next(page_header *page, page_walk *walk, error *err) {
    const source *from = walk->from;
    const extent rest = walk->rest;
    if (rest.bytes == 0)
        return damaged(from, rest, "is missing, though its column has more values", err);
    TRY(read_header(page, from, rest, err));
    page->at = rest.at;
    const char *fault = find_fault(page, walk->chunk, rest, walk->has_dictionary);
    if (fault)
        return damaged(from, rest, fault, err);
    const extent body = page_body(page);
    if (page->crc >= 0) {
        uint32_t crc;
        TRY(compute_checksum(&crc, from, body, err));
        if (crc != page->crc)
            return damaged(from, rest, "does not match its checksum", err);
    }
    walk->has_dictionary |= page->type == DICTIONARY_PAGE;
    if (page->type == DATA_PAGE || page->type == DATA_PAGE_V2)
        walk->values_left -= page->values;
    if (walk->values_left < 0)
        return damaged(from, rest, "has more values than its column", err);
    walk->rest = (extent){body.at + body.bytes, rest.bytes - page->bytes - body.bytes};
    return OK;
}

extent page_body(const page_header *page) {
    return (extent){page->at + page->bytes, page->stored_bytes};
}

static status check_chunk(const source *from, const column_chunk *chunk, int64_t rows, error *err) {
    page_walk walk;
    TRY(pages_start(&walk, from, chunk, rows, err));
    for (page_header page; walk.values_left > 0;)
        TRY(pages_next(&page, &walk, err));
    return OK;
}

status pages_check(const source *from, const file_metadata *metadata, error *err) {
    SCRATCH(a);
    const size_t leaves = metadata->schema.leaf_count;
    row_group group = {.chunks = NEW_ARRAY(a, column_chunk, leaves)};
    cursor in = cursor_over(metadata->groups.items);
    for (size_t i = 0; i < metadata->groups.count; i++) {
        TRY(stop_check(err));
        metadata_next_group(&group, &in, leaves);
        for (size_t leaf = 0; leaf < leaves && group.rows > 0; leaf++)
            TRY(check_chunk(from, &group.chunks[leaf], group.rows, err));
    }
    return OK;
}
