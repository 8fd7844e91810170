/* Finds and removes inlined rows. */
#include "lake/inlined.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/id_filter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TABLES_PER_PROBE = 200,
    VERSIONS_PER_DELETE = 5000
};
static const char deletes_prefix[] = "ducklake_inlined_delete_";

const char *lake_inlined_prefix(const lake *l) {
    return l->format == FORMAT_1_0 ? "" : "_ducklake_";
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
    const bool known = sql_dialect_of(l->db) == SQL_DUCKDB && l->catalog_file;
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
status lake_inlined_snapshot(int64_t *snapshot, lake *l, const inlined_table *inlined, error *err) {
    const sql_value table = sql_int(inlined->table_id);
    return sql_query_int(snapshot, l->db,
                         "SELECT coalesce((SELECT max(begin_snapshot) FROM ducklake_schema_versions"
                         " WHERE table_id = ? AND schema_version <= ?),"
                         " (SELECT min(begin_snapshot) FROM ducklake_table WHERE table_id = ?))",
                         SQL_ARGS(table, sql_int(inlined->schema_version), table), err);
}

deletion_list version_deletions(arena *a, const version_list *versions) {
    deletion_list deletions = {0};
    for (size_t i = 0; i < versions->count; i++)
        if (versions->items[i].end != NONE)
            LIST_ADD(a, &deletions, (deletion){(int64_t)i, versions->items[i].end});
    return deletions;
}

static const char *row_id_filter(arena *a, const lake *l, const row_version *versions,
                                 size_t count) {
    int64_list ids = {0};
    for (size_t i = 0; i < count; i++)
        LIST_ADD(a, &ids, versions[i].row_id);
    return id_filter(a, arena_printf(a, "%srow_id", lake_inlined_prefix(l)), &ids);
}

/* Reads every version of the row ids, which may be more than `versions`. */
static status query_versions(sql_rows **rows, arena *a, lake *l, const char *inlined_name,
                             const version_list *versions, error *err) {
    const char *own = lake_inlined_prefix(l);
    return sql_query(rows, a, l->db,
                     arena_printf(a,
                                  "SELECT %srow_id, %sbegin_snapshot, %send_snapshot FROM %s"
                                  " WHERE %s ORDER BY 1, 2, 3 NULLS LAST",
                                  own, own, own, sql_quote_name(a, inlined_name),
                                  row_id_filter(a, l, versions->items, versions->count)),
                     SQL_NO_ARGS, err);
}

status lake_reread_versions(version_list *now, arena *a, lake *l, const char *inlined_name,
                            const version_list *versions, error *err) {
    sql_rows *rows;
    TRY(query_versions(&rows, a, l, inlined_name, versions, err));
    *now = (version_list){0};
    while (now->count < versions->count && rows_next(rows)) {
        const row_version found = {rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)};
        const row_version *wanted = &versions->items[now->count];
        if (found.row_id == wanted->row_id && found.begin == wanted->begin)
            LIST_ADD(a, now, found);
    }
    if (now->count < versions->count)
        return fail(err, NOT_FOUND, "rows of %s were flushed or expired meanwhile", inlined_name);
    return OK;
}

status lake_delete_versions(lake *l, arena *a, const char *inlined_name,
                            const version_list *versions, error *err) {
    sql_rows *all;
    TRY(query_versions(&all, a, l, inlined_name, versions, err));
    const bool whole_rows = rows_count(all) == (int64_t)versions->count;
    const size_t step = whole_rows ? versions->count : VERSIONS_PER_DELETE;
    const char *own = lake_inlined_prefix(l);
    int64_t deleted = 0;
    for (size_t first = 0; first < versions->count; first += step) {
        const row_version *some = versions->items + first;
        const size_t count = MIN(step, versions->count - first);
        buffer statement = {.arena = a};
        buffer_printf(&statement, "DELETE FROM %s WHERE %s", sql_quote_name(a, inlined_name),
                      row_id_filter(a, l, some, count));
        if (!whole_rows) {
            buffer_printf(&statement, " AND (%srow_id, %sbegin_snapshot) IN (VALUES ", own, own);
            for (size_t i = 0; i < count; i++)
                buffer_printf(&statement, "(%" PRId64 ",%" PRId64 ")%s", some[i].row_id,
                              some[i].begin, i + 1 < count ? "," : ")");
        }
        TRY(sql_exec(l->db, statement.data, SQL_NO_ARGS, err));
        deleted += sql_changed_rows(l->db);
    }
    if (deleted != (int64_t)versions->count)
        return fail(err, CORRUPT, "%s holds a version of a row twice", inlined_name);
    return OK;
}
