/* Tasks and results as JSON lines. Each struct is described once, for writing and reading. */
#include "compact/exchange/task_line.h"

#include "base/text.h"
#include "compact/task.h"
#include "lake/files/registration.h"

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
    return f->path && *f->path != '/' && store_traits_of(f->path)->mounted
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
    compaction *op = r->compaction;
    const size_t kind = wire_choice(w, "kind", op->task.kind, kind_names, COUNT_OF(kind_names));
    if (w.reading)
        compaction_set_kind(op, (task_kind)kind);
    wire_required_text(w, "table", &r->label.table_name);
    wire_int(w, "table_id", &r->label.table_id, 0, MOST_ID);
    wire_required_text(w, "data_path", &r->label.data_path);
    partition_fields(w, &op->change.partition);
    task_fields(w, &op->task);
}

status task_line_write(const char **out, arena *a, const compaction *op, const lake *l,
                       error *err) {
    const lake_table *table = op->change.table;
    const task_result r = {
        .compaction = (compaction *)op,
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
    arena *a = &r->compaction->arena;
    r->label.id = arena_strndup(a, wire_checksum(checked), TASK_ID_DIGITS);
    return wire_read(r, a, checked, task_line_fields, err);
}

status task_line_read(task_result *out, json_t **document, arena *a, const line *from, error *err) {
    *out = (task_result){.compaction = compaction_new(TASK_MERGE)};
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
    replacement *change = &r->compaction->change;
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
static void wire_replaced(wire w, compaction *op) {
    int64_list ids = {0};
    for (size_t i = 0; i < op->change.inputs.count; i++)
        LIST_ADD(w.arena, &ids, op->change.inputs.items[i].file.id);
    LIST_SORT(&ids, compare_int64);
    WIRE_LIST(w, "replaces", &ids, id_item);
    for (size_t i = 0; i < op->task.inputs.count && w.reading; i++)
        if (int64_list_has(&ids, op->task.inputs.items[i].file.id))
            LIST_ADD(w.arena, &op->change.inputs, op->task.inputs.items[i]);
    wire_require(w, "replaces", ids.count > 0 && ids.count == op->change.inputs.count);
}

static void work_fields(wire w, void *value) {
    task_result *r = value;
    wire_replaced(w, r->compaction);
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

status result_line_read(task_result *out, const line *from, error *err) {
    *out = (task_result){.compaction = compaction_new(TASK_MERGE)};
    SCRATCH(work);
    json_t *document;
    TRY(wire_parse(&document, work, from, "result", err));
    TRY(wire_read(out, &out->compaction->arena, document, summary_fields, err));
    if (out->status != WORK_DONE)
        return OK;
    json_t *task_document = json_object_get(document, "task");
    TRY(wire_check(task_document, work, "task", err));
    const task_label claimed = out->label;
    TRY(read_task(out, task_document, err));
    if (!text_equal(claimed.id, out->label.id) ||
        !text_equal(claimed.table_name, out->label.table_name))
        return fail(err, CORRUPT, "it names another task than the one that it holds");
    return wire_read(out, &out->compaction->arena, document, work_fields, err);
}

/* Each range and requirement here is one that the work relies on. */

enum {
    MARK_DIGITS = 8,
    MOST_INPUTS = 100000,
};

void id_item(wire w, void *value) {
    wire_int(w, NULL, value, 0, MOST_ID);
}

static void text_item(wire w, void *value) {
    wire_text(w, NULL, value);
}

static void wire_path(wire w, const char *key, const char **path) {
    wire_required_text(w, key, path);
    wire_require(w, key, **path == '/' || strstr(*path, ":/"));
}

void partition_fields(wire w, void *value) {
    partition *p = value;
    wire_int(w, "partition_id", &p->spec_id, NONE, MOST_ID);
    WIRE_LIST(w, "partition_values", &p->values, text_item);
}

/* The members of a line add two levels to those of its columns. */
static bool may_descend(wire w) {
    wire_require(w, NULL, w.depth <= MOST_NESTING + 2);
    return !*w.fault;
}

static void column_item(wire w, void *value) {
    column_fields(wire_object(w, NULL), value);
    wire_require(w, NULL, ((column *)value)->id != NONE);
}

void column_fields(wire w, void *value) {
    column *c = value;
    wire_int(w, "id", &c->id, NONE, MOST_ID);
    wire_required_text(w, "name", &c->name);
    wire_required_text(w, "type", &c->type);
    wire_text(w, "initial_default", &c->initial_default);
    if (may_descend(w))
        c->children =
            wire_array(w, "children", c->children, &c->child_count, sizeof(column), column_item);
}

static void wire_columns(wire w, const char *key, const column **root) {
    if (w.reading)
        *root = NEW(w.arena, column);
    column_fields(wire_object(w, key), (void *)*root);
    error ignored;
    wire_require(w, key,
                 !*w.fault && (*root)->id == NONE && column_is(*root, "struct") &&
                     column_is_known(*root) && column_check(*root, false, &ignored) == OK);
}

static void mapping_item(wire w, void *value) {
    name_mapping *m = value;
    w = wire_object(w, NULL);
    wire_int(w, "column_id", &m->column_id, NONE, MOST_ID);
    wire_required_text(w, "source_name", &m->source_name);
    wire_bool(w, "from_path", &m->from_path);
    mapping_fields(w, m);
}

void mapping_fields(wire w, void *value) {
    name_mapping *m = value;
    if (may_descend(w))
        m->children = wire_array(w, "children", m->children, &m->child_count, sizeof(name_mapping),
                                 mapping_item);
}

typedef struct shared_mapping {
    int64_t id; /* first, for compare_int64 */
    name_mapping root;
} shared_mapping;

static void shared_mapping_item(wire w, void *value) {
    shared_mapping *m = value;
    w = wire_object(w, NULL);
    wire_int(w, "id", &m->id, 0, MOST_ID);
    mapping_fields(w, &m->root);
}

/* Files share their mapping, and one query reads them together only if they still do. */
static void wire_mappings(wire w, file_list *inputs) {
    LIST(shared_mapping) all = {0};
    for (size_t i = 0; i < inputs->count && !w.reading; i++)
        if (inputs->items[i].mapping)
            LIST_ADD(w.arena, &all,
                     (shared_mapping){inputs->items[i].mapping_id, *inputs->items[i].mapping});
    LIST_SORT(&all, compare_int64);
    size_t distinct = 0;
    for (size_t i = 0; i < all.count; i++)
        if (!distinct || all.items[i].id != all.items[distinct - 1].id)
            all.items[distinct++] = all.items[i];
    all.count = distinct;
    WIRE_LIST(w, "mappings", &all, shared_mapping_item);
    for (size_t i = 0; i < inputs->count && w.reading; i++) {
        data_file *f = &inputs->items[i];
        const size_t at = LIST_LOWER_BOUND(&all, &f->mapping_id, compare_int64);
        if (at < all.count && all.items[at].id == f->mapping_id)
            f->mapping = &all.items[at].root;
        wire_require(w, "mappings", f->mapping || f->mapping_id == NONE);
    }
}

static void stats_item(wire w, void *value) {
    column_stats *s = value;
    w = wire_object(w, NULL);
    wire_int(w, "column_id", &s->column_id, 0, MOST_ID);
    wire_int(w, "bytes", &s->bytes, NONE, MOST_SIZE);
    wire_int(w, "values", &s->values, NONE, MOST_SIZE);
    wire_int(w, "nulls", &s->nulls, NONE, MOST_SIZE);
    wire_text(w, "min", &s->min);
    wire_text(w, "max", &s->max);
    wire_int(w, "contains_nan", &s->contains_nan, NONE, 1);
    wire_text(w, "extra", &s->extra);
}

static void stored_fields(wire w, stored_file *f) {
    wire_path(w, "path", &f->path);
    wire_text(w, "key", &f->key);
    wire_int(w, "bytes", &f->bytes, 0, MOST_SIZE);
    wire_int(w, "footer_bytes", &f->footer_bytes, NONE, MOST_SIZE);
    wire_int(w, "rows", &f->rows, 0, MOST_SIZE);
    wire_int(w, "begin", &f->begin, 0, MOST_ID);
    wire_int(w, "partial_max", &f->partial_max, NONE, MOST_ID);
}

static void delete_file_item(wire w, void *value) {
    stored_file *f = value;
    w = wire_object(w, NULL);
    wire_int(w, "id", &f->id, 0, MOST_ID);
    stored_fields(w, f);
    wire_int(w, "end", &f->end, NONE, MOST_ID);
    wire_bool(w, "vector", &f->is_vector);
}

void identity_fields(wire w, void *value) {
    data_file *f = value;
    wire_int(w, "id", &f->file.id, 0, MOST_ID);
    stored_fields(w, &f->file);
    wire_int(w, "row_id_start", &f->row_id_start, NONE, MOST_ID);
    wire_int(w, "mapping_id", &f->mapping_id, NONE, MOST_ID);
}

/* Pairs stand flat in one array, which takes a fraction of the memory of an object each. */
static void wire_pairs(wire w, const char *key, int64_list *flat) {
    WIRE_LIST(w, key, flat, id_item);
    wire_require(w, key, flat->count % 2 == 0);
}

void deletes_fields(wire w, void *value) {
    data_file *f = value;
    WIRE_LIST(w, "delete_files", &f->delete_files, delete_file_item);
    int64_list flat = {0};
    for (size_t i = 0; i < f->inlined_deletes.count; i++) {
        LIST_ADD(w.arena, &flat, f->inlined_deletes.items[i].position);
        LIST_ADD(w.arena, &flat, f->inlined_deletes.items[i].snapshot);
    }
    wire_pairs(w, "inlined_deletes", &flat);
    for (size_t i = 0; i + 1 < flat.count && w.reading; i += 2)
        LIST_ADD(w.arena, &f->inlined_deletes, (deletion){flat.items[i], flat.items[i + 1]});
}

static void input_item(wire w, void *value) {
    data_file *f = value;
    w = wire_object(w, NULL);
    identity_fields(w, f);
    deletes_fields(w, f);
    WIRE_LIST(w, "stats", &f->stats, stats_item);
    if (w.reading)
        f->file.end = NONE;
}

static void wire_inputs(wire w, file_list *inputs) {
    WIRE_LIST(w, "inputs", inputs, input_item);
    wire_require(w, "inputs", inputs->count > 0 && inputs->count <= MOST_INPUTS);
    int64_list ids = {0};
    for (size_t i = 0; i < inputs->count; i++)
        LIST_ADD(w.arena, &ids, inputs->items[i].file.id);
    LIST_SORT(&ids, compare_int64);
    for (size_t i = 1; i < ids.count; i++)
        wire_require(w, "inputs", ids.items[i] != ids.items[i - 1]);
    wire_mappings(w, inputs);
}

static void wire_snapshots(wire w, snapshot_set *set) {
    int64_list flat = {0};
    for (size_t i = 0; i < set->count; i++) {
        LIST_ADD(w.arena, &flat, set->items[i].first);
        LIST_ADD(w.arena, &flat, set->items[i].last);
    }
    wire_pairs(w, "snapshots", &flat);
    wire_require(w, "snapshots", flat.count > 0);
    for (size_t i = 0; i + 1 < flat.count && w.reading && !*w.fault; i += 2) {
        const snapshot_run run = {flat.items[i], flat.items[i + 1]};
        wire_require(w, "snapshots",
                     run.first <= run.last && (!i || run.first > flat.items[i - 1] + 1));
        LIST_ADD(w.arena, set, run);
    }
}

static void sort_item(wire w, void *value) {
    sort_key *key = value;
    w = wire_object(w, NULL);
    wire_required_text(w, "expression", &key->expression);
    wire_bool(w, "descending", &key->descending);
    wire_bool(w, "nulls_first", &key->nulls_first);
}

static void macro_item(wire w, void *value) {
    macro *m = value;
    w = wire_object(w, NULL);
    wire_int(w, "id", &m->id, 0, MOST_ID);
    wire_required_text(w, "definition", &m->definition);
}

static void revision_item(wire w, void *value) {
    column_revision *r = value;
    w = wire_object(w, NULL);
    wire_int(w, "column_id", &r->column_id, 0, MOST_ID);
    wire_required_text(w, "type", &r->type);
    wire_text(w, "initial_default", &r->initial_default);
}

static void option_fields(wire w, write_options *o) {
    wire_int(w, "target_bytes", &o->target_bytes, 1, MOST_ID);
    wire_int(w, "group_rows", &o->group_rows, 1, MOST_ID);
    wire_int(w, "group_bytes", &o->group_bytes, 1, MOST_ID);
    wire_text(w, "compression", &o->compression);
    wire_text(w, "compression_level", &o->compression_level);
    wire_text(w, "parquet_version", &o->parquet_version);
    wire_text(w, "skip_stats_columns", &o->skip_stats_columns);
    wire_bool(w, "deletion_vectors", &o->deletion_vectors);
    wire_bool(w, "encrypted", &o->encrypted);
}

/* Only the `name=value/` folders of a partition may follow the table's own. */
static bool lies_in(arena *a, const char *folder, const char *table_folder) {
    if (!text_starts_with(folder, table_folder))
        return false;
    const char *rest = folder + strlen(table_folder);
    for (size_t bytes; *rest; rest += bytes + 1) {
        bytes = strcspn(rest, "/");
        if (!rest[bytes] || !strchr(arena_strndup(a, rest, bytes), '='))
            return false;
    }
    return true;
}

void task_fields(wire w, void *value) {
    task *t = value;
    wire_required_text(w, "mark", &t->mark);
    wire_require(w, "mark",
                 strspn(t->mark, "0123456789abcdef") == MARK_DIGITS && !t->mark[MARK_DIGITS]);
    wire_path(w, "table_folder", &t->table_folder);
    wire_path(w, "data_folder", &t->data_folder);
    wire_require(w, "data_folder", lies_in(w.arena, t->data_folder, t->table_folder));
    wire_snapshots(w, &t->retained);
    wire_int(w, "least_dropped_rows", &t->least_dropped_rows, 0, MOST_SIZE);
    wire_bool(w, "full", &t->full);
    option_fields(wire_object(w, "options"), &t->options);
    wire_columns(w, "columns", &t->columns);
    wire_int(w, "earliest_begin", &t->earliest_begin, 0, MOST_ID);
    WIRE_LIST(w, "later_columns", &t->later_columns, id_item);
    WIRE_LIST(w, "revisions", &t->revisions, revision_item);
    WIRE_LIST(w, "sort", &t->sort, sort_item);
    WIRE_LIST(w, "macros", &t->macros, macro_item);
    if (t->sort.count)
        wire_columns(w, "sort_columns", &t->sort_columns);
    wire_inputs(w, &t->inputs);
}

void output_fields(wire w, void *value) {
    new_file *f = value;
    stored_fields(w, &f->data);
    wire_int(w, "row_id_start", &f->row_id_start, NONE, MOST_ID);
    WIRE_LIST(w, "stats", &f->stats, stats_item);
    if (w.reading ? json_object_get(w.container, "deletes") != NULL : f->deletes.path != NULL) {
        const wire deletes = wire_object(w, "deletes");
        stored_fields(deletes, &f->deletes);
        wire_bool(deletes, "vector", &f->deletes.is_vector);
    }
    if (w.reading)
        f->data.end = f->deletes.end = NONE;
}
