/* Holds a bucket's credentials, and renews them before they expire. */
#include "store/credentials.h"

#include "base/clock.h"

#include <pthread.h>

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

static const char *member(arena *a, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && *text ? arena_strdup(a, text) : NULL;
}

status credentials_from_json(credential_grant *out, arena *a, json_t *reply, error *err) {
    const char *token = member(a, reply, "SessionToken"), *expiry = member(a, reply, "Expiration");
    *out = (credential_grant){.keys = {member(a, reply, "AccessKeyId"),
                                       member(a, reply, "SecretAccessKey"),
                                       token ? token : member(a, reply, "Token")}};
    json_decref(reply);
    if (!out->keys.key_id || !out->keys.secret)
        return fail(err, DENIED, "the answer has no AccessKeyId and SecretAccessKey");
    if (expiry && !time_parse(&out->expires_us, expiry))
        return fail(err, DENIED, "the answer's Expiration is not like 2026-01-31T12:00:00Z");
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
