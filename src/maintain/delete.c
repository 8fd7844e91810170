/* Deletes the files that cleanup has condemned, one by one. A file goes before its entry, so a
 * crash loses track of none. */
#include "base/stop.h"
#include "base/units.h"
#include "lake/state/released.h"
#include "maintain/engine.h"

/* Entries that are dequeued without deleting their files, for one reason. */
typedef struct spared {
    int64_t count;
    const char *example;
} spared;

typedef struct deleter {
    step_context *step;
    cleanup *cleanup;
    tally tally;
    spared used, outside;
    int64_t already_gone, unsaved;
} deleter;

typedef struct batch {
    arena *arena;
    size_t files_read;
    LIST(waiting_file) doomed;
    LIST(queue_entry) settled; /* to be dequeued, or noted as deleted */
} batch;

static void spare(deleter *d, batch *b, spared *reason, const waiting_file *file) {
    if (d->cleanup->known_pins) { /* a released file waits until the other rows let it go */
        d->step->totals.waiting++;
        return;
    }
    if (reason->count++ == 0)
        reason->example = arena_strdup(d->step->arena, file->entry.path);
    tally_mention(&d->tally, "dequeued", file->table, file->entry.path, 0);
    LIST_ADD(b->arena, &b->settled, file->entry);
}

static void follow_verdict(deleter *d, batch *b, const waiting_file *file) {
    switch (file->verdict) {
    case VERDICT_DELETE:
        LIST_ADD(b->arena, &b->doomed, *file);
        break;
    case VERDICT_IN_USE:
    case VERDICT_OUTSIDE:
        spare(d, b, file->verdict == VERDICT_IN_USE ? &d->used : &d->outside, file);
        break;
    case VERDICT_REFUSED:
        tally_refusal(&d->tally, file->table, file->entry.path, file->objection);
        break;
    case VERDICT_UNSAVED:
    case VERDICT_WAIT:
        d->unsaved += file->verdict == VERDICT_UNSAVED;
        d->step->totals.waiting++;
        break;
    case VERDICT_NOT_CHOSEN:
        break;
    }
}

static void settle(deleter *d, batch *b, const waiting_file *file, const store_removal *removal) {
    if (removal->outcome != OK && removal->outcome != NOT_FOUND) {
        tally_refusal(&d->tally, file->table, removal->path, removal->message);
        return;
    }
    LIST_ADD(b->arena, &b->settled, file->entry);
    const int64_t projected_bytes = lake_projected_bytes(d->step->lake, file->entry.file_id);
    int64_t bytes = removal->bytes;
    if (file->seen) {
        bytes = file->seen->bytes;
        file->seen->bytes = NONE; /* for a second entry of the same file */
    }
    if (removal->outcome != OK || bytes == NONE)
        bytes = projected_bytes;
    d->already_gone += bytes == NONE;
    if (bytes == NONE)
        tally_mention(&d->tally, "dequeued", file->table, removal->path, 0);
    else
        tally_deletion(&d->tally, file->table, removal->path, bytes);
}

/* A pin that has come since the verdicts leaves the released files to the next run. */
static status claim_released(deleter *d, batch *b, error *err) {
    const cleanup *c = d->cleanup;
    int64_list ids = {0};
    for (size_t i = 0; i < b->doomed.count; i++)
        LIST_ADD(b->arena, &ids, b->doomed.items[i].entry.file_id);
    bool granted;
    TRY(lake_claim_released(&granted, d->step->lake, &ids, c->known_pins, c->last_end, err));
    if (!granted) {
        d->step->totals.waiting += (int64_t)b->doomed.count;
        b->doomed.count = 0;
    }
    return OK;
}

static status record_settled(const deleter *d, batch *b, error *err) {
    if (!d->cleanup->known_pins)
        return lake_dequeue(d->step->lake, b->settled.items, b->settled.count, err);
    int64_list ids = {0};
    for (size_t i = 0; i < b->settled.count; i++)
        LIST_ADD(b->arena, &ids, b->settled.items[i].file_id);
    return lake_confirm_deleted(d->step->lake, &ids, err);
}

static status delete_batch(deleter *d, batch *b, error *err) {
    TRY(stop_check(err));
    for (waiting_file file;
         b->files_read < d->tally.batch_files && cleanup_next(&file, b->arena, d->cleanup);
         b->files_read++) {
        cleanup_judge(&file, b->arena, d->cleanup);
        follow_verdict(d, b, &file);
    }
    TRY(guard_check(d->step->guard, err));
    if (d->cleanup->known_pins)
        TRY(claim_released(d, b, err));
    store_removal *removals = NEW_ARRAY(b->arena, store_removal, b->doomed.count);
    for (size_t i = 0; i < b->doomed.count; i++)
        removals[i] = (store_removal){.path = b->doomed.items[i].entry.path,
                                      .measured = b->doomed.items[i].seen != NULL};
    error removal_error;
    const status removed =
        guard_remove(d->step->guard, b->arena, removals, b->doomed.count, &removal_error);
    for (size_t i = 0; i < b->doomed.count; i++)
        if (removed == OK || removals[i].outcome != FAILED)
            settle(d, b, &b->doomed.items[i], &removals[i]);
    TRY(record_settled(d, b, err));
    if (removed != OK)
        *err = removal_error;
    return removed;
}

/* How many of the unread files are due. Touches none. */
static int64_t count_rest(deleter *d) {
    int64_t due = 0;
    SCRATCH(a);
    for (waiting_file file; cleanup_next(&file, a, d->cleanup); arena_free(a)) {
        due += file.chosen && file.due;
        d->step->totals.waiting += file.chosen && !file.due;
    }
    return due;
}

static status delete_batches(deleter *d, error *err) {
    observer *o = &d->step->observer->base;
    o->progress(o, PROGRESS_FILES, spool_count(d->cleanup->files), 0);
    while (!step_is_out_of_time(d->step)) {
        SCRATCH(a);
        batch b = {.arena = a};
        const status result = delete_batch(d, &b, err);
        o->progress(o, PROGRESS_FILES, 0, (int64_t)b.files_read);
        if (result != OK || b.files_read < d->tally.batch_files)
            return result;
    }
    step_tell_left(d->step, "queued files to delete", count_rest(d));
    return OK;
}

static void tell_spared(const deleter *d, const spared *entries, const char *reason) {
    if (entries->count > 0)
        observer_tell(&d->step->observer->base, NOTICE_INFO, NULL,
                      "queued files that %s are taken off the queue and kept: %s, such as %s",
                      reason, format_count(d->step->arena, entries->count), entries->example);
}

status native_clean_up(cleanup *queue, error *err) {
    step_context *step = queue->step;
    deleter d = {.step = step, .cleanup = queue, .tally = tally_open(step)};
    const status result = delete_batches(&d, err);
    tally_close(&d.tally);
    step_tell_unsaved(step, d.unsaved);
    tell_spared(&d, &d.used, "are still in use");
    tell_spared(&d, &d.outside, "may lie outside the data path");
    if (d.already_gone > 0)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "queued files that were already gone are taken off the queue: %s",
                      format_count(step->arena, d.already_gone));
    return result;
}
