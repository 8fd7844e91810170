/* A revert is a rollback to the snapshot before the commit, of only the rows that the commit
 * changed, in all of its tables at once. */
#include "edit/revert.h"

#include "base/buffer.h"
#include "base/text.h"
#include "edit/log.h"
#include "edit/undo.h"
#include "lake/files/data_path.h"
#include "lake/history/commits.h"
#include "lake/state/released.h"

#include <inttypes.h>

enum {
    MOST_ATTEMPTS = 5
};

/* A table that the commit changed or dropped. */
typedef struct target {
    const lake_change *change;
    lineage lineage;
    as_of at; /* with the columns that returning rows are written in */
    difference difference;
    commit_rows rows;
    rollback_commit commit;
} target;

typedef struct attempt {
    arena *arena;
    lake *lake;
    work_context *work_context;
    int64_t snapshot, head;
    const char *message;
    LIST(target *) targets;
    replacement_commit replacements;
} attempt;

/* `out` is NULL if the snapshot has expired. */
static status read_commit(const lake_commit **out, const attempt *r, int64_t snapshot, error *err) {
    commit_list found;
    const commit_filter newest = {.since_us = NONE, .before = snapshot + 1, .limit = 1};
    TRY(lake_read_commits(&found, r->arena, r->lake, &newest, err));
    *out = found.count && found.items->id == snapshot ? found.items : NULL;
    return OK;
}

static bool can_undo(const lake_change *c) {
    return c->object == OBJECT_TABLE && (c->adds || c->removes) && c->kind != CHANGE_CREATE;
}

static bool is_upkeep(const lake_change *c) {
    return c->kind >= CHANGE_MERGE;
}

/* A schema comes back with its tables. */
static bool held_dropped_table(const attempt *r, const lake_commit *commit, int64_t schema_id) {
    for (size_t i = 0; i < commit->change_count; i++) {
        const lake_table *table = lake_find_table(r->lake, commit->changes[i].id);
        if (table && table->schema_id == schema_id)
            return true;
    }
    return false;
}

static status refuse(const attempt *r, const lake_change *c, error *err) {
    static const char *const objects[] = {[OBJECT_TABLE] = "table",
                                          [OBJECT_VIEW] = "view",
                                          [OBJECT_SCHEMA] = "schema",
                                          [OBJECT_MACRO] = "macro"};
    static const char *const deeds[CHANGE_KINDS] = {
        [CHANGE_CREATE] = "created",         [CHANGE_DROP] = "dropped",
        [CHANGE_RENAME] = "renamed",         [CHANGE_ALTER] = "altered",
        [CHANGE_ERASE] = "erased rows from", [CHANGE_REPAIR] = "repaired"};
    const char *deed = arena_printf(r->arena, "it %s %s %s", deeds[c->kind], objects[c->object],
                                    c->name ? c->name : "of unknown name");
    if (c->kind == CHANGE_ERASE || c->kind == CHANGE_REPAIR)
        return fail(err, UNSUPPORTED, "%s, in every snapshot and for good", deed);
    return fail(err, UNSUPPORTED,
                "%s, and only changes of rows and drops of tables can be reverted; undo it in SQL, "
                "or return a whole table with `dredge rollback --snapshot %" PRId64 "`",
                deed, r->snapshot - 1);
}

static status list_targets(attempt *r, error *err) {
    if (r->snapshot > r->head)
        return fail(err, NOT_FOUND, "the newest snapshot of %s is %" PRId64, r->lake->label,
                    r->head);
    if (r->snapshot == 0)
        return fail(err, UNSUPPORTED, "it created the lake");
    const lake_commit *commit, *before;
    TRY(read_commit(&commit, r, r->snapshot, err));
    TRY(read_commit(&before, r, r->snapshot - 1, err));
    if (!commit || !before)
        return fail(err, NOT_FOUND,
                    "%s has expired, so its changes are no longer known; a whole table can return "
                    "from a backup, with `dredge rollback --snapshot %" PRId64 " --repo`",
                    commit ? "the snapshot before it" : "it", r->snapshot - 1);
    if (commit->unreadable)
        return fail(err, CORRUPT, "its record of changes cannot be read; run `dredge check`");
    for (size_t i = 0; i < commit->change_count; i++) {
        const lake_change *c = &commit->changes[i];
        if (can_undo(c)) {
            LIST_ADD(r->arena, &r->targets, NEW(r->arena, target));
            r->targets.items[r->targets.count - 1]->change = c;
        } else if (!is_upkeep(c) &&
                   !(c->object == OBJECT_SCHEMA && held_dropped_table(r, commit, c->id))) {
            return refuse(r, c, err);
        }
    }
    if (!r->targets.count)
        return fail(err, UNSUPPORTED, "it %s; `dredge log` shows which commits did",
                    commit->change_count ? "is maintenance, and changed no row" : "changed no row");
    return OK;
}

static status refuse_released(const attempt *r, const lake_table *table, error *err) {
    for (int64_t snapshot = r->snapshot - 1; snapshot <= r->snapshot; snapshot++) {
        int64_list tables;
        TRY(lake_list_released_tables(&tables, r->arena, r->lake, snapshot, err));
        if (int64_list_has(&tables, table->id))
            return fail(err, NOT_FOUND,
                        "it is older than the history of %s, whose files were released; the whole "
                        "table can return from a backup, with `dredge rollback --snapshot %" PRId64
                        " --repo`",
                        table->name, r->snapshot - 1);
    }
    return OK;
}

/* The table that has the name may be the copy that an earlier revert made. */
static status refuse_taken_name(const attempt *r, target *t, error *err) {
    const lake_table *holder = lake_find_table(r->lake, t->lineage.current_id);
    const lake_commit *creation = NULL;
    if (holder) {
        table_layout *layout;
        TRY(lake_read_layout(&layout, r->arena, r->lake, holder, err));
        TRY(read_commit(&creation, r, layout->eras.items[0].begin, err));
    }
    t->rows.undone = creation && creation->by_dredge && text_equal(creation->message, r->message);
    if (t->rows.undone)
        return OK;
    return fail(err, CONFLICT,
                "another table is called %s now; rename that one first, or replace it with "
                "`dredge rollback --snapshot %" PRId64 "`",
                t->lineage.full_name, r->snapshot - 1);
}

static status plan_return(const attempt *r, target *t, error *err) {
    const lake_table *table = t->at.layout->table;
    t->at.snapshot = r->snapshot - 1;
    t->commit.recreate = t->rows.any = true;
    TRY(lake_trace_table(&t->lineage, r->arena, r->lake, t->change->name, t->at.snapshot, err));
    if (t->lineage.source_id != table->id)
        return fail(err, UNSUPPORTED, "%s was the name of another table too", t->change->name);
    if (t->lineage.current_id != NONE)
        return refuse_taken_name(r, t, err);
    TRY(undo_refuse_erased_copy(r->lake, &t->lineage, err));
    TRY(difference_add_table(&t->difference, &t->at, ONLY_THEN, err));
    for (size_t i = 0; i < t->difference.parts.count; i++)
        if (!t->difference.parts.items[i].data.file.path)
            return fail(err, UNSUPPORTED,
                        "%s must be copied, and Parquet cannot hold all values of its inlined rows "
                        "exactly; get it with `dredge restore --snapshot %" PRId64 "`",
                        table->name, t->at.snapshot);
    return OK;
}

/* Only a revert or a rollback brings a deleted row back, and an expired commit may have been one.
 */
static status may_have_returned(bool *out, const attempt *r, int64_t table_id, error *err) {
    SCRATCH(a);
    commit_list later;
    const commit_filter filter = {.since_us = NONE,
                                  .before = r->head + 1,
                                  .limit = MIN(r->head - r->snapshot, MOST_LOG_COMMITS)};
    TRY(lake_read_commits(&later, a, r->lake, &filter, err));
    *out = !later.count || later.items[later.count - 1].id != r->snapshot + 1;
    for (size_t i = 0; i < later.count; i++) {
        const lake_commit *commit = &later.items[i];
        *out |= commit->unreadable;
        for (size_t k = 0; k < commit->change_count && commit->by_dredge; k++)
            *out |= can_undo(&commit->changes[k]) && commit->changes[k].adds &&
                    commit->changes[k].id == table_id;
    }
    return OK;
}

static status plan_rows(const attempt *r, target *t, error *err) {
    const lake_table *table = t->at.layout->table;
    if (table->dropped)
        return fail(err, CONFLICT,
                    "%s was dropped or replaced later; `dredge rollback --snapshot %" PRId64
                    "` brings it back as it was before",
                    table->name, r->snapshot - 1);
    as_of before = t->at;
    before.snapshot = r->snapshot - 1;
    t->at.snapshot = r->head;
    int64_list required;
    TRY(lake_list_newly_required(&required, r->arena, r->lake, table->id, before.snapshot, err));
    TRY(difference_of_next_commit(&t->difference, &t->rows, &before, &required, err));
    bool returned = false;
    if (t->rows.maybe_back)
        TRY(may_have_returned(&returned, r, table->id, err));
    if (returned)
        t->rows.changed_again += t->rows.maybe_back;
    if (t->rows.with_nulls)
        return fail(err, CONFLICT,
                    "%" PRId64
                    " of the rows that would return to %s may hold NULL in a column that "
                    "is NOT NULL now; drop that constraint first",
                    t->rows.with_nulls, table->name);
    return OK;
}

static status plan_table(const attempt *r, target *t, error *err) {
    const lake_table *table = lake_find_table(r->lake, t->change->id);
    if (!table || !table->folder || !t->change->name)
        return fail(err, CORRUPT, "the catalog lacks its table %" PRId64 "; run `dredge check`",
                    t->change->id);
    t->lineage = (lineage){.snapshot = r->snapshot - 1,
                           .source_id = table->id,
                           .current_id = table->id,
                           .schema_id = table->schema_id,
                           .schema = "",
                           .name = table->short_name,
                           .full_name = table->name};
    t->commit = (rollback_commit){
        .lineage = &t->lineage, .base = r->head, .table = *table, .beside_appends = true};
    t->at = (as_of){.work_context = r->work_context, .lake = r->lake};
    t->difference.arena = r->arena;
    TRY(refuse_released(r, table, err));
    TRY(lake_read_layout(&t->at.layout, r->arena, r->lake, table, err));
    return t->change->kind == CHANGE_DROP ? plan_return(r, t, err) : plan_rows(r, t, err);
}

/* A commit that is undone only in part was changed again, like any other. */
static status judge(revert_result *out, const attempt *r, error *err) {
    buffer counts = {.arena = r->arena};
    bool any = false, all_undone = true;
    int64_t conflicting = 0;
    for (size_t i = 0; i < r->targets.count; i++) {
        const target *t = r->targets.items[i];
        any |= t->rows.any;
        all_undone &= !t->rows.any || t->rows.undone;
        conflicting += t->rows.changed_again;
        if (t->rows.changed_again) {
            buffer_separate(&counts, ", ");
            buffer_printf(&counts, "%" PRId64 " in %s", t->rows.changed_again,
                          t->lineage.full_name);
        }
    }
    out->undone_before = any && all_undone;
    if (all_undone || !conflicting)
        return OK;
    out->conflicting_rows = conflicting;
    return fail(err, CONFLICT,
                "later commits changed %" PRId64 " of the same rows (%s); revert those commits "
                "first, or give up all later work on a table with `dredge rollback --snapshot "
                "%" PRId64 "`",
                conflicting, counts.data, r->snapshot - 1);
}

static bool has_work(const target *t) {
    return t->commit.recreate ? !t->rows.undone : t->difference.returning || t->difference.leaving;
}

static status prepare(undo *u, target *t, error *err) {
    rollback_commit *c = &t->commit;
    c->inserts = t->difference.returning > 0;
    c->deletes = t->difference.leaving > 0;
    if (c->recreate)
        TRY(lake_confirm_data_path(t->at.lake, err));
    else
        undo_list_inlined(u, c, true);
    TRY(undo_write_copies(u, c->recreate, err));
    return undo_find_bounds(u, c, err);
}

static status apply(attempt *r, error *err) {
    undo *undos = NEW_ARRAY(r->arena, undo, r->targets.count);
    rollback_commit **commits = NEW_ARRAY(r->arena, rollback_commit *, r->targets.count);
    size_t count = 0;
    status result = OK;
    for (size_t i = 0; i < r->targets.count && result == OK; i++) {
        target *t = r->targets.items[i];
        if (!has_work(t))
            continue;
        commits[count] = &t->commit;
        undos[count] = (undo){.arena = r->arena,
                              .at = &t->at,
                              .difference = &t->difference,
                              .table = &t->commit.table};
        result = prepare(&undos[count++], t, err);
    }
    r->replacements.message = r->message;
    if (result == OK)
        result = undo_commit(r->lake, undos, commits, count, &r->replacements, err);
    if (result != OK && r->replacements.in_doubt)
        return fail_within(err, "the commit may have been made; the same command will tell");
    for (size_t i = 0; i < count && result != OK; i++)
        undo_discard(&undos[i]);
    return result;
}

static status run(revert_result *out, arena *a, attempt *r, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, r->lake, err));
    r->head = head.snapshot;
    TRY(lake_load_tables(r->lake, err));
    TRY(lake_require_anchor(r->lake, NULL, err));
    TRY(list_targets(r, err));
    for (size_t i = 0; i < r->targets.count; i++)
        TRY(plan_table(r, r->targets.items[i], err));
    TRY(judge(out, r, err));
    for (size_t i = 0; i < r->targets.count; i++) {
        const target *t = r->targets.items[i];
        if (has_work(t))
            LIST_ADD(a, &out->tables,
                     (reverted_table){arena_strdup(a, t->lineage.full_name), t->commit.recreate,
                                      t->difference.returning, t->difference.leaving});
    }
    if (!out->tables.count || r->lake->mode == LAKE_READ)
        return OK;
    TRY(apply(r, err));
    out->commit = r->replacements.snapshot;
    return OK;
}

/* Without a commit, nothing has yet checked that the tables kept still while they were read. */
static status check_readings(const attempt *r, error *err) {
    for (size_t i = 0; i < r->targets.count && r->targets.items[i]->commit.lineage; i++)
        TRY(lake_check_rollback(r->lake, r->arena, &r->targets.items[i]->commit, err));
    return OK;
}

static bool was_overtaken(const attempt *r) {
    for (size_t i = 0; i < r->targets.count; i++)
        if (r->targets.items[i]->commit.overtaken)
            return true;
    return false;
}

static status run_until_undisturbed(revert_result *out, arena *a, lake *l, work_context *w,
                                    int64_t snapshot, error *err) {
    for (int i = 0; i < MOST_ATTEMPTS; i++) {
        SCRATCH(work);
        *out = (revert_result){.commit = NONE};
        attempt r = {.arena = work,
                     .lake = l,
                     .work_context = w,
                     .snapshot = snapshot,
                     .message = arena_printf(work, "dredge revert: snapshot %" PRId64, snapshot)};
        status result = run(out, a, &r, err);
        if (out->commit != NONE || r.replacements.in_doubt)
            return result;
        error later;
        if (result == OK)
            result = check_readings(&r, err);
        else if (result != INTERRUPTED)
            (void)check_readings(&r, &later);
        if (!was_overtaken(&r))
            return result;
    }
    out->conflicting_rows = 0;
    return fail(err, FAILED, "other writers kept changing its tables; run the command again");
}

status revert_commit(revert_result *out, arena *a, lake *l, const revert_settings *settings,
                     observer *o, error *err) {
    *out = (revert_result){.commit = NONE};
    if (l->delegated)
        return fail(err, UNSUPPORTED,
                    "dredge cannot write the catalog of %s itself; there, undo the commit in SQL, "
                    "with FROM t AT (VERSION => N)",
                    l->label);
    SCRATCH(work);
    work_context w = {.store = l->store,
                      .scratch = l->scratch,
                      .observer = o,
                      .threads = settings->threads,
                      .memory_bytes = settings->memory_bytes};
    work_context_open(&w, work);
    if (run_until_undisturbed(out, a, l, &w, settings->snapshot, err) != OK)
        return fail_within(err, "cannot revert snapshot %" PRId64, settings->snapshot);
    return OK;
}
