/* Memory and handles that are released together. An arena starts zeroed or as SCRATCH, belongs to
 * one thread at a time, and must not be moved while anything points at it. Allocation never
 * returns NULL: out of memory aborts, which costs a lake no more than any other crash. */
#ifndef DREDGE_BASE_ARENA_H
#define DREDGE_BASE_ARENA_H

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *free;
    size_t free_bytes;
} arena;

/* Returns zeroed memory. */
void *arena_alloc(arena *a, size_t count, size_t item_bytes) __attribute__((returns_nonnull));
/* Returns memory that need not be zeroed, for a caller that fills it. */
void *arena_bytes(arena *a, size_t bytes) __attribute__((returns_nonnull));
/* Resizes an allocation of this arena, or NULL. The added bytes are not zeroed. */
void *arena_grow(arena *a, void *old, size_t old_bytes, size_t new_bytes)
    __attribute__((returns_nonnull));
char *arena_strdup(arena *a, const char *text); /* NULL stays NULL */
char *arena_strndup(arena *a, const char *text, size_t bytes) __attribute__((returns_nonnull));
char *arena_printf(arena *a, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));
/* Calls `release(handle)` when the arena is freed, newest first. */
void arena_defer(arena *a, void (*release)(void *), void *handle);
/* Frees `inner`, which must not move meanwhile, when `a` is freed. */
void arena_adopt(arena *a, arena *inner);
/* Releases everything and leaves the arena ready for use again. */
void arena_free(arena *a);

/* Declares `arena *name`, which is freed at the end of its block. */
#define SCRATCH(name)                                                                              \
    __attribute__((cleanup(arena_free))) arena name##_storage = {0};                               \
    arena *const name = &name##_storage /* NOLINT(bugprone-macro-parentheses) */

#define NEW(a, type) ((type *)arena_alloc((a), 1, sizeof(type)))
#define NEW_ARRAY(a, type, count) ((type *)arena_alloc((a), (count), sizeof(type)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))
#define COMPARE(x, y) (((x) > (y)) - ((x) < (y)))

/* A growing array, empty when zeroed. Adding to it may move its items. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

void *list_reserve(arena *a, void *items, size_t count, size_t *capacity, size_t item_bytes)
    __attribute__((returns_nonnull));
/* qsort, which also takes an empty list. */
void list_sort(void *items, size_t count, size_t item_bytes,
               int (*compare)(const void *, const void *));
/* The index of the first item of a sorted array that is not below `key`, or `count`. */
size_t list_lower_bound(const void *items, size_t count, size_t item_bytes, const void *key,
                        int (*compare)(const void *, const void *));
/* Orders int64_t values, and structs that begin with one. */
int compare_int64(const void *left, const void *right);

#define ITEM_BYTES(list) sizeof((list)->items[0]) /* NOLINT(bugprone-sizeof-expression) */
#define LIST_ADD(a, list, ...)                                                                     \
    do {                                                                                           \
        (list)->items =                                                                            \
            list_reserve((a), (list)->items, (list)->count, &(list)->capacity, ITEM_BYTES(list));  \
        (list)->items[(list)->count] = (__VA_ARGS__);                                              \
        (list)->count++;                                                                           \
    } while (0)
#define LIST_SORT(list, compare) list_sort((list)->items, (list)->count, ITEM_BYTES(list), compare)
#define LIST_LOWER_BOUND(list, key, compare)                                                       \
    list_lower_bound((list)->items, (list)->count, ITEM_BYTES(list), key, compare)

typedef LIST(int64_t) int64_list;
typedef LIST(const char *) text_list;

bool int64_list_has(const int64_list *sorted, int64_t value);
int compare_text(const void *left, const void *right); /* orders the items of a text_list */
bool text_list_has(const text_list *sorted, const char *text);

#endif
