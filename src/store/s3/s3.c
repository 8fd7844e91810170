/* The driver for S3, R2, GCS and whatever else speaks S3's protocol. */
#include "store/s3/s3.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/hash_set.h"
#include "base/text.h"

#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static const char *after_scheme(const char *path) {
    return strstr(path, "://") + 3;
}

/* Leaves the scheme out, as s3:// with an endpoint reaches the buckets of r2:// and gs:// too. */
uint64_t s3_identity(const char *path) {
    return hash_text(after_scheme(path));
}

/* Does not quote a malformed address, which may hold a secret. */
static status s3_split(const char **bucket, size_t *name_bytes, const char **key, const char *path,
                       error *err) {
    const char *name = after_scheme(path);
    const size_t bytes = strspn(name, NAME_CHARACTERS);
    if (bytes == 0 || *name == '.' || name[bytes] != '/')
        return fail(err, UNSUPPORTED,
                    "an address that starts with %.*s names no bucket; write it like "
                    "s3://bucket/folder/",
                    (int)(name - path), path);
    *bucket = name;
    *name_bytes = bytes;
    *key = name + bytes + 1;
    return OK;
}

/* Only AWS's own addresses name a region. Credentials never follow a hint to another host. */
static const char *s3_host(arena *a, const bucket_handle *bucket, const char *region) {
    const bucket_access *access = &bucket->access;
    const bool is_aws =
        text_equal(access->host, "s3.amazonaws.com") ||
        text_equal(access->host, arena_printf(a, "s3.%s.amazonaws.com", access->region));
    if (is_aws && !text_equal(region, access->region))
        return arena_printf(a, "s3.%s.amazonaws.com", region);
    return access->host;
}

static void address_request(s3_signing *out, bucket_request *r) {
    arena *a = &r->arena;
    const bucket_handle *bucket = r->place.bucket;
    const char *key = r->of_bucket ? "" : bucket_encode_key(a, r->place.key);
    const char *host = s3_host(a, bucket, out->region), *base = bucket->access.base_path;
    /* A wildcard certificate does not cover a name with dots. */
    if (bucket->access.path_style || (bucket->access.tls && strchr(bucket->name, '.'))) {
        out->host = host;
        out->path = arena_printf(a, "%s/%s%s%s", base, bucket->name, *key ? "/" : "", key);
    } else {
        out->host = arena_printf(a, "%s.%s", bucket->name, host);
        out->path = arena_printf(a, "%s/%s", base, key);
    }
    out->query = bucket_encode_query(a, &r->query);
}

static void s3_address(bucket_transfer *t, bucket_fields *headers, credentials who) {
    bucket_request *r = &t->request;
    arena *a = &r->arena;
    const char *body = r->body ? r->body : "";
    s3_signing signing = {.method = r->method,
                          .payload_hash = r->file && bucket_has_payload(r)
                                              ? "UNSIGNED-PAYLOAD"
                                              : crypto_sha256_hex(a, body, strlen(body)),
                          .region = t->signed_region,
                          .time_us = clock_now_us(),
                          .credentials = who};
    address_request(&signing, r);
    if (r->place.bucket->access.requester_pays || r->pays_for_source)
        LIST_ADD(a, headers, (bucket_field){"x-amz-request-payer", "requester"});
    s3_sign(headers, a, &signing);
    t->host = signing.host;
    t->target = arena_printf(a, "%s%s%s", signing.path, *signing.query ? "?" : "", signing.query);
}

/* Batches of deletions. */

static status s3_write_batch(bucket_request *r, error *err) {
    (void)err;
    const bucket_target *first = r->subject;
    buffer body = {.arena = &r->arena};
    buffer_add(&body, "<Delete>");
    for (size_t i = 0; i < r->index; i++) {
        buffer_add(&body, "<Object>");
        xml_add_element(&body, "Key", first[i].place.key);
        buffer_add(&body, "</Object>");
    }
    buffer_add(&body, "</Delete>");
    r->body = buffer_text(&body);
    bucket_add_query(r, "delete", "");
    bucket_add_header(r, "content-type", "application/xml");
    r->expected_root = "DeleteResult";
    return OK;
}

static void read_result(const bucket_request *r, const xml_node *result) {
    const bool refused = text_equal(result->name, "Error");
    const bucket_target named = {
        .place = {.key = xml_text(result, "Key"), .bucket = r->place.bucket}};
    if (!named.place.key || !(refused || text_equal(result->name, "Deleted")))
        return;
    bucket_target *batch = r->subject;
    for (size_t i =
             list_lower_bound(batch, r->index, sizeof *batch, &named, bucket_compare_targets);
         i < r->index && bucket_compare_targets(&batch[i], &named) == 0; i++) {
        bucket_reply reply = {.http_status = r->reply.http_status,
                              .code = xml_text(result, "Code"),
                              .delete_marker =
                                  text_equal(xml_text(result, "DeleteMarker"), "true")};
        if (refused)
            bucket_explain(&reply, "delete", &batch[i].place, xml_text(result, "Message"));
        if (!reply.transient)
            bucket_settle(&batch[i], &reply);
    }
}

static void s3_read_batch(bucket_request *r) {
    for (const xml_node *result = r->reply.document->children; result; result = result->next)
        read_result(r, result);
}

/* Questions about a bucket as a whole. */

/* A suspended bucket still keeps the versions that it has. */
static bucket_versioning ask_versioning(bucket_driver *self, const bucket_place *place) {
    bucket_request r = {.method = "GET", .verb = "look at", .place = *place, .of_bucket = true};
    bucket_add_query(&r, "versioning", "");
    error ignored; /* many credentials may not ask */
    bucket_versioning answer = VERSIONING_UNKNOWN;
    if (bucket_call(&r, self, true, &ignored) == OK && r.reply.document &&
        text_equal(r.reply.document->name, "VersioningConfiguration")) {
        const char *state = xml_text(r.reply.document, "Status");
        const bool on = text_equal(state, "Enabled") || text_equal(state, "Suspended");
        answer = on ? VERSIONING_ON : VERSIONING_OFF;
    }
    arena_free(&r.arena);
    return answer;
}

static bool s3_keeps_versions(store_driver *d, const char *path) {
    bucket_place place;
    error ignored; /* the removal reports it */
    if (bucket_locate(&place, (bucket_driver *)d, path, &ignored) != OK)
        return false;
    bucket_handle *bucket = place.bucket;
    if (!bucket->versioned && !bucket->versioning_asked) {
        if (ask_versioning((bucket_driver *)d, &place) == VERSIONING_ON)
            bucket->versioned = true;
        bucket->versioning_asked = true;
    }
    return bucket->versioned;
}

static status s3_probe(bucket_probe *out, arena *a, store_driver *d, const char *folder,
                       error *err) {
    bucket_driver *self = (bucket_driver *)d;
    *out = (bucket_probe){0};
    bucket_request r = {
        .method = "GET", .verb = "list", .of_bucket = true, .expected_root = "ListBucketResult"};
    TRY(bucket_locate(&r.place, self, folder, err));
    const bucket_place place = r.place;
    const bucket_access *access = &place.bucket->access;
    bucket_add_query(&r, "list-type", "2");
    bucket_add_query(&r, "max-keys", "1");
    bucket_add_query(&r, "encoding-type", "url");
    bucket_add_query(&r, "prefix", place.key);
    const status result = bucket_call(&r, self, true, err);
    const char *region = place.bucket->region;
    *out = bucket_probe_from(a, &r, s3_host(a, place.bucket, region));
    out->actual_region = text_equal(region, access->region) ? NULL : arena_strdup(a, region);
    arena_free(&r.arena);
    if (result == OK)
        out->versioning = ask_versioning(self, &place);
    return result;
}

store_driver *s3_driver_open(arena *a, scratch *space, const storage_settings *settings) {
    static const bucket_protocol protocol = {
        .name = "S3",
        .ca_setting = "AWS_CA_BUNDLE",
        .split = s3_split,
        .identity = s3_identity,
        .address = s3_address,
        .most_batch_keys = 1000,
        .write_batch = s3_write_batch,
        .read_batch = s3_read_batch,
    };
    store_driver *d = bucket_driver_open(a, &protocol, space, settings);
    d->list = s3_list;
    d->publish = s3_publish;
    d->copy = s3_copy;
    d->keeps_versions = s3_keeps_versions;
    d->probe = s3_probe;
    return d;
}
