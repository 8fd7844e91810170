/* Random bytes, hashes and their spellings. */
#ifndef DREDGE_BASE_CRYPTO_H
#define DREDGE_BASE_CRYPTO_H

#include "base/arena.h"

void crypto_random(void *out, size_t bytes);
char *crypto_uuid(arena *a); /* version 7, so that later ones sort later */
/* The first eight bytes of the SHA-256: the same on every machine and in every release. */
uint64_t crypto_hash64(const void *data, size_t bytes);
char *crypto_sha256_hex(arena *a, const void *data, size_t bytes);
uint8_t *crypto_hmac_sha256(arena *a, const void *key, size_t key_bytes, const char *text);
/* Its time does not depend on where the texts differ. `given` may be NULL. */
bool crypto_equal(const char *given, const char *secret);

typedef enum digest_kind {
    DIGEST_SHA256,
    DIGEST_MD5,
} digest_kind;

enum {
    SHA256_BYTES = 32,
    MOST_DIGEST_BYTES = SHA256_BYTES
};

/* A hash of data that comes in pieces. */
typedef struct digest digest;

digest *digest_begin(digest_kind kind); /* NULL if this machine's OpenSSL does not offer it */
void digest_add(digest *d, const void *data, size_t bytes);
size_t digest_end(digest *d, uint8_t out[MOST_DIGEST_BYTES]); /* frees it; returns the size */

char *hex_encode(arena *a, const void *data, size_t bytes);
char *base64_encode(arena *a, const void *data, size_t bytes);
uint8_t *base64_decode(arena *a, size_t *bytes, const char *text); /* NULL if malformed */

#endif
