/* Holds a bucket's credentials, and renews them before they expire. */
#include "store/bucket/credentials.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/stop.h"
#include "base/text.h"

#include <curl/curl.h>
#include <pthread.h>
#include <string.h>

#define RENEWAL_MARGIN_US (5 * MINUTE_US)
/* Many requests in flight meet the same trouble together, and one attempt serves them all. */
#define PAUSE_US (2 * SECOND_US)

typedef struct credential_source {
    credential_recipe recipe;
    pthread_mutex_t mutex;
    arena held; /* the strings of `grant` */
    credential_grant grant;
    int64_t renew_at_us;
    int64_t rest_until_us; /* on the steady clock, after a failure or a rejection */
    error failure;         /* of the last attempt */
} credential_source;

static void close_source(void *handle) {
    credential_source *source = handle;
    arena_free(&source->held);
    pthread_mutex_destroy(&source->mutex);
}

credential_source *credential_source_open(arena *a, const credential_recipe *recipe) {
    credential_source *source = NEW(a, credential_source);
    source->recipe = *recipe;
    pthread_mutex_init(&source->mutex, NULL);
    arena_defer(a, close_source, source);
    return source;
}

status credentials_as_given(credential_grant *out, arena *a, const credential_recipe *recipe,
                            error *err) {
    (void)a;
    (void)err;
    *out = (credential_grant){.keys = recipe->keys};
    return OK;
}

static credentials copy_keys(arena *a, const credentials *keys) {
    return (credentials){arena_strdup(a, keys->key_id), arena_strdup(a, keys->secret),
                         arena_strdup(a, keys->session_token)};
}

static bool fits_a_header(const char *text) {
    for (; text && *text; text++)
        if ((unsigned char)*text < ' ')
            return false;
    return true;
}

static status renew(credential_source *source, arena *work, error *err) {
    credential_grant grant = {0};
    TRY(source->recipe.fetch(&grant, work, &source->recipe, err));
    if (!fits_a_header(grant.keys.key_id) || !fits_a_header(grant.keys.session_token))
        return fail(err, DENIED, "the key id or the session token holds a control character");
    arena_free(&source->held);
    source->grant = (credential_grant){copy_keys(&source->held, &grant.keys), grant.expires_us};
    const int64_t now_us = clock_now_us(), left_us = grant.expires_us - now_us;
    if (!grant.expires_us)
        source->renew_at_us = INT64_MAX;
    else if (left_us <= 0) /* or the clock is wrong, which the service will decide */
        source->renew_at_us = now_us + PAUSE_US;
    else
        source->renew_at_us = grant.expires_us - MIN(RENEWAL_MARGIN_US, left_us / 2);
    return OK;
}

static void attempt_renewal(credential_source *source, bool rejected) {
    arena work = {0};
    const bool renewed = renew(source, &work, &source->failure) == OK;
    arena_free(&work);
    if (renewed)
        source->failure.code = OK;
    else
        error_prefix(&source->failure, "cannot get credentials from %s", source->recipe.origin);
    if (rejected || !renewed)
        source->rest_until_us = clock_steady_us() + PAUSE_US;
}

status bucket_credentials(credentials *out, arena *a, const bucket_access *access, bool rejected,
                          error *err) {
    credential_source *source = access->credentials;
    pthread_mutex_lock(&source->mutex);
    if ((rejected || clock_now_us() >= source->renew_at_us) &&
        clock_steady_us() >= source->rest_until_us)
        attempt_renewal(source, rejected);
    const credential_grant *grant = &source->grant;
    const bool still_good = grant->keys.key_id && !rejected &&
                            (!grant->expires_us || clock_now_us() < grant->expires_us);
    const status result = still_good ? OK : source->failure.code;
    if (result == OK)
        *out = copy_keys(a, &grant->keys);
    else
        *err = source->failure;
    pthread_mutex_unlock(&source->mutex);
    return result;
}

/* Asks a service for them. */

enum {
    ATTEMPTS = 3,
    CONNECT_SECONDS = 3,
    REQUEST_SECONDS = 20,
    HTTP_OK = 200,
    HTTP_TOO_MANY = 429,
    HTTP_SERVER_ERROR = 500,
};

static size_t take_reply(char *data, size_t size, size_t count, void *context) {
    buffer *reply = context;
    buffer_append(reply, data, size * count);
    return reply->bytes > MOST_CREDENTIAL_BYTES ? 0 : size * count;
}

static CURLcode ask_once(buffer *reply, long *code, const credential_question *q) {
    CURL *curl = curl_easy_init();
    if (!curl)
        return CURLE_FAILED_INIT;
    struct curl_slist *headers = q->header ? curl_slist_append(NULL, q->header) : NULL;
    curl_easy_setopt(curl, CURLOPT_URL, q->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, q->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    if (q->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, q->body);
    if (q->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, q->ca_file);
    if (q->direct)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    const CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, code);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return result;
}

status credential_ask(buffer *reply, const credential_question *q, error *err) {
    if (!text_starts_with(q->url, "http://") && !text_starts_with(q->url, "https://"))
        return fail(err, INVALID, "the address of %s must start with https:// or http://",
                    q->service);
    if (q->header && strpbrk(q->header, "\r\n"))
        return fail(err, INVALID, "the token for %s holds a line break", q->service);
    long code = 0;
    CURLcode result = CURLE_OK;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        TRY(stop_check(err));
        clock_sleep_us(100 * MILLISECOND_US * attempt);
        buffer_clear(reply);
        result = ask_once(reply, &code, q);
        if (result == CURLE_OK && code < HTTP_SERVER_ERROR && code != HTTP_TOO_MANY)
            break;
    }
    if (result != CURLE_OK)
        return fail(err, FAILED, "cannot reach %s: %s", q->service, curl_easy_strerror(result));
    return code == HTTP_OK ? OK : fail(err, DENIED, "%s answers with HTTP %ld", q->service, code);
}

/* A missing token must not pass for a missing object. */
status credential_read_token(const char **token, arena *a, const char *path, error *err) {
    char *text;
    if (file_read_text(&text, a, path, MOST_CREDENTIAL_BYTES, err) != OK)
        return err->code = DENIED;
    *token = text_trim(a, text);
    return OK;
}

void credential_add_field(buffer *form, const char *name, const char *value) {
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_separate(form, "&");
    buffer_printf(form, "%s=%s", name, escaped ? escaped : "");
    curl_free(escaped);
}
