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

typedef struct intake {
    const intake_request *request;
    lake *lake;
    workshop workshop;
    result_batch batch;
    bool landed; /* some result is in the catalog, by this run or an earlier one */
} intake;

typedef struct round_state {
    intake *intake;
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
    r->reason = arena_strdup(&r->result.job->arena, reason);
}

static status admit(intake *in, task_result *r, const line *from, error *err) {
    TRY(result_line_read(r, from, err));
    if (r->status == WORK_FAILED)
        return fail(err, FAILED, "its task failed: %s", r->message);
    if (r->status == WORK_SKIPPED)
        return OK;
    job *j = r->job;
    TRY(vet_origin(&j->change.table, r, in->lake, err));
    j->workshop = &in->workshop;
    j->change.task_id = r->label.id;
    j->state = JOB_WORKED;
    j->adopted = true;
    return vet_outputs(j, err);
}

static judged_result take_line(intake *in, const line *from) {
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

static text_list output_paths(arena *a, const job *j) {
    text_list paths = {0};
    for (size_t i = 0; i < j->change.outputs.count; i++) {
        LIST_ADD(a, &paths, j->change.outputs.items[i].data.path);
        if (j->change.outputs.items[i].deletes.path)
            LIST_ADD(a, &paths, j->change.outputs.items[i].deletes.path);
    }
    return paths;
}

static bool has_output_in(const hash_set *names, const job *j) {
    const text_list paths = output_paths(names->arena, j);
    for (size_t i = 0; i < paths.count; i++)
        if (hash_set_has(names, name_hash(paths.items[i])))
            return true;
    return false;
}

/* False if one was there already. */
static bool add_outputs(hash_set *names, const job *j) {
    const text_list paths = output_paths(names->arena, j);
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
    lake *l = s->intake->lake;
    int64_list ids = {0};
    int64_t oldest_plan = INT64_MAX;
    for (size_t i = 0; i < s->open.count; i++) {
        const job *j = s->open.items[i]->result.job;
        const task *t = &j->task;
        for (size_t k = 0; k < t->inputs.count; k++)
            LIST_ADD(s->arena, &ids, t->inputs.items[k].file.id);
        oldest_plan = MIN(oldest_plan, t->retained.items[t->retained.count - 1].last);
        hash_set_add(&s->tasks, hash_text(j->change.task_id));
        add_outputs(&s->outputs, j);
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
static bool is_repeat(const round_state *s, const job *j) {
    if (hash_set_has(&s->committed_tasks, hash_text(j->change.task_id)))
        return true;
    const data_file *input = file_list_find(&s->view.files, j->change.inputs.items[0].file.id);
    return (!input || input->file.end != NONE) && has_output_in(&s->known_outputs, j);
}

static status vet_against_catalog(round_state *s, const job *j, error *err) {
    lake *l = s->intake->lake;
    table_layout **known = &s->layouts[j->change.table - l->tables.items], *layout = *known;
    if (!layout)
        TRY(lake_read_layout(&layout, s->arena, l, j->change.table, err));
    *known = layout;
    TRY(vet_task(j, &s->view, layout, l, err));
    if (has_output_in(&s->known_outputs, j))
        return fail(err, CORRUPT, "it names an output that the catalog already has");
    return OK;
}

static bool must_wait(const round_state *s, const job *j) {
    for (size_t i = 0; i < j->task.inputs.count; i++)
        if (hash_set_has(&s->taken_inputs, hash_pair(0, (uint64_t)j->task.inputs.items[i].file.id)))
            return true;
    return has_output_in(&s->taken_outputs, j);
}

static void choose(round_state *s, judged_result *r) {
    const job *j = r->result.job;
    error reason;
    if (is_repeat(s, j)) {
        r->verdict = VERDICT_REPEATED;
    } else if (vet_against_catalog(s, j, &reason) != OK) {
        refuse(r, reason.message);
    } else if (!must_wait(s, j)) {
        for (size_t i = 0; i < j->task.inputs.count; i++)
            hash_set_add(&s->taken_inputs, hash_pair(0, (uint64_t)j->task.inputs.items[i].file.id));
        if (add_outputs(&s->taken_outputs, j))
            LIST_ADD(s->arena, &s->chosen, r);
        else
            refuse(r, "it names an output twice");
    }
}

static status check_files(void *context, size_t index, error *err) {
    const round_state *s = context;
    const task_result *r = &s->chosen.items[index]->result;
    r->job->result =
        vet_files(r, s->intake->lake->store, &s->intake->request->checks, &r->job->failure);
    return stop_check(err);
}

static status commit_chosen(round_state *s, error *err) {
    intake *in = s->intake;
    TRY(pool_for(in->workshop.pool, s->chosen.count, check_files, s, err));
    job **jobs = NEW_ARRAY(s->arena, job *, s->chosen.count);
    for (size_t i = 0; i < s->chosen.count; i++)
        jobs[i] = s->chosen.items[i]->result.job;
    const committer to = {in->lake, &in->workshop, "dredge commit", NONE};
    const status result = commit_jobs(&to, jobs, s->chosen.count, err);
    for (size_t i = 0; i < s->chosen.count; i++) {
        judged_result *r = s->chosen.items[i];
        if (jobs[i]->state == JOB_COMMITTED)
            r->verdict = VERDICT_COMMITTED;
        else if (jobs[i]->state == JOB_IDLE)
            refuse(r, "its table has been dropped");
        else if (jobs[i]->result != OK && jobs[i]->result != INTERRUPTED)
            refuse(r, jobs[i]->failure.message);
    }
    return result == OK ? stop_check(err) : result;
}

static status run_round(bool *settled, intake *in, arena *a, error *err) {
    const hash_set empty = {.arena = a};
    round_state s = {
        .intake = in, .arena = a, .layouts = NEW_ARRAY(a, table_layout *, in->lake->tables.count)};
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

static status read_batch(bool *ended, intake *in, arena *a, line_reader *results, error *err) {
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
static status end_batch(intake *in, status result, error *err) {
    for (size_t i = 0; i < in->batch.count; i++) {
        const judged_result *r = &in->batch.items[i];
        in->landed |= r->verdict == VERDICT_COMMITTED || r->verdict == VERDICT_REPEATED;
        error later;
        const status told =
            r->verdict == VERDICT_OPEN
                ? OK
                : in->request->judged(in->request->context, r, result == OK ? err : &later);
        result = result == OK ? told : result;
        job_clean_up(r->result.job); /* only what catching up wrote here */
        job_free(r->result.job);
    }
    in->batch.count = 0;
    return result;
}

status intake_run(const intake_request *request, line_reader *results, error *err) {
    arena a = {0};
    lake *l = request->lake;
    TRY(lake_require_anchor(l, NULL, err));
    intake in = {.request = request,
                 .lake = l,
                 .workshop = {.store = l->store,
                              .scratch = l->scratch,
                              .observer = request->observer,
                              .threads = request->threads,
                              .memory_bytes = request->memory_bytes}};
    workshop_open(&in.workshop, &a);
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
