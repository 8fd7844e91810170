/* Only the results of the selection are ever staged, so a hidden row or column gets no further than
 * the scan of its file. A file of the target that held a row which has left is written anew, and
 * never gets a delete file, which would keep the row. */
#include "share/publish/rows.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/work/copy.h"
#include "compact/work/input_file.h"
#include "compact/work/projection.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>

/* Small, since one row that leaves costs a whole file. */
enum {
    FILE_ROWS = DEFAULT_GROUP_ROWS,
    FILE_TEXT_BYTES = 16 << 20,
    MOST_LEFT_ROWS = 4000000, /* their ids are held in memory; beyond that, the table is rebuilt */
};

/* It works on these tables, where `id` is the source's row id:
 *   incoming (id, v0, v1, ...)   rows that wait for a file
 *   outgoing (id, digest)        rows that were published, and that the source no longer has */
typedef struct writer {
    table_refresh *refresh;
    const column *columns; /* of the target */
    sql *db;
    write_options options;
    const char *definitions;         /* of v0, v1, ... */
    const char *named;               /* those under the target's names */
    const char *digest, *text_bytes; /* expressions over them */
    int64_t waiting;
} writer;

#define RUN(w, a, err, ...) sql_exec((w)->db, arena_printf(a, __VA_ARGS__), SQL_NO_ARGS, err)

static status empty_incoming(writer *w, arena *a, error *err) {
    w->waiting = 0;
    return RUN(w, a, err, "CREATE OR REPLACE TABLE incoming (id BIGINT%s)", w->definitions);
}

static status open_writer(writer *w, arena *a, table_refresh *r, error *err) {
    *w = (writer){.refresh = r, .columns = &r->selection->columns};
    buffer definitions = {.arena = a}, named = {.arena = a}, fields = {.arena = a};
    buffer bytes = {.arena = a};
    for (size_t i = 0; i < w->columns->child_count; i++) {
        const column *c = &w->columns->children[i];
        buffer_printf(&definitions, ", v%zu %s", i, column_sql_type(a, c));
        buffer_printf(&named, "%sv%zu AS %s", i ? ", " : "", i, sql_quote_name(a, c->name));
        buffer_printf(&fields, "%sv%zu", i ? ", " : "", i);
        if (c->child_count || column_is(c, "varchar") || column_is(c, "blob") ||
            column_is(c, "json") || column_is(c, "variant") || column_is(c, "geometry"))
            buffer_printf(&bytes, " + coalesce(strlen(v%zu::VARCHAR), 0)", i);
    }
    w->definitions = definitions.data;
    w->named = named.data;
    /* The text of a variant does not show its type, so such rows are never taken for equal. */
    w->digest = column_contains(w->columns, "variant")
                    ? "NULL::UHUGEINT"
                    : arena_printf(a, "md5_number(struct_pack(%s)::VARCHAR)", fields.data);
    w->text_bytes = arena_printf(a, "%zu%s", 8 * w->columns->child_count, buffer_text(&bytes));
    TRY(read_write_options(&w->options, r->target, NULL, err));
    TRY(work_engine(&w->db, a, r->work_context,
                    r->target->encrypted || r->records->source->encrypted, err));
    if (r->key)
        TRY(define_pseudonym(w->db, r->key, err));
    return empty_incoming(w, a, err);
}

/* Writing files. */

/* An expression can give values that no file of the source could hold. */
static status require_exact(const writer *w, const copy_request *written, const char *from,
                            error *err) {
    SCRATCH(a);
    for (size_t i = 0; i < w->columns->child_count; i++) {
        const column *c = &w->columns->children[i];
        if (!parquet_may_round(c))
            continue;
        parquet_footer footer;
        TRY(parquet_read_footer(&footer, a, written->local, written->key, err));
        const input_file *in =
            &(input_file){.local = written->local, .key = written->key, .footer = &footer};
        int64_t changed;
        TRY(sql_query_int(&changed, w->db,
                          arena_printf(a,
                                       "SELECT count(*) FROM (SELECT v%zu::VARCHAR %s EXCEPT ALL"
                                       " SELECT TRY_CAST(p.c%zu AS %s)::VARCHAR FROM %s)",
                                       i, from, i, column_sql_type(a, c),
                                       input_files_from_sql(a, &in, 1)),
                          SQL_NO_ARGS, err));
        if (changed)
            return fail(err, INVALID,
                        "%s: Parquet cannot hold every value of %s exactly; cast it to another "
                        "type, such as VARCHAR",
                        w->refresh->selection->place, c->name);
    }
    return OK;
}

static status write_file(writer *w, int64_t first, int64_t end, error *err) {
    table_refresh *r = w->refresh;
    lake *target = r->target;
    TRY(stop_check(err));
    SCRATCH(a);
    const char *from = arena_printf(
        a, "FROM incoming WHERE rowid >= %" PRId64 " AND rowid < %" PRId64, first, end);
    sql_rows *rows;
    TRY(sql_query(&rows, a, w->db, arena_printf(a, "SELECT id %s", from), SQL_NO_ARGS, err));
    int64_list ids = {0};
    while (rows_next(rows))
        LIST_ADD(a, &ids, rows_int(rows, 0));
    if (!ids.count)
        return OK;
    store_file file = {
        .path = new_file_path(a, lake_published_folder(a, target), target->mark, ".parquet")};
    new_file made = {.data = {.path = file.path,
                              .key = new_file_key(a, &w->options),
                              .end = NONE,
                              .partial_max = NONE}};
    TRY(store_stage(target->store, a, &file, err));
    const copy_request request = {.query = arena_printf(a, "SELECT %s %s", w->named, from),
                                  .columns = w->columns,
                                  .options = &w->options,
                                  .group_rows = FILE_ROWS,
                                  .local = file.local,
                                  .key = made.data.key};
    TRY(copy_to_parquet(&made.data, &made.stats, a, w->db, &request, err));
    TRY(require_exact(w, &request, from, err));
    file.bytes = made.data.bytes;
    TRY(store_publish(target->store, &file, 1, err));
    LIST_ADD(r->arena, &r->table->files, new_file_copy(r->arena, &made));
    return shares_write_map(r->records, path_name(file.path), &ids, err);
}

/* Writes all that waits, as files of equal rows. One thread reads both ids and values in order. */
static status write_incoming(writer *w, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(sql_query(&rows, a, w->db,
                  arena_printf(a,
                               "SELECT min(rowid), max(rowid) + 1, sum(%s)::BIGINT FROM incoming",
                               w->text_bytes),
                  SQL_NO_ARGS, err));
    if (!rows_next(rows) || rows_int(rows, 0) == NONE)
        return OK;
    const int64_t first = rows_int(rows, 0), end = rows_int(rows, 1);
    const int64_t files =
        1 + MAX((w->waiting - 1) / FILE_ROWS, rows_int(rows, 2) / FILE_TEXT_BYTES);
    const int64_t step = (end - first + files - 1) / files;
    for (int64_t at = first; at < end; at += step)
        TRY(write_file(w, at, at + step, err));
    return empty_incoming(w, a, err);
}

static status write_if_full(writer *w, error *err) {
    return w->waiting >= FILE_ROWS ? write_incoming(w, err) : OK;
}

/* Reading the source. */

/* The first argument of the filter is the fate that is asked for. */
static void keep_fated(void *context, const int64_t *fates, const int64_t *positions, size_t count,
                       bool *keep) {
    const differing_part *part = context;
    for (size_t i = 0; i < count; i++)
        keep[i] = positions[i] >= 0 && positions[i] < part->data.file.rows &&
                  (int64_t)fate_of(part, positions[i]) == fates[i];
}

/* A FROM item with a row's position, its id, and the columns that the selection reads. */
static status source_sql(const char **out, arena *a, const selection *s, const input_file *in,
                         error *err) {
    buffer values = {.arena = a}, names = {.arena = a};
    for (size_t i = 0; i < s->inputs.count; i++) {
        const column *input = &s->source_columns->children[s->inputs.items[i]];
        const char *value;
        TRY(project_column(&value, a, in, input, err));
        buffer_printf(&values, ", %s", value);
        buffer_printf(&names, ", %s", sql_quote_name(a, input->name));
    }
    *out = arena_printf(a,
                        "(SELECT file_row_number, %s%s FROM %s)"
                        " AS \"dredge rows\"(\"dredge position\", \"dredge id\"%s)",
                        input_files_field_sql(a, &in, 1, FIELD_ROW_ID), buffer_text(&values),
                        input_files_from_sql(a, &in, 1), buffer_text(&names));
    return OK;
}

/* The condition sees only rows of that fate, and the values only rows that meet it. */
static const char *selected_sql(arena *a, const selection *s, const char *source, row_fate fate) {
    buffer query = {.arena = a};
    buffer_add(&query, "SELECT \"dredge id\"");
    for (size_t i = 0; i < s->values.count; i++)
        buffer_printf(&query, ", %s", s->values.items[i]);
    buffer_printf(&query,
                  " FROM %s WHERE CASE WHEN dredge_keep(%d, \"dredge position\") THEN %s END",
                  source, fate, s->condition);
    for (size_t i = 0; i < s->values.count; i++)
        buffer_printf(&query, "%s, v%zu", i ? "" : ") AS selected(id", i);
    return arena_printf(a, "(%s)", query.data);
}

static status stage_part(writer *w, const differing_part *part, row_fate fate, error *err) {
    const selection *s = w->refresh->selection;
    if (!(fate == ROW_LEAVES ? part->leaving : part->returning))
        return OK;
    TRY(stop_check(err));
    if (!part->data.file.path)
        return fail(err, UNSUPPORTED, "it has inlined values that Parquet cannot hold exactly");
    SCRATCH(a);
    input_file in;
    const char *source;
    TRY(input_file_fetch(&in, a, w->refresh->work_context, &part->data, err));
    TRY(source_sql(&source, a, s, &in, err));
    TRY(sql_duckdb_set_filter(w->db, keep_fated, (void *)part, err));
    const char *selected = selected_sql(a, s, source, fate);
    const status result =
        fate == ROW_LEAVES
            ? RUN(w, a, err, "INSERT INTO incoming FROM %s", selected)
            : RUN(w, a, err, "INSERT INTO outgoing SELECT id, %s FROM %s", w->digest, selected);
    if (result == OK && fate == ROW_LEAVES) {
        w->waiting += sql_changed_rows(w->db);
        w->refresh->rows_written += sql_changed_rows(w->db);
    }
    if (result == OK || result == INTERRUPTED || result == NO_SPACE)
        return result;
    /* That message may quote a value or the key. Reading alone tells whose fault it is. */
    if (RUN(w, a, err, "SELECT max(hash(COLUMNS(*))) FROM %s", source) != OK)
        return fail_within(err, "cannot read %s", in.path);
    return fail(err, INVALID,
                "%s: an expression fails on a row of %s; if a cast does not fit every value, use "
                "TRY_CAST",
                s->place, path_name(in.path));
}

/* A row that was only moved, or changed only where the share does not look, is no change. */
static status cancel_equal_rows(writer *w, error *err) {
    SCRATCH(a);
    TRY(RUN(w, a, err,
            "CREATE OR REPLACE TABLE unchanged AS SELECT id, digest, max(place) AS place FROM ("
            " SELECT id, digest, NULL AS place FROM outgoing UNION ALL"
            " SELECT id, %s, rowid FROM incoming WHERE id IN (SELECT id FROM outgoing))"
            " WHERE digest IS NOT NULL GROUP BY ALL HAVING count(*) = 2 AND count(place) = 1",
            w->digest));
    TRY(sql_exec(w->db, "DELETE FROM incoming WHERE rowid IN (SELECT place FROM unchanged)",
                 SQL_NO_ARGS, err));
    w->waiting -= sql_changed_rows(w->db);
    w->refresh->rows_written -= sql_changed_rows(w->db);
    TRY(sql_exec(
        w->db, "DELETE FROM outgoing o USING unchanged u WHERE o.id = u.id AND o.digest = u.digest",
        SQL_NO_ARGS, err));
    return sql_exec(w->db, "DROP TABLE unchanged", SQL_NO_ARGS, err);
}

/* Stages the new rows, and lists the ids of those that have left, in ascending order. */
static status stage_difference(int64_list *left, arena *a, writer *w, error *err) {
    const difference *d = w->refresh->difference;
    observer *o = w->refresh->work_context->observer;
    o->progress(o, PROGRESS_FILES, (int64_t)d->parts.count, 0);
    TRY(sql_exec(w->db, "CREATE OR REPLACE TABLE outgoing (id BIGINT, digest UHUGEINT)",
                 SQL_NO_ARGS, err));
    for (size_t i = 0; i < d->parts.count; i++) {
        TRY(stage_part(w, &d->parts.items[i], ROW_RETURNS, err));
        TRY(stage_part(w, &d->parts.items[i], ROW_LEAVES, err));
        if (!d->returning)
            TRY(write_if_full(w, err));
        o->progress(o, PROGRESS_FILES, 0, 1);
    }
    if (!d->returning)
        return OK;
    TRY(cancel_equal_rows(w, err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, w->db, "SELECT id FROM outgoing ORDER BY id", SQL_NO_ARGS, err));
    if (rows_count(rows) > MOST_LEFT_ROWS)
        return fail(err, NOT_FOUND, "too many rows have left to look each one up");
    while (rows_next(rows))
        LIST_ADD(a, left, rows_int(rows, 0));
    return OK;
}

/* Carrying over rows of the target. */

/* The filter's context has each row's id, or NONE for one that has left. */
static void keep_staying(void *context, const int64_t *files, const int64_t *positions,
                         size_t count, bool *keep) {
    (void)files;
    const int64_list *ids = context;
    for (size_t i = 0; i < count; i++)
        keep[i] = (size_t)positions[i] < ids->count && ids->items[positions[i]] != NONE;
}

/* Ends a file, and stages those of its rows that stay. */
static status carry_over(writer *w, const data_file *f, int64_list *ids, error *err) {
    table_refresh *r = w->refresh;
    LIST_ADD(r->arena, &r->table->ended_files, f->file.id);
    SCRATCH(a);
    buffer staying = {.arena = a}, values = {.arena = a};
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] != NONE)
            buffer_printf(&staying, "%s%" PRId64, staying.bytes ? "," : "", ids->items[i]);
    if (!staying.bytes)
        return OK;
    input_file opened;
    const input_file *in = &opened;
    TRY(input_file_fetch(&opened, a, &(work_context){.store = r->target->store}, f, err));
    for (size_t i = 0; i < w->columns->child_count; i++) {
        const char *value;
        TRY(project_column(&value, a, in, &w->columns->children[i], err));
        buffer_printf(&values, "%s%s", i ? ", " : "", value);
    }
    TRY(sql_duckdb_set_filter(w->db, keep_staying, ids, err));
    TRY(sql_exec(w->db,
                 arena_printf(a,
                              "INSERT INTO incoming FROM (SELECT unnest(string_split(?, ',')))"
                              " POSITIONAL JOIN (SELECT %s FROM %s"
                              " WHERE dredge_keep(0, file_row_number))",
                              values.data, input_files_from_sql(a, &in, 1)),
                 SQL_ARGS(sql_text(staying.data)), err));
    w->waiting += sql_changed_rows(w->db);
    return write_if_full(w, err);
}

/* Carries a file over if it holds rows that have left, or in any case if `always`. */
static status revise_file(writer *w, data_file *f, const int64_list *left, bool always,
                          error *err) {
    table_refresh *r = w->refresh;
    SCRATCH(a);
    int64_list ids;
    TRY(shares_read_map(&ids, a, r->records, path_name(f->file.path), f->file.rows, err));
    const int64_t before = r->rows_removed;
    for (size_t i = 0; i < ids.count; i++) {
        if (int64_list_has(left, ids.items[i])) {
            ids.items[i] = NONE;
            r->rows_removed++;
        }
    }
    if (!always && r->rows_removed == before)
        return OK;
    f->file.end = INT64_MAX;
    return carry_over(w, f, &ids, err);
}

static status remove_rows(writer *w, const file_list *files, const int64_list *left, error *err) {
    SCRATCH(a);
    text_list suspects;
    TRY(shares_find_files(&suspects, a, w->refresh->records, left, err));
    for (size_t i = 0; i < files->count; i++) {
        data_file *f = &files->items[i];
        if (f->file.end == NONE && text_list_has(&suspects, path_name(f->file.path)))
            TRY(revise_file(w, f, left, false, err));
    }
    /* DuckLake may give several rows one id. Unless all of them have left, it names too many. */
    if (w->refresh->rows_removed != (int64_t)left->count)
        return fail(err, NOT_FOUND, "the rows that have left cannot be told by their ids");
    return OK;
}

/* Joins the newest small files with what waits, as long as each is no more than twice as large. So
 * frequent refreshes leave few files, and write each row only a few times. */
static status absorb_small_files(writer *w, const file_list *files, error *err) {
    for (size_t i = files->count; i-- > 0;) {
        data_file *f = &files->items[i];
        if (f->file.end != NONE)
            continue;
        if (f->file.rows > 2 * w->waiting || f->file.rows + w->waiting >= FILE_ROWS)
            break;
        TRY(revise_file(w, f, &(int64_list){0}, true, err));
    }
    return OK;
}

status refresh_rows(table_refresh *r, error *err) {
    if (!r->difference->returning && !r->difference->leaving)
        return OK;
    SCRATCH(a);
    writer w;
    TRY(open_writer(&w, a, r, err));
    int64_list left = {0};
    TRY(stage_difference(&left, a, &w, err));
    if (r->table->id != NONE) {
        file_list files;
        TRY(lake_read_table_files(&files, a, r->target, r->table->id, err));
        TRY(write_if_full(&w, err));
        TRY(remove_rows(&w, &files, &left, err));
        TRY(absorb_small_files(&w, &files, err));
    }
    return write_incoming(&w, err);
}
