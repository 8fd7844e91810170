/* Holds files by the hashes of their paths, at 16 bytes each. */
#include "lake/coverage.h"

#include "base/crypto.h"

#include <string.h>

static int64_t hash_path(const char *path) {
    return (int64_t)crypto_hash64(path, strlen(path));
}

void coverage_add_file(coverage *c, arena *a, const char *path, int64_t bytes) {
    LIST_ADD(a, &c->files, (covered_file){hash_path(path), bytes});
}

void coverage_seal(coverage *c) {
    LIST_SORT(&c->files, compare_int64);
}

bool coverage_has_file(const coverage *c, const char *path, int64_t bytes) {
    const int64_t hash = hash_path(path);
    const size_t at = LIST_LOWER_BOUND(&c->files, &hash, compare_int64);
    return at < c->files.count && c->files.items[at].path_hash == hash &&
           (bytes == NONE || c->files.items[at].bytes == bytes);
}

bool coverage_has_snapshot(const coverage *c, int64_t id) {
    const snapshot_set *set = &c->snapshots;
    return set->count > 0 && id <= set->items[set->count - 1].last &&
           snapshot_set_sees(set, id, id + 1);
}
