/* Signs requests. libcurl can too, but many of its versions sort and encode wrongly. */
#include "store/s3/sign.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"

#include <string.h>
#include <time.h>

/* Each text is signed with the signature of the one before. */
static char *sign_chain(arena *a, const char *secret, const char *const *texts, size_t count) {
    const void *key = arena_printf(a, "AWS4%s", secret);
    size_t key_bytes = strlen(key);
    for (size_t i = 0; i < count; i++) {
        key = crypto_hmac_sha256(a, key, key_bytes, texts[i]);
        key_bytes = SHA256_BYTES;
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

void s3_sign(bucket_fields *headers, arena *a, const s3_signing *request) {
    const credentials *who = &request->credentials;
    const char *stamp = format_stamp(a, request->time_us), *day = arena_strndup(a, stamp, 8);
    LIST_ADD(a, headers, (bucket_field){"host", request->host});
    LIST_ADD(a, headers, (bucket_field){"x-amz-content-sha256", request->payload_hash});
    LIST_ADD(a, headers, (bucket_field){"x-amz-date", stamp});
    if (who->session_token && *who->session_token)
        LIST_ADD(a, headers, (bucket_field){"x-amz-security-token", who->session_token});
    LIST_SORT(headers, bucket_compare_fields);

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
    LIST_ADD(a, headers, (bucket_field){"authorization", proof});
}
