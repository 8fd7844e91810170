/* Inlined rows on their way into Parquet. */
#include "compact/plan/staging.h"

#include "base/buffer.h"
#include "base/text.h"
#include "compact/plan/plain_value.h"
#include "compact/work/copy.h"
#include "compact/work/input_file.h"
#include "compact/work/order/partition_key.h"
#include "lake/catalog/format.h"
#include "parquet/join/table.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static column with_times_as_text(arena *a, const column *c) {
    column copy = *c;
    copy.type = column_is(c, "time_ns") ? "varchar" : c->type;
    copy.children = NEW_ARRAY(a, column, c->child_count);
    for (size_t i = 0; i < c->child_count; i++)
        copy.children[i] = with_times_as_text(a, &c->children[i]);
    return copy;
}

/* DuckDB 1.5, which reads lakes of format 1.0, fails on Parquet's own times of nanoseconds. It
 * writes them as text itself, and every release casts that back exactly. */
static const char *staged_value(const staging *s, size_t at) {
    const column *c = &s->columns->children[at];
    if (lake_formats[s->format].needs_newer_duckdb || !column_contains(c, "time_ns"))
        return arena_printf(s->arena, "r.c%zu", at);
    const column as_text = with_times_as_text(s->arena, c);
    return arena_printf(s->arena, "CAST(r.c%zu AS %s)", at, column_sql_type(s->arena, &as_text));
}

/* `source` follows FROM, and calls its table `r`. */
static status write_rows(stored_file *file, const staging *s, const char *source, error *err) {
    arena *a = s->arena;
    const column *columns = s->columns;
    buffer query = {.arena = a};
    for (size_t i = 0; i < columns->child_count; i++)
        buffer_printf(&query, "%s%s AS %s, ", i ? "" : "SELECT ", staged_value(s, i),
                      sql_quote_name(a, columns->children[i].name));
    buffer_printf(&query,
                  "r.row_id AS %s, r.begin_snapshot AS %s FROM %s"
                  " ORDER BY r.row_id, r.begin_snapshot, r.end_snapshot NULLS LAST",
                  row_id_column.name, snapshot_column.name, source);
    const copy_request request = {.query = query.data,
                                  .columns = with_own_columns(a, columns, true, true),
                                  .options = s->options,
                                  .group_rows = s->options->group_rows,
                                  .local = file->path,
                                  .key = file->key};
    return copy_to_parquet(file, NULL, a, s->duckdb, &request, err);
}

status staging_remove_inexact(int64_t *removed, const staging *s, error *err) {
    *removed = 0;
    arena *a = s->arena;
    const column *columns = s->columns;
    buffer differs = {.arena = a};
    for (size_t i = 0; i < columns->child_count; i++) {
        const column *c = &columns->children[i];
        if (!parquet_may_round(c) && !column_contains(c, "variant"))
            continue;
        buffer_separate(&differs, " OR ");
        buffer_printf(&differs, "r.c%zu::VARCHAR IS DISTINCT FROM TRY_CAST(p.c%zu AS %s)::VARCHAR",
                      i, i, column_sql_type(a, c));
    }
    if (!differs.bytes)
        return OK;
    stored_file trial = {.path = scratch_file(s->scratch, a, ".parquet"),
                         .key = new_file_key(a, s->options)};
    const status written = write_rows(&trial, s, "dredge_rows r", err);
    if (written != OK && err->cause != CAUSE_NEGATIVE_INTERVAL)
        return written;
    const char *statement = "DELETE FROM dredge_rows";
    if (written == OK) {
        parquet_footer footer;
        TRY(parquet_read_footer(&footer, a, trial.path, trial.key, err));
        const input_file *from =
            &(input_file){.local = trial.path, .key = trial.key, .footer = &footer};
        statement = arena_printf(a,
                                 "DELETE FROM dredge_rows r USING %s WHERE r.row_id = p.c%zu"
                                 " AND r.begin_snapshot = p.c%zu AND (%s)",
                                 input_files_from_sql(a, &from, 1), columns->child_count,
                                 columns->child_count + 1, differs.data);
    }
    TRY(sql_exec(s->duckdb, statement, SQL_NO_ARGS, err));
    *removed = sql_changed_rows(s->duckdb);
    return OK;
}

status staging_partition(sql_rows **rows, const staging *s, const partition_spec *spec,
                         const char *condition, error *err) {
    arena *a = s->arena;
    buffer keys = {.arena = a}, names = {.arena = a};
    for (size_t i = 0; i < spec->keys.count; i++) {
        const char *key;
        TRY(partition_key_sql(&key, a, s->duckdb, s->columns, false, &spec->keys.items[i], err));
        buffer_printf(&keys, ", %s AS k%zu", key, i);
        buffer_printf(&names, ", k%zu", i);
    }
    const char *part =
        names.bytes ? arena_printf(a, "dense_rank() OVER (ORDER BY %s)", names.data + 1) : "1";
    TRY(sql_exec(s->duckdb,
                 arena_printf(a,
                              "CREATE OR REPLACE TEMP TABLE dredge_parts AS SELECT %s AS part, *"
                              " FROM (SELECT *%s FROM dredge_rows WHERE %s)"
                              " ORDER BY part",
                              part, buffer_text(&keys), condition),
                 SQL_NO_ARGS, err));
    return sql_query(rows, a, s->duckdb,
                     arena_printf(a,
                                  "SELECT part, row_id, begin_snapshot, end_snapshot%s"
                                  " FROM dredge_parts ORDER BY 1, 2, 3, 4 NULLS LAST",
                                  buffer_text(&names)),
                     SQL_NO_ARGS, err);
}

partition staging_read_partition(arena *a, const partition_spec *spec, const sql_rows *rows) {
    partition p = {.spec_id = spec->id};
    for (size_t i = 0; i < spec->keys.count; i++)
        LIST_ADD(a, &p.values, arena_strdup(a, rows_text(rows, 4 + (int)i)));
    return p;
}

/* The table is stored in the order of its parts, so DuckDB passes over those of the others. */
status staging_write_part(stored_file *file, const staging *s, int64_t part, error *err) {
    SCRATCH(a);
    staging one = *s;
    one.arena = a;
    return write_rows(file, &one, arena_printf(a, "dredge_parts r WHERE part = %" PRId64, part),
                      err);
}

bool staging_has_plain_types(const staging *s) {
    plain_type type;
    for (size_t i = 0; i < s->columns->child_count; i++)
        if (!plain_type_find(&type, s->columns->children[i].type))
            return false;
    return true;
}

static bool add_column(column_values *out, const char *type_name, const inlined_rows *rows,
                       size_t at) {
    plain_type type;
    bool plain = plain_type_find(&type, type_name);
    for (size_t i = 0; plain && i < rows->count; i++)
        plain = plain_value_add(out, &type, rows->items[i].values[at]);
    return plain;
}

static void add_id(column_values *out, int64_t id) {
    buffer_add_byte(&out->definitions, 1);
    buffer_append(&out->plain, &id, sizeof id);
}

status staging_write_plain(stored_file *file, const staging *s, const inlined_rows *rows,
                           error *err) {
    SCRATCH(a);
    const column *all = with_own_columns(a, s->columns, true, true);
    const size_t own = s->columns->child_count;
    table_column *columns = NEW_ARRAY(a, table_column, all->child_count);
    for (size_t i = 0; i < all->child_count; i++) {
        const column *c = &all->children[i];
        columns[i] = (table_column){c->name, c->id, c->type, column_values_in(a)};
        if (i < own && !add_column(&columns[i].values, c->type, rows, i))
            return fail(err, UNSUPPORTED, "only DuckDB can decode a value of %s", c->name);
    }
    for (size_t i = 0; i < rows->count; i++) {
        add_id(&columns[own].values, rows->items[i].version.row_id);
        add_id(&columns[own + 1].values, rows->items[i].version.begin);
    }
    written_file written;
    TRY(parquet_write_table(&written, a, file->path, columns, all->child_count,
                            &(encoding_options){0}, err));
    file->rows = written.rows;
    file->bytes = written.bytes;
    file->footer_bytes = written.footer_bytes;
    return OK;
}
