/* Reads the inputs of a task, sorts their rows into layers, and cuts the layers into outputs. */
#include "compact/work/survey.h"

#include "base/hash_set.h"
#include "base/stop.h"
#include "compact/plan/plan.h"
#include "compact/work/delete_file.h"
#include "compact/work/projection.h"

enum {
    INPUTS_PER_CHUNK = 32
};

/* A deleted row that some retained snapshot still sees. */
typedef struct old_version {
    int64_t row_id; /* first, for compare_int64 */
    int64_t end, position;
    surveyed_input *input;
} old_version;

typedef LIST(old_version) old_versions;

/* Inputs are read in parallel, a chunk at a time. */
typedef struct chunk {
    arena arena;
    const parquet_field *shared_root; /* most files of a chunk have one schema, which they share */
    uint64_t shared_hash;
    old_versions old;
} chunk;

typedef struct surveyor {
    work_context *work_context;
    const task *task;
    surveyed_input *inputs;
    LIST(store_file) files; /* each input, followed by its delete files */
    size_t *first_file;     /* for each input */
    bool fetched;           /* otherwise each input is fetched as it is read */
    chunk *chunks;
    size_t chunk_count;
    old_versions old; /* by row id, oldest first */
    int64_list old_ids;
} surveyor;

static void free_chunks(void *handle) {
    surveyor *s = handle;
    for (size_t i = 0; i < s->chunk_count; i++)
        arena_free(&s->chunks[i].arena);
}

static bool is_about_a_file(status result) {
    return result == NOT_FOUND || result == CORRUPT || result == DENIED || result == UNSUPPORTED;
}

status survey_excuse(surveyed_input *in, arena *a, const task *t, status result, const error *err) {
    if ((!is_about_a_file(result) && result != FAILED) || t->all_or_nothing ||
        t->kind == TASK_FLUSH_ROWS)
        return result;
    in->left_out = in->faulty = true;
    in->reason = arena_strdup(a, err->message);
    return OK;
}

static status fetch(surveyor *s, arena *a, error *err) {
    const file_list *inputs = &s->task->inputs;
    s->first_file = NEW_ARRAY(a, size_t, inputs->count);
    for (size_t i = 0; i < inputs->count; i++) {
        const data_file *f = &inputs->items[i];
        s->first_file[i] = s->files.count;
        LIST_ADD(a, &s->files, (store_file){.path = f->file.path, .bytes = f->file.bytes});
        for (size_t k = 0; k < f->delete_files.count; k++)
            LIST_ADD(a, &s->files,
                     (store_file){.path = f->delete_files.items[k].path,
                                  .bytes = f->delete_files.items[k].bytes});
    }
    const status result =
        store_fetch(s->work_context->store, a, s->files.items, s->files.count, err);
    s->fetched = result == OK;
    return is_about_a_file(result) ? OK : result;
}

static const parquet_field *copy_fields(arena *a, const parquet_field *fields, size_t count) {
    parquet_field *copies = NEW_ARRAY(a, parquet_field, count);
    for (size_t i = 0; i < count; i++) {
        const parquet_field *f = &fields[i];
        copies[i] = *f;
        copies[i].name = arena_strdup(a, f->name);
        copies[i].type = arena_strdup(a, f->type);
        copies[i].children = copy_fields(a, f->children, f->child_count);
    }
    return copies;
}

static status read_footer(input_file *s, chunk *c, arena *work, error *err) {
    parquet_footer *footer = NEW(&c->arena, parquet_footer);
    s->footer = footer;
    TRY(parquet_read_checked(footer, work, s->local, s->key, err));
    if (!c->shared_root || footer->schema_hash != c->shared_hash) {
        c->shared_root = copy_fields(&c->arena, &footer->root, 1);
        c->shared_hash = footer->schema_hash;
    }
    footer->root = *c->shared_root;
    footer->compression = arena_strdup(&c->arena, footer->compression);
    return OK;
}

static bool has_field(const parquet_field *parent, int64_t id) {
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i].id == id || has_field(&parent->children[i], id))
            return true;
    return false;
}

static bool maps_column(const name_mapping *parent, int64_t id) {
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i].column_id == id || maps_column(&parent->children[i], id))
            return true;
    return false;
}

static bool holds_later_column(const task *t, const input_file *s) {
    for (size_t i = 0; i < t->later_columns.count; i++) {
        const int64_t id = t->later_columns.items[i];
        if (s->mapping ? maps_column(s->mapping, id) : has_field(&s->footer->root, id))
            return true;
    }
    return false;
}

static void set_layer(surveyed_input *in, arena *a, int64_t position, int layer) {
    if (!in->layers)
        in->layers = NEW_ARRAY(a, uint8_t, (size_t)in->file->file.rows);
    if (in->layers[position] == LAYER_DROPPED)
        return;
    in->layers[position] = (uint8_t)layer;
    if (layer == LAYER_DROPPED)
        in->dropped_rows++;
    else
        in->highest_layer = MAX(in->highest_layer, layer);
}

static status sort_out_deleted_rows(const surveyor *s, surveyed_input *in, chunk *c, arena *work,
                                    error *err) {
    const task *t = s->task;
    int64_list positions = {0};
    for (size_t i = 0; i < in->deletions.count; i++) {
        const deletion d = in->deletions.items[i];
        if (t->kind == TASK_REWRITE ||
            !version_is_needed(&t->retained, in->file->file.begin, d.snapshot))
            set_layer(in, &c->arena, d.position, LAYER_DROPPED);
        else
            LIST_ADD(work, &positions, d.position);
    }
    identity_list rows;
    TRY(input_file_find_rows(&rows, work, s->work_context, &in->input_file, BY_POSITION, &positions,
                             err));
    for (size_t i = 0; i < rows.count; i++) {
        const row_identity row = rows.items[i];
        const int64_t end = deletion_of(&in->deletions, row.position)->snapshot;
        if (version_is_needed(&t->retained, MAX(row.snapshot, in->file->file.begin), end))
            LIST_ADD(&c->arena, &c->old, (old_version){row.row_id, end, row.position, in});
        else
            set_layer(in, &c->arena, row.position, LAYER_DROPPED);
    }
    return OK;
}

static status drop_later_rows(const surveyor *s, surveyed_input *in, chunk *c, arena *work,
                              error *err) {
    const int64_t as_of = *s->task->as_of;
    forget_later_deletions(&in->deletions, as_of);
    int64_list later = {0};
    if (in->file->file.partial_max > as_of)
        TRY(input_file_find_later(&later, work, s->work_context, &in->input_file, as_of, err));
    for (size_t i = 0; i < later.count; i++)
        set_layer(in, &c->arena, later.items[i], LAYER_DROPPED);
    return OK;
}

static status read_input(const surveyor *s, size_t at, arena *work, error *err) {
    surveyed_input *in = &s->inputs[at];
    chunk *c = &s->chunks[at / INPUTS_PER_CHUNK];
    const data_file *f = in->file;
    store_file *files = &s->files.items[s->first_file[at]];
    if (!s->fetched)
        TRY(store_fetch(s->work_context->store, &c->arena, files, 1 + f->delete_files.count, err));
    TRY(work_check_input(s->work_context, f->file.id, files, err));
    in->input_file = (input_file){.path = f->file.path,
                                  .local = files->local,
                                  .key = f->file.key,
                                  .mapping = f->mapping,
                                  .first_row_id = f->row_id_start,
                                  .snapshot = f->file.begin};
    TRY(read_footer(&in->input_file, c, work, err));
    TRY(input_file_check(&in->input_file, &in->file->file, err));
    in->left_out = holds_later_column(s->task, &in->input_file);
    if (in->left_out)
        return OK;
    TRY(read_deletions(&in->deletions, &c->arena, s->work_context, f, files + 1, err));
    if (s->task->as_of)
        TRY(drop_later_rows(s, in, c, work, err));
    for (int64_t i = 0; s->task->picks && i < in->file->file.rows; i++)
        if (!s->task->picks[i])
            set_layer(in, &c->arena, i, LAYER_DROPPED);
    return s->task->kind == TASK_REWIND ? OK : sort_out_deleted_rows(s, in, c, work, err);
}

/* A live row is the newest version of its id, so it goes above all the old ones. */
static status lift_live_rows(const surveyor *s, size_t at, arena *work, error *err) {
    surveyed_input *in = &s->inputs[at];
    identity_list rows;
    TRY(input_file_find_rows(&rows, work, s->work_context, &in->input_file, BY_ROW_ID, &s->old_ids,
                             err));
    for (size_t i = 0; i < rows.count; i++) {
        const row_identity row = rows.items[i];
        if (deletion_of(&in->deletions, row.position))
            continue;
        const size_t layer = LIST_LOWER_BOUND(&s->old, &(int64_t){row.row_id + 1}, compare_int64) -
                             LIST_LOWER_BOUND(&s->old, &row.row_id, compare_int64);
        if (layer >= MOST_LAYERS)
            in->left_out = true;
        else
            set_layer(in, &s->chunks[at / INPUTS_PER_CHUNK].arena, row.position, (int)layer);
    }
    return OK;
}

typedef struct input_loop {
    const surveyor *surveyor;
    status (*visit)(const surveyor *s, size_t at, arena *work, error *err);
} input_loop;

static status visit_chunk(void *context, size_t index, error *err) {
    const input_loop *loop = context;
    const size_t end = MIN((index + 1) * INPUTS_PER_CHUNK, loop->surveyor->task->inputs.count);
    for (size_t at = index * INPUTS_PER_CHUNK; at < end; at++) {
        TRY(stop_check(err));
        const surveyor *s = loop->surveyor;
        if (s->inputs[at].left_out)
            continue;
        SCRATCH(work);
        const status result = loop->visit(s, at, work, err);
        TRY(survey_excuse(&s->inputs[at], &s->chunks[index].arena, s->task, result, err));
    }
    return OK;
}

/* Each distinct set of columns that inputs are written with. */
typedef LIST(const column *) group_list;

static status join_group(group_list *groups, arena *a, const task *t, surveyed_input *in,
                         error *err) {
    arena *work = NEW(a, arena);
    arena_adopt(a, work);
    const column *columns;
    const status result = projection_choose(&columns, work, &in->input_file, t, err);
    for (size_t i = 0; result == OK && i < groups->count && !in->columns; i++)
        if (columns_match(groups->items[i], columns))
            in->columns = groups->items[i];
    if (result == OK && !in->columns) {
        in->columns = columns;
        LIST_ADD(a, groups, columns);
        return OK;
    }
    arena_free(work);
    if (result != UNSUPPORTED || t->all_or_nothing)
        return survey_excuse(in, a, t, result, err);
    in->left_out = true;
    in->reason = arena_strdup(a, err->message);
    return OK;
}

/* The planner judged all inputs together. A part of them must be worth merging by itself. */
static void trim_group(const surveyor *s, const column *columns) {
    const task *t = s->task;
    SCRATCH(work);
    file_list files = {0};
    for (size_t i = 0; i < t->inputs.count; i++)
        if (s->inputs[i].columns == columns)
            LIST_ADD(work, &files, t->inputs.items[i]);
    const plan_rules rules = {.sorted = t->sort.count > 0, .retained = &t->retained};
    if (files.count < t->inputs.count && !t->full)
        plan_trim_merge(&files, &rules);
    for (size_t i = 0, next = 0; i < t->inputs.count; i++) {
        surveyed_input *in = &s->inputs[i];
        if (files.count > 1 && next < files.count && files.items[next].file.id == in->file->file.id)
            next++;
        else if (in->columns == columns)
            in->left_out = true;
    }
}

static status group_inputs(const surveyor *s, arena *a, error *err) {
    const task *t = s->task;
    group_list groups = {0};
    const surveyed_input *previous = NULL;
    for (size_t i = 0; i < t->inputs.count; i++) {
        surveyed_input *in = &s->inputs[i];
        if (in->left_out)
            continue;
        if (previous && projections_agree(&previous->input_file, &in->input_file))
            in->columns = previous->columns;
        else
            TRY(join_group(&groups, a, t, in, err));
        previous = in->columns ? in : NULL;
    }
    for (size_t i = 0; i < groups.count && t->kind == TASK_MERGE; i++)
        trim_group(s, groups.items[i]);
    return OK;
}

static int compare_versions(const void *left, const void *right) {
    const old_version *x = left, *y = right;
    return x->row_id != y->row_id ? COMPARE(x->row_id, y->row_id) : COMPARE(x->end, y->end);
}

static void stack_old_versions(surveyor *s, arena *a) {
    for (size_t i = 0; i < s->chunk_count; i++)
        for (size_t k = 0; k < s->chunks[i].old.count; k++)
            if (!s->chunks[i].old.items[k].input->left_out)
                LIST_ADD(a, &s->old, s->chunks[i].old.items[k]);
    LIST_SORT(&s->old, compare_versions);
    for (size_t i = 0, first = 0; i < s->old.count; i++) {
        const old_version *v = &s->old.items[i];
        if (i == 0 || v->row_id != v[-1].row_id) {
            first = i;
            LIST_ADD(a, &s->old_ids, v->row_id);
            continue;
        }
        /* A stock flush puts old versions of a row side by side, and the feed already confuses
         * them. Parting them would change the feed, so such a file waits for them to expire. */
        if (i - first >= MOST_LAYERS ||
            (v->input == v[-1].input && s->task->kind != TASK_FLUSH_ROWS))
            v->input->left_out = true;
        else
            set_layer(v->input, a, v->position, (int)(i - first));
    }
}

bool segment_holds(const segment *s, int layer, int64_t position) {
    return position >= s->first && position < s->end &&
           (!s->input || (s->input->layers ? s->input->layers[position] : 0) == layer);
}

bool segment_is_whole(const segment *s) {
    return s->rows == s->input_file->footer->rows;
}

/* Takes up to `most_rows` of a layer from an input, starting at a position. */
static segment cut_segment(surveyed_input *in, int layer, int64_t first, int64_t most_rows) {
    const stored_file *file = &in->file->file;
    segment s = {
        .input_file = &in->input_file, .input = in, .first = first, .stats = &in->file->stats};
    if (in->layers) {
        for (s.end = first; s.end < file->rows && s.rows < most_rows; s.end++)
            s.rows += in->layers[s.end] == layer;
    } else { /* in an estimate, the dropped rows stand at the end */
        s.rows = MIN(file->rows - in->dropped_rows - first, most_rows);
        s.end = s.rows < most_rows ? file->rows : first + s.rows;
    }
    const int64_t data_bytes = file->bytes - MAX(file->footer_bytes, 0);
    s.bytes = (int64_t)((double)data_bytes * (double)s.rows / (double)MAX(file->rows, 1));
    return s;
}

static void add_segment(output_plan *plan, arena *a, const task *t, segment s) {
    const stored_file *file = &s.input->file->file;
    plan->begin = MAX(MIN(plan->rows ? plan->begin : INT64_MAX, file->begin), t->earliest_begin);
    plan->partial_max =
        MAX(MAX(plan->partial_max, plan->begin), MAX(file->begin, file->partial_max));
    if (t->as_of)
        plan->partial_max = MIN(plan->partial_max, *t->as_of);
    plan->rows += s.rows;
    plan->bytes += s.bytes;
    LIST_ADD(a, &plan->segments, s);
}

/* `empty` has only the layer and the columns. */
static void plan_layer(survey *out, arena *a, const task *t, output_plan empty,
                       int64_t rows_per_output) {
    output_plan plan = empty;
    for (size_t i = 0; i < t->inputs.count; i++) {
        surveyed_input *in = &out->inputs[i];
        if (in->left_out || in->columns != empty.columns || in->highest_layer < empty.layer)
            continue;
        for (int64_t at = 0; at < in->file->file.rows;) {
            const segment s = cut_segment(in, empty.layer, at, rows_per_output - plan.rows);
            at = s.end;
            if (s.rows)
                add_segment(&plan, a, t, s);
            if (plan.rows == rows_per_output) {
                LIST_ADD(a, &out->outputs, plan);
                plan = empty;
            }
        }
    }
    if (plan.rows)
        LIST_ADD(a, &out->outputs, plan);
}

static void plan_group(survey *out, arena *a, const task *t, const column *columns, int layers) {
    const int64_t target = t->arranges ? INT64_MAX : t->options.target_bytes;
    for (int layer = 0; layer < layers; layer++) {
        const output_plan empty = {.layer = layer, .columns = columns};
        const size_t before = out->outputs.count;
        plan_layer(out, a, t, empty, INT64_MAX);
        if (out->outputs.count == before || out->outputs.items[before].bytes <= target)
            continue;
        const output_plan whole = out->outputs.items[--out->outputs.count];
        const int64_t parts = (whole.bytes + target - 1) / target;
        /* However small the target, a file holds one vector of rows, as DuckDB's own do. */
        plan_layer(out, a, t, empty, MAX((whole.rows + parts - 1) / parts, 2048));
    }
}

static void plan_outputs(survey *out, arena *a, const task *t) {
    int highest_layer = 0;
    for (size_t i = 0; i < t->inputs.count; i++) {
        const surveyed_input *in = &out->inputs[i];
        highest_layer = MAX(highest_layer, in->highest_layer);
        out->used_inputs += !in->left_out;
        out->dropped_rows += in->left_out ? 0 : in->dropped_rows;
    }
    hash_set planned = {.arena = a};
    for (size_t i = 0; i < t->inputs.count; i++) {
        const surveyed_input *in = &out->inputs[i];
        if (!in->left_out && hash_set_add(&planned, hash_pair(0, (uintptr_t)in->columns)))
            plan_group(out, a, t, in->columns, highest_layer + 1);
    }
}

static void start_survey(survey *out, arena *a, const task *t) {
    const surveyed_input *earlier = out->inputs;
    *out = (survey){.inputs = NEW_ARRAY(a, surveyed_input, t->inputs.count)};
    for (size_t i = 0; i < t->inputs.count; i++) {
        if (earlier && earlier[i].faulty)
            out->inputs[i] =
                (surveyed_input){.left_out = true, .faulty = true, .reason = earlier[i].reason};
        out->inputs[i].file = &t->inputs.items[i];
    }
}

status survey_task(survey *out, arena *a, work_context *w, const task *t, error *err) {
    start_survey(out, a, t);
    surveyor *s = NEW(a, surveyor);
    *s = (surveyor){.work_context = w, .task = t, .inputs = out->inputs};
    s->chunk_count = (t->inputs.count + INPUTS_PER_CHUNK - 1) / INPUTS_PER_CHUNK;
    s->chunks = NEW_ARRAY(a, chunk, s->chunk_count);
    arena_defer(a, free_chunks, s);
    TRY(fetch(s, a, err));
    TRY(pool_for(w->pool, s->chunk_count, visit_chunk, &(input_loop){s, read_input}, err));
    TRY(group_inputs(s, a, err));
    stack_old_versions(s, a);
    if (s->old.count)
        TRY(pool_for(w->pool, s->chunk_count, visit_chunk, &(input_loop){s, lift_live_rows}, err));
    plan_outputs(out, a, t);
    return OK;
}

void survey_estimate(survey *out, arena *a, const task *t) {
    start_survey(out, a, t);
    for (size_t i = 0; i < t->inputs.count && t->kind == TASK_REWRITE; i++) {
        const data_file *f = &t->inputs.items[i];
        out->inputs[i].dropped_rows = MIN(data_file_deleted_rows(f), f->file.rows);
    }
    plan_outputs(out, a, t);
}
