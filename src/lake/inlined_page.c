/* Reads inlined rows in their columns' own types. Catalogs other than DuckDB hold most values as
 * text or as bytes, and nothing there guarantees that they decode. */
#include "lake/inlined.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/transfer_table.h"
#include "sql/duckdb_extras.h"

#include <inttypes.h>
#include <strings.h>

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

/* With the table's name before it, SQLite cannot take an unknown column for text. PostgreSQL puts a
 * plus after a negative part of an interval, which DuckDB does not parse. */
const char *lake_inlined_value_sql(arena *a, sql_dialect dialect, const char *name, bool interval) {
    const char *value = arena_printf(a, "i.%s", sql_quote_name(a, name));
    return interval && dialect == SQL_POSTGRES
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
                          " AND i.%sbegin_snapshot <= %" PRId64,
                          own, own, own, values.data, name, own, page->first_row_id,
                          last == NONE ? INT64_MAX : last, own, page->newest_snapshot);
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

status lake_load_inlined(sql **duckdb, lake *l, inlined_page *page, error *err) {
    SCRATCH(a);
    moved_table stored;
    TRY(transfer_describe(&stored, a, l->origin, page->table->name, err));
    if (!lake_inlined_columns_match(&stored, page->columns)) /* a flush would drop values */
        return fail(err, CORRUPT, "%s does not have the columns of its schema version",
                    page->table->name);
    const char *query;
    TRY(turn_page(&query, a, l, page, err));
    const bool direct = sql_dialect_of(l->origin) == SQL_DUCKDB;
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
