/* Reads the inputs of a task, sorts their rows into layers, and cuts the layers into outputs. */
#include "compact/survey.h"

#include "base/stop.h"
#include "compact/delete_file.h"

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
    workshop *workshop;
    const task *task;
    surveyed_input *inputs;
    const store_file **delete_files; /* for each input, where its own start */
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

static status fetch(surveyor *s, arena *a, error *err) {
    const file_list *inputs = &s->task->inputs;
    LIST(store_file) files = {0};
    for (size_t i = 0; i < inputs->count; i++) {
        const data_file *f = &inputs->items[i];
        LIST_ADD(a, &files, (store_file){.path = f->file.path, .bytes = f->file.bytes});
        for (size_t k = 0; k < f->delete_files.count; k++)
            LIST_ADD(a, &files,
                     (store_file){.path = f->delete_files.items[k].path,
                                  .bytes = f->delete_files.items[k].bytes});
    }
    TRY(store_fetch(s->workshop->store, a, files.items, files.count, err));
    s->delete_files = NEW_ARRAY(a, const store_file *, inputs->count);
    for (size_t i = 0, at = 0; at < files.count; i++) {
        const data_file *f = &inputs->items[i];
        s->inputs[i].source = (source){.path = f->file.path,
                                       .local = files.items[at].local,
                                       .key = f->file.key,
                                       .mapping = f->mapping,
                                       .first_row_id = f->row_id_start,
                                       .snapshot = f->file.begin};
        s->delete_files[i] = &files.items[at + 1];
        TRY(workshop_check_input(s->workshop, f->file.id, &files.items[at], err));
        at += 1 + f->delete_files.count;
    }
    return OK;
}

static status read_footer(source *s, chunk *c, arena *work, error *err) {
    parquet_footer *footer = NEW(&c->arena, parquet_footer);
    s->footer = footer;
    TRY(parquet_read_footer(footer, work, s->local, s->key, err));
    if (c->shared_root && footer->schema_hash == c->shared_hash) {
        footer->root = *c->shared_root;
        footer->compression = arena_strdup(&c->arena, footer->compression);
        return OK;
    }
    TRY(parquet_read_footer(footer, &c->arena, s->local, s->key, err));
    c->shared_root = &footer->root;
    c->shared_hash = footer->schema_hash;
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

static bool holds_later_column(const task *t, const source *s) {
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
    TRY(source_find_rows(&rows, work, s->workshop, &in->source, BY_POSITION, &positions, err));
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
        TRY(source_find_later(&later, work, s->workshop, &in->source, as_of, err));
    for (size_t i = 0; i < later.count; i++)
        set_layer(in, &c->arena, later.items[i], LAYER_DROPPED);
    return OK;
}

static status read_input(const surveyor *s, size_t at, arena *work, error *err) {
    surveyed_input *in = &s->inputs[at];
    chunk *c = &s->chunks[at / INPUTS_PER_CHUNK];
    TRY(read_footer(&in->source, c, work, err));
    TRY(source_check(&in->source, &in->file->file, err));
    in->left_out = holds_later_column(s->task, &in->source);
    if (in->left_out)
        return OK;
    TRY(read_deletions(&in->deletions, &c->arena, s->workshop, in->file, s->delete_files[at], err));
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
    if (in->left_out)
        return OK;
    identity_list rows;
    TRY(source_find_rows(&rows, work, s->workshop, &in->source, BY_ROW_ID, &s->old_ids, err));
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
        arena work = {0};
        const status result = loop->visit(loop->surveyor, at, &work, err);
        arena_free(&work);
        TRY(result);
    }
    return OK;
}

static int compare_versions(const void *left, const void *right) {
    const old_version *x = left, *y = right;
    return x->row_id != y->row_id ? COMPARE(x->row_id, y->row_id) : COMPARE(x->end, y->end);
}

static void stack_old_versions(surveyor *s, arena *a) {
    for (size_t i = 0; i < s->chunk_count; i++)
        for (size_t k = 0; k < s->chunks[i].old.count; k++)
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
    return s->rows == s->source->footer->rows;
}

/* Takes up to `most_rows` of a layer from an input, starting at a position. */
static segment cut_segment(const surveyed_input *in, int layer, int64_t first, int64_t most_rows) {
    const stored_file *file = &in->file->file;
    segment s = {.source = &in->source, .input = in, .first = first, .stats = &in->file->stats};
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

static void plan_layer(survey *out, arena *a, const task *t, int layer, int64_t rows_per_output) {
    output_plan plan = {.layer = layer};
    for (size_t i = 0; i < t->inputs.count; i++) {
        const surveyed_input *in = &out->inputs[i];
        for (int64_t at = 0;
             !in->left_out && in->highest_layer >= layer && at < in->file->file.rows;) {
            const segment s = cut_segment(in, layer, at, rows_per_output - plan.rows);
            at = s.end;
            if (s.rows)
                add_segment(&plan, a, t, s);
            if (plan.rows == rows_per_output) {
                LIST_ADD(a, &out->outputs, plan);
                plan = (output_plan){.layer = layer};
            }
        }
    }
    if (plan.rows)
        LIST_ADD(a, &out->outputs, plan);
}

static void plan_outputs(survey *out, arena *a, const task *t) {
    int highest_layer = 0;
    for (size_t i = 0; i < t->inputs.count; i++) {
        const surveyed_input *in = &out->inputs[i];
        highest_layer = MAX(highest_layer, in->highest_layer);
        out->used_inputs += !in->left_out;
        out->dropped_rows += in->left_out ? 0 : in->dropped_rows;
    }
    const int64_t target = t->options.target_bytes;
    for (int layer = 0; layer <= highest_layer; layer++) {
        const size_t before = out->outputs.count;
        plan_layer(out, a, t, layer, INT64_MAX);
        if (out->outputs.count == before || out->outputs.items[before].bytes <= target)
            continue;
        const output_plan whole = out->outputs.items[--out->outputs.count];
        const int64_t parts = (whole.bytes + target - 1) / target;
        /* However small the target, a file holds one vector of rows, as DuckDB's own do. */
        plan_layer(out, a, t, layer, MAX((whole.rows + parts - 1) / parts, 2048));
    }
}

static void start_survey(survey *out, arena *a, const task *t) {
    *out = (survey){.inputs = NEW_ARRAY(a, surveyed_input, t->inputs.count)};
    for (size_t i = 0; i < t->inputs.count; i++)
        out->inputs[i].file = &t->inputs.items[i];
}

status survey_task(survey *out, arena *a, workshop *w, const task *t, error *err) {
    start_survey(out, a, t);
    surveyor *s = NEW(a, surveyor);
    *s = (surveyor){.workshop = w, .task = t, .inputs = out->inputs};
    s->chunk_count = (t->inputs.count + INPUTS_PER_CHUNK - 1) / INPUTS_PER_CHUNK;
    s->chunks = NEW_ARRAY(a, chunk, s->chunk_count);
    arena_defer(a, free_chunks, s);
    TRY(fetch(s, a, err));
    TRY(pool_for(w->pool, s->chunk_count, visit_chunk, &(input_loop){s, read_input}, err));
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
