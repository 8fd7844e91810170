/* Spools the files, so that only their hashes stay in memory. */
#include "maintain/review.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "lake/files/inventory.h"
#include "lake/files/queue.h"
#include "lake/files/references.h"
#include "lake/state/released.h"
#include "maintain/listed_files.h"

#include <string.h>

typedef struct review {
    lake *lake;
    arena arena;
    spool *files;     /* each record is a reviewed_file, then its two paths */
    locator *locator; /* NULL where the storage is out of reach */
    int64_list released_ids;
    place_set in_use;
    listed_files in_bucket;
} review;

static status add_file(review *r, arena *a, const reviewed_file *file, error *err) {
    buffer record = {.arena = a};
    buffer_append(&record, file, sizeof *file);
    buffer_append(&record, file->path, strlen(file->path) + 1);
    buffer_add(&record, file->inside ? file->inside : "");
    TRY(spool_add(r->files, record.data, record.bytes + 1, err));
    return stop_check(err);
}

bool review_next(reviewed_file *out, spool *files) {
    size_t bytes;
    const reviewed_file *record = spool_next(files, &bytes);
    if (!record)
        return false;
    *out = *record;
    out->path = (const char *)(record + 1);
    const char *inside = out->path + strlen(out->path) + 1;
    out->inside = *inside ? inside : NULL;
    return true;
}

static void note_reference(void *context, const lake_reference *reference) {
    review *r = context;
    if (!int64_list_has(&r->released_ids, reference->file_id))
        place_set_add(&r->in_use, &r->arena, &reference->place);
}

static void measure(reviewed_file *file, const review *r, const lake_place *place) {
    const listed_file *seen =
        place->identified ? listed_files_find(&r->in_bucket, place->identity) : NULL;
    store_object object;
    error err;
    if (seen) {
        file->gone = seen->bytes == NONE;
        file->bytes = MAX(seen->bytes, 0);
    } else if (r->locator && store_traits_of(file->path)->cheap_stat) {
        const status found = store_stat(&object, r->lake->store, file->path, &err);
        file->gone = found == NOT_FOUND;
        if (found == OK || file->gone)
            file->bytes = file->gone ? 0 : object.bytes;
    }
}

typedef status (*entry_work)(review *r, arena *a, const queue_entry *entry, const lake_place *place,
                             error *err);

static status visit_entry(review *r, arena *a, entry_work work, const queue_entry *entry,
                          error *err) {
    const lake_place place = r->locator ? locator_identify(r->locator, a, entry->path)
                                        : (lake_place){.path = entry->path};
    return work(r, a, entry, &place, err);
}

/* The queue, and then the released files that wait. Those have no `stored` path. */
static status for_entries(review *r, entry_work work, error *err) {
    SCRATCH(query);
    SCRATCH(row);
    sql_rows *rows;
    TRY(lake_read_queue(&rows, query, r->lake, err));
    for (queue_entry entry; lake_next_queued(&entry, row, r->lake, rows); arena_free(row))
        TRY(visit_entry(r, row, work, &entry, err));
    if (r->released_ids.count == 0)
        return OK;
    TRY(lake_read_ended_files(&rows, query, r->lake, err));
    for (ended_file f; lake_next_ended_file(&f, row, r->lake, rows); arena_free(row))
        if (f.path && (f.state == RELEASE_WAITING || f.state == RELEASE_CLAIMED))
            TRY(visit_entry(r, row, work,
                            &(queue_entry){.path = f.path, .queued_us = f.released_us}, err));
    return OK;
}

static status want_entry(review *r, arena *a, const queue_entry *entry, const lake_place *place,
                         error *err) {
    (void)a;
    (void)entry;
    listed_files_want(&r->in_bucket, place);
    return stop_check(err);
}

static status add_entry(review *r, arena *a, const queue_entry *entry, const lake_place *place,
                        error *err) {
    reviewed_file file = {.path = entry->path,
                          .inside = place->inside,
                          .bytes = NONE,
                          .since_us = entry->queued_us,
                          .released = !entry->stored,
                          .in_use = place_set_has(&r->in_use, place)};
    measure(&file, r, place);
    return add_file(r, a, &file, err);
}

static status gather_queue(review *r, error *err) {
    lake *l = r->lake;
    TRY(lake_list_released(&r->released_ids, &r->arena, l, RELEASE_WAITING, err));
    const status located = l->managed ? UNSUPPORTED : locator_open(&r->locator, &r->arena, l, err);
    if (located == UNSUPPORTED)
        r->locator = NULL;
    else
        TRY(located);
    if (r->locator && !store_traits_of(l->data_path)->cheap_stat) {
        TRY(for_entries(r, want_entry, err));
        TRY(listed_files_read(&r->in_bucket, l->store, err));
    }
    TRY(lake_visit_references(l, r->locator, false, note_reference, r, err));
    place_set_seal(&r->in_use);
    return for_entries(r, add_entry, err);
}

static status gather_orphans(review *r, error *err) {
    if (r->lake->managed)
        return fail(err, UNSUPPORTED,
                    "only MotherDuck can list this lake's storage; leave out --orphans");
    inventory *stored;
    TRY(inventory_open(&stored, &r->arena, r->lake, err));
    for (inventory_file file; inventory_next(&file, stored);) {
        if (file.class != FILE_ORPHAN)
            continue;
        SCRATCH(row);
        const reviewed_file orphan = {.path = file.object.path,
                                      .inside = file.object.path + strlen(r->lake->data_path),
                                      .bytes = file.object.bytes,
                                      .since_us = file.object.modified_us};
        TRY(add_file(r, row, &orphan, err));
    }
    return OK;
}

static status run_review(spool **out, arena *a, lake *l, status (*gather)(review *r, error *err),
                         error *err) {
    review r = {.lake = l, .files = spool_open(a)};
    r.in_bucket.arena = &r.arena;
    const status result = gather(&r, err);
    arena_free(&r.arena);
    TRY(result);
    TRY(spool_rewind(r.files, err));
    *out = r.files;
    return OK;
}

status review_queue(spool **out, arena *a, lake *l, error *err) {
    return run_review(out, a, l, gather_queue, err);
}

status review_orphans(spool **out, arena *a, lake *l, error *err) {
    return run_review(out, a, l, gather_orphans, err);
}
