/* Chooses between splicing and re-encoding, and joins the results. */
#include "compact/assemble.h"

#include "compact/copy.h"
#include "compact/encode.h"
#include "compact/stats.h"
#include "parquet/splice.h"

#include <strings.h>

/* Consecutive segments that become one file to splice. */
typedef struct piece {
    const segment *segments;
    size_t count;
    int64_t rows, bytes;
    int cost;
    bool ready;         /* one whole file, as it is */
    bool short_of_rows; /* it has as many files as one query may read, but is still small */
    arena arena;
    segment encoded;
} piece;

typedef LIST(piece) piece_list;

typedef struct assembler {
    const assembly *request;
    const task *task;
    workshop *workshop;
    arena *work;
    bool row_ids, snapshots;
    bool splices;         /* otherwise one query must write the whole output */
    uint64_t schema_hash; /* of the columns as DuckDB writes them; 0 until it is needed */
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

static bool is_good_as_it_is(const assembler *m, const segment *s) {
    const write_options *options = &m->task->options;
    const parquet_footer *footer = s->source->footer;
    if (!m->splices || !segment_is_whole(s) || !footer->spliceable || s->source->mapping ||
        !s->stats->count)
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

static status find_schema_hash(assembler *m, error *err) {
    encoding empty = encoding_of(m, NULL, 0);
    empty.local = scratch_file(m->workshop->scratch, m->work, ".parquet");
    stored_file file;
    TRY(encode(&file, NULL, m->work, m->workshop, &empty, err));
    parquet_footer footer;
    TRY(parquet_read_footer(&footer, m->work, empty.local, NULL, err));
    m->schema_hash = footer.data_schema_hash;
    return OK;
}

static status find_ready(bool *ready, assembler *m, const segment_list *segments, error *err) {
    for (size_t i = 0; i < segments->count; i++) {
        const segment *s = &segments->items[i];
        if (!is_good_as_it_is(m, s))
            continue;
        if (!m->schema_hash)
            TRY(find_schema_hash(m, err));
        ready[i] = s->source->footer->data_schema_hash == m->schema_hash;
    }
    return OK;
}

/* Small files scattered among large ones would each become a tiny row group, so they move to the
 * end, together. */
static void gather_small(segment_list *segments, bool *ready, arena *a) {
    size_t runs = 0, kept = 0;
    for (size_t i = 0; i < segments->count; i++)
        runs += !ready[i] && (i == 0 || ready[i - 1]);
    if (runs < 2)
        return;
    segment_list small = {0};
    for (size_t i = 0; i < segments->count; i++) {
        if (ready[i])
            segments->items[kept++] = segments->items[i];
        else
            LIST_ADD(a, &small, segments->items[i]);
    }
    for (size_t i = 0; i < segments->count; i++) {
        ready[i] = i < kept;
        if (i >= kept)
            segments->items[i] = small.items[i - kept];
    }
}

static bool needs_row_ids(const task *t, const segment_list *segments) {
    for (size_t i = 0; i < segments->count; i++) {
        const segment *s = &segments->items[i];
        if (!segment_is_whole(s) || source_embeds(s->source, FIELD_ROW_ID) ||
            (i && s->source->first_row_id != s[-1].source->first_row_id + s[-1].rows))
            return true;
    }
    return t->sort.count > 0;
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
        const bool too_costly = p && p->cost + encoding_cost(s - 1, s) > MOST_ENCODING_COST;
        if (too_costly)
            p->short_of_rows = p->rows < m->task->options.group_rows / 2;
        if (!p || too_costly || is_full(m, p, s, rows_left)) {
            LIST_ADD(m->work, &m->pieces, (piece){.segments = s, .ready = ready[i]});
            p = &m->pieces.items[m->pieces.count - 1];
        }
        p->cost += encoding_cost(p->count ? s - 1 : NULL, s);
        p->count++;
        p->rows += s->rows;
        p->bytes += s->bytes;
        rows_left -= ready[i] ? 0 : s->rows;
    }
}

static status encode_piece(void *context, size_t index, error *err) {
    const assembler *m = context;
    piece *p = &m->pieces.items[index];
    p->encoded = p->segments[0];
    if (p->ready)
        return OK;
    arena *a = &p->arena;
    encoding e = encoding_of(m, p->segments, p->count);
    e.local = scratch_file(m->workshop->scratch, a, ".parquet");
    e.key = new_file_key(a, &m->task->options);
    stored_file file;
    stats_list *stats = NEW(a, stats_list);
    TRY(encode(&file, stats, a, m->workshop, &e, err));
    m->request->advanced(m->request->context, p->bytes);
    parquet_footer *footer = NEW(a, parquet_footer);
    source *s = NEW(a, source);
    *s = (source){.path = e.local,
                  .local = e.local,
                  .key = e.key,
                  .footer = footer,
                  .first_row_id = p->segments[0].source->first_row_id};
    p->encoded = (segment){
        .source = s, .end = file.rows, .rows = file.rows, .bytes = file.bytes, .stats = stats};
    return parquet_read_footer(footer, a, e.local, e.key, err);
}

static status splice_all(new_file *out, arena *a, const assembler *m, const segment_list *segments,
                         error *err) {
    splice_input *inputs = NEW_ARRAY(m->work, splice_input, segments->count);
    const stats_list **stats = NEW_ARRAY(m->work, const stats_list *, segments->count);
    for (size_t i = 0; i < segments->count; i++) {
        const source *s = segments->items[i].source;
        inputs[i] = (splice_input){s->local, s->first_row_id, s->snapshot};
        stats[i] = segments->items[i].stats;
    }
    const splice_request request = {.path = m->request->local,
                                    .inputs = inputs,
                                    .input_count = segments->count,
                                    .row_ids = m->row_ids,
                                    .snapshots = m->snapshots,
                                    .copied = m->request->advanced,
                                    .context = m->request->context};
    splice_result spliced;
    TRY(parquet_splice(&spliced, &request, err));
    out->data.rows = spliced.rows;
    out->data.bytes = spliced.bytes;
    out->data.footer_bytes = spliced.footer_bytes;
    out->stats = stats_combine(a, m->task->columns, stats, segments->count);
    return OK;
}

static bool pieces_agree(const piece_list *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        const parquet_footer *footer = pieces->items[i].encoded.source->footer;
        if (!footer->spliceable ||
            footer->data_schema_hash != pieces->items[0].encoded.source->footer->data_schema_hash)
            return false;
    }
    return true;
}

/* Each round leaves fewer segments, or more of them ready. */
static status join(new_file *out, arena *a, assembler *m, segment_list segments, bool *ready,
                   error *err) {
    for (;;) {
        cut_pieces(m, &segments, ready);
        if (m->pieces.count == 1 && !ready[0]) {
            encoding e = encoding_of(m, segments.items, segments.count);
            e.sorted = m->task->sort.count > 0;
            e.local = m->request->local;
            e.key = out->data.key;
            return encode(&out->data, &out->stats, a, m->workshop, &e, err);
        }
        for (size_t i = 0; i < m->pieces.count; i++)
            arena_adopt(m->work, &m->pieces.items[i].arena);
        TRY(pool_for(m->workshop->pool, m->pieces.count, encode_piece, m, err));
        m->splices &= pieces_agree(&m->pieces);
        segments = (segment_list){0};
        bool all_ready = true;
        for (size_t i = 0; i < m->pieces.count; i++) {
            LIST_ADD(m->work, &segments, m->pieces.items[i].encoded);
            ready[i] = m->splices && !m->pieces.items[i].short_of_rows;
            all_ready &= ready[i];
        }
        if (all_ready)
            return splice_all(out, a, m, &segments, err);
    }
}

static status assemble_in(new_file *out, arena *a, assembler *m, error *err) {
    segment_list *segments = &m->request->plan->segments;
    bool *ready = NEW_ARRAY(m->work, bool, segments->count);
    TRY(find_ready(ready, m, segments, err));
    gather_small(segments, ready, m->work);
    m->row_ids = needs_row_ids(m->task, segments);
    /* With both, a later stock merge would number the rows anew. */
    out->row_id_start = m->row_ids ? NONE : segments->items[0].source->first_row_id;
    return join(out, a, m, *segments, ready, err);
}

status assemble(new_file *out, arena *a, workshop *w, const assembly *request, error *err) {
    task written = *request->task;
    written.columns = request->plan->columns;
    const task *t = &written;
    arena work = {0};
    assembler m = {
        .request = request,
        .task = t,
        .workshop = w,
        .work = &work,
        /* With a snapshot column, a later stock merge would show a rewrite's rows in the past. */
        .snapshots = t->kind != TASK_REWRITE,
        /* Variants are shredded differently in each file, and geometry has bounds of its own. */
        .splices = !t->sort.count && !t->options.encrypted &&
                   !column_contains(t->columns, "variant") &&
                   !column_contains(t->columns, "geometry"),
    };
    const status result = assemble_in(out, a, &m, err);
    arena_free(&work);
    TRY(result);
    stats_drop_foreign_bounds(&out->stats, t->columns, request->task->columns, &t->revisions);
    if (t->options.skip_stats_columns)
        stats_drop_bounds(&out->stats, t->columns, t->options.skip_stats_columns);
    return OK;
}
