/* Runs one compaction for each file that differs, a few at a time. */
#include "edit/undo.h"

#include "base/stop.h"
#include "base/text.h"
#include "compact/commit/table_bounds.h"
#include "compact/work/compaction.h"
#include "compact/work/delete_file.h"
#include "lake/state/erasures.h"

#include <inttypes.h>

enum {
    JOBS_PER_THREAD = 4,
    MOST_ROUNDS = 20,
};

/* What it takes to work on one part, off the catalog's thread. */
typedef struct errand {
    const differing_part *part;
    compaction *compaction;
    partition partition;
    bool done;
} errand;

typedef struct batch {
    undo *undo;
    replacement_list *results;
    LIST(errand) errands;
} batch;

static void pick_returning(compaction *op, const differing_part *part) {
    data_file *input = &op->task.inputs.items[0];
    input->file.end = NONE;
    input->delete_files.count = input->inlined_deletes.count = 0;
    if (!part->fates)
        return;
    bool *picks = NEW_ARRAY(&op->arena, bool, (size_t)input->file.rows);
    for (int64_t i = 0; i < input->file.rows; i++)
        picks[i] = fate_of(part, i) == ROW_RETURNS;
    op->task.picks = picks;
}

/* The compaction takes the new deletes for inlined ones, and joins them with those that the file
 * has. */
static void delete_leaving(compaction *op, const differing_part *part, int64_t snapshot) {
    data_file *input = &op->task.inputs.items[0];
    for (int64_t i = 0; i < input->file.rows; i++)
        if (fate_of(part, i) == ROW_LEAVES)
            LIST_ADD(&op->arena, &input->inlined_deletes, (deletion){i, snapshot});
}

static status run_errand(void *context, size_t index, error *err) {
    const batch *b = context;
    errand *e = &b->errands.items[index];
    compaction *op = e->compaction;
    TRY(stop_check(err));
    if (op->task.kind == TASK_REWRITE)
        pick_returning(op, e->part);
    else
        delete_leaving(op, e->part, b->undo->snapshot);
    TRY(compaction_work(op, err));
    TRY(store_publish(op->work_context->store, op->written.items, op->written.count, err));
    e->done = true;
    return OK;
}

static void keep_outputs(batch *b, const errand *e) {
    arena *a = b->undo->arena;
    const replacement *change = &e->compaction->change;
    replacement kept = {.kind = change->kind, .table = b->undo->table, .partition = e->partition};
    if (change->kind == REPLACE_DELETES)
        LIST_ADD(a, &kept.inputs, e->part->data);
    for (size_t i = 0; i < change->outputs.count; i++)
        LIST_ADD(a, &kept.outputs, new_file_copy(a, &change->outputs.items[i]));
    LIST_ADD(a, b->results, kept);
}

static void end_batch(batch *b) {
    for (size_t i = 0; i < b->errands.count; i++) {
        const errand *e = &b->errands.items[i];
        if (e->done)
            keep_outputs(b, e);
        else
            compaction_clean_up(e->compaction);
        compaction_free(e->compaction);
    }
    b->errands.count = 0;
}

static status run_batch(batch *b, error *err) {
    const status result =
        pool_for(b->undo->at->work_context->pool, b->errands.count, run_errand, b, err);
    end_batch(b);
    return result;
}

static status add_errand(batch *b, task_kind kind, const differing_part *part, error *err) {
    const as_of *at = b->undo->at;
    arena *a = b->undo->arena;
    compaction *op = compaction_new(kind);
    LIST_ADD(a, &b->errands,
             (errand){.part = part, .compaction = op, .partition = part->partition});
    partition *p = &b->errands.items[b->errands.count - 1].partition;
    if (kind == TASK_REWRITE && !part->inlined_name)
        TRY(lake_read_partition(p, a, at->lake, part->data.file.id, err));
    task *t = &op->task;
    op->work_context = at->work_context;
    LIST_ADD(&op->arena, &t->inputs, data_file_copy(&op->arena, &part->data));
    TRY(read_write_options(&t->options, at->lake, at->layout->table, err));
    TRY(task_describe(t, &op->arena, at->lake, at->layout, layout_era_at(at->layout, at->snapshot),
                      p, err));
    t->all_or_nothing = true;
    t->later_columns.count = t->revisions.count = 0; /* the table gets these columns back */
    t->sort.count = 0;                               /* the rows keep the order that they have */
    const bool full = b->errands.count >= (size_t)at->work_context->threads * JOBS_PER_THREAD;
    return full ? run_batch(b, err) : OK;
}

static status finish(batch *b, status so_far, error *err) {
    if (so_far == OK)
        return run_batch(b, err);
    end_batch(b);
    return so_far;
}

status undo_refuse_erased_copy(lake *l, const lineage *t, error *err) {
    const lake_table *source = lake_find_table(l, t->source_id);
    if (!source || !source->dropped)
        return OK;
    SCRATCH(a);
    int64_list namesakes;
    const char *name;
    int64_t own, other;
    TRY(lake_find_namesakes(&namesakes, &name, a, l, t->full_name, err));
    TRY(lake_last_erasure(&own, l, source->id, err));
    for (size_t i = 0; i < namesakes.count; i++) {
        const lake_table *later = lake_find_table(l, namesakes.items[i]);
        if (!later || later->id <= source->id || text_equal(later->name, t->full_name))
            continue;
        TRY(lake_last_erasure(&other, l, later->id, err));
        if (other > own)
            return fail(
                err, CONFLICT,
                "rows were erased from %s, which may be a copy of %s, and the dropped table "
                "may still hold them; run that `dredge erase` again with --table %s, and if "
                "it finds none, use `dredge restore --snapshot %" PRId64 "`",
                later->name, t->full_name, t->full_name, t->snapshot);
    }
    return OK;
}

static bool is_copied(const differing_part *part, bool inlined_too) {
    return part->returning && (inlined_too || !part->inlined_name);
}

status undo_write_copies(undo *u, bool inlined_too, error *err) {
    const differing_part *parts = u->difference->parts.items;
    const size_t count = u->difference->parts.count;
    observer *o = u->at->work_context->observer;
    for (size_t i = 0; i < count; i++)
        if (is_copied(&parts[i], inlined_too))
            o->progress(o, PROGRESS_BYTES, parts[i].data.file.bytes, 0);
    batch b = {.undo = u, .results = &u->copies};
    status result = OK;
    for (size_t i = 0; i < count && result == OK; i++)
        if (is_copied(&parts[i], inlined_too))
            result = add_errand(&b, TASK_REWRITE, &parts[i], err);
    return finish(&b, result, err);
}

static void discard(const undo *u, const replacement_list *list) {
    for (size_t i = 0; i < list->count; i++)
        as_of_discard(u->at, &list->items[i]);
}

/* Dates the deletes at `snapshot`, in place of those of an earlier call. Only a file without
 * deletes is ended. The change feed would show the inlined deletes of any other a second time. */
static status write_deletes(undo *u, int64_t snapshot, error *err) {
    discard(u, &u->deletes);
    u->deletes.count = 0;
    u->snapshot = snapshot;
    u->ended = (replacement){.kind = REPLACE_FROM_NOW, .table = u->table};
    batch b = {.undo = u, .results = &u->deletes};
    status result = OK;
    for (size_t i = 0; i < u->difference->parts.count && result == OK; i++) {
        const differing_part *part = &u->difference->parts.items[i];
        if (!part->leaving || part->inlined_name)
            continue;
        if (part->leaving == part->data.file.rows)
            LIST_ADD(u->arena, &u->ended.inputs, part->data);
        else
            result = add_errand(&b, TASK_FLUSH_DELETES, part, err);
    }
    return finish(&b, result, err);
}

void undo_list_inlined(const undo *u, rollback_commit *c, bool returning_too) {
    for (size_t i = 0; i < u->difference->parts.count; i++) {
        const differing_part *part = &u->difference->parts.items[i];
        inlined_rollback rows = {.name = part->inlined_name};
        for (size_t k = 0; k < part->versions.count; k++) {
            const row_fate fate = fate_of(part, (int64_t)k);
            if (fate == ROW_LEAVES)
                LIST_ADD(u->arena, &rows.leaving, part->versions.items[k]);
            else if (fate == ROW_RETURNS && returning_too)
                LIST_ADD(u->arena, &rows.returning, part->versions.items[k]);
        }
        if (rows.returning.count || rows.leaving.count)
            LIST_ADD(u->arena, &c->inlined, rows);
    }
}

status undo_find_bounds(const undo *u, rollback_commit *c, error *err) {
    file_list copies = {0};
    for (size_t i = 0; i < u->copies.count; i++)
        for (size_t k = 0; k < u->copies.items[i].outputs.count; k++)
            LIST_ADD(u->arena, &copies,
                     (data_file){.stats = u->copies.items[i].outputs.items[k].stats});
    if (c->recreate)
        return widen_copy_bounds(&c->bounds, u->arena, u->at, &copies, err);
    if (!c->inserts)
        return OK;
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, u->arena, u->at->lake, err));
    return widen_table_bounds(&c->bounds, u->arena, u->at, &inlined, &copies, err);
}

/* Gives `all` the replacements of every table, and each commit its own. */
static void gather(undo *undos, rollback_commit *const *commits, size_t count,
                   replacement_commit *all) {
    size_t total = 0;
    for (size_t t = 0; t < count; t++)
        total += undos[t].copies.count + undos[t].deletes.count + 1;
    *all = (replacement_commit){.items = NEW_ARRAY(undos->arena, replacement *, total),
                                .message = all->message};
    for (size_t t = 0; t < count; t++) {
        undo *u = &undos[t];
        const size_t first = all->count;
        for (size_t i = 0; i < u->copies.count; i++)
            all->items[all->count++] = &u->copies.items[i];
        for (size_t i = 0; i < u->deletes.count; i++)
            all->items[all->count++] = &u->deletes.items[i];
        all->items[all->count++] = &u->ended;
        commits[t]->items = all->items + first;
        commits[t]->count = all->count - first;
        if (u->deletes.count)
            all->required_snapshot = u->snapshot;
    }
}

/* Delete files hold the id of the snapshot that they are for, so they are written again if another
 * commit takes it. Each round aims further ahead, so that a busy lake cannot starve the commit. */
status undo_commit(lake *l, undo *undos, rollback_commit *const *commits, size_t count,
                   replacement_commit *all, error *err) {
    int64_t aim = NONE, lead = 0;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        lake_head head;
        TRY(lake_read_head(&head, l, err));
        if (round > 1)
            lead += head.snapshot + 1 - aim + lead / 2;
        aim = head.snapshot + 1 + lead;
        for (size_t t = 0; t < count; t++)
            TRY(write_deletes(&undos[t], aim, err));
        gather(undos, commits, count, all);
        const status result = lake_commit_rollbacks(l, undos->arena, commits, count, all, err);
        if (!all->snapshot_taken)
            return result;
    }
    return fail(err, FAILED, "other writers kept overtaking it; run the command again");
}

void undo_discard(const undo *u) {
    discard(u, &u->copies);
    discard(u, &u->deletes);
}
