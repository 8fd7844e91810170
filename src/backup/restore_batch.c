/* A bounded batch of objects on their way out of a repository. */
#include "backup/restore_parts.h"

#include "backup/content.h"
#include "base/text.h"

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
