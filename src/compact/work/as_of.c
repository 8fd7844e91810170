/* Runs one compaction with an "as of" snapshot, and keeps only the description of its outputs, so
 * that memory and scratch space do not grow with the number of files. */
#include "compact/work/as_of.h"

#include "base/stop.h"
#include "compact/work/compaction.h"
#include "compact/work/delete_file.h"
#include "lake/catalog/format.h"

/* Leaves out the end of a file, which would count as a delete of all its rows. */
static data_file unended_copy(arena *a, const data_file *f, int64_t snapshot) {
    data_file copy = data_file_copy(a, f);
    while (copy.delete_files.count &&
           copy.delete_files.items[copy.delete_files.count - 1].begin > snapshot)
        copy.delete_files.count--;
    stored_file *newest =
        copy.delete_files.count ? &copy.delete_files.items[copy.delete_files.count - 1] : NULL;
    if (newest && (newest->end == f->file.end || newest->end > snapshot))
        newest->end = NONE;
    copy.file.end = NONE;
    return copy;
}

status as_of_read_deletions(deletion_list *out, arena *a, const as_of *at, const data_file *f,
                            error *err) {
    const data_file unended = unended_copy(a, f, at->snapshot);
    return read_deletions(out, a, at->work_context, &unended, NULL, err);
}

status as_of_finds_later_deletes(bool *found, const as_of *at, const data_file *f, error *err) {
    bool must_read = false;
    *found = false;
    for (size_t i = 0; i < f->inlined_deletes.count; i++)
        *found |= f->inlined_deletes.items[i].snapshot > at->snapshot;
    for (size_t i = 0; i < f->delete_files.count; i++) {
        const stored_file *deletes = &f->delete_files.items[i];
        *found |= MAX(MAX(deletes->begin, deletes->end), deletes->partial_max) > at->snapshot;
        must_read |= deletes->partial_max == NONE; /* DuckLake embeds snapshots without saying so */
    }
    if (*found || !must_read)
        return OK;
    SCRATCH(a);
    deletion_list deletions;
    const status result = as_of_read_deletions(&deletions, a, at, f, err);
    for (size_t i = 0; result == OK && i < deletions.count; i++)
        *found |= deletions.items[i].snapshot > at->snapshot;
    return result;
}

static status describe(compaction *op, const as_of *at, const data_file *f, const partition *p,
                       error *err) {
    task *t = &op->task;
    lake *l = at->lake;
    op->work_context = at->work_context;
    t->as_of = &at->snapshot;
    LIST_ADD(&op->arena, &t->inputs, unended_copy(&op->arena, f, at->snapshot));
    TRY(read_write_options(&t->options, l, at->layout->table, err));
    const size_t own_era = layout_era_at(at->layout, f->file.begin);
    const bool spans = lake_formats[l->format].merges_span_eras;
    const size_t era = spans || at->picks ? layout_era_at(at->layout, at->snapshot) : own_era;
    const size_t held_era =
        at->picks ? layout_era_at(at->layout, MAX(f->file.begin, f->file.partial_max)) : era;
    TRY(task_describe(t, &op->arena, l, at->layout, era, p, err));
    if (t->kind == TASK_REWIND && spans && held_era != own_era)
        t->mark = "00000000";   /* with the lake's own, a merge would trust its beginning */
    if (t->kind == TASK_REWIND) /* earlier snapshots still read the columns dropped since */
        TRY(layout_columns_between(&t->columns, at->layout, own_era, era, err));
    t->picks = at->picks;
    t->undated = at->undated;
    if (at->picks)
        t->options.target_bytes = INT64_MAX;
    t->all_or_nothing = true;
    t->earliest_begin = 0;
    t->later_columns.count = 0;
    t->sort.count = 0; /* the rows keep the order that they have */
    return OK;
}

static status run(replacement *out, arena *a, compaction *op, const as_of *at, const data_file *f,
                  error *err) {
    TRY(stop_check(err));
    if (!at->layout->table->folder)
        return fail(err, CORRUPT, "the catalog lacks its schema, so its files cannot be found");
    if (op->task.kind == TASK_REWIND)
        TRY(lake_read_partition(&out->partition, a, at->lake, f->file.id, err));
    TRY(describe(op, at, f, &out->partition, err));
    TRY(compaction_work(op, err));
    if (op->written.count)
        TRY(store_publish(at->work_context->store, op->written.items, op->written.count, err));
    LIST_ADD(a, &out->inputs, *f);
    for (size_t i = 0; i < op->change.outputs.count; i++) {
        new_file output = new_file_copy(a, &op->change.outputs.items[i]);
        output.data.end = output.deletes.end = f->file.end;
        LIST_ADD(a, &out->outputs, output);
    }
    return OK;
}

status as_of_write(replacement *out, arena *a, const as_of *at, task_kind kind, const data_file *f,
                   error *err) {
    compaction *op = compaction_new(kind);
    *out = (replacement){.kind = op->change.kind, .table = at->layout->table};
    const status result = run(out, a, op, at, f, err);
    if (result != OK)
        compaction_clean_up(op);
    compaction_free(op);
    return result;
}

/* What cannot be removed now is an orphan, which a later sweep takes. */
void as_of_discard(const as_of *at, const replacement *r) {
    SCRATCH(a);
    LIST(store_removal) unused = {0};
    for (size_t i = 0; i < r->outputs.count; i++) {
        const new_file *f = &r->outputs.items[i];
        if (r->kind != REPLACE_DELETES)
            LIST_ADD(a, &unused, (store_removal){.path = f->data.path});
        if (f->deletes.path)
            LIST_ADD(a, &unused, (store_removal){.path = f->deletes.path});
    }
    error ignored;
    if (unused.count)
        (void)store_remove(at->work_context->store, a, unused.items, unused.count, &ignored);
}
