/* Cuts an output into pieces, has each encoded unless it is good as it is, and splices them. */
#include "compact/work/assemble.h"

#include "compact/work/copy.h"
#include "compact/work/encoding.h"
#include "compact/work/projection.h"
#include "compact/work/stats.h"
#include "parquet/splice.h"

#include <pthread.h>
#include <strings.h>
#include <unistd.h>

/* Consecutive segments that become one file to splice. */
typedef struct piece {
    const segment *segments;
    size_t count;
    int64_t rows, bytes;
    int cost;           /* to DuckDB */
    bool joinable;      /* all of its segments are */
    bool ready;         /* one whole file, as it is */
    bool short_of_rows; /* it has as many files as one query may read, but is still small */
    arena arena;
    segment encoded;
} piece;

typedef LIST(piece) piece_list;

typedef struct assembler {
    const assembly *request;
    const task *task;
    work_context *work_context;
    arena *work;
    bool row_ids, snapshots;
    bool splices;         /* otherwise one query must write the whole output */
    bool joins;           /* some input suits the joiner, and it has declined no piece */
    uint64_t schema_hash; /* of the files that are spliced or joined; 0 if there are none */
    piece_list pieces;
} assembler;

static encoding encoding_of(const assembler *m, const segment *segments, size_t count) {
    return (encoding){.task = m->task,
                      .segments = segments,
                      .count = count,
                      .layer = m->request->plan->layer,
                      .row_ids = m->row_ids,
                      .snapshots = m->snapshots};
}

static bool has_output_schema(const assembler *m, const segment *s) {
    const input_file *from = s->input_file;
    return m->splices && from->footer->spliceable && !from->mapping &&
           from->footer->data_schema_hash == m->schema_hash;
}

static bool has_good_groups(const write_options *options, const segment *s) {
    const parquet_footer *footer = s->input_file->footer;
    if (!segment_is_whole(s) || !s->stats->count)
        return false;
    if (options->compression &&
        (!footer->compression || strcasecmp(options->compression, footer->compression) != 0))
        return false;
    if (options->group_rows != DEFAULT_GROUP_ROWS &&
        footer->largest_group_rows > 2 * options->group_rows)
        return false;
    return s->rows >= footer->row_groups * (options->group_rows / 2) ||
           s->bytes >= footer->row_groups * (options->group_bytes / 2);
}

static bool is_good_as_it_is(const assembler *m, const segment *s) {
    return has_output_schema(m, s) && has_good_groups(&m->task->options, s);
}

/* Inputs that all have the output's columns, written alike, give it their schema. Otherwise some
 * pieces are DuckDB's, and the rest must agree with those. A type that Parquet stores as another,
 * such as int128, is never joined, but may still be spliced. */
static status choose_schema(assembler *m, const segment_list *segments, error *err) {
    const uint64_t first_hash = segments->items[0].input_file->footer->data_schema_hash;
    bool all_fit = true, any_good = false;
    for (size_t i = 0; i < segments->count; i++) {
        const input_file *from = segments->items[i].input_file;
        const bool fits =
            from->footer->spliceable && projection_is_identity(from, m->task->columns);
        m->joins |= fits;
        all_fit &= fits && from->footer->data_schema_hash == first_hash;
        any_good |= has_good_groups(&m->task->options, &segments->items[i]);
    }
    if (all_fit)
        m->schema_hash = first_hash;
    if (all_fit || (!m->joins && !any_good))
        return OK;
    encoding empty = encoding_of(m, NULL, 0);
    empty.local = scratch_file(m->work_context->scratch, m->work, ".parquet");
    stored_file file;
    TRY(encode_by_query(&file, NULL, m->work, m->work_context, &empty, err));
    parquet_footer footer;
    TRY(parquet_read_footer(&footer, m->work, empty.local, NULL, err));
    m->schema_hash = footer.data_schema_hash;
    return OK;
}

/* Small files scattered among large ones would each become a tiny row group, so they move to the
 * end, together. */
static void gather_small(const assembler *m, segment_list *segments) {
    segment_list large = {0}, small = {0};
    size_t runs = 0;
    for (size_t i = 0; i < segments->count; i++) {
        const segment *s = &segments->items[i];
        const bool ready = is_good_as_it_is(m, s);
        runs += !ready && (i == 0 || is_good_as_it_is(m, s - 1));
        segment_list *kind = ready ? &large : &small;
        LIST_ADD(m->work, kind, *s);
    }
    for (size_t i = 0; i < segments->count && runs > 1; i++)
        segments->items[i] = i < large.count ? large.items[i] : small.items[i - large.count];
}

static bool needs_row_ids(const task *t, const segment_list *segments) {
    for (size_t i = 0; i < segments->count; i++) {
        const segment *s = &segments->items[i];
        if (!segment_is_whole(s) || input_file_embeds(s->input_file, FIELD_ROW_ID) ||
            (i && s->input_file->first_row_id != s[-1].input_file->first_row_id + s[-1].rows))
            return true;
    }
    return t->sort.count > 0 || t->arranges;
}

/* Whether a piece should end before the next segment. `rows_left` counts that segment too. */
static bool is_full(const assembler *m, const piece *p, const segment *next, int64_t rows_left) {
    const write_options *options = &m->task->options;
    if (!m->splices)
        return false;
    return p->bytes >= options->group_bytes ||
           (p->rows >= options->group_rows / 2 && p->rows + next->rows > options->group_rows &&
            rows_left >= options->group_rows / 4);
}

static void cut_pieces(assembler *m, const segment_list *segments, const bool *ready) {
    int64_t rows_left = 0;
    for (size_t i = 0; i < segments->count; i++)
        rows_left += ready[i] ? 0 : segments->items[i].rows;
    m->pieces = (piece_list){0};
    for (size_t i = 0; i < segments->count; i++) {
        const segment *s = &segments->items[i];
        piece *p = i && !ready[i] && !ready[i - 1] ? &m->pieces.items[m->pieces.count - 1] : NULL;
        const bool joinable = m->joins && has_output_schema(m, s);
        const bool too_costly =
            p && !(p->joinable && joinable) && p->cost + query_cost(s - 1, s) > MOST_QUERY_COST;
        if (too_costly)
            p->short_of_rows = p->rows < m->task->options.group_rows / 2;
        if (!p || too_costly || is_full(m, p, s, rows_left)) {
            LIST_ADD(m->work, &m->pieces,
                     (piece){.segments = s, .joinable = true, .ready = ready[i]});
            p = &m->pieces.items[m->pieces.count - 1];
        }
        p->joinable &= joinable;
        p->cost += query_cost(p->count ? s - 1 : NULL, s);
        p->count++;
        p->rows += s->rows;
        p->bytes += s->bytes;
        rows_left -= ready[i] ? 0 : s->rows;
    }
}

static status encode(stored_file *file, stats_list *stats, arena *a, const assembler *m,
                     const piece *p, const encoding *e, error *err) {
    return p->joinable ? encode_by_joiner(file, stats, a, m->work_context, e, err)
                       : encode_by_query(file, stats, a, m->work_context, e, err);
}

static status encode_piece(void *context, size_t index, error *err) {
    const assembler *m = context;
    piece *p = &m->pieces.items[index];
    p->encoded = p->segments[0];
    if (p->ready)
        return OK;
    arena *a = &p->arena;
    encoding e = encoding_of(m, p->segments, p->count);
    e.local = scratch_file(m->work_context->scratch, a, ".parquet");
    e.key = new_file_key(a, &m->task->options);
    stored_file file;
    stats_list *stats = NEW(a, stats_list);
    TRY(encode(&file, stats, a, m, p, &e, err));
    m->request->advanced(m->request->context, p->bytes);
    parquet_footer *footer = NEW(a, parquet_footer);
    input_file *s = NEW(a, input_file);
    *s = (input_file){.path = e.local,
                      .local = e.local,
                      .key = e.key,
                      .footer = footer,
                      .first_row_id = p->segments[0].input_file->first_row_id};
    p->encoded = (segment){
        .input_file = s, .end = file.rows, .rows = file.rows, .bytes = file.bytes, .stats = stats};
    return parquet_read_footer(footer, a, e.local, e.key, err);
}

/* Splices pieces in order, each as soon as it and those before it are encoded. So the output is on
 * its way to the disk while later pieces are encoded, and few of them take scratch space at once.
 */
typedef struct last_round {
    assembler *assembler;
    splicer *splicer;
    pthread_mutex_t mutex;
    bool *encoded;
    size_t next;      /* to splice */
    bool is_splicing; /* a thread is at it, or has failed at it */
} last_round;

static status splice_piece(splicer *to, const piece *p, error *err) {
    const input_file *s = p->encoded.input_file;
    TRY(splicer_add(to, &(splice_input){s->local, s->first_row_id, s->snapshot}, err));
    if (!p->ready)
        unlink(s->local);
    return OK;
}

static status encode_and_splice(void *context, size_t index, error *err) {
    last_round *r = context;
    const piece_list *pieces = &r->assembler->pieces;
    TRY(encode_piece(r->assembler, index, err));
    pthread_mutex_lock(&r->mutex);
    r->encoded[index] = true;
    while (!r->is_splicing && r->next < pieces->count && r->encoded[r->next]) {
        const piece *p = &pieces->items[r->next++];
        r->is_splicing = true;
        pthread_mutex_unlock(&r->mutex);
        TRY(splice_piece(r->splicer, p, err));
        pthread_mutex_lock(&r->mutex);
        r->is_splicing = false;
    }
    pthread_mutex_unlock(&r->mutex);
    return OK;
}

static status write_last_round(new_file *out, arena *a, assembler *m, error *err) {
    SCRATCH(work);
    const size_t count = m->pieces.count;
    const splice_request request = {.path = m->request->local,
                                    .row_ids = m->row_ids,
                                    .snapshots = m->snapshots,
                                    .copied = m->request->advanced,
                                    .context = m->request->context};
    last_round r = {.assembler = m,
                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                    .encoded = NEW_ARRAY(work, bool, count)};
    TRY(splicer_open(&r.splicer, work, &request, err));
    const status result = pool_for(m->work_context->pool, count, encode_and_splice, &r, err);
    if (result == UNSUPPORTED)
        TRY(splicer_discard(r.splicer, err));
    TRY(result);
    splice_result spliced;
    TRY(splicer_finish(&spliced, r.splicer, err));
    out->data.rows = spliced.rows;
    out->data.bytes = spliced.bytes;
    out->data.footer_bytes = spliced.footer_bytes;
    const stats_list **stats = NEW_ARRAY(work, const stats_list *, count);
    for (size_t i = 0; i < count; i++)
        stats[i] = m->pieces.items[i].encoded.stats;
    out->stats = stats_combine(a, m->task->columns, stats, count);
    return OK;
}

/* Whether DuckDB's pieces can be spliced shows only once they are written. */
static bool is_last_round(const piece_list *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        const piece *p = &pieces->items[i];
        if (!p->ready && (!p->joinable || p->short_of_rows))
            return false;
    }
    return true;
}

static bool pieces_agree(const piece_list *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        const parquet_footer *footer = pieces->items[i].encoded.input_file->footer;
        if (!footer->spliceable ||
            footer->data_schema_hash !=
                pieces->items[0].encoded.input_file->footer->data_schema_hash)
            return false;
    }
    return true;
}

/* Each round leaves fewer segments, or more of them ready. */
static status write_rounds(new_file *out, arena *a, assembler *m, segment_list segments,
                           error *err) {
    bool *ready = NEW_ARRAY(m->work, bool, segments.count);
    for (size_t i = 0; i < segments.count; i++)
        ready[i] = is_good_as_it_is(m, &segments.items[i]);
    for (;;) {
        cut_pieces(m, &segments, ready);
        if (m->pieces.count == 1 && !ready[0]) {
            encoding e = encoding_of(m, segments.items, segments.count);
            e.sorted = m->task->sort.count > 0;
            e.local = m->request->local;
            e.key = out->data.key;
            e.is_final = true;
            return encode(&out->data, &out->stats, a, m, m->pieces.items, &e, err);
        }
        for (size_t i = 0; i < m->pieces.count; i++)
            arena_adopt(m->work, &m->pieces.items[i].arena);
        if (is_last_round(&m->pieces))
            return write_last_round(out, a, m, err);
        TRY(pool_for(m->work_context->pool, m->pieces.count, encode_piece, m, err));
        m->splices &= pieces_agree(&m->pieces);
        segments = (segment_list){0};
        for (size_t i = 0; i < m->pieces.count; i++) {
            LIST_ADD(m->work, &segments, m->pieces.items[i].encoded);
            ready[i] = m->splices && !m->pieces.items[i].short_of_rows;
        }
    }
}

static status assemble_in(new_file *out, arena *a, assembler *m, error *err) {
    segment_list *segments = &m->request->plan->segments;
    if (m->splices)
        TRY(choose_schema(m, segments, err));
    gather_small(m, segments);
    m->row_ids = needs_row_ids(m->task, segments);
    /* With both, a later stock merge would number the rows anew. */
    out->row_id_start = m->row_ids ? NONE : segments->items[0].input_file->first_row_id;
    const status result = write_rounds(out, a, m, *segments, err);
    if (result != UNSUPPORTED || !m->joins)
        return result;
    m->joins = false; /* DuckDB needs the pieces cut otherwise */
    return write_rounds(out, a, m, *segments, err);
}

status assemble(new_file *out, arena *a, work_context *w, const assembly *request, error *err) {
    task written = *request->task;
    written.columns = request->plan->columns;
    const task *t = &written;
    SCRATCH(work);
    assembler m = {
        .request = request,
        .task = t,
        .work_context = w,
        .work = work,
        /* With a snapshot column, a later stock merge would show a rewrite's rows in the past. */
        .snapshots = t->kind != TASK_REWRITE && !t->undated,
        .splices = !t->sort.count && task_can_splice(t),
    };
    TRY(assemble_in(out, a, &m, err));
    stats_drop_foreign_bounds(&out->stats, t->columns, request->task->columns, &t->revisions);
    if (t->options.skip_stats_columns)
        stats_drop_bounds(&out->stats, t->columns, t->options.skip_stats_columns);
    return OK;
}
