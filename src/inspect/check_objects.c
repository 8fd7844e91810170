/* Walks every file that the catalog names, in batches: is it there, at its size, and if the check
 * is deep, with its content. A file that maintenance takes away meanwhile is no finding. */
#include "base/crypto.h"
#include "base/stop.h"
#include "base/units.h"
#include "inspect/check.h"
#include "inspect/check_content.h"
#include "lake/files/inventory.h"
#include "lake/files/queue.h"
#include "lake/files/references.h"
#include "lake/state/released.h"
#include "lake/tables/layout.h"

#include <inttypes.h>

/* Whether paths are shared: between rows, with the queue, or with another lake. Compares files by
 * identity, so that no spelling of a path hides that two are one. */

typedef struct listed_size {
    int64_t identity, bytes;
} listed_size;

typedef LIST(listed_size) listed_sizes; /* by identity */

typedef struct census {
    checker *checker;
    arena *arena;
    place_set in_use;
    int64_list identities; /* of live files */
    int64_list repeated;
} census;

static void count_reference(void *context, const lake_reference *reference) {
    census *all = context;
    place_set_add(&all->in_use, all->arena, &reference->place);
    if (reference->place.identified && reference->kind == REFERENCE_LIVE)
        LIST_ADD(all->arena, &all->identities, (int64_t)reference->place.identity);
}

static void name_repeated(void *context, const lake_reference *reference) {
    const census *all = context;
    const lake_place *place = &reference->place;
    if (!place->identified || !int64_list_has(&all->repeated, (int64_t)place->identity))
        return;
    error message;
    error_set(&message, OK, "%s is registered more than once", place->path);
    all->checker->found(all->checker, "registered-twice", NULL, place->path, message.message);
}

/* The queue is read first: a file that enters it later has left its row by then. */
static status check_names(checker *c, arena *a, error *err) {
    lake *l = c->lake;
    sql_rows *queue;
    locator *loc;
    census all = {.checker = c, .arena = a};
    TRY(lake_read_queue(&queue, a, l, err));
    TRY(locator_open(&loc, a, l, err));
    TRY(lake_visit_references(l, loc, false, count_reference, &all, err));
    place_set_seal(&all.in_use);
    arena row = {0};
    for (queue_entry entry; lake_next_queued(&entry, &row, l, queue); arena_free(&row)) {
        const lake_place place = locator_identify(loc, &row, entry.path);
        if (!place.doubt && place_set_has(&all.in_use, &place))
            c->found(c, "queued-in-use", NULL, entry.path,
                     arena_printf(&row, "%s is queued for deletion, but still in use", entry.path));
    }
    LIST_SORT(&all.identities, compare_int64);
    for (size_t i = 1; i < all.identities.count; i++)
        if (all.identities.items[i] == all.identities.items[i - 1])
            LIST_ADD(a, &all.repeated, all.identities.items[i]);
    return all.repeated.count ? lake_visit_references(l, loc, false, name_repeated, &all, err) : OK;
}

static status check_listing(listed_sizes *sizes, arena *a, arena *work, checker *c, error *err) {
    lake *l = c->lake;
    inventory *all;
    TRY(inventory_open(&all, work, l, err));
    int64_t *known = NEW_ARRAY(work, int64_t, l->tables.count), strangers = 0;
    int64_t *orphans = NEW_ARRAY(work, int64_t, l->tables.count);
    for (inventory_file file; inventory_next(&file, all);) {
        if (!store_traits_of(l->data_path)->cheap_stat)
            LIST_ADD(a, sizes, (listed_size){(int64_t)file.object.identity, file.object.bytes});
        strangers += file.class == FILE_FOREIGN && file.author == AUTHOR_OTHER_DREDGE;
        if (file.folder && file.author == AUTHOR_DUCKLAKE)
            (file.class == FILE_ORPHAN ? orphans : known)[file.folder->index]++;
    }
    LIST_SORT(sizes, compare_int64);
    for (size_t i = 0; i < l->tables.count; i++)
        if (may_be_another_lake(orphans[i], orphans[i] + known[i]))
            strangers += orphans[i];
    other_lake other;
    TRY(inventory_find_other_lake(&other, all, err));
    if (other.marker)
        c->found(c, "shared-data-path", NULL, l->data_path,
                 arena_printf(work, "%s is the marker of another lake", other.marker));
    else if (strangers)
        c->found(c, "shared-data-path", NULL, l->data_path,
                 arena_printf(work, "%s files in %s look like those of another lake",
                              format_count(work, strangers), l->data_path));
    return OK;
}

/* For a bucket, also sets `sizes` from the listing, which saves a request for each file. */
static status check_paths(listed_sizes *sizes, arena *a, checker *c, error *err) {
    SCRATCH(work);
    status result = check_names(c, work, err);
    arena_free(work);
    if (result == OK && c->settings->listing)
        result = check_listing(sizes, a, work, c, err);
    return result;
}

enum {
    BATCH_FILES = 2000,
    BATCH_BYTES = 1 << 30
};

typedef struct entry {
    data_file file;
    const lake_table *table;
    const column *columns;
    status *outcomes; /* of looking for the data file, and then each delete file */
    bool whole, deep;
} entry;

typedef struct walk {
    checker *checker;
    work_context work_context;
    listed_sizes sizes;
    row_id_set *live_ids;
    arena arena; /* of the batch */
    LIST(entry) batch;
    LIST(entry *) to_read;
} walk;

static const stored_file *part_of(const data_file *f, size_t at) {
    return at ? &f->delete_files.items[at - 1] : &f->file;
}

static status find_size(int64_t *bytes, const walk *w, const char *path, error *err) {
    store *s = w->work_context.store;
    if (w->sizes.count && !store_traits_of(path)->cheap_stat) {
        uint64_t identity;
        bool exists;
        TRY(store_identify(&identity, &exists, s, path, err));
        const size_t at = LIST_LOWER_BOUND(&w->sizes, &identity, compare_int64);
        if (at < w->sizes.count && w->sizes.items[at].identity == (int64_t)identity) {
            *bytes = w->sizes.items[at].bytes;
            return OK;
        }
    }
    store_object object;
    TRY(store_stat(&object, s, path, err));
    *bytes = object.bytes;
    return OK;
}

static status look_for(void *context, size_t index, error *err) {
    const walk *w = context;
    entry *e = &w->batch.items[index];
    checker *c = w->checker;
    e->whole = true;
    for (size_t i = 0; i <= e->file.delete_files.count; i++) {
        const stored_file *f = part_of(&e->file, i);
        int64_t bytes = f->bytes;
        status result = f->path ? find_size(&bytes, w, f->path, err) : OK;
        if (result == OK && bytes != f->bytes)
            result =
                fail(err, CORRUPT, "%s has %" PRId64 " bytes, but the catalog records %" PRId64,
                     f->path, bytes, f->bytes);
        e->outcomes[i] = result;
        e->whole &= result == OK && f->path;
        if (result != OK && result != NOT_FOUND && result != INTERRUPTED)
            c->found(c, result == CORRUPT ? "wrong-size" : "unreadable-file", e->table->name,
                     f->path, err->message);
    }
    return stop_check(err);
}

static bool still_names(const data_file *now, const stored_file *f) {
    for (size_t i = 0; now && i <= now->delete_files.count; i++)
        if (part_of(now, i)->id == f->id)
            return true;
    return false;
}

static status report_missing(walk *w, error *err) {
    checker *c = w->checker;
    int64_list ids = {0};
    for (size_t i = 0; i < w->batch.count; i++)
        if (!w->batch.items[i].whole)
            LIST_ADD(&w->arena, &ids, w->batch.items[i].file.file.id);
    int64_list released = {0}; /* perhaps since the walk began */
    if (ids.count > 0)
        TRY(lake_list_released(&released, &w->arena, c->lake, RELEASE_CLAIMED, err));
    file_list now;
    TRY(lake_read_files(&now, &w->arena, c->lake, &ids, err));
    for (size_t i = 0; i < w->batch.count; i++) {
        const entry *e = &w->batch.items[i];
        c->result->files_seen += 1 + (int64_t)e->file.delete_files.count;
        for (size_t k = 0; k <= e->file.delete_files.count; k++) {
            const stored_file *f = part_of(&e->file, k);
            if (e->outcomes[k] == NOT_FOUND &&
                (e->file.file.end == NONE || !int64_list_has(&released, f->id)) &&
                still_names(file_list_find(&now, e->file.file.id), f))
                c->found(c, "missing-file", e->table->name, f->path,
                         arena_printf(&w->arena, "%s is missing%s", f->path,
                                      f->end == NONE ? "" : "; only older snapshots use it"));
        }
    }
    return OK;
}

/* A layout that cannot be read is the catalog check's finding. The pages are read all the same. */
static void find_columns(entry *e, table_layout *layout, lake *l) {
    error ignored;
    data_file *f = &e->file;
    if (!layout ||
        layout_columns(&e->columns, layout, layout_era_at(layout, f->file.begin), &ignored) != OK ||
        (f->mapping_id != NONE &&
         layout_mapping(&f->mapping, layout, l, f->mapping_id, &ignored) != OK))
        e->columns = NULL;
}

static status choose_to_read(walk *w, error *err) {
    lake *l = w->checker->lake;
    table_layout *layout = NULL;
    LIST(data_file *) files = {0};
    for (size_t i = 0; i < w->batch.count; i++) {
        entry *e = &w->batch.items[i];
        if (!e->deep || !e->whole)
            continue;
        if ((!layout || layout->table != e->table) &&
            lake_read_layout(&layout, &w->arena, l, e->table, err) != OK)
            layout = NULL;
        find_columns(e, layout, l);
        LIST_ADD(&w->arena, &files, &e->file);
        LIST_ADD(&w->arena, &w->to_read, e);
        w->checker->result->files_read++;
        w->checker->result->bytes_read += e->file.file.bytes;
    }
    return lake_read_stats(files.items, files.count, &w->arena, l, err);
}

static status read_one(void *context, size_t index, error *err) {
    walk *w = context;
    const entry *e = w->to_read.items[index];
    checker *c = w->checker;
    SCRATCH(a);
    store_file file = {.path = e->file.file.path, .bytes = e->file.file.bytes};
    status result = store_fetch(w->work_context.store, a, &file, 1, err);
    if (result == OK) {
        const content_check request = {c,        &w->work_context, w->live_ids, e->table->name,
                                       &e->file, e->columns,       file.local};
        result = check_content(&request, err);
    } else if (result != INTERRUPTED && result != NO_SPACE) {
        if (result != NOT_FOUND) /* it was there a moment ago, so maintenance has taken it */
            c->found(c, "unreadable-file", e->table->name, file.path, err->message);
        result = OK;
    }
    c->observer->progress(c->observer, PROGRESS_BYTES, 0, file.bytes);
    return result;
}

static status check_batch(walk *w, error *err) {
    checker *c = w->checker;
    TRY(pool_for(w->work_context.pool, w->batch.count, look_for, w, err));
    TRY(report_missing(w, err));
    const int64_t before = c->result->bytes_read;
    TRY(choose_to_read(w, err));
    c->observer->progress(c->observer, PROGRESS_BYTES, c->result->bytes_read - before, 0);
    TRY(pool_for(w->work_context.pool, w->to_read.count, read_one, w, err));
    if (w->batch.count)
        row_id_set_keep_only(w->live_ids, w->batch.items[w->batch.count - 1].table->id);
    return OK;
}

static status walk_files(walk *w, arena *a, error *err) {
    checker *c = w->checker;
    file_scan *scan;
    int64_list released;
    TRY(lake_scan_files(&scan, a, c->lake, SCAN_HISTORY_TOO, err));
    TRY(lake_list_released(&released, a, c->lake, RELEASE_CLAIMED, err));
    TRY(lake_load_tables(c->lake, err));
    /* Evenly spaced from a random start, so that runs differ and each reads its share. */
    uint8_t start;
    crypto_random(&start, 1);
    double due = start / 256.0;
    for (int64_t bytes = 0;;) {
        const scanned_file *next;
        TRY(file_scan_next(&next, scan, err));
        const lake_table *table = next ? lake_find_table(c->lake, next->data.table_id) : NULL;
        if (table && (next->data.file.end == NONE || !data_file_has_part(&next->data, &released))) {
            const bool deep = c->settings->deep && (due += c->settings->sample) >= 1;
            due -= deep;
            bytes += deep ? next->data.file.bytes : 0;
            LIST_ADD(
                &w->arena, &w->batch,
                (entry){.file = data_file_copy(&w->arena, &next->data),
                        .table = table,
                        .outcomes = NEW_ARRAY(&w->arena, status, next->data.delete_files.count + 1),
                        .deep = deep});
        }
        if (next && w->batch.count < BATCH_FILES &&
            (bytes < BATCH_BYTES || (int)w->batch.count < 4 * w->work_context.threads))
            continue;
        TRY(check_batch(w, err));
        if (!next)
            return OK;
        arena_free(&w->arena);
        *w = (walk){.checker = c,
                    .work_context = w->work_context,
                    .sizes = w->sizes,
                    .live_ids = w->live_ids};
        bytes = 0;
    }
}

status check_objects(checker *c, error *err) {
    SCRATCH(a);
    walk w = {.checker = c,
              .work_context = {.store = c->lake->store,
                               .scratch = c->lake->scratch,
                               .observer = c->observer,
                               .threads = c->settings->threads,
                               .memory_bytes = c->settings->memory_bytes},
              .live_ids = row_id_set_open(a)};
    work_context_open(&w.work_context, a);
    status result = check_paths(&w.sizes, a, c, err);
    if (result == OK && (c->settings->listing || c->settings->deep))
        result = walk_files(&w, a, err);
    arena_free(&w.arena);
    return result;
}
