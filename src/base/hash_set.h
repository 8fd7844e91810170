/* Cheap 64-bit hashes, and a set of them: `hash_set s = {.arena = a}`. The hashes may change
 * between releases, so none is stored. A set is not thread-safe. */
#ifndef DREDGE_BASE_HASH_SET_H
#define DREDGE_BASE_HASH_SET_H

#include "base/arena.h"

/* For one `left`, different values of `right` never collide. */
uint64_t hash_pair(uint64_t left, uint64_t right);
uint64_t hash_text(const char *text);

typedef struct hash_set {
    arena *arena;
    uint64_t *slots;
    size_t count, capacity;
    bool has_zero; /* an empty slot holds zero */
} hash_set;

bool hash_set_add(hash_set *s, uint64_t hash); /* false if it was there already */
bool hash_set_has(const hash_set *s, uint64_t hash);

#endif
