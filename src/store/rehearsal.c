/* The store of a dry run. A new object becomes a stand-in in scratch space, and a removed one is
 * only remembered as gone, so each step sees what the earlier ones would have left. The real
 * driver is never asked to stage, publish, copy or remove. */
#include "store/driver.h"

#include "base/hash_set.h"
#include "base/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

typedef struct rehearsal {
    store_driver base;
    store_driver *real, *disk; /* `disk` reads the stand-ins */
    const char *prefix;        /* of the stand-ins' paths */
    pthread_mutex_t mutex;     /* guards the rest */
    arena memory;
    text_list written;      /* resolved paths */
    hash_set written_paths; /* the same */
    hash_set written_names; /* spares most calls the cost of resolving */
    hash_set removed;       /* by entry_key */
} rehearsal;

static bool remembers(rehearsal *self, const hash_set *set, uint64_t hash) {
    pthread_mutex_lock(&self->mutex);
    const bool found = hash_set_has(set, hash);
    pthread_mutex_unlock(&self->mutex);
    return found;
}

/* The same for every spelling of a path, but not for another link to its object. */
static uint64_t entry_key(uint64_t identity, const char *path) {
    return hash_pair(identity, hash_text(path_name(path)));
}

static bool was_removed(rehearsal *self, uint64_t identity, const char *path) {
    return remembers(self, &self->removed, entry_key(identity, path));
}

static const char *stand_in_path(const rehearsal *self, arena *a, const char *resolved) {
    return arena_printf(a, "%s%016" PRIx64 ".parquet", self->prefix, hash_text(resolved));
}

/* The stand-in of a path that was staged, or NULL. */
static const char *find_stand_in(rehearsal *self, arena *a, const char *path) {
    error ignored; /* a path that was staged does resolve */
    if (!remembers(self, &self->written_names, hash_text(path_name(path))) ||
        self->real->resolve(&path, a, self->real, path, &ignored) != OK ||
        !remembers(self, &self->written_paths, hash_text(path)))
        return NULL;
    return stand_in_path(self, a, path);
}

static status rehearse_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                               error *err) {
    store_driver *real = ((rehearsal *)d)->real;
    return real->resolve(resolved, a, real, path, err);
}

static status rehearse_stat(store_object *out, store_driver *d, const char *path, error *err) {
    rehearsal *self = (rehearsal *)d;
    arena a = {0};
    const char *stand_in = find_stand_in(self, &a, path);
    const status result = stand_in ? self->disk->stat(out, self->disk, stand_in, err)
                                   : self->real->stat(out, self->real, path, err);
    arena_free(&a);
    out->path = path;
    if (result == OK && was_removed(self, out->identity, path))
        return fail(err, NOT_FOUND, "%s would be deleted by now", path);
    return result;
}

static status rehearse_identify(uint64_t *identity, bool *exists, store_driver *d, const char *path,
                                error *err) {
    rehearsal *self = (rehearsal *)d;
    arena a = {0};
    const char *stand_in = find_stand_in(self, &a, path);
    store_driver *holder = stand_in ? self->disk : self->real;
    const status result =
        holder->identify(identity, exists, holder, stand_in ? stand_in : path, err);
    arena_free(&a);
    if (result == OK && was_removed(self, *identity, path)) {
        *exists = false;
        *identity = hash_text(path);
    }
    return result;
}

typedef struct listing {
    rehearsal *self;
    store_visitor visit;
    void *context;
    bool visited;
} listing;

static status visit_unless_removed(void *context, const store_object *object, error *err) {
    listing *l = context;
    l->visited = true;
    return was_removed(l->self, object->identity, object->path) ? OK
                                                                : l->visit(l->context, object, err);
}

static status visit_stand_ins(listing *l, arena *a, const char *folder, error *err) {
    rehearsal *self = l->self;
    const char *root;
    TRY(self->real->resolve(&root, a, self->real, folder, err));
    text_list below = {0};
    pthread_mutex_lock(&self->mutex);
    for (size_t i = 0; i < self->written.count; i++)
        if (text_starts_with(self->written.items[i], root))
            LIST_ADD(a, &below, self->written.items[i]);
    pthread_mutex_unlock(&self->mutex);
    for (size_t i = 0; i < below.count; i++) {
        store_object object;
        const char *stand_in = stand_in_path(self, a, below.items[i]);
        const status found = self->disk->stat(&object, self->disk, stand_in, err);
        if (found == NOT_FOUND)
            continue;
        TRY(found);
        object.path = arena_printf(a, "%s%s", folder, below.items[i] + strlen(root));
        TRY(visit_unless_removed(l, &object, err));
    }
    return OK;
}

static status rehearse_list(store_driver *d, const char *folder, store_visitor visit, void *context,
                            error *err) {
    rehearsal *self = (rehearsal *)d;
    listing made = {self, visit, context, false}, stored = made;
    arena a = {0};
    status result = visit_stand_ins(&made, &a, folder, err);
    arena_free(&a);
    TRY(result);
    result = self->real->list(self->real, folder, visit_unless_removed, &stored, err);
    const bool would_be_made = result == NOT_FOUND && made.visited && !stored.visited;
    return would_be_made ? OK : result;
}

static status rehearse_fetch(store_driver *d, arena *a, store_file *files, size_t count,
                             error *err) {
    rehearsal *self = (rehearsal *)d;
    size_t first = 0; /* of the real files that are yet to be fetched, together */
    for (size_t i = 0; i < count; i++) {
        store_file stand_in = {find_stand_in(self, a, files[i].path), files[i].bytes, NULL};
        if (!stand_in.path)
            continue;
        TRY(self->real->fetch(self->real, a, files + first, i - first, err));
        TRY(self->disk->fetch(self->disk, a, &stand_in, 1, err));
        files[i].local = stand_in.local;
        first = i + 1;
    }
    return self->real->fetch(self->real, a, files + first, count - first, err);
}

static status rehearse_stage(store_driver *d, arena *a, store_file *file, error *err) {
    rehearsal *self = (rehearsal *)d;
    const char *resolved;
    TRY(self->real->resolve(&resolved, a, self->real, file->path, err));
    pthread_mutex_lock(&self->mutex);
    hash_set_add(&self->written_names, hash_text(path_name(resolved)));
    if (hash_set_add(&self->written_paths, hash_text(resolved)))
        LIST_ADD(&self->memory, &self->written, arena_strdup(&self->memory, resolved));
    pthread_mutex_unlock(&self->mutex);
    file->local = stand_in_path(self, a, resolved);
    return OK;
}

static void rehearse_staged(store_driver *d, const store_file *file) {
    (void)d, (void)file; /* a stand-in need never reach the disk */
}

static status rehearse_publish(store_driver *d, const store_file *files, size_t count, error *err) {
    store_object written;
    for (size_t i = 0; i < count; i++)
        TRY(rehearse_stat(&written, d, files[i].path, err));
    return OK;
}

static status rehearse_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    (void)d, (void)pairs, (void)count, (void)err;
    return OK;
}

static status find_doomed(store_object *out, rehearsal *self, const store_removal *item,
                          error *err) {
    if (!item->measured || store_traits_of(item->path)->cheap_stat)
        return rehearse_stat(out, &self->base, item->path, err);
    bool exists;
    out->bytes = item->bytes;
    TRY(rehearse_identify(&out->identity, &exists, &self->base, item->path, err));
    return exists ? OK : NOT_FOUND;
}

static void pretend_removal(rehearsal *self, arena *a, store_removal *item) {
    store_object object = {0};
    error cause;
    item->outcome = find_doomed(&object, self, item, &cause);
    const bool gone = item->outcome == OK || item->outcome == NOT_FOUND;
    item->message = gone ? NULL : arena_strdup(a, cause.message);
    if (item->outcome != OK)
        return;
    item->bytes = object.bytes;
    const char *stand_in = find_stand_in(self, a, item->path);
    if (stand_in && unlink(stand_in) == 0)
        return;
    pthread_mutex_lock(&self->mutex);
    hash_set_add(&self->removed, entry_key(object.identity, item->path));
    pthread_mutex_unlock(&self->mutex);
}

static status rehearse_remove(store_driver *d, arena *a, store_removal *items, size_t count,
                              error *err) {
    (void)err;
    for (size_t i = 0; i < count; i++)
        pretend_removal((rehearsal *)d, a, &items[i]);
    return OK;
}

static bool rehearse_keeps_versions(store_driver *d, const char *path) {
    store_driver *real = ((rehearsal *)d)->real;
    return real->keeps_versions(real, path);
}

static status rehearse_free_bytes(int64_t *bytes, store_driver *d, const char *folder, error *err) {
    store_driver *real = ((rehearsal *)d)->real;
    return real->free_bytes(bytes, real, folder, err);
}

static void close_rehearsal(void *handle) {
    rehearsal *self = handle;
    arena_free(&self->memory);
    pthread_mutex_destroy(&self->mutex);
}

store_driver *rehearsal_driver_open(arena *a, store_driver *real, scratch *space) {
    rehearsal *self = NEW(a, rehearsal);
    self->base = (store_driver){
        .resolve = rehearse_resolve,
        .stat = rehearse_stat,
        .identify = rehearse_identify,
        .list = rehearse_list,
        .fetch = rehearse_fetch,
        .stage = rehearse_stage,
        .staged = rehearse_staged,
        .publish = rehearse_publish,
        .copy = rehearse_copy,
        .remove = rehearse_remove,
        .keeps_versions = rehearse_keeps_versions,
        .free_bytes = rehearse_free_bytes,
    };
    self->real = real;
    self->disk = local_driver_open(a, space, NULL);
    self->prefix = scratch_file(space, a, "-");
    self->written_paths.arena = self->written_names.arena = self->removed.arena = &self->memory;
    pthread_mutex_init(&self->mutex, NULL);
    arena_defer(a, close_rehearsal, self);
    return &self->base;
}
