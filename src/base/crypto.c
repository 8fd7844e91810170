/* Thin wrappers around libcrypto. */
#include "base/crypto.h"

#include "base/clock.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

void crypto_random(void *out, size_t bytes) {
    if (RAND_bytes(out, (int)bytes) != 1)
        abort(); /* names and keys must never repeat */
}

char *crypto_uuid(arena *a) {
    uint8_t id[16];
    crypto_random(id, sizeof id);
    const uint64_t milliseconds = (uint64_t)(clock_now_us() / MILLISECOND_US);
    for (int i = 0; i < 6; i++)
        id[i] = (uint8_t)(milliseconds >> (40 - 8 * i));
    id[6] = (id[6] & 0x0f) | 0x70;
    id[8] = (id[8] & 0x3f) | 0x80;
    const char *hex = hex_encode(a, id, sizeof id);
    return arena_printf(a, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
}

uint64_t crypto_hash64(const void *data, size_t bytes) {
    uint8_t sum[SHA256_DIGEST_LENGTH];
    SHA256(data, bytes, sum);
    uint64_t hash = 0;
    for (int i = 0; i < 8; i++)
        hash = hash << 8 | sum[i];
    return hash;
}

char *crypto_sha256_hex(arena *a, const void *data, size_t bytes) {
    uint8_t sum[SHA256_DIGEST_LENGTH];
    if (!SHA256(data, bytes, sum))
        abort(); /* out of memory */
    return hex_encode(a, sum, sizeof sum);
}

uint8_t *crypto_hmac_sha256(arena *a, const void *key, size_t key_bytes, const char *text) {
    uint8_t *sum = NEW_ARRAY(a, uint8_t, SHA256_BYTES);
    if (!HMAC(EVP_sha256(), key, (int)key_bytes, (const uint8_t *)text, strlen(text), sum, NULL))
        abort(); /* out of memory */
    return sum;
}

bool crypto_equal(const char *given, const char *secret) {
    const size_t bytes = strlen(secret);
    return given && strlen(given) == bytes && CRYPTO_memcmp(given, secret, bytes) == 0;
}

digest *digest_begin(digest_kind kind) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (context && EVP_DigestInit_ex(context, kind == DIGEST_MD5 ? EVP_md5() : EVP_sha256(), NULL))
        return (digest *)context;
    EVP_MD_CTX_free(context);
    return NULL;
}

void digest_add(digest *d, const void *data, size_t bytes) {
    if (!EVP_DigestUpdate((EVP_MD_CTX *)d, data, bytes))
        abort(); /* a hash that has begun does not fail, and a wrong one must never be stored */
}

size_t digest_end(digest *d, uint8_t out[MOST_DIGEST_BYTES]) {
    unsigned bytes = 0;
    if (!EVP_DigestFinal_ex((EVP_MD_CTX *)d, out, &bytes))
        abort(); /* as in digest_add */
    EVP_MD_CTX_free((EVP_MD_CTX *)d);
    return bytes;
}

char *hex_encode(arena *a, const void *data, size_t bytes) {
    const uint8_t *from = data;
    char *text = arena_alloc(a, bytes * 2 + 1, 1);
    for (size_t i = 0; i < bytes; i++) {
        text[2 * i] = "0123456789abcdef"[from[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[from[i] & 15];
    }
    return text;
}

char *base64_encode(arena *a, const void *data, size_t bytes) {
    char *text = arena_alloc(a, (bytes + 2) / 3 * 4 + 1, 1);
    EVP_EncodeBlock((unsigned char *)text, data, (int)bytes);
    return text;
}

uint8_t *base64_decode(arena *a, size_t *bytes, const char *text) {
    size_t length = strlen(text);
    uint8_t *data = arena_alloc(a, length + 1, 1);
    int decoded = EVP_DecodeBlock(data, (const unsigned char *)text, (int)length);
    while (length && text[--length] == '=')
        decoded--;
    *bytes = (size_t)MAX(decoded, 0);
    return decoded < 0 ? NULL : data;
}
