/* Takes a task through survey, data files and delete files. */
#include "compact/work/compaction.h"

#include "base/text.h"
#include "compact/work/assemble.h"
#include "compact/work/copy.h"
#include "compact/work/delete_file.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ATTEMPTS = 8
};

void job_set_kind(job *j, task_kind kind) {
    static const replacement_kind changes[] = {
        [TASK_MERGE] = REPLACE_FILES,           [TASK_PURGE] = REPLACE_FILES,
        [TASK_REWRITE] = REPLACE_FROM_NOW,      [TASK_FLUSH_ROWS] = REPLACE_INLINED_ROWS,
        [TASK_FLUSH_DELETES] = REPLACE_DELETES, [TASK_REWIND] = REPLACE_FILES,
    };
    j->task.kind = kind;
    j->change.kind = changes[kind];
}

job *job_new(task_kind kind) {
    job *j = calloc(1, sizeof *j);
    if (!j)
        abort();
    job_set_kind(j, kind);
    return j;
}

void job_free(job *j) {
    if (j)
        arena_free(&j->arena);
    free(j);
}

/* Pieces are counted when they are encoded and again when they are spliced, hence the cap. */
static void report_progress(void *context, int64_t bytes) {
    job *j = context;
    const int64_t left = atomic_fetch_sub(&j->unreported_bytes, bytes);
    observer *o = j->workshop->observer;
    if (left > 0)
        o->progress(o, PROGRESS_BYTES, 0, MIN(bytes, left));
}

static status stage(store_file *file, job *j, const char *path, error *err) {
    *file = (store_file){.path = path};
    TRY(store_stage(j->workshop->store, &j->arena, file, err));
    LIST_ADD(&j->arena, &j->written, *file);
    return OK;
}

static status write_data(job *j, output_plan *plan, error *err) {
    const task *t = &j->task;
    new_file out = {.data = {.path = new_file_path(&j->arena, t->data_folder, t->mark, ".parquet"),
                             .key = new_file_key(&j->arena, &t->options),
                             .bytes = plan->bytes,
                             .rows = plan->rows,
                             .begin = plan->begin,
                             .end = NONE,
                             .partial_max = t->kind == TASK_REWRITE ? NONE : plan->partial_max},
                    .row_id_start = NONE};
    if (!j->projected) {
        store_file file;
        TRY(stage(&file, j, out.data.path, err));
        const assembly request = {t, plan, file.local, report_progress, j};
        TRY(assemble(&out, &j->arena, j->workshop, &request, err));
        store_staged(j->workshop->store, &file);
    }
    LIST_ADD(&j->arena, &j->change.outputs, out);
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
static status list_by_row_id(deletion_list *out, arena *a, job *j, const segment *s, int layer,
                             error *err) {
    const deletion_list *all = &s->input->deletions;
    int64_list positions = {0};
    for (size_t i = 0; i < all->count; i++)
        if (segment_holds(s, layer, all->items[i].position))
            LIST_ADD(a, &positions, all->items[i].position);
    identity_list rows;
    TRY(source_find_rows(&rows, a, j->workshop, s->source, BY_POSITION, &positions, err));
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(
            a, out,
            (deletion){rows.items[i].row_id, deletion_of(all, rows.items[i].position)->snapshot});
    return OK;
}

static const char *local_copy(const job *j, const char *path) {
    if (j->adopted)
        return path;
    size_t at = 0;
    while (j->written.items[at].path != path)
        at++;
    return j->written.items[at].local;
}

/* Looks the rows up in the file as it was written, since a second sort could differ. */
static status place_by_row_id(deletion_list *out, arena *a, job *j, const output_plan *plan,
                              const new_file *file, error *err) {
    const stored_file *data = &file->data;
    deletion_list by_id = {0};
    for (size_t i = 0; i < plan->segments.count; i++)
        TRY(list_by_row_id(&by_id, a, j, &plan->segments.items[i], plan->layer, err));
    if (!by_id.count)
        return OK;
    LIST_SORT(&by_id, compare_int64);
    int64_list ids = {0};
    for (size_t i = 0; i < by_id.count; i++)
        LIST_ADD(a, &ids, by_id.items[i].position);
    store_file readable = {.path = local_copy(j, data->path), .bytes = data->bytes};
    TRY(store_fetch(j->workshop->store, a, &readable, 1, err));
    parquet_footer footer;
    const source written = {.path = data->path,
                            .local = readable.local,
                            .key = data->key,
                            .footer = &footer,
                            .first_row_id = file->row_id_start};
    TRY(parquet_read_footer(&footer, a, written.local, written.key, err));
    identity_list rows;
    TRY(source_find_rows(&rows, a, j->workshop, &written, BY_ROW_ID, &ids, err));
    if (rows.count != by_id.count)
        return fail(err, CORRUPT, "two of its live rows have the same row id");
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(a, out,
                 (deletion){rows.items[i].position,
                            deletion_of(&by_id, rows.items[i].row_id)->snapshot});
    return OK;
}

static status place_deletions(deletion_list *out, arena *a, job *j, size_t output, error *err) {
    if (j->task.kind == TASK_FLUSH_DELETES) {
        *out = j->survey.inputs[0].deletions;
        return OK;
    }
    const output_plan *plan = &j->survey.outputs.items[output];
    const new_file *file = &j->change.outputs.items[output];
    /* A survey does not tell in which order another process joined the segments. */
    if ((j->task.sort.count || j->adopted) && !j->projected)
        return place_by_row_id(out, a, j, plan, file, err);
    int64_t offset = 0;
    for (size_t i = 0; i < plan->segments.count; i++) {
        place_in_order(out, a, &plan->segments.items[i], plan->layer, offset);
        offset += plan->segments.items[i].rows;
    }
    /* The order is confirmed once against the file as written. Catching up must be quick, and
     * a rewind, whose row ids may repeat, is a single scan. */
    if (j->projected || j->state == JOB_WORKED || j->task.kind == TASK_REWIND ||
        file->row_id_start != NONE || !out->count)
        return OK;
    deletion_list found = {0};
    TRY(place_by_row_id(&found, a, j, plan, file, err));
    if (found.count != out->count ||
        memcmp(found.items, out->items, out->count * sizeof(deletion)) != 0)
        return fail(err, FAILED, "DuckDB wrote the rows of %s out of order", file->data.path);
    return OK;
}

static status write_deletes_of(job *j, size_t output, arena *work, error *err) {
    new_file *out = &j->change.outputs.items[output];
    deletion_list deletions = {0};
    TRY(place_deletions(&deletions, work, j, output, err));
    out->deletes = deletions.count ? plan_delete_file(&j->arena, &j->task, &out->data, &deletions)
                                   : (stored_file){0};
    if (!deletions.count || j->projected)
        return OK;
    store_file file;
    TRY(stage(&file, j, out->deletes.path, err));
    TRY(write_delete_file(&out->deletes, j->workshop, file.local, out->data.path, &deletions, err));
    store_staged(j->workshop->store, &file);
    return OK;
}

static bool has_changed(const job *j, size_t output) {
    if (j->task.kind == TASK_FLUSH_DELETES)
        return true;
    const segment_list *segments = &j->survey.outputs.items[output].segments;
    for (size_t i = 0; i < segments->count; i++)
        if (segments->items[i].input->changed)
            return true;
    return false;
}

static status write_deletes(job *j, error *err) {
    for (size_t i = 0; i < j->change.outputs.count; i++) {
        if (j->state == JOB_WORKED && !has_changed(j, i))
            continue;
        SCRATCH(work);
        TRY(write_deletes_of(j, i, work, err));
    }
    return OK;
}

static void list_inputs(job *j) {
    j->change.inputs.count = 0;
    for (size_t i = 0; i < j->task.inputs.count && j->task.kind != TASK_FLUSH_ROWS; i++)
        if (!j->survey.inputs[i].left_out)
            LIST_ADD(&j->arena, &j->change.inputs, j->task.inputs.items[i]);
}

static bool is_worth_doing(const task *t, const survey *s) {
    if (t->kind == TASK_MERGE)
        return s->outputs.count < s->used_inputs;
    return s->used_inputs > 0 && s->dropped_rows >= t->least_dropped_rows;
}

/* The catalog tells neither where deleted rows go, nor which types an added file has. */
static bool needs_survey(const job *j) {
    for (size_t i = 0; i < j->task.inputs.count && j->task.kind != TASK_REWRITE; i++)
        if (data_file_deleted_rows(&j->task.inputs.items[i]) || j->task.inputs.items[i].mapping)
            return true;
    return !j->projected || (j->workshop->check && !j->imagined);
}

static status survey_and_write(job *j, error *err) {
    if (needs_survey(j))
        TRY(survey_task(&j->survey, &j->arena, j->workshop, &j->task, err));
    else
        survey_estimate(&j->survey, &j->arena, &j->task);
    if (!is_worth_doing(&j->task, &j->survey))
        j->state = JOB_IDLE;
    for (size_t i = 0; i < j->survey.outputs.count && j->state != JOB_IDLE; i++)
        TRY(write_data(j, &j->survey.outputs.items[i], err));
    return OK;
}

/* Gives the failure as the reason of the inputs that it was found to lie with, if there are any. */
static bool leaves_out_more(job *j, status result, const error *err) {
    bool any = false;
    for (size_t i = 0; i < j->task.inputs.count; i++) {
        surveyed_input *in = &j->survey.inputs[i];
        if (in->faulty && !in->left_out)
            any |= survey_excuse(in, &j->arena, &j->task, result, err) == OK;
    }
    return any;
}

/* Damaged pages show only as they are decoded. The task then starts again without their files. */
static status replace_data(job *j, error *err) {
    for (int attempt = 1;; attempt++) {
        const status result = survey_and_write(j, err);
        if (result == OK || attempt == MOST_ATTEMPTS || !leaves_out_more(j, result, err))
            return result;
        job_clean_up(j);
        j->change.outputs.count = 0;
    }
}

static status keep_data(job *j, error *err) {
    surveyed_input *in = j->survey.inputs = NEW(&j->arena, surveyed_input);
    in->file = &j->task.inputs.items[0];
    const status result =
        read_deletions(&in->deletions, &j->arena, j->workshop, in->file, NULL, err);
    if (result != OK) {
        j->state = JOB_IDLE;
        return survey_excuse(in, &j->arena, &j->task, result, err);
    }
    LIST_ADD(&j->arena, &j->change.outputs, (new_file){.data = in->file->file});
    if (j->task.as_of)
        forget_later_deletions(&in->deletions, *j->task.as_of);
    return OK;
}

status job_work(job *j, error *err) {
    const int64_t bytes = task_input_bytes(&j->task);
    j->unreported_bytes = bytes;
    status result = j->task.kind == TASK_FLUSH_DELETES ? keep_data(j, err) : replace_data(j, err);
    if (result == OK) {
        list_inputs(j);
        result = write_deletes(j, err);
    }
    if (result == OK && j->state != JOB_IDLE)
        j->state = JOB_WORKED;
    report_progress(j, bytes);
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

static status catch_up_input(job *j, surveyed_input *in, const data_file *now, error *err) {
    /* A rewrite's outputs have no past in which a newer delete could stand, and the feed would show
     * the row as new. An ended file must not get a back-dated delete file. */
    if (!now || j->task.kind == TASK_REWRITE ||
        (j->task.kind == TASK_FLUSH_DELETES &&
         (now->file.end != NONE ||
          (!now->inlined_deletes.count && !data_file_has_undated_deletes(now)))))
        return fail(err, CONFLICT, "another writer changed %s", in->file->file.path);
    /* Since another process planned it, the catalog may have been restored and gone another way. */
    const deletion_list planned = j->adopted && !in->caught_up ? in->deletions : (deletion_list){0};
    if (!in->caught_up) {
        in->caught_up = NEW(&j->arena, arena);
        arena_adopt(&j->arena, in->caught_up);
    }
    arena_free(in->caught_up);
    *in->file = data_file_copy(in->caught_up, now);
    TRY(read_deletions(&in->deletions, in->caught_up, j->workshop, in->file, NULL, err));
    int64_t still_deleted = 0;
    for (size_t i = 0; i < in->deletions.count && in->layers; i++)
        still_deleted += in->layers[in->deletions.items[i].position] == LAYER_DROPPED;
    if (still_deleted != in->dropped_rows || !has_all(&in->deletions, &planned))
        return fail(err, CONFLICT, "deleted rows of %s were brought back", in->file->file.path);
    return OK;
}

/* The same task gives the same survey, which tells where the other process put each row. */
static status survey_again(job *j, error *err) {
    if (j->task.kind == TASK_REWRITE)
        return fail(err, CONFLICT, "a writer has deleted more rows of its inputs; plan again");
    if (survey_task(&j->survey, &j->arena, j->workshop, &j->task, err) != OK)
        return fail_within(err, "it cannot take on newer deletes");
    bool same = j->survey.outputs.count == j->change.outputs.count &&
                j->survey.used_inputs == j->change.inputs.count;
    for (size_t i = 0; same && i < j->change.outputs.count; i++)
        same = j->survey.outputs.items[i].rows == j->change.outputs.items[i].data.rows;
    return same ? OK : fail(err, CONFLICT, "its outputs are not those that its task gives here");
}

status job_catch_up(job *j, const file_list *now, error *err) {
    if (j->adopted && !j->survey.inputs)
        TRY(survey_again(j, err));
    assert(j->survey.inputs || !j->task.inputs.count);
    int64_t more_deletes = 0;
    for (size_t i = 0; i < j->task.inputs.count; i++) {
        surveyed_input *in = &j->survey.inputs[i];
        const data_file *current = file_list_find(now, in->file->file.id);
        in->changed = !in->left_out && (!current || !data_file_same_deletes(in->file, current));
        /* That may have been a rewrite, whose change feed deletes in a merged file would alter. */
        if (j->adopted && in->changed && current && current->file.end != NONE)
            return fail(err, CONFLICT, "an input has been rewritten or deleted whole; plan again");
        if (in->changed && current)
            more_deletes += current->file.end != NONE ? current->file.rows
                                                      : data_file_deleted_rows(current) -
                                                            data_file_deleted_rows(in->file);
        if (more_deletes > MOST_DELETES)
            return fail(err, CONFLICT, "a writer deleted much of what it was compacting");
        if (in->changed)
            TRY(catch_up_input(j, in, current, err));
    }
    list_inputs(j);
    return write_deletes(j, err);
}

const surveyed_input *job_first_fault(const job *j) {
    for (size_t i = 0; j->survey.inputs && i < j->task.inputs.count; i++)
        if (j->survey.inputs[i].faulty && j->survey.inputs[i].reason)
            return &j->survey.inputs[i];
    return NULL;
}

static void tell_reasons(job *j, const char *table, const char *verb, hash_set *told, bool faulty) {
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; j->survey.inputs && i < j->task.inputs.count; i++) {
        const surveyed_input *in = &j->survey.inputs[i];
        if (in->reason && in->faulty == faulty &&
            hash_set_add(told, hash_text(in->file->file.path)) && !count++)
            first = in->reason;
    }
    if (count)
        observer_tell(j->workshop->observer, faulty ? NOTICE_PROBLEM : NOTICE_INFO, table,
                      "%s skipped%s: %s", verb,
                      count > 1 ? arena_printf(&j->arena, " %zu files, the first because", count)
                      : j->task.kind == TASK_FLUSH_ROWS ? " some rows"
                                                        : " a file",
                      first);
}

void job_tell_left_out(job *j, const char *table, const char *verb, hash_set *told) {
    tell_reasons(j, table, verb, told, true);
    tell_reasons(j, table, verb, told, false);
}

static bool is_output(const job *j, const char *path) {
    for (size_t i = 0; i < j->change.outputs.count; i++) {
        const new_file *out = &j->change.outputs.items[i];
        if (text_equal(out->data.path, path) || text_equal(out->deletes.path, path))
            return true;
    }
    return false;
}

/* What cannot be removed now is an orphan, which a later sweep takes. */
void job_clean_up(job *j) {
    const bool committed = j->state == JOB_COMMITTED || j->state == JOB_IN_DOUBT;
    LIST(store_removal) unused = {0};
    for (size_t i = 0; i < j->written.count; i++)
        if (!committed || !is_output(j, j->written.items[i].path))
            LIST_ADD(&j->arena, &unused, (store_removal){.path = j->written.items[i].path});
    error ignored;
    if (unused.count)
        (void)store_remove(j->workshop->store, &j->arena, unused.items, unused.count, &ignored);
    j->written.count = j->published = 0;
}
