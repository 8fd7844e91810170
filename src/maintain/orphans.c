/* The orphans step: finds the old files that a writer of this lake left behind and no row names.
 * Whatever might be someone else's is reported and stays. */
#include "base/clock.h"
#include "base/stop.h"
#include "base/units.h"
#include "maintain/engine.h"
#include "maintain/sweep.h"

typedef struct folder_count {
    const table_folder *folder;
    int64_t files, orphans; /* without those that dredge wrote, whose lake is not in doubt */
    int64_t due;            /* orphans that are old enough, whoever wrote them */
    bool skipped;
} folder_count;

static void note_foreign(sweep *s, const inventory_file *file) {
    if (s->foreign_files++ == 0)
        s->foreign_example = arena_strdup(s->step->arena, file->object.path);
    s->foreign_bytes += file->object.bytes;
    tally_mention(&s->tally, "left", folder_table(file->folder), file->object.path,
                  file->object.bytes);
}

static bool is_saved(const sweep *s, const inventory_file *file) {
    return guard_lets_file_go(s->step->guard, file->object.path, file->object.bytes);
}

/* DuckLake's delete_older_than is for orphans too, so a table or a schema may have its own. */
static bool is_old(const sweep *s, const inventory_file *file) {
    const lake *l = s->step->lake;
    for (size_t i = 0; file->folder && i < file->folder->tables.count; i++) {
        const lake_table *table = file->folder->tables.items[i];
        if (lake_get_option(l, table, "delete_older_than") !=
                lake_get_option(l, NULL, "delete_older_than") &&
            file->object.modified_us >
                s->now_us - table_window_of(&s->step->history, table->id).cleanup_us)
            return false;
    }
    return file->object.modified_us <= s->cutoff_us;
}

static void count_file(sweep *s, const inventory_file *file) {
    if (file->class == FILE_CATALOG || !step_covers_folder(s->step, file->folder))
        return;
    if (file->class == FILE_FOREIGN) {
        note_foreign(s, file);
        return;
    }
    if (!file->folder)
        return;
    folder_count *count = &s->folders[file->folder->index];
    const bool orphan = file->class == FILE_ORPHAN;
    count->folder = file->folder;
    if (file->author != AUTHOR_DREDGE) {
        count->files++;
        count->orphans += orphan;
    }
    if (!orphan)
        return;
    const bool old = is_old(s, file), saved = is_saved(s, file);
    s->unsaved += old && !saved;
    if (old && saved)
        count->due++;
    else
        s->step->totals.waiting++;
}

/* A second lake with the same data path and table names looks just like many orphans. */
static void judge_folders(sweep *s) {
    for (size_t i = 0; i < s->step->lake->tables.count; i++) {
        folder_count *count = &s->folders[i];
        count->skipped = !s->step->settings->force_orphans && count->due > 0 &&
                         may_be_another_lake(count->orphans, count->files);
        if (!count->skipped)
            continue;
        const lake_table *table = folder_table(count->folder);
        observer_tell(&s->step->observer->base, NOTICE_PROBLEM, table->name,
                      "%s of the %s files in %s are not in the catalog, and may belong to another "
                      "lake; if none shares that folder, run again with --force-orphans",
                      format_count(s->step->arena, count->orphans),
                      format_count(s->step->arena, count->files), table->folder);
    }
}

static bool is_old_orphan(const sweep *s, const inventory_file *file) {
    return file->class == FILE_ORPHAN && is_old(s, file) &&
           step_covers_folder(s->step, file->folder);
}

static bool is_due(const sweep *s, const inventory_file *file) {
    return is_old_orphan(s, file) && is_saved(s, file);
}

bool sweep_next(inventory_file *out, sweep *s) {
    while (inventory_next(out, s->inventory))
        if (is_due(s, out) && !s->folders[out->folder->index].skipped)
            return true;
    return false;
}

static int64_t count_due(const sweep *s, bool skipped_too) {
    int64_t due = 0;
    for (size_t i = 0; i < s->step->lake->tables.count; i++)
        due += skipped_too || !s->folders[i].skipped ? s->folders[i].due : 0;
    return due;
}

static status sweep_listing(sweep *s, error *err) {
    observer *o = &s->step->observer->base;
    const char *other_lake;
    TRY(sweep_find_other_lake(&other_lake, s->step, s->inventory, err));
    inventory_file file;
    while (inventory_next(&file, s->inventory)) {
        TRY(stop_check(err));
        count_file(s, &file);
    }
    if (s->foreign_files > 0)
        observer_tell(o, NOTICE_INFO, NULL,
                      "files in the data path that are not this lake's are left alone: %s (%s), "
                      "such as %s",
                      format_count(s->step->arena, s->foreign_files),
                      format_size(s->step->arena, s->foreign_bytes), s->foreign_example);
    step_tell_unsaved(s->step, s->unsaved);
    const int64_t due = count_due(s, true);
    if (other_lake) {
        observer_tell(o, due ? NOTICE_PROBLEM : NOTICE_INFO, NULL, "no orphan is swept, because %s",
                      other_lake);
        return OK;
    }
    judge_folders(s);
    s->doomed = count_due(s, false);
    TRY(inventory_rewind(s->inventory, err));
    while (s->doomed < due && inventory_next(&file, s->inventory))
        if (is_due(s, &file) && s->folders[file.folder->index].skipped)
            tally_mention(&s->tally, "left", folder_table(file.folder), file.object.path,
                          file.object.bytes);
    TRY(inventory_rewind(s->inventory, err));
    return s->step->engine->sweep(s, err);
}

/* Takes the failsafe's deferred backup if an orphan is old enough. The listing is then void. */
static status back_up(bool *backed_up, sweep *s, error *err) {
    *backed_up = false;
    if (!s->step->guard->deferred)
        return OK;
    for (inventory_file file; !*backed_up && inventory_next(&file, s->inventory);)
        *backed_up = is_old_orphan(s, &file);
    return *backed_up ? guard_renew(s->step->guard, err) : inventory_rewind(s->inventory, err);
}

status step_orphans(step_context *step, error *err) {
    const int64_t age_us = MAX(step->settings->orphan_us, step->settings->lock_retention_us);
    const int64_t now_us = clock_now_us();
    sweep s = {.step = step, .now_us = now_us, .cutoff_us = now_us - age_us};
    if (step->lake->delegated && !lake_storage_is_in_reach(step->lake)) {
        TRY(lake_load_tables(step->lake, err));
        return step->engine->sweep(&s, err);
    }
    if (inventory_open(&s.inventory, step->arena, step->lake, err) != OK)
        return fail_within(err, "no orphan was deleted");
    const char *example;
    const int64_t missing = inventory_missing(s.inventory, &example);
    if (missing > 0) {
        observer_tell(&step->observer->base, NOTICE_PROBLEM, NULL,
                      "no orphan was deleted, because live files are missing from the data path: "
                      "%s, such as %s; check the working folder, the mount and --data-path, or "
                      "restore them",
                      format_count(step->arena, missing), example);
        return OK;
    }
    bool backed_up;
    TRY(back_up(&backed_up, &s, err));
    if (backed_up)
        return step_orphans(step, err);
    s.tally = tally_open(step);
    s.folders = NEW_ARRAY(step->arena, folder_count, step->lake->tables.count);
    const status result = sweep_listing(&s, err);
    tally_close(&s.tally);
    return result;
}
