/* Copies objects out of a repository. Each is verified before it is written. */
#include "backup/repository/content.h"
#include "backup/repository/layout.h"
#include "backup/restore/parts.h"
#include "base/text.h"

typedef struct extraction {
    repository *repository;
    observer *observer;
    object_restoral *items;
    const char **faults; /* for each item, what is wrong with the repository's copy, or NULL */
    LIST(size_t) bounds; /* where each chunk starts, and where the last ends */
} extraction;

static const char *fault_of(const content *found, const backup_object *object) {
    if (found->outcome == NOT_FOUND)
        return "is missing";
    if (found->outcome != OK)
        return "has been cut or extended";
    return text_equal(found->sha256, object->sha256) ? NULL : "has been altered";
}

static status extract_range(const extraction *x, arena *a, size_t first, size_t end, error *err) {
    store *s = x->repository->config.store;
    content *sources = NEW_ARRAY(a, content, end - first);
    for (size_t i = first; i < end; i++) {
        const backup_object *object = &x->items[i].object;
        sources[i - first] =
            (content){.path = repository_object_path(a, x->repository, object->sha256),
                      .bytes = object->bytes};
    }
    TRY(content_read(s, a, sources, end - first, err));
    LIST(content_copy) copies = {0};
    for (size_t i = first; i < end; i++) {
        x->faults[i] = fault_of(&sources[i - first], &x->items[i].object);
        if (!x->faults[i])
            LIST_ADD(a, &copies, (content_copy){&sources[i - first], x->items[i].target});
    }
    TRY(content_write(s, a, copies.items, copies.count, err));
    for (size_t i = first; i < end; i++)
        x->items[i].outcome = x->faults[i] ? CORRUPT : OK;
    return OK;
}

static status extract_chunk(void *context, size_t index, error *err) {
    const extraction *x = context;
    const size_t first = x->bounds.items[index], end = x->bounds.items[index + 1];
    SCRATCH(a);
    const status result = extract_range(x, a, first, end, err);
    for (size_t i = first; result == OK && i < end; i++)
        x->observer->progress(x->observer, PROGRESS_BYTES, 0, x->items[i].object.bytes);
    return result;
}

status repository_restore_objects(repository *r, arena *a, pool *threads, observer *o,
                                  object_restoral *items, size_t count, error *err) {
    extraction x = {.repository = r,
                    .observer = o,
                    .items = items,
                    .faults = NEW_ARRAY(a, const char *, count)};
    int64_t bytes = 0;
    for (size_t i = 0, first = 0; i < count; i++) {
        if (i == 0 || i - first == CHUNK_FILES || bytes >= CHUNK_BYTES ||
            store_traits_of(items[i].target) != store_traits_of(items[first].target)) {
            LIST_ADD(a, &x.bounds, i);
            first = i;
            bytes = 0;
        }
        bytes += items[i].object.bytes;
        items[i].outcome = FAILED;
        items[i].message = "its copy was not finished";
    }
    LIST_ADD(a, &x.bounds, count);
    const status result = pool_for(threads, x.bounds.count - 1, extract_chunk, &x, err);
    for (size_t i = 0; i < count; i++) {
        if (items[i].outcome == OK)
            items[i].message = NULL;
        else if (x.faults[i])
            items[i].message = arena_printf(a, "%s, the backup of %s, %s",
                                            repository_object_path(a, r, items[i].object.sha256),
                                            items[i].object.path, x.faults[i]);
    }
    return result;
}

/* A bounded batch of objects on their way out of a repository. */

void restore_batch_add(restore_batch *batch, const backup_object *object, const char *folder,
                       const char *path) {
    arena *a = &batch->arena;
    object_restoral item = {.object = *object, .target = arena_printf(a, "%s%s", folder, path)};
    item.object.path = arena_strdup(a, object->path);
    item.object.kind = arena_strdup(a, object->kind);
    item.object.sha256 = arena_strdup(a, object->sha256);
    LIST_ADD(a, &batch->items, item);
}

void restore_batch_clear(restore_batch *batch) {
    arena_free(&batch->arena);
    *batch = (restore_batch){0};
}

void restore_count(restore_result *out, observer *o, const object_restoral *item) {
    out->objects_copied++;
    out->bytes_copied += item->object.bytes;
    if (o->wants_details)
        o->file(o, &(file_event){
                       .action = "written", .path = item->target, .bytes = item->object.bytes});
}

typedef struct comparison {
    object_restoral *items;
    store *store;
    LIST(size_t) bounds; /* where each chunk starts, and where the last ends */
} comparison;

static status compare_chunk(void *context, size_t index, error *err) {
    const comparison *c = context;
    object_restoral *items = c->items + c->bounds.items[index];
    const size_t count = c->bounds.items[index + 1] - c->bounds.items[index];
    SCRATCH(a);
    content *found = NEW_ARRAY(a, content, count);
    for (size_t i = 0; i < count; i++)
        found[i] = (content){.path = items[i].target, .bytes = items[i].object.bytes};
    const status result = content_read(c->store, a, found, count, err);
    for (size_t i = 0; result == OK && i < count; i++) {
        const bool altered =
            found[i].outcome == OK && !text_equal(found[i].sha256, items[i].object.sha256);
        items[i].outcome = altered ? CORRUPT : found[i].outcome;
    }
    return result;
}

status restore_batch_compare(restore_batch *batch, store *s, pool *threads, error *err) {
    comparison c = {.items = batch->items.items, .store = s};
    int64_t bytes = 0;
    for (size_t i = 0, first = 0; i < batch->items.count; i++) {
        if (i == 0 || i - first == CHUNK_FILES || bytes >= CHUNK_BYTES) {
            LIST_ADD(&batch->arena, &c.bounds, i);
            first = i;
            bytes = 0;
        }
        bytes += c.items[i].object.bytes;
    }
    LIST_ADD(&batch->arena, &c.bounds, batch->items.count);
    return pool_for(threads, c.bounds.count - 1, compare_chunk, &c, err);
}
