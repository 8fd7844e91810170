/* Inlined rows on their way into Parquet. */
#include "compact/staging.h"

#include "base/buffer.h"
#include "compact/copy.h"
#include "compact/source.h"

#include <string.h>

status staging_write(stored_file *file, const staging *s, const char *condition, error *err) {
    arena *a = s->arena;
    const column *columns = s->columns;
    buffer query = {.arena = a};
    for (size_t i = 0; i < columns->child_count; i++)
        buffer_printf(&query, "%sr.c%zu AS %s, ", i ? "" : "SELECT ", i,
                      sql_quote_name(a, columns->children[i].name));
    buffer_printf(&query,
                  "r.row_id AS %s, r.begin_snapshot AS %s FROM dredge_rows r WHERE %s"
                  " ORDER BY r.row_id, r.begin_snapshot, r.end_snapshot NULLS LAST",
                  row_id_column.name, snapshot_column.name, condition);
    const copy_request request = {.query = query.data,
                                  .columns = with_own_columns(a, columns, true, true),
                                  .options = s->options,
                                  .group_rows = s->options->group_rows,
                                  .local = file->path,
                                  .key = file->key};
    return copy_to_parquet(file, NULL, a, s->duckdb, &request, err);
}

/* Parquet holds 128-bit integers as doubles, intervals to the millisecond, and times in UTC. */
static bool may_change_in_parquet(const column *c) {
    return column_contains(c, "int128") || column_contains(c, "uint128") ||
           column_contains(c, "interval") || column_contains(c, "timetz") ||
           column_contains(c, "variant");
}

status staging_remove_inexact(int64_t *removed, const staging *s, error *err) {
    *removed = 0;
    arena *a = s->arena;
    const column *columns = s->columns;
    buffer differs = {.arena = a};
    for (size_t i = 0; i < columns->child_count; i++) {
        if (!may_change_in_parquet(&columns->children[i]))
            continue;
        buffer_separate(&differs, " OR ");
        buffer_printf(&differs, "r.c%zu::VARCHAR IS DISTINCT FROM TRY_CAST(p.c%zu AS %s)::VARCHAR",
                      i, i, column_sql_type(a, &columns->children[i]));
    }
    if (!differs.bytes)
        return OK;
    stored_file trial = {.path = scratch_file(s->scratch, a, ".parquet"),
                         .key = new_file_key(a, s->options)};
    const status written = staging_write(&trial, s, "true", err);
    if (written != OK && !strstr(err->message, "negative interval"))
        return written;
    const char *statement = "DELETE FROM dredge_rows";
    if (written == OK) {
        parquet_footer footer;
        TRY(parquet_read_footer(&footer, a, trial.path, trial.key, err));
        const source *from = &(source){.local = trial.path, .key = trial.key, .footer = &footer};
        statement = arena_printf(a,
                                 "DELETE FROM dredge_rows r USING %s WHERE r.row_id = p.c%zu"
                                 " AND r.begin_snapshot = p.c%zu AND (%s)",
                                 sources_from_sql(a, &from, 1), columns->child_count,
                                 columns->child_count + 1, differs.data);
    }
    TRY(sql_exec(s->duckdb, statement, SQL_NO_ARGS, err));
    *removed = sql_changed_rows(s->duckdb);
    return OK;
}
