/* Finds, reads and removes inlined rows. */
#include "lake/inlined/inlined.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/format.h"
#include "lake/catalog/id_filter.h"
#include "lake/catalog/transfer_table.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    TABLES_PER_PROBE = 200
};
static const char deletes_prefix[] = "ducklake_inlined_delete_";

const char *lake_inlined_prefix(const lake *l) {
    return lake_formats[l->format].inlined_prefix;
}

const char *lake_inlined_deletes_name(arena *a, int64_t table_id) {
    return arena_printf(a, "%s%" PRId64, deletes_prefix, table_id);
}

static void find_deletes(int64_list *table_ids, arena *a, const text_list *names) {
    for (size_t i = 0; i < names->count; i++) {
        if (!text_starts_with(names->items[i], deletes_prefix))
            continue;
        const char *digits = names->items[i] + strlen(deletes_prefix);
        if (*digits && !digits[strspn(digits, "0123456789")])
            LIST_ADD(a, table_ids, strtoll(digits, NULL, 10));
    }
    LIST_SORT(table_ids, compare_int64);
}

status lake_list_inlined_deletes(int64_list *table_ids, arena *a, lake *l, error *err) {
    text_list names = {0};
    TRY(sql_list_tables(&names, a, l->db, err));
    find_deletes(table_ids, a, &names);
    return OK;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int compare_tables(const void *left, const void *right) {
    const inlined_table *x = left, *y = right;
    return x->table_id != y->table_id ? COMPARE(x->table_id, y->table_id)
                                      : COMPARE(x->schema_version, y->schema_version);
}

static status count_rows(inlined_table **tables, size_t count, arena *a, lake *l, error *err) {
    buffer query = {.arena = a};
    for (size_t i = 0; i < count; i++) {
        const char *ended = tables[i]->schema_version == NONE
                                ? "0"
                                : arena_printf(a, "count(%send_snapshot)", lake_inlined_prefix(l));
        buffer_separate(&query, " UNION ALL ");
        buffer_printf(&query, "SELECT %zu, count(*), %s FROM %s", i, ended,
                      sql_quote_name(a, tables[i]->name));
    }
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, query.data, SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        tables[rows_int(rows, 0)]->rows = rows_int(rows, 1);
        tables[rows_int(rows, 0)]->ended_rows = rows_int(rows, 2);
    }
    return OK;
}

/* Most are empty. DuckDB takes ten times as long to count a table as to say that it stores no row,
 * deleted or not. */
static status find_stored(text_list *names, arena *a, lake *l, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()"
                  " AND schema_name = current_schema() AND coalesce(estimated_size, 1) > 0",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, names, arena_strdup(a, rows_text(rows, 0)));
    LIST_SORT(names, compare_names);
    return OK;
}

static bool has_name(const text_list *sorted, const char *name) {
    const size_t at = LIST_LOWER_BOUND(sorted, &name, compare_names);
    return at < sorted->count && text_equal(sorted->items[at], name);
}

static status count_all(inlined_list *all, arena *a, lake *l, error *err) {
    const bool known = dialect_of(l->db)->duckdb_types && l->catalog_file;
    text_list stored = {0};
    if (known)
        TRY(find_stored(&stored, a, l, err));
    LIST(inlined_table *) uncounted = {0};
    for (size_t i = 0; i < all->count; i++)
        if (!known || has_name(&stored, all->items[i].name))
            LIST_ADD(a, &uncounted, &all->items[i]);
    for (size_t i = 0; i < uncounted.count; i += TABLES_PER_PROBE)
        TRY(count_rows(uncounted.items + i, MIN(uncounted.count - i, TABLES_PER_PROBE), a, l, err));
    return OK;
}

status lake_list_inlined(inlined_list *out, arena *a, lake *l, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT DISTINCT table_id, schema_version, table_name"
                  " FROM ducklake_inlined_data_tables WHERE table_name IS NOT NULL",
                  SQL_NO_ARGS, err));
    text_list names = {0};
    TRY(sql_list_tables(&names, a, l->db, err));
    LIST_SORT(&names, compare_names);
    *out = (inlined_list){0};
    while (rows_next(rows)) {
        const char *name = rows_text(rows, 2);
        if (has_name(&names, name))
            LIST_ADD(a, out,
                     (inlined_table){.table_id = rows_int(rows, 0),
                                     .schema_version = rows_int(rows, 1),
                                     .name = arena_strdup(a, name)});
    }
    int64_list ids = {0};
    find_deletes(&ids, a, &names);
    for (size_t i = 0; i < ids.count; i++)
        LIST_ADD(a, out,
                 (inlined_table){.table_id = ids.items[i],
                                 .schema_version = NONE,
                                 .name = lake_inlined_deletes_name(a, ids.items[i])});
    LIST_SORT(out, compare_tables);
    return count_all(out, a, l, err);
}

/* A table of inlined rows may be made long after the last change to its table's columns, under a
 * schema version that is recorded nowhere else. */
status lake_inlined_snapshots(int64_t *snapshots, lake *l, const inlined_table *tables,
                              size_t count, error *err) {
    SCRATCH(a);
    int64_list ids = {0};
    int64_t *created = NEW_ARRAY(a, int64_t, count);
    for (size_t i = 0; i < count; i++) {
        LIST_ADD(a, &ids, tables[i].table_id);
        snapshots[i] = created[i] = NONE;
    }
    const char *wanted = id_filter(a, "table_id", &ids);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  arena_printf(a,
                               "SELECT table_id, schema_version, begin_snapshot"
                               " FROM ducklake_schema_versions"
                               " WHERE %s AND schema_version IS NOT NULL UNION ALL"
                               " SELECT table_id, NULL, min(begin_snapshot) FROM ducklake_table"
                               " WHERE %s GROUP BY table_id",
                               wanted, wanted),
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        const int64_t id = rows_int(rows, 0), version = rows_int(rows, 1), at = rows_int(rows, 2);
        for (size_t i = LIST_LOWER_BOUND(&ids, &id, compare_int64);
             i < count && tables[i].table_id == id; i++) {
            if (version == NONE)
                created[i] = at;
            else if (version <= tables[i].schema_version)
                snapshots[i] = MAX(snapshots[i], at);
        }
    }
    for (size_t i = 0; i < count; i++)
        snapshots[i] = snapshots[i] == NONE ? created[i] : snapshots[i];
    return OK;
}

status lake_inlined_snapshot(int64_t *snapshot, lake *l, const inlined_table *inlined, error *err) {
    return lake_inlined_snapshots(snapshot, l, inlined, 1, err);
}

/* Reads inlined rows in their columns' own types. Catalogs other than DuckDB hold most values as
 * text or as bytes, and nothing there guarantees that they decode. */

enum {
    ROWS_PER_PAGE = 250000,
    MOST_FAILED_PROBES = 400 /* of a page; the rows still in doubt then count as unreadable */
};

typedef struct loader {
    arena *arena;
    sql *duckdb;
    inlined_page *page;
    const moved_column *stored; /* one for each of the page's columns */
    bool as_bytes;              /* the values have left their catalog, each as a BLOB */
    int failed_probes;
} loader;

/* With the table's name before it, SQLite cannot take an unknown column for text. */
const char *lake_inlined_value_sql(arena *a, sql_dialect dialect, const char *name, bool interval) {
    const char *value = arena_printf(a, "i.%s", sql_quote_name(a, name));
    return interval && dialects[dialect].signs_intervals
               ? arena_printf(a, "replace(%s::text, '+', '')", value)
               : value;
}

bool lake_inlined_columns_match(const moved_table *table, const column *root) {
    enum {
        UNCUT_NAME_BYTES = 60 /* PostgreSQL cuts longer names */
    };
    bool same = table->columns.count == root->child_count + INLINED_SYSTEM_COLUMNS;
    for (size_t i = 0; same && i < root->child_count; i++)
        same = strncasecmp(table->columns.items[i + INLINED_SYSTEM_COLUMNS].stored_name,
                           root->children[i].name, UNCUT_NAME_BYTES) == 0;
    return same;
}

static status run(const loader *d, const char *statement, error *err) {
    return sql_exec(d->duckdb, statement, SQL_NO_ARGS, err);
}

static status fetch_as_bytes(const loader *d, sql *catalog, const char *query, error *err) {
    arena *a = d->arena;
    const size_t count = d->page->columns->child_count + INLINED_SYSTEM_COLUMNS;
    buffer names = {.arena = a}, definition = {.arena = a};
    buffer_add(&names, "row_id, begin_snapshot, end_snapshot");
    buffer_add(&definition, "row_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT");
    for (size_t i = 0; i < d->page->columns->child_count; i++) {
        buffer_printf(&names, ", c%zu", i);
        buffer_printf(&definition, ", c%zu BLOB", i);
    }
    TRY(run(d, arena_printf(a, "CREATE OR REPLACE TABLE dredge_stored (%s)", definition.data),
            err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, catalog, query, SQL_NO_ARGS, err));
    sql_value *values = NEW_ARRAY(a, sql_value, count);
    sql_bulk *bulk = sql_bulk_open(a, d->duckdb, "dredge_stored", names.data);
    while (rows_next(rows)) {
        for (int i = 0; i < INLINED_SYSTEM_COLUMNS; i++)
            values[i] = sql_optional(rows_int(rows, i));
        for (int i = INLINED_SYSTEM_COLUMNS; i < (int)count; i++) {
            const char *bytes = rows_text(rows, i);
            values[i] = bytes ? sql_blob(bytes, rows_bytes(rows, i)) : sql_null();
        }
        TRY(sql_bulk_add(bulk, (sql_args){values, count}, err));
    }
    return sql_bulk_finish(bulk, err);
}

static bool holds_bytes(const loader *d, size_t at) {
    return d->as_bytes || text_equal(d->stored[at].stored_type, "BLOB");
}

static bool holds_variant_bytes(const loader *d, size_t at) {
    return column_is(&d->page->columns->children[at], "variant") && holds_bytes(d, at);
}

/* Text does not say what type a variant had, so a cast would make a string of each. */
static bool holds_variant_text(const loader *d, size_t at) {
    return column_contains(&d->page->columns->children[at], "variant") &&
           !holds_variant_bytes(d, at) &&
           (holds_bytes(d, at) || text_equal(d->stored[at].stored_type, "VARCHAR"));
}

static const char *decoded(const loader *d, size_t at) {
    const column *c = &d->page->columns->children[at];
    if (holds_variant_bytes(d, at))
        return arena_printf(d->arena, "variant_bytes_to_variant(c%zu)", at);
    const bool is_text = holds_bytes(d, at) && !column_is(c, "blob");
    return arena_printf(d->arena, "CAST(%s(c%zu) AS %s)", is_text ? "decode" : "", at,
                        column_sql_type(d->arena, c));
}

static status decode_rows(const loader *d, const char *stored, error *err) {
    buffer values = {.arena = d->arena};
    for (size_t i = 0; i < d->page->columns->child_count; i++)
        buffer_printf(&values, ", %s AS c%zu", decoded(d, i), i);
    return run(d,
               arena_printf(d->arena,
                            "CREATE OR REPLACE TEMP TABLE dredge_rows AS"
                            " SELECT row_id, begin_snapshot, end_snapshot%s FROM (%s)",
                            values.data, stored),
               err);
}

static status leave_out(const loader *d, size_t at, const char *condition, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, d->arena, d->duckdb,
                  arena_printf(d->arena,
                               "DELETE FROM dredge_stored WHERE c%zu IS NOT NULL AND %s"
                               " RETURNING row_id",
                               at, condition),
                  SQL_NO_ARGS, err));
    unreadable_rows *found = &d->page->unreadable;
    if (!found->count && rows_next(rows))
        *found = (unreadable_rows){.row_id = rows_int(rows, 0),
                                   .column = d->page->columns->children[at].name};
    found->count += rows_count(rows);
    return OK;
}

/* TRY does not catch the errors of a variant's decoder, so the rows are halved until each bad one
 * stands alone. */
static status leave_out_bad_variants(loader *d, size_t at, int64_t first, int64_t last,
                                     error *err) {
    const char *range =
        arena_printf(d->arena, "rowid BETWEEN %" PRId64 " AND %" PRId64, first, last);
    int64_t decodable;
    const status probed = sql_query_int(
        &decodable, d->duckdb,
        arena_printf(d->arena, "SELECT count(variant_typeof(%s)) FROM dredge_stored WHERE %s",
                     decoded(d, at), range),
        SQL_NO_ARGS, err);
    if (probed != FAILED)
        return probed;
    if (first >= last || ++d->failed_probes > MOST_FAILED_PROBES)
        return leave_out(d, at, range, err);
    const int64_t middle = first + (last - first) / 2;
    TRY(leave_out_bad_variants(d, at, first, middle, err));
    return leave_out_bad_variants(d, at, middle + 1, last, err);
}

static status leave_out_unreadable(loader *d, error *err) {
    int64_t last;
    TRY(sql_query_int(&last, d->duckdb, "SELECT max(rowid) FROM dredge_stored", SQL_NO_ARGS, err));
    for (size_t i = 0; i < d->page->columns->child_count; i++) {
        if (holds_variant_bytes(d, i))
            TRY(leave_out_bad_variants(d, i, 0, last, err));
        else if (holds_variant_text(d, i))
            TRY(leave_out(d, i, "true", err));
        else
            TRY(leave_out(d, i, arena_printf(d->arena, "TRY(%s) IS NULL", decoded(d, i)), err));
    }
    return OK;
}

/* Rows are judged one by one only once the page as a whole has failed. */
static status decode_page(loader *d, const char *query, error *err) {
    bool in_doubt = false;
    for (size_t i = 0; i < d->page->columns->child_count; i++)
        in_doubt |= holds_variant_text(d, i);
    const status result =
        in_doubt ? FAILED : decode_rows(d, d->as_bytes ? "FROM dredge_stored" : query, err);
    if (result != FAILED)
        return result;
    if (!d->as_bytes)
        TRY(run(d,
                arena_printf(d->arena, "CREATE OR REPLACE TEMP TABLE dredge_stored AS %s", query),
                err));
    TRY(leave_out_unreadable(d, err));
    return decode_rows(d, "FROM dredge_stored", err);
}

/* Gives the query for the page's rows as they are stored, and moves the page on. */
static status turn_page(const char **query, arena *a, lake *l, inlined_page *page, error *err) {
    const char *name = sql_quote_name(a, page->table->name), *own = lake_inlined_prefix(l);
    int64_t last;
    TRY(sql_query_int(&last, l->origin,
                      arena_printf(a,
                                   "SELECT %srow_id FROM %s WHERE %srow_id >= ? ORDER BY 1"
                                   " LIMIT 1 OFFSET %d",
                                   own, name, own, ROWS_PER_PAGE),
                      SQL_ARGS(sql_int(page->first_row_id)), err));
    buffer values = {.arena = a};
    for (size_t i = 0; i < page->columns->child_count; i++) {
        const column *c = &page->columns->children[i];
        buffer_printf(
            &values, ", %s AS c%zu",
            lake_inlined_value_sql(a, sql_dialect_of(l->origin), c->name, column_is(c, "interval")),
            i);
    }
    *query = arena_printf(a,
                          "SELECT i.%srow_id AS row_id, i.%sbegin_snapshot AS begin_snapshot,"
                          " i.%send_snapshot AS end_snapshot%s FROM %s i"
                          " WHERE i.%srow_id BETWEEN %" PRId64 " AND %" PRId64
                          " AND i.%sbegin_snapshot BETWEEN %" PRId64 " AND %" PRId64,
                          own, own, own, values.data, name, own, page->first_row_id,
                          last == NONE ? INT64_MAX : last, own, page->oldest_snapshot,
                          page->newest_snapshot);
    page->first_row_id = last == NONE ? NONE : last + 1;
    return OK;
}

const char *unreadable_rows_text(arena *a, const inlined_page *page) {
    const unreadable_rows *rows = &page->unreadable;
    return arena_printf(a,
                        "%" PRId64 " inlined row%s of %s cannot be decoded, such as column %s of "
                        "row id %" PRId64,
                        rows->count, rows->count == 1 ? "" : "s", page->table->name, rows->column,
                        rows->row_id);
}

/* Without this, a flush could drop values. */
static status check_columns(const moved_table *stored, const inlined_page *page, error *err) {
    if (lake_inlined_columns_match(stored, page->columns))
        return OK;
    return fail(err, CORRUPT, "%s does not have the columns of its schema version",
                page->table->name);
}

status lake_load_inlined(sql **duckdb, lake *l, inlined_page *page, error *err) {
    SCRATCH(a);
    moved_table stored;
    TRY(transfer_describe(&stored, a, l->origin, page->table->name, err));
    TRY(check_columns(&stored, page, err));
    const char *query;
    TRY(turn_page(&query, a, l, page, err));
    const bool direct = dialect_of(l->origin)->duckdb_types;
    if (direct)
        *duckdb = sql_duckdb_local(&query, a, l->origin);
    loader d = {.arena = a,
                .duckdb = *duckdb,
                .page = page,
                .stored = stored.columns.items + INLINED_SYSTEM_COLUMNS,
                .as_bytes = !direct};
    if (!direct)
        TRY(fetch_as_bytes(&d, l->origin, query, err));
    TRY(decode_page(&d, query, err));
    TRY(run(&d, direct ? "DROP TABLE IF EXISTS temp.dredge_stored" : "DROP TABLE dredge_stored",
            err));
    if (page->unreadable.count && !page->skips_unreadable)
        return fail(err, CORRUPT, "%s; run `dredge check`", unreadable_rows_text(a, page));
    return OK;
}

/* DuckDB's driver has no text for dates and times of day, and that of a real depends on its width.
 */
static const char *all_values_sql(arena *a, const lake *l, const inlined_page *page) {
    buffer casts = {.arena = a};
    for (size_t i = 0; i < page->columns->child_count && dialect_of(l->origin)->duckdb_types; i++) {
        const column *c = &page->columns->children[i];
        const char *name = sql_quote_name(a, c->name);
        const char *type = column_is(c, "date") || column_is(c, "time") ? "VARCHAR"
                           : text_starts_with(c->type, "float")         ? column_sql_type(a, c)
                                                                        : NULL;
        if (type)
            buffer_printf(&casts, "%s%s::%s AS %s", casts.bytes ? ", " : " REPLACE (", name, type,
                          name);
    }
    return arena_printf(a, "SELECT *%s%s FROM %s", buffer_text(&casts), casts.bytes ? ")" : "",
                        sql_quote_name(a, page->table->name));
}

static sql_value copy_as_bytes(arena *a, const sql_rows *rows, int at) {
    if (!rows_text(rows, at))
        return sql_null();
    buffer copy = {.arena = a};
    buffer_append(&copy, rows_text(rows, at), rows_bytes(rows, at));
    return (sql_value){rows_value(rows, at).kind == SQL_BLOB ? SQL_BLOB : SQL_TEXT,
                       (int64_t)copy.bytes, buffer_text(&copy)};
}

status lake_read_few_inlined(inlined_rows *out, arena *a, lake *l, const inlined_page *page,
                             error *err) {
    enum {
        MOST_VALUES = 20000,
        MOST_BYTES = 8 << 20
    };
    const size_t count = page->columns->child_count;
    if (page->table->rows * (int64_t)count > MOST_VALUES)
        return fail(err, UNSUPPORTED, "%s has too many rows to hold", page->table->name);
    SCRATCH(work);
    sql_rows *rows;
    const status result =
        sql_query(&rows, work, l->origin, all_values_sql(work, l, page), SQL_NO_ARGS, err);
    if (result == FAILED) /* the paged reader finds the cause, and the rows that it spares */
        return fail(err, UNSUPPORTED, "%s does not read as a whole", page->table->name);
    TRY(result);
    if (rows_count(rows) * (int64_t)count > MOST_VALUES)
        return fail(err, UNSUPPORTED, "%s has grown too large to hold", page->table->name);
    moved_table stored = {.columns.count = (size_t)rows_columns(rows)};
    stored.columns.items = NEW_ARRAY(work, moved_column, stored.columns.count);
    for (int i = 0; i < rows_columns(rows); i++)
        stored.columns.items[i].stored_name = rows_column_name(rows, i);
    TRY(check_columns(&stored, page, err));
    *out = (inlined_rows){0};
    for (size_t bytes = 0; rows_next(rows);) {
        const row_version version = {rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)};
        if (version.row_id < 0 || version.begin < 0 || version.begin > page->newest_snapshot)
            continue;
        sql_value *values = NEW_ARRAY(a, sql_value, count);
        for (size_t i = 0; i < count; i++) {
            const int at = INLINED_SYSTEM_COLUMNS + (int)i;
            if ((bytes += rows_bytes(rows, at)) > MOST_BYTES)
                return fail(err, UNSUPPORTED, "%s has too many bytes to hold", page->table->name);
            values[i] = copy_as_bytes(a, rows, at);
        }
        LIST_ADD(a, out, (inlined_row){version, values});
    }
    LIST_SORT(out, compare_row_versions);
    return OK;
}
