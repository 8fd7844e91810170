/* Thrift's compact protocol, in which Parquet writes its metadata. A cursor never reads past its
 * end: once it has failed it yields zeroes and no more fields, so a parser checks only when done.
 */
#ifndef DREDGE_PARQUET_THRIFT_H
#define DREDGE_PARQUET_THRIFT_H

#include "base/buffer.h"

enum {
    THRIFT_SHAPE_FIELDS = 20,
    THRIFT_DEPTH_LIMIT = 32, /* of an unknown value; Parquet's own structs nest 8 deep */
};

typedef enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
} thrift_type;

/* Borrowed bytes. Zeroed, it stands for a field that is absent. */
typedef struct span {
    const uint8_t *data;
    size_t bytes;
} span;

span span_of(const buffer *bytes);
bool span_equal(span left, span right);
bool span_is(span bytes, const char *text);
uint32_t load_little_u32(const uint8_t *from);
void buffer_add_little(buffer *out, uint64_t value, int bytes);
void buffer_add_varint(buffer *out, uint64_t value);
void buffer_add_zigzag(buffer *out, int64_t value);

typedef struct cursor {
    const uint8_t *at, *end;
    bool failed;
} cursor;

/* The type of each field of a struct, by id; 0 where any will do. */
typedef uint8_t thrift_shape[THRIFT_SHAPE_FIELDS];

typedef struct thrift_field {
    int id;
    int type;
} thrift_field;

cursor cursor_over(span bytes);
void cursor_fail(cursor *in);
size_t cursor_left(const cursor *in);
uint8_t cursor_byte(cursor *in);
uint64_t cursor_varint(cursor *in);
int64_t cursor_zigzag(cursor *in);
span cursor_take(cursor *in, uint64_t bytes);
span cursor_since(const cursor *in, const uint8_t *start);

/* Steps through a struct: `for (thrift_field f = {0}; thrift_next(in, &f);)`. The loop must read or
 * skip each value. A value of another type than its reader expects fails the cursor. */
bool thrift_next(cursor *in, thrift_field *field);
/* The same, but like every Thrift reader it passes over a field that has an unexpected type. */
bool thrift_next_of(cursor *in, thrift_field *field, const thrift_shape shape);
int64_t thrift_int(cursor *in, thrift_field field);
span thrift_binary(cursor *in, thrift_field field);
bool thrift_enter(cursor *in, thrift_field field); /* a struct, whose fields follow */
/* The number of structs that follow, which is never more than the bytes left. */
size_t thrift_struct_list(cursor *in, thrift_field field);
span thrift_skip(cursor *in, thrift_field field); /* returns the value as it is encoded */
span thrift_skip_struct(cursor *in);

/* Writes one struct: `thrift_writer w = {.out = b}`, its fields, then thrift_end. */
typedef struct thrift_writer {
    buffer *out;
    int last_id;
} thrift_writer;

void thrift_put_encoded(thrift_writer *w, thrift_field field, span value);
void thrift_put_bool(thrift_writer *w, int id, bool value);
void thrift_put_int(thrift_writer *w, int id, thrift_type type, int64_t value);
void thrift_put_binary(thrift_writer *w, int id, const void *data, size_t bytes);
void thrift_put_list(thrift_writer *w, int id, thrift_type items, size_t count); /* items follow */
thrift_writer thrift_put_struct(thrift_writer *w, int id);
void thrift_end(thrift_writer *w);

#endif
