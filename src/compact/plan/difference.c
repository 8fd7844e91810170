/* Tells the fate of each row from when it began and ended, without reading its values. */
#include "compact/plan/difference.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "compact/plan/staging.h"
#include "compact/work/copy.h"
#include "compact/work/delete_file.h"
#include "compact/work/input_file.h"
#include "compact/work/projection.h"
#include "lake/history/commits.h"
#include "sql/duckdb/extras.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

typedef struct finder {
    difference *difference;
    const as_of *at;
    int64_t then, now; /* NONE for a state that does not count */
    /* If set, versions that one of these ends return, and others that one begins leave. */
    const int64_list *commits;
} finder;

static const int64_t present = INT64_MAX;

static bool sees(int64_t snapshot, int64_t begin, int64_t end) {
    return snapshot != NONE && begin <= snapshot && (end == NONE || end > snapshot);
}

row_fate fate_of(const differing_part *part, int64_t position) {
    if (part->fates)
        return (row_fate)part->fates[position];
    return part->returning ? ROW_RETURNS : ROW_LEAVES;
}

static bool has_commit(const finder *f, int64_t first, int64_t last) {
    const size_t i = LIST_LOWER_BOUND(f->commits, &first, compare_int64);
    return i < f->commits->count && f->commits->items[i] <= MAX(first, last);
}

static row_fate fate_between(const finder *f, int64_t begin, int64_t end) {
    if (f->commits)
        return has_commit(f, end, end)       ? ROW_RETURNS
               : has_commit(f, begin, begin) ? ROW_LEAVES
                                             : ROW_UNAFFECTED;
    const bool then = sees(f->then, begin, end), now = sees(f->now, begin, end);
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

static bool has_later_rows(const stored_file *file, int64_t snapshot) {
    return sees(snapshot, file->begin, file->end) && file->partial_max > snapshot;
}

/* Gives each row the number of the two states that it was inserted after. */
static status date_rows(uint8_t *lateness, const finder *f, const data_file *data, error *err) {
    SCRATCH(a);
    input_file s;
    TRY(input_file_fetch(&s, a, f->at->work_context, data, err));
    const int64_t states[] = {f->then, f->now};
    for (size_t k = 0; k < COUNT_OF(states); k++) {
        if (!has_later_rows(&data->file, states[k]))
            continue;
        SCRATCH(work);
        int64_list later;
        TRY(input_file_find_later(&later, work, f->at->work_context, &s, states[k], err));
        for (size_t i = 0; i < later.count; i++)
            lateness[later.items[i]] = (uint8_t)(k + 1);
    }
    return OK;
}

static status add_row_by_row(const finder *f, arena *work, const data_file *data, bool spans,
                             error *err) {
    const stored_file *file = &data->file;
    deletion_list deletions;
    TRY(read_deletions(&deletions, work, f->at->work_context, data, NULL, err));
    uint8_t *lateness = NEW_ARRAY(work, uint8_t, (size_t)file->rows);
    if (spans)
        TRY(date_rows(lateness, f, data, err));
    const int64_t begins[] = {file->begin, f->then + 1, file->partial_max};
    uint8_t *fates = NEW_ARRAY(work, uint8_t, (size_t)file->rows);
    size_t next_deletion = 0;
    for (int64_t i = 0; i < file->rows; i++) {
        int64_t end = NONE;
        if (next_deletion < deletions.count && deletions.items[next_deletion].position == i)
            end = deletions.items[next_deletion++].snapshot;
        fates[i] = (uint8_t)fate_between(f, begins[lateness[i]], end);
    }
    add_part(f->difference, (differing_part){.data = *data}, fates);
    return OK;
}

static status add_file(const finder *f, arena *work, const data_file *data, error *err) {
    const stored_file *file = &data->file;
    const bool then = sees(f->then, file->begin, file->end);
    const bool now = sees(f->now, file->begin, file->end);
    const bool spans = has_later_rows(file, f->then) || has_later_rows(file, f->now);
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
    for (size_t i = 0; i < layout->specs.count && f->now == NONE; i++) {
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
    const char *unwanted =
        f->commits ? "DELETE FROM dredge_rows WHERE begin_snapshot <= ? AND"
                     " coalesce(end_snapshot <= ? OR end_snapshot > ?, true) OR begin_snapshot > ?"
                   : "DELETE FROM dredge_rows WHERE (begin_snapshot <= ? AND"
                     " coalesce(end_snapshot > ?, true)) ="
                     " (begin_snapshot <= ? AND coalesce(end_snapshot > ?, true))";
    TRY(sql_exec(s.duckdb, unwanted,
                 SQL_ARGS(sql_int(f->then), sql_int(f->then), sql_int(f->now), sql_int(f->now)),
                 err));
    TRY(add_partitions(f, &s, page->table->name, err));
    return sql_exec(s.duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status add_inlined(const finder *f, const inlined_table *table, error *err) {
    table_layout *layout = f->at->layout;
    inlined_page page = {.table = table, .newest_snapshot = MAX(f->then, f->now)};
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

static status add_all_inlined(const finder *f, error *err) {
    const as_of *at = f->at;
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, f->difference->arena, at->lake, err));
    for (size_t i = 0; i < inlined.count; i++) {
        const inlined_table *table = &inlined.items[i];
        if (table->table_id == at->layout->table->id && table->schema_version != NONE &&
            table->rows)
            TRY(add_inlined(f, table, err));
    }
    return OK;
}

static status add_table(const finder *f, error *err) {
    TRY(add_files(f, err));
    return add_all_inlined(f, err);
}

status difference_add_table(difference *d, const as_of *at, compared_states states, error *err) {
    return add_table(&(finder){d, at, states == ONLY_NOW ? NONE : at->snapshot,
                               states == ONLY_THEN ? NONE : present, NULL},
                     err);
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

typedef struct id_range {
    int64_t first, last;
} id_range;

typedef struct digester {
    sql *db;
    work_context *work_context;
    const column *columns;
    int64_list required;   /* the columns whose NULLs are noted */
    bool inlined_by_place; /* as if none had been staged */
    const id_range *ids;   /* of the rows that count; NULL for all */
    bool dated; /* notes when rows began; those that leave count only if in dredge_commits */
} digester;

/* A row whose values cannot be compared gets the digest of its place, and so equals only itself. */
static status digest_sql(const char **out, arena *a, const digester *g, const differing_part *part,
                         const input_file *s, error *err) {
    /* Rows that only a cast in this time zone makes equal are no twins. */
    const column *columns;
    const status chosen = projection_choose(
        &columns, a, s, &(task){.kind = TASK_REWRITE, .columns = g->columns}, err);
    if (chosen != OK && chosen != UNSUPPORTED)
        return chosen;
    buffer values = {.arena = a}, nulls = {.arena = a};
    for (size_t i = 0; chosen == OK && i < columns->child_count; i++) {
        const column *c = &columns->children[i];
        const char *value;
        TRY(project_column(&value, a, s, c, err));
        buffer_printf(&values, "%sv%lld := %s", i ? ", " : "", (long long)c->id, value);
        if (int64_list_has(&g->required, c->id))
            buffer_printf(&nulls, " OR %s IS NULL", value);
    }
    const char *text =
        chosen == OK && !column_contains(columns, "variant") /* whose text hides its type */
            ? arena_printf(a, "struct_pack(%s)::VARCHAR", values.data)
            : part->inlined_name
                  ? arena_printf(a, "%s::VARCHAR",
                                 input_files_field_sql(a, &s, 1, FIELD_SNAPSHOT_ID))
                  : arena_printf(a, "'%" PRId64 " ' || file_row_number", part->data.file.id);
    *out = arena_printf(a, "md5_number(%s), false%s", text, buffer_text(&nulls));
    return OK;
}

static status digest_file(const digester *g, differing_part *part, size_t index, error *err) {
    SCRATCH(work);
    input_file opened;
    const input_file *s = &opened;
    TRY(input_file_fetch(&opened, work, g->work_context, &part->data, err));
    if (g->ids && !input_file_embeds(s, FIELD_ROW_ID) &&
        (s->first_row_id > g->ids->last || s->first_row_id + s->footer->rows <= g->ids->first))
        return OK;
    const char *digest, *id = input_files_field_sql(work, &s, 1, FIELD_ROW_ID);
    TRY(digest_sql(&digest, work, g, part, s, err));
    TRY(sql_duckdb_set_filter(g->db, keep_fated, part, err));
    const char *wanted = !g->ids ? ""
                                 : arena_printf(work, " AND %s BETWEEN %" PRId64 " AND %" PRId64,
                                                id, g->ids->first, g->ids->last);
    const char *began = g->dated ? input_files_field_sql(work, &s, 1, FIELD_SNAPSHOT_ID) : "NULL";
    for (int fate = ROW_RETURNS; fate <= ROW_LEAVES; fate++) {
        if (!(fate == ROW_RETURNS ? part->returning : part->leaving))
            continue;
        if (g->dated && fate == ROW_LEAVES)
            wanted = arena_printf(work, "%s AND %s IN (FROM dredge_commits)", wanted, began);
        const char *statement = arena_printf(
            work,
            "INSERT INTO dredge_digests SELECT %zu, file_row_number, %d, %s, %s, %s"
            " FROM %s WHERE dredge_keep(%d, file_row_number)%s",
            index, fate, id, digest, began, input_files_from_sql(work, &s, 1), fate, wanted);
        if (sql_exec(g->db, statement, SQL_NO_ARGS, err) != OK)
            return fail_within(err, "cannot read %s", s->path);
    }
    return OK;
}

/* The place of an inlined row is its id and its beginning. Any of its values may be NULL. */
static status digest_places(const digester *g, const differing_part *part, size_t index,
                            error *err) {
    SCRATCH(a);
    sql_bulk *bulk =
        sql_bulk_open(a, g->db, "dredge_digests", "part, pos, fate, id, digest, has_null");
    for (int64_t i = 0; i < (int64_t)part->versions.count; i++) {
        const row_version *v = &part->versions.items[i];
        TRY(sql_bulk_add(bulk,
                         SQL_ARGS(sql_int((int64_t)index), sql_int(i), sql_int(fate_of(part, i)),
                                  sql_int(v->row_id), sql_int(v->begin),
                                  sql_bool(g->required.count > 0)),
                         err));
    }
    return sql_bulk_finish(bulk, err);
}

static status digest_all(const digester *g, difference *d, error *err) {
    TRY(sql_exec(g->db,
                 "CREATE OR REPLACE TABLE dredge_digests (part INTEGER, pos BIGINT, fate TINYINT,"
                 " id BIGINT, digest UHUGEINT, has_null BOOLEAN, began BIGINT)",
                 SQL_NO_ARGS, err));
    for (size_t i = 0; i < d->parts.count; i++) {
        differing_part *part = &d->parts.items[i];
        TRY(stop_check(err));
        if (part->inlined_name && g->inlined_by_place)
            TRY(digest_places(g, part, i, err));
        else if (part->data.file.path)
            TRY(digest_file(g, part, i, err));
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
    TRY(digest_all(&(digester){.db = db, .work_context = w, .columns = columns}, d, err));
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

/* One commit. Its rows were left alone since if they differ between the snapshot and the present
 * just as they do between the snapshot and the commit. */

static bool has_unstaged_rows(const difference *d) {
    for (size_t i = 0; i < d->parts.count; i++)
        if (!d->parts.items[i].data.file.path)
            return true;
    return false;
}

/* How many more of each row there are than at the snapshot. */
#define GAIN "(2 * fate - 3)"
static_assert(ROW_RETURNS == 1 && ROW_LEAVES == 2, "GAIN is -1 or 1");

static status find_changed(id_range *ids, commit_rows *found, const digester *g, difference *made,
                           error *err) {
    SCRATCH(a);
    TRY(digest_all(g, made, err));
    TRY(sql_exec(g->db,
                 "CREATE OR REPLACE TABLE dredge_changed AS SELECT id, digest,"
                 " sum(" GAIN
                 ")::INTEGER AS made FROM dredge_digests GROUP BY ALL HAVING made <> 0",
                 SQL_NO_ARGS, err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, g->db, "SELECT min(id), max(id), count(*) FROM dredge_changed",
                  SQL_NO_ARGS, err));
    found->any = rows_next(rows) && rows_int(rows, 2) > 0;
    *ids = (id_range){rows_int(rows, 0), rows_int(rows, 1)};
    return OK;
}

/* Other values under a shared id may be another row. They are no conflict, but leave it open
 * whether the commit is undone. */
static status compare_gains(commit_rows *found, sql *db, error *err) {
    TRY(sql_exec(db,
                 "CREATE OR REPLACE TABLE dredge_changed AS SELECT id, digest,"
                 " sum(m)::INTEGER AS made, sum(s)::INTEGER AS since,"
                 " sum(abs(s))::INTEGER AS versions FROM"
                 " (SELECT id, digest, made AS m, 0 AS s FROM dredge_changed UNION ALL"
                 "  SELECT id, digest, 0, " GAIN " FROM dredge_digests"
                 "  SEMI JOIN dredge_changed USING (id)) GROUP BY ALL",
                 SQL_NO_ARGS, err));
    int64_t differing;
    TRY(sql_query_int(&differing, db, "SELECT count(*) FROM dredge_changed WHERE since <> 0",
                      SQL_NO_ARGS, err));
    found->undone = !differing;
    TRY(sql_query_int(
        &found->maybe_back, db,
        "SELECT count(*) FROM (SELECT id FROM dredge_changed WHERE id >= ? GROUP BY id"
        " HAVING sum(made) < 0 AND bool_or(made = 0 AND since > 0)"
        " AND bool_and(made = 0 OR made = since))",
        SQL_ARGS(sql_int(FIRST_SHARED_ROW_ID)), err));
    return sql_query_int(&found->changed_again, db,
                         "SELECT count(DISTINCT id) FROM dredge_changed"
                         " WHERE made <> since AND (made <> 0 OR id < ?)",
                         SQL_ARGS(sql_int(FIRST_SHARED_ROW_ID)), err);
}

#define SAME_WAY                                                                                   \
    "SELECT part, pos, fate, has_null FROM dredge_digests JOIN dredge_changed USING (id, digest)"  \
    " WHERE sign(made) = " GAIN

/* Of rows that are alike in id and values, any will do. They pass through a table, as DuckDB can
 * stall while it streams a large result of this query. */
static status keep_changed(difference *d, commit_rows *found, sql *db, const difference *since,
                           error *err) {
    SCRATCH(a);
    TRY(sql_exec(db,
                 "CREATE TABLE dredge_kept AS " SAME_WAY
                 " AND versions = abs(made) UNION ALL " SAME_WAY " AND versions > abs(made)"
                 " QUALIFY row_number() OVER (PARTITION BY id, digest) <= abs(made)",
                 SQL_NO_ARGS, err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, db, "FROM dredge_kept", SQL_NO_ARGS, err));
    uint8_t **fates = NEW_ARRAY(a, uint8_t *, since->parts.count);
    while (since->parts.items && rows_next(rows)) {
        const int64_t part = rows_int(rows, 0), fate = rows_int(rows, 2);
        if (!fates[part])
            fates[part] = NEW_ARRAY(a, uint8_t, (size_t)since->parts.items[part].data.file.rows);
        fates[part][rows_int(rows, 1)] = (uint8_t)fate;
        found->with_nulls += fate == ROW_RETURNS && rows_bool(rows, 3);
    }
    for (size_t i = 0; i < since->parts.count; i++) {
        differing_part part = since->parts.items[i];
        part.returning = part.leaving = 0;
        part.fates = NULL;
        add_part(d, part, fates[i]);
    }
    return OK;
}

static status compare(difference *d, commit_rows *found, digester g, int64_t memory_bytes,
                      difference *made, difference *since, error *err) {
    SCRATCH(a);
    *found = (commit_rows){0};
    work_context own = *g.work_context;
    own.threads = 1;
    own.memory_bytes = memory_bytes;
    work_context_open(&own, a);
    TRY(work_engine(&g.db, a, &own, false, err));
    TRY(sql_exec(g.db, "SET preserve_insertion_order = false", SQL_NO_ARGS, err));
    id_range ids;
    TRY(find_changed(&ids, found, &g, made, err));
    if (!found->any)
        return OK;
    g.ids = &ids;
    TRY(digest_all(&g, since, err));
    TRY(compare_gains(found, g.db, err));
    return found->changed_again ? OK : keep_changed(d, found, g.db, since, err);
}

/* The digests spill at a low limit. Only files with very wide rows need more, to be read at all. */
status difference_of_next_commit(difference *d, commit_rows *found, const as_of *at,
                                 const int64_list *required, error *err) {
    static const int64_t usual_bytes = INT64_C(96) << 20;
    SCRATCH(a);
    difference made = {.arena = a}, since = {.arena = d->arena};
    TRY(add_table(&(finder){&made, at, at->snapshot, at->snapshot + 1, NULL}, err));
    TRY(add_table(&(finder){&since, at, at->snapshot, present, NULL}, err));
    digester g = {.work_context = at->work_context,
                  .required = *required,
                  .inlined_by_place = has_unstaged_rows(&made) || has_unstaged_rows(&since)};
    TRY(layout_columns(&g.columns, at->layout, at->layout->eras.count - 1, err));
    const int64_t most_bytes = at->work_context->memory_bytes;
    const status result = compare(d, found, g, MIN(usual_bytes, most_bytes), &made, &since, err);
    if (result != FAILED || most_bytes <= usual_bytes)
        return result;
    return compare(d, found, g, most_bytes, &made, &since, err);
}

/* Many commits at once. An update changed nothing if the version that it ended has the id and the
 * digest of one that it began. */

static status add_changed_file(const finder *f, sql_bulk *ends, data_file *data, error *err) {
    SCRATCH(a);
    const stored_file *file = &data->file;
    const bool begins = has_commit(f, file->begin, file->partial_max);
    bool any = begins || has_commit(f, file->end, file->end) || data->inlined_deletes.count;
    for (size_t i = 0; i < data->delete_files.count; i++) {
        const stored_file *deletes = &data->delete_files.items[i];
        any |= has_commit(f, deletes->begin, deletes->partial_max);
    }
    if (!any)
        return OK;
    if (!data_file_is_complete(data))
        return fail(err, CORRUPT, "the catalog's entry for file %" PRId64 " is incomplete",
                    file->id);
    if (data->mapping_id != NONE)
        TRY(layout_mapping(&data->mapping, f->at->layout, f->at->lake, data->mapping_id, err));
    deletion_list deletions;
    TRY(read_deletions(&deletions, a, f->at->work_context, data, NULL, err));
    uint8_t *fates = NEW_ARRAY(a, uint8_t, (size_t)file->rows);
    for (int64_t i = 0; i < file->rows; i++) {
        const deletion *d = deletion_of(&deletions, i);
        fates[i] = begins ? ROW_LEAVES : ROW_UNAFFECTED;
        if (!d || !has_commit(f, d->snapshot, d->snapshot))
            continue;
        fates[i] = ROW_RETURNS;
        const int64_t part = (int64_t)f->difference->parts.count;
        TRY(sql_bulk_add(ends, SQL_ARGS(sql_int(part), sql_int(i), sql_int(d->snapshot)), err));
    }
    add_part(f->difference, (differing_part){.data = *data}, fates);
    return OK;
}

static status add_changed_rows(const finder *f, sql *db, error *err) {
    difference *d = f->difference;
    int64_list table = {0}, ids;
    LIST_ADD(d->arena, &table, f->at->layout->table->id);
    TRY(lake_list_changed_files(&ids, d->arena, f->at->lake, &table,
                                (snapshot_run){f->then + 1, f->now}, err));
    file_list files = {0};
    if (ids.count)
        TRY(lake_read_files(&files, d->arena, f->at->lake, &ids, err));
    TRY(add_all_inlined(f, err));
    sql_bulk *ends = sql_bulk_open(d->arena, db, "dredge_ends", "part, pos, ended");
    for (size_t i = 0; i < d->parts.count; i++) {
        const version_list *versions = &d->parts.items[i].versions;
        for (size_t k = 0; k < versions->count; k++)
            TRY(sql_bulk_add(
                ends,
                SQL_ARGS(sql_int((int64_t)i), sql_int((int64_t)k), sql_int(versions->items[k].end)),
                err));
    }
    for (size_t i = 0; i < files.count; i++) {
        TRY(stop_check(err));
        TRY(add_changed_file(f, ends, &files.items[i], err));
    }
    return sql_bulk_finish(ends, err);
}

status difference_count_equal_updates(int64_t *counts, const as_of *at, const int64_list *commits,
                                      error *err) {
    SCRATCH(a);
    digester g = {.work_context = at->work_context, .dated = true};
    TRY(layout_columns(&g.columns, at->layout, layout_era_at(at->layout, at->snapshot), err));
    TRY(work_engine(&g.db, a, at->work_context, false, err));
    TRY(sql_exec(g.db, "CREATE OR REPLACE TABLE dredge_commits (snapshot BIGINT)", SQL_NO_ARGS,
                 err));
    TRY(sql_exec(g.db,
                 "CREATE OR REPLACE TABLE dredge_ends (part INTEGER, pos BIGINT, ended BIGINT)",
                 SQL_NO_ARGS, err));
    sql_bulk *bulk = sql_bulk_open(a, g.db, "dredge_commits", "snapshot");
    for (size_t i = 0; i < commits->count; i++)
        TRY(sql_bulk_add(bulk, SQL_ARGS(sql_int(commits->items[i])), err));
    TRY(sql_bulk_finish(bulk, err));
    difference d = {.arena = a};
    const finder f = {&d, at, commits->items[0] - 1, commits->items[commits->count - 1], commits};
    TRY(add_changed_rows(&f, g.db, err));
    TRY(digest_all(&g, &d, err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, g.db,
                  "WITH v AS (FROM dredge_digests LEFT JOIN dredge_ends USING (part, pos)"
                  " WHERE began IS DISTINCT FROM ended)"
                  " SELECT count(id) FROM dredge_commits LEFT JOIN"
                  " (SELECT began AS snapshot, id, digest FROM v INTERSECT ALL"
                  "  SELECT ended, id, digest FROM v) USING (snapshot)"
                  " GROUP BY snapshot ORDER BY snapshot",
                  SQL_NO_ARGS, err));
    for (size_t i = 0; rows_next(rows); i++)
        counts[i] = rows_int(rows, 0);
    return OK;
}
