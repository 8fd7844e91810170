/* Turns a service's refusal into a status and a remedy. Its code counts before its HTTP status. */
#include "base/text.h"
#include "store/bucket/bucket.h"

#include <string.h>

#define CHECK_KEYS "check the key id and the secret"
#define CHECK_REGION "check the region and the endpoint"

static const struct {
    const char *code;
    status outcome;
    bool transient;
    const char *remedy;
} known[] = {
    {"NoSuchKey", NOT_FOUND, false, NULL},
    {"NoSuchBucket", FAILED, false, "check the bucket's name and the endpoint"},
    {"NoSuchUpload", FAILED, false, NULL},
    {"InvalidRange", CORRUPT, false, NULL},
    {"AccessDenied", DENIED, false, "check what the bucket's policy lets these credentials do"},
    {"SignatureDoesNotMatch", DENIED, false, CHECK_KEYS},
    {"InvalidAccessKeyId", DENIED, false, CHECK_KEYS},
    {"InvalidToken", DENIED, false, "check the session token"},
    {"ExpiredToken", DENIED, false, "renew the credentials"},
    {"TokenRefreshRequired", DENIED, false, "renew the credentials"},
    {"RequestTimeTooSkewed", DENIED, false, "set this machine's clock"},
    {"AuthorizationHeaderMalformed", FAILED, false, CHECK_REGION},
    {"PermanentRedirect", FAILED, false, CHECK_REGION},
    {"QuotaExceeded", NO_SPACE, false, "raise the bucket's quota"},
    {"XMinioStorageFull", NO_SPACE, false, "make room on the server"},
    {"NotImplemented", UNSUPPORTED, false, NULL},
    {"MethodNotAllowed", UNSUPPORTED, false, NULL},
    {"BadDigest", FAILED, true, NULL},
    {"IncompleteBody", FAILED, true, NULL},
    {"InternalError", FAILED, true, NULL},
    {"OperationAborted", FAILED, true, NULL},
    {"RequestTimeout", FAILED, true, NULL},
    {"ServiceUnavailable", FAILED, true, NULL},
    {"SlowDown", FAILED, true, NULL},
    /* Azure's */
    {"BlobNotFound", NOT_FOUND, false, NULL},
    {"ContainerNotFound", FAILED, false, "check the container's name and the account"},
    {"AuthenticationFailed", DENIED, false, "check the key or the SAS, and this machine's clock"},
    {"InvalidAuthenticationInfo", DENIED, false, "check the tenant"},
    {"AuthorizationPermissionMismatch", DENIED, false,
     "grant the role Storage Blob Data Contributor, or use a SAS with the permissions racwdl"},
    {"AuthorizationFailure", DENIED, false, "check the credentials and the account's firewall"},
    {"SnapshotsPresent", DENIED, false, "delete the blob's snapshots first"},
    {"LeaseIdMissing", DENIED, false, "end the lease on the blob"},
    {"BlobArchived", FAILED, false, "move the blob out of the archive tier"},
    {"Md5Mismatch", FAILED, true, NULL},
};

bool bucket_is_lock(const char *code) {
    return code &&
           (text_starts_with(code, "ObjectLocked") || text_starts_with(code, "BlobImmutable") ||
            text_starts_with(code, "RetentionPolicyNotMet") ||
            text_starts_with(code, "ObjectUnderActiveHold"));
}

bool bucket_is_expiry(const char *code) {
    return text_equal(code, "ExpiredToken") || text_equal(code, "TokenRefreshRequired") ||
           text_equal(code, "InvalidAuthenticationInfo") ||
           text_equal(code, "AuthenticationFailed");
}

static error_cause cause_of(const char *code) {
    static const char *const of_keys[] = {"Signature", "AccessKey", "Authentication",
                                          "Token"}; /* in many spellings */
    for (size_t i = 0; code && i < COUNT_OF(of_keys); i++)
        if (strstr(code, of_keys[i]))
            return CAUSE_BAD_KEYS;
    return bucket_is_lock(code) ? CAUSE_BUCKET_LOCK : CAUSE_OTHER;
}

/* Returns the remedy, if there is one. */
static const char *classify(status *outcome, bucket_reply *reply) {
    if (bucket_is_lock(reply->code)) {
        *outcome = DENIED;
        return "a bucket lock holds it; --lock-retention lets such files wait quietly";
    }
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (text_equal(reply->code, known[i].code)) {
            *outcome = known[i].outcome;
            reply->transient = known[i].transient;
            return known[i].remedy;
        }
    }
    const long http = reply->http_status;
    *outcome = FAILED;
    if (http == 404 && text_equal(reply->code, "CannotVerifyCopySource")) {
        *outcome = NOT_FOUND;
        return NULL;
    }
    if (http == 401 || http == 403)
        *outcome = DENIED;
    else if (http == 405 || http == 501)
        *outcome = UNSUPPORTED;
    else
        reply->transient = http >= 500 || http == 408 || http == 429;
    return http / 100 == 3 || http == 404 ? CHECK_REGION : NULL;
}

void bucket_explain(bucket_reply *reply, const char *verb, const bucket_place *place,
                    const char *message) {
    status outcome;
    const char *remedy = classify(&outcome, reply);
    SCRATCH(a);
    buffer text = {.arena = a};
    if (reply->code)
        buffer_printf(&text, "%.80s", reply->code);
    else
        buffer_printf(&text, "HTTP status %ld", reply->http_status);
    if (message && *message) /* Azure's goes on with a line for the request's id */
        buffer_printf(&text, " (%.*s)", (int)MIN(strcspn(message, "\n"), 300), message);
    if (outcome == DENIED && !bucket_is_lock(reply->code))
        buffer_printf(&text, ", with credentials from %s", place->bucket->access.origin);
    if (remedy || reply->transient)
        buffer_printf(&text, "; %s", remedy ? remedy : "try again later");
    error_set(&reply->failure, outcome, "cannot %s %s: %s", verb, place->path, buffer_text(&text));
    reply->failure.cause = cause_of(reply->code);
}

status bucket_outcome(const bucket_request *r, error *err) {
    if (r->reply.failure.code == OK)
        return OK;
    *err = r->reply.failure;
    return error_code(err);
}
