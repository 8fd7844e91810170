/* An entry is queued before its file is renamed, and dequeued after the file has its name again.
 * So a crash leaves at most an entry without a file, which cleanup and the next sweep both drop. */
#include "maintain/sweep.h"

#include "base/file.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/data_path.h"
#include "maintain/engine.h"

enum {
    PUT_BACK_FILES = 1000 /* in one batch */
};

status sweep_find_other_lake(const char **sign, const step_context *step, inventory *listing,
                             error *err) {
    *sign = NULL;
    other_lake other;
    TRY(inventory_find_other_lake(&other, listing, err));
    if (other.marker)
        *sign = arena_printf(
            step->arena, "another lake%s%s uses this data path; if it is gone, delete %s",
            other.catalog ? " at " : "", other.catalog ? other.catalog : "", other.marker);
    else if (other.file && !step->settings->force_orphans)
        *sign = arena_printf(step->arena,
                             "dredge wrote %s for another lake; if that lake is gone, delete its "
                             "files, or run again with --force-orphans",
                             other.file);
    return OK;
}

bool sweep_renames(const step_context *step) {
    return !step->settings->failsafe && step->settings->cleanup_us > 0;
}

/* A file that has the swept name already has only lost its entry, as when a catalog is restored. */
static status rename_files(lake *l, arena *a, store_removal *files, size_t count, error *err) {
    text_list queued = {0}, targets = {0};
    LIST(store_removal) renamed = {0};
    for (size_t i = 0; i < count; i++) {
        const char *path = files[i].path;
        if (!text_ends_with(path, SWEPT_SUFFIX)) {
            path = arena_printf(a, "%s" SWEPT_SUFFIX, path);
            LIST_ADD(a, &renamed, files[i]);
            LIST_ADD(a, &targets, path);
        }
        LIST_ADD(a, &queued, path);
    }
    TRY(lake_queue_swept(l, &queued, err));
    const status result =
        store_rename(l->store, a, renamed.items, targets.items, renamed.count, err);
    for (size_t i = 0, next = 0; i < count; i++) {
        if (next < renamed.count && renamed.items[next].path == files[i].path)
            files[i] = renamed.items[next++];
        else
            files[i].outcome = OK;
    }
    return result;
}

static status sweep_files(tally *t, arena *a, store_removal *files, const lake_table *const *tables,
                          size_t count, error *err) {
    step_context *step = t->step;
    const bool renames = sweep_renames(step);
    TRY(guard_check(step->guard, err));
    for (size_t i = 0; i < count; i++)
        files[i].outcome = FAILED;
    const status result = renames ? rename_files(step->lake, a, files, count, err)
                                  : guard_remove(step->guard, a, files, count, err);
    for (size_t i = 0; i < count; i++) {
        const store_removal *file = &files[i];
        if (file->outcome == OK && renames) {
            tally_swept(t, tables[i], file->path, file->bytes);
        } else if (file->outcome == OK) {
            tally_deletion(t, tables[i], file->path, file->bytes);
        } else if (file->outcome != NOT_FOUND && result == OK) {
            tally_refusal(t, tables[i], file->path, file->message);
        }
    }
    return result;
}

status native_sweep(sweep *s, error *err) {
    observer *o = &s->step->observer->base;
    o->progress(o, PROGRESS_FILES, s->doomed, 0);
    for (bool more = s->doomed > 0; more && !step_is_out_of_time(s->step);) {
        SCRATCH(a);
        LIST(store_removal) files = {0};
        LIST(const lake_table *) tables = {0};
        inventory_file file;
        while (files.count < s->tally.batch_files && (more = sweep_next(&file, s))) {
            LIST_ADD(a, &files,
                     (store_removal){.path = arena_strdup(a, file.object.path),
                                     .bytes = file.object.bytes,
                                     .measured = true});
            LIST_ADD(a, &tables, folder_table(file.folder));
        }
        TRY(stop_check(err));
        TRY(sweep_files(&s->tally, a, files.items, tables.items, files.count, err));
        s->doomed -= (int64_t)files.count;
        o->progress(o, PROGRESS_FILES, 0, (int64_t)files.count);
    }
    step_tell_left(s->step, "orphans to delete", s->doomed);
    return OK;
}

const char *sweep_objection(arena *a, bool now_in_use, const char *other_lake) {
    static const char advice[] = "`dredge queue LAKE --put-back` restores the swept files";
    if (now_in_use)
        return arena_printf(a, "the catalog has come to name it since it was swept; %s", advice);
    return other_lake ? arena_printf(a, "%s. If not, %s", other_lake, advice) : NULL;
}

typedef struct return_batch {
    arena arena;
    size_t entries_read;
    LIST(store_removal) swept, spare; /* to be renamed, and those whose original is there too */
    text_list names;
    LIST(queue_entry) swept_entries, spare_entries, settled;
} return_batch;

static status look_for(store_file *file, lake *l, const char *path, error *err) {
    store_object found = {0};
    const status looked = store_stat(&found, l->store, path, err);
    *file = (store_file){.path = looked == OK ? path : NULL, .bytes = found.bytes};
    return looked == NOT_FOUND ? OK : looked;
}

static status require_same_content(lake *l, arena *a, store_file pair[2], error *err) {
    const char *hashes[2];
    int64_t bytes;
    TRY(store_fetch(l->store, a, pair, 2, err));
    for (size_t i = 0; i < 2; i++)
        TRY(file_sha256(&hashes[i], &bytes, a, pair[i].local, err));
    return text_equal(hashes[0], hashes[1])
               ? OK
               : fail(err, CONFLICT, "another file has taken its name; move one of them away");
}

static status plan_return(return_batch *b, lake *l, locator *loc, const queue_entry *entry,
                          error *err) {
    arena *a = &b->arena;
    if (!locator_place(loc, a, entry->path).inside)
        return fail(err, DENIED, "it is not known to lie in the data path");
    const char *name = swept_file_name(a, entry->path);
    store_file pair[2];
    TRY(look_for(&pair[0], l, entry->path, err));
    TRY(look_for(&pair[1], l, name, err));
    const store_removal file = {.path = entry->path, .bytes = pair[0].bytes};
    if (pair[0].path && pair[1].path) { /* as a bucket's rename leaves them halfway */
        arena fetched = {0};
        const status compared = require_same_content(l, &fetched, pair, err);
        arena_free(&fetched);
        TRY(compared);
        LIST_ADD(a, &b->spare, file);
        LIST_ADD(a, &b->spare_entries, *entry);
    } else if (pair[0].path) {
        LIST_ADD(a, &b->swept, file);
        LIST_ADD(a, &b->names, name);
        LIST_ADD(a, &b->swept_entries, *entry);
    } else if (pair[1].path) {
        LIST_ADD(a, &b->settled, *entry);
    } else {
        return fail(err, NOT_FOUND, "it is missing; check the mount and --data-path");
    }
    return OK;
}

static void tell_stuck(observer *o, const char *path, const char *reason) {
    observer_tell(o, NOTICE_PROBLEM, NULL, "%s is not put back: %s", path, reason);
}

static void settle(return_batch *b, observer *o, const store_removal *files,
                   const queue_entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (files[i].outcome == OK)
            LIST_ADD(&b->arena, &b->settled, entries[i]);
        else
            tell_stuck(o, files[i].path, files[i].message ? files[i].message : "it has vanished");
    }
}

static status return_files(return_batch *b, lake *l, locator *loc, sql_rows *queue, observer *o,
                           error *err) {
    arena *a = &b->arena;
    queue_entry entry;
    for (; b->entries_read < PUT_BACK_FILES && lake_next_queued(&entry, a, l, queue);
         b->entries_read++) {
        TRY(stop_check(err));
        if (swept_file_name(a, entry.path) && plan_return(b, l, loc, &entry, err) != OK)
            tell_stuck(o, entry.path, err->message);
    }
    TRY(store_rename(l->store, a, b->swept.items, b->names.items, b->swept.count, err));
    TRY(store_remove(l->store, a, b->spare.items, b->spare.count, err));
    settle(b, o, b->swept.items, b->swept_entries.items, b->swept.count);
    settle(b, o, b->spare.items, b->spare_entries.items, b->spare.count);
    return lake_dequeue(l, b->settled.items, b->settled.count, err);
}

static status put_back(int64_t *files, arena *a, lake *l, observer *o, error *err) {
    locator *loc;
    sql_rows *queue;
    TRY(lake_require_anchor(l, NULL, err));
    TRY(locator_open(&loc, a, l, err));
    TRY(lake_read_queue(&queue, a, l, err));
    for (;;) {
        return_batch b = {0};
        const status result = return_files(&b, l, loc, queue, o, err);
        *files += (int64_t)b.settled.count;
        arena_free(&b.arena);
        if (result != OK || b.entries_read < PUT_BACK_FILES)
            return result;
    }
}

status sweep_put_back(int64_t *files, lake *l, observer *o, error *err) {
    *files = 0;
    if (l->managed)
        return OK; /* nothing is renamed there */
    SCRATCH(a);
    return put_back(files, a, l, o, err);
}
