/* Hands each call to the driver of its path. */
#include "store/store.h"

#include "store/driver.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

struct store {
    store_driver *local;
};

store *store_open(arena *a, const store_config *config) {
    store *s = NEW(a, store);
    s->local = local_driver_open(a, config->scratch);
    if (config->rehearsal)
        s->local = rehearsal_driver_open(a, s->local, config->scratch);
    return s;
}

/* The length of the "s3" in "s3://…", or 0. */
static size_t scheme_bytes(const char *path) {
    size_t bytes = 0;
    while (isalnum((unsigned char)path[bytes]))
        bytes++;
    return strncmp(path + bytes, "://", 3) == 0 ? bytes : 0;
}

bool store_is_local(const char *path) {
    return scheme_bytes(path) == 0 || strncasecmp(path, "file:///", 8) == 0 ||
           strncasecmp(path, "file://localhost/", 17) == 0;
}

static store_driver *driver_of(const store *s, const char *path) {
    return store_is_local(path) ? s->local : NULL;
}

/* Names only the scheme, since the rest of an address may hold a secret. */
static status no_driver(const char *path, error *err) {
    return fail(err, UNSUPPORTED,
                "dredge cannot reach %.*s:// storage; it works on files on this machine's disks",
                (int)scheme_bytes(path), path);
}

status store_resolve(const char **resolved, arena *a, store *s, const char *path, error *err) {
    store_driver *d = driver_of(s, path);
    return d ? d->resolve(resolved, a, d, path, err) : no_driver(path, err);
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

status store_fetch(store *s, arena *a, store_file *files, size_t count, error *err) {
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

status store_remove(store *s, arena *a, store_removal *items, size_t count, error *err) {
    for (size_t i = 0; i < count; i++) {
        items[i].outcome = FAILED;
        items[i].message = "its removal was not tried";
    }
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

status store_free_bytes(int64_t *bytes, store *s, const char *folder, error *err) {
    store_driver *d = driver_of(s, folder);
    return d ? d->free_bytes(bytes, d, folder, err) : no_driver(folder, err);
}
