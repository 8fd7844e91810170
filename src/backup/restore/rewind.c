/* Takes a restored copy back to a snapshot. Files that span it must be written anew, or their later
 * rows and deletes would return as soon as snapshot ids are used again. */
#include "backup/restore/rewind.h"

#include "compact/commit/table_bounds.h"
#include "compact/work/as_of.h"
#include "lake/catalog/transaction.h"
#include "lake/history/expiry.h"
#include "lake/history/rewind.h"
#include "lake/state/released.h"
#include "lake/tables/bounds.h"

typedef struct table_bounds {
    int64_t table_id;
    stats_list changed;
} table_bounds;

status rewind_catalog(lake *l, int64_t snapshot, error *err) {
    return lake_rewind(l, snapshot, err);
}

static status replace_file(const as_of *at, arena *a, const data_file *f, error *err) {
    const bool later_rows = f->file.partial_max > at->snapshot;
    bool later_deletes = false;
    if (!later_rows)
        TRY(as_of_finds_later_deletes(&later_deletes, at, f, err));
    if (!later_rows && !later_deletes)
        return OK;
    replacement change;
    TRY(as_of_write(&change, a, at, later_rows ? TASK_REWIND : TASK_FLUSH_DELETES, f, err));
    replacement_commit commit = {.items = &(replacement *){&change}, .count = 1, .in_place = true};
    const status result = lake_commit_replacements(at->lake, a, &commit, err);
    if (result != OK && !commit.in_doubt)
        as_of_discard(at, &change);
    return result;
}

static status write_bounds(lake *l, arena *a, void *context, error *err) {
    (void)a;
    const table_bounds *bounds = context;
    return lake_write_bounds(l, bounds->table_id, &bounds->changed, err);
}

static status mend_bounds(const as_of *at, arena *a, const inlined_list *inlined, error *err) {
    table_bounds bounds = {.table_id = at->layout->table->id};
    TRY(widen_table_bounds(&bounds.changed, a, at, inlined, &(file_list){0}, err));
    return bounds.changed.count ? lake_write(at->lake, write_bounds, &bounds, err) : OK;
}

static status rewind_table(as_of at, arena *a, const lake_table *table, const inlined_list *inlined,
                           const int64_list *released, error *err) {
    TRY(lake_read_layout(&at.layout, a, at.lake, table, err));
    file_list files;
    TRY(lake_read_table_files(&files, a, at.lake, table->id, err));
    for (size_t i = 0; i < files.count; i++) {
        SCRATCH(work);
        if (!data_file_has_part(&files.items[i], released)) /* those ended by the snapshot */
            TRY(replace_file(&at, work, &files.items[i], err));
    }
    return mend_bounds(&at, a, inlined, err);
}

static status rewind_tables(const as_of *at, arena *a, error *err) {
    lake *l = at->lake;
    TRY(lake_load_tables(l, err));
    int64_list released;
    TRY(lake_list_released(&released, a, l, RELEASE_WAITING, err));
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, a, l, err));
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->dropped) /* by the snapshot, so nothing of it is later */
            continue;
        SCRATCH(work);
        const status result = rewind_table(*at, work, table, &inlined, &released, err);
        if (result != OK)
            return fail_within(err, "cannot take %s back", table->name);
    }
    return lake_remove_ownerless_rows(l, err);
}

status rewind_files(lake *l, const rewind_settings *settings, observer *o, error *err) {
    SCRATCH(a);
    work_context w = {.store = l->store,
                      .scratch = l->scratch,
                      .observer = o,
                      .threads = settings->threads,
                      .memory_bytes = settings->memory_bytes};
    work_context_open(&w, a);
    return rewind_tables(&(as_of){.work_context = &w, .lake = l, .snapshot = settings->snapshot}, a,
                         err);
}
