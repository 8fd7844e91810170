/* Copies objects out of a repository. Each is verified before it is written. */
#include "backup/layout.h"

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
    arena a = {0};
    const status result = extract_range(x, &a, first, end, err);
    arena_free(&a);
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
            store_is_local(items[i].target) != store_is_local(items[first].target)) {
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
