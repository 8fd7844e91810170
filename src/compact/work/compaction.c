/* Takes a task through survey, data files and delete files. */
#include "compact/work/compaction.h"

#include "base/text.h"
#include "compact/work/assemble.h"
#include "compact/work/copy.h"
#include "compact/work/delete_file.h"
#include "compact/work/order/arrange.h"
#include "compact/work/removal.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LOOKUPS = 32, /* at once, in a bucket */
    MOST_ATTEMPTS = 8
};

void compaction_set_kind(compaction *op, task_kind kind) {
    static const replacement_kind changes[] = {
        [TASK_MERGE] = REPLACE_FILES,           [TASK_PURGE] = REPLACE_FILES,
        [TASK_REWRITE] = REPLACE_FROM_NOW,      [TASK_FLUSH_ROWS] = REPLACE_INLINED_ROWS,
        [TASK_FLUSH_DELETES] = REPLACE_DELETES, [TASK_REWIND] = REPLACE_FILES,
        [TASK_DELETE] = REPLACE_DELETES,        [TASK_END_FILES] = REPLACE_BY_NOTHING,
        [TASK_END_ROWS] = REPLACE_BY_NOTHING,
    };
    op->task.kind = kind;
    op->change.kind = changes[kind];
}

compaction *compaction_new(task_kind kind) {
    compaction *op = calloc(1, sizeof *op);
    if (!op)
        abort();
    compaction_set_kind(op, kind);
    return op;
}

void compaction_free(compaction *op) {
    if (op)
        arena_free(&op->arena);
    free(op);
}

/* Pieces are counted when they are encoded and again when they are spliced, hence the cap. */
void compaction_advance(void *context, int64_t bytes) {
    compaction *op = context;
    const int64_t left = atomic_fetch_sub(&op->unreported_bytes, bytes);
    observer *o = op->work_context->observer;
    if (left > 0)
        o->progress(o, PROGRESS_BYTES, 0, MIN(bytes, left));
}

status compaction_stage(store_file *file, compaction *op, const char *path, error *err) {
    *file = (store_file){.path = path};
    TRY(store_stage(op->work_context->store, &op->arena, file, err));
    LIST_ADD(&op->arena, &op->written, *file);
    return OK;
}

static status write_data(compaction *op, output_plan *plan, error *err) {
    const task *t = &op->task;
    new_file out = {.data = {.path = new_file_path(&op->arena, t->data_folder, t->mark, ".parquet"),
                             .key = new_file_key(&op->arena, &t->options),
                             .bytes = plan->bytes,
                             .rows = plan->rows,
                             .begin = plan->begin,
                             .end = NONE,
                             .partial_max = t->kind == TASK_REWRITE ? NONE : plan->partial_max},
                    .row_id_start = NONE};
    if (!op->projected) {
        store_file file;
        TRY(compaction_stage(&file, op, out.data.path, err));
        const assembly request = {t, plan, file.local, compaction_advance, op};
        TRY(assemble(&out, &op->arena, op->work_context, &request, err));
        store_staged(op->work_context->store, &file);
    }
    LIST_ADD(&op->arena, &op->change.outputs, out);
    return OK;
}

/* The deletions of a segment, moved to where its rows are if it starts at `offset`. */
static void place_in_order(deletion_list *out, arena *a, const segment *s, int layer,
                           int64_t offset) {
    const deletion_list *all = &s->input->deletions;
    int64_t position = s->first;
    for (size_t i = 0; i < all->count; i++) {
        const deletion d = all->items[i];
        if (!segment_holds(s, layer, d.position))
            continue;
        for (; position < d.position; position++)
            offset += segment_holds(s, layer, position);
        LIST_ADD(a, out, (deletion){offset, d.snapshot});
    }
}

/* The deletions of a segment, each with its row's id in place of a position. */
static status list_by_row_id(deletion_list *out, arena *a, compaction *op, const segment *s,
                             int layer, error *err) {
    const deletion_list *all = &s->input->deletions;
    int64_list positions = {0};
    for (size_t i = 0; i < all->count; i++)
        if (segment_holds(s, layer, all->items[i].position))
            LIST_ADD(a, &positions, all->items[i].position);
    identity_list rows;
    TRY(input_file_find_rows(&rows, a, op->work_context, s->input_file, BY_POSITION, &positions,
                             err));
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(
            a, out,
            (deletion){rows.items[i].row_id, deletion_of(all, rows.items[i].position)->snapshot});
    return OK;
}

static const char *local_copy(const compaction *op, const char *path) {
    if (op->adopted)
        return path;
    size_t at = 0;
    while (op->written.items[at].path != path)
        at++;
    return op->written.items[at].local;
}

/* Looks the rows up in the file as it was written, since a second sort could differ. */
static status place_by_row_id(deletion_list *out, arena *a, compaction *op, const output_plan *plan,
                              const new_file *file, error *err) {
    const stored_file *data = &file->data;
    deletion_list by_id = {0};
    for (size_t i = 0; i < plan->segments.count; i++)
        TRY(list_by_row_id(&by_id, a, op, &plan->segments.items[i], plan->layer, err));
    if (!by_id.count)
        return OK;
    LIST_SORT(&by_id, compare_int64);
    int64_list ids = {0};
    for (size_t i = 0; i < by_id.count; i++)
        LIST_ADD(a, &ids, by_id.items[i].position);
    store_file readable = {.path = local_copy(op, data->path), .bytes = data->bytes};
    TRY(store_fetch(op->work_context->store, a, &readable, 1, err));
    parquet_footer footer;
    const input_file written = {.path = data->path,
                                .local = readable.local,
                                .key = data->key,
                                .footer = &footer,
                                .first_row_id = file->row_id_start};
    TRY(parquet_read_footer(&footer, a, written.local, written.key, err));
    identity_list rows;
    TRY(input_file_find_rows(&rows, a, op->work_context, &written, BY_ROW_ID, &ids, err));
    if (rows.count != by_id.count)
        return fail(err, CORRUPT, "two of its live rows have the same row id");
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(a, out,
                 (deletion){rows.items[i].position,
                            deletion_of(&by_id, rows.items[i].row_id)->snapshot});
    return OK;
}

static status place_deletions(deletion_list *out, arena *a, compaction *op, size_t output,
                              error *err) {
    if (op->task.kind == TASK_FLUSH_DELETES) {
        *out = op->survey.inputs[0].deletions;
        return OK;
    }
    const output_plan *plan = &op->survey.outputs.items[output];
    const new_file *file = &op->change.outputs.items[output];
    /* A survey does not tell in which order another process joined the segments. */
    if ((op->task.sort.count || op->adopted) && !op->projected)
        return place_by_row_id(out, a, op, plan, file, err);
    int64_t offset = 0;
    for (size_t i = 0; i < plan->segments.count; i++) {
        place_in_order(out, a, &plan->segments.items[i], plan->layer, offset);
        offset += plan->segments.items[i].rows;
    }
    /* The order is confirmed once against the file as written. Catching up must be quick, and
     * a rewind, whose row ids may repeat, is a single scan. */
    if (op->projected || op->state == COMPACTION_WORKED || op->task.kind == TASK_REWIND ||
        file->row_id_start != NONE || !out->count)
        return OK;
    deletion_list found = {0};
    TRY(place_by_row_id(&found, a, op, plan, file, err));
    if (found.count != out->count ||
        memcmp(found.items, out->items, out->count * sizeof(deletion)) != 0)
        return fail(err, FAILED, "the rows of %s were written out of order", file->data.path);
    return OK;
}

status compaction_write_deletes(compaction *op, new_file *out, const deletion_list *deletions,
                                error *err) {
    out->deletes = deletions->count ? plan_delete_file(&op->arena, &op->task, &out->data, deletions)
                                    : (stored_file){0};
    if (!deletions->count || op->projected)
        return OK;
    store_file file;
    TRY(compaction_stage(&file, op, out->deletes.path, err));
    TRY(write_delete_file(&out->deletes, op->work_context, file.local, out->data.path, deletions,
                          err));
    store_staged(op->work_context->store, &file);
    return OK;
}

static bool has_changed(const compaction *op, size_t output) {
    if (op->task.kind == TASK_FLUSH_DELETES)
        return true;
    const segment_list *segments = &op->survey.outputs.items[output].segments;
    for (size_t i = 0; i < segments->count; i++)
        if (segments->items[i].input->changed)
            return true;
    return false;
}

static status write_deletes(compaction *op, error *err) {
    for (size_t i = 0; i < op->change.outputs.count && !op->task.arranges; i++) {
        if (op->state == COMPACTION_WORKED && !has_changed(op, i))
            continue;
        SCRATCH(work);
        deletion_list deletions = {0};
        TRY(place_deletions(&deletions, work, op, i, err));
        TRY(compaction_write_deletes(op, &op->change.outputs.items[i], &deletions, err));
    }
    return OK;
}

static void list_inputs(compaction *op) {
    op->change.inputs.count = 0;
    for (size_t i = 0; i < op->task.inputs.count && op->task.kind != TASK_FLUSH_ROWS; i++)
        if (!op->survey.inputs[i].left_out)
            LIST_ADD(&op->arena, &op->change.inputs, op->task.inputs.items[i]);
}

static bool is_worth_doing(const task *t, const survey *s) {
    if (t->kind == TASK_MERGE)
        return s->outputs.count < s->used_inputs;
    if (t->arranges)
        return s->used_inputs == t->inputs.count;
    return s->used_inputs > 0 && s->dropped_rows >= t->least_dropped_rows;
}

static status find_input(void *context, size_t index, error *err) {
    const compaction *op = context;
    const data_file *f = &op->task.inputs.items[index];
    store_object found;
    TRY(store_stat(&found, op->work_context->store, f->file.path, err));
    return found.bytes == f->file.bytes ? OK : fail(err, CORRUPT, "its size is not as recorded");
}

static bool inputs_are_there(compaction *op) {
    SCRATCH(a);
    const file_list *inputs = &op->task.inputs;
    const bool is_near = store_traits_of(op->task.data_folder)->cheap_stat;
    pool *threads = pool_open(a, is_near ? 1 : (int)MIN(inputs->count, MOST_LOOKUPS));
    error ignored; /* the survey meets the same fault, and tells of it */
    return pool_for(threads, inputs->count, find_input, op, &ignored) == OK;
}

/* The catalog does not tell where deleted rows go, which types an added file has, or whether a file
 * is lost. */
static bool needs_survey(compaction *op) {
    if (op->imagined)
        return false;
    for (size_t i = 0; i < op->task.inputs.count && op->task.kind != TASK_REWRITE; i++)
        if (data_file_deleted_rows(&op->task.inputs.items[i]) || op->task.inputs.items[i].mapping)
            return true;
    return !op->projected || op->work_context->check || !inputs_are_there(op);
}

static status survey_and_write(compaction *op, error *err) {
    if (needs_survey(op))
        TRY(survey_task(&op->survey, &op->arena, op->work_context, &op->task, err));
    else
        survey_estimate(&op->survey, &op->arena, &op->task);
    if (!is_worth_doing(&op->task, &op->survey))
        op->state = COMPACTION_IDLE;
    else if (op->task.arranges)
        return arrange_outputs(op, err);
    for (size_t i = 0; i < op->survey.outputs.count && op->state != COMPACTION_IDLE; i++)
        TRY(write_data(op, &op->survey.outputs.items[i], err));
    return OK;
}

/* Gives the failure as the reason of the inputs that it was found to lie with, if there are any. */
static bool leaves_out_more(compaction *op, status result, const error *err) {
    bool any = false;
    for (size_t i = 0; i < op->task.inputs.count; i++) {
        surveyed_input *in = &op->survey.inputs[i];
        if (in->faulty && !in->left_out)
            any |= survey_excuse(in, &op->arena, &op->task, result, err) == OK;
    }
    return any;
}

/* Damaged pages show only as they are decoded. The task then starts again without their files. */
static status replace_data(compaction *op, error *err) {
    for (int attempt = 1;; attempt++) {
        const status result = survey_and_write(op, err);
        if (result == OK || attempt == MOST_ATTEMPTS || !leaves_out_more(op, result, err))
            return result;
        compaction_clean_up(op);
        op->change.outputs.count = 0;
    }
}

static status keep_data(compaction *op, error *err) {
    surveyed_input *in = op->survey.inputs = NEW(&op->arena, surveyed_input);
    in->file = &op->task.inputs.items[0];
    const status result =
        read_deletions(&in->deletions, &op->arena, op->work_context, in->file, NULL, err);
    if (result != OK) {
        op->state = COMPACTION_IDLE;
        return survey_excuse(in, &op->arena, &op->task, result, err);
    }
    LIST_ADD(&op->arena, &op->change.outputs, (new_file){.data = in->file->file});
    if (op->task.as_of)
        forget_later_deletions(&in->deletions, *op->task.as_of);
    return OK;
}

status compaction_work(compaction *op, error *err) {
    if (task_removes_rows(&op->task))
        return removal_work(op, err);
    const int64_t bytes = task_input_bytes(&op->task);
    op->unreported_bytes = bytes;
    status result =
        op->task.kind == TASK_FLUSH_DELETES ? keep_data(op, err) : replace_data(op, err);
    if (result == OK) {
        list_inputs(op);
        result = write_deletes(op, err);
    }
    if (result == OK && op->state != COMPACTION_IDLE)
        op->state = COMPACTION_WORKED;
    compaction_advance(op, bytes);
    return result;
}

static bool has_all(const deletion_list *now, const deletion_list *before) {
    for (size_t i = 0; i < before->count; i++) {
        const deletion *d = deletion_of(now, before->items[i].position);
        if (!d || d->snapshot != before->items[i].snapshot)
            return false;
    }
    return true;
}

static status catch_up_input(compaction *op, surveyed_input *in, const data_file *now, error *err) {
    /* A rewrite's outputs have no past in which a newer delete could stand, and the feed would show
     * the row as new. An ended file must not get a back-dated delete file. */
    if (!now || op->task.kind == TASK_REWRITE ||
        (op->task.kind == TASK_FLUSH_DELETES &&
         (now->file.end != NONE ||
          (!now->inlined_deletes.count && !data_file_has_undated_deletes(now)))))
        return fail(err, CONFLICT, "another writer changed %s", in->file->file.path);
    /* Since another process planned it, the catalog may have been restored and gone another way. */
    const deletion_list planned =
        op->adopted && !in->caught_up ? in->deletions : (deletion_list){0};
    if (!in->caught_up) {
        in->caught_up = NEW(&op->arena, arena);
        arena_adopt(&op->arena, in->caught_up);
    }
    arena_free(in->caught_up);
    *in->file = data_file_copy(in->caught_up, now);
    TRY(read_deletions(&in->deletions, in->caught_up, op->work_context, in->file, NULL, err));
    int64_t still_deleted = 0;
    for (size_t i = 0; i < in->deletions.count && in->layers; i++)
        still_deleted += in->layers[in->deletions.items[i].position] == LAYER_DROPPED;
    if (still_deleted != in->dropped_rows || !has_all(&in->deletions, &planned))
        return fail(err, CONFLICT, "deleted rows of %s were brought back", in->file->file.path);
    return OK;
}

/* The same task gives the same survey, which tells where the other process put each row. */
static status survey_again(compaction *op, error *err) {
    if (op->task.kind == TASK_REWRITE)
        return fail(err, CONFLICT, "a writer has deleted more rows of its inputs; plan again");
    if (survey_task(&op->survey, &op->arena, op->work_context, &op->task, err) != OK)
        return fail_within(err, "it cannot take on newer deletes");
    bool same = op->survey.outputs.count == op->change.outputs.count &&
                op->survey.used_inputs == op->change.inputs.count;
    for (size_t i = 0; same && i < op->change.outputs.count; i++)
        same = op->survey.outputs.items[i].rows == op->change.outputs.items[i].data.rows;
    return same ? OK : fail(err, CONFLICT, "its outputs are not those that its task gives here");
}

status compaction_catch_up(compaction *op, const file_list *now, error *err) {
    if (task_removes_rows(&op->task))
        return removal_catch_up_files(op, now, err);
    if (op->adopted && !op->survey.inputs)
        TRY(survey_again(op, err));
    assert(op->survey.inputs || !op->task.inputs.count);
    int64_t more_deletes = 0;
    for (size_t i = 0; i < op->task.inputs.count; i++) {
        surveyed_input *in = &op->survey.inputs[i];
        const data_file *current = file_list_find(now, in->file->file.id);
        in->changed = !in->left_out && (!current || !data_file_same_deletes(in->file, current));
        /* That may have been a rewrite, whose change feed deletes in a merged file would alter. */
        if (op->adopted && in->changed && current && current->file.end != NONE)
            return fail(err, CONFLICT, "an input has been rewritten or deleted whole; plan again");
        if (in->changed && current)
            more_deletes += current->file.end != NONE ? current->file.rows
                                                      : data_file_deleted_rows(current) -
                                                            data_file_deleted_rows(in->file);
        if (more_deletes > MOST_DELETES)
            return fail(err, CONFLICT, "a writer deleted much of what it was compacting");
        if (in->changed)
            TRY(catch_up_input(op, in, current, err));
    }
    list_inputs(op);
    return write_deletes(op, err);
}

const surveyed_input *compaction_first_fault(const compaction *op) {
    for (size_t i = 0; op->survey.inputs && i < op->task.inputs.count; i++)
        if (op->survey.inputs[i].faulty && op->survey.inputs[i].reason)
            return &op->survey.inputs[i];
    return NULL;
}

static void tell_reasons(compaction *op, const char *table, const char *verb, hash_set *told,
                         bool faulty) {
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; op->survey.inputs && i < op->task.inputs.count; i++) {
        const surveyed_input *in = &op->survey.inputs[i];
        if (in->reason && in->faulty == faulty &&
            hash_set_add(told, hash_text(in->file->file.path)) && !count++)
            first = in->reason;
    }
    if (count)
        observer_tell(op->work_context->observer, faulty ? NOTICE_PROBLEM : NOTICE_INFO, table,
                      "%s skipped%s: %s", verb,
                      count > 1 ? arena_printf(&op->arena, " %zu files, the first because", count)
                      : op->task.kind == TASK_FLUSH_ROWS ? " some rows"
                                                         : " a file",
                      first);
}

void compaction_tell_left_out(compaction *op, const char *table, const char *verb, hash_set *told) {
    tell_reasons(op, table, verb, told, true);
    tell_reasons(op, table, verb, told, false);
}

static bool is_output(const compaction *op, const char *path) {
    for (size_t i = 0; i < op->change.outputs.count; i++) {
        const new_file *out = &op->change.outputs.items[i];
        if (text_equal(out->data.path, path) || text_equal(out->deletes.path, path))
            return true;
    }
    return false;
}

/* What cannot be removed now is an orphan, which a later sweep takes. */
void compaction_clean_up(compaction *op) {
    const bool committed = op->state == COMPACTION_COMMITTED || op->state == COMPACTION_IN_DOUBT;
    LIST(store_removal) unused = {0};
    for (size_t i = 0; i < op->written.count; i++)
        if (!committed || !is_output(op, op->written.items[i].path))
            LIST_ADD(&op->arena, &unused, (store_removal){.path = op->written.items[i].path});
    error ignored;
    if (unused.count)
        (void)store_remove(op->work_context->store, &op->arena, unused.items, unused.count,
                           &ignored);
    op->written.count = op->published = 0;
}
