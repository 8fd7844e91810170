/* Works out how a table differs from its past, writes the files that undo it, and commits them.
 * Returning rows are always copied: a stock cleanup would delete a file that two catalog rows
 * share.
 */
#include "edit/rollback.h"

#include "base/clock.h"
#include "compact/commit/table_bounds.h"
#include "edit/undo.h"
#include "lake/files/data_path.h"
#include "lake/history/rewind.h"
#include "lake/history/rollback.h"
#include "lake/history/snapshots.h"
#include "lake/state/released.h"

#include <inttypes.h>

enum {
    MOST_ROUNDS = 20
};

typedef struct session {
    arena *arena;
    as_of input_file;
    const lineage *table;
    const column *columns; /* at the snapshot */
    difference difference;
    rollback_commit commit;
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
        return fail(err, NOT_FOUND,
                    "%s has no snapshot as old as %s; if it has expired, get it from a backup with "
                    "`dredge restore --at`",
                    l->label, time_format_iso(a, time_us));
    if (next_expired && latest_us != time_us)
        return fail(err, NOT_FOUND,
                    "the snapshot that was current at %s may have expired; give --snapshot %" PRId64
                    " for the last one before, of %s, or use `dredge restore --at`",
                    time_format_iso(a, time_us), *snapshot, time_format_iso(a, latest_us));
    return OK;
}

static status choose_snapshot(int64_t *snapshot, arena *a, lake *l, const rollback_settings *s,
                              int64_t head, error *err) {
    if (s->snapshot == NONE)
        return snapshot_at(snapshot, a, l, s->time_us, err);
    if (s->snapshot > head)
        return fail(err, NOT_FOUND, "%s has no snapshot %" PRId64 " yet; its newest is %" PRId64,
                    l->label, s->snapshot, head);
    *snapshot = s->snapshot;
    return lake_require_snapshot(l, *snapshot, err);
}

static status read_layout(as_of *at, arena *a, int64_t table_id, error *err) {
    const lake_table *table = lake_find_table(at->lake, table_id);
    if (!table || !table->folder)
        return fail(err, FAILED, "it was changed or expired meanwhile; run the command again");
    return lake_read_layout(&at->layout, a, at->lake, table, err);
}

/* Whether another table that has the name holds the same rows, as after an earlier rollback. */
static status is_copy(bool *same, const session *s, arena *work, error *err) {
    as_of current = s->input_file;
    TRY(read_layout(&current, work, s->table->current_id, err));
    difference both = {.arena = work};
    TRY(difference_add_table(&both, &current, ONLY_NOW, err));
    if (both.leaving != s->difference.returning)
        return OK;
    TRY(difference_add_table(&both, &s->input_file, ONLY_THEN, err));
    TRY(difference_cancel_equal_rows(&both, current.work_context, s->columns, err));
    *same = !both.returning && !both.leaving;
    return OK;
}

static status plan_copy(rollback_method *method, session *s, error *err) {
    TRY(difference_add_table(&s->difference, &s->input_file, ONLY_THEN, err));
    bool same = false;
    arena work = {0};
    const status result = s->table->same_columns ? is_copy(&same, s, &work, err) : OK;
    arena_free(&work);
    TRY(result);
    *method = same ? ROLLBACK_NOTHING : ROLLBACK_RECREATE;
    for (size_t i = 0; i < s->difference.parts.count && !same; i++)
        if (!s->difference.parts.items[i].data.file.path)
            return fail(err, UNSUPPORTED,
                        "it must be copied, and Parquet cannot hold all values of its inlined rows "
                        "exactly; get it with `dredge restore --snapshot %" PRId64 "`",
                        s->table->snapshot);
    return OK;
}

static status plan(rollback_method *method, session *s, error *err) {
    const lineage *t = s->table;
    difference *d = &s->difference;
    TRY(read_layout(&s->input_file, s->arena, t->source_id, err));
    table_layout *layout = s->input_file.layout;
    TRY(layout_columns(&s->columns, layout, layout_era_at(layout, t->snapshot), err));
    if (t->current_id != t->source_id || !t->same_columns)
        return plan_copy(method, s, err);
    TRY(difference_add_table(d, &s->input_file, THEN_AND_NOW, err));
    TRY(difference_cancel_equal_rows(d, s->input_file.work_context, s->columns, err));
    *method = d->returning || d->leaving || t->renamed_to ? ROLLBACK_IN_PLACE : ROLLBACK_NOTHING;
    return OK;
}

static void list_inlined(session *s) {
    for (size_t i = 0; i < s->difference.parts.count; i++) {
        const differing_part *part = &s->difference.parts.items[i];
        inlined_rollback rows = {.name = part->inlined_name};
        for (size_t k = 0; k < part->versions.count; k++) {
            const row_fate fate = fate_of(part, (int64_t)k);
            version_list *list = fate == ROW_RETURNS ? &rows.returning : &rows.leaving;
            if (fate != ROW_UNAFFECTED)
                LIST_ADD(s->arena, list, part->versions.items[k]);
        }
        if (rows.returning.count || rows.leaving.count)
            LIST_ADD(s->arena, &s->commit.inlined, rows);
    }
}

static status find_bounds(session *s, const undo *u, error *err) {
    file_list copies = {0};
    for (size_t i = 0; i < u->copies.count; i++)
        for (size_t k = 0; k < u->copies.items[i].outputs.count; k++)
            LIST_ADD(s->arena, &copies,
                     (data_file){.stats = u->copies.items[i].outputs.items[k].stats});
    if (s->commit.recreate)
        return widen_copy_bounds(&s->commit.bounds, s->arena, &s->input_file, &copies, err);
    if (!s->commit.inserts)
        return OK;
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, s->arena, s->input_file.lake, err));
    return widen_table_bounds(&s->commit.bounds, s->arena, &s->input_file, &inlined, &copies, err);
}

/* Delete files hold the id of the snapshot that they are for, so they are written again if another
 * commit takes it. Each round aims further ahead, so that a busy lake cannot starve the rollback.
 */
static status commit(session *s, undo *u, error *err) {
    lake *l = s->input_file.lake;
    replacement_commit *replacements = &s->commit.replacements;
    int64_t aim = NONE, lead = 0;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        lake_head head;
        TRY(lake_read_head(&head, l, err));
        if (round > 1)
            lead += head.snapshot + 1 - aim + lead / 2;
        aim = head.snapshot + 1 + lead;
        TRY(undo_write_deletes(u, aim, err));
        *replacements = undo_commit(u);
        const status result = lake_commit_rollback(l, s->arena, &s->commit, err);
        if (!replacements->snapshot_taken)
            return result;
    }
    return fail(err, FAILED, "other writers kept overtaking it; run the command again");
}

static status apply(session *s, bool recreate, error *err) {
    rollback_commit *c = &s->commit;
    c->recreate = recreate;
    c->table = *s->input_file.layout->table;
    c->inserts = s->difference.returning > 0;
    c->deletes = s->difference.leaving > 0;
    if (recreate)
        TRY(lake_confirm_data_path(s->input_file.lake, err));
    else
        list_inlined(s);
    undo u = {
        .arena = s->arena, .at = &s->input_file, .difference = &s->difference, .table = &c->table};
    status result = undo_write_copies(&u, recreate, err);
    if (result == OK)
        result = find_bounds(s, &u, err);
    if (result == OK)
        result = commit(s, &u, err);
    if (result != OK && c->replacements.in_doubt)
        return fail_within(err, "the commit may have been made; the same command will tell");
    if (result != OK)
        undo_discard(&u);
    return result;
}

static status refuse_released(const session *s, error *err) {
    int64_list tables;
    const int64_t snapshot = s->table->snapshot;
    TRY(lake_list_released_tables(&tables, s->arena, s->input_file.lake, snapshot, err));
    if (!int64_list_has(&tables, s->table->source_id))
        return OK;
    return fail(err, NOT_FOUND,
                "snapshot %" PRId64 " is older than the table's history, and its files were "
                "released; get it from a backup with `dredge restore --snapshot %" PRId64 "`",
                snapshot, snapshot);
}

static status run(rollback_result *out, session *s, error *err) {
    TRY(refuse_released(s, err));
    TRY(plan(&out->method, s, err));
    if (out->method == ROLLBACK_NOTHING) /* unless an expiry took rows from under the comparison */
        return lake_require_snapshot(s->input_file.lake, s->table->snapshot, err);
    out->rows_returned = s->difference.returning;
    out->rows_removed = s->difference.leaving;
    if (s->input_file.lake->mode == LAKE_READ)
        return OK;
    TRY(apply(s, out->method == ROLLBACK_RECREATE, err));
    out->commit = s->commit.replacements.snapshot;
    return OK;
}

status rollback_table(rollback_result *out, arena *a, lake *l, const rollback_settings *settings,
                      observer *o, error *err) {
    *out = (rollback_result){.commit = NONE};
    if (l->delegated)
        return fail(err, UNSUPPORTED,
                    "dredge cannot write the catalog of %s itself; there, use CREATE OR REPLACE "
                    "TABLE t AS FROM t AT (VERSION => N)",
                    l->label);
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    int64_t snapshot = NONE;
    TRY(choose_snapshot(&snapshot, a, l, settings, head.snapshot, err));
    TRY(lake_load_tables(l, err));
    TRY(lake_require_anchor(l, NULL, err));
    TRY(lake_trace_table(&out->table, a, l, settings->table, snapshot, err));
    SCRATCH(work);
    work_context w = {.store = l->store,
                      .scratch = l->scratch,
                      .observer = o,
                      .threads = settings->threads,
                      .memory_bytes = settings->memory_bytes};
    work_context_open(&w, work);
    session s = {.arena = work,
                 .input_file = {.work_context = &w, .lake = l, .snapshot = snapshot},
                 .table = &out->table,
                 .difference = {.arena = work},
                 .commit = {.lineage = &out->table, .base = head.snapshot}};
    const status result = run(out, &s, err);
    return result == OK ? OK : fail_within(err, "cannot roll %s back", out->table.full_name);
}
