/* Copies the absent objects, inside their store where it can. Each appears whole or not at all. */
#include "share/copy/parts.h"

#include "backup/repository/content.h"
#include "base/pool.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/inventory.h"

enum {
    BATCH_OBJECTS = 16 * CHUNK_FILES,
    MOST_WORKERS = 32
};

typedef struct object {
    store_pair pair;
    int64_t id, listed_bytes;
    bool lost, copied; /* lost: the source lacks it, or has it in another size */
} object;

typedef struct batch {
    copier *copier;
    LIST(object) objects;
    LIST(size_t) bounds; /* where each chunk starts, and where the last ends */
} batch;

/* DuckLake never uses one of its own names twice, but an added file may be replaced and added
 * again. */
bool object_is_absent(const copier *c, const mirror_file *file) {
    return file->found_bytes == NONE || (file->bytes != NONE && file->found_bytes != file->bytes) ||
           (file->id >= c->first_new_id && !file_is_same_version(file->path, file->id, NONE));
}

static status transfer(store *s, store_pair *pairs, size_t count, error *err) {
    const status direct = store_copy(s, pairs, count, err);
    if (direct != UNSUPPORTED)
        return direct;
    SCRATCH(a);
    store_file *files = NEW_ARRAY(a, store_file, count);
    for (size_t i = 0; i < count; i++)
        files[i] = (store_file){.path = pairs[i].source, .bytes = pairs[i].bytes};
    TRY(store_fetch(s, a, files, count, err));
    store_pair *fetched = NEW_ARRAY(a, store_pair, count);
    for (size_t i = 0; i < count; i++) {
        files[i].path = pairs[i].target;
        fetched[i] = (store_pair){files[i].local, pairs[i].target, pairs[i].bytes};
    }
    return store_traits_of(pairs->target)->in_place ? store_copy(s, fetched, count, err)
                                                    : store_publish(s, files, count, err);
}

static status look_at_source(store *s, object *item, error *err) {
    store_object found;
    const status looked = store_stat(&found, s, item->pair.source, err);
    if (looked == OK && item->pair.bytes == NONE)
        item->pair.bytes = found.bytes;
    item->lost = looked != OK || found.bytes != item->pair.bytes;
    return looked == NOT_FOUND ? OK : looked;
}

/* The listing vouches for most sources. Only if one has gone since is each of them asked for. */
static status copy_range(store *s, object *items, size_t count, bool trusts_listing, error *err) {
    SCRATCH(a);
    LIST(store_pair) pairs = {0};
    for (object *item = items; item < items + count; item++) {
        if (!trusts_listing || item->listed_bytes == NONE || item->listed_bytes != item->pair.bytes)
            TRY(look_at_source(s, item, err));
        if (!item->lost)
            LIST_ADD(a, &pairs, item->pair);
    }
    TRY(pairs.count ? transfer(s, pairs.items, pairs.count, err) : OK);
    for (object *item = items; item < items + count; item++)
        item->copied = !item->lost;
    return OK;
}

static size_t count_lost(const object *items, size_t count) {
    size_t lost = 0;
    for (size_t i = 0; i < count; i++)
        lost += items[i].lost;
    return lost;
}

static status copy_chunk(void *context, size_t index, error *err) {
    const batch *b = context;
    store *s = b->copier->draft->store;
    object *items = b->objects.items + b->bounds.items[index];
    const size_t count = b->bounds.items[index + 1] - b->bounds.items[index];
    TRY(stop_check(err));
    status result = copy_range(s, items, count, true, err);
    for (bool shrinks = true; result == NOT_FOUND && shrinks;) {
        const size_t lost = count_lost(items, count);
        result = copy_range(s, items, count, false, err);
        shrinks = count_lost(items, count) > lost;
    }
    observer *o = b->copier->observer;
    for (size_t i = 0; result == OK && i < count; i++)
        o->progress(o, PROGRESS_BYTES, 0, MAX(items[i].pair.bytes, 0));
    return result;
}

static void note_copied(copier *c, const store_pair *pair) {
    c->result->objects_copied++;
    c->result->bytes_copied += MAX(pair->bytes, 0);
    if (c->observer->wants_details)
        c->observer->file(c->observer, &(file_event){"written", NULL, pair->target, pair->bytes});
}

static status copy_batch(batch *b, pool *threads, int64_list *lost, error *err) {
    copier *c = b->copier;
    const bool dry_run = c->to->dry_run;
    const status result = dry_run ? OK : pool_for(threads, b->bounds.count - 1, copy_chunk, b, err);
    for (size_t i = 0; i < b->objects.count; i++)
        if (b->objects.items[i].copied || dry_run)
            note_copied(c, &b->objects.items[i].pair);
    TRY(result);
    for (size_t i = 0; i < b->objects.count; i++) {
        const object *item = &b->objects.items[i];
        if (item->lost && int64_list_has(c->lost_ids, item->id))
            return fail(err, CORRUPT,
                        "%s is missing or has the wrong size, so the target's catalog was not "
                        "written; run `dredge check` on %s",
                        item->pair.source, c->source_label);
        if (item->lost)
            LIST_ADD(c->kept, lost, item->id);
    }
    return OK;
}

static bool next_batch(batch *b, arena *a, copier *c, sql_rows *rows) {
    *b = (batch){.copier = c};
    size_t files = CHUNK_FILES;
    int64_t bytes = 0;
    for (mirror_file f; b->objects.count < BATCH_OBJECTS && mirror_next_needed(&f, rows);) {
        if (!object_is_absent(c, &f))
            continue;
        if (files == CHUNK_FILES || bytes >= CHUNK_BYTES) {
            LIST_ADD(a, &b->bounds, b->objects.count);
            files = 0;
            bytes = 0;
        }
        const store_pair pair = {arena_strdup(a, f.source),
                                 arena_printf(a, "%s%s", c->draft->data_path, f.path), f.bytes};
        LIST_ADD(a, &b->objects,
                 (object){.pair = pair, .id = f.id, .listed_bytes = f.listed_bytes});
        files++;
        bytes += f.bytes;
    }
    LIST_ADD(a, &b->bounds, b->objects.count);
    return b->objects.count > 0;
}

status objects_copy(bool *whole, copier *c, error *err) {
    *whole = true;
    if (!c->absent_objects)
        return OK;
    SCRATCH(work);
    SCRATCH(a);
    sql_rows *rows;
    TRY(mirror_needed(&rows, work, &c->mirror, err));
    /* More than the processors, as most of the time goes to waiting for the storage. */
    pool *threads = pool_open(work, (int)MIN(2 * c->to->threads, MOST_WORKERS));
    c->observer->progress(c->observer, PROGRESS_BYTES, c->absent_bytes, 0);
    int64_list lost = {0};
    for (batch b; next_batch(&b, a, c, rows); arena_free(a))
        TRY(copy_batch(&b, threads, &lost, err));
    LIST_SORT(&lost, compare_int64);
    *c->lost_ids = lost;
    *whole = lost.count == 0;
    return OK;
}
