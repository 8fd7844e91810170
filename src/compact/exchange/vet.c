/* A checksum shows only that a line is as some program wrote it. So all that the catalog or a file
 * can confirm is confirmed too, which also catches a catalog that has taken another course. */
#include "compact/exchange/vet.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "compact/exchange/task_line.h"

#include <inttypes.h>
#include <string.h>

#define PLAN_AGAIN "; plan again"

status vet_origin(const lake_table **table, const task_result *r, const lake *l, error *err) {
    const task *t = &r->compaction->task;
    if (!text_equal(t->mark, l->mark) || t->options.encrypted != l->encrypted ||
        !text_equal(r->label.data_path, l->data_path))
        return fail(err, CONFLICT, "it was planned for another lake, whose data path is %s",
                    r->label.data_path);
    *table = lake_find_table(l, r->label.table_id);
    if (!*table || (*table)->dropped)
        return fail(err, CONFLICT, "its table has been dropped");
    if (!text_equal((*table)->folder, t->table_folder))
        return fail(err, CONFLICT, "its table is not in %s" PLAN_AGAIN, t->table_folder);
    return OK;
}

/* What the inputs that are replaced amount to. */
typedef struct input_sum {
    int64_t rows, live_rows;
    int64_t begin, partial_max; /* of one output that held every row */
    bool has_empty_file;
} input_sum;

static input_sum sum_inputs(const compaction *op) {
    input_sum sum = {.begin = INT64_MAX};
    for (size_t i = 0; i < op->change.inputs.count; i++) {
        const data_file *f = &op->change.inputs.items[i];
        sum.rows += f->file.rows;
        sum.live_rows += f->file.rows - data_file_deleted_rows(f);
        sum.begin = MIN(sum.begin, f->file.begin);
        sum.partial_max = MAX(sum.partial_max, MAX(f->file.begin, f->file.partial_max));
        sum.has_empty_file |= f->file.rows == 0;
    }
    sum.begin = MAX(sum.begin, op->task.earliest_begin);
    sum.partial_max = MAX(sum.partial_max, sum.begin);
    return sum;
}

static bool is_new_file(const task *t, const stored_file *f, const char *folder,
                        const char *suffix) {
    if (!text_starts_with(f->path, folder) || (f->key != NULL) != t->options.encrypted)
        return false;
    const char *name = f->path + strlen(folder);
    return text_starts_with(name, "ducklake-") && !strchr(name, '/') && strstr(name, t->mark) &&
           text_ends_with(name, suffix);
}

static bool has_new_files(const task *t, const new_file *out) {
    return is_new_file(t, &out->data, t->data_folder, ".parquet") &&
           (!out->deletes.path ||
            is_new_file(t, &out->deletes, t->table_folder,
                        out->deletes.is_vector ? "-delete.puffin" : "-delete.parquet"));
}

static bool has_possible_snapshots(const task *t, const new_file *out, const input_sum *sum) {
    const stored_file *data = &out->data, *deletes = &out->deletes;
    if (t->kind == TASK_REWRITE)
        return data->partial_max == NONE && !deletes->path;
    if (data->rows == sum->rows && !sum->has_empty_file &&
        (data->begin != sum->begin || data->partial_max != sum->partial_max))
        return false;
    return data->begin >= sum->begin && data->begin <= data->partial_max &&
           data->partial_max <= sum->partial_max &&
           (!deletes->path || deletes->is_vector || deletes->begin <= deletes->partial_max);
}

static bool has_possible_rows(const compaction *op, const new_file *out) {
    for (size_t i = 0; i < out->stats.count; i++) {
        const column_stats *s = &out->stats.items[i];
        if (!column_find_nested(op->task.columns, s->column_id) ||
            (column_find(op->task.columns, s->column_id) >= 0 &&
             MAX(s->values, s->nulls) > out->data.rows))
            return false;
    }
    bool starts_as_an_input = out->row_id_start == NONE;
    for (size_t i = 0; i < op->change.inputs.count; i++)
        starts_as_an_input |= op->change.inputs.items[i].row_id_start == out->row_id_start;
    return starts_as_an_input && out->data.rows > 0 && out->deletes.rows <= out->data.rows;
}

status vet_outputs(const compaction *op, error *err) {
    const input_sum sum = sum_inputs(op);
    int64_t rows = 0, live_rows = 0;
    for (size_t i = 0; i < op->change.outputs.count && rows <= sum.rows; i++) {
        const new_file *out = &op->change.outputs.items[i];
        if (!has_new_files(&op->task, out))
            return fail(err, CORRUPT, "%s is not a file that its task would write", out->data.path);
        if (!has_possible_snapshots(&op->task, out, &sum) || !has_possible_rows(op, out))
            return fail(err, CORRUPT, "what it says of %s does not fit its inputs", out->data.path);
        rows += out->data.rows;
        live_rows += out->data.rows - out->deletes.rows;
    }
    if (rows > sum.rows || live_rows != sum.live_rows)
        return fail(err, CORRUPT, "its outputs do not hold the %" PRId64 " live rows of its inputs",
                    sum.live_rows);
    return OK;
}

/* Snapshots may have expired or been added since. One that the task did not know of may need rows
 * that the work has dropped. */
static status vet_snapshots(const snapshot_set *planned, const snapshot_set *now, error *err) {
    const int64_t head = planned->items[planned->count - 1].last;
    bool known = now->items[now->count - 1].last >= head;
    for (size_t i = 0, at = 0; known && i < now->count && now->items[i].first <= head; i++) {
        const snapshot_run run = {now->items[i].first, MIN(now->items[i].last, head)};
        while (planned->items[at].last < run.last)
            at++;
        known = planned->items[at].first <= run.first;
    }
    return known ? OK
                 : fail(err, CONFLICT,
                        "the lake's snapshots are not those that it was planned for, as after a "
                        "restore" PLAN_AGAIN);
}

static status vet_input(const compaction *op, const data_file *was, const catalog_view *view,
                        table_layout *layout, lake *l, error *err) {
    const data_file *is = file_list_find(&view->files, was->file.id);
    if (!is)
        return fail(err, CONFLICT, "its input %s has left the catalog" PLAN_AGAIN, was->file.path);
    const partition *p = &view->partitions[is - view->files.items];
    bool same = is->table_id == layout->table->id && wire_same(identity_fields, was, is) &&
                wire_same(partition_fields, &op->change.partition, p) &&
                (!data_file_same_deletes(was, is) || wire_same(deletes_fields, was, is));
    if (same && was->mapping) {
        const name_mapping *mapping;
        TRY(layout_mapping(&mapping, layout, l, is->mapping_id, err));
        same = wire_same(mapping_fields, was->mapping, mapping);
    }
    return same ? OK
                : fail(err, CONFLICT, "the catalog describes its input %s otherwise" PLAN_AGAIN,
                       was->file.path);
}

/* A merge keeps the columns of its inputs' time. What it casts or fills in was chosen for the later
 * changes that the plan knew of. */
static status vet_columns(const compaction *op, table_layout *layout, error *err) {
    const task *t = &op->task;
    const size_t era = layout_era_at(layout, t->earliest_begin);
    const column *columns;
    TRY(layout_columns(&columns, layout, era, err));
    bool same = layout->eras.items[era].begin == t->earliest_begin &&
                (t->kind != TASK_REWRITE || era + 1 == layout->eras.count) &&
                wire_same(column_fields, t->columns, columns);
    const bool revised = layout_revisions(layout->arena, layout, era).count != t->revisions.count;
    for (size_t i = 0; i < t->inputs.count; i++) {
        const size_t own = layout_era_at(layout, t->inputs.items[i].file.begin);
        same &= own == era || (own < era && !revised);
    }
    return same ? OK : fail(err, CONFLICT, "the table's columns have changed" PLAN_AGAIN);
}

status vet_task(const compaction *op, const catalog_view *view, table_layout *layout, lake *l,
                error *err) {
    TRY(vet_snapshots(&op->task.retained, &view->retained, err));
    for (size_t i = 0; i < op->task.inputs.count; i++)
        TRY(vet_input(op, &op->task.inputs.items[i], view, layout, l, err));
    const int64_t head = view->retained.items[view->retained.count - 1].last;
    for (size_t i = 0; i < op->change.outputs.count; i++) {
        const stored_file *deletes = &op->change.outputs.items[i].deletes;
        if (MAX(deletes->begin, deletes->partial_max) > head)
            return fail(err, CONFLICT, "it has deletes of a snapshot that the lake lacks");
    }
    return vet_columns(op, layout, err);
}

/* A sweep by dredge cannot overlap a commit, as both hold the lock. DuckLake's own does not know
 * the lock, and may already have chosen a file that is old enough. */
static status vet_presence(arena *a, store *s, const stored_file *f, int64_t most_age_us,
                           error *err) {
    store_object found;
    const status looked = store_stat(&found, s, f->path, err);
    if (looked == NOT_FOUND)
        return fail(err, NOT_FOUND, "its output %s is gone, as after a sweep; run its task again",
                    f->path);
    TRY(looked);
    if (found.bytes != f->bytes)
        return fail(err, CORRUPT,
                    "its output %s has %" PRId64 " bytes instead of %" PRId64
                    "; run its task again",
                    f->path, found.bytes, f->bytes);
    if (clock_now_us() - found.modified_us > most_age_us)
        return fail(err, CONFLICT,
                    "its output %s is older than %s, so a sweep may be about to delete it; run its "
                    "task again, or raise --max-age if none is running",
                    f->path, format_duration(a, most_age_us));
    return OK;
}

/* `data` is NULL for a delete file. */
static status vet_content(arena *a, store *s, const stored_file *f, const char *sha256,
                          const new_file *data, error *err) {
    store_file file = {.path = f->path, .bytes = f->bytes};
    TRY(store_fetch(s, a, &file, 1, err));
    const char *found;
    int64_t bytes;
    TRY(file_sha256(&found, &bytes, a, file.local, err));
    if (!text_equal(found, sha256))
        return fail(err, CORRUPT, "its output %s has changed; run its task again", f->path);
    bool agrees;
    if (f->is_vector) {
        deletion_list deletions = {0};
        TRY(vector_read(&deletions, a, file.local, MOST_SIZE, err));
        agrees = (int64_t)deletions.count == f->rows;
    } else {
        parquet_footer footer;
        TRY(parquet_read_footer(&footer, a, file.local, f->key, err));
        const bool embeds_row_ids = parquet_find_field(&footer.root, FIELD_ROW_ID) >= 0;
        agrees = footer.rows == f->rows && footer.footer_bytes == f->footer_bytes &&
                 (!data || embeds_row_ids == (data->row_id_start == NONE));
    }
    return agrees ? OK : fail(err, CORRUPT, "its output %s is not as it says", f->path);
}

static status vet_file(store *s, const file_checks *checks, const stored_file *f,
                       const char *sha256, const new_file *data, error *err) {
    SCRATCH(a);
    TRY(vet_presence(a, s, f, checks->most_age_us, err));
    return checks->sizes_only ? OK : vet_content(a, s, f, sha256, data, err);
}

static status judge_input(store *s, const input_check *check, const stored_file *f, error *err) {
    SCRATCH(a);
    store_file file = {.path = f->path, .bytes = f->bytes};
    TRY(store_fetch(s, a, &file, 1, err));
    return check->judge(check->context, f->id, &file, err);
}

static status judge_inputs(const file_list *inputs, store *s, const input_check *check,
                           error *err) {
    for (size_t i = 0; i < inputs->count; i++) {
        const data_file *f = &inputs->items[i];
        TRY(judge_input(s, check, &f->file, err));
        for (size_t k = 0; k < f->delete_files.count; k++)
            TRY(judge_input(s, check, &f->delete_files.items[k], err));
    }
    return OK;
}

status vet_files(const task_result *r, store *s, const file_checks *checks, error *err) {
    if (checks->inputs && !checks->sizes_only)
        TRY(judge_inputs(&r->compaction->change.inputs, s, checks->inputs, err));
    for (size_t i = 0; i < r->hashes.count; i++) {
        const new_file *out = &r->compaction->change.outputs.items[i];
        TRY(vet_file(s, checks, &out->data, r->hashes.items[i].data, out, err));
        if (out->deletes.path)
            TRY(vet_file(s, checks, &out->deletes, r->hashes.items[i].deletes, NULL, err));
    }
    return OK;
}
