/* Open addressing with linear probes, at most three quarters full. */
#include "base/hash_set.h"

/* The finaliser of SplitMix64, which is one to one. */
static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

uint64_t hash_pair(uint64_t left, uint64_t right) {
    return mix(mix(left + UINT64_C(0x9e3779b97f4a7c15)) ^ right);
}

uint64_t hash_text(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return mix(hash);
}

static uint64_t *find_slot(const hash_set *s, uint64_t hash) {
    size_t at = hash & (s->capacity - 1);
    while (s->slots[at] && s->slots[at] != hash)
        at = (at + 1) & (s->capacity - 1);
    return &s->slots[at];
}

static void grow(hash_set *s) {
    const hash_set old = *s;
    s->capacity = MAX(old.capacity * 2, 16);
    s->slots = NEW_ARRAY(s->arena, uint64_t, s->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *find_slot(s, old.slots[i]) = old.slots[i];
}

bool hash_set_add(hash_set *s, uint64_t hash) {
    if (hash_set_has(s, hash))
        return false;
    if (s->count * 4 >= s->capacity * 3)
        grow(s);
    *find_slot(s, hash) = hash;
    s->has_zero |= hash == 0;
    s->count++;
    return true;
}

bool hash_set_has(const hash_set *s, uint64_t hash) {
    return hash ? s->capacity && *find_slot(s, hash) : s->has_zero;
}
