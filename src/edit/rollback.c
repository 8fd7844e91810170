/* Works out how a table differs from its past, writes the files that undo it, and commits them.
 * Returning rows are always copied: a stock cleanup would delete a file that two catalog rows
 * share.
 */
#include "edit/rollback.h"

#include "backup/repository/open.h"
#include "base/clock.h"
#include "base/text.h"
#include "edit/rollback_backup.h"
#include "edit/undo.h"
#include "lake/files/data_path.h"
#include "lake/history/rewind.h"
#include "lake/history/rollback.h"
#include "lake/history/snapshots.h"
#include "lake/state/released.h"

#include <inttypes.h>
#include <string.h>

typedef struct session {
    arena *arena;
    /* The source at the snapshot, and the lake at its head. The first may read from a backup. */
    as_of then, now;
    const lineage *table;
    const column *columns; /* at the snapshot */
    difference difference;
    rollback_commit commit;
    replacement_commit replacements;
} session;

/* As in DuckLake's AT (TIMESTAMP => ...), the latest time decides, and not the highest id. */
static status snapshot_at(int64_t *snapshot, arena *a, lake *l, int64_t time_us, error *err) {
    timeline all;
    TRY(lake_read_timeline(&all, a, l, err));
    int64_t latest_us = UNKNOWN_TIME + 1;
    bool next_expired = false;
    const int64_t *times = all.times_us.items;
    *snapshot = NONE;
    for (size_t i = 0; i < all.ids.count; i++) {
        for (int64_t id = all.ids.items[i].first; id <= all.ids.items[i].last; id++, times++) {
            if (*times < latest_us || *times > time_us)
                continue;
            *snapshot = id;
            latest_us = *times;
            next_expired = id == all.ids.items[i].last && i + 1 < all.ids.count;
        }
    }
    if (*snapshot == NONE)
        return fail(err, NOT_FOUND, "%s has no snapshot as old as %s", l->label,
                    time_format_iso(a, time_us));
    if (next_expired && latest_us != time_us)
        return fail(err, NOT_FOUND,
                    "the snapshot that was current at %s may have expired; give --snapshot %" PRId64
                    " for the last one before, of %s",
                    time_format_iso(a, time_us), *snapshot, time_format_iso(a, latest_us));
    return OK;
}

static status read_layout(as_of *at, arena *a, int64_t table_id, error *err) {
    const lake_table *table = lake_find_table(at->lake, table_id);
    if (!table || !table->folder)
        return fail(err, FAILED, "it was changed or expired meanwhile; run the command again");
    return lake_read_layout(&at->layout, a, at->lake, table, err);
}

/* Every row of the snapshot returns and every row of the current table leaves, but for twins. */
static status compare_whole(difference *d, const session *s, error *err) {
    TRY(difference_add_table(d, &s->then, ONLY_THEN, err));
    rollback_cancel_shared_files(d);
    return difference_cancel_equal_rows(d, s->then.work_context, s->columns, err);
}

/* Whether another table that has the name holds the same rows, as after an earlier rollback. */
static status is_copy(bool *same, const session *s, error *err) {
    SCRATCH(work);
    difference both = {.arena = work};
    TRY(difference_add_table(&both, &s->now, ONLY_NOW, err));
    if (both.leaving != s->difference.returning)
        return OK;
    TRY(compare_whole(&both, s, err));
    *same = !both.returning && !both.leaving;
    return OK;
}

static status refuse_inexact(const session *s, error *err) {
    const differing_part *parts = s->difference.parts.items;
    for (size_t i = 0; i < s->difference.parts.count; i++)
        if (parts[i].returning && !parts[i].data.file.path)
            return fail(err, UNSUPPORTED,
                        "it must be copied, and Parquet cannot hold all values of its inlined rows "
                        "exactly; get it with `dredge restore --snapshot %" PRId64 "`",
                        s->table->snapshot);
    return OK;
}

static status plan_copy(rollback_method *method, session *s, error *err) {
    TRY(difference_add_table(&s->difference, &s->then, ONLY_THEN, err));
    bool same = false;
    if (s->table->same_columns && !s->table->renamed_to)
        TRY(is_copy(&same, s, err));
    *method = same ? ROLLBACK_NOTHING : ROLLBACK_RECREATE;
    return same ? OK : refuse_inexact(s, err);
}

static int64_t spec_at(const as_of *at) {
    for (size_t i = 0; i < at->layout->specs.count; i++) {
        const partition_spec *spec = &at->layout->specs.items[i];
        if (spec->begin <= at->snapshot && (spec->end == NONE || spec->end > at->snapshot))
            return spec->id;
    }
    return NONE;
}

/* A backup's inlined rows return in files, which a later partitioning into buckets would hide. */
static bool can_stay(const session *s) {
    const lineage *t = s->table;
    return t->current_id == t->source_id && t->same_columns &&
           (!t->backup || spec_at(&s->then) == spec_at(&s->now));
}

static status find_difference(session *s, error *err) {
    difference *d = &s->difference;
    if (s->table->backup) {
        TRY(difference_add_table(d, &s->now, ONLY_NOW, err));
        TRY(compare_whole(d, s, err));
        return refuse_inexact(s, err);
    }
    TRY(difference_add_table(d, &s->then, THEN_AND_NOW, err));
    return difference_cancel_equal_rows(d, s->then.work_context, s->columns, err);
}

static status plan(rollback_method *method, session *s, error *err) {
    const lineage *t = s->table;
    const difference *d = &s->difference;
    TRY(read_layout(&s->then, s->arena, t->source_id, err));
    if (t->same_columns)
        TRY(read_layout(&s->now, s->arena, t->current_id, err));
    table_layout *layout = s->then.layout;
    TRY(layout_columns(&s->columns, layout, layout_era_at(layout, t->snapshot), err));
    if (!can_stay(s))
        return plan_copy(method, s, err);
    TRY(find_difference(s, err));
    *method = d->returning || d->leaving || t->renamed_to ? ROLLBACK_IN_PLACE : ROLLBACK_NOTHING;
    return OK;
}

/* The copies are written to the lake, whose data path may be another than the backup's. */
static status choose_folder(session *s, bool recreate, error *err) {
    const lake *l = s->now.lake;
    lake *past = s->then.lake;
    lake_table *table = NEW(s->arena, lake_table);
    *table = *(recreate ? s->then : s->now).layout->table;
    s->then.layout->table = table;
    if (!recreate || text_equal(past->data_path, l->data_path))
        return OK;
    bool follows;
    TRY(lake_table_follows_data_path(&follows, past, table->id, err));
    if (!follows)
        return fail(err, UNSUPPORTED,
                    "its folder %s is not this lake's; get it with `dredge restore --snapshot "
                    "%" PRId64 "`",
                    table->folder, s->table->snapshot);
    table->folder =
        arena_printf(s->arena, "%s%s", l->data_path, table->folder + strlen(past->data_path));
    return OK;
}

/* The table that stays, as the lake has it. */
static const as_of *in_lake(const session *s) {
    return s->table->backup ? &s->now : &s->then;
}

static status apply(session *s, bool recreate, error *err) {
    rollback_commit *c = &s->commit;
    c->recreate = recreate;
    c->table = *s->then.layout->table;
    c->inserts = s->difference.returning > 0;
    c->deletes = s->difference.leaving > 0;
    if (recreate)
        TRY(lake_confirm_data_path(s->now.lake, err));
    undo u = {.arena = s->arena, .at = &s->then, .difference = &s->difference, .table = &c->table};
    if (!recreate) /* the inlined rows of a backup are not in the catalog, and return in files */
        undo_list_inlined(&u, c, !s->table->backup);
    s->replacements.message = arena_printf(s->arena, "dredge rollback: %s to snapshot %" PRId64,
                                           s->table->full_name, s->table->snapshot);
    status result = undo_write_copies(&u, recreate || s->table->backup, err);
    if (!recreate)
        u.at = in_lake(s);
    if (result == OK)
        result = undo_find_bounds(&u, c, err);
    if (result == OK)
        result = undo_commit(s->now.lake, &u, &c, 1, &s->replacements, err);
    if (result != OK && s->replacements.in_doubt)
        return fail_within(err, "the commit may have been made; the same command will tell");
    if (result != OK)
        undo_discard(&u);
    return result;
}

static status run(rollback_result *out, session *s, error *err) {
    TRY(plan(&out->method, s, err));
    if (out->method == ROLLBACK_NOTHING) /* unless an expiry took rows from under the comparison */
        return lake_require_snapshot(s->then.lake, s->table->snapshot, err);
    if (s->table->backup) {
        TRY(rollback_refuse_shared_ids(&s->difference, &s->then, s->now.lake, err));
        TRY(choose_folder(s, out->method == ROLLBACK_RECREATE, err));
    } else {
        TRY(undo_refuse_erased_copy(s->now.lake, s->table, err));
    }
    out->rows_returned = s->difference.returning;
    out->rows_removed = s->difference.leaving;
    if (s->now.lake->mode == LAKE_READ)
        return OK;
    TRY(apply(s, out->method == ROLLBACK_RECREATE, err));
    out->commit = s->replacements.snapshot;
    return OK;
}

/* Sets `gone`, with the reason in `err`, if only a backup can supply the table. `snapshot` is then
 * NONE if the lake cannot tell which one a time means. */
static status trace_in_lake(bool *gone, int64_t *snapshot, lineage *table, arena *a, lake *l,
                            const rollback_settings *asked, error *err) {
    *snapshot = asked->snapshot;
    int64_t found = asked->snapshot;
    const status held = found == NONE ? snapshot_at(&found, a, l, asked->time_us, err)
                                      : lake_require_snapshot(l, found, err);
    *gone = held == NOT_FOUND;
    if (*gone && asked->snapshot != NONE)
        return fail(err, NOT_FOUND, "snapshot %" PRId64 " of %s has expired", found, l->label);
    TRY(held);
    *snapshot = found;
    TRY(lake_trace_table(table, a, l, asked->table, found, err));
    int64_list released;
    TRY(lake_list_released_tables(&released, a, l, found, err));
    *gone = int64_list_has(&released, table->source_id);
    if (*gone)
        return fail(err, NOT_FOUND,
                    "snapshot %" PRId64 " is older than the history of %s, and its files were "
                    "released",
                    found, table->full_name);
    return OK;
}

static status trace(rollback_result *out, arena *a, lake *l, const rollback_settings *asked,
                    observer *o, error *err) {
    bool gone;
    int64_t snapshot;
    const status traced = trace_in_lake(&gone, &snapshot, &out->table, a, l, asked, err);
    if (!gone)
        return traced;
    if (!asked->backups->repo)
        return fail(err, NOT_FOUND, "%s; to take it from the backups, give --repo PATH",
                    arena_strdup(a, err->message));
    repository *r;
    TRY(repository_open_named(&r, a, asked->backups, false, err));
    return rollback_trace_in_backups(out, a, l, r, asked, snapshot, o, err);
}

status rollback_table(rollback_result *out, arena *a, lake *l, const rollback_settings *asked,
                      observer *o, error *err) {
    *out = (rollback_result){.commit = NONE};
    if (l->delegated)
        return fail(err, UNSUPPORTED,
                    "dredge cannot write the catalog of %s itself; there, use CREATE OR REPLACE "
                    "TABLE t AS FROM t AT (VERSION => N)",
                    l->label);
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    if (asked->snapshot > head.snapshot)
        return fail(err, NOT_FOUND, "%s has no snapshot %" PRId64 " yet; its newest is %" PRId64,
                    l->label, asked->snapshot, head.snapshot);
    TRY(lake_load_tables(l, err));
    TRY(lake_require_anchor(l, NULL, err));
    TRY(trace(out, a, l, asked, o, err));
    SCRATCH(work);
    work_context w = {.store = l->store,
                      .scratch = l->scratch,
                      .observer = o,
                      .threads = asked->threads,
                      .memory_bytes = asked->memory_bytes};
    work_context_open(&w, work);
    lake *backup = out->table.backup;
    work_context from_past = w;
    if (backup)
        from_past.store = store_overlay(work, l->store, backup->store);
    session s = {.arena = work,
                 .then = {.work_context = &from_past,
                          .lake = backup ? backup : l,
                          .snapshot = out->table.snapshot},
                 .now = {.work_context = &w, .lake = l, .snapshot = head.snapshot},
                 .table = &out->table,
                 .difference = {.arena = work},
                 .commit = {.lineage = &out->table, .base = head.snapshot}};
    const status result = run(out, &s, err);
    return result == OK ? OK : fail_within(err, "cannot roll %s back", out->table.full_name);
}
