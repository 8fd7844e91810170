/* Takes the found rows out. A file is written anew without them, for the same span of snapshots,
 * and its deletes move to their rows' new positions. Its data does not depend on its deletes, so a
 * writer that deletes more costs only a new delete file. */
#include "edit/erase/table_erasure.h"

#include "base/stop.h"
#include "base/text.h"
#include "compact/work/as_of.h"
#include "lake/history/snapshots.h"
#include "lake/history/tokens.h"

#include <inttypes.h>

enum {
    MOST_FILES_PER_COMMIT = 200,
    MOST_ATTEMPTS = 100
};
static const int64_t most_bytes_per_commit = INT64_C(4) << 30;
static const char message[] = COMMIT_MESSAGE_ERASE;

typedef struct excision {
    replacement change; /* of one input, by at most one output */
    searched_file *found;
    bool settled; /* its output is the catalog's, may be so, or has been removed */
} excision;

typedef struct batch {
    table_erasure *erasure;
    arena *arena;
    as_of whole_history;
    LIST(excision *) items;
} batch;

void erasure_count_file(table_erasure *e, const data_file *f, const searched_file *found) {
    erase_outcome *out = e->outcome;
    out->versions += (int64_t)found->rows.count;
    out->files_rewritten++;
    out->bytes_rewritten += f->file.bytes;
    LIST_ADD(e->arena, &out->replaced, arena_strdup(e->arena, f->file.path));
    for (size_t i = 0; i < f->delete_files.count; i++)
        LIST_ADD(e->arena, &out->replaced, arena_strdup(e->arena, f->delete_files.items[i].path));
}

void erasure_count_inlined(table_erasure *e, size_t versions) {
    e->outcome->versions += (int64_t)versions;
    e->outcome->inlined_rows += (int64_t)versions;
}

static status write_data(excision *x, const batch *b, const data_file *f, error *err) {
    const identity_list *rows = &x->found->rows;
    x->change = (replacement){.kind = REPLACE_FILES, .table = b->erasure->table};
    if ((int64_t)rows->count < f->file.rows) {
        SCRATCH(work);
        bool *picks = NEW_ARRAY(work, bool, (size_t)f->file.rows);
        for (int64_t i = 0; i < f->file.rows; i++)
            picks[i] = true;
        for (size_t i = 0; i < rows->count; i++)
            picks[rows->items[i].position] = false;
        as_of at = b->whole_history;
        at.picks = picks;
        at.undated = !x->found->embeds_snapshots;
        data_file bare = *f;
        bare.delete_files.count = bare.inlined_deletes.count = 0;
        TRY(as_of_write(&x->change, b->arena, &at, TASK_REWIND, &bare, err));
        x->change.outputs.items[0].data.partial_max = f->file.partial_max;
    }
    x->change.inputs.count = 0;
    LIST_ADD(b->arena, &x->change.inputs, *f);
    return OK;
}

static deletion_list move_deletions(arena *a, const deletion_list *all,
                                    const identity_list *erased) {
    deletion_list moved = {0};
    for (size_t i = 0, before = 0; i < all->count; i++) {
        const deletion d = all->items[i];
        while (before < erased->count && erased->items[before].position < d.position)
            before++;
        if (before == erased->count || erased->items[before].position != d.position)
            LIST_ADD(a, &moved, (deletion){d.position - (int64_t)before, d.snapshot});
    }
    return moved;
}

/* Gives the output the deletes that the input has, in place of any that it had. */
static status write_deletes(excision *x, const batch *b, error *err) {
    if (!x->change.outputs.count)
        return OK;
    const data_file *f = &x->change.inputs.items[0];
    new_file *out = &x->change.outputs.items[0];
    replacement deletes = x->change;
    deletes.kind = REPLACE_DELETES;
    as_of_discard(&b->whole_history, &deletes);
    out->deletes = (stored_file){0};
    out->data.end = f->file.end;
    SCRATCH(work);
    deletion_list all;
    TRY(as_of_read_deletions(&all, work, &b->whole_history, f, err));
    const data_file moved = {.file = out->data,
                             .mapping_id = NONE,
                             .inlined_deletes = move_deletions(work, &all, &x->found->rows)};
    if (!moved.inlined_deletes.count)
        return OK;
    TRY(as_of_write(&deletes, work, &b->whole_history, TASK_FLUSH_DELETES, &moved, err));
    out->deletes = stored_file_copy(b->arena, deletes.outputs.items[0].deletes);
    return OK;
}

static void discard(excision *x, const batch *b) {
    if (!x->settled)
        as_of_discard(&b->whole_history, &x->change);
    x->settled = true;
}

static status excuse(excision *x, const batch *b, status result, const error *err) {
    if (!erasure_can_pass_over(result))
        return result;
    discard(x, b);
    x->found->fault =
        arena_printf(b->erasure->arena, "it cannot be written anew: %s", err->message);
    return OK;
}

/* Once such a file has left the catalog, nothing else tells that it was this table's. */
static status note_added_files(const batch *b, error *err) {
    const table_erasure *e = b->erasure;
    text_list paths = {0};
    for (size_t i = 0; i < b->items.count && !e->request->source; i++) {
        const data_file *f = &b->items.items[i]->change.inputs.items[0];
        if (f->mapping || !text_starts_with(f->file.path, e->table->folder))
            LIST_ADD(b->arena, &paths, f->file.path);
    }
    return lake_note_erased_files(e->lake, e->table->id, &paths, err);
}

static status commit_files(const batch *b, excision *const *items, size_t count, error *err) {
    table_erasure *e = b->erasure;
    SCRATCH(work);
    replacement_commit commit = {.items = NEW_ARRAY(work, replacement *, count),
                                 .count = count,
                                 .message = message,
                                 .in_place = e->request->source != NULL,
                                 .dropped_tables_too = true};
    for (size_t i = 0; i < count; i++)
        commit.items[i] = &items[i]->change;
    const status result = lake_commit_replacements(e->lake, work, &commit, err);
    for (size_t i = 0; i < count; i++) {
        excision *x = items[i];
        const bool landed = result == OK && x->change.outcome == REPLACEMENT_COMMITTED;
        x->settled = landed || commit.in_doubt;
        if (landed)
            erasure_count_file(e, &x->change.inputs.items[0], x->found);
        if (landed && !commit.in_place)
            e->outcome->snapshot = commit.snapshot;
    }
    return result;
}

/* Alone, so that little time passes between reading the deletes and committing. */
static status catch_up(excision *x, const batch *b, error *err) {
    for (int i = 0; i < MOST_ATTEMPTS && x->change.outcome == REPLACEMENT_OUTDATED; i++) {
        file_list now;
        TRY(lake_read_files(&now, b->arena, b->erasure->lake, &(int64_list){&x->found->id, 1, 1},
                            err));
        if (!now.count)
            break;
        x->change.inputs = now;
        const status result = write_deletes(x, b, err);
        if (result != OK)
            return excuse(x, b, result, err);
        TRY(commit_files(b, &x, 1, err));
    }
    return OK;
}

/* Takes files from the one before `*end` down, as the newest hold the rows that writers can move.
 */
static status run_batch(batch *b, size_t *end, error *err) {
    table_erasure *e = b->erasure;
    for (int64_t bytes = 0;
         *end && b->items.count < MOST_FILES_PER_COMMIT && bytes < most_bytes_per_commit;) {
        const data_file *f = &e->files.items[--*end];
        searched_file *found = &e->searched[*end];
        if (!found->rows.count || found->fault)
            continue;
        excision *x = NEW(b->arena, excision);
        x->found = found;
        LIST_ADD(b->arena, &b->items, x);
        status result = write_data(x, b, f, err);
        if (result == OK)
            result = write_deletes(x, b, err);
        TRY(excuse(x, b, result, err));
        b->items.count -= result != OK;
        bytes += f->file.bytes;
    }
    if (!b->items.count)
        return OK;
    TRY(note_added_files(b, err));
    TRY(commit_files(b, b->items.items, b->items.count, err));
    for (size_t i = 0; i < b->items.count; i++)
        TRY(catch_up(b->items.items[i], b, err));
    return OK;
}

static status excise_files(table_erasure *e, error *err) {
    for (size_t end = e->files.count; end;) {
        TRY(stop_check(err));
        SCRATCH(a);
        batch b = {.erasure = e,
                   .arena = a,
                   .whole_history = {.work_context = e->work_context,
                                     .lake = e->lake,
                                     .layout = e->layout,
                                     .snapshot = INT64_MAX - 1}};
        const status result = run_batch(&b, &end, err);
        for (size_t i = 0; i < b.items.count; i++)
            discard(b.items.items[i], &b);
        TRY(result);
    }
    return OK;
}

typedef struct amendment {
    const table_erasure *erasure;
    lake_writer write;
    void *context;
    int64_t *snapshot;
} amendment;

static status amend(const char **tokens, lake *l, arena *a, void *context, int64_t snapshot,
                    error *err) {
    const amendment *change = context;
    const int64_t id = change->erasure->table->id;
    *tokens = arena_printf(a, "merge_adjacent:%" PRId64 ",inline_flush:%" PRId64, id, id);
    *change->snapshot = snapshot;
    return change->write(l, a, change->context, err);
}

status erasure_commit(table_erasure *e, lake_writer write, void *context, int64_t *snapshot,
                      error *err) {
    if (e->request->source) {
        lake_head head;
        TRY(lake_read_head(&head, e->lake, err));
        *snapshot = head.snapshot;
        return lake_write(e->lake, write, context, err);
    }
    SCRATCH(a);
    replacement *no_files = &(replacement){.kind = REPLACE_FILES, .table = e->table};
    replacement_commit commit = {.items = &no_files,
                                 .count = 1,
                                 .message = message,
                                 .amend = amend,
                                 .context = &(amendment){e, write, context, snapshot}};
    TRY(lake_commit_replacements(e->lake, a, &commit, err));
    e->outcome->snapshot = commit.snapshot;
    return OK;
}

typedef struct inlined_removal {
    const inlined_find *find;
    size_t removed;
} inlined_removal;

/* The versions are read again under the claim, so that no update can add one. */
static status remove_versions(lake *l, arena *a, void *context, error *err) {
    inlined_removal *r = context;
    const inlined_find *find = r->find;
    version_list stored;
    TRY(lake_read_versions(&stored, a, l, find->name, &find->versions, err));
    r->removed = stored.count;
    return lake_delete_versions(l, a, find->name, &stored, true, err);
}

status erasure_excise(table_erasure *e, error *err) {
    for (size_t i = 0; i < e->inlined.count; i++) {
        inlined_removal r = {.find = &e->inlined.items[i]};
        if (r.find->versions.count)
            TRY(erasure_commit(e, remove_versions, &r, &(int64_t){0}, err));
        erasure_count_inlined(e, r.removed);
    }
    return excise_files(e, err);
}
