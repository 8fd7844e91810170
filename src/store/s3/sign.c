/* Signs requests. libcurl can too, but many of its versions sort and encode wrongly. */
#include "store/s3/sign.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define UNRESERVED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"

static char *encode(arena *a, const char *text, const char *plain) {
    buffer encoded = {.arena = a};
    while (*text) {
        const size_t bytes = strspn(text, plain);
        buffer_append(&encoded, text, bytes);
        text += bytes;
        if (*text)
            buffer_printf(&encoded, "%%%02X", (unsigned char)*text++);
    }
    return arena_strdup(a, buffer_text(&encoded));
}

char *s3_encode_key(arena *a, const char *key) {
    return encode(a, key, UNRESERVED "/");
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const s3_field *)left)->name, ((const s3_field *)right)->name);
}

char *s3_encode_query(arena *a, const s3_fields *query) {
    s3_fields encoded = {0};
    for (size_t i = 0; i < query->count; i++)
        LIST_ADD(a, &encoded,
                 (s3_field){query->items[i].name, encode(a, query->items[i].value, UNRESERVED)});
    LIST_SORT(&encoded, compare_names);
    buffer text = {.arena = a};
    for (size_t i = 0; i < encoded.count; i++) {
        buffer_separate(&text, "&");
        buffer_printf(&text, "%s=%s", encoded.items[i].name, encoded.items[i].value);
    }
    return arena_strdup(a, buffer_text(&text));
}

/* Each text is signed with the signature of the one before. */
static char *sign_chain(arena *a, const char *secret, const char *const *texts, size_t count) {
    const void *key = arena_printf(a, "AWS4%s", secret);
    size_t key_bytes = strlen(key);
    for (size_t i = 0; i < count; i++) {
        uint8_t *next = NEW_ARRAY(a, uint8_t, SHA256_DIGEST_LENGTH);
        if (!HMAC(EVP_sha256(), key, (int)key_bytes, (const uint8_t *)texts[i], strlen(texts[i]),
                  next, NULL))
            abort(); /* out of memory */
        key = next;
        key_bytes = SHA256_DIGEST_LENGTH;
    }
    return hex_encode(a, key, key_bytes);
}

static char *format_stamp(arena *a, int64_t time_us) {
    const time_t seconds = time_us / SECOND_US;
    struct tm parts;
    char stamp[32];
    return arena_strndup(
        a, stamp, strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts)));
}

void s3_sign(s3_fields *headers, arena *a, const s3_signing *request) {
    const credentials *who = &request->credentials;
    const char *stamp = format_stamp(a, request->time_us), *day = arena_strndup(a, stamp, 8);
    LIST_ADD(a, headers, (s3_field){"host", request->host});
    LIST_ADD(a, headers, (s3_field){"x-amz-content-sha256", request->payload_hash});
    LIST_ADD(a, headers, (s3_field){"x-amz-date", stamp});
    if (who->session_token && *who->session_token)
        LIST_ADD(a, headers, (s3_field){"x-amz-security-token", who->session_token});
    LIST_SORT(headers, compare_names);

    buffer canonical = {.arena = a}, names = {.arena = a};
    buffer_printf(&canonical, "%s\n%s\n%s\n", request->method, request->path, request->query);
    for (size_t i = 0; i < headers->count; i++) {
        buffer_printf(&canonical, "%s:%s\n", headers->items[i].name, headers->items[i].value);
        buffer_separate(&names, ";");
        buffer_add(&names, headers->items[i].name);
    }
    buffer_printf(&canonical, "\n%s\n%s", buffer_text(&names), request->payload_hash);

    const char *scope = arena_printf(a, "%s/%s/s3/aws4_request", day, request->region);
    const char *statement = arena_printf(a, "AWS4-HMAC-SHA256\n%s\n%s\n%s", stamp, scope,
                                         crypto_sha256_hex(a, canonical.data, canonical.bytes));
    const char *const chain[] = {day, request->region, "s3", "aws4_request", statement};
    const char *proof = arena_printf(
        a, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s", who->key_id, scope,
        buffer_text(&names), sign_chain(a, who->secret, chain, COUNT_OF(chain)));
    LIST_ADD(a, headers, (s3_field){"authorization", proof});
}
