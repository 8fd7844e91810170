/* DuckDB's way to write an encoding. The query has no join, so that DuckDB keeps the order of the
 * rows: those to leave out are filtered by a callback, on file and position. */
#include "compact/work/encoding.h"

#include "base/buffer.h"
#include "compact/work/copy.h"
#include "compact/work/order/partition_key.h"
#include "compact/work/projection.h"
#include "parquet/splice.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

/* The rows of an encoding, on an engine that is ready to read them. */
typedef struct source {
    encoder coder;
    sql *db;
    const column *columns;
    const char *values; /* a select list that gives `columns` */
    const char *from;
    sort_order keys; /* of a sorted encoding: its partition, its sort order and its row id */
} source;

static void add_key(source *s, buffer *select, sort_key key) {
    const char *name = arena_printf(select->arena, "\"dredge key %zu\"", s->keys.count);
    buffer_printf(select, ", (%s) AS %s", key.expression, name);
    key.expression = name;
    LIST_ADD(select->arena, &s->keys, key);
}

/* The keys use today's columns, which may not be those of the output. */
static status add_keys(source *s, arena *a, const encoding *e, error *err) {
    const task *t = e->task;
    buffer query = {.arena = a};
    buffer_add(&query, "(SELECT *");
    for (size_t i = 0; e->partitioned_by && i < e->partitioned_by->keys.count; i++) {
        sort_key key = {0};
        TRY(partition_key_sql(&key.expression, a, s->db, t->sort_columns, true,
                              &e->partitioned_by->keys.items[i], err));
        add_key(s, &query, key);
    }
    for (size_t i = 0; i < t->sort.count; i++)
        add_key(s, &query, t->sort.items[i]);
    LIST_ADD(a, &s->keys, (sort_key){.expression = inner_name(a, &row_id_column)});
    buffer_add(&query, " FROM (SELECT *");
    for (size_t i = 0; i < t->sort_columns->child_count; i++) {
        const column *c = &t->sort_columns->children[i];
        buffer_printf(&query, ", %s AS %s", sort_value(a, t, c), sql_quote_name(a, c->name));
    }
    buffer_printf(&query, " FROM %s))", s->from);
    s->from = query.data;
    return create_macros(s->db, a, &t->macros, err);
}

/* The first keys, for ORDER BY or as the arguments of create_sort_key. */
static const char *list_keys(arena *a, const source *s, size_t count, bool as_arguments) {
    buffer text = {.arena = a};
    for (size_t i = 0; i < count; i++) {
        const sort_key *key = &s->keys.items[i];
        buffer_separate(&text, ", ");
        buffer_printf(&text, as_arguments ? "%s, '%s NULLS %s'" : "%s %s NULLS %s", key->expression,
                      key->descending ? "DESC" : "ASC", key->nulls_first ? "FIRST" : "LAST");
    }
    return text.data;
}

static status open_source(source *s, arena *work, work_context *w, const encoding *e, error *err) {
    *s = (source){.coder = {.encoding = e},
                  .columns = with_own_columns(work, e->task->columns, e->row_ids, e->snapshots)};
    TRY(plan_readings(&s->coder, work, w, err));
    TRY(all_rows(&s->from, work, &s->coder, s->columns, err));
    s->from = arena_printf(work, "(%s)", s->from);
    buffer values = {.arena = work};
    for (size_t i = 0; i < s->columns->child_count; i++) {
        const column *c = &s->columns->children[i];
        buffer_separate(&values, ", ");
        buffer_printf(&values, "%s AS %s", inner_name(work, c), sql_quote_name(work, c->name));
    }
    s->values = values.data;
    TRY(work_engine(&s->db, work, w, e->key || e->task->options.encrypted, err));
    if (e->sorted)
        TRY(add_keys(s, work, e, err));
    return sql_duckdb_set_filter(s->db, keep_rows, &s->coder, err);
}

static status run(stored_file *file, stats_list *stats, arena *a, work_context *w,
                  const encoding *e, error *err) {
    SCRATCH(work);
    source s;
    TRY(open_source(&s, work, w, e, err));
    const char *order = e->sorted           ? list_keys(work, &s, s.keys.count, false)
                        : s.coder.scans > 1 ? "\"dredge file\", \"dredge row\""
                                            : NULL;
    const copy_request request = {.query =
                                      arena_printf(work, "SELECT %s FROM %s%s%s", s.values, s.from,
                                                   order ? " ORDER BY " : "", order ? order : ""),
                                  .columns = s.columns,
                                  .options = &e->task->options,
                                  .group_rows = encoding_group_rows(e),
                                  .local = e->local,
                                  .key = e->key};
    TRY(copy_to_parquet(file, stats, a, s.db, &request, err));
    return encoding_check_rows(e, file, err);
}

static status sample(text_list *out, arena *a, work_context *w, const encoding *e, int64_t every,
                     int most_digits, error *err) {
    SCRATCH(work);
    source s;
    TRY(open_source(&s, work, w, e, err));
    sql_rows *rows;
    TRY(sql_query(&rows, work, s.db,
                  arena_printf(work,
                               "SELECT left(hex(create_sort_key(%s)), %d) FROM %s"
                               " WHERE hash(%s) %% %" PRId64 " = 0",
                               list_keys(work, &s, s.keys.count, true), most_digits, s.from,
                               inner_name(work, &row_id_column), every),
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out, arena_strdup(a, rows_text(rows, 0)));
    return OK;
}

/* A binary search for the range of a key, among those from `first` to `last`. */
static void add_search(buffer *query, const char **limits, size_t first, size_t last) {
    if (first == last) {
        buffer_printf(query, "%zu", first);
        return;
    }
    const size_t middle = (first + last) / 2;
    buffer_printf(query, "CASE WHEN \"dredge key\" < %s THEN ", limits[middle]);
    add_search(query, limits, first, middle);
    buffer_add(query, " ELSE ");
    add_search(query, limits, middle + 1, last);
    buffer_add(query, " END");
}

/* DuckDB makes a key of at most eight bytes a number, whose highest bytes are those of the key. */
static status spell_limits(const char **out, arena *a, const source *s, const char *keyed,
                           const text_list *limits, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, s->db,
                  arena_printf(a, "SELECT typeof((SELECT \"dredge key\" FROM %s LIMIT 0))", keyed),
                  SQL_NO_ARGS, err));
    const bool is_number = rows_next(rows) && strcmp(rows_text(rows, 0), "BIGINT") == 0;
    for (size_t i = 0; i < limits->count; i++)
        out[i] = is_number ? arena_printf(a, "'0x%.16s'::BIGINT",
                                          arena_printf(a, "%s%016d", limits->items[i], 0))
                           : arena_printf(a, "unhex('%s')", limits->items[i]);
    return OK;
}

static status deal(dealt_list *out, arena *a, work_context *w, const encoding *e,
                   const dealing *how, error *err) {
    SCRATCH(work);
    source s;
    TRY(open_source(&s, work, w, e, err));
    const char *keyed =
        arena_printf(work, "(SELECT *, create_sort_key(%s) AS \"dredge key\" FROM %s)",
                     list_keys(work, &s, MAX(s.keys.count - !how->by_row_id, 1), true), s.from);
    const char **limits = NEW_ARRAY(work, const char *, how->limits.count);
    TRY(spell_limits(limits, work, &s, keyed, &how->limits, err));
    buffer query = {.arena = work};
    buffer_printf(&query, "SELECT %s, ", s.values);
    add_search(&query, limits, 0, how->limits.count);
    buffer_printf(&query, " AS " COPY_PART_COLUMN " FROM %s", keyed);
    const write_options options = {.compression = how->compresses ? "lz4" : "uncompressed"};
    const copy_request request = {.query = query.data,
                                  .columns = s.columns,
                                  .options = &options,
                                  .group_rows = how->buffered_rows,
                                  .local = scratch_file(w->scratch, a, ""),
                                  .key = new_file_key(a, &e->task->options),
                                  .parts = (int64_t)how->limits.count + 1};
    text_list paths;
    TRY(copy_to_parts(&paths, a, s.db, &request, err));
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        parquet_footer *footer = NEW(a, parquet_footer);
        TRY(parquet_read_footer(footer, i ? work : a, path, request.key, err));
        if (i && footer->schema_hash == out->items[0].file.footer->schema_hash) {
            footer->root = out->items[0].file.footer->root;
            footer->compression = NULL;
        } else if (i) {
            TRY(parquet_read_footer(footer, a, path, request.key, err));
        }
        LIST_ADD(a, out,
                 (dealt_file){strtoul(strrchr(path, '=') + 1, NULL, 10),
                              {.path = path, .local = path, .key = request.key, .footer = footer}});
    }
    return OK;
}

static status list_partitions(partition_sizes *out, arena *a, work_context *w, const encoding *e,
                              error *err) {
    SCRATCH(work);
    source s;
    TRY(open_source(&s, work, w, e, err));
    const size_t keys = e->partitioned_by->keys.count;
    buffer query = {.arena = work};
    buffer_add(&query, "SELECT count(*)");
    for (size_t i = 0; i < keys; i++)
        buffer_printf(&query, ", %s", s.keys.items[i].expression);
    buffer_printf(&query, " FROM %s GROUP BY ALL ORDER BY %s", s.from,
                  list_keys(work, &s, keys, false));
    sql_rows *rows;
    TRY(sql_query(&rows, work, s.db, query.data, SQL_NO_ARGS, err));
    *out = (partition_sizes){0};
    while (rows_next(rows)) {
        partition p = {.spec_id = e->partitioned_by->id};
        for (int i = 1; i <= (int)keys; i++) {
            const char *value = rows_text(rows, i);
            if (value && strlen(value) != rows_bytes(rows, i))
                return fail(err, UNSUPPORTED,
                            "a partition value holds a NUL, which a catalog cannot");
            LIST_ADD(a, &p.values, arena_strdup(a, value));
        }
        LIST_ADD(a, out, (partition_size){p, rows_int(rows, 0)});
    }
    return OK;
}

static bool fails_with(work_context *w, const encoding *e, const segment *s, error *cause) {
    SCRATCH(work);
    encoding alone = *e;
    alone.segments = s;
    alone.count = s != NULL;
    alone.sorted = false;
    alone.local = scratch_file(w->scratch, work, ".parquet");
    const status result = run(&(stored_file){0}, NULL, work, w, &alone, cause);
    return result == FAILED || result == CORRUPT;
}

/* DuckDB's errors seldom say which file they are about, so each is tried alone. */
static status blame_files(status result, work_context *w, const encoding *e, error *err) {
    error cause;
    if ((result != FAILED && result != CORRUPT) || fails_with(w, e, NULL, &cause))
        return result;
    for (size_t i = e->count; i-- > 0;) {
        const segment *s = &e->segments[i];
        if (!fails_with(w, e, s, &cause))
            continue;
        error_set(err, cause.code, "cannot read %s: %s", s->input_file->path, cause.message);
        if (s->input)
            s->input->faulty = true;
    }
    return result;
}

status encode_by_query(stored_file *file, stats_list *stats, arena *a, work_context *w,
                       const encoding *e, error *err) {
    return blame_files(run(file, stats, a, w, e, err), w, e, err);
}

status query_sample(text_list *out, arena *a, work_context *w, const encoding *e, int64_t every,
                    int most_digits, error *err) {
    return blame_files(sample(out, a, w, e, every, most_digits, err), w, e, err);
}

status query_deal(dealt_list *out, arena *a, work_context *w, const encoding *e, const dealing *how,
                  error *err) {
    return blame_files(deal(out, a, w, e, how, err), w, e, err);
}

status query_partitions(partition_sizes *out, arena *a, work_context *w, const encoding *e,
                        error *err) {
    return blame_files(list_partitions(out, a, w, e, err), w, e, err);
}
