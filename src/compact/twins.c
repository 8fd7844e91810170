/* Finds the rows that would leave only to return unchanged, by a digest of each. DuckDB holds the
 * digests, and spills them if need be. */
#include "compact/difference.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "compact/projection.h"
#include "sql/duckdb_extras.h"

#include <string.h>

/* The first argument of the filter is the fate that is asked for. */
static void keep_fated(void *context, const int64_t *fates, const int64_t *positions, size_t count,
                       bool *keep) {
    const differing_part *part = context;
    for (size_t i = 0; i < count; i++)
        keep[i] = positions[i] >= 0 && positions[i] < part->data.file.rows &&
                  (int64_t)fate_of(part, positions[i]) == fates[i];
}

static status add_digests(sql *db, arena *work, workshop *w, differing_part *part, size_t index,
                          const column *columns, error *err) {
    source opened;
    const source *s = &opened;
    TRY(source_fetch(&opened, work, w, &part->data, err));
    /* Rows that only a cast in this time zone makes equal are no twins. */
    const status chosen = projection_choose(&columns, work, s,
                                            &(task){.kind = TASK_REWRITE, .columns = columns}, err);
    if (chosen != OK)
        return chosen == UNSUPPORTED ? OK : chosen;
    buffer values = {.arena = work};
    for (size_t i = 0; i < columns->child_count; i++) {
        const column *c = &columns->children[i];
        const char *value;
        TRY(project_column(&value, work, s, c, err));
        buffer_printf(&values, "%sv%lld := %s", i ? ", " : "", (long long)c->id, value);
    }
    TRY(sql_duckdb_set_filter(db, keep_fated, part, err));
    for (int fate = ROW_RETURNS; fate <= ROW_LEAVES; fate++) {
        if (!(fate == ROW_RETURNS ? part->returning : part->leaving))
            continue;
        const char *statement = arena_printf(
            work,
            "INSERT INTO dredge_digests SELECT %zu, file_row_number, %d, %s,"
            " md5_number(struct_pack(%s)::VARCHAR) FROM %s WHERE dredge_keep(%d, file_row_number)",
            index, fate, sources_field_sql(work, &s, 1, FIELD_ROW_ID), values.data,
            sources_from_sql(work, &s, 1), fate);
        if (sql_exec(db, statement, SQL_NO_ARGS, err) != OK)
            return fail_within(err, "cannot read %s", s->path);
    }
    return OK;
}

static void spare_row(difference *d, differing_part *part, int64_t position) {
    const row_fate fate = fate_of(part, position);
    if (!part->fates) {
        part->fates = NEW_ARRAY(d->arena, uint8_t, (size_t)part->data.file.rows);
        memset(part->fates, fate, (size_t)part->data.file.rows);
    }
    part->fates[position] = ROW_UNAFFECTED;
    (*(fate == ROW_RETURNS ? &part->returning : &part->leaving))--;
    (*(fate == ROW_RETURNS ? &d->returning : &d->leaving))--;
}

static status cancel(difference *d, arena *a, workshop *w, const column *columns, error *err) {
    sql *db;
    TRY(workshop_engine(&db, a, w, false, err));
    TRY(sql_exec(db,
                 "CREATE OR REPLACE TABLE dredge_digests"
                 " (part INTEGER, pos BIGINT, fate TINYINT, id BIGINT, digest UHUGEINT)",
                 SQL_NO_ARGS, err));
    for (size_t i = 0; i < d->parts.count; i++) {
        TRY(stop_check(err));
        if (!d->parts.items[i].data.file.path)
            continue;
        SCRATCH(work);
        TRY(add_digests(db, work, w, &d->parts.items[i], i, columns, err));
    }
    sql_rows *rows;
    TRY(sql_query(&rows, a, db,
                  "SELECT part, pos FROM dredge_digests SEMI JOIN (SELECT id, digest"
                  " FROM dredge_digests GROUP BY ALL HAVING count(*) = 2 AND min(fate) < max(fate))"
                  " USING (id, digest)",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        spare_row(d, &d->parts.items[rows_int(rows, 0)], rows_int(rows, 1));
    return sql_exec(db, "DROP TABLE dredge_digests", SQL_NO_ARGS, err);
}

status difference_cancel_twins(difference *d, workshop *w, const column *columns, error *err) {
    /* The text of a variant does not show its type. */
    if (!d->returning || !d->leaving || column_contains(columns, "variant"))
        return OK;
    SCRATCH(a);
    return cancel(d, a, w, columns, err);
}
