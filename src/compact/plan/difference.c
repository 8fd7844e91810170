/* Tells the fate of each row from when it began and ended, without reading its values. */
#include "compact/plan/difference.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "compact/plan/staging.h"
#include "compact/work/copy.h"
#include "compact/work/delete_file.h"
#include "compact/work/input_file.h"
#include "compact/work/projection.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <string.h>

typedef struct finder {
    difference *difference;
    const as_of *at;
    int64_t then; /* NONE if no earlier state counts */
    bool now;
} finder;

row_fate fate_of(const differing_part *part, int64_t position) {
    if (part->fates)
        return (row_fate)part->fates[position];
    return part->returning ? ROW_RETURNS : ROW_LEAVES;
}

static row_fate fate_between(const finder *f, int64_t begin, int64_t end) {
    const bool then = begin <= f->then && (end == NONE || end > f->then);
    const bool now = f->now && end == NONE;
    return then == now ? ROW_UNAFFECTED : then ? ROW_RETURNS : ROW_LEAVES;
}

static void count_fate(differing_part *part, row_fate fate, int64_t rows) {
    part->returning += fate == ROW_RETURNS ? rows : 0;
    part->leaving += fate == ROW_LEAVES ? rows : 0;
}

/* `fates` is borrowed, and NULL if the part has been counted. */
static void add_part(difference *d, differing_part part, const uint8_t *fates) {
    const int64_t rows = part.data.file.rows;
    for (int64_t i = 0; fates && i < rows; i++)
        count_fate(&part, (row_fate)fates[i], 1);
    if (!part.returning && !part.leaving)
        return;
    if (fates && part.returning != rows && part.leaving != rows) {
        part.fates = NEW_ARRAY(d->arena, uint8_t, (size_t)rows);
        for (int64_t i = 0; i < rows; i++)
            part.fates[i] = fates[i];
    }
    d->returning += part.returning;
    d->leaving += part.leaving;
    LIST_ADD(d->arena, &d->parts, part);
}

static status find_later_rows(int64_list *later, arena *work, const finder *f,
                              const data_file *data, error *err) {
    input_file s;
    TRY(input_file_fetch(&s, work, f->at->work_context, data, err));
    return input_file_find_later(later, work, f->at->work_context, &s, f->then, err);
}

static status add_row_by_row(const finder *f, arena *work, const data_file *data, bool spans,
                             error *err) {
    const stored_file *file = &data->file;
    deletion_list deletions;
    TRY(read_deletions(&deletions, work, f->at->work_context, data, NULL, err));
    int64_list later = {0};
    if (spans)
        TRY(find_later_rows(&later, work, f, data, err));
    LIST_SORT(&later, compare_int64);
    uint8_t *fates = NEW_ARRAY(work, uint8_t, (size_t)file->rows);
    size_t next_deletion = 0, next_later = 0;
    for (int64_t i = 0; i < file->rows; i++) {
        int64_t begin = file->begin, end = NONE;
        if (next_later < later.count && later.items[next_later] == i) {
            begin = file->partial_max;
            next_later++;
        }
        if (next_deletion < deletions.count && deletions.items[next_deletion].position == i)
            end = deletions.items[next_deletion++].snapshot;
        fates[i] = (uint8_t)fate_between(f, begin, end);
    }
    add_part(f->difference, (differing_part){.data = *data}, fates);
    return OK;
}

static status add_file(const finder *f, arena *work, const data_file *data, error *err) {
    const stored_file *file = &data->file;
    const bool then = file->begin <= f->then && (file->end == NONE || file->end > f->then);
    const bool now = f->now && file->end == NONE;
    const bool spans = then && file->partial_max > f->then;
    if ((!then && !now) || !file->rows)
        return OK;
    if (!file->path || file->rows < 0)
        return fail(err, CORRUPT, "the catalog's entry for file %" PRId64 " is incomplete",
                    file->id);
    bool deletes_count = data->delete_files.count || data->inlined_deletes.count;
    if (then && now && !spans)
        TRY(as_of_finds_later_deletes(&deletes_count, f->at, data, err));
    if (spans || deletes_count)
        return add_row_by_row(f, work, data, spans, err);
    differing_part whole = {.data = *data};
    count_fate(&whole, fate_between(f, file->begin, file->end), file->rows);
    add_part(f->difference, whole, NULL);
    return OK;
}

static status add_files(const finder *f, error *err) {
    const as_of *at = f->at;
    difference *d = f->difference;
    file_list files;
    TRY(lake_read_table_files(&files, d->arena, at->lake, at->layout->table->id, err));
    for (size_t i = 0; i < files.count; i++) {
        data_file *data = &files.items[i];
        TRY(stop_check(err));
        if (data->mapping_id != NONE)
            TRY(layout_mapping(&data->mapping, at->layout, at->lake, data->mapping_id, err));
        SCRATCH(work);
        TRY(add_file(f, work, data, err));
    }
    return OK;
}

/* In a table with buckets, DuckLake overlooks the files that have none. */
static const partition_spec *spec_for_copy(const finder *f, const column *columns) {
    static const partition_spec none = {.id = NONE};
    const table_layout *layout = f->at->layout;
    for (size_t i = 0; i < layout->specs.count && !f->now; i++) {
        const partition_spec *spec = &layout->specs.items[i];
        bool fits = fate_between(f, spec->begin, spec->end) == ROW_RETURNS;
        for (size_t k = 0; k < spec->keys.count; k++)
            fits &= column_find_nested(columns, spec->keys.items[k].column_id) != NULL;
        if (fits)
            return spec;
    }
    return &none;
}

static status add_partitions(const finder *f, const staging *s, const char *name, error *err) {
    arena *a = f->difference->arena;
    const partition_spec *spec = spec_for_copy(f, s->columns);
    sql_rows *rows;
    TRY(staging_partition(&rows, s, spec, "true", err));
    int64_t inexact;
    TRY(staging_remove_inexact(&inexact, s, err));
    for (bool more = rows_next(rows); more;) {
        const int64_t number = rows_int(rows, 0);
        differing_part part = {.data = {.file = {.end = NONE, .partial_max = NONE},
                                        .row_id_start = NONE,
                                        .mapping_id = NONE},
                               .inlined_name = name,
                               .partition = staging_read_partition(a, spec, rows)};
        LIST(uint8_t) fates = {0};
        for (; more && rows_int(rows, 0) == number; more = rows_next(rows)) {
            const row_version v = {rows_int(rows, 1), rows_int(rows, 2), rows_int(rows, 3)};
            LIST_ADD(a, &part.versions, v);
            LIST_ADD(s->arena, &fates, (uint8_t)fate_between(f, v.begin, v.end));
        }
        part.data.file.rows = (int64_t)fates.count;
        if (!inexact) {
            part.data.file.path = scratch_file(s->scratch, a, ".parquet");
            part.data.file.key = new_file_key(a, s->options);
            TRY(staging_write_part(&part.data.file, s, number, err));
        }
        add_part(f->difference, part, fates.items);
    }
    return sql_exec(s->duckdb, "DROP TABLE dredge_parts", SQL_NO_ARGS, err);
}

static status add_page(const finder *f, arena *work, inlined_page *page, error *err) {
    lake *l = f->at->lake;
    const write_options options = {.encrypted = l->encrypted, .group_rows = DEFAULT_GROUP_ROWS};
    staging s = {.arena = work,
                 .scratch = l->scratch,
                 .columns = page->columns,
                 .options = &options,
                 .format = l->format};
    TRY(work_engine(&s.duckdb, work, f->at->work_context, false, err));
    TRY(lake_load_inlined(&s.duckdb, l, page, err));
    if (l->encrypted)
        TRY(load_cipher(s.duckdb, err));
    TRY(sql_exec(s.duckdb,
                 "DELETE FROM dredge_rows WHERE (begin_snapshot <= ? AND"
                 " coalesce(end_snapshot > ?, true)) = (? AND end_snapshot IS NULL)",
                 SQL_ARGS(sql_int(f->then), sql_int(f->then), sql_bool(f->now)), err));
    TRY(add_partitions(f, &s, page->table->name, err));
    return sql_exec(s.duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status add_inlined(const finder *f, const inlined_table *table, error *err) {
    table_layout *layout = f->at->layout;
    inlined_page page = {.table = table, .newest_snapshot = f->now ? INT64_MAX : f->then};
    int64_t created;
    TRY(lake_inlined_snapshot(&created, f->at->lake, table, err));
    if (created > page.newest_snapshot)
        return OK;
    TRY(layout_columns(&page.columns, layout, layout_era_at(layout, created), err));
    while (page.first_row_id != NONE) {
        TRY(stop_check(err));
        SCRATCH(work);
        TRY(add_page(f, work, &page, err));
    }
    return OK;
}

status difference_add_table(difference *d, const as_of *at, compared_states states, error *err) {
    const finder f = {d, at, states == ONLY_NOW ? NONE : at->snapshot, states != ONLY_THEN};
    TRY(add_files(&f, err));
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, d->arena, at->lake, err));
    for (size_t i = 0; i < inlined.count; i++) {
        const inlined_table *table = &inlined.items[i];
        if (table->table_id == at->layout->table->id && table->schema_version != NONE &&
            table->rows)
            TRY(add_inlined(&f, table, err));
    }
    return OK;
}

/* Finds the rows that would leave only to return unchanged, by a digest of each. DuckDB holds the
 * digests, and spills them if need be. */

/* The first argument of the filter is the fate that is asked for. */
static void keep_fated(void *context, const int64_t *fates, const int64_t *positions, size_t count,
                       bool *keep) {
    const differing_part *part = context;
    for (size_t i = 0; i < count; i++)
        keep[i] = positions[i] >= 0 && positions[i] < part->data.file.rows &&
                  (int64_t)fate_of(part, positions[i]) == fates[i];
}

static status add_digests(sql *db, arena *work, work_context *w, differing_part *part, size_t index,
                          const column *columns, error *err) {
    input_file opened;
    const input_file *s = &opened;
    TRY(input_file_fetch(&opened, work, w, &part->data, err));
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
            index, fate, input_files_field_sql(work, &s, 1, FIELD_ROW_ID), values.data,
            input_files_from_sql(work, &s, 1), fate);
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

status difference_cancel_equal_rows(difference *d, work_context *w, const column *columns,
                                    error *err) {
    /* The text of a variant does not show its type. */
    if (!d->returning || !d->leaving || column_contains(columns, "variant"))
        return OK;
    SCRATCH(a);
    sql *db;
    TRY(work_engine(&db, a, w, false, err));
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
