/* Looks for broken invariants. Most are one query each, whose rows are the violations. Joins are
 * on a primary key or on a grouped subquery, which SQLite indexes by itself. */
#include "lake/catalog/invariants.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/format.h"
#include "lake/history/tokens.h"
#include "lake/inlined/unlist.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* Where the first token starts that DuckLake could not read; NULL if there is none. */
static const char *first_bad_token(const char *changes) {
    for (change_token token; token_next(&token, &changes);)
        continue;
    return *changes ? changes : NULL;
}

enum {
    MOST_ATTEMPTS = 600
};

#define OLDEST "(SELECT min(snapshot_id) FROM ducklake_snapshot)"
#define NO_FILE "NULL, NULL"
#define FILE_F "f.table_id, f.path, f.path_is_relative"

/* The rows that are still visible when the next one with the same `key` begins. */
#define OVERLAPS(table, key, columns)                                                              \
    "(SELECT * FROM (SELECT " columns ", end_snapshot, lead(begin_snapshot) OVER"                  \
    " (PARTITION BY " key " ORDER BY begin_snapshot) AS next_begin FROM " table                    \
    " WHERE end_snapshot IS NULL OR (end_snapshot > begin_snapshot AND end_snapshot > " OLDEST     \
    ")) spans WHERE next_begin < coalesce(end_snapshot, next_begin + 1))"

/* Each query gives a table id, a path, whether that is relative, and a message. */
static const struct {
    const char *code, *query;
} rules[] = {
    {"no-snapshot", "SELECT NULL, " NO_FILE ", 'the catalog has no snapshot'"
                    " WHERE NOT EXISTS (SELECT 1 FROM ducklake_snapshot)"},
    {"overlapping-versions",
     "SELECT table_id, " NO_FILE ", 'the table has two versions at snapshot ' || next_begin"
     " FROM " OVERLAPS("ducklake_table", "table_id", "table_id") " t"},
    {"overlapping-versions",
     "SELECT NULL, " NO_FILE ", 'view ' || view_name || ' has two versions at snapshot '"
     " || next_begin FROM " OVERLAPS("ducklake_view", "view_id", "view_name") " v"},
    {"overlapping-versions",
     "SELECT table_id, " NO_FILE ", 'column ' || column_name || ' has two versions at snapshot '"
     " || next_begin FROM " OVERLAPS("ducklake_column", "table_id, column_id",
                                     "table_id, column_name") " c"},
    {"overlapping-versions",
     "SELECT max(table_id), " NO_FILE ", count(DISTINCT table_id) || ' tables have this name'"
     " FROM ducklake_table WHERE end_snapshot IS NULL GROUP BY schema_id, table_name"
     " HAVING count(DISTINCT table_id) > 1"},
    {"table-without-schema",
     "SELECT DISTINCT t.table_id, " NO_FILE ", 'schema ' || t.schema_id || ' is missing or dropped'"
     " FROM ducklake_table t LEFT JOIN ducklake_schema s ON s.schema_id = t.schema_id"
     " WHERE (t.end_snapshot IS NULL AND s.end_snapshot IS NOT NULL)"
     " OR (s.schema_id IS NULL AND (t.end_snapshot IS NULL OR t.end_snapshot > " OLDEST "))"},
    {"table-without-columns",
     "SELECT t.table_id, " NO_FILE ", 'the table has no column' FROM ducklake_table t"
     " LEFT JOIN (SELECT table_id FROM ducklake_column WHERE end_snapshot IS NULL"
     "  GROUP BY table_id) c ON c.table_id = t.table_id"
     " WHERE t.end_snapshot IS NULL AND c.table_id IS NULL"},
    {"table-without-totals",
     "SELECT table_id, " NO_FILE ", 'the table has files, but no row in ducklake_table_stats'"
     " FROM (SELECT table_id FROM ducklake_data_file WHERE end_snapshot IS NULL"
     "  INTERSECT SELECT table_id FROM ducklake_table WHERE end_snapshot IS NULL"
     "  EXCEPT SELECT table_id FROM ducklake_table_stats) t"},
    {"file-without-table",
     "SELECT " FILE_F ", 'the file belongs to table ' || f.table_id || ', which is missing'"
     " FROM ducklake_data_file f LEFT JOIN (SELECT table_id FROM ducklake_table"
     "  GROUP BY table_id) t ON t.table_id = f.table_id WHERE t.table_id IS NULL"},
    /* In a migrated lake, a schema version without a table holds for every table. */
    {"file-without-schema-version",
     "SELECT " FILE_F ", 'the table has no schema version at snapshot ' || f.begin_snapshot"
     " FROM ducklake_data_file f LEFT JOIN (SELECT table_id, min(begin_snapshot) AS since"
     "  FROM ducklake_schema_versions GROUP BY table_id) v ON v.table_id = f.table_id"
     " WHERE (v.since IS NULL OR v.since > f.begin_snapshot) AND NOT EXISTS"
     " (SELECT 1 FROM ducklake_schema_versions WHERE table_id IS NULL)"},
    {"bad-partition-values",
     "SELECT " FILE_F ", 'its ' || coalesce(v.n, 0) || ' partition values do not fit the '"
     " || coalesce(s.n, 0) || ' keys of spec ' || f.partition_id FROM ducklake_data_file f"
     " LEFT JOIN (SELECT data_file_id, count(*) AS n, sum(partition_key_index) AS total"
     "  FROM ducklake_file_partition_value GROUP BY data_file_id) v"
     " ON v.data_file_id = f.data_file_id"
     " LEFT JOIN (SELECT table_id, partition_id, count(*) AS n, sum(partition_key_index) AS total"
     "  FROM ducklake_partition_column GROUP BY table_id, partition_id) s"
     " ON s.table_id = f.table_id AND s.partition_id = f.partition_id"
     " WHERE f.partition_id IS NOT NULL"
     " AND (coalesce(v.n, 0) <> coalesce(s.n, 0) OR v.total <> s.total)"},
    {"two-delete-files",
     "SELECT " FILE_F ", 'the file has two delete files at snapshot ' || d.next_begin"
     " FROM " OVERLAPS("ducklake_delete_file", "data_file_id",
                       "data_file_id") " d"
                                       " JOIN ducklake_data_file f USING (data_file_id)"},
    {"delete-without-file",
     "SELECT " FILE_F ", 'it deletes from file ' || f.data_file_id || ', which its table lacks'"
     " FROM ducklake_delete_file f LEFT JOIN ducklake_data_file d"
     " ON d.data_file_id = f.data_file_id WHERE d.data_file_id IS NULL"
     " OR d.table_id <> f.table_id"},
    {"delete-out-of-range",
     "SELECT " FILE_F ", 'it deletes ' || f.delete_count || ' of ' || d.record_count || ' rows'"
     " FROM ducklake_delete_file f JOIN ducklake_data_file d ON d.data_file_id = f.data_file_id"
     " WHERE f.delete_count > d.record_count"},
};

typedef struct search {
    lake *lake;
    arena *arena;
    violation_visitor visit;
    void *context;
    inlined_list inlined;
} search;

static void report(search *s, const char *code, int64_t table_id, const char *message) {
    s->visit(s->context, &(violation){code, lake_find_table(s->lake, table_id), NULL, message});
}

static status run_rule(search *s, const char *code, const char *query, error *err) {
    TRY(stop_check(err));
    arena a = {0}, row = {0};
    sql_rows *rows;
    const status result = sql_query(&rows, &a, s->lake->db, query, SQL_NO_ARGS, err);
    while (result == OK && rows_next(rows)) {
        const lake_table *table = lake_find_table(s->lake, rows_int(rows, 0));
        const char *stored = rows_text(rows, 1), *message = rows_text(rows, 3);
        const char *path = lake_file_path(&row, table, stored, rows_bool(rows, 2));
        s->visit(s->context, &(violation){code, table, path ? path : stored,
                                          message ? message : "a row holds NULL for a number"});
        arena_free(&row);
    }
    arena_free(&a);
    return result;
}

static status find_missing_keys(search *s, error *err) {
    static const char *const keyed[] = {"ducklake_snapshot", "ducklake_snapshot_changes",
                                        "ducklake_schema", "ducklake_data_file",
                                        "ducklake_delete_file"};
    lake *l = s->lake;
    if (l->delegated || l->on_motherduck) /* an attached catalog does not show its keys */
        return OK;
    for (size_t i = 0; i < COUNT_OF(keyed); i++) {
        int64_t keys;
        TRY(sql_query_int(&keys, l->db, dialect_of(l->db)->keys_query, SQL_ARGS(sql_text(keyed[i])),
                          err));
        if (keys == 0)
            report(s, "missing-primary-key", NONE,
                   arena_printf(s->arena, "%s has no primary key", keyed[i]));
    }
    return OK;
}

static status find_bad_tokens(search *s, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, s->arena, s->lake->db,
                  "SELECT snapshot_id, changes_made FROM ducklake_snapshot_changes"
                  " WHERE changes_made IS NOT NULL",
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        const char *bad = first_bad_token(rows_text(rows, 1));
        if (bad)
            report(s, "bad-token", NONE,
                   arena_printf(s->arena, "the changes of snapshot %" PRId64 " go wrong at: %.60s",
                                rows_int(rows, 0), bad));
    }
    return OK;
}

static void compare_counter(search *s, int64_t table_id, const char *name, int64_t next,
                            int64_t in_use) {
    if (next == NONE)
        report(s, "low-counter", table_id, arena_printf(s->arena, "%s is NULL", name));
    else if (next <= in_use)
        report(s, "low-counter", table_id,
               arena_printf(s->arena, "%s is %" PRId64 ", but id %" PRId64 " is in use", name, next,
                            in_use));
}

static status find_bad_counters(search *s, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, s->arena, s->lake->db, low_counters_query, SQL_NO_ARGS, err));
    if (rows_next(rows)) {
        compare_counter(s, NONE, "next_file_id", rows_int(rows, 0), rows_int(rows, 1));
        compare_counter(s, NONE, "next_catalog_id", rows_int(rows, 2), rows_int(rows, 3));
    }
    counter_list low;
    TRY(lake_low_row_counters(&low, s->arena, s->lake, &s->inlined, err));
    for (size_t i = 0; i < low.count; i++)
        compare_counter(s, low.items[i].table_id, "next_row_id", low.items[i].next,
                        low.items[i].needed - 1);
    if (lake_formats[s->lake->format].optional_totals)
        return OK;
    return run_rule(s, "null-totals",
                    "SELECT table_id, " NO_FILE ", 'its record_count or file_size_bytes is NULL'"
                    " FROM ducklake_table_stats"
                    " WHERE record_count IS NULL OR file_size_bytes IS NULL",
                    err);
}

static status find_missing_inlined(search *s, error *err) {
    hash_set present = {.arena = s->arena};
    for (size_t i = 0; i < s->inlined.count; i++)
        hash_set_add(&present, hash_text(s->inlined.items[i].name));
    sql_rows *rows;
    TRY(sql_query(&rows, s->arena, s->lake->db,
                  "SELECT table_id, table_name FROM ducklake_inlined_data_tables"
                  " WHERE table_name IS NOT NULL",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        if (!hash_set_has(&present, hash_text(rows_text(rows, 1))))
            report(s, "missing-inlined-table", rows_int(rows, 0),
                   arena_printf(s->arena, "%s is registered but missing", rows_text(rows, 1)));
    return OK;
}

static status find_unlisted_rows(search *s, error *err) {
    inlined_list hidden;
    TRY(lake_list_unlisted_with_rows(&hidden, s->arena, s->lake, err));
    for (size_t i = 0; i < hidden.count; i++)
        report(s, "unlisted-inlined-rows", hidden.items[i].table_id,
               arena_printf(s->arena, "%s got rows after it was unlisted", hidden.items[i].name));
    return OK;
}

static status find_unknown_types(search *s, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, s->arena, s->lake->db,
                  "SELECT DISTINCT table_id, coalesce(column_name, ''), coalesce(column_type, '')"
                  " FROM ducklake_column WHERE end_snapshot IS NULL OR end_snapshot > " OLDEST,
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        if (!column_is_known(&(column){.type = rows_text(rows, 2)}))
            report(s, "unknown-type", rows_int(rows, 0),
                   arena_printf(s->arena,
                                "column %s has the type \"%s\", which dredge does not know",
                                rows_text(rows, 1), rows_text(rows, 2)));
    return OK;
}

static status search_inlined_deletes(search *s, const inlined_table *t, error *err) {
    TRY(run_rule(
        s, "delete-out-of-range",
        arena_printf(s->arena,
                     "SELECT " FILE_F ", 'inlined deletes name positions ' || d.low || ' to '"
                     " || d.high || ' of ' || f.record_count || ' rows' FROM (SELECT file_id,"
                     "  min(row_id) AS low, max(row_id) AS high FROM %s GROUP BY file_id) d"
                     " JOIN ducklake_data_file f ON f.data_file_id = d.file_id"
                     " WHERE d.low < 0 OR d.high >= f.record_count",
                     t->name),
        err));
    return run_rule(
        s, "repeated-delete",
        arena_printf(s->arena,
                     "SELECT " FILE_F ", 'inlined deletes repeat ' || d.n || ' of its positions'"
                     " FROM (SELECT file_id, count(*) AS n FROM (SELECT file_id FROM %s"
                     "  GROUP BY file_id, row_id HAVING count(*) > 1) r GROUP BY file_id) d"
                     " JOIN ducklake_data_file f ON f.data_file_id = d.file_id",
                     t->name),
        err);
}

static status search_inlined(search *s, const inlined_table *t, error *err) {
    if (t->schema_version == NONE)
        return t->rows > 0 ? search_inlined_deletes(s, t, err) : OK;
    if (t->ended_rows == 0)
        return OK;
    return run_rule(s, "dead-inlined-rows",
                    arena_printf(s->arena,
                                 "SELECT %" PRId64 ", " NO_FILE ", 'no snapshot sees ' || count(*)"
                                 " || ' of its inlined rows' FROM %s"
                                 " WHERE %send_snapshot <= " OLDEST " HAVING count(*) > 0",
                                 t->table_id, sql_quote_name(s->arena, t->name),
                                 lake_inlined_prefix(s->lake)),
                    err);
}

static status find_untidiness(search *s, error *err) {
    const selection_list places = lake_ownerless_rows(s->arena, s->lake, &s->inlined);
    for (size_t i = 0; i < places.count; i++) {
        const row_selection *p = &places.items[i];
        int64_t count;
        TRY(sql_query_int(
            &count, s->lake->db,
            arena_printf(s->arena, "SELECT count(*) FROM %s WHERE %s", p->table, p->condition),
            SQL_NO_ARGS, err));
        if (count > 0)
            report(s, "ownerless-rows", NONE,
                   arena_printf(s->arena, "rows of %s without their file or table: %" PRId64,
                                p->table, count));
    }
    index_list missing;
    TRY(lake_missing_indexes(&missing, s->arena, s->lake, err));
    for (size_t i = 0; i < missing.count; i++)
        report(s, "missing-index", NONE,
               arena_printf(s->arena, "ducklake_file_column_stats has no index on (%s)",
                            missing.items[i].columns));
    return OK;
}

static status search_all(search *s, error *err) {
    TRY(lake_list_inlined(&s->inlined, s->arena, s->lake, err));
    TRY(find_missing_keys(s, err));
    TRY(find_bad_tokens(s, err));
    TRY(find_bad_counters(s, err));
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        TRY(run_rule(s, rules[i].code, rules[i].query, err));
    TRY(find_unknown_types(s, err));
    TRY(find_missing_inlined(s, err));
    TRY(find_unlisted_rows(s, err));
    for (size_t i = 0; i < s->inlined.count; i++)
        TRY(search_inlined(s, &s->inlined.items[i], err));
    return find_untidiness(s, err);
}

/* In a file that is damaged, the answers to other queries would mean nothing. */
static status test_integrity(bool *intact, search *s, error *err) {
    *intact = true;
    const char *query = dialect_of(s->lake->db)->integrity_query;
    if (!query)
        return OK;
    sql_rows *rows;
    const status result = sql_query(&rows, s->arena, s->lake->db, query, SQL_NO_ARGS, err);
    if (result != OK && result != CORRUPT)
        return result;
    const char *verdict = result == OK && rows_next(rows) ? rows_text(rows, 0) : err->message;
    *intact = text_equal(verdict, "ok");
    if (!*intact)
        report(s, "corrupt-catalog", NONE, verdict);
    return OK;
}

/* The first read takes SQLite's lock, which a committing writer can deny. */
static status begin_reading(lake *l, error *err) {
    for (int tries = 0;; tries++) {
        TRY(stop_check(err));
        status result = sql_begin(l->db, SQL_READ, err);
        if (result == OK && (result = lake_load_tables(l, err)) != OK)
            sql_rollback(l->db);
        if (result != CONFLICT || tries == MOST_ATTEMPTS)
            return result;
        clock_back_off(tries, 100 * MILLISECOND_US);
    }
}

status lake_visit_violations(lake *l, violation_visitor visit, void *context, error *err) {
    SCRATCH(a);
    search s = {.lake = l, .arena = a, .visit = visit, .context = context};
    bool intact;
    status result = test_integrity(&intact, &s, err);
    if (result == OK && intact && (result = begin_reading(l, err)) == OK) {
        result = search_all(&s, err);
        sql_rollback(l->db);
    }
    return result;
}

/* Finds the faults that a repair can mend: low counters, ownerless rows and missing indexes. */

const char low_counters_query[] =
    "SELECT next_file_id, file_id, next_catalog_id, catalog_id FROM ducklake_snapshot,"
    " (SELECT max(id) AS file_id FROM (SELECT max(data_file_id) AS id FROM ducklake_data_file"
    "  UNION ALL SELECT max(delete_file_id) FROM ducklake_delete_file"
    "  UNION ALL SELECT max(mapping_id) FROM ducklake_column_mapping) ids) files,"
    " (SELECT max(id) AS catalog_id FROM (SELECT max(schema_id) AS id FROM ducklake_schema"
    "  UNION ALL SELECT max(table_id) FROM ducklake_table"
    "  UNION ALL SELECT max(view_id) FROM ducklake_view) ids) objects"
    " WHERE snapshot_id = (SELECT max(snapshot_id) FROM ducklake_snapshot)"
    " AND (coalesce(next_file_id, -1) <= coalesce(file_id, -1)"
    "  OR coalesce(next_catalog_id, -1) <= coalesce(catalog_id, -1))";

static row_selection without_file(arena *a, const lake *l, const char *table, const char *field) {
    return (row_selection){
        table, dialect_unmatched(a, l->db, table, field, "ducklake_data_file", "data_file_id")};
}

/* While a table has data, the rows that describe it are the way to bring it back. */
static row_selection without_table(arena *a, const lake *l, const char *table) {
    return (row_selection){
        table,
        arena_printf(
            a, "table_id IS NOT NULL AND %s AND %s AND %s",
            dialect_unmatched(a, l->db, table, "table_id", "ducklake_table", "table_id"),
            dialect_unmatched(a, l->db, table, "table_id", "ducklake_inlined_data_tables",
                              "table_id"),
            dialect_unmatched(a, l->db, table, "table_id", "ducklake_data_file", "table_id"))};
}

selection_list lake_ownerless_rows(arena *a, const lake *l, const inlined_list *inlined) {
    static const char *const of_files[] = {"ducklake_file_column_stats",
                                           "ducklake_file_variant_stats",
                                           "ducklake_file_partition_value"};
    static const char *const of_tables[] = {
        "ducklake_column",           "ducklake_column_tag",      "ducklake_partition_info",
        "ducklake_partition_column", "ducklake_sort_info",       "ducklake_sort_expression",
        "ducklake_table_stats",      "ducklake_schema_versions", "ducklake_table_column_stats"};
    selection_list all = {0};
    for (size_t i = 0; i < COUNT_OF(of_files); i++)
        LIST_ADD(a, &all, without_file(a, l, of_files[i], "data_file_id"));
    for (size_t i = 0; i < COUNT_OF(of_tables); i++)
        LIST_ADD(a, &all, without_table(a, l, of_tables[i]));
    for (size_t i = 0; i < inlined->count; i++)
        if (inlined->items[i].schema_version == NONE && inlined->items[i].rows > 0)
            LIST_ADD(a, &all, without_file(a, l, inlined->items[i].name, "file_id"));
    return all;
}

static status count_inlined_ids(counter_list *by_table, arena *a, lake *l, const inlined_table *t,
                                error *err) {
    const size_t at = LIST_LOWER_BOUND(by_table, &t->table_id, compare_int64);
    if (t->schema_version == NONE || t->rows == 0 || at >= by_table->count ||
        by_table->items[at].table_id != t->table_id)
        return OK;
    int64_t needed;
    TRY(sql_query_int(&needed, l->db,
                      arena_printf(a, "SELECT max(%srow_id) + 1 FROM %s", lake_inlined_prefix(l),
                                   sql_quote_name(a, t->name)),
                      SQL_NO_ARGS, err));
    by_table->items[at].needed = MAX(by_table->items[at].needed, needed);
    return OK;
}

status lake_low_row_counters(counter_list *out, arena *a, lake *l, const inlined_list *inlined,
                             error *err) {
    sql_rows *rows;
    /* A file that spans snapshots can hold several versions of a row, so its count says nothing
     * about its ids. */
    TRY(sql_query(&rows, a, l->db,
                  "SELECT s.table_id, s.next_row_id, coalesce(f.needed, 0)"
                  " FROM ducklake_table_stats s LEFT JOIN (SELECT table_id, max(row_id_start +"
                  "  CASE WHEN partial_max IS NULL THEN record_count ELSE 1 END) AS needed"
                  "  FROM ducklake_data_file WHERE record_count > 0 GROUP BY table_id) f"
                  " ON f.table_id = s.table_id WHERE s.table_id IS NOT NULL ORDER BY 1",
                  SQL_NO_ARGS, err));
    counter_list all = {0};
    while (rows_next(rows))
        LIST_ADD(a, &all, (row_counter){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    for (size_t i = 0; i < inlined->count; i++)
        TRY(count_inlined_ids(&all, a, l, &inlined->items[i], err));
    *out = (counter_list){0};
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].next < all.items[i].needed)
            LIST_ADD(a, out, all.items[i]);
    return OK;
}
