/* Reads and writes Thrift's compact protocol. */
#include "parquet/thrift.h"

#include <string.h>

enum {
    LONG_LIST = 15, /* in place of a count that follows as a varint */
    LONGEST_ID_STEP = 15,
};

span span_of(const buffer *bytes) {
    return (span){(const uint8_t *)buffer_text(bytes), bytes->bytes};
}

bool span_equal(span left, span right) {
    return left.bytes == right.bytes &&
           (left.bytes == 0 || memcmp(left.data, right.data, left.bytes) == 0);
}

bool span_is(span bytes, const char *text) {
    return span_equal(bytes, (span){(const uint8_t *)text, strlen(text)});
}

uint32_t load_little_u32(const uint8_t *from) {
    return from[0] | (uint32_t)from[1] << 8 | (uint32_t)from[2] << 16 | (uint32_t)from[3] << 24;
}

void buffer_add_little(buffer *out, uint64_t value, int bytes) {
    for (int i = 0; i < bytes; i++)
        buffer_add_byte(out, (uint8_t)(value >> (8 * i)));
}

void buffer_add_varint(buffer *out, uint64_t value) {
    uint8_t encoded[10];
    size_t bytes = 0;
    for (; value >= 0x80; value >>= 7)
        encoded[bytes++] = (uint8_t)(value | 0x80);
    encoded[bytes++] = (uint8_t)value;
    buffer_append(out, encoded, bytes);
}

void buffer_add_zigzag(buffer *out, int64_t value) {
    buffer_add_varint(out, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

cursor cursor_over(span bytes) {
    return (cursor){.at = bytes.data, .end = bytes.data ? bytes.data + bytes.bytes : NULL};
}

void cursor_fail(cursor *in) {
    in->failed = true;
    in->at = in->end;
}

size_t cursor_left(const cursor *in) {
    return (size_t)(in->end - in->at);
}

span cursor_take(cursor *in, uint64_t bytes) {
    if (in->failed || bytes > cursor_left(in)) {
        cursor_fail(in);
        return (span){0};
    }
    const span taken = {in->at, (size_t)bytes};
    in->at += bytes;
    return taken;
}

span cursor_since(const cursor *in, const uint8_t *start) {
    return (span){start, (size_t)(in->at - start)};
}

uint8_t cursor_byte(cursor *in) {
    if (in->at != in->end)
        return *in->at++;
    cursor_fail(in);
    return 0;
}

uint64_t cursor_varint(cursor *in) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint8_t byte = cursor_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(in);
    return 0;
}

int64_t cursor_zigzag(cursor *in) {
    const uint64_t value = cursor_varint(in);
    return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

static bool expect(cursor *in, bool holds) {
    if (!holds)
        cursor_fail(in);
    return !in->failed;
}

bool thrift_next(cursor *in, thrift_field *field) {
    const uint8_t header = cursor_byte(in);
    if (header == 0)
        return false;
    const int step = header >> 4;
    const int64_t id = step ? field->id + step : cursor_zigzag(in);
    if (!expect(in, id >= INT16_MIN && id <= INT16_MAX))
        return false;
    *field = (thrift_field){.id = (int)id, .type = header & 15};
    return true;
}

bool thrift_next_of(cursor *in, thrift_field *field, const thrift_shape shape) {
    for (; thrift_next(in, field); thrift_skip(in, *field))
        if (field->id < 0 || field->id >= THRIFT_SHAPE_FIELDS || !shape[field->id] ||
            shape[field->id] == field->type)
            return true;
    return false;
}

int64_t thrift_int(cursor *in, thrift_field field) {
    return expect(in, field.type >= THRIFT_I16 && field.type <= THRIFT_I64) ? cursor_zigzag(in) : 0;
}

span thrift_binary(cursor *in, thrift_field field) {
    return expect(in, field.type == THRIFT_BINARY) ? cursor_take(in, cursor_varint(in)) : (span){0};
}

bool thrift_enter(cursor *in, thrift_field field) {
    return expect(in, field.type == THRIFT_STRUCT);
}

static size_t read_list_header(cursor *in, int *item_type) {
    const uint8_t header = cursor_byte(in);
    const uint64_t count = header >> 4 == LONG_LIST ? cursor_varint(in) : (uint64_t)(header >> 4);
    *item_type = header & 15;
    return expect(in, count <= cursor_left(in)) ? (size_t)count : 0;
}

size_t thrift_struct_list(cursor *in, thrift_field field) {
    int item_type = 0;
    const size_t count =
        expect(in, field.type == THRIFT_LIST) ? read_list_header(in, &item_type) : 0;
    return expect(in, count == 0 || item_type == THRIFT_STRUCT) ? count : 0;
}

static void skip_value(cursor *in, int type, int depth);

/* A boolean takes a byte in a collection, but none as a field, whose header holds it. */
static void skip_item(cursor *in, int type, int depth) {
    skip_value(in, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_BYTE : type, depth);
}

static void skip_list(cursor *in, int depth) {
    int item_type;
    for (size_t left = read_list_header(in, &item_type); left && !in->failed; left--)
        skip_item(in, item_type, depth);
}

static void skip_map(cursor *in, int depth) {
    uint64_t left = cursor_varint(in);
    const uint8_t types = left ? cursor_byte(in) : 0;
    for (; left && !in->failed; left--) {
        skip_item(in, types >> 4, depth);
        skip_item(in, types & 15, depth);
    }
}

static void skip_value(cursor *in, int type, int depth) {
    if (!expect(in, depth <= THRIFT_DEPTH_LIMIT))
        return;
    switch (type) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
        break;
    case THRIFT_BYTE:
        cursor_byte(in);
        break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64:
        cursor_varint(in);
        break;
    case THRIFT_DOUBLE:
        cursor_take(in, 8);
        break;
    case THRIFT_UUID:
        cursor_take(in, 16);
        break;
    case THRIFT_BINARY:
        cursor_take(in, cursor_varint(in));
        break;
    case THRIFT_LIST:
    case THRIFT_SET:
        skip_list(in, depth + 1);
        break;
    case THRIFT_MAP:
        skip_map(in, depth + 1);
        break;
    case THRIFT_STRUCT:
        for (thrift_field f = {0}; thrift_next(in, &f);)
            skip_value(in, f.type, depth + 1);
        break;
    default:
        cursor_fail(in);
    }
}

span thrift_skip(cursor *in, thrift_field field) {
    const uint8_t *start = in->at;
    skip_value(in, field.type, 0);
    return cursor_since(in, start);
}

span thrift_skip_struct(cursor *in) {
    return thrift_skip(in, (thrift_field){.type = THRIFT_STRUCT});
}

static void put_header(thrift_writer *w, int id, int type) {
    const int step = id - w->last_id;
    const bool is_short = step > 0 && step <= LONGEST_ID_STEP;
    buffer_add_byte(w->out, (uint8_t)(is_short ? step << 4 | type : type));
    if (!is_short)
        buffer_add_zigzag(w->out, id);
    w->last_id = id;
}

void thrift_put_encoded(thrift_writer *w, thrift_field field, span value) {
    put_header(w, field.id, field.type);
    buffer_append(w->out, value.data, value.bytes);
}

void thrift_put_bool(thrift_writer *w, int id, bool value) {
    put_header(w, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_put_int(thrift_writer *w, int id, thrift_type type, int64_t value) {
    put_header(w, id, (int)type);
    buffer_add_zigzag(w->out, value);
}

void thrift_put_binary(thrift_writer *w, int id, const void *data, size_t bytes) {
    put_header(w, id, THRIFT_BINARY);
    buffer_add_varint(w->out, bytes);
    buffer_append(w->out, data, bytes);
}

void thrift_put_list(thrift_writer *w, int id, thrift_type items, size_t count) {
    put_header(w, id, THRIFT_LIST);
    buffer_add_byte(w->out, (uint8_t)(MIN(count, LONG_LIST) << 4 | items));
    if (count >= LONG_LIST)
        buffer_add_varint(w->out, count);
}

thrift_writer thrift_put_struct(thrift_writer *w, int id) {
    put_header(w, id, THRIFT_STRUCT);
    return (thrift_writer){.out = w->out};
}

void thrift_end(thrift_writer *w) {
    buffer_add_byte(w->out, 0);
}
