/* Releases the files that ended before their table's horizon, and deletes them once they are due.
 * The extension knows nothing of this, so dredge does it in either engine. */
#include "maintain/release.h"

#include "base/clock.h"
#include "base/stop.h"
#include "lake/files/files.h"
#include "lake/state/released.h"
#include "maintain/engine.h"

static bool is_kept(const horizons *h, const ended_file *file) {
    return horizons_keep(h, file->table_id, file->begin, file->end);
}

/* The file's table, if this run may touch the file. One that was made during the run has no rules
 * yet. */
static const lake_table *chosen_table(const step_context *step, const ended_file *file) {
    const lake_table *table = lake_find_table(step->lake, file->table_id);
    const bool chosen = table && file->path && table->id <= step->last_table_id &&
                        policy_covers(&step->settings->policy, table);
    return chosen ? table : NULL;
}

typedef struct releaser {
    step_context *step;
    const horizons *horizons;
    locator *locator;
    int64_list with_inlined_deletes; /* data files */
    tally tally;
} releaser;

static bool is_releasable(const releaser *r, arena *a, const ended_file *file) {
    if (is_kept(r->horizons, file) ||
        !snapshot_set_sees(&r->horizons->kept, file->begin, file->end)) /* expiry's to queue */
        return false;
    /* DuckLake's flush reads a delete file to add the inlined deletes, even of an ended file. */
    if (file->id != file->data_file_id &&
        int64_list_has(&r->with_inlined_deletes, file->data_file_id))
        return false;
    const lake_place place = locator_place(r->locator, a, file->path);
    return !place.floats && (place.inside || lake_wrote_file(r->step->lake, file->path));
}

static bool is_wanted_again(const releaser *r, const ended_file *file) {
    if (file->state == NOT_RELEASED || file->state == RELEASE_DELETED ||
        !is_kept(r->horizons, file))
        return false;
    error ignored; /* then it may be gone, as its state says */
    return file->state == RELEASE_WAITING ||
           store_stat(&(store_object){0}, r->step->lake->store, file->path, &ignored) == OK;
}

static status release_batch(bool *more, releaser *r, sql_rows *rows, error *err) {
    SCRATCH(a);
    lake *l = r->step->lake;
    LIST(ended_file) released = {0};
    int64_list wanted = {0};
    ended_file file;
    for (int i = 0; i < RELEASE_BATCH_FILES && (*more = lake_next_ended_file(&file, a, l, rows));
         i++) {
        if (!chosen_table(r->step, &file))
            continue;
        if (file.state == NOT_RELEASED && is_releasable(r, a, &file))
            LIST_ADD(a, &released, file);
        else if (is_wanted_again(r, &file))
            LIST_ADD(a, &wanted, file.id);
    }
    TRY(lake_take_back_files(l, &wanted, err));
    if (released.count > 0)
        TRY(guard_check(r->step->guard, err));
    TRY(lake_release_files(l, released.items, released.count, err));
    for (size_t i = 0; i < released.count; i++)
        tally_count(&r->tally, "released", lake_find_table(l, released.items[i].table_id),
                    released.items[i].path, released.items[i].bytes);
    return stop_check(err);
}

status release_files(step_context *step, const horizons *h, error *err) {
    lake *l = step->lake;
    bool any;
    TRY(lake_has_released(&any, l, err));
    if (!any && h->shorter.count == 0)
        return OK;
    if (!lake_storage_is_in_reach(l)) {
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "every table keeps its files for the longest window, as dredge cannot reach "
                      "the storage to delete them earlier");
        return OK;
    }
    releaser r = {.step = step, .horizons = h};
    sql_rows *rows;
    TRY(lake_forget_released(l, err));
    TRY(lake_read_ended_files(&rows, step->arena, l, err));
    TRY(lake_list_files_with_inlined_deletes(&r.with_inlined_deletes, step->arena, l, err));
    TRY(lake_load_tables(l, err));
    TRY(locator_open(&r.locator, step->arena, l, err));
    r.tally = tally_open(step);
    status result = OK;
    for (bool more = true; result == OK && more;)
        result = release_batch(&more, &r, rows, err);
    tally_close(&r.tally);
    return result;
}

status delete_released_files(step_context *step, error *err) {
    lake *l = step->lake;
    bool any;
    TRY(lake_has_released(&any, l, err));
    if (!any || !lake_storage_is_in_reach(l))
        return OK;
    /* Decided anew, for the pins and the longer windows that have come since the release. */
    horizons h;
    sql_rows *rows;
    cleanup c;
    TRY(lake_read_horizons(&h, step->arena, l, &step->history, err));
    TRY(lake_read_ended_files(&rows, step->arena, l, err));
    TRY(cleanup_open(&c, step, clock_now_us(), err));
    c.known_pins = &h.pins;
    SCRATCH(row);
    for (ended_file file; lake_next_ended_file(&file, row, l, rows); arena_free(row)) {
        const lake_table *table = chosen_table(step, &file);
        const bool leaves = file.state != NOT_RELEASED && table && !is_kept(&h, &file);
        if (leaves || file.state == RELEASE_DELETED)
            LIST_ADD(step->arena, &c.released_ids, file.id);
        if (!leaves || file.state == RELEASE_DELETED)
            continue;
        c.last_end = MAX(c.last_end, file.end);
        const int64_t window_us = table_window_of(&step->history, table->id).cleanup_us;
        const waiting_file waiting = {.entry = {.file_id = file.id,
                                                .path = file.path,
                                                .stored = file.path,
                                                .queued_us = file.released_us},
                                      .table = table,
                                      .chosen = true,
                                      .due = file.released_us <= c.now_us - window_us};
        TRY(cleanup_add(&c, row, &waiting, err));
    }
    if (spool_count(c.files) == 0)
        return OK;
    TRY(cleanup_survey(&c, err));
    bool backed_up;
    TRY(cleanup_back_up(&backed_up, &c, err));
    return backed_up ? delete_released_files(step, err) : native_clean_up(&c, err);
}
