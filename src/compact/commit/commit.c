/* The loop of publishing, committing and catching up. Catching up rewrites only delete files, so a
 * table under constant updates is compacted as soon as a writer pauses for a few milliseconds. */
#include "compact/commit/commit.h"

#include "base/clock.h"
#include "base/text.h"
#include "compact/work/removal.h"
#include "lake/files/queue.h"

enum {
    MOST_ROUNDS = 100,
    /* Keeps the transaction short, unless a single compaction is larger. */
    MOST_INPUTS_PER_COMMIT = 1000,
};

typedef LIST(compaction *) compaction_list;

static bool is_pending(const compaction *op) {
    return op->state == COMPACTION_WORKED && op->result == OK;
}

/* Publishes the compactions of one table, if `index` is the first of them. A failure fails them
 * all: a sync that failed once may later report success without having written anything. */
static status publish_table(void *context, size_t index, error *err) {
    const compaction_list *compactions = context;
    const lake_table *table = compactions->items[index]->change.table;
    if (index && compactions->items[index - 1]->change.table == table)
        return OK;
    SCRATCH(a);
    LIST(store_file) files = {0};
    size_t end = index;
    for (; end < compactions->count && compactions->items[end]->change.table == table; end++)
        for (compaction *op = compactions->items[end]; op->published < op->written.count;
             op->published++)
            LIST_ADD(a, &files, op->written.items[op->published]);
    store *s = compactions->items[index]->work_context->store;
    if (files.count && store_publish(s, files.items, files.count, err) != OK) {
        for (size_t i = index; i < end; i++) {
            compactions->items[i]->failure = *err;
            compactions->items[i]->result = error_code(err);
        }
    }
    return OK;
}

static void tell_retired(observer *o, const replacement_commit *commit) {
    size_t outside = 0;
    for (size_t i = 0; i < commit->retired_count; i++) {
        const retired_file *f = &commit->retired[i];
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

/* The snapshot that the delete files of a group were written for. */
typedef struct aim {
    int64_t snapshot; /* 0 if any will do */
    bool missed;      /* another commit took it, and the compactions are as they were */
} aim;

static status commit_group(const committer *to, arena *a, compaction **compactions, size_t count,
                           aim *at, error *err) {
    replacement_commit commit = {.items = NEW_ARRAY(a, replacement *, count),
                                 .count = count,
                                 .message = to->message,
                                 .kind = task_removes_rows(&compactions[0]->task) ? COMMIT_KIND_AGE
                                                                                  : NULL,
                                 .required_snapshot = at->snapshot};
    for (size_t i = 0; i < count; i++)
        commit.items[i] = &compactions[i]->change;
    const status result = lake_commit_replacements(to->lake, a, &commit, err);
    at->missed = commit.snapshot_taken;
    if (at->missed)
        return OK;
    if (result == CORRUPT && !commit.in_doubt) { /* the fault may be one table's alone */
        for (size_t i = 0; i < count && count > 1; i++)
            TRY(commit_group(to, a, &compactions[i], 1, at, err));
        if (count == 1) {
            compactions[0]->result = result;
            compactions[0]->failure = *err;
        }
        return OK;
    }
    for (size_t i = 0; i < count; i++) {
        compaction *op = compactions[i];
        if (commit.in_doubt)
            op->state = COMPACTION_IN_DOUBT;
        else if (result == OK && op->change.outcome == REPLACEMENT_COMMITTED)
            op->state = COMPACTION_COMMITTED;
        else if (result == OK && op->change.outcome == REPLACEMENT_MOOT)
            op->state = COMPACTION_IDLE;
        else if (result == OK && op->change.outcome == REPLACEMENT_VOID)
            op->result = fail(&op->failure, CONFLICT, "another writer replaced its inputs");
    }
    if (result == OK)
        tell_retired(to->work_context->observer, &commit);
    return result;
}

/* The scratch file of a flush, with the ends that its rows have now. */
static status reread_inlined(file_list *now, compaction *op, lake *l, error *err) {
    replacement *change = &op->change;
    SCRATCH(a);
    version_list stored, versions;
    TRY(lake_read_versions(&stored, a, l, change->inlined_name, &change->versions, err));
    if (!versions_find(&versions, &op->arena, &change->versions, &stored))
        return OK;
    change->versions = versions;
    data_file staged = op->task.inputs.items[0];
    staged.inlined_deletes = version_deletions(&op->arena, &versions);
    LIST_ADD(&op->arena, now, staged);
    return OK;
}

static status catch_up(compaction *op, arena *a, lake *l, error *err) {
    if (op->task.kind == TASK_END_ROWS) {
        version_list stored;
        TRY(lake_read_versions(&stored, a, l, op->change.inlined_name, &op->change.versions, err));
        removal_catch_up_rows(op, &stored);
        return OK;
    }
    file_list now = {0};
    int64_list ids = {0};
    for (size_t i = 0; i < op->change.inputs.count; i++)
        LIST_ADD(a, &ids, op->change.inputs.items[i].file.id);
    TRY(op->task.kind == TASK_FLUSH_ROWS ? reread_inlined(&now, op, l, err)
                                         : lake_read_files(&now, a, l, &ids, err));
    op->result = compaction_catch_up(op, &now, &op->failure);
    return OK;
}

static compaction_list pending_compactions(arena *a, compaction **compactions, size_t count) {
    compaction_list pending = {0};
    for (size_t i = 0; i < count; i++)
        if (is_pending(compactions[i]))
            LIST_ADD(a, &pending, compactions[i]);
    return pending;
}

/* How many of the compactions one transaction takes. Each may delete from an inlined table. */
static size_t group_size(const committer *to, compaction *const *compactions, size_t count) {
    size_t inputs = compactions[0]->task.inputs.count, tables = 1, taken = 1;
    for (; taken < count; taken++) {
        const replacement *last = &compactions[taken - 1]->change;
        const replacement *next = &compactions[taken]->change;
        inputs += compactions[taken]->task.inputs.count;
        tables += next->table != last->table || !text_equal(next->inlined_name, last->inlined_name);
        if (inputs > MOST_INPUTS_PER_COMMIT || tables > sql_most_deleted_tables(to->lake->db))
            break;
    }
    return taken;
}

static bool is_in_time(const committer *to) {
    return to->deadline_us == NONE || clock_steady_us() < to->deadline_us;
}

typedef struct dating {
    compaction **compactions;
    int64_t snapshot;
} dating;

static status date_one(void *context, size_t index, error *err) {
    (void)err;
    const dating *d = context;
    compaction *op = d->compactions[index];
    if (is_pending(op) && op->task.kind == TASK_DELETE)
        op->result = removal_date(op, d->snapshot, &op->failure);
    return OK;
}

static status publish(compaction_list *pending, const committer *to, arena *a,
                      compaction **compactions, size_t count, error *err) {
    *pending = pending_compactions(a, compactions, count);
    TRY(pool_for(to->work_context->pool, pending->count, publish_table, pending, err));
    *pending = pending_compactions(a, compactions, count);
    return OK;
}

/* New deletes hold the id of their snapshot, so they are written again if another commit takes it.
 * Each round aims further ahead, so that a busy lake cannot starve them. */
static status commit_dated(const committer *to, arena *a, compaction **compactions, size_t count,
                           error *err) {
    aim at = {.missed = true};
    int64_t lead = 0;
    for (int round = 0; at.missed && round < MOST_ROUNDS; round++) {
        lake_head head;
        TRY(lake_read_head(&head, to->lake, err));
        if (round > 1)
            lead += head.snapshot + 1 - at.snapshot + lead / 2;
        at.snapshot = head.snapshot + 1 + lead;
        TRY(pool_for(to->work_context->pool, count, date_one, &(dating){compactions, at.snapshot},
                     err));
        compaction_list pending;
        TRY(publish(&pending, to, a, compactions, count, err));
        if (!pending.count)
            break;
        TRY(commit_group(to, a, pending.items, pending.count, &at, err));
        if (!is_in_time(to))
            break;
    }
    return OK;
}

static bool any_is_dated(compaction *const *compactions, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (compactions[i]->task.kind == TASK_DELETE)
            return true;
    return false;
}

static status commit_round(const committer *to, arena *a, compaction **compactions, size_t count,
                           bool again, error *err) {
    for (size_t i = 0; i < count && again; i++)
        if (is_pending(compactions[i]))
            TRY(catch_up(compactions[i], a, to->lake, err));
    compaction_list pending;
    TRY(publish(&pending, to, a, compactions, count, err));
    for (size_t first = 0, end; first < pending.count; first = end) {
        end = first + group_size(to, pending.items + first, pending.count - first);
        compaction **group = pending.items + first;
        TRY(any_is_dated(group, end - first)
                ? commit_dated(to, a, group, end - first, err)
                : commit_group(to, a, group, end - first, &(aim){0}, err));
    }
    return OK;
}

/* The first round takes all compactions together. Later ones take a compaction at a time, so that
 * little time passes between catching up and committing. */
status commit_compactions(const committer *to, compaction **compactions, size_t count, error *err) {
    SCRATCH(a);
    status result = commit_round(to, a, compactions, count, false, err);
    for (size_t i = 0; i < count; i++) {
        for (int round = 1; result == OK && is_pending(compactions[i]); round++) {
            arena_free(a);
            if (round < MOST_ROUNDS && is_in_time(to))
                result = commit_round(to, a, &compactions[i], 1, true, err);
            else
                compactions[i]->result =
                    fail(&compactions[i]->failure, CONFLICT, "writers kept overtaking it");
        }
    }
    return result;
}
