/* A distribution sort's second half. Threads sort the ranges that scatter.c has cut, and write a
 * piece for each partition in them. Pieces are spliced in order, into outputs of the target size.
 * Where they cannot be spliced, a range is as large as an output, and each piece is one. */
#include "compact/work/order/arrange.h"

#include "base/crypto.h"
#include "base/text.h"
#include "compact/work/assemble.h"
#include "compact/work/copy.h"
#include "compact/work/order/scatter.h"
#include "compact/work/stats.h"
#include "parquet/splice.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FEWEST_RANGE_ROWS = 2048, /* as in any output, however small the target */
    SCRATCH_GROUP_ROWS =
        8192, /* so that a small partition is read without many of its neighbours */
    MOST_OUTPUTS = 100000,
};

typedef struct piece {
    partition partition;
    const char *local;
    new_file file;
} piece;

typedef struct sorted_range {
    arena arena;
    LIST(piece) pieces;
    bool is_done;
} sorted_range;

/* The output that pieces are being spliced into. */
typedef struct open_output {
    splicer *splicer; /* NULL if there is none */
    splice_request request;
    store_file file;
    partition partition;
    int64_t bytes;
    uint64_t schema_hash;
    LIST(const stats_list *) stats;
} open_output;

typedef struct arranger {
    compaction *op;
    const char *run; /* the UUID in the outputs' names */
    uint32_t named;
    task task; /* with the columns of `plan` */
    const output_plan *plan;
    bool splices;
    range_list ranges;
    sorted_range *sorted;
    pthread_mutex_t mutex; /* for the next three, and unless it splices, for the compaction */
    size_t next;           /* the range to collect */
    bool is_collecting;    /* a thread is at it, or has failed at it */
    int64_t pieces;
    open_output open;
    arena *open_arena;
} arranger;

static const char *next_path(arranger *r, const partition *p) {
    arena *a = &r->op->arena;
    return run_file_path(a, task_folder_of(a, &r->task, p), r->task.mark, r->run, r->named++);
}

static void add_output(arranger *r, const partition *p, new_file *file) {
    compaction *op = r->op;
    file->data.end = file->data.partial_max = file->row_id_start = NONE;
    LIST_ADD(&op->arena, &op->change.outputs, new_file_copy(&op->arena, file));
    LIST_ADD(&op->arena, &op->change.output_partitions, *partition_copy(&op->arena, p));
}

static status close_output(arranger *r, error *err) {
    open_output *o = &r->open;
    if (!o->splicer)
        return OK;
    splice_result spliced;
    TRY(splicer_finish(&spliced, o->splicer, err));
    store_staged(r->op->work_context->store, &o->file);
    new_file file = {
        .data = {.path = o->file.path,
                 .rows = spliced.rows,
                 .bytes = spliced.bytes,
                 .footer_bytes = spliced.footer_bytes},
        .stats = stats_combine(r->open_arena, r->task.columns, o->stats.items, o->stats.count)};
    add_output(r, &o->partition, &file);
    arena_free(r->open_arena);
    *o = (open_output){0};
    return OK;
}

static bool same_partition(const partition *p, const partition *q) {
    for (size_t i = 0; i < p->values.count; i++)
        if (!text_equal(p->values.items[i], q->values.items[i]))
            return false;
    return true;
}

/* Inputs that fit into one output give one, whatever their rows come to, so that joining rests. */
static bool has_room(const arranger *r, const piece *p) {
    const int64_t target = r->task.options.target_bytes;
    return r->open.bytes + p->file.data.bytes <= target || r->plan->bytes <= target;
}

static status splice_piece(arranger *r, const piece *p, error *err) {
    open_output *o = &r->open;
    SCRATCH(work);
    parquet_footer footer;
    TRY(parquet_read_footer(&footer, work, p->local, NULL, err));
    if (o->splicer && (!same_partition(&o->partition, &p->partition) || !has_room(r, p) ||
                       footer.data_schema_hash != o->schema_hash))
        TRY(close_output(r, err));
    arena *a = r->open_arena;
    if (!o->splicer) {
        TRY(compaction_stage(&o->file, r->op, next_path(r, &p->partition), err));
        o->partition = *partition_copy(a, &p->partition);
        o->schema_hash = footer.data_schema_hash;
        o->request = (splice_request){.path = o->file.local, .row_ids = true};
        TRY(splicer_open(&o->splicer, a, &o->request, err));
    }
    TRY(splicer_add(o->splicer, &(splice_input){.path = p->local}, err));
    unlink(p->local);
    stats_list *stats = NEW(a, stats_list);
    *stats = new_file_copy(a, &p->file).stats;
    LIST_ADD(a, &o->stats, stats);
    o->bytes += p->file.data.bytes;
    return OK;
}

static status collect(arranger *r, sorted_range *range, error *err) {
    for (size_t i = 0; i < range->pieces.count; i++) {
        piece *p = &range->pieces.items[i];
        if (r->splices) {
            TRY(splice_piece(r, p, err));
            continue;
        }
        pthread_mutex_lock(&r->mutex);
        add_output(r, &p->partition, &p->file);
        pthread_mutex_unlock(&r->mutex);
    }
    arena_free(&range->arena);
    return OK;
}

static status place_piece(arranger *r, piece *p, arena *a, error *err) {
    if (r->splices) {
        p->local = scratch_file(r->op->work_context->scratch, a, ".parquet");
        return OK;
    }
    store_file file;
    pthread_mutex_lock(&r->mutex);
    const status result = compaction_stage(&file, r->op, next_path(r, &p->partition), err);
    pthread_mutex_unlock(&r->mutex);
    p->local = file.local;
    p->file.data.path = file.path;
    p->file.data.key = new_file_key(a, &r->task.options);
    return result;
}

/* Unless `sorts`, the segments are in order already. */
static status write_piece(arranger *r, sorted_range *range, partition of, segment_list segments,
                          bool sorts, error *err) {
    piece p = {.partition = of};
    TRY(place_piece(r, &p, &range->arena, err));
    task t = r->op->task;
    t.sort.count = sorts ? t.sort.count : 0;
    output_plan plan = {.columns = r->plan->columns, .segments = segments};
    const assembly request = {&t, &plan, p.local, compaction_advance, r->op};
    TRY(assemble(&p.file, &range->arena, r->op->work_context, &request, err));
    LIST_ADD(&range->arena, &range->pieces, p);
    return OK;
}

static encoding encoding_of(const arranger *r, const segment_list *segments) {
    return (encoding){.task = &r->task,
                      .segments = segments->items,
                      .count = segments->count,
                      .row_ids = true,
                      .sorted = true,
                      .partitioned_by = r->task.new_spec};
}

static status count_pieces(arranger *r, size_t more, error *err) {
    pthread_mutex_lock(&r->mutex);
    const bool fits = (r->pieces += (int64_t)more) <= MOST_OUTPUTS;
    pthread_mutex_unlock(&r->mutex);
    return fits ? OK
                : fail(err, UNSUPPORTED,
                       "its rows would go to more than %d partitions at once; partition it by "
                       "something coarser",
                       MOST_OUTPUTS);
}

/* A range of several partitions is sorted into one scratch file, in which each is a segment. */
static status write_partitions(arranger *r, sorted_range *range, const segment_list *segments,
                               error *err) {
    work_context *w = r->op->work_context;
    encoding e = encoding_of(r, segments);
    partition_sizes found;
    TRY(query_partitions(&found, &range->arena, w, &e, err));
    TRY(count_pieces(r, found.count, err));
    if (found.count == 1)
        return write_piece(r, range, found.items[0].partition, *segments, true, err);
    SCRATCH(work);
    task t = r->task;
    t.options.group_rows = SCRATCH_GROUP_ROWS;
    e.task = &t;
    e.local = scratch_file(w->scratch, work, ".parquet");
    e.key = new_file_key(work, &t.options);
    stored_file file;
    TRY(encode_by_query(&file, NULL, work, w, &e, err));
    parquet_footer footer;
    TRY(parquet_read_footer(&footer, work, e.local, e.key, err));
    const input_file sorted = {.path = e.local, .local = e.local, .key = e.key, .footer = &footer};
    segment s = {.input_file = &sorted, .stats = &(stats_list){0}};
    for (size_t i = 0; i < found.count; i++) {
        s.first = s.end;
        s.rows = found.items[i].rows;
        s.end += s.rows;
        s.bytes = file.bytes / file.rows * s.rows;
        TRY(write_piece(r, range, found.items[i].partition, (segment_list){&s, 1, 1}, false, err));
    }
    return encoding_check_rows(&e, &(stored_file){.rows = s.end}, err);
}

static status sort_range(void *context, size_t index, error *err) {
    arranger *r = context;
    sorted_range *range = &r->sorted[index];
    const segment_list *segments = &r->ranges.items[index];
    TRY(r->task.new_spec ? write_partitions(r, range, segments, err)
                         : write_piece(r, range, r->op->change.partition, *segments, true, err));
    range_discard(segments);
    pthread_mutex_lock(&r->mutex);
    range->is_done = true;
    while (!r->is_collecting && r->next < r->ranges.count && r->sorted[r->next].is_done) {
        range = &r->sorted[r->next++];
        r->is_collecting = true;
        pthread_mutex_unlock(&r->mutex);
        TRY(collect(r, range, err));
        pthread_mutex_lock(&r->mutex);
        r->is_collecting = false;
    }
    pthread_mutex_unlock(&r->mutex);
    return OK;
}

/* Sorted rows take more room than they did, for their row ids, and a sample errs a little. */
static int64_t rows_per_range(const arranger *r, const encoding *e) {
    const work_context *w = r->op->work_context;
    const int64_t target = r->task.options.target_bytes;
    const double stored_bytes = (double)r->plan->bytes / (double)r->plan->rows + 4;
    int64_t rows =
        r->plan->bytes <= target ? r->plan->rows : (int64_t)(0.9 * (double)target / stored_bytes);
    if (r->splices) /* four row groups sort quickest, as they stay in the processor's caches */
        rows = MIN(rows, MIN(w->memory_bytes / w->threads / 3 / encoding_row_bytes(e),
                             MAX(4 * r->task.options.group_rows, r->plan->rows / 128)));
    return MAX(rows, FEWEST_RANGE_ROWS);
}

static status arrange_plan(arranger *r, error *err) {
    SCRATCH(work);
    work_context *w = r->op->work_context;
    r->splices = task_can_splice(&r->task);
    r->ranges = (range_list){0};
    r->next = 0;
    const encoding e = encoding_of(r, &r->plan->segments);
    TRY(scatter_rows(&r->ranges, work, w, &e, rows_per_range(r, &e), err));
    r->sorted = NEW_ARRAY(work, sorted_range, r->ranges.count);
    for (size_t i = 0; i < r->ranges.count; i++)
        arena_adopt(work, &r->sorted[i].arena);
    TRY(pool_for(w->pool, r->ranges.count, sort_range, r, err));
    return close_output(r, err);
}

/* For a dry run. The catalog does not tell which partitions the rows have, so it expects one for
 * each bucket, and gives them values that no other file has. */
static void project_plan(arranger *r) {
    SCRATCH(work);
    const partition_spec *spec = r->task.new_spec;
    const int64_t target = r->task.options.target_bytes;
    int64_t partitions = 1;
    for (size_t i = 0; spec && i < spec->keys.count; i++) {
        const char *transform = spec->keys.items[i].transform;
        if (text_starts_with(transform, "bucket("))
            partitions = MIN(partitions * MIN(MAX(strtoll(transform + 7, NULL, 10), 1), INT32_MAX),
                             MIN(r->plan->rows, MOST_OUTPUTS));
    }
    const int64_t files = partitions * MAX((r->plan->bytes / partitions + target - 1) / target, 1);
    for (int64_t i = 0; i < files; i++) {
        partition p = r->op->change.partition;
        for (size_t k = 0; spec && k < spec->keys.count; k++)
            LIST_ADD(work, &p.values, arena_printf(work, "%s-%lld", r->run, (long long)i));
        add_output(r, &p,
                   &(new_file){.data = {.path = next_path(r, &p),
                                        .rows = (r->plan->rows + i) / files,
                                        .bytes = (r->plan->bytes + i) / files}});
    }
}

status arrange_outputs(compaction *op, error *err) {
    SCRATCH(open_arena);
    arranger r = {.op = op,
                  .run = crypto_uuid(&op->arena),
                  .task = op->task,
                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                  .open_arena = open_arena};
    op->change.output_partitions.count = 0;
    for (size_t i = 0; i < op->survey.outputs.count; i++) {
        r.plan = &op->survey.outputs.items[i];
        r.task.columns = r.plan->columns;
        if (op->projected)
            project_plan(&r);
        else
            TRY(arrange_plan(&r, err));
    }
    return OK;
}
