/* An encrypted footer is a plain FileCryptoMetaData, then a length, a nonce, the AES-GCM ciphertext
 * and its tag. */
#include "parquet/decrypt.h"

#include "base/crypto.h"
#include "parquet/format.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

enum {
    LENGTH_BYTES = 4,
    NONCE_BYTES = 12,
    TAG_BYTES = 16,
};

typedef struct sealed_footer {
    buffer authenticated; /* the additional data that the tag covers */
    span nonce, text, tag;
} sealed_footer;

/* DuckDB writes no file identifier in most releases, and then authenticates nothing more. */
static void parse_gcm_settings(buffer *authenticated, cursor *in) {
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        if (f.id == GCM_AAD_PREFIX || f.id == GCM_AAD_UNIQUE) {
            const span part = thrift_binary(in, f);
            buffer_append(authenticated, part.data, part.bytes);
        } else {
            thrift_skip(in, f);
        }
    }
    if (authenticated->bytes)
        buffer_add_byte(authenticated, MODULE_FOOTER);
}

static bool parse_is_gcm(buffer *authenticated, cursor *in) {
    bool is_gcm = false;
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        is_gcm = f.id == ALGORITHM_GCM && thrift_enter(in, f);
        if (is_gcm)
            parse_gcm_settings(authenticated, in);
        else
            thrift_skip(in, f);
    }
    return is_gcm;
}

static status parse_sealed(sealed_footer *out, span sealed, error *err) {
    cursor in = cursor_over(sealed);
    bool is_gcm = false;
    for (thrift_field f = {0}; thrift_next(&in, &f);) {
        if (f.id == CRYPTO_ALGORITHM && thrift_enter(&in, f))
            is_gcm = parse_is_gcm(&out->authenticated, &in);
        else
            thrift_skip(&in, f);
    }
    const span length = cursor_take(&in, LENGTH_BYTES);
    const uint64_t bytes = length.data ? load_little_u32(length.data) : 0;
    if (bytes < NONCE_BYTES + TAG_BYTES)
        cursor_fail(&in);
    out->nonce = cursor_take(&in, NONCE_BYTES);
    out->text = cursor_take(&in, bytes - MIN(bytes, NONCE_BYTES + TAG_BYTES));
    out->tag = cursor_take(&in, TAG_BYTES);
    if (in.failed)
        return fail(err, CORRUPT, "its encrypted footer does not decode");
    return is_gcm ? OK : fail(err, UNSUPPORTED, "it is encrypted, but not with AES_GCM_V1");
}

static const EVP_CIPHER *cipher_for(size_t key_bytes) {
    switch (key_bytes) {
    case 16:
        return EVP_aes_128_gcm();
    case 24:
        return EVP_aes_192_gcm();
    case 32:
        return EVP_aes_256_gcm();
    default:
        return NULL;
    }
}

static bool unseal(uint8_t *plain, const sealed_footer *footer, const EVP_CIPHER *cipher,
                   const uint8_t *key) {
    const buffer *extra = &footer->authenticated;
    uint8_t rest[EVP_MAX_BLOCK_LENGTH];
    int bytes;
    EVP_CIPHER_CTX *state = EVP_CIPHER_CTX_new();
    const bool done =
        state && EVP_DecryptInit_ex(state, cipher, NULL, key, footer->nonce.data) == 1 &&
        (extra->bytes == 0 || EVP_DecryptUpdate(state, NULL, &bytes, (const uint8_t *)extra->data,
                                                (int)extra->bytes) == 1) &&
        EVP_DecryptUpdate(state, plain, &bytes, footer->text.data, (int)footer->text.bytes) == 1 &&
        EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, (void *)footer->tag.data) ==
            1 &&
        EVP_DecryptFinal_ex(state, rest, &bytes) == 1;
    EVP_CIPHER_CTX_free(state);
    return done;
}

status decrypt_footer(span *plain, arena *a, span sealed, const char *key, error *err) {
    sealed_footer footer = {.authenticated = {.arena = a}};
    TRY(parse_sealed(&footer, sealed, err));
    if (!key)
        return fail(err, CORRUPT, "it is encrypted, and the catalog has no key for it");
    size_t key_bytes = 0;
    uint8_t *secret = base64_decode(a, &key_bytes, key);
    const EVP_CIPHER *cipher = secret ? cipher_for(key_bytes) : NULL;
    if (!cipher)
        return fail(err, CORRUPT, "its key in the catalog is not an AES key in base64");
    uint8_t *text = arena_alloc(a, footer.text.bytes, 1);
    const bool done = unseal(text, &footer, cipher, secret);
    OPENSSL_cleanse(secret, key_bytes);
    *plain = (span){text, footer.text.bytes};
    return done ? OK : fail(err, CORRUPT, "its key in the catalog does not decrypt its footer");
}
