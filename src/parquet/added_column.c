/* A constant is a dictionary of one entry and a single run; consecutive ids are deltas that take no
 * bits. Either is too small to be worth compressing. */
#include "parquet/added_column.h"

#include "parquet/format.h"

#include <string.h>

enum {
    VALUE_BYTES = 8,
    LEVELS_LENGTH_BYTES = 4,
    DELTA_BLOCK_VALUES = 2048, /* as DuckDB writes them */
    DELTA_MINIBLOCKS = 8,
};

void added_column_describe(buffer *footer, internal_column column) {
    const char *name = internal_column_name(column);
    thrift_writer element = {.out = footer};
    thrift_put_int(&element, ELEMENT_TYPE, THRIFT_I32, PHYSICAL_INT64);
    thrift_put_int(&element, ELEMENT_REPETITION, THRIFT_I32, REPETITION_OPTIONAL);
    thrift_put_binary(&element, ELEMENT_NAME, name, strlen(name));
    thrift_put_int(&element, ELEMENT_CONVERTED_TYPE, THRIFT_I32, CONVERTED_INT_64);
    thrift_put_int(&element, ELEMENT_FIELD_ID, THRIFT_I32, internal_column_id(column));
    thrift_end(&element);
}

static void add_page(buffer *pages, int type, int64_t values, int encoding, const buffer *body) {
    thrift_writer page = {.out = pages};
    thrift_put_int(&page, PAGE_TYPE, THRIFT_I32, type);
    thrift_put_int(&page, PAGE_PLAIN_BYTES, THRIFT_I32, (int64_t)body->bytes);
    thrift_put_int(&page, PAGE_STORED_BYTES, THRIFT_I32, (int64_t)body->bytes);
    thrift_writer header =
        thrift_put_struct(&page, type == DATA_PAGE ? PAGE_DATA_HEADER : PAGE_DICTIONARY_HEADER);
    thrift_put_int(&header, HEADER_VALUES, THRIFT_I32, values);
    thrift_put_int(&header, HEADER_ENCODING, THRIFT_I32, encoding);
    if (type == DATA_PAGE) {
        thrift_put_int(&header, HEADER_DEFINITION_ENCODING, THRIFT_I32, ENCODING_RLE);
        thrift_put_int(&header, HEADER_REPETITION_ENCODING, THRIFT_I32, ENCODING_RLE);
    }
    thrift_end(&header);
    thrift_end(&page);
    buffer_append(pages, body->data, body->bytes);
}

static void add_run(buffer *body, int64_t count, uint8_t value) {
    buffer_add_varint(body, (uint64_t)count << 1);
    buffer_add_byte(body, value);
}

/* Starts a data page with definition levels that say that no value is NULL. */
static void start_data_page(buffer *body, int64_t rows) {
    buffer_clear(body);
    buffer_add_little(body, 0, LEVELS_LENGTH_BYTES);
    add_run(body, rows, 1);
    body->data[0] = (char)(body->bytes - LEVELS_LENGTH_BYTES);
}

static void add_consecutive(buffer *body, int64_t first, int64_t rows) {
    buffer_add_varint(body, DELTA_BLOCK_VALUES);
    buffer_add_varint(body, DELTA_MINIBLOCKS);
    buffer_add_varint(body, (uint64_t)rows);
    buffer_add_zigzag(body, first);
    for (int64_t deltas = rows - 1; deltas > 0; deltas -= DELTA_BLOCK_VALUES) {
        buffer_add_zigzag(body, 1);                   /* the least delta */
        buffer_add_little(body, 0, DELTA_MINIBLOCKS); /* the bits that each adds to it */
    }
}

static void put_bound(thrift_writer *statistics, int id, int64_t value) {
    uint8_t plain[VALUE_BYTES];
    for (int i = 0; i < VALUE_BYTES; i++)
        plain[i] = (uint8_t)((uint64_t)value >> (8 * i));
    thrift_put_binary(statistics, id, plain, sizeof plain);
}

static void put_statistics(thrift_writer *column, int64_t least, int64_t most) {
    thrift_writer statistics = thrift_put_struct(column, COLUMN_STATISTICS);
    put_bound(&statistics, STATISTICS_OLD_MAX, most);
    put_bound(&statistics, STATISTICS_OLD_MIN, least);
    thrift_put_int(&statistics, STATISTICS_NULLS, THRIFT_I64, 0);
    put_bound(&statistics, STATISTICS_MAX, most);
    put_bound(&statistics, STATISTICS_MIN, least);
    thrift_put_true(&statistics, STATISTICS_MAX_IS_EXACT);
    thrift_put_true(&statistics, STATISTICS_MIN_IS_EXACT);
    thrift_end(&statistics);
}

static void describe_chunk(buffer *footer, const added_chunk *chunk, int64_t dictionary_bytes,
                           int64_t bytes) {
    const bool is_constant = chunk->column == INTERNAL_SNAPSHOT;
    const char *name = internal_column_name(chunk->column);
    thrift_writer outer = {.out = footer};
    thrift_put_int(&outer, CHUNK_FILE_OFFSET, THRIFT_I64, 0);
    thrift_writer column = thrift_put_struct(&outer, CHUNK_METADATA);
    thrift_put_int(&column, COLUMN_TYPE, THRIFT_I32, PHYSICAL_INT64);
    thrift_put_list(&column, COLUMN_ENCODINGS, THRIFT_I32, is_constant ? 3 : 2);
    if (is_constant)
        buffer_add_zigzag(footer, ENCODING_PLAIN);
    buffer_add_zigzag(footer, ENCODING_RLE);
    buffer_add_zigzag(footer, is_constant ? ENCODING_DICTIONARY : ENCODING_DELTA);
    thrift_put_list(&column, COLUMN_PATH, THRIFT_BINARY, 1);
    buffer_add_varint(footer, strlen(name));
    buffer_add(footer, name);
    thrift_put_int(&column, COLUMN_CODEC, THRIFT_I32, CODEC_NONE);
    thrift_put_int(&column, COLUMN_VALUES, THRIFT_I64, chunk->rows);
    thrift_put_int(&column, COLUMN_PLAIN_BYTES, THRIFT_I64, bytes);
    thrift_put_int(&column, COLUMN_STORED_BYTES, THRIFT_I64, bytes);
    thrift_put_int(&column, COLUMN_DATA_PAGE_AT, THRIFT_I64, chunk->at + dictionary_bytes);
    if (is_constant)
        thrift_put_int(&column, COLUMN_DICTIONARY_PAGE_AT, THRIFT_I64, chunk->at);
    if (chunk->with_statistics)
        put_statistics(&column, chunk->first, chunk->first + (is_constant ? 0 : chunk->rows - 1));
    thrift_end(&column);
    thrift_end(&outer);
}

void added_column_encode(buffer *pages, buffer *footer, const added_chunk *chunk) {
    const size_t start = pages->bytes;
    size_t dictionary_bytes = 0;
    buffer body = {.arena = pages->arena};
    if (chunk->column == INTERNAL_SNAPSHOT) {
        buffer_add_little(&body, (uint64_t)chunk->first, VALUE_BYTES);
        add_page(pages, DICTIONARY_PAGE, 1, ENCODING_PLAIN, &body);
        dictionary_bytes = pages->bytes - start;
        start_data_page(&body, chunk->rows);
        buffer_add_byte(&body, 1); /* bits of an index; not every reader takes 0 */
        add_run(&body, chunk->rows, 0);
        add_page(pages, DATA_PAGE, chunk->rows, ENCODING_DICTIONARY, &body);
    } else {
        start_data_page(&body, chunk->rows);
        add_consecutive(&body, chunk->first, chunk->rows);
        add_page(pages, DATA_PAGE, chunk->rows, ENCODING_DELTA, &body);
    }
    describe_chunk(footer, chunk, (int64_t)dictionary_bytes, (int64_t)(pages->bytes - start));
}
