/* Objects by their content: reading and hashing them, and writing them whole or not at all. */
#ifndef DREDGE_BACKUP_REPOSITORY_CONTENT_H
#define DREDGE_BACKUP_REPOSITORY_CONTENT_H

#include "base/hash_set.h"
#include "store/store.h"

enum {
    SHA256_DIGITS = 64,
    /* One thread takes this much at a time, so that its requests and syncs overlap. */
    CHUNK_FILES = 512,
    CHUNK_BYTES = 32 << 20,
};

bool content_is_hash(const char *text);

typedef struct content {
    const char *path;
    int64_t bytes;
    /* Set by content_read. */
    status outcome;     /* OK, NOT_FOUND, or CORRUPT if it has another size */
    const char *local;  /* if OK: its bytes on this machine, until the arena is freed */
    const char *sha256; /* likewise */
} content;

/* Fails only if it could not look. */
status content_read(store *s, arena *a, content *items, size_t count, error *err);
/* The same for one local file of any size. */
status content_read_local(content *out, arena *a, const char *path, error *err);

typedef struct content_copy {
    const content *source;
    const char *target;
} content_copy;

/* Durable, and on the server or by reflink where that is possible. The targets are all local, or
 * all in buckets. */
status content_write(store *s, arena *a, const content_copy *copies, size_t count, error *err);

/* Objects by hash and size, at 16 bytes each or little more. Not thread-safe. */
typedef struct content_set {
    hash_set halves[2];
} content_set;

content_set content_set_open(arena *a);
void content_set_add(content_set *set, const char *sha256, int64_t bytes);
bool content_set_has(const content_set *set, const char *sha256, int64_t bytes);

#endif
