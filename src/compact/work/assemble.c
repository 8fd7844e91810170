/* Writes one output: splices what it can, re-encodes the rest, and joins the results. */
#include "compact/work/assemble.h"

#include "base/buffer.h"
#include "compact/work/copy.h"
#include "compact/work/projection.h"
#include "compact/work/stats.h"
#include "compact/work/survey.h"
#include "parquet/splice.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <strings.h>

/* Re-encodes segments through DuckDB, as one Parquet file. Builds the query of a re-encode. It has
 * no join, so that DuckDB keeps the order of the rows: those to leave out are filtered by a
 * callback, on file and position. */

typedef struct encoding {
    const task *task;
    const segment *segments;
    size_t count; /* with none, the file shows only the schema that DuckDB would write */
    int layer;
    bool row_ids, snapshots;
    bool sorted; /* by the task's order; otherwise rows stay in the order of the segments */
    const char *local, *key;
} encoding;

/* DuckDB's memory grows with the files that one query reads. The segments of an encoding may cost
 * this much in all. */
enum {
    MOST_ENCODING_COST = 2048
};

/* DuckDB spends longer on opening a tiny file than on its rows, so runs of them are first spliced
 * into one scratch file. */
enum {
    TINY_FILE_BYTES = 256 << 10,
    FEWEST_GLUED = 4
};

/* One file that DuckDB reads, and the consecutive segments in it. */
typedef struct reading {
    const input_file *input_file;
    const segment *segments;
    size_t count;
    int64_list starts; /* of the segments' files within a glued one */
} reading;

typedef struct encoder {
    const encoding *encoding;
    LIST(reading) readings;
    size_t scans; /* one keeps the order of its rows, but DuckDB may run several in any order */
} encoder;

static bool is_tiny(const segment *s) {
    const input_file *from = s->input_file;
    return from->footer->spliceable && !from->mapping && s->input &&
           s->input->file->file.bytes <= TINY_FILE_BYTES;
}

static bool glues_to(const segment *previous, const segment *s) {
    return is_tiny(previous) && is_tiny(s) &&
           previous->input_file->footer->data_schema_hash ==
               s->input_file->footer->data_schema_hash;
}

static bool share_a_scan(const input_file *s, const input_file *t) {
    return !s->key && !t->key && projections_agree(s, t);
}

static int encoding_cost(const segment *previous, const segment *s) {
    if (previous && glues_to(previous, s))
        return 1;
    return previous && share_a_scan(previous->input_file, s->input_file) ? 8 : 32;
}

static status glue(reading *r, arena *a, work_context *w, const encoding *e, error *err) {
    splice_input *inputs = NEW_ARRAY(a, splice_input, r->count);
    int64_t rows = 0;
    for (size_t i = 0; i < r->count; i++) {
        const input_file *s = r->segments[i].input_file;
        inputs[i] = (splice_input){s->local, s->first_row_id, s->snapshot};
        LIST_ADD(a, &r->starts, rows);
        rows += s->footer->rows;
    }
    const splice_request request = {.path = scratch_file(w->scratch, a, ".parquet"),
                                    .inputs = inputs,
                                    .input_count = r->count,
                                    .row_ids = e->row_ids,
                                    .snapshots = e->snapshots,
                                    .temporary = true};
    splice_result spliced;
    TRY(parquet_splice(&spliced, &request, err));
    parquet_footer *footer = NEW(a, parquet_footer);
    input_file *glued = NEW(a, input_file);
    *glued = (input_file){.path = r->input_file->path, .local = request.path, .footer = footer};
    r->input_file = glued;
    return parquet_read_footer(footer, a, request.path, NULL, err);
}

static status plan_readings(encoder *coder, arena *a, work_context *w, error *err) {
    const encoding *e = coder->encoding;
    for (size_t first = 0, end; first < e->count; first = end) {
        for (end = first + 1; end < e->count && glues_to(&e->segments[end - 1], &e->segments[end]);)
            end++;
        if (end - first < FEWEST_GLUED)
            end = first + 1;
        reading r = {e->segments[first].input_file, &e->segments[first], end - first, {0}};
        if (r.count > 1)
            TRY(glue(&r, a, w, e, err));
        LIST_ADD(a, &coder->readings, r);
    }
    return OK;
}

static void keep_rows(void *context, const int64_t *files, const int64_t *positions, size_t count,
                      bool *keep) {
    const encoder *coder = context;
    for (size_t i = 0; i < count; i++) {
        keep[i] = false;
        if (files[i] < 0 || (size_t)files[i] >= coder->readings.count || positions[i] < 0)
            continue;
        const reading *r = &coder->readings.items[files[i]];
        size_t at = 0;
        int64_t position = positions[i];
        if (r->starts.count) {
            at = LIST_LOWER_BOUND(&r->starts, &(int64_t){position + 1}, compare_int64) - 1;
            position -= r->starts.items[at];
        }
        keep[i] = segment_holds(&r->segments[at], coder->encoding->layer, position);
    }
}

/* Inside the query a column goes by its id, which cannot clash with a user's name. */
static const char *inner_name(arena *a, const column *c) {
    return arena_printf(a, "\"dredge %" PRId64 "\"", c->id);
}

static void add_filter(buffer *query, const reading *readings, size_t first, size_t count) {
    bool whole = true;
    for (size_t i = first; i < first + count; i++)
        for (size_t k = 0; k < readings[i].count; k++)
            whole &= segment_is_whole(&readings[i].segments[k]);
    if (whole)
        return;
    buffer_printf(query, " WHERE dredge_keep(file_index::BIGINT + %zu, file_row_number)", first);
    if (count == 1 && readings[first].count == 1) /* lets DuckDB skip whole row groups */
        buffer_printf(query, " AND file_row_number >= %" PRId64 " AND file_row_number < %" PRId64,
                      readings[first].segments->first, readings[first].segments->end);
}

static status add_scan(buffer *query, const encoder *coder, const column *columns, size_t first,
                       size_t count, error *err) {
    arena *a = query->arena;
    const input_file **input_files = NEW_ARRAY(a, const input_file *, count);
    for (size_t i = 0; i < count; i++)
        input_files[i] = coder->readings.items[first + i].input_file;
    for (size_t i = 0; i < columns->child_count; i++) {
        const column *c = &columns->children[i];
        const char *value;
        if (c->id == FIELD_ROW_ID || c->id == FIELD_SNAPSHOT_ID)
            value = input_files_field_sql(a, input_files, count, c->id);
        else
            TRY(project_column(&value, a, input_files[0], c, err));
        buffer_printf(query, "%s%s AS %s", i ? ", " : "SELECT ", value, inner_name(a, c));
    }
    if (count < coder->readings.count)
        buffer_printf(
            query,
            ", file_index::BIGINT + %zu AS \"dredge file\", file_row_number AS \"dredge row\"",
            first);
    buffer_printf(query, " FROM %s", input_files_from_sql(a, input_files, count));
    add_filter(query, coder->readings.items, first, count);
    return OK;
}

static status all_rows(const char **out, arena *a, encoder *coder, const column *columns,
                       error *err) {
    buffer query = {.arena = a};
    const reading *readings = coder->readings.items;
    for (size_t first = 0, end; first < coder->readings.count; first = end) {
        for (end = first + 1; end < coder->readings.count &&
                              share_a_scan(readings[first].input_file, readings[end].input_file);)
            end++;
        buffer_separate(&query, " UNION ALL ");
        coder->scans++;
        TRY(add_scan(&query, coder, columns, first, end - first, err));
    }
    if (!coder->readings.count) {
        for (size_t i = 0; i < columns->child_count; i++)
            buffer_printf(&query, "%s%s AS %s", i ? ", " : "SELECT ",
                          project_default(a, &columns->children[i]),
                          inner_name(a, &columns->children[i]));
        buffer_add(&query, " LIMIT 0");
    }
    *out = query.data;
    return OK;
}

static const char *sort_value(arena *a, const task *t, const column *c) {
    if (column_find(t->columns, c->id) < 0)
        return project_default(a, c);
    return c->child_count
               ? inner_name(a, c)
               : arena_printf(a, "TRY_CAST(%s AS %s)", inner_name(a, c), column_sql_type(a, c));
}

static status create_macros(sql *db, arena *a, const macro_list *macros, error *err) {
    for (size_t i = 0; i < macros->count; i++)
        if (sql_exec(db,
                     arena_printf(a, "CREATE OR REPLACE TEMP MACRO %s%s",
                                  macro_sql_name(a, macros->items[i].id),
                                  macros->items[i].definition),
                     SQL_NO_ARGS, err) != OK)
            return fail_within(err, "cannot use a macro of its sort order");
    return OK;
}

/* The sort expressions use today's columns, which may not be those of the output. */
static void add_sorted_rows(buffer *query, const task *t, const char *rows) {
    arena *a = query->arena;
    buffer_add(query, "(SELECT *");
    for (size_t i = 0; i < t->sort.count; i++)
        buffer_printf(query, ", (%s) AS \"dredge key %zu\"", t->sort.items[i].expression, i);
    buffer_add(query, " FROM (SELECT *");
    for (size_t i = 0; i < t->sort_columns->child_count; i++) {
        const column *c = &t->sort_columns->children[i];
        buffer_printf(query, ", %s AS %s", sort_value(a, t, c), sql_quote_name(a, c->name));
    }
    buffer_printf(query, " FROM (%s))) ORDER BY ", rows);
    for (size_t i = 0; i < t->sort.count; i++)
        buffer_printf(query, "\"dredge key %zu\" %s NULLS %s, ", i,
                      t->sort.items[i].descending ? "DESC" : "ASC",
                      t->sort.items[i].nulls_first ? "FIRST" : "LAST");
    buffer_add(query, inner_name(a, &row_id_column));
}

static int64_t divide_up(int64_t x, int64_t y) {
    return (x + y - 1) / y;
}

static status run(stored_file *file, stats_list *stats, arena *a, arena *work, work_context *w,
                  const encoding *e, error *err) {
    const task *t = e->task;
    encoder coder = {.encoding = e};
    TRY(plan_readings(&coder, work, w, err));
    const column *columns = with_own_columns(work, t->columns, e->row_ids, e->snapshots);
    const char *rows_query;
    TRY(all_rows(&rows_query, work, &coder, columns, err));
    buffer query = {.arena = work};
    for (size_t i = 0; i < columns->child_count; i++)
        buffer_printf(&query, "%s%s AS %s", i ? ", " : "SELECT ",
                      inner_name(work, &columns->children[i]),
                      sql_quote_name(work, columns->children[i].name));
    buffer_add(&query, " FROM ");
    if (e->sorted)
        add_sorted_rows(&query, t, rows_query);
    else
        buffer_printf(&query, "(%s)%s", rows_query,
                      coder.scans > 1 ? " ORDER BY \"dredge file\", \"dredge row\"" : "");

    int64_t rows = 0, bytes = 0;
    for (size_t i = 0; i < e->count; i++) {
        rows += e->segments[i].rows;
        bytes += e->segments[i].bytes;
    }
    /* Row groups of equal size, so that the last is not a stub. */
    const int64_t groups = MAX(divide_up(rows, t->options.group_rows),
                               MAX(divide_up(bytes, t->options.group_bytes), 1));
    const copy_request request = {.query = query.data,
                                  .columns = columns,
                                  .options = &t->options,
                                  .group_rows = MAX(divide_up(rows, groups), 1),
                                  .local = e->local,
                                  .key = e->key};
    sql *db;
    TRY(work_engine(&db, work, w, e->key != NULL, err));
    if (e->sorted)
        TRY(create_macros(db, work, &t->macros, err));
    TRY(sql_duckdb_set_filter(db, keep_rows, &coder, err));
    TRY(copy_to_parquet(file, stats, a, db, &request, err));
    if (file->rows != rows)
        return fail(err, CORRUPT, "%" PRId64 " rows were read where the catalog records %" PRId64,
                    file->rows, rows);
    return OK;
}

static bool fails_with(work_context *w, const encoding *e, const segment *s, error *cause) {
    SCRATCH(work);
    encoding alone = *e;
    alone.segments = s;
    alone.count = s != NULL;
    alone.sorted = false;
    alone.local = scratch_file(w->scratch, work, ".parquet");
    const status result = run(&(stored_file){0}, NULL, work, work, w, &alone, cause);
    return result == FAILED || result == CORRUPT;
}

/* DuckDB's errors seldom say which file they are about, so each is tried alone. */
static void blame_files(work_context *w, const encoding *e, error *err) {
    error cause;
    if (fails_with(w, e, NULL, &cause))
        return;
    for (size_t i = e->count; i-- > 0;) {
        const segment *s = &e->segments[i];
        if (!fails_with(w, e, s, &cause))
            continue;
        error_set(err, cause.code, "cannot read %s: %s", s->input_file->path, cause.message);
        if (s->input)
            s->input->faulty = true;
    }
}

/* Sets the file's rows and sizes. Fails unless it has exactly the rows of the segments, and then
 * marks the inputs that cannot be decoded as faulty. */
static status encode(stored_file *file, stats_list *stats, arena *a, work_context *w,
                     const encoding *e, error *err) {
    arena work = {0};
    const status result = run(file, stats, a, &work, w, e, err);
    arena_free(&work);
    if (result == FAILED || result == CORRUPT)
        blame_files(w, e, err);
    return result;
}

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
    work_context *work_context;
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
    const parquet_footer *footer = s->input_file->footer;
    if (!m->splices || !segment_is_whole(s) || !footer->spliceable || s->input_file->mapping ||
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
    empty.local = scratch_file(m->work_context->scratch, m->work, ".parquet");
    stored_file file;
    TRY(encode(&file, NULL, m->work, m->work_context, &empty, err));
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
        ready[i] = s->input_file->footer->data_schema_hash == m->schema_hash;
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
        if (!segment_is_whole(s) || input_file_embeds(s->input_file, FIELD_ROW_ID) ||
            (i && s->input_file->first_row_id != s[-1].input_file->first_row_id + s[-1].rows))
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
    e.local = scratch_file(m->work_context->scratch, a, ".parquet");
    e.key = new_file_key(a, &m->task->options);
    stored_file file;
    stats_list *stats = NEW(a, stats_list);
    TRY(encode(&file, stats, a, m->work_context, &e, err));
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

static status splice_all(new_file *out, arena *a, const assembler *m, const segment_list *segments,
                         error *err) {
    splice_input *inputs = NEW_ARRAY(m->work, splice_input, segments->count);
    const stats_list **stats = NEW_ARRAY(m->work, const stats_list *, segments->count);
    for (size_t i = 0; i < segments->count; i++) {
        const input_file *s = segments->items[i].input_file;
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
        const parquet_footer *footer = pieces->items[i].encoded.input_file->footer;
        if (!footer->spliceable ||
            footer->data_schema_hash !=
                pieces->items[0].encoded.input_file->footer->data_schema_hash)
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
            return encode(&out->data, &out->stats, a, m->work_context, &e, err);
        }
        for (size_t i = 0; i < m->pieces.count; i++)
            arena_adopt(m->work, &m->pieces.items[i].arena);
        TRY(pool_for(m->work_context->pool, m->pieces.count, encode_piece, m, err));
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
    out->row_id_start = m->row_ids ? NONE : segments->items[0].input_file->first_row_id;
    return join(out, a, m, *segments, ready, err);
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
        .snapshots = t->kind != TASK_REWRITE,
        /* Variants are shredded differently in each file, and geometry has bounds of its own. */
        .splices = !t->sort.count && !t->options.encrypted &&
                   !column_contains(t->columns, "variant") &&
                   !column_contains(t->columns, "geometry"),
    };
    TRY(assemble_in(out, a, &m, err));
    stats_drop_foreign_bounds(&out->stats, t->columns, request->task->columns, &t->revisions);
    if (t->options.skip_stats_columns)
        stats_drop_bounds(&out->stats, t->columns, t->options.skip_stats_columns);
    return OK;
}
