/* The driver for S3, R2, GCS and whatever else speaks S3's protocol. A bucket's credentials are
 * looked for only when a request needs them. */
#include "store/s3/s3.h"

#include "base/clock.h"
#include "base/hash_set.h"
#include "base/text.h"

#include <curl/curl.h>
#include <inttypes.h>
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
static status find_key(const char **key, const char *path, error *err) {
    const char *name = after_scheme(path);
    const size_t bytes = strspn(name, NAME_CHARACTERS);
    if (bytes == 0 || *name == '.' || name[bytes] != '/')
        return fail(err, UNSUPPORTED,
                    "an address that starts with %.*s names no bucket; write it like "
                    "s3://bucket/folder/",
                    (int)(name - path), path);
    *key = name + bytes + 1;
    return OK;
}

static status find_bucket(s3_place *place, s3_driver *self, error *err) {
    const storage_rule *rule = storage_rule_for(&self->settings, place->path);
    for (size_t i = 0; i < self->buckets.count; i++) {
        place->bucket = self->buckets.items[i];
        if (place->bucket->rule == rule && text_starts_with(place->path, place->bucket->root))
            return OK;
    }
    arena *a = &self->memory;
    s3_bucket *bucket = place->bucket = NEW(a, s3_bucket);
    const char *name = after_scheme(place->path);
    bucket->root = arena_strndup(a, place->path, (size_t)(place->key - place->path));
    bucket->name = arena_strndup(a, name, (size_t)(place->key - name) - 1);
    bucket->rule = rule;
    TRY(bucket_access_open(&bucket->access, a, &self->settings, place->path, err));
    bucket->region = bucket->access.region;
    LIST_ADD(a, &self->buckets, bucket);
    return OK;
}

status s3_locate(s3_place *out, s3_driver *self, const char *path, error *err) {
    *out = (s3_place){.path = path};
    TRY(find_key(&out->key, path, err));
    pthread_mutex_lock(&self->mutex);
    const status result = find_bucket(out, self, err);
    pthread_mutex_unlock(&self->mutex);
    /* Missing credentials must not pass for a missing object. */
    return result == NOT_FOUND ? (err->code = DENIED) : result;
}

static status s3_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                         error *err) {
    (void)d;
    const char *key;
    TRY(find_key(&key, path, err));
    *resolved = arena_strdup(a, bucket_path_normalize(a, path));
    return OK;
}

static status s3_identify(uint64_t *identity, bool *exists, store_driver *d, const char *path,
                          error *err) {
    (void)d, (void)err;
    *identity = s3_identity(path);
    *exists = true;
    return OK;
}

static status s3_stage(store_driver *d, arena *a, store_file *file, error *err) {
    s3_driver *self = (s3_driver *)d;
    s3_place place;
    TRY(s3_locate(&place, self, file->path, err));
    file->local = scratch_file(self->scratch, a, ".parquet");
    return OK;
}

static void s3_staged(store_driver *d, const store_file *file) {
    (void)d, (void)file; /* a scratch file need never reach the disk */
}

static status s3_free_bytes(int64_t *bytes, store_driver *d, const char *folder, error *err) {
    (void)d, (void)folder, (void)err;
    *bytes = INT64_MAX;
    return OK;
}

static void add_traffic(store_traffic *sum, const store_driver *d) {
    const s3_driver *self = (const s3_driver *)d;
    sum->requests += self->requests;
    sum->downloaded_bytes += self->downloaded_bytes;
    sum->uploaded_bytes += self->uploaded_bytes;
}

static void close_driver(void *handle) {
    s3_driver *self = handle;
    s3_close_connections(self);
    arena_free(&self->memory);
    pthread_mutex_destroy(&self->mutex);
}

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

store_driver *s3_driver_open(arena *a, scratch *space, const storage_settings *settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    s3_driver *self = NEW(a, s3_driver);
    self->base = (store_driver){
        .resolve = s3_resolve,
        .stat = s3_stat,
        .identify = s3_identify,
        .list = s3_list,
        .fetch = s3_fetch,
        .stage = s3_stage,
        .staged = s3_staged,
        .publish = s3_publish,
        .copy = s3_copy,
        .remove = s3_remove,
        .keeps_versions = s3_keeps_versions,
        .free_bytes = s3_free_bytes,
        .probe = s3_probe,
        .add_traffic = add_traffic,
    };
    self->scratch = space;
    self->settings = *settings;
    pthread_mutex_init(&self->mutex, NULL);
    arena_defer(a, close_driver, self);
    return &self->base;
}

/* Questions about a bucket as a whole. */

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

/* Looks at objects, and downloads them to scratch space. */

#define RANGE_BYTES (16 * MEBIBYTE)

/* The reply to a HEAD has no body, so it takes a GET to learn why one was refused, or whether it is
 * the object that is missing or its bucket. */
static status look(s3_request *r, s3_driver *self, const s3_place *place, error *err) {
    *r = (s3_request){.method = "HEAD", .verb = "read", .place = *place};
    const status result = s3_call(r, self, false, err);
    if (result == OK || r->reply.http_status == 0 || r->reply.transient)
        return result;
    arena_free(&r->arena);
    *r = (s3_request){.method = "GET", .verb = "read", .place = *place};
    s3_add_header(r, "range", "bytes=0-0");
    return s3_call(r, self, false, err);
}

status s3_stat(store_object *out, store_driver *d, const char *path, error *err) {
    s3_place place;
    TRY(s3_locate(&place, (s3_driver *)d, path, err));
    s3_request r;
    const status result = look(&r, (s3_driver *)d, &place, err);
    arena_free(&r.arena);
    TRY(result);
    if (r.reply.object_bytes < 0 || r.reply.modified_us == 0)
        return fail(err, FAILED, "the reply for %s gives no size or time; check the endpoint",
                    path);
    *out = (store_object){path, r.reply.object_bytes, r.reply.modified_us, s3_identity(path)};
    return OK;
}

typedef struct download {
    store_file *files;
    s3_place *places;
    size_t count, at;
    int64_t offset; /* of the next range of the file `at` */
} download;

static bool next_range(s3_request *r, void *context) {
    download *d = context;
    if (d->at == d->count)
        return false;
    store_file *file = &d->files[d->at];
    *r = (s3_request){.method = "GET",
                      .verb = "read",
                      .place = d->places[d->at],
                      .file = file->local,
                      .file_offset = d->offset,
                      .file_bytes = MIN(RANGE_BYTES, file->bytes - d->offset),
                      .subject = file};
    if (file->bytes > RANGE_BYTES)
        s3_add_header(r, "range",
                      arena_printf(&r->arena, "bytes=%" PRId64 "-%" PRId64, d->offset,
                                   d->offset + r->file_bytes - 1));
    d->offset += r->file_bytes;
    if (d->offset >= file->bytes) {
        d->at++;
        d->offset = 0;
    }
    return true;
}

static status check_range(void *context, s3_request *r, error *err) {
    (void)context;
    const store_file *file = r->subject;
    if (r->reply.object_bytes >= 0 && r->reply.object_bytes != file->bytes)
        return store_wrong_size(file->path, r->reply.object_bytes, file->bytes, err);
    return s3_outcome(r, err);
}

status s3_fetch(store_driver *d, arena *a, store_file *files, size_t count, error *err) {
    s3_driver *self = (s3_driver *)d;
    download all = {.files = files, .places = NEW_ARRAY(a, s3_place, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        TRY(s3_locate(&all.places[i], self, files[i].path, err));
        files[i].local = scratch_file(self->scratch, a, ".parquet");
    }
    return s3_run(self, &(s3_work){.context = &all, .next = next_range, .done = check_range}, err);
}
