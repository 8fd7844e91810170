/* Gathers compactions into batches, works each batch in parallel, and keeps the accounts. */
#include "compact/compactor.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/units.h"
#include "compact/commit/commit.h"
#include "compact/work/removal.h"
#include "lake/history/expiry.h"

/* A batch ends at whichever of these it reaches first. */
enum {
    MOST_JOBS = 256,
    MOST_ITEMS = 20000, /* files, with 64 deletes or inlined rows counted as one */
    BYTES_PER_THREAD = 256 << 20,
};

table_state *compactor_table(compactor *c, int64_t table_id) {
    const lake_table *table = lake_find_table(c->lake, table_id);
    table_state *state = table ? &c->tables[table - c->lake->tables.items] : NULL;
    return state && state->choice.chosen && !state->failed && !c->out_of_time ? state : NULL;
}

status compactor_layout(table_layout **out, compactor *c, table_state *state, error *err) {
    if (!state->table->folder)
        return fail(err, CORRUPT, "the catalog lacks its schema, so its files cannot be found");
    if (!state->layout) {
        TRY(lake_read_layout(out, &c->batch_arena, c->lake, state->table, err));
        state->layout = *out;
    }
    *out = state->layout;
    return OK;
}

status compactor_options(write_options *out, const compactor *c, const table_state *state,
                         error *err) {
    TRY(read_write_options(out, c->lake, state->table, err));
    if (state->choice.target_bytes != NONE)
        out->target_bytes = state->choice.target_bytes;
    return OK;
}

bool compactor_is_projected(const compactor *c, const data_file *f) {
    store_object found;
    error ignored;
    return f->file.id >= c->lake->first_rehearsed_id &&
           store_stat(&found, c->lake->store, f->file.path, &ignored) == NOT_FOUND;
}

status compactor_excuse(compactor *c, table_state *state, status result, error *err) {
    if (result == OK || result == INTERRUPTED || result == LOCKED)
        return result;
    if (!state->failed)
        observer_tell(c->request->observer, NOTICE_PROBLEM, state->table->name, "%s skipped: %s",
                      c->verb, err->message);
    state->failed = true;
    return OK;
}

static table_state *state_of(compactor *c, const compaction *op) {
    return &c->tables[op->change.table - c->lake->tables.items];
}

static void tell_file(const compactor *c, const compaction *op, const char *action,
                      const stored_file *f) {
    observer *o = c->request->observer;
    if (o->wants_details && f->path)
        o->file(o, &(file_event){action, op->change.table->name, f->path, f->bytes});
}

static void account_removal(compactor *c, const compaction *op) {
    compact_totals *totals = &state_of(c, op)->totals;
    int64_t rows, bytes;
    removal_measure(&rows, &bytes, op);
    totals->tasks++;
    totals->rows_aged += rows;
    totals->bytes_aged += bytes;
    for (size_t i = 0; i < op->change.inputs.count && op->task.kind == TASK_END_FILES; i++) {
        totals->files_ended++;
        tell_file(c, op, "ended", &op->change.inputs.items[i].file);
    }
    for (size_t i = 0; i < op->change.outputs.count; i++)
        tell_file(c, op, "written", &op->change.outputs.items[i].deletes);
    c->committed += op->task.kind == TASK_DELETE; /* the others leave nothing to tidy */
}

static void account(compactor *c, const compaction *op) {
    compact_totals *totals = &state_of(c, op)->totals;
    const replacement *change = &op->change;
    const bool new_data = change->kind != REPLACE_DELETES;
    totals->tasks++;
    totals->rows_flushed += (int64_t)change->versions.count;
    totals->rows_dropped += op->survey.dropped_rows;
    for (size_t i = 0; i < change->inputs.count; i++) {
        const data_file *f = &change->inputs.items[i];
        if (new_data) {
            totals->files_in++;
            totals->bytes_in += f->file.bytes;
            tell_file(c, op, "read", &f->file);
        } else {
            totals->deletes_flushed += (int64_t)f->inlined_deletes.count;
        }
        for (size_t k = 0; k < f->delete_files.count; k++)
            tell_file(c, op, "read", &f->delete_files.items[k]);
    }
    for (size_t i = 0; i < change->outputs.count; i++) {
        const new_file *out = &change->outputs.items[i];
        if (new_data) {
            totals->files_out++;
            totals->bytes_out += out->data.bytes;
            tell_file(c, op, "written", &out->data);
        }
        tell_file(c, op, "written", &out->deletes);
    }
    c->committed++;
}

static bool past_deadline(const compactor *c) {
    return c->request->deadline_us != NONE && clock_steady_us() >= c->request->deadline_us;
}

static status work_on(void *context, size_t index, error *err) {
    const compactor *c = context;
    compaction *op = c->batch.items[index];
    if (op->result == OK && !past_deadline(c))
        op->result = compaction_work(op, &op->failure);
    return stop_check(err);
}

/* Outputs come before their inputs go, so each needs room of its own. Some is left over, since the
 * catalog may be on the same disk and the steps that free space must be able to commit. */
static status check_room(compaction *op, int64_t *promised_bytes, error *err) {
    const int64_t bytes = task_input_bytes(&op->task);
    int64_t needed = 0, free_bytes;
    for (size_t i = 0; i < op->task.inputs.count && bytes; i++) {
        const data_file *f = &op->task.inputs.items[i];
        const double deleted = op->task.kind == TASK_MERGE ? 0 : (double)data_file_deleted_rows(f);
        needed += (int64_t)((double)f->file.bytes * (1 - deleted / (double)MAX(f->file.rows, 1)));
    }
    TRY(store_free_bytes(&free_bytes, op->work_context->store, op->task.data_folder, err));
    free_bytes -= *promised_bytes + (1 << 20);
    if (needed > free_bytes)
        return fail(err, NO_SPACE,
                    "it needs %s of space in %s, and %s is free; run again once cleanup has made "
                    "room, or lower --target-file-size",
                    format_size(&op->arena, needed), op->task.table_folder,
                    format_size(&op->arena, MAX(free_bytes, 0)));
    *promised_bytes += needed;
    return OK;
}

static status finish_compaction(compactor *c, compaction *op, error *err) {
    if (op->result == CONFLICT) {
        c->must_replan = true;
        return OK;
    }
    c->out_of_time |= op->result == OK && op->state == COMPACTION_PLANNED;
    if (op->result != OK)
        *err = op->failure;
    return compactor_excuse(c, state_of(c, op), op->result, err);
}

static status read_stats(compactor *c, error *err) {
    LIST(data_file *) files = {0};
    for (size_t i = 0; i < c->batch.count; i++) {
        const task *t = &c->batch.items[i]->task;
        for (size_t k = 0; k < t->inputs.count; k++)
            if (task_may_splice(t, &t->inputs.items[k]))
                LIST_ADD(&c->batch_arena, &files, &t->inputs.items[k]);
    }
    return lake_read_stats(files.items, files.count, &c->batch_arena, c->lake, err);
}

static status run_batch(compactor *c, error *err) {
    int64_t promised_bytes = 0;
    for (size_t i = 0; i < c->batch.count; i++) {
        compaction *op = c->batch.items[i];
        op->result = check_room(op, &promised_bytes, &op->failure);
    }
    observer *o = c->request->observer;
    o->progress(o, PROGRESS_BYTES, c->batch_bytes, 0);
    TRY(pool_for(c->work_context.pool, c->batch.count, work_on, c, err));
    const char *message = arena_printf(&c->batch_arena, "dredge maintain: %s", c->verb);
    const committer to = {c->lake, &c->work_context, message, c->request->deadline_us};
    status result = commit_compactions(&to, c->batch.items, c->batch.count, err);
    for (size_t i = 0; i < c->batch.count; i++) {
        compaction *op = c->batch.items[i];
        compaction_tell_left_out(op, op->change.table->name, c->verb, &c->told);
        c->must_replan |= op->incomplete;
        if (op->state == COMPACTION_COMMITTED && task_removes_rows(&op->task))
            account_removal(c, op);
        else if (op->state == COMPACTION_COMMITTED)
            account(c, op);
        else if (result == OK)
            result = finish_compaction(c, op, err);
    }
    return result;
}

static void end_batch(compactor *c) {
    for (size_t i = 0; i < c->batch.count; i++) {
        compaction_clean_up(c->batch.items[i]);
        compaction_free(c->batch.items[i]);
    }
    c->batch.count = 0;
    c->batch_bytes = c->batch_items = 0;
    for (size_t i = 0; i < c->lake->tables.count; i++)
        c->tables[i].layout = NULL;
    arena_free(&c->batch_arena);
}

static status dispatch_batch(compactor *c, error *err) {
    TRY(read_stats(c, err));
    task_outlet *outlet = c->request->outlet;
    if (!outlet)
        return run_batch(c, err);
    for (size_t i = 0; i < c->batch.count; i++)
        TRY(outlet->take(outlet, c, c->batch.items[i], err));
    return OK;
}

status compactor_drain(compactor *c, error *err) {
    const status result = c->batch.count ? dispatch_batch(c, err) : OK;
    end_batch(c);
    return result;
}

static status describe(compactor *c, table_state *state, compaction *op, size_t era, error *err) {
    table_layout *layout;
    TRY(compactor_layout(&layout, c, state, err));
    TRY(compactor_options(&op->task.options, c, state, err));
    op->work_context = &c->work_context;
    op->change.table = state->table;
    op->task.retained = c->retained;
    /* A flush is small, and later steps of the dry run need to read what it writes. */
    op->projected = c->lake->mode == LAKE_REHEARSE && op->task.kind != TASK_FLUSH_ROWS &&
                    op->task.kind != TASK_FLUSH_DELETES && !task_removes_rows(&op->task);
    return task_describe(&op->task, &op->arena, c->lake, layout, era, &op->change.partition, err);
}

status compactor_submit(compactor *c, table_state *state, compaction *op, size_t era, error *err) {
    const status described = describe(c, state, op, era, err);
    if (described != OK) {
        compaction_free(op);
        return compactor_excuse(c, state, described, err);
    }
    LIST_ADD(c->arena, &c->batch, op);
    c->batch_bytes += task_input_bytes(&op->task);
    c->batch_items += (int64_t)op->change.versions.count / 64;
    for (size_t i = 0; i < op->task.inputs.count; i++)
        c->batch_items += 1 + data_file_deleted_rows(&op->task.inputs.items[i]) / 64;
    if (op->task.kind == TASK_DELETE)
        c->batch_items += op->task.inputs.items[0].file.rows / 64;
    const int64_t threads = c->work_context.threads, compactions = (int64_t)c->batch.count;
    const bool full = compactions >= MOST_JOBS || c->batch_items >= MOST_ITEMS ||
                      (compactions >= threads && c->batch_bytes >= threads * BYTES_PER_THREAD);
    return full ? compactor_drain(c, err) : OK;
}

static status start(compactor *c, error *err) {
    const compact_request *request = c->request;
    lake *l = c->lake;
    /* Read before any file, so that a snapshot made meanwhile counts as retained. */
    TRY(lake_read_snapshots(&c->retained, c->arena, l, err));
    TRY(lake_load_tables(l, err));
    c->tables = NEW_ARRAY(c->arena, table_state, l->tables.count);
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = c->tables[i].table = &l->tables.items[i];
        if (!table->dropped)
            c->tables[i].choice = policy_choose(request->policy, request->lake, table);
    }
    c->work_context = (work_context){.store = l->store,
                                     .scratch = l->scratch,
                                     .observer = request->observer,
                                     .check = request->check,
                                     .threads = request->threads,
                                     .memory_bytes = request->memory_bytes};
    work_context_open(&c->work_context, c->arena);
    return OK;
}

static status plan_and_finish(compactor *c, planner plan, error *err) {
    TRY(plan(c, err));
    TRY(compactor_drain(c, err));
    if (c->must_replan)
        observer_tell(
            c->request->observer, NOTICE_PROBLEM, NULL,
            "other writers kept changing the inputs of the %s step; the next run tries again",
            c->verb);
    if (c->out_of_time)
        observer_tell(c->request->observer, NOTICE_OUT_OF_TIME, NULL,
                      "%s stopped at --max-duration; the next run continues", c->verb);
    return c->committed ? lake_remove_ownerless_rows(c->lake, err) : OK;
}

status compactor_run(const compact_request *request, const char *verb, planner plan, error *err) {
    SCRATCH(a);
    compactor c = {
        .arena = a, .request = request, .lake = request->lake, .verb = verb, .told = {.arena = a}};
    TRY(start(&c, err));
    const status result = plan_and_finish(&c, plan, err);
    end_batch(&c);
    for (size_t i = 0; i < c.lake->tables.count; i++)
        if (c.tables[i].totals.tasks || c.tables[i].totals.files_read)
            request->table_done(request->context, c.tables[i].table, &c.tables[i].totals);
    return result;
}
