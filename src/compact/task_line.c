/* Puts the members of compact/task_fields.h together into lines. */
#include "compact/task_line.h"

#include "base/text.h"
#include "compact/task_fields.h"

#include <string.h>

static const char *const kind_names[] = {
    [TASK_MERGE] = "merge", [TASK_PURGE] = "purge", [TASK_REWRITE] = "rewrite"};
static const char *const status_names[] = {
    [WORK_DONE] = "done", [WORK_SKIPPED] = "skipped", [WORK_FAILED] = "failed"};

const char *task_kind_name(task_kind kind) {
    return kind_names[kind];
}

static size_t wire_choice(wire w, const char *key, size_t choice, const char *const *names,
                          size_t count) {
    const char *name = names[choice];
    wire_required_text(w, key, &name);
    for (size_t i = 0; i < count; i++)
        if (text_equal(name, names[i]))
            return i;
    wire_require(w, key, false);
    return 0;
}

static status make_absolute(stored_file *f, arena *a, store *s, error *err) {
    return f->path && *f->path != '/' && store_is_local(f->path)
               ? store_resolve(&f->path, a, s, f->path, err)
               : OK;
}

status data_file_make_absolute(data_file *f, arena *a, store *s, error *err) {
    for (size_t i = 0; i < f->delete_files.count; i++)
        TRY(make_absolute(&f->delete_files.items[i], a, s, err));
    return make_absolute(&f->file, a, s, err);
}

static void task_line_fields(wire w, void *value) {
    task_result *r = value;
    job *j = r->job;
    const size_t kind = wire_choice(w, "kind", j->task.kind, kind_names, COUNT_OF(kind_names));
    if (w.reading)
        job_set_kind(j, (task_kind)kind);
    wire_required_text(w, "table", &r->label.table_name);
    wire_int(w, "table_id", &r->label.table_id, 0, MOST_ID);
    wire_required_text(w, "data_path", &r->label.data_path);
    partition_fields(w, &j->change.partition);
    task_fields(w, &j->task);
}

status task_line_write(const char **out, arena *a, const job *j, const lake *l, error *err) {
    const lake_table *table = j->change.table;
    const task_result r = {
        .job = (job *)j,
        .label = {.data_path = l->data_path, .table_name = table->name, .table_id = table->id}};
    json_t *document = wire_document(a, "task");
    if (wire_write(document, a, task_line_fields, &r, err) != OK)
        return fail_within(err, "`dredge maintain` must do it, as a task cannot hold it");
    *out = wire_seal(a, document);
    if (strlen(*out) > MOST_TASK_BYTES)
        return fail(err, UNSUPPORTED,
                    "a task would be longer than %d MiB; lower --target-file-size, or flush its "
                    "deletes with `dredge maintain`",
                    MOST_TASK_BYTES >> 20);
    return OK;
}

static status read_task(task_result *r, json_t *checked, error *err) {
    arena *a = &r->job->arena;
    r->label.id = arena_strndup(a, wire_checksum(checked), TASK_ID_DIGITS);
    return wire_read(r, a, checked, task_line_fields, err);
}

status task_line_read(task_result *out, json_t **document, arena *a, const line *from, error *err) {
    *out = (task_result){.job = job_new(TASK_MERGE)};
    TRY(wire_parse(document, a, from, "task", err));
    return read_task(out, *document, err);
}

static void summary_fields(wire w, void *value) {
    task_result *r = value;
    r->status =
        (work_status)wire_choice(w, "status", r->status, status_names, COUNT_OF(status_names));
    wire_text(w, "id", &r->label.id);
    wire_text(w, "table", &r->label.table_name);
    if (r->status != WORK_DONE)
        wire_required_text(w, "message", &r->message);
}

typedef struct hashed_output {
    new_file file;
    output_hashes hashes;
} hashed_output;

static void output_item(wire w, void *value) {
    hashed_output *out = value;
    w = wire_object(w, NULL);
    output_fields(w, &out->file);
    wire_required_text(w, "data_sha256", &out->hashes.data);
    if (out->file.deletes.path)
        wire_required_text(w, "deletes_sha256", &out->hashes.deletes);
}

static void wire_outputs(wire w, task_result *r) {
    replacement *change = &r->job->change;
    LIST(hashed_output) all = {0};
    for (size_t i = 0; i < change->outputs.count; i++)
        LIST_ADD(w.arena, &all, (hashed_output){change->outputs.items[i], r->hashes.items[i]});
    WIRE_LIST(w, "outputs", &all, output_item);
    for (size_t i = 0; i < all.count && w.reading; i++) {
        LIST_ADD(w.arena, &change->outputs, all.items[i].file);
        LIST_ADD(w.arena, &r->hashes, all.items[i].hashes);
    }
}

/* The ids of the inputs that the outputs replace. The others were left as they are. */
static void wire_replaced(wire w, job *j) {
    int64_list ids = {0};
    for (size_t i = 0; i < j->change.inputs.count; i++)
        LIST_ADD(w.arena, &ids, j->change.inputs.items[i].file.id);
    LIST_SORT(&ids, compare_int64);
    WIRE_LIST(w, "replaces", &ids, id_item);
    for (size_t i = 0; i < j->task.inputs.count && w.reading; i++)
        if (int64_list_has(&ids, j->task.inputs.items[i].file.id))
            LIST_ADD(w.arena, &j->change.inputs, j->task.inputs.items[i]);
    wire_require(w, "replaces", ids.count > 0 && ids.count == j->change.inputs.count);
}

static void work_fields(wire w, void *value) {
    task_result *r = value;
    wire_replaced(w, r->job);
    wire_outputs(w, r);
}

status result_line_write(const char **out, arena *a, const task_result *r, json_t *task_document,
                         error *err) {
    json_t *document = wire_document(a, "result");
    task_result copy = *r;
    TRY(wire_write(document, a, summary_fields, &copy, err));
    if (r->status == WORK_DONE) {
        TRY(wire_write(document, a, work_fields, &copy, err));
        json_object_set(document, "task", task_document);
    }
    *out = wire_seal(a, document);
    if (strlen(*out) > MOST_LINE_BYTES)
        return fail(err, UNSUPPORTED,
                    "its result would be longer than %d MiB; raise --target-file-size",
                    MOST_LINE_BYTES >> 20);
    return OK;
}

static status read_result(task_result *r, arena *work, const line *from, error *err) {
    json_t *document;
    TRY(wire_parse(&document, work, from, "result", err));
    TRY(wire_read(r, &r->job->arena, document, summary_fields, err));
    if (r->status != WORK_DONE)
        return OK;
    json_t *task_document = json_object_get(document, "task");
    TRY(wire_check(task_document, work, "task", err));
    const task_label claimed = r->label;
    TRY(read_task(r, task_document, err));
    if (!text_equal(claimed.id, r->label.id) ||
        !text_equal(claimed.table_name, r->label.table_name))
        return fail(err, CORRUPT, "it names another task than the one that it holds");
    return wire_read(r, &r->job->arena, document, work_fields, err);
}

status result_line_read(task_result *out, const line *from, error *err) {
    *out = (task_result){.job = job_new(TASK_MERGE)};
    SCRATCH(work);
    return read_result(out, work, from, err);
}
