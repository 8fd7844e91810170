/* The cleanup step: reads the whole queue, and gives each entry its verdict for the engine. */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/references.h"
#include "maintain/engine.h"
#include "maintain/release.h"
#include "maintain/sweep.h"

#include <string.h>

enum {
    LIVE_SAMPLES = 8
};

/* Of storage that is out of reach, only the spelling is known. */
static lake_place place_of(const cleanup *c, arena *a, const char *path) {
    if (c->locator)
        return locator_identify(c->locator, a, path);
    return (lake_place){.path = path, .inside = spelled_inside(c->step->lake, path)};
}

status cleanup_open(cleanup *out, step_context *step, int64_t now_us, error *err) {
    *out = (cleanup){
        .step = step, .now_us = now_us, .files = spool_open(step->arena), .due.arena = step->arena};
    TRY(lake_load_tables(step->lake, err));
    if (!lake_storage_is_in_reach(step->lake))
        return OK;
    return locator_open(&out->locator, step->arena, step->lake, err);
}

status cleanup_add(cleanup *c, arena *a, const waiting_file *file, error *err) {
    const queue_entry *entry = &file->entry;
    if (!file->due) {
        const lake_place place = place_of(c, a, entry->path);
        place_set_add(&c->young, c->step->arena, &place);
    } else if (!store_traits_of(entry->path)->cheap_stat) {
        const lake_place place = place_of(c, a, entry->path);
        listed_files_want(&c->due, &place);
    }
    buffer record = {.arena = a};
    buffer_append(&record, file, sizeof *file);
    buffer_append(&record, entry->path, strlen(entry->path) + 1);
    buffer_append(&record, entry->stored, strlen(entry->stored) + 1);
    TRY(spool_add(c->files, record.data, record.bytes, err));
    return stop_check(err);
}

bool cleanup_next(waiting_file *out, arena *a, cleanup *c) {
    size_t bytes;
    const waiting_file *record = spool_next(c->files, &bytes);
    if (!record)
        return false;
    *out = *record;
    const char *paths = (const char *)(record + 1);
    out->entry.path = arena_strdup(a, paths);
    out->entry.stored = arena_strdup(a, paths + strlen(paths) + 1);
    return true;
}

static void note_reference(void *context, const lake_reference *reference) {
    cleanup *c = context;
    const lake_place *place = &reference->place;
    if (reference->kind == REFERENCE_LIVE || !int64_list_has(&c->released_ids, reference->file_id))
        place_set_add(&c->in_use, c->step->arena, place);
    if (reference->kind == REFERENCE_LIVE && place->inside &&
        reference->file_id < c->step->lake->first_rehearsed_id) {
        c->live_files++;
        c->live_files_found += place->identified && place->exists;
        if (c->live_samples.count < LIVE_SAMPLES)
            LIST_ADD(c->step->arena, &c->live_samples, arena_strdup(c->step->arena, place->path));
    }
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

status cleanup_survey(cleanup *c, error *err) {
    lake *l = c->step->lake;
    place_set_seal(&c->young);
    TRY(lake_visit_references(l, c->locator, false, note_reference, c, err));
    place_set_seal(&c->in_use);
    TRY(look_into_bucket(c, err));
    if (c->live_files > 0 && c->live_files_found == 0)
        return fail(err, NOT_FOUND,
                    "none of the lake's live files is in %s, so the queue is left as it is; check "
                    "the working folder, the mount and --data-path",
                    l->data_path);
    return spool_rewind(c->files, err);
}

static bool is_under_lock(const cleanup *c, const waiting_file *file) {
    const int64_t retention_us = c->step->settings->lock_retention_us;
    lake *l = c->step->lake;
    if (retention_us == 0)
        return false;
    if (lake_projected_bytes(l, file->entry.file_id) != NONE)
        return true; /* a real run would just have written it */
    /* Where it cannot be looked at, it was written before it was queued. */
    store_object found = {.modified_us =
                              file->seen ? file->seen->modified_us : file->entry.queued_us};
    error ignored; /* the removal meets it again */
    if (c->locator && !file->seen && store_stat(&found, l->store, file->entry.path, &ignored) != OK)
        return false;
    return found.modified_us > clock_now_us() - retention_us;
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
    const lake_place before = place_of(c, a, name);
    return sweep_objection(a, place_set_has(&c->in_use, &before), c->other_lake);
}

static verdict verdict_on(waiting_file *file, arena *a, cleanup *c) {
    const char *path = file->entry.path;
    if (!file->chosen)
        return VERDICT_NOT_CHOSEN;
    const lake_place place = place_of(c, a, path);
    file->seen = listed_files_find(&c->due, place.identity);
    file->objection = place.doubt;
    if (place.doubt)
        return file->due ? VERDICT_REFUSED : VERDICT_WAIT;
    if (place_set_has(&c->in_use, &place))
        return VERDICT_IN_USE;
    if (place.floats || !(place.inside || lake_wrote_file(c->step->lake, path)))
        return VERDICT_OUTSIDE;
    if (!file->due || place_set_has(&c->young, &place) || is_under_lock(c, file))
        return VERDICT_WAIT;
    file->objection = objection_if_swept(c, a, path);
    if ((!file->objection && guard_lets_file_go(c->step->guard, path, NONE)) ||
        is_gone(c, &place, file->seen))
        return VERDICT_DELETE;
    return file->objection ? VERDICT_REFUSED : VERDICT_UNSAVED;
}

void cleanup_judge(waiting_file *file, arena *a, cleanup *c) {
    file->verdict = verdict_on(file, a, c);
}

status cleanup_back_up(bool *backed_up, cleanup *c, error *err) {
    *backed_up = false;
    if (!c->step->guard->deferred)
        return OK;
    SCRATCH(a);
    for (waiting_file file; !*backed_up && cleanup_next(&file, a, c); arena_free(a))
        *backed_up = verdict_on(&file, a, c) == VERDICT_UNSAVED;
    return *backed_up ? guard_renew(c->step->guard, err) : spool_rewind(c->files, err);
}

/* What must come before the verdicts, as it loads the lake's tables again. A short window lets
 * files be queued and fall due after the failsafe's backup, which is then renewed. And if swept
 * orphans are due, a listing shows whether they may be another lake's. */
static status look_ahead(const char **other_lake, step_context *step, int64_t cutoff_us,
                         error *err) {
    SCRATCH(a);
    SCRATCH(row);
    lake *l = step->lake;
    bool any_swept;
    TRY(lake_queue_has_swept(&any_swept, l, err));
    if (!any_swept && !guard_is_older_than(step->guard, cutoff_us))
        return OK;
    sql_rows *queue;
    TRY(lake_read_queue(&queue, a, l, err));
    bool late = false, swept = false;
    for (queue_entry entry; lake_next_queued(&entry, row, l, queue); arena_free(row)) {
        if (entry.queued_us > cutoff_us)
            continue;
        late |= guard_is_older_than(step->guard, entry.queued_us) &&
                !guard_lets_file_go(step->guard, entry.path, NONE);
        swept |= swept_file_name(row, entry.path) != NULL;
    }
    if (late)
        TRY(guard_renew(step->guard, err));
    if (!swept || !lake_storage_is_in_reach(l))
        return OK;
    inventory *listing;
    TRY(inventory_open(&listing, a, l, err));
    return sweep_find_other_lake(other_lake, step, listing, err);
}

static const table_folder *folder_of(const cleanup *c, arena *a, const char *path) {
    if (c->locator)
        return locator_owner(c->locator, path);
    const lake_table *table = spelled_owner(c->step->lake, path);
    table_folder *folder = table ? NEW(a, table_folder) : NULL;
    if (folder)
        LIST_ADD(a, &folder->tables, table);
    return folder;
}

/* The longest of the tables in the folder. A file without one may be of any table that has gone. */
static int64_t window_of(const history_rules *rules, const table_folder *folder) {
    int64_t window_us = folder ? 0 : rules->cleanup_us;
    for (size_t i = 0; folder && i < folder->tables.count; i++)
        window_us = MAX(window_us, table_window_of(rules, folder->tables.items[i]->id).cleanup_us);
    for (size_t i = 0; !folder && i < rules->windows.count; i++)
        if (rules->windows.items[i].cleanup_us != KEEP_FOREVER)
            window_us = MAX(window_us, rules->windows.items[i].cleanup_us);
    return window_us;
}

static status clean_queue(step_context *step, error *err) {
    lake *l = step->lake;
    const int64_t now_us = clock_now_us();
    int64_t shortest_us = step->history.cleanup_us;
    for (size_t i = 0; i < step->history.windows.count; i++)
        shortest_us = MIN(shortest_us, step->history.windows.items[i].cleanup_us);
    const char *other_lake = NULL;
    TRY(look_ahead(&other_lake, step, now_us - shortest_us, err));
    sql_rows *queue;
    TRY(lake_read_queue(&queue, step->arena, l, err));
    if (rows_count(queue) == 0)
        return OK;
    cleanup c;
    TRY(cleanup_open(&c, step, now_us, err));
    c.other_lake = other_lake;
    SCRATCH(row);
    for (queue_entry entry; lake_next_queued(&entry, row, l, queue); arena_free(row)) {
        const table_folder *folder = folder_of(&c, row, entry.path);
        const waiting_file file = {.entry = entry,
                                   .table = folder_table(folder),
                                   .chosen = step_covers_folder(step, folder),
                                   .due = entry.queued_us <=
                                          now_us - window_of(&step->history, folder)};
        TRY(cleanup_add(&c, row, &file, err));
    }
    TRY(cleanup_survey(&c, err));
    bool backed_up;
    TRY(cleanup_back_up(&backed_up, &c, err));
    return backed_up ? clean_queue(step, err) : step->engine->clean_up(&c, err);
}

status step_cleanup(step_context *step, error *err) {
    TRY(clean_queue(step, err));
    return delete_released_files(step, err);
}
