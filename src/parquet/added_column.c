/* A constant is a dictionary of one entry and a single run; consecutive ids are deltas that take no
 * bits. Either is too small to be worth compressing. */
#include "parquet/added_column.h"

#include "parquet/describe.h"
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
    describe_page(pages, type, values, encoding, body->bytes, body->bytes);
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

static span plain_value(arena *a, int64_t value) {
    buffer plain = {.arena = a};
    buffer_add_little(&plain, (uint64_t)value, VALUE_BYTES);
    return span_of(&plain);
}

static void describe(buffer *footer, arena *a, const added_chunk *chunk, int64_t dictionary_bytes,
                     int64_t bytes) {
    const bool is_constant = chunk->column == INTERNAL_SNAPSHOT;
    const char *name = internal_column_name(chunk->column);
    const chunk_statistics statistics = {
        .min = plain_value(a, chunk->first),
        .max = plain_value(a, chunk->first + (is_constant ? 0 : chunk->rows - 1)),
        .is_signed = true};
    const chunk_description description = {
        .physical = PHYSICAL_INT64,
        .encoding = is_constant ? ENCODING_DICTIONARY : ENCODING_DELTA,
        .path = &(span){(const uint8_t *)name, strlen(name)},
        .path_length = 1,
        .entries = chunk->rows,
        .plain_bytes = bytes,
        .pages = {chunk->at, bytes},
        .dictionary_bytes = dictionary_bytes,
        .statistics = chunk->with_statistics ? &statistics : NULL};
    describe_chunk(footer, &description);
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
    describe(footer, pages->arena, chunk, (int64_t)dictionary_bytes,
             (int64_t)(pages->bytes - start));
}
