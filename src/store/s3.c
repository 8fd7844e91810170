/* The driver for S3, R2, GCS and whatever else speaks S3's protocol. A bucket's credentials are
 * looked for only when a request needs them. */
#include "store/s3.h"

#include "base/hash_set.h"
#include "base/text.h"

#include <curl/curl.h>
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

store_traffic s3_traffic(const store_driver *d) {
    const s3_driver *self = (const s3_driver *)d;
    return (store_traffic){self->requests, self->downloaded_bytes, self->uploaded_bytes};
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
    };
    self->scratch = space;
    self->settings = *settings;
    pthread_mutex_init(&self->mutex, NULL);
    arena_defer(a, close_driver, self);
    return &self->base;
}
