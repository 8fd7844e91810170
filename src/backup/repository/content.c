/* Reads, hashes and writes objects, on any kind of storage. */
#include "backup/repository/content.h"

#include "base/crypto.h"
#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KEY_DIGITS = 16,
};

bool content_is_hash(const char *text) {
    return text && strspn(text, "0123456789abcdef") == SHA256_DIGITS && !text[SHA256_DIGITS];
}

status content_read_local(content *out, arena *a, const char *path, error *err) {
    *out = (content){.path = path, .local = path};
    return file_sha256(&out->sha256, &out->bytes, a, path, err);
}

static status hash_fetched(content *item, arena *a, const char *local, error *err) {
    content found;
    TRY(content_read_local(&found, a, local, err));
    item->local = local;
    item->sha256 = found.sha256;
    return found.bytes == item->bytes ? OK : CORRUPT;
}

static bool is_verdict(status s) {
    return s == OK || s == NOT_FOUND || s == CORRUPT;
}

status content_read(store *s, arena *a, content *items, size_t count, error *err) {
    store_file *files = NEW_ARRAY(a, store_file, count);
    for (size_t i = 0; i < count; i++)
        files[i] = (store_file){.path = items[i].path, .bytes = items[i].bytes};
    const status together = store_fetch(s, a, files, count, err);
    if (!is_verdict(together))
        return together;
    for (size_t i = 0; i < count; i++) {
        /* Only asking for each tells which were at fault. */
        status outcome =
            together == OK || count == 1 ? together : store_fetch(s, a, &files[i], 1, err);
        if (outcome == OK)
            outcome = hash_fetched(&items[i], a, files[i].local, err);
        if (!is_verdict(outcome))
            return outcome;
        items[i].outcome = outcome;
    }
    return OK;
}

status content_write(store *s, arena *a, const content_copy *copies, size_t count, error *err) {
    if (count == 0)
        return OK;
    const bool to_disk = store_traits_of(copies->target)->in_place;
    store_pair *pairs = NEW_ARRAY(a, store_pair, count);
    store_file *uploads = NEW_ARRAY(a, store_file, count);
    bool direct = true;
    for (size_t i = 0; i < count; i++) {
        const content *source = copies[i].source;
        pairs[i] =
            (store_pair){to_disk ? source->local : source->path, copies[i].target, source->bytes};
        uploads[i] = (store_file){copies[i].target, source->bytes, source->local};
        direct = direct && store_traits_of(pairs[i].source)->in_place == to_disk;
    }
    const status copied = direct ? store_copy(s, pairs, count, err) : UNSUPPORTED;
    return copied == UNSUPPORTED && !to_disk ? store_publish(s, uploads, count, err) : copied;
}

content_set content_set_open(arena *a) {
    return (content_set){{{.arena = a}, {.arena = a}}};
}

/* Two independent keys, each of 64 bits of the hash, make a false match as good as impossible. */
static uint64_t key_of(const char *sha256, size_t half, int64_t bytes) {
    char digits[KEY_DIGITS + 1] = {0};
    memcpy(digits, sha256 + half * KEY_DIGITS, KEY_DIGITS);
    return hash_pair(strtoull(digits, NULL, 16), (uint64_t)bytes);
}

void content_set_add(content_set *set, const char *sha256, int64_t bytes) {
    for (size_t half = 0; half < COUNT_OF(set->halves); half++)
        hash_set_add(&set->halves[half], key_of(sha256, half, bytes));
}

bool content_set_has(const content_set *set, const char *sha256, int64_t bytes) {
    return hash_set_has(&set->halves[0], key_of(sha256, 0, bytes)) &&
           hash_set_has(&set->halves[1], key_of(sha256, 1, bytes));
}
