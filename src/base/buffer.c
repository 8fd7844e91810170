/* Growing text or bytes. */
#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

void buffer_reserve(buffer *b, size_t more) {
    if (b->bytes + more < b->capacity)
        return;
    const size_t capacity = MAX(MAX(b->capacity * 2, b->bytes + more + 1), 64);
    b->data = arena_grow(b->arena, b->data, b->capacity, capacity);
    b->capacity = capacity;
}

void *buffer_extend(buffer *b, size_t bytes) {
    buffer_reserve(b, bytes);
    b->bytes += bytes;
    b->data[b->bytes] = '\0';
    return b->data + b->bytes - bytes;
}

void buffer_truncate(buffer *b, size_t bytes) {
    b->bytes = bytes;
    if (b->data)
        b->data[bytes] = '\0';
}

void buffer_append(buffer *b, const void *data, size_t bytes) {
    void *place = buffer_extend(b, bytes);
    if (bytes)
        memcpy(place, data, bytes);
}

void buffer_add(buffer *b, const char *text) {
    buffer_append(b, text, strlen(text));
}

void buffer_add_byte(buffer *b, uint8_t byte) {
    buffer_append(b, &byte, 1);
}

void buffer_printf(buffer *b, const char *format, ...) {
    for (size_t needed = 32;;) {
        buffer_reserve(b, needed);
        va_list args;
        va_start(args, format);
        const int written = vsnprintf(b->data + b->bytes, b->capacity - b->bytes, format, args);
        va_end(args);
        needed = (size_t)MAX(written, 0);
        if (b->bytes + needed < b->capacity) {
            b->bytes += needed;
            return;
        }
    }
}

void buffer_separate(buffer *b, const char *separator) {
    if (b->bytes)
        buffer_add(b, separator);
}

void buffer_clear(buffer *b) {
    buffer_truncate(b, 0);
}

const char *buffer_text(const buffer *b) {
    return b->data ? b->data : "";
}
