/* The cleanup step: deletes the queued files whose window has passed. It trusts no entry, since
 * other programs fill the queue too. A file goes before its entry, so a crash loses track of none.
 */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/spool.h"
#include "base/stop.h"
#include "base/units.h"
#include "lake/files/queue.h"
#include "lake/files/references.h"
#include "maintain/listed_files.h"
#include "maintain/sweep.h"

#include <string.h>

enum {
    LIVE_SAMPLES = 8
};

/* Entries that are dequeued without deleting their files, for one reason. */
typedef struct spared {
    int64_t count;
    const char *example;
} spared;

typedef struct cleanup {
    step_context *step;
    tally tally;
    locator *locator;
    int64_t cutoff_us;
    spool *entries;    /* each is a queue_entry, then its two paths */
    place_set waiting; /* the files of entries that are still inside the window */
    place_set in_use;
    listed_files due; /* in a bucket, the files of the other entries */

    int64_t live_files, live_files_found; /* inside the data path */
    text_list live_samples;
    spared used, outside;
    int64_t already_gone, unsaved;
    bool has_swept;         /* entries that are due */
    const char *other_lake; /* a sign that those may be another lake's files */
} cleanup;

static status note_entry(cleanup *c, arena *a, const queue_entry *entry, error *err) {
    if (entry->queued_us > c->cutoff_us) {
        const lake_place place = locator_identify(c->locator, a, entry->path);
        place_set_add(&c->waiting, c->step->arena, &place);
    } else if (!store_traits_of(entry->path)->cheap_stat) {
        const lake_place place = locator_identify(c->locator, a, entry->path);
        listed_files_want(&c->due, &place);
    }
    c->has_swept |= entry->queued_us <= c->cutoff_us && swept_file_name(a, entry->path);
    buffer record = {.arena = a};
    buffer_append(&record, entry, sizeof *entry);
    buffer_append(&record, entry->path, strlen(entry->path) + 1);
    buffer_append(&record, entry->stored, strlen(entry->stored) + 1);
    TRY(spool_add(c->entries, record.data, record.bytes, err));
    return stop_check(err);
}

static bool next_entry(queue_entry *out, arena *a, cleanup *c) {
    size_t bytes;
    const queue_entry *record = spool_next(c->entries, &bytes);
    if (!record)
        return false;
    *out = *record;
    const char *paths = (const char *)(record + 1);
    out->path = arena_strdup(a, paths);
    out->stored = arena_strdup(a, paths + strlen(paths) + 1);
    return true;
}

/* Sees the whole queue before anything goes, so that a young duplicate protects its file. */
static status read_entries(cleanup *c, sql_rows *queue, error *err) {
    arena a = {0};
    queue_entry entry;
    status result = OK;
    while (result == OK && lake_next_queued(&entry, &a, c->step->lake, queue)) {
        result = note_entry(c, &a, &entry, err);
        arena_free(&a);
    }
    TRY(result);
    place_set_seal(&c->waiting);
    return spool_rewind(c->entries, err);
}

static void note_reference(void *context, const lake_reference *reference) {
    cleanup *c = context;
    const lake_place *place = &reference->place;
    place_set_add(&c->in_use, c->step->arena, place);
    if (reference->kind == REFERENCE_LIVE && place->inside &&
        reference->file_id < c->step->lake->first_rehearsed_id) {
        c->live_files++;
        c->live_files_found += place->identified && place->exists;
        if (c->live_samples.count < LIVE_SAMPLES)
            LIST_ADD(c->step->arena, &c->live_samples, arena_strdup(c->step->arena, place->path));
    }
}

static status read_references(cleanup *c, error *err) {
    TRY(lake_visit_references(c->step->lake, c->locator, false, note_reference, c, err));
    place_set_seal(&c->in_use);
    return OK;
}

/* Only a request shows that an object exists, so a few live files stand for them all. */
static status look_into_bucket(cleanup *c, error *err) {
    if (c->due.files.count == 0)
        return OK;
    store *s = c->step->lake->store;
    status found = NOT_FOUND;
    for (size_t i = 0; i < c->live_samples.count && found == NOT_FOUND; i++)
        found = store_stat(&(store_object){0}, s, c->live_samples.items[i], err);
    if (found != OK && found != NOT_FOUND)
        return found;
    c->live_files_found = found == OK;
    return listed_files_read(&c->due, s, err);
}

typedef struct doomed_file {
    queue_entry entry;
    const lake_table *table;
    listed_file *seen; /* NULL on disk, where the removal tells the size */
} doomed_file;

typedef struct batch {
    arena arena;
    size_t entries_read;
    LIST(doomed_file) doomed;
    LIST(queue_entry) settled; /* to be dequeued */
} batch;

static void spare(cleanup *c, batch *b, spared *reason, const queue_entry *entry,
                  const lake_table *table) {
    if (reason->count++ == 0)
        reason->example = arena_strdup(c->step->arena, entry->path);
    tally_mention(&c->tally, "dequeued", table, entry->path, 0);
    LIST_ADD(&b->arena, &b->settled, *entry);
}

static bool is_under_lock(const cleanup *c, const queue_entry *entry, const listed_file *seen) {
    const int64_t retention_us = c->step->settings->lock_retention_us;
    if (retention_us == 0)
        return false;
    if (lake_projected_bytes(c->step->lake, entry->file_id) != NONE)
        return true; /* a real run would just have written it */
    store_object file = {.modified_us = seen ? seen->modified_us : 0};
    error ignored; /* the removal meets it again */
    if (!seen && store_stat(&file, c->step->lake->store, entry->path, &ignored) != OK)
        return false;
    return file.modified_us > clock_now_us() - retention_us;
}

static bool is_gone(const cleanup *c, const lake_place *place, const listed_file *seen) {
    if (seen)
        return seen->bytes == NONE;
    error ignored;      /* the removal meets it again */
    if (!place->inside) /* no listing has told */
        return store_stat(&(store_object){0}, c->step->lake->store, place->path, &ignored) ==
               NOT_FOUND;
    return place->identified && !place->exists;
}

static const char *objection_if_swept(cleanup *c, arena *a, const char *path) {
    const char *name = swept_file_name(a, path);
    if (!name)
        return NULL;
    const lake_place before = locator_identify(c->locator, a, name);
    return sweep_objection(a, place_set_has(&c->in_use, &before), c->other_lake);
}

static void judge_due(cleanup *c, batch *b, const doomed_file *file, const lake_place *place) {
    const char *objection = objection_if_swept(c, &b->arena, place->path);
    const bool saved = guard_lets_file_go(c->step->guard, place->path, NONE);
    if ((saved && !objection) || is_gone(c, place, file->seen))
        LIST_ADD(&b->arena, &b->doomed, *file);
    else if (objection)
        tally_refusal(&c->tally, file->table, place->path, objection);
    else
        c->unsaved++;
}

static void judge(cleanup *c, batch *b, const queue_entry *entry) {
    const table_folder *folder = locator_owner(c->locator, entry->path);
    if (!step_covers_folder(c->step, folder))
        return;
    const lake_table *table = folder_table(folder);
    const lake_place place = locator_identify(c->locator, &b->arena, entry->path);
    listed_file *seen = listed_files_find(&c->due, place.identity);
    if (place.doubt && entry->queued_us <= c->cutoff_us)
        tally_refusal(&c->tally, table, entry->path, place.doubt);
    else if (!place.doubt && place_set_has(&c->in_use, &place))
        spare(c, b, &c->used, entry, table);
    else if (!place.doubt &&
             (place.floats || !(place.inside || lake_wrote_file(c->step->lake, entry->path))))
        spare(c, b, &c->outside, entry, table);
    else if (entry->queued_us > c->cutoff_us || place_set_has(&c->waiting, &place) ||
             is_under_lock(c, entry, seen))
        c->step->totals.waiting++;
    else
        judge_due(c, b, &(doomed_file){*entry, table, seen}, &place);
}

static void settle(cleanup *c, batch *b, const doomed_file *file, const store_removal *removal) {
    if (removal->outcome != OK && removal->outcome != NOT_FOUND) {
        tally_refusal(&c->tally, file->table, removal->path, removal->message);
        return;
    }
    LIST_ADD(&b->arena, &b->settled, file->entry);
    const int64_t projected_bytes = lake_projected_bytes(c->step->lake, file->entry.file_id);
    int64_t bytes = removal->bytes;
    if (file->seen) {
        bytes = file->seen->bytes;
        file->seen->bytes = NONE; /* for a second entry of the same file */
    }
    if (removal->outcome != OK || bytes == NONE)
        bytes = projected_bytes;
    c->already_gone += bytes == NONE;
    if (bytes == NONE)
        tally_mention(&c->tally, "dequeued", file->table, removal->path, 0);
    else
        tally_deletion(&c->tally, file->table, removal->path, bytes);
}

static status clean_batch(cleanup *c, batch *b, error *err) {
    lake *l = c->step->lake;
    TRY(stop_check(err));
    queue_entry entry;
    for (; b->entries_read < c->tally.batch_files && next_entry(&entry, &b->arena, c);
         b->entries_read++)
        judge(c, b, &entry);

    TRY(guard_check(c->step->guard, err));
    store_removal *removals = NEW_ARRAY(&b->arena, store_removal, b->doomed.count);
    for (size_t i = 0; i < b->doomed.count; i++)
        removals[i] = (store_removal){.path = b->doomed.items[i].entry.path,
                                      .measured = b->doomed.items[i].seen != NULL};
    error removal_error;
    const status removed =
        guard_remove(c->step->guard, &b->arena, removals, b->doomed.count, &removal_error);
    for (size_t i = 0; i < b->doomed.count; i++)
        if (removed == OK || removals[i].outcome != FAILED)
            settle(c, b, &b->doomed.items[i], &removals[i]);
    TRY(lake_dequeue(l, b->settled.items, b->settled.count, err));
    if (removed != OK)
        *err = removal_error;
    return removed;
}

/* How many of the unread entries are due. Touches no file. */
static int64_t count_rest(cleanup *c) {
    int64_t due = 0;
    arena a = {0};
    for (queue_entry entry; next_entry(&entry, &a, c); arena_free(&a)) {
        if (!step_covers_folder(c->step, locator_owner(c->locator, entry.path)))
            continue;
        if (entry.queued_us > c->cutoff_us)
            c->step->totals.waiting++;
        else
            due++;
    }
    return due;
}

static status clean_entries(cleanup *c, error *err) {
    observer *o = &c->step->observer->base;
    o->progress(o, PROGRESS_FILES, spool_count(c->entries), 0);
    for (;;) {
        if (step_is_out_of_time(c->step)) {
            step_tell_left(c->step, "queued files to delete", count_rest(c));
            return OK;
        }
        batch b = {0};
        const status result = clean_batch(c, &b, err);
        arena_free(&b.arena);
        o->progress(o, PROGRESS_FILES, 0, (int64_t)b.entries_read);
        if (result != OK || b.entries_read < c->tally.batch_files)
            return result;
    }
}

static void tell_spared(const cleanup *c, const spared *entries, const char *reason) {
    if (entries->count > 0)
        observer_tell(&c->step->observer->base, NOTICE_INFO, NULL,
                      "queued files that %s are taken off the queue and kept: %s, such as %s",
                      reason, format_count(c->step->arena, entries->count), entries->example);
}

/* A short window lets files be queued and fall due after the failsafe's backup. */
static status back_up_latecomers(step_context *step, int64_t cutoff_us, error *err) {
    if (!guard_is_older_than(step->guard, cutoff_us))
        return OK;
    arena query = {0}, row = {0};
    sql_rows *queue;
    const status result = lake_read_queue(&queue, &query, step->lake, err);
    bool found = false;
    queue_entry entry;
    while (result == OK && !found && lake_next_queued(&entry, &row, step->lake, queue)) {
        found = entry.queued_us <= cutoff_us && guard_is_older_than(step->guard, entry.queued_us) &&
                !guard_lets_file_go(step->guard, entry.path, NONE);
        arena_free(&row);
    }
    arena_free(&query);
    return found ? guard_renew(step->guard, err) : result;
}

status step_cleanup(step_context *step, error *err) {
    lake *l = step->lake;
    cleanup c = {.step = step, .cutoff_us = clock_now_us() - step->settings->cleanup_us};
    TRY(back_up_latecomers(step, c.cutoff_us, err));
    sql_rows *queue;
    TRY(lake_read_queue(&queue, step->arena, l, err));
    if (rows_count(queue) == 0)
        return OK;
    TRY(lake_load_tables(l, err));
    TRY(locator_open(&c.locator, step->arena, l, err));
    c.entries = spool_open(step->arena);
    c.due.arena = step->arena;
    TRY(read_entries(&c, queue, err));
    if (c.has_swept) {
        inventory *listing;
        TRY(inventory_open(&listing, step->arena, l, err));
        TRY(sweep_find_other_lake(&c.other_lake, step, listing, err));
    }
    TRY(read_references(&c, err));
    TRY(look_into_bucket(&c, err));
    if (c.live_files > 0 && c.live_files_found == 0) {
        observer_tell(
            &step->observer->base, NOTICE_PROBLEM, NULL,
            "none of the lake's live files is in %s, so the queue is left as it is; check "
            "the working folder, the mount and --data-path",
            l->data_path);
        return OK;
    }
    c.tally = tally_open(step);
    const status result = clean_entries(&c, err);
    tally_close(&c.tally);
    step->totals.waiting += c.unsaved;
    step_tell_unsaved(step, c.unsaved);
    tell_spared(&c, &c.used, "are still in use");
    tell_spared(&c, &c.outside, "may lie outside the data path");
    if (c.already_gone > 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "queued files that were already gone are taken off the queue: %s",
                      format_count(step->arena, c.already_gone));
    return result;
}
