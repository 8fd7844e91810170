/* The delegated engine's cleanup and sweep. Each call takes a cutoff and deletes all that it finds,
 * so its dry run comes first, and one file that must stay is enough to skip the step. */
#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/catalog/delegated.h"
#include "maintain/engine.h"
#include "maintain/sweep.h"

#include <string.h>

enum {
    MOST_UNQUESTIONED_ORPHANS = 10
};

/* The sweep lists the data path as a pattern, and compares the paths that it finds as text. */
static status check_data_path(const lake *l, error *err) {
    const char *scheme_end = strstr(l->data_path, "://");
    const char *path = scheme_end ? scheme_end + strlen("://") : l->data_path;
    if (!strstr(path, "//") && !strpbrk(path, "*?["))
        return OK;
    return fail(err, UNSUPPORTED,
                "the data path %s holds // or a wildcard, so the extension could take live files "
                "for orphans; sweep with the native engine",
                l->data_path);
}

static status refuse(const char *path, const char *objection, error *err) {
    return fail(err, UNSUPPORTED,
                "nothing was deleted, because the extension would also delete %s, which %s", path,
                objection);
}

static const char *const OBJECTIONS[] = {
    [VERDICT_NOT_CHOSEN] = "is in no table that --table chooses; run this step without --table",
    [VERDICT_IN_USE] = "the lake still uses; the native engine leaves such files",
    [VERDICT_OUTSIDE] = "is outside the data path; the native engine leaves such files",
    [VERDICT_UNSAVED] = "the failsafe's backup does not hold; the native engine leaves such files",
};

/* Why what the extension takes for an orphan must stay, or NULL. */
static const char *objection_to(const step_context *step, const char *path) {
    const lake_table *table = spelled_owner(step->lake, path);
    if (!spelled_inside(step->lake, path))
        return OBJECTIONS[VERDICT_OUTSIDE];
    if (step->settings->policy.tables.count &&
        !(table && policy_covers(&step->settings->policy, table)))
        return OBJECTIONS[VERDICT_NOT_CHOSEN];
    if (!text_starts_with(path_name(path), "ducklake-"))
        return "was not written by DuckLake; move it out of the data path";
    if (!table && !step->settings->force_orphans)
        return "is in no table's folder; if no other lake shares the data path, run again with "
               "--force-orphans";
    return NULL;
}

/* A second lake with the same data path and table names looks just like many orphans. */
static status check_crowding(step_context *step, const text_list *paths, error *err) {
    lake *l = step->lake;
    int64_t *orphans = NEW_ARRAY(step->arena, int64_t, l->tables.count);
    for (size_t i = 0; i < paths->count; i++)
        orphans[spelled_owner(l, paths->items[i]) - l->tables.items]++;
    for (size_t i = 0; i < l->tables.count; i++) {
        int64_t known = INT64_MAX;
        if (orphans[i] > MOST_UNQUESTIONED_ORPHANS)
            TRY(delegated_count_files(&known, l, &l->tables.items[i], err));
        if (orphans[i] > known)
            return fail(err, UNSUPPORTED,
                        "nothing was deleted, because %s files in %s are not in the catalog, and "
                        "may belong to another lake; if none shares that folder, run again with "
                        "--force-orphans",
                        format_count(step->arena, orphans[i]), l->tables.items[i].folder);
    }
    return OK;
}

static status check_orphans(step_context *step, const text_list *paths, error *err) {
    lake *l = step->lake;
    const char *used;
    TRY(delegated_find_used(&used, step->arena, l, paths, err));
    if (used)
        return refuse(used, OBJECTIONS[VERDICT_IN_USE], err);
    for (size_t i = 0; i < paths->count; i++) {
        const char *objection = objection_to(step, paths->items[i]);
        if (objection)
            return refuse(paths->items[i], objection, err);
    }
    return step->settings->force_orphans ? OK : check_crowding(step, paths, err);
}

static int64_t size_of(const lake *l, const char *path) {
    store_object object;
    error ignored; /* the size only goes into the report */
    const bool reachable = !l->managed && store_traits_of(path)->cheap_stat;
    return reachable && store_stat(&object, l->store, path, &ignored) == OK ? object.bytes : 0;
}

static status check_copies(step_context *step, const text_list *paths, error *err) {
    const char **objections;
    TRY(guard_verify(&objections, step->guard, step->arena, paths, err));
    for (size_t i = 0; i < paths->count; i++)
        if (objections[i])
            return fail(err, CORRUPT,
                        "nothing was deleted, because the extension would also delete %s, and %s",
                        paths->items[i], objections[i]);
    return OK;
}

static status delete_files(step_context *step, deletion_call call, int64_t cutoff_us,
                           const text_list *paths, error *err) {
    lake *l = step->lake;
    if (step_is_out_of_time(step)) {
        step_tell_left(step, "files to delete", (int64_t)paths->count);
        return OK;
    }
    int64_t *sizes = NEW_ARRAY(step->arena, int64_t, paths->count);
    for (size_t i = 0; i < paths->count; i++)
        sizes[i] = size_of(l, paths->items[i]);
    TRY(check_copies(step, paths, err));
    TRY(stop_check(err));
    TRY(guard_check(step->guard, err));
    text_list deleted;
    if (l->mode != LAKE_REHEARSE)
        TRY(delegated_delete(&deleted, step->arena, l, call, cutoff_us, false, err));
    tally t = tally_open(step);
    for (size_t i = 0; i < paths->count; i++)
        tally_count(&t, "deleted", spelled_owner(l, paths->items[i]), paths->items[i], sizes[i]);
    tally_close(&t);
    return OK;
}

/* Lowers `cutoff_us` to the first entry that must wait, and finds the last that may go. */
static status find_cutoff(int64_t *cutoff_us, int64_t *last_doomed_us, hash_set *doomed,
                          cleanup *queue, error *err) {
    SCRATCH(a);
    for (waiting_file file; cleanup_next(&file, a, queue); arena_free(a)) {
        cleanup_judge(&file, a, queue);
        const char *path = file.entry.path;
        if (file.verdict == VERDICT_DELETE) {
            *last_doomed_us = MAX(*last_doomed_us, file.entry.queued_us);
            hash_set_add(doomed, hash_text(path_name(path)));
        } else if (!file.due || file.verdict == VERDICT_WAIT || !file.chosen) {
            *cutoff_us = MIN(*cutoff_us, file.entry.queued_us);
        } else if (file.verdict == VERDICT_REFUSED) {
            return refuse(path, arena_printf(a, "must stay: %s", file.objection), err);
        } else {
            return refuse(path, OBJECTIONS[file.verdict], err);
        }
    }
    return spool_rewind(queue->files, err);
}

status delegated_clean_up(cleanup *queue, error *err) {
    step_context *step = queue->step;
    lake *l = step->lake;
    TRY(delegated_prepare(l, err));
    int64_t cutoff_us = queue->now_us, last_doomed_us = INT64_MIN;
    hash_set doomed = {.arena = step->arena};
    TRY(find_cutoff(&cutoff_us, &last_doomed_us, &doomed, queue, err));
    /* No cutoff parts the files that go from those that wait, so dredge deletes them if it can. */
    if (last_doomed_us >= cutoff_us && queue->locator)
        return native_clean_up(queue, err);
    text_list paths = {0};
    if (doomed.count > 0) {
        TRY(delegated_reach_storage(l, err));
        TRY(delegated_delete(&paths, step->arena, l, CALL_CLEANUP, cutoff_us, true, err));
    }
    for (size_t i = 0; i < paths.count; i++)
        if (!hash_set_has(&doomed, hash_text(path_name(paths.items[i]))))
            return refuse(paths.items[i], "dredge has not judged; run it again", err);
    step->totals.waiting += MAX(spool_count(queue->files) - (int64_t)paths.count, 0);
    return paths.count ? delete_files(step, CALL_CLEANUP, cutoff_us, &paths, err) : OK;
}

static status list_orphans(text_list *paths, step_context *step, int64_t cutoff_us, error *err) {
    lake *l = step->lake;
    if (l->mode == LAKE_REHEARSE && !l->managed)
        return delegated_project_orphans(paths, step->arena, l, cutoff_us, err);
    const status listed =
        delegated_delete(paths, step->arena, l, CALL_ORPHANS, cutoff_us, true, err);
    if (listed == OK || l->mode != LAKE_REHEARSE)
        return listed;
    /* Only MotherDuck can list its storage, and it may refuse to for a read-only lake. */
    observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                  "this dry run cannot list the orphans: %s", err->message);
    return OK;
}

static status are_doomed(bool *all, const text_list *paths, sweep *orphans, error *err) {
    SCRATCH(a);
    hash_set doomed = {.arena = a};
    for (inventory_file file; sweep_next(&file, orphans);)
        hash_set_add(&doomed, hash_text(file.object.path));
    for (size_t i = 0; i < paths->count; i++)
        *all &= hash_set_has(&doomed, hash_text(bucket_path_normalize(a, paths->items[i])));
    return inventory_rewind(orphans->inventory, err);
}

/* The extension can only delete, and only all that it lists. For the rest, dredge steps in. */
status delegated_sweep(sweep *orphans, error *err) {
    step_context *step = orphans->step;
    lake *l = step->lake;
    if (orphans->inventory && sweep_renames(step))
        return native_sweep(orphans, err);
    TRY(delegated_prepare(l, err));
    TRY(check_data_path(l, err));
    TRY(delegated_reach_storage(l, err));
    text_list paths;
    TRY(list_orphans(&paths, step, orphans->cutoff_us, err));
    if (!paths.count)
        return OK;
    TRY(check_orphans(step, &paths, err));
    bool agreed = true;
    if (orphans->inventory)
        TRY(are_doomed(&agreed, &paths, orphans, err));
    return agreed ? delete_files(step, CALL_ORPHANS, orphans->cutoff_us, &paths, err)
                  : native_sweep(orphans, err);
}
