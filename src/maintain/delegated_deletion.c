/* The delegated engine's cleanup and sweep. Each call deletes all that it finds or nothing, so its
 * dry run comes first, and one file that must stay is enough to skip the step. */
#include "maintain/delegated.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/files/queue.h"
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

/* A table that was replaced shares its folder with its successor, which comes later. */
static const lake_table *owner_of(const lake *l, const char *path) {
    const lake_table *owner = NULL;
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->folder && text_starts_with(path, table->folder) &&
            (!owner || strlen(table->folder) >= strlen(owner->folder)))
            owner = table;
    }
    return owner;
}

/* Why the file must stay, or NULL. */
static const char *objection_to(const step_context *step, deletion_call call, const char *path) {
    const lake *l = step->lake;
    const lake_table *table = owner_of(l, path);
    const bool inside =
        text_starts_with(path, l->data_path) && !strstr(path + strlen(l->data_path), "../");
    if (!inside && !(call == CALL_CLEANUP && lake_wrote_file(l, path)))
        return "is outside the data path; the native engine leaves such files";
    if (step->settings->policy.tables.count &&
        !(table && policy_covers(&step->settings->policy, table)))
        return "is in no table that --table chooses; run this step without --table";
    if (call == CALL_CLEANUP)
        return NULL;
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
        orphans[owner_of(l, paths->items[i]) - l->tables.items]++;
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

/* For the orphans that are about to be swept, and for those that were and are due. */
static status check_swept(step_context *step, deletion_call call, const text_list *paths,
                          error *err) {
    lake *l = step->lake;
    text_list names = {0};
    for (size_t i = 0; i < paths->count && call == CALL_CLEANUP; i++) {
        const char *name = swept_file_name(step->arena, paths->items[i]);
        if (name)
            LIST_ADD(step->arena, &names, name);
    }
    if ((call == CALL_CLEANUP && names.count == 0) || !lake_storage_is_in_reach(l))
        return OK;
    inventory *listing;
    const char *objection, *used = NULL;
    TRY(inventory_open(&listing, step->arena, l, err));
    TRY(sweep_find_other_lake(&objection, step, listing, err));
    if (call == CALL_CLEANUP) {
        TRY(delegated_find_used(&used, step->arena, l, &names, err));
        objection = sweep_objection(step->arena, used != NULL, objection);
    }
    return objection ? fail(err, UNSUPPORTED, "nothing was deleted, because %s%s%s",
                            used ? used : "", used ? " must stay: " : "", objection)
                     : OK;
}

static status check_files(step_context *step, deletion_call call, const text_list *paths,
                          error *err) {
    TRY(check_swept(step, call, paths, err));
    const char *path;
    TRY(delegated_find_used(&path, step->arena, step->lake, paths, err));
    const char *objection =
        path ? "the lake still uses; the native engine leaves such files" : NULL;
    for (size_t i = 0; i < paths->count && !objection; i++) {
        path = paths->items[i];
        objection = objection_to(step, call, path);
    }
    if (objection)
        return fail(err, UNSUPPORTED,
                    "nothing was deleted, because the extension would also delete %s, which %s",
                    path, objection);
    return call == CALL_ORPHANS && !step->settings->force_orphans ? check_crowding(step, paths, err)
                                                                  : OK;
}

static int64_t size_of(const lake *l, const char *path) {
    store_object object;
    error ignored; /* the size only goes into the report */
    const bool reachable = !l->managed && store_traits_of(path)->cheap_stat;
    return reachable && store_stat(&object, l->store, path, &ignored) == OK ? object.bytes : 0;
}

/* One of the files that the failsafe's backup lacks and that is not gone already, or NULL. */
static const char *find_unsaved(const step_context *step, const text_list *paths) {
    const lake *l = step->lake;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        error ignored;
        if (!guard_lets_file_go(step->guard, path, NONE) &&
            store_stat(&(store_object){0}, l->store, path, &ignored) != NOT_FOUND)
            return path;
    }
    return NULL;
}

static status check_backup(step_context *step, const text_list *paths, error *err) {
    if (!find_unsaved(step, paths))
        return OK;
    TRY(guard_renew(step->guard, err));
    const char *path = find_unsaved(step, paths);
    if (path)
        return fail(err, UNSUPPORTED,
                    "nothing was deleted, because the extension would also delete %s, which the "
                    "failsafe's backup does not hold; the native engine leaves such files",
                    path);
    return OK;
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

static status rename_batch(tally *t, arena *a, const char *const *paths, size_t count, error *err) {
    lake *l = t->step->lake;
    LIST(store_removal) files = {0};
    LIST(const lake_table *) tables = {0};
    for (size_t i = 0; i < count; i++) {
        store_object found;
        TRY(stop_check(err));
        TRY(store_stat(&found, l->store, paths[i], err));
        LIST_ADD(a, &files,
                 (store_removal){.path = paths[i], .bytes = found.bytes, .measured = true});
        LIST_ADD(a, &tables, owner_of(l, paths[i]));
    }
    return sweep_files(t, a, files.items, tables.items, count, err);
}

/* The extension can only delete, so dredge renames what it has listed. */
static status rename_orphans(step_context *step, const text_list *paths, error *err) {
    tally t = tally_open(step);
    status result = OK;
    for (size_t at = 0; result == OK && at < paths->count; at += t.batch_files) {
        SCRATCH(a);
        result = rename_batch(&t, a, paths->items + at, MIN(paths->count - at, t.batch_files), err);
    }
    tally_close(&t);
    return result;
}

static status delete_files(step_context *step, deletion_call call, int64_t cutoff_us,
                           const text_list *paths, error *err) {
    lake *l = step->lake;
    if (call == CALL_ORPHANS && sweep_renames(step) && lake_storage_is_in_reach(l))
        return rename_orphans(step, paths, err);
    int64_t *sizes = NEW_ARRAY(step->arena, int64_t, paths->count);
    for (size_t i = 0; i < paths->count; i++)
        sizes[i] = size_of(l, paths->items[i]);
    TRY(check_backup(step, paths, err));
    TRY(check_copies(step, paths, err));
    TRY(stop_check(err));
    TRY(guard_check(step->guard, err));
    text_list deleted;
    if (l->mode != LAKE_REHEARSE)
        TRY(delegated_delete(&deleted, step->arena, l, call, cutoff_us, false, err));
    tally t = tally_open(step);
    for (size_t i = 0; i < paths->count; i++)
        tally_count(&t, "deleted", owner_of(l, paths->items[i]), paths->items[i], sizes[i]);
    tally_close(&t);
    return OK;
}

static status list_files(text_list *paths, step_context *step, deletion_call call,
                         int64_t cutoff_us, error *err) {
    lake *l = step->lake;
    if (call == CALL_CLEANUP || l->mode != LAKE_REHEARSE)
        return delegated_delete(paths, step->arena, l, call, cutoff_us, true, err);
    if (!l->managed)
        return delegated_project_orphans(paths, step->arena, l, cutoff_us, err);
    /* Only MotherDuck can list its storage, and it may refuse to for a read-only lake. */
    if (delegated_delete(paths, step->arena, l, call, cutoff_us, true, err) != OK)
        observer_tell(&step->observer->base, NOTICE_INFO, NULL,
                      "this dry run cannot list the orphans: %s", err->message);
    return OK;
}

status delegated_step_delete(step_context *step, deletion_call call, error *err) {
    lake *l = step->lake;
    const maintain_settings *s = step->settings;
    const int64_t cutoff_us =
        clock_now_us() - (call == CALL_CLEANUP ? s->cleanup_us : s->orphan_us);
    if (call == CALL_ORPHANS)
        TRY(check_data_path(l, err));
    TRY(delegated_reach_storage(l, err));
    TRY(lake_load_tables(l, err));
    text_list paths;
    TRY(list_files(&paths, step, call, cutoff_us, err));
    lake_totals totals;
    TRY(lake_count(&totals, l, err));
    if (call == CALL_CLEANUP)
        step->totals.waiting = MAX(totals.queued_files - (int64_t)paths.count, 0);
    if (!paths.count)
        return OK;
    TRY(check_files(step, call, &paths, err));
    if (!step_is_out_of_time(step))
        return delete_files(step, call, cutoff_us, &paths, err);
    step_tell_left(step, "files to delete", (int64_t)paths.count);
    return OK;
}
