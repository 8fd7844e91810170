/* Small allocations share a block. A large one has a block of its own, so that it can be resized
 * without leaving its old copy behind. */
#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 16,
    SHARED_BLOCK_BYTES = 16384,
    LARGE_BYTES = 4096
};

typedef struct arena_block {
    struct arena_block *next, **link; /* `link` is the pointer that points here */
    _Alignas(ALIGNMENT) char data[];
} arena_block;

typedef struct arena_cleanup {
    struct arena_cleanup *next;
    void (*release)(void *);
    void *handle;
} arena_cleanup;

static _Noreturn void out_of_memory(void) {
    fputs("dredge: out of memory; the lake is unharmed\n", stderr);
    abort();
}

static void link_block(arena_block *block) {
    *block->link = block;
    if (block->next)
        block->next->link = &block->next;
}

static char *add_block(arena *a, size_t bytes, bool zeroed) {
    arena_block *block = zeroed ? calloc(1, sizeof *block + bytes) : malloc(sizeof *block + bytes);
    if (!block)
        out_of_memory();
    block->next = a->blocks;
    block->link = &a->blocks;
    link_block(block);
    return block->data;
}

void *arena_alloc(arena *a, size_t count, size_t item_bytes) {
    if (item_bytes && count > SIZE_MAX / 2 / item_bytes)
        out_of_memory();
    size_t bytes = count * item_bytes;
    if (bytes >= LARGE_BYTES)
        return add_block(a, bytes, true);
    bytes = (MAX(bytes, 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > a->free_bytes) {
        a->free = add_block(a, SHARED_BLOCK_BYTES, true);
        a->free_bytes = SHARED_BLOCK_BYTES;
    }
    char *memory = a->free;
    a->free += bytes;
    a->free_bytes -= bytes;
    return memory;
}

void *arena_bytes(arena *a, size_t bytes) {
    const bool is_large = bytes >= LARGE_BYTES && bytes <= SIZE_MAX / 2;
    return is_large ? add_block(a, bytes, false) : arena_alloc(a, bytes, 1);
}

void *arena_grow(arena *a, void *old, size_t old_bytes, size_t new_bytes) {
    if (old_bytes < LARGE_BYTES || new_bytes < LARGE_BYTES) {
        void *memory = arena_alloc(a, new_bytes, 1);
        return old ? memcpy(memory, old, MIN(old_bytes, new_bytes)) : memory;
    }
    arena_block *block =
        realloc((char *)old - offsetof(arena_block, data), sizeof *block + new_bytes);
    if (!block)
        out_of_memory();
    link_block(block);
    return block->data;
}

char *arena_strndup(arena *a, const char *text, size_t bytes) {
    char *copy = arena_alloc(a, bytes + 1, 1);
    return bytes ? memcpy(copy, text, bytes) : copy;
}

char *arena_strdup(arena *a, const char *text) {
    return text ? arena_strndup(a, text, strlen(text)) : NULL;
}

char *arena_printf(arena *a, const char *format, ...) {
    char small[512];
    va_list args;
    va_start(args, format);
    const int written = vsnprintf(small, sizeof small, format, args);
    va_end(args);
    const size_t bytes = (size_t)MAX(written, 0);
    if (bytes < sizeof small)
        return arena_strndup(a, small, bytes);
    char *text = arena_alloc(a, bytes + 1, 1);
    va_start(args, format);
    vsnprintf(text, bytes + 1, format, args);
    va_end(args);
    return text;
}

void arena_defer(arena *a, void (*release)(void *), void *handle) {
    arena_cleanup *cleanup = NEW(a, arena_cleanup);
    *cleanup = (arena_cleanup){a->cleanups, release, handle};
    a->cleanups = cleanup;
}

static void free_adopted(void *inner) {
    arena_free(inner);
}

void arena_adopt(arena *a, arena *inner) {
    arena_defer(a, free_adopted, inner);
}

void arena_free(arena *a) {
    for (arena_cleanup *cleanup = a->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->handle);
    for (arena_block *block = a->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *a = (arena){0};
}

void *list_reserve(arena *a, void *items, size_t count, size_t *capacity, size_t item_bytes) {
    if (count < *capacity)
        return items;
    const size_t old = *capacity;
    *capacity = old ? old + (old + 1) / 2 : 4;
    return arena_grow(a, items, old * item_bytes, *capacity * item_bytes);
}

void list_sort(void *items, size_t count, size_t item_bytes,
               int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, item_bytes, compare);
}

size_t list_lower_bound(const void *items, size_t count, size_t item_bytes, const void *key,
                        int (*compare)(const void *, const void *)) {
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (compare((const char *)items + middle * item_bytes, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int compare_int64(const void *left, const void *right) {
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

bool int64_list_has(const int64_list *sorted, int64_t value) {
    const size_t at = LIST_LOWER_BOUND(sorted, &value, compare_int64);
    return at < sorted->count && sorted->items[at] == value;
}

int compare_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

bool text_list_has(const text_list *sorted, const char *text) {
    const size_t at = LIST_LOWER_BOUND(sorted, (const void *)&text, compare_text);
    return at < sorted->count && strcmp(sorted->items[at], text) == 0;
}
