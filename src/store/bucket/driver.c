/* The part of a driver that is the same for every service. A bucket's credentials are looked for
 * only when a request needs them. */
#include "store/bucket/bucket.h"

#include "base/clock.h"
#include "base/text.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

static status find_bucket(bucket_place *place, bucket_driver *self, const char *name,
                          size_t name_bytes, error *err) {
    const storage_rule *rule = storage_rule_for(&self->settings, place->path);
    for (size_t i = 0; i < self->buckets.count; i++) {
        place->bucket = self->buckets.items[i];
        if (place->bucket->rule == rule && text_starts_with(place->path, place->bucket->root))
            return OK;
    }
    arena *a = &self->memory;
    bucket_handle *bucket = place->bucket = NEW(a, bucket_handle);
    bucket->root = arena_strndup(a, place->path, (size_t)(place->key - place->path));
    bucket->name = arena_strndup(a, name, name_bytes);
    bucket->protocol = self->protocol;
    bucket->rule = rule;
    const status opened = bucket_access_open(&bucket->access, a, &self->settings, place->path, err);
    if (opened == UNSUPPORTED)
        *(bucket->unsupported = NEW(a, error)) = *err;
    else
        TRY(opened);
    bucket->region = bucket->access.region;
    LIST_ADD(a, &self->buckets, bucket);
    return OK;
}

status bucket_locate(bucket_place *out, bucket_driver *self, const char *path, error *err) {
    *out = (bucket_place){.path = path};
    const char *name;
    size_t name_bytes;
    TRY(self->protocol->split(&name, &name_bytes, &out->key, path, err));
    pthread_mutex_lock(&self->mutex);
    const status result = find_bucket(out, self, name, name_bytes, err);
    pthread_mutex_unlock(&self->mutex);
    if (result == OK && out->bucket->unsupported) {
        *err = *out->bucket->unsupported;
        return UNSUPPORTED;
    }
    /* Missing credentials must not pass for a missing object. */
    return result == NOT_FOUND ? (err->code = DENIED) : result;
}

static status bucket_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                             error *err) {
    const char *name, *key;
    size_t name_bytes;
    TRY(((bucket_driver *)d)->protocol->split(&name, &name_bytes, &key, path, err));
    *resolved = arena_strdup(a, bucket_path_normalize(a, path));
    return OK;
}

static status bucket_identify(uint64_t *identity, bool *exists, store_driver *d, const char *path,
                              error *err) {
    (void)err;
    *identity = ((bucket_driver *)d)->protocol->identity(path);
    *exists = true;
    return OK;
}

static status bucket_stage(store_driver *d, arena *a, store_file *file, error *err) {
    bucket_driver *self = (bucket_driver *)d;
    bucket_place place;
    TRY(bucket_locate(&place, self, file->path, err));
    file->local = scratch_file(self->scratch, a, ".parquet");
    return OK;
}

static void bucket_staged(store_driver *d, const store_file *file) {
    (void)d, (void)file; /* a scratch file need never reach the disk */
}

static status bucket_free_bytes(int64_t *bytes, store_driver *d, const char *folder, error *err) {
    (void)d, (void)folder, (void)err;
    *bytes = INT64_MAX;
    return OK;
}

status bucket_measure_staged(int64_t *bytes, const store_file *file, error *err) {
    struct stat info;
    errno = ENOENT;
    if (!file->local || stat(file->local, &info) != 0)
        return fail_errno(err, "cannot read what was written for %s", file->path);
    *bytes = info.st_size;
    return OK;
}

bucket_probe bucket_probe_from(arena *a, const bucket_request *r, const char *host) {
    const bucket_access *access = &r->place.bucket->access;
    return (bucket_probe){
        .endpoint =
            arena_printf(a, "%s://%s%s", access->tls ? "https" : "http", host, access->base_path),
        .region = arena_strdup(a, access->region),
        .credentials_origin = arena_strdup(a, access->origin),
        .answered = r->reply.http_status != 0,
        .latency_us = r->reply.latency_us,
        /* The service's clock is cut to whole seconds. */
        .clock_skew_us = r->reply.date_us ? r->reply.date_us + SECOND_US / 2 - clock_now_us() : 0,
    };
}

/* Looks at objects, and downloads them to scratch space. */

#define RANGE_BYTES (16 * MEBIBYTE)

/* S3's reply to a HEAD has no body, so it takes a GET to learn why one was refused, or whether it
 * is the object that is missing or its bucket. */
static status look(bucket_request *r, bucket_driver *self, const bucket_place *place, error *err) {
    *r = (bucket_request){.method = "HEAD", .verb = "read", .place = *place};
    const status result = bucket_call(r, self, false, err);
    if (result == OK || r->reply.http_status == 0 || r->reply.transient || r->reply.code)
        return result;
    arena_free(&r->arena);
    *r = (bucket_request){.method = "GET", .verb = "read", .place = *place};
    bucket_add_header(r, "range", "bytes=0-0");
    return bucket_call(r, self, false, err);
}

status bucket_stat(store_object *out, store_driver *d, const char *path, error *err) {
    bucket_place place;
    TRY(bucket_locate(&place, (bucket_driver *)d, path, err));
    bucket_request r;
    const status result = look(&r, (bucket_driver *)d, &place, err);
    arena_free(&r.arena);
    TRY(result);
    if (r.reply.object_bytes < 0 || r.reply.modified_us == 0)
        return fail(err, FAILED, "the reply for %s gives no size or time; check the endpoint",
                    path);
    *out = (store_object){path, r.reply.object_bytes, r.reply.modified_us,
                          place.bucket->protocol->identity(path)};
    return OK;
}

typedef struct download {
    store_file *files;
    bucket_place *places;
    size_t count, at;
    int64_t offset; /* of the next range of the file `at` */
} download;

static bool next_range(bucket_request *r, void *context) {
    download *d = context;
    if (d->at == d->count)
        return false;
    store_file *file = &d->files[d->at];
    *r = (bucket_request){.method = "GET",
                          .verb = "read",
                          .place = d->places[d->at],
                          .file = file->local,
                          .file_offset = d->offset,
                          .file_bytes = MIN(RANGE_BYTES, file->bytes - d->offset),
                          .subject = file};
    if (file->bytes > RANGE_BYTES)
        bucket_add_header(r, "range",
                          arena_printf(&r->arena, "bytes=%" PRId64 "-%" PRId64, d->offset,
                                       d->offset + r->file_bytes - 1));
    d->offset += r->file_bytes;
    if (d->offset >= file->bytes) {
        d->at++;
        d->offset = 0;
    }
    return true;
}

static status check_range(void *context, bucket_request *r, error *err) {
    (void)context;
    const store_file *file = r->subject;
    if (r->reply.object_bytes >= 0 && r->reply.object_bytes != file->bytes)
        return store_wrong_size(file->path, r->reply.object_bytes, file->bytes, err);
    return bucket_outcome(r, err);
}

static status bucket_fetch(store_driver *d, arena *a, store_file *files, size_t count, error *err) {
    bucket_driver *self = (bucket_driver *)d;
    download all = {.files = files, .places = NEW_ARRAY(a, bucket_place, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        TRY(bucket_locate(&all.places[i], self, files[i].path, err));
        files[i].local = scratch_file(self->scratch, a, ".parquet");
    }
    return bucket_run(
        self, &(bucket_work){.context = &all, .next = next_range, .done = check_range}, err);
}

/* Opening and closing. */

static void add_traffic(store_traffic *sum, const store_driver *d) {
    const bucket_driver *self = (const bucket_driver *)d;
    sum->requests += self->requests;
    sum->downloaded_bytes += self->downloaded_bytes;
    sum->uploaded_bytes += self->uploaded_bytes;
}

static void close_driver(void *handle) {
    bucket_driver *self = handle;
    bucket_close_connections(self);
    arena_free(&self->memory);
    pthread_mutex_destroy(&self->mutex);
}

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

store_driver *bucket_driver_open(arena *a, const bucket_protocol *protocol, scratch *space,
                                 const storage_settings *settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    bucket_driver *self = NEW(a, bucket_driver);
    self->base = (store_driver){
        .resolve = bucket_resolve,
        .stat = bucket_stat,
        .identify = bucket_identify,
        .fetch = bucket_fetch,
        .stage = bucket_stage,
        .staged = bucket_staged,
        .remove = bucket_remove,
        .free_bytes = bucket_free_bytes,
        .add_traffic = add_traffic,
    };
    self->protocol = protocol;
    self->scratch = space;
    self->settings = *settings;
    pthread_mutex_init(&self->mutex, NULL);
    arena_defer(a, close_driver, self);
    return &self->base;
}
