/* The loop of publishing, committing and catching up. Catching up rewrites only delete files, so a
 * table under constant updates is compacted as soon as a writer pauses for a few milliseconds. */
#include "compact/commit/commit.h"

#include "base/clock.h"
#include "lake/files/queue.h"

enum {
    MOST_ROUNDS = 100,
    /* Keeps the transaction short, unless a single job is larger. */
    MOST_INPUTS_PER_COMMIT = 1000,
};

typedef LIST(job *) job_list;

static bool is_pending(const job *j) {
    return j->state == JOB_WORKED && j->result == OK;
}

/* Publishes the jobs of one table, if `index` is the first of them. A failure fails them all: a
 * sync that failed once may later report success without having written anything. */
static status publish_table(void *context, size_t index, error *err) {
    const job_list *jobs = context;
    const lake_table *table = jobs->items[index]->change.table;
    if (index && jobs->items[index - 1]->change.table == table)
        return OK;
    SCRATCH(a);
    LIST(store_file) files = {0};
    size_t end = index;
    for (; end < jobs->count && jobs->items[end]->change.table == table; end++)
        for (job *j = jobs->items[end]; j->published < j->written.count; j->published++)
            LIST_ADD(a, &files, j->written.items[j->published]);
    store *s = jobs->items[index]->workshop->store;
    if (files.count && store_publish(s, files.items, files.count, err) != OK) {
        for (size_t i = index; i < end; i++) {
            jobs->items[i]->failure = *err;
            jobs->items[i]->result = error_code(err);
        }
    }
    return OK;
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

static status commit_group(const committer *to, arena *a, job **jobs, size_t count, error *err) {
    replacement_commit commit = {
        .items = NEW_ARRAY(a, replacement *, count), .count = count, .message = to->message};
    for (size_t i = 0; i < count; i++)
        commit.items[i] = &jobs[i]->change;
    const status result = lake_commit_replacements(to->lake, a, &commit, err);
    if (result == CORRUPT && !commit.in_doubt) { /* the fault may be one table's alone */
        for (size_t i = 0; i < count && count > 1; i++)
            TRY(commit_group(to, a, &jobs[i], 1, err));
        if (count == 1) {
            jobs[0]->result = result;
            jobs[0]->failure = *err;
        }
        return OK;
    }
    for (size_t i = 0; i < count; i++) {
        job *j = jobs[i];
        if (commit.in_doubt)
            j->state = JOB_IN_DOUBT;
        else if (result == OK && j->change.outcome == REPLACEMENT_COMMITTED)
            j->state = JOB_COMMITTED;
        else if (result == OK && j->change.outcome == REPLACEMENT_MOOT)
            j->state = JOB_IDLE;
        else if (result == OK && j->change.outcome == REPLACEMENT_VOID)
            j->result = fail(&j->failure, CONFLICT, "another writer replaced its inputs");
    }
    if (result == OK)
        tell_released(to->workshop->observer, &commit);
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

static status commit_round(const committer *to, arena *a, job **jobs, size_t count, bool again,
                           error *err) {
    for (size_t i = 0; i < count && again; i++)
        if (is_pending(jobs[i]))
            TRY(catch_up(jobs[i], a, to->lake, err));
    job_list pending = pending_jobs(a, jobs, count);
    TRY(pool_for(to->workshop->pool, pending.count, publish_table, &pending, err));
    pending = pending_jobs(a, jobs, count);
    for (size_t first = 0, end; first < pending.count; first = end) {
        size_t inputs = pending.items[first]->task.inputs.count;
        for (end = first + 1; end < pending.count; end++)
            if ((inputs += pending.items[end]->task.inputs.count) > MOST_INPUTS_PER_COMMIT)
                break;
        TRY(commit_group(to, a, pending.items + first, end - first, err));
    }
    return OK;
}

/* The first round takes all jobs together. Later ones take a job at a time, so that little time
 * passes between catching up and committing. */
status commit_jobs(const committer *to, job **jobs, size_t count, error *err) {
    SCRATCH(a);
    status result = commit_round(to, a, jobs, count, false, err);
    for (size_t i = 0; i < count; i++) {
        for (int round = 1; result == OK && is_pending(jobs[i]); round++) {
            arena_free(a);
            if (round < MOST_ROUNDS &&
                (to->deadline_us == NONE || clock_steady_us() < to->deadline_us))
                result = commit_round(to, a, &jobs[i], 1, true, err);
            else
                jobs[i]->result = fail(&jobs[i]->failure, CONFLICT, "writers kept overtaking it");
        }
    }
    return result;
}
