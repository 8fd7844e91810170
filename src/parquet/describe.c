/* Writes page headers and ColumnChunk structs. */
#include "parquet/describe.h"

#include "parquet/format.h"

void describe_page(buffer *out, int type, int64_t entries, int encoding, size_t plain_bytes,
                   size_t stored_bytes) {
    thrift_writer page = {.out = out};
    thrift_put_int(&page, PAGE_TYPE, THRIFT_I32, type);
    thrift_put_int(&page, PAGE_PLAIN_BYTES, THRIFT_I32, (int64_t)plain_bytes);
    thrift_put_int(&page, PAGE_STORED_BYTES, THRIFT_I32, (int64_t)stored_bytes);
    thrift_writer header =
        thrift_put_struct(&page, type == DATA_PAGE ? PAGE_DATA_HEADER : PAGE_DICTIONARY_HEADER);
    thrift_put_int(&header, HEADER_VALUES, THRIFT_I32, entries);
    thrift_put_int(&header, HEADER_ENCODING, THRIFT_I32, encoding);
    if (type == DATA_PAGE) {
        thrift_put_int(&header, HEADER_DEFINITION_ENCODING, THRIFT_I32, ENCODING_RLE);
        thrift_put_int(&header, HEADER_REPETITION_ENCODING, THRIFT_I32, ENCODING_RLE);
    }
    thrift_end(&header);
    thrift_end(&page);
}

static void put_statistics(thrift_writer out, const chunk_statistics *s) {
    if (s->min.data && s->is_signed) {
        thrift_put_binary(&out, STATISTICS_OLD_MAX, s->max.data, s->max.bytes);
        thrift_put_binary(&out, STATISTICS_OLD_MIN, s->min.data, s->min.bytes);
    }
    thrift_put_int(&out, STATISTICS_NULLS, THRIFT_I64, s->nulls);
    if (s->distinct)
        thrift_put_int(&out, STATISTICS_DISTINCT, THRIFT_I64, s->distinct);
    if (s->min.data) {
        thrift_put_binary(&out, STATISTICS_MAX, s->max.data, s->max.bytes);
        thrift_put_binary(&out, STATISTICS_MIN, s->min.data, s->min.bytes);
        thrift_put_bool(&out, STATISTICS_MAX_IS_EXACT, !s->max_is_cut);
        thrift_put_bool(&out, STATISTICS_MIN_IS_EXACT, !s->min_is_cut);
    }
    thrift_end(&out);
}

void describe_chunk(buffer *out, const chunk_description *chunk) {
    const bool has_dictionary = chunk->encoding == ENCODING_DICTIONARY;
    thrift_writer outer = {.out = out};
    thrift_put_int(&outer, CHUNK_FILE_OFFSET, THRIFT_I64, 0);
    thrift_writer column = thrift_put_struct(&outer, CHUNK_METADATA);
    thrift_put_int(&column, COLUMN_TYPE, THRIFT_I32, chunk->physical);
    thrift_put_list(&column, COLUMN_ENCODINGS, THRIFT_I32, has_dictionary ? 3 : 2);
    if (has_dictionary)
        buffer_add_zigzag(out, ENCODING_PLAIN);
    buffer_add_zigzag(out, ENCODING_RLE);
    buffer_add_zigzag(out, chunk->encoding);
    thrift_put_list(&column, COLUMN_PATH, THRIFT_BINARY, chunk->path_length);
    for (size_t i = 0; i < chunk->path_length; i++) {
        buffer_add_varint(out, chunk->path[i].bytes);
        buffer_append(out, chunk->path[i].data, chunk->path[i].bytes);
    }
    thrift_put_int(&column, COLUMN_CODEC, THRIFT_I32, chunk->codec);
    thrift_put_int(&column, COLUMN_VALUES, THRIFT_I64, chunk->entries);
    thrift_put_int(&column, COLUMN_PLAIN_BYTES, THRIFT_I64, chunk->plain_bytes);
    thrift_put_int(&column, COLUMN_STORED_BYTES, THRIFT_I64, chunk->pages.bytes);
    thrift_put_int(&column, COLUMN_DATA_PAGE_AT, THRIFT_I64,
                   chunk->pages.at + chunk->dictionary_bytes);
    if (has_dictionary)
        thrift_put_int(&column, COLUMN_DICTIONARY_PAGE_AT, THRIFT_I64, chunk->pages.at);
    if (chunk->statistics)
        put_statistics(thrift_put_struct(&column, COLUMN_STATISTICS), chunk->statistics);
    if (chunk->bloom_filter.bytes) {
        thrift_put_int(&column, COLUMN_BLOOM_FILTER_AT, THRIFT_I64, chunk->bloom_filter.at);
        thrift_put_int(&column, COLUMN_BLOOM_FILTER_BYTES, THRIFT_I32, chunk->bloom_filter.bytes);
    }
    thrift_end(&column);
    thrift_end(&outer);
}
