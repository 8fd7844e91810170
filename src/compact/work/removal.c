/* A file keeps one delete file, which tells the snapshot of each delete. So a new one takes over
 * all earlier deletes, and holds the id of a snapshot that is yet to be made. */
#include "compact/work/removal.h"

#include "compact/plan/condition.h"
#include "compact/work/delete_file.h"

static status find_leaving(compaction *op, const data_file *f, error *err) {
    if (!op->task.condition) {
        for (int64_t position = 0; position < f->file.rows; position++)
            LIST_ADD(&op->arena, &op->leaving, position);
        return OK;
    }
    SCRATCH(a);
    input_file file;
    identity_list rows;
    TRY(input_file_fetch(&file, a, op->work_context, f, err));
    TRY(work_check_input(
        op->work_context, f->file.id,
        &(store_file){.path = file.path, .local = file.local, .bytes = f->file.bytes}, err));
    TRY(condition_find_rows(&rows, a, op->task.condition, op->work_context, &file, err));
    for (size_t i = 0; i < rows.count; i++)
        LIST_ADD(&op->arena, &op->leaving, rows.items[i].position);
    return OK;
}

/* Makes `f` the input, and keeps of the leaving rows those that are live in it. */
static status take_deletes(compaction *op, const data_file *f, error *err) {
    surveyed_input *in = op->survey.inputs;
    arena_free(in->caught_up);
    *in->file = data_file_copy(in->caught_up, f);
    TRY(read_deletions(&in->deletions, in->caught_up, op->work_context, in->file, NULL, err));
    size_t kept = 0;
    for (size_t i = 0; i < op->leaving.count; i++)
        if (!deletion_of(&in->deletions, op->leaving.items[i]))
            op->leaving.items[kept++] = op->leaving.items[i];
    op->leaving.count = kept;
    op->change.inputs = op->task.inputs;
    op->state = kept ? COMPACTION_WORKED : COMPACTION_IDLE;
    return OK;
}

static status work_delete(compaction *op, error *err) {
    surveyed_input *in = op->survey.inputs = NEW(&op->arena, surveyed_input);
    in->file = &op->task.inputs.items[0];
    in->caught_up = NEW(&op->arena, arena);
    arena_adopt(&op->arena, in->caught_up);
    const data_file planned = *in->file;
    op->state = COMPACTION_IDLE;
    status result = find_leaving(op, &planned, err);
    if (result == OK && op->leaving.count)
        result = take_deletes(op, &planned, err);
    LIST_ADD(&op->arena, &op->change.outputs, (new_file){.data = planned.file});
    return result == OK ? OK : survey_excuse(in, &op->arena, &op->task, result, err);
}

status removal_work(compaction *op, error *err) {
    if (op->task.kind == TASK_DELETE)
        return work_delete(op, err);
    op->change.inputs = op->task.inputs;
    op->state = COMPACTION_WORKED;
    return OK;
}

status removal_date(compaction *op, int64_t snapshot, error *err) {
    SCRATCH(a);
    const deletion_list *earlier = &op->survey.inputs->deletions;
    deletion_list all = {0};
    for (size_t i = 0, k = 0; i < earlier->count || k < op->leaving.count;) {
        const bool is_earlier =
            k == op->leaving.count ||
            (i < earlier->count && earlier->items[i].position < op->leaving.items[k]);
        const deletion next =
            is_earlier ? earlier->items[i++] : (deletion){op->leaving.items[k++], snapshot};
        LIST_ADD(a, &all, next);
    }
    return compaction_write_deletes(op, &op->change.outputs.items[0], &all, err);
}

status removal_catch_up_files(compaction *op, const file_list *now, error *err) {
    file_list *inputs = &op->change.inputs;
    if (op->task.kind == TASK_DELETE) {
        const data_file *f = file_list_find(now, inputs->items[0].file.id);
        return f && f->file.end == NONE ? take_deletes(op, f, err)
                                        : fail(err, CONFLICT, "another writer replaced its input");
    }
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        const data_file *f = file_list_find(now, inputs->items[i].file.id);
        if (f && f->file.end == NONE && !f->inlined_deletes.count)
            inputs->items[kept++] = data_file_copy(&op->arena, f);
        else
            op->incomplete = true;
    }
    inputs->count = kept;
    op->state = kept ? COMPACTION_WORKED : COMPACTION_IDLE;
    return OK;
}

/* An update ends a version too, and its new one may be as old. */
void removal_catch_up_rows(compaction *op, const version_list *stored) {
    version_list *versions = &op->change.versions;
    size_t kept = 0;
    for (size_t i = 0; i < versions->count; i++)
        if (versions_are_stored(&(version_list){&versions->items[i], 1, 1}, stored))
            versions->items[kept++] = versions->items[i];
    op->incomplete |= kept < versions->count;
    versions->count = kept;
    op->state = kept ? COMPACTION_WORKED : COMPACTION_IDLE;
}

void removal_measure(int64_t *rows, int64_t *bytes, const compaction *op) {
    *rows = (int64_t)op->change.versions.count;
    *bytes = 0;
    for (size_t i = 0; i < op->change.inputs.count; i++) {
        const data_file *f = &op->change.inputs.items[i];
        const int64_t leaving = op->task.kind == TASK_DELETE
                                    ? (int64_t)op->leaving.count
                                    : f->file.rows - data_file_deleted_rows(f);
        *rows += leaving;
        *bytes +=
            (int64_t)((double)f->file.bytes * ((double)leaving / (double)MAX(f->file.rows, 1)));
    }
}
