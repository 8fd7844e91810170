/* Hands each call to the driver of its path. */
#include "store/store.h"

#include "store/driver.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* The length of the "s3" in "s3://…", or 0. */
static size_t scheme_bytes(const char *path) {
    size_t bytes = 0;
    while (isalnum((unsigned char)path[bytes]))
        bytes++;
    return strncmp(path + bytes, "://", 3) == 0 ? bytes : 0;
}

static bool is_on_disk(const char *path) {
    return scheme_bytes(path) == 0 || strncasecmp(path, "file:///", 8) == 0 ||
           strncasecmp(path, "file://localhost/", 17) == 0;
}

static bool is_in_bucket(const char *path) {
    bucket_service service;
    return bucket_path_split(&service, path) != NULL;
}

/* The first that claims a path has it. The last takes the rest, and has no driver. */
static const struct {
    bool (*claims)(const char *path);
    store_driver *(*open)(arena *a, scratch *space, const storage_settings *settings);
    store_traits traits;
} kinds[] = {
    {is_on_disk,
     local_driver_open,
     {.mounted = true,
      .has_links = true,
      .has_folders = true,
      .in_place = true,
      .cheap_stat = true,
      .exact_times = true,
      .removal_batch = 4000}},
    {bucket_path_is_azure, azure_driver_open, {.removal_batch = 8000}},
    {is_in_bucket, s3_driver_open, {.removal_batch = 8000 /* several requests, which overlap */}},
    {NULL, NULL, {.removal_batch = 8000}},
};

struct store {
    store_driver *drivers[COUNT_OF(kinds)];
    store_driver *real[COUNT_OF(kinds)]; /* the same, without any rehearsal */
    store *front;                        /* of an overlay, or NULL */
};

store *store_open(arena *a, const store_config *config) {
    store *s = NEW(a, store);
    for (size_t i = 0; kinds[i].open; i++) {
        s->drivers[i] = s->real[i] = config->contents
                                         ? shown_driver_open(a, config->contents)
                                         : kinds[i].open(a, config->scratch, &config->storage);
        if (config->rehearsal || config->contents)
            s->drivers[i] = rehearsal_driver_open(a, s->real[i], config->scratch);
    }
    return s;
}

store *store_overlay(arena *a, const store *s, store *front) {
    store *overlay = NEW(a, store);
    *overlay = *s;
    overlay->front = front;
    return overlay;
}

static size_t kind_of(const char *path) {
    size_t kind = 0;
    while (kinds[kind].claims && !kinds[kind].claims(path))
        kind++;
    return kind;
}

const store_traits *store_traits_of(const char *path) {
    return &kinds[kind_of(path)].traits;
}

static store_driver *driver_of(const store *s, const char *path) {
    return s->drivers[kind_of(path)];
}

/* Names only the scheme, since the rest of an address may hold a secret. */
static status no_driver(const char *path, error *err) {
    return fail(err, UNSUPPORTED,
                "dredge cannot reach %.*s:// storage; it works on this machine's disks, s3://, "
                "r2://, gs:// and az://",
                (int)scheme_bytes(path), path);
}

status store_resolve(const char **resolved, arena *a, store *s, const char *path, error *err) {
    store_driver *d = driver_of(s, path);
    return d ? d->resolve(resolved, a, d, path, err) : no_driver(path, err);
}

const char *store_respell(arena *a, store *s, const char *path, const char *model) {
    store_driver *d = s->real[kind_of(path)];
    if (!d || !d->respell)
        return path;
    return d->respell(a, d, bucket_path_normalize(a, path), bucket_path_normalize(a, model));
}

status store_stat(store_object *out, store *s, const char *path, error *err) {
    store_driver *d = driver_of(s, path);
    return d ? d->stat(out, d, path, err) : no_driver(path, err);
}

status store_identify(uint64_t *identity, bool *exists, store *s, const char *path, error *err) {
    store_driver *d = driver_of(s, path);
    return d ? d->identify(identity, exists, d, path, err) : no_driver(path, err);
}

status store_list(store *s, const char *folder, store_visitor visit, void *context, error *err) {
    store_driver *d = driver_of(s, folder);
    return d ? d->list(d, folder, visit, context, err) : no_driver(folder, err);
}

/* How many files, from the first on, have the driver of the first. */
static size_t files_alike(const store *s, const store_file *files, size_t count) {
    size_t alike = 1;
    while (alike < count && driver_of(s, files[alike].path) == driver_of(s, files->path))
        alike++;
    return alike;
}

static status fetch_overlaid(const store *s, arena *a, store_file *file, error *err) {
    store behind = *s;
    behind.front = NULL;
    store_object found;
    const status seen = store_stat(&found, s->front, file->path, err);
    if (seen != NOT_FOUND)
        TRY(seen);
    const bool in_front = seen == OK && found.bytes == file->bytes;
    return store_fetch(in_front ? s->front : &behind, a, file, 1, err);
}

status store_fetch(store *s, arena *a, store_file *files, size_t count, error *err) {
    if (s->front) {
        for (size_t i = 0; i < count; i++)
            TRY(fetch_overlaid(s, a, &files[i], err));
        return OK;
    }
    for (size_t at = 0, alike; at < count; at += alike) {
        store_driver *d = driver_of(s, files[at].path);
        alike = files_alike(s, files + at, count - at);
        TRY(d ? d->fetch(d, a, files + at, alike, err) : no_driver(files[at].path, err));
    }
    return OK;
}

status store_stage(store *s, arena *a, store_file *file, error *err) {
    store_driver *d = driver_of(s, file->path);
    return d ? d->stage(d, a, file, err) : no_driver(file->path, err);
}

void store_staged(store *s, const store_file *file) {
    store_driver *d = driver_of(s, file->path);
    if (d)
        d->staged(d, file);
}

status store_publish(store *s, const store_file *files, size_t count, error *err) {
    for (size_t at = 0, alike; at < count; at += alike) {
        store_driver *d = driver_of(s, files[at].path);
        alike = files_alike(s, files + at, count - at);
        TRY(d ? d->publish(d, files + at, alike, err) : no_driver(files[at].path, err));
    }
    return OK;
}

status store_copy(store *s, const store_pair *pairs, size_t count, error *err) {
    if (count == 0)
        return OK;
    store_driver *d = driver_of(s, pairs->source);
    if (!d)
        return no_driver(pairs->source, err);
    for (size_t i = 0; i < count; i++)
        if (driver_of(s, pairs[i].source) != d || driver_of(s, pairs[i].target) != d)
            return fail(err, UNSUPPORTED, "there is no direct copy between two kinds of storage");
    return d->copy(d, pairs, count, err);
}

static void mark_untried(store_removal *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        items[i].outcome = FAILED;
        items[i].message = "its removal was not tried";
    }
}

status store_remove(store *s, arena *a, store_removal *items, size_t count, error *err) {
    mark_untried(items, count);
    for (size_t at = 0, end; at < count; at = end) {
        store_driver *d = driver_of(s, items[at].path);
        end = at + 1;
        while (d && end < count && driver_of(s, items[end].path) == d)
            end++;
        if (d) {
            TRY(d->remove(d, a, items + at, end - at, err));
        } else {
            error refusal;
            items[at].outcome = no_driver(items[at].path, &refusal);
            items[at].message = arena_strdup(a, refusal.message);
        }
    }
    return OK;
}

status store_rename(store *s, arena *a, store_removal *items, const char *const *targets,
                    size_t count, error *err) {
    mark_untried(items, count);
    store_driver *d = count ? driver_of(s, items->path) : NULL;
    if (!d || !d->rename) {
        store_pair *pairs = NEW_ARRAY(a, store_pair, count);
        for (size_t i = 0; i < count; i++)
            pairs[i] = (store_pair){items[i].path, targets[i], items[i].bytes};
        TRY(store_copy(s, pairs, count, err));
        return store_remove(s, a, items, count, err);
    }
    store_file *renamed = NEW_ARRAY(a, store_file, count);
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        error cause;
        items[i].outcome = d->rename(d, items[i].path, targets[i], &cause);
        items[i].message = items[i].outcome == OK ? NULL : arena_strdup(a, cause.message);
        if (items[i].outcome == OK)
            renamed[done++] = (store_file){.path = targets[i], .bytes = items[i].bytes};
    }
    return done ? d->publish(d, renamed, done, err) : OK;
}

status store_free_bytes(int64_t *bytes, store *s, const char *folder, error *err) {
    store_driver *d = driver_of(s, folder);
    return d ? d->free_bytes(bytes, d, folder, err) : no_driver(folder, err);
}

bool store_keeps_versions(store *s, const char *path) {
    store_driver *d = driver_of(s, path);
    return d && d->keeps_versions(d, path);
}

store_traffic store_traffic_of(const store *s) {
    store_traffic sum = {0};
    for (store_driver *const *d = s->real; *d; d++)
        if ((*d)->add_traffic)
            (*d)->add_traffic(&sum, *d);
    return sum;
}

status store_probe(bucket_probe *out, arena *a, store *s, const char *folder, error *err) {
    *out = (bucket_probe){0};
    store_driver *d = s->real[kind_of(folder)];
    return d && d->probe ? d->probe(out, a, d, folder, err) : no_driver(folder, err);
}

status store_wrong_size(const char *path, int64_t found_bytes, int64_t recorded_bytes, error *err) {
    return fail(err, CORRUPT,
                "%s has %" PRId64 " bytes, but the catalog records %" PRId64
                "; restore the file from a backup",
                path, found_bytes, recorded_bytes);
}
