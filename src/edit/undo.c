/* Runs one compaction for each file that differs, a few at a time. */
#include "edit/undo.h"

#include "base/stop.h"
#include "compact/work/compaction.h"
#include "compact/work/delete_file.h"

enum {
    JOBS_PER_THREAD = 4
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

/* Only a file without deletes is ended. The change feed would show the inlined deletes of any other
 * a second time. */
status undo_write_deletes(undo *u, int64_t snapshot, error *err) {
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

replacement_commit undo_commit(undo *u) {
    LIST(replacement *) all = {0};
    for (size_t i = 0; i < u->copies.count; i++)
        LIST_ADD(u->arena, &all, &u->copies.items[i]);
    for (size_t i = 0; i < u->deletes.count; i++)
        LIST_ADD(u->arena, &all, &u->deletes.items[i]);
    LIST_ADD(u->arena, &all, &u->ended);
    return (replacement_commit){.items = all.items,
                                .count = all.count,
                                .required_snapshot = u->deletes.count ? u->snapshot : 0};
}

void undo_discard(const undo *u) {
    discard(u, &u->copies);
    discard(u, &u->deletes);
}
