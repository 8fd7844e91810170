/* Questions about a bucket as a whole. */
#include "store/s3.h"

#include "base/clock.h"
#include "base/text.h"

/* A suspended bucket still keeps the versions that it has. */
static bucket_versioning ask_versioning(s3_driver *self, const s3_place *place) {
    s3_request r = {.method = "GET", .verb = "look at", .place = *place, .of_bucket = true};
    s3_add_query(&r, "versioning", "");
    error ignored; /* many credentials may not ask */
    bucket_versioning answer = VERSIONING_UNKNOWN;
    if (s3_call(&r, self, true, &ignored) == OK && r.reply.document &&
        text_equal(r.reply.document->name, "VersioningConfiguration")) {
        const char *state = xml_text(r.reply.document, "Status");
        const bool on = text_equal(state, "Enabled") || text_equal(state, "Suspended");
        answer = on ? VERSIONING_ON : VERSIONING_OFF;
    }
    arena_free(&r.arena);
    return answer;
}

bool s3_keeps_versions(store_driver *d, const char *path) {
    s3_place place;
    error ignored; /* the removal reports it */
    if (s3_locate(&place, (s3_driver *)d, path, &ignored) != OK)
        return false;
    s3_bucket *bucket = place.bucket;
    if (!bucket->versioned && !bucket->versioning_asked) {
        if (ask_versioning((s3_driver *)d, &place) == VERSIONING_ON)
            bucket->versioned = true;
        bucket->versioning_asked = true;
    }
    return bucket->versioned;
}

status s3_probe(bucket_probe *out, arena *a, store_driver *d, const char *folder, error *err) {
    s3_driver *self = (s3_driver *)d;
    *out = (bucket_probe){0};
    s3_request r = {
        .method = "GET", .verb = "list", .of_bucket = true, .expected_root = "ListBucketResult"};
    TRY(s3_locate(&r.place, self, folder, err));
    const s3_place place = r.place;
    const bucket_access *access = &place.bucket->access;
    s3_add_query(&r, "list-type", "2");
    s3_add_query(&r, "max-keys", "1");
    s3_add_query(&r, "encoding-type", "url");
    s3_add_query(&r, "prefix", place.key);
    const status result = s3_call(&r, self, true, err);
    const char *region = place.bucket->region;
    *out = (bucket_probe){
        .endpoint = arena_printf(a, "%s://%s%s", access->tls ? "https" : "http",
                                 s3_host(a, place.bucket, region), access->base_path),
        .region = arena_strdup(a, access->region),
        .credentials_origin = arena_strdup(a, access->origin),
        .actual_region = text_equal(region, access->region) ? NULL : arena_strdup(a, region),
        .answered = r.reply.http_status != 0,
        .latency_us = r.reply.latency_us,
        /* The service's clock is cut to whole seconds. */
        .clock_skew_us = r.reply.date_us ? r.reply.date_us + SECOND_US / 2 - clock_now_us() : 0,
    };
    arena_free(&r.arena);
    if (result == OK)
        out->versioning = ask_versioning(self, &place);
    return result;
}
