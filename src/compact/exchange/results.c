/* A batch of results is settled in rounds. Each round reads the catalog afresh, and commits results
 * that share no file; one that shares a file waits to be judged by what the round has left. */
#include "compact/exchange/results.h"

#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/commit/commit.h"
#include "lake/files/data_path.h"
#include "lake/files/references.h"
#include "lake/history/expiry.h"
#include "lake/state/task_log.h"

/* A batch ends at whichever of these it reaches first. */
enum {
    MOST_RESULTS = 1000,
    MOST_BATCH_BYTES = 8 << 20,
};

typedef LIST(judged_result) result_batch;

typedef struct results_commit {
    const results_request *request;
    lake *lake;
    work_context work_context;
    result_batch batch;
    bool landed; /* some result is in the catalog, by this run or an earlier one */
} results_commit;

typedef struct round_state {
    results_commit *results_commit;
    arena *arena;
    LIST(judged_result *) open, chosen;
    catalog_view view;
    table_layout **layouts;          /* for each table of the lake, once read */
    hash_set tasks, committed_tasks; /* by id */
    hash_set outputs, known_outputs; /* by name; the second are those that the catalog has */
    hash_set taken_inputs, taken_outputs;
} round_state;

static void refuse(judged_result *r, const char *reason) {
    r->verdict = VERDICT_REFUSED;
    r->reason = arena_strdup(&r->result.compaction->arena, reason);
}

static status admit(results_commit *in, task_result *r, const line *from, error *err) {
    TRY(result_line_read(r, from, err));
    if (r->status == WORK_FAILED)
        return fail(err, FAILED, "its task failed: %s", r->message);
    if (r->status == WORK_SKIPPED)
        return OK;
    compaction *op = r->compaction;
    TRY(vet_origin(&op->change.table, r, in->lake, err));
    op->work_context = &in->work_context;
    op->change.task_id = r->label.id;
    op->state = COMPACTION_WORKED;
    op->adopted = true;
    return vet_outputs(op, err);
}

static judged_result take_line(results_commit *in, const line *from) {
    judged_result r = {.line_number = from->number, .verdict = VERDICT_OPEN};
    error reason;
    if (admit(in, &r.result, from, &reason) != OK) {
        refuse(&r, reason.message);
    } else if (r.result.status == WORK_SKIPPED) {
        r.verdict = VERDICT_SKIPPED;
        r.reason = r.result.message;
    }
    return r;
}

static uint64_t name_hash(const char *path) {
    return hash_text(path_name(path));
}

static text_list output_paths(arena *a, const compaction *op) {
    text_list paths = {0};
    for (size_t i = 0; i < op->change.outputs.count; i++) {
        LIST_ADD(a, &paths, op->change.outputs.items[i].data.path);
        if (op->change.outputs.items[i].deletes.path)
            LIST_ADD(a, &paths, op->change.outputs.items[i].deletes.path);
    }
    return paths;
}

static bool has_output_in(const hash_set *names, const compaction *op) {
    const text_list paths = output_paths(names->arena, op);
    for (size_t i = 0; i < paths.count; i++)
        if (hash_set_has(names, name_hash(paths.items[i])))
            return true;
    return false;
}

/* False if one was there already. */
static bool add_outputs(hash_set *names, const compaction *op) {
    const text_list paths = output_paths(names->arena, op);
    bool all_new = true;
    for (size_t i = 0; i < paths.count; i++)
        all_new &= hash_set_add(names, name_hash(paths.items[i]));
    return all_new;
}

static void note_task(void *context, const char *id) {
    round_state *s = context;
    if (hash_set_has(&s->tasks, hash_text(id)))
        hash_set_add(&s->committed_tasks, hash_text(id));
}

static void note_reference(void *context, const lake_reference *reference) {
    round_state *s = context;
    const uint64_t name = name_hash(reference->place.path);
    if (hash_set_has(&s->outputs, name))
        hash_set_add(&s->known_outputs, name);
}

static status read_catalog(round_state *s, error *err) {
    lake *l = s->results_commit->lake;
    int64_list ids = {0};
    int64_t oldest_plan = INT64_MAX;
    for (size_t i = 0; i < s->open.count; i++) {
        const compaction *op = s->open.items[i]->result.compaction;
        const task *t = &op->task;
        for (size_t k = 0; k < t->inputs.count; k++)
            LIST_ADD(s->arena, &ids, t->inputs.items[k].file.id);
        oldest_plan = MIN(oldest_plan, t->retained.items[t->retained.count - 1].last);
        hash_set_add(&s->tasks, hash_text(op->change.task_id));
        add_outputs(&s->outputs, op);
    }
    catalog_view *view = &s->view;
    TRY(lake_read_snapshots(&view->retained, s->arena, l, err));
    TRY(lake_read_files(&view->files, s->arena, l, &ids, err));
    for (size_t i = 0; i < view->files.count; i++)
        TRY(data_file_make_absolute(&view->files.items[i], s->arena, l->store, err));
    TRY(lake_read_partitions(&view->partitions, s->arena, l, &view->files, err));
    TRY(lake_visit_committed_tasks(l, oldest_plan, note_task, s, err));
    return lake_visit_references(l, NULL, true, note_reference, s, err);
}

/* Its outputs tell, where the record of its commit has expired. */
static bool is_repeat(const round_state *s, const compaction *op) {
    if (hash_set_has(&s->committed_tasks, hash_text(op->change.task_id)))
        return true;
    const data_file *input = file_list_find(&s->view.files, op->change.inputs.items[0].file.id);
    return (!input || input->file.end != NONE) && has_output_in(&s->known_outputs, op);
}

static status vet_against_catalog(round_state *s, const compaction *op, error *err) {
    lake *l = s->results_commit->lake;
    table_layout **known = &s->layouts[op->change.table - l->tables.items], *layout = *known;
    if (!layout)
        TRY(lake_read_layout(&layout, s->arena, l, op->change.table, err));
    *known = layout;
    TRY(vet_task(op, &s->view, layout, l, err));
    if (has_output_in(&s->known_outputs, op))
        return fail(err, CORRUPT, "it names an output that the catalog already has");
    return OK;
}

static bool must_wait(const round_state *s, const compaction *op) {
    for (size_t i = 0; i < op->task.inputs.count; i++)
        if (hash_set_has(&s->taken_inputs,
                         hash_pair(0, (uint64_t)op->task.inputs.items[i].file.id)))
            return true;
    return has_output_in(&s->taken_outputs, op);
}

static void choose(round_state *s, judged_result *r) {
    const compaction *op = r->result.compaction;
    error reason;
    if (is_repeat(s, op)) {
        r->verdict = VERDICT_REPEATED;
    } else if (vet_against_catalog(s, op, &reason) != OK) {
        refuse(r, reason.message);
    } else if (!must_wait(s, op)) {
        for (size_t i = 0; i < op->task.inputs.count; i++)
            hash_set_add(&s->taken_inputs,
                         hash_pair(0, (uint64_t)op->task.inputs.items[i].file.id));
        if (add_outputs(&s->taken_outputs, op))
            LIST_ADD(s->arena, &s->chosen, r);
        else
            refuse(r, "it names an output twice");
    }
}

static status check_files(void *context, size_t index, error *err) {
    const round_state *s = context;
    const task_result *r = &s->chosen.items[index]->result;
    r->compaction->result = vet_files(r, s->results_commit->lake->store,
                                      &s->results_commit->request->checks, &r->compaction->failure);
    return stop_check(err);
}

static status commit_chosen(round_state *s, error *err) {
    results_commit *in = s->results_commit;
    TRY(pool_for(in->work_context.pool, s->chosen.count, check_files, s, err));
    compaction **compactions = NEW_ARRAY(s->arena, compaction *, s->chosen.count);
    for (size_t i = 0; i < s->chosen.count; i++)
        compactions[i] = s->chosen.items[i]->result.compaction;
    const committer to = {in->lake, &in->work_context, "dredge commit", NONE};
    const status result = commit_compactions(&to, compactions, s->chosen.count, err);
    for (size_t i = 0; i < s->chosen.count; i++) {
        judged_result *r = s->chosen.items[i];
        if (compactions[i]->state == COMPACTION_COMMITTED)
            r->verdict = VERDICT_COMMITTED;
        else if (compactions[i]->state == COMPACTION_IDLE)
            refuse(r, "its table has been dropped");
        else if (compactions[i]->result != OK && compactions[i]->result != INTERRUPTED)
            refuse(r, compactions[i]->failure.message);
    }
    return result == OK ? stop_check(err) : result;
}

static status run_round(bool *settled, results_commit *in, arena *a, error *err) {
    const hash_set empty = {.arena = a};
    round_state s = {.results_commit = in,
                     .arena = a,
                     .layouts = NEW_ARRAY(a, table_layout *, in->lake->tables.count)};
    s.tasks = s.committed_tasks = s.outputs = s.known_outputs = empty;
    s.taken_inputs = s.taken_outputs = empty;
    for (size_t i = 0; i < in->batch.count; i++)
        if (in->batch.items[i].verdict == VERDICT_OPEN)
            LIST_ADD(a, &s.open, &in->batch.items[i]);
    *settled = !s.open.count;
    if (*settled)
        return OK;
    TRY(read_catalog(&s, err));
    for (size_t i = 0; i < s.open.count; i++)
        choose(&s, s.open.items[i]);
    return commit_chosen(&s, err);
}

static status read_batch(bool *ended, results_commit *in, arena *a, line_reader *results,
                         error *err) {
    for (size_t bytes = 0; in->batch.count < MOST_RESULTS && bytes < MOST_BATCH_BYTES;) {
        line from;
        TRY(lines_next(&from, results, err));
        *ended = !from.text;
        if (*ended)
            break;
        bytes += from.bytes;
        LIST_ADD(a, &in->batch, take_line(in, &from));
    }
    return OK;
}

/* Returns `result`, or else the first failure to report. */
static status end_batch(results_commit *in, status result, error *err) {
    for (size_t i = 0; i < in->batch.count; i++) {
        const judged_result *r = &in->batch.items[i];
        in->landed |= r->verdict == VERDICT_COMMITTED || r->verdict == VERDICT_REPEATED;
        error later;
        const status told =
            r->verdict == VERDICT_OPEN
                ? OK
                : in->request->judged(in->request->context, r, result == OK ? err : &later);
        result = result == OK ? told : result;
        compaction_clean_up(r->result.compaction); /* only what catching up wrote here */
        compaction_free(r->result.compaction);
    }
    in->batch.count = 0;
    return result;
}

status results_settle(const results_request *request, line_reader *results, error *err) {
    arena a = {0};
    lake *l = request->lake;
    TRY(lake_require_anchor(l, NULL, err));
    results_commit in = {.request = request,
                         .lake = l,
                         .work_context = {.store = l->store,
                                          .scratch = l->scratch,
                                          .observer = request->observer,
                                          .threads = request->threads,
                                          .memory_bytes = request->memory_bytes}};
    work_context_open(&in.work_context, &a);
    status result = OK;
    for (bool ended = false; result == OK && !ended;) {
        result = read_batch(&ended, &in, &a, results, err);
        for (bool settled = false; result == OK && !settled;) {
            SCRATCH(round_memory);
            result = run_round(&settled, &in, round_memory, err);
        }
        result = end_batch(&in, result, err);
    }
    arena_free(&a);
    return result == OK && in.landed ? lake_remove_ownerless_rows(l, err) : result;
}
