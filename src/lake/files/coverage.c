/* Holds files by the hashes of their paths, at 56 bytes each. */
#include "lake/files/coverage.h"

#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "lake/files/inventory.h"

#include <stdlib.h>
#include <string.h>

static int64_t hash_path(const char *path) {
    return (int64_t)crypto_hash64(path, strlen(path));
}

void coverage_add_file(coverage *c, arena *a, const char *path, int64_t bytes, int64_t file_id,
                       const char *sha256) {
    covered_file file = {.path_hash = hash_path(path), .bytes = bytes, .file_id = file_id};
    for (size_t i = 0; i < sizeof file.sha256; i++)
        file.sha256[i] = (uint8_t)strtoul((char[]){sha256[2 * i], sha256[2 * i + 1], 0}, NULL, 16);
    LIST_ADD(a, &c->files, file);
}

void coverage_seal(coverage *c) {
    LIST_SORT(&c->files, compare_int64);
}

const covered_file *coverage_find_file(const coverage *c, const char *full_path) {
    const char *root = c->lake->data_path;
    const int64_t hash =
        hash_path(full_path + (text_starts_with(full_path, root) ? strlen(root) : 0));
    const size_t at = LIST_LOWER_BOUND(&c->files, &hash, compare_int64);
    return at < c->files.count && c->files.items[at].path_hash == hash ? &c->files.items[at] : NULL;
}

status coverage_judge_file(void *context, int64_t file_id, const store_file *file, error *err) {
    const covered_file *copy = coverage_find_file(context, file->path);
    if (!copy || copy->bytes != file->bytes ||
        !file_is_same_version(file->path, file_id, copy->file_id))
        return OK;
    SCRATCH(a);
    const char *sha256;
    int64_t bytes;
    TRY(file_sha256(&sha256, &bytes, a, file->local, err));
    if (!text_equal(sha256, hex_encode(a, copy->sha256, sizeof copy->sha256)))
        return fail(err, CORRUPT,
                    "%s has been altered since it was backed up; mend it with `dredge restore "
                    "--repo REPO --to LAKE --missing-objects`",
                    file->path);
    return OK;
}

bool coverage_has_snapshot(const coverage *c, int64_t id) {
    const snapshot_set *set = &c->snapshots;
    return set->count > 0 && id <= set->items[set->count - 1].last &&
           snapshot_set_sees(set, id, id + 1);
}
