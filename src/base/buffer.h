/* Growing text or bytes in an arena: `buffer b = {.arena = a}`. Always NUL-terminated. */
#ifndef DREDGE_BASE_BUFFER_H
#define DREDGE_BASE_BUFFER_H

#include "base/arena.h"

typedef struct buffer {
    arena *arena;
    char *data;
    size_t bytes, capacity;
} buffer;

void buffer_reserve(buffer *b, size_t more); /* makes room for that many further bytes */
void buffer_append(buffer *b, const void *data, size_t bytes);
/* Adds bytes for the caller to fill, and returns their place. */
void *buffer_extend(buffer *b, size_t bytes) __attribute__((returns_nonnull));
void buffer_truncate(buffer *b, size_t bytes); /* to no more than it has */
void buffer_add(buffer *b, const char *text);
void buffer_add_byte(buffer *b, uint8_t byte);
void buffer_printf(buffer *b, const char *format, ...) PRINTF_LIKE(2);
/* Adds `separator` unless the buffer is empty. */
void buffer_separate(buffer *b, const char *separator);
void buffer_clear(buffer *b);
const char *buffer_text(const buffer *b); /* "" when empty; borrowed until the next change */

#endif
