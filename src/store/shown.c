/* The driver for objects that are shown under paths at which they do not lie. It only reads, and so
 * serves below a rehearsal. A path has one spelling, and every folder exists. */
#include "store/driver.h"

#include "base/hash_set.h"

typedef struct shown {
    store_driver base;
    const store_contents *contents;
} shown;

static const store_contents *contents_of(store_driver *d) {
    return ((shown *)d)->contents;
}

static status shown_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                            error *err) {
    (void)d, (void)err;
    *resolved = arena_strdup(a, path);
    return OK;
}

static status shown_stat(store_object *out, store_driver *d, const char *path, error *err) {
    const store_contents *c = contents_of(d);
    *out = (store_object){.path = path, .identity = hash_text(path)};
    return c->measure(c->context, &out->bytes, path, err);
}

static status shown_identify(uint64_t *identity, bool *exists, store_driver *d, const char *path,
                             error *err) {
    (void)d, (void)err;
    *identity = hash_text(path);
    *exists = true;
    return OK;
}

static status shown_list(store_driver *d, const char *folder, store_visitor visit, void *context,
                         error *err) {
    const store_contents *c = contents_of(d);
    return c->list(c->context, folder, visit, context, err);
}

static status shown_fetch(store_driver *d, arena *a, store_file *files, size_t count, error *err) {
    const store_contents *c = contents_of(d);
    for (size_t i = 0; i < count; i++)
        TRY(c->fetch(c->context, a, &files[i], err));
    return OK;
}

static bool shown_keeps_versions(store_driver *d, const char *path) {
    (void)d, (void)path;
    return false;
}

static status shown_free_bytes(int64_t *bytes, store_driver *d, const char *folder, error *err) {
    (void)d, (void)folder, (void)err;
    *bytes = INT64_MAX;
    return OK;
}

store_driver *shown_driver_open(arena *a, const store_contents *contents) {
    shown *self = NEW(a, shown);
    *self = (shown){.base = {.resolve = shown_resolve,
                             .stat = shown_stat,
                             .identify = shown_identify,
                             .list = shown_list,
                             .fetch = shown_fetch,
                             .keeps_versions = shown_keeps_versions,
                             .free_bytes = shown_free_bytes},
                    .contents = contents};
    return &self->base;
}
