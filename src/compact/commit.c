/* The loop of publishing, committing and catching up. Catching up rewrites only delete files, so a
 * table under constant updates is compacted as soon as a writer pauses for a few milliseconds. */
#include "compact/commit.h"

#include "lake/queue.h"

enum {
    MOST_ROUNDS = 200,
    /* Keeps the transaction short, unless a single job is larger. */
    MOST_INPUTS_PER_COMMIT = 1000,
};

typedef LIST(job *) job_list;

static bool is_pending(const job *j) {
    return j->state == JOB_WORKED && j->result == OK;
}

/* A failure fails them all: a sync that failed once may later report success without having
 * written anything. */
static void publish_all(store *s, arena *a, const job_list *jobs) {
    LIST(store_file) files = {0};
    for (size_t i = 0; i < jobs->count; i++) {
        job *j = jobs->items[i];
        for (; j->published < j->written.count; j->published++)
            LIST_ADD(a, &files, j->written.items[j->published]);
    }
    error failure;
    if (!files.count || store_publish(s, files.items, files.count, &failure) == OK)
        return;
    for (size_t i = 0; i < jobs->count; i++) {
        jobs->items[i]->failure = failure;
        jobs->items[i]->result = error_code(&failure);
    }
}

static void tell_released(observer *o, const replacement_commit *commit) {
    size_t outside = 0;
    for (size_t i = 0; i < commit->released_count; i++) {
        const released_file *f = &commit->released[i];
        outside += !f->queue_path;
        if (o->wants_details)
            o->file(o, &(file_event){f->queued ? "queued" : "left", NULL, f->path, f->bytes});
    }
    if (outside)
        observer_tell(o, NOTICE_INFO, NULL,
                      "%zu added files are no longer used; they lie outside the data path, so they "
                      "are left for you to delete",
                      outside);
}

static status commit_group(lake *l, arena *a, observer *o, job **jobs, size_t count,
                           const char *verb, error *err) {
    replacement_commit commit = {.items = NEW_ARRAY(a, replacement *, count),
                                 .count = count,
                                 .message = arena_printf(a, "dredge maintain: %s", verb)};
    for (size_t i = 0; i < count; i++)
        commit.items[i] = &jobs[i]->change;
    const status result = lake_commit_replacements(l, a, &commit, err);
    for (size_t i = 0; i < count; i++) {
        job *j = jobs[i];
        if (commit.in_doubt)
            j->state = JOB_IN_DOUBT;
        else if (result == OK && j->change.outcome == REPLACEMENT_COMMITTED)
            j->state = JOB_COMMITTED;
        else if (result == OK && j->change.outcome == REPLACEMENT_VOID)
            j->result = fail(&j->failure, CONFLICT, "another writer replaced its inputs");
    }
    if (result == OK)
        tell_released(o, &commit);
    return result;
}

/* The scratch file of a flush, with the ends that its rows have now. */
static status reread_inlined(file_list *now, job *j, lake *l, error *err) {
    replacement *change = &j->change;
    version_list versions;
    const status found =
        lake_reread_versions(&versions, &j->arena, l, change->inlined_name, &change->versions, err);
    if (found == NOT_FOUND)
        return OK;
    TRY(found);
    change->versions = versions;
    data_file staged = j->task.inputs.items[0];
    staged.inlined_deletes = version_deletions(&j->arena, &versions);
    LIST_ADD(&j->arena, now, staged);
    return OK;
}

static status catch_up(job *j, arena *a, lake *l, error *err) {
    file_list now = {0};
    int64_list ids = {0};
    for (size_t i = 0; i < j->change.inputs.count; i++)
        LIST_ADD(a, &ids, j->change.inputs.items[i].file.id);
    TRY(j->task.kind == TASK_FLUSH_ROWS ? reread_inlined(&now, j, l, err)
                                        : lake_read_files(&now, a, l, &ids, err));
    j->result = job_catch_up(j, &now, &j->failure);
    return OK;
}

static job_list pending_jobs(arena *a, job **jobs, size_t count) {
    job_list pending = {0};
    for (size_t i = 0; i < count; i++)
        if (is_pending(jobs[i]))
            LIST_ADD(a, &pending, jobs[i]);
    return pending;
}

static status commit_round(lake *l, arena *a, observer *o, job **jobs, size_t count, bool again,
                           const char *verb, error *err) {
    for (size_t i = 0; i < count && again; i++)
        if (is_pending(jobs[i]))
            TRY(catch_up(jobs[i], a, l, err));
    job_list pending = pending_jobs(a, jobs, count);
    publish_all(l->store, a, &pending);
    pending = pending_jobs(a, jobs, count);
    for (size_t first = 0, end; first < pending.count; first = end) {
        size_t inputs = pending.items[first]->task.inputs.count;
        for (end = first + 1; end < pending.count; end++)
            if ((inputs += pending.items[end]->task.inputs.count) > MOST_INPUTS_PER_COMMIT)
                break;
        TRY(commit_group(l, a, o, pending.items + first, end - first, verb, err));
    }
    return OK;
}

/* The first round takes all jobs together. Later ones take a job at a time, so that little time
 * passes between catching up and committing. */
status commit_jobs(lake *l, observer *o, job **jobs, size_t count, const char *verb, error *err) {
    arena a = {0};
    status result = commit_round(l, &a, o, jobs, count, false, verb, err);
    for (size_t i = 0; i < count; i++) {
        for (int round = 1; result == OK && is_pending(jobs[i]); round++) {
            arena_free(&a);
            if (round < MOST_ROUNDS)
                result = commit_round(l, &a, o, &jobs[i], 1, true, verb, err);
            else
                jobs[i]->result = fail(&jobs[i]->failure, CONFLICT, "writers kept overtaking it");
        }
    }
    arena_free(&a);
    return result;
}
