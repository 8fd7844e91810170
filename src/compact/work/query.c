/* DuckDB's way to write an encoding. The query has no join, so that DuckDB keeps the order of the
 * rows: those to leave out are filtered by a callback, on file and position. */
#include "compact/work/encoding.h"

#include "base/buffer.h"
#include "compact/work/copy.h"
#include "compact/work/projection.h"
#include "parquet/splice.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>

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

int query_cost(const segment *previous, const segment *s) {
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

    const copy_request request = {.query = query.data,
                                  .columns = columns,
                                  .options = &t->options,
                                  .group_rows = encoding_group_rows(e),
                                  .local = e->local,
                                  .key = e->key};
    sql *db;
    TRY(work_engine(&db, work, w, e->key != NULL, err));
    if (e->sorted)
        TRY(create_macros(db, work, &t->macros, err));
    TRY(sql_duckdb_set_filter(db, keep_rows, &coder, err));
    TRY(copy_to_parquet(file, stats, a, db, &request, err));
    return encoding_check_rows(e, file, err);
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

status encode_by_query(stored_file *file, stats_list *stats, arena *a, work_context *w,
                       const encoding *e, error *err) {
    arena work = {0};
    const status result = run(file, stats, a, &work, w, e, err);
    arena_free(&work);
    if (result == FAILED || result == CORRUPT)
        blame_files(w, e, err);
    return result;
}
