/* Reads, compares and removes versions of inlined rows. */
#include "lake/inlined/versions.h"

#include "base/buffer.h"
#include "lake/catalog/id_filter.h"
#include "lake/inlined/inlined.h"

#include <inttypes.h>

enum {
    VERSIONS_PER_DELETE = 5000
};

static int compare_beginnings(const void *left, const void *right) {
    const row_version *x = left, *y = right;
    return x->row_id != y->row_id ? COMPARE(x->row_id, y->row_id) : COMPARE(x->begin, y->begin);
}

int compare_row_versions(const void *left, const void *right) {
    const row_version *x = left, *y = right;
    const int order = compare_beginnings(x, y);
    return order ? order : COMPARE((uint64_t)x->end, (uint64_t)y->end);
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
    return id_filter_for(a, l->db, arena_printf(a, "%srow_id", lake_inlined_prefix(l)), &ids);
}

status lake_read_versions(version_list *stored, arena *a, lake *l, const char *inlined_name,
                          const version_list *versions, error *err) {
    SCRATCH(work);
    const char *own = lake_inlined_prefix(l);
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db,
                  arena_printf(work,
                               "SELECT %srow_id, %sbegin_snapshot, %send_snapshot FROM %s WHERE %s",
                               own, own, own, sql_quote_name(work, inlined_name),
                               row_id_filter(work, l, versions->items, versions->count)),
                  SQL_NO_ARGS, err));
    *stored = (version_list){0};
    while (rows_next(rows))
        LIST_ADD(a, stored, (row_version){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    LIST_SORT(stored, compare_row_versions);
    return OK;
}

bool versions_are_stored(const version_list *versions, const version_list *stored) {
    for (size_t i = 0, next = 0; i < versions->count; i++, next++) {
        const row_version *wanted = &versions->items[i];
        next = MAX(next, LIST_LOWER_BOUND(stored, wanted, compare_row_versions));
        if (next >= stored->count || compare_row_versions(&stored->items[next], wanted) != 0)
            return false;
    }
    return true;
}

bool versions_find(version_list *now, arena *a, const version_list *versions,
                   const version_list *stored) {
    *now = (version_list){0};
    for (size_t i = 0, next = 0; i < versions->count; i++, next++) {
        const row_version *wanted = &versions->items[i];
        next = MAX(next, LIST_LOWER_BOUND(stored, wanted, compare_beginnings));
        if (next >= stored->count || compare_beginnings(&stored->items[next], wanted) != 0)
            return false;
        LIST_ADD(a, now, stored->items[next]);
    }
    return true;
}

status lake_end_versions(lake *l, arena *a, const char *inlined_name, const version_list *versions,
                         int64_t snapshot, error *err) {
    const char *own = lake_inlined_prefix(l);
    TRY(sql_exec(
        l->db,
        arena_printf(a, "UPDATE %s SET %send_snapshot = ? WHERE %send_snapshot IS NULL AND %s",
                     sql_quote_name(a, inlined_name), own, own,
                     row_id_filter(a, l, versions->items, versions->count)),
        SQL_ARGS(sql_int(snapshot)), err));
    if (sql_changed_rows(l->db) != (int64_t)versions->count)
        return fail(err, CORRUPT, "%s holds two live versions of a row", inlined_name);
    return OK;
}

status lake_delete_versions(lake *l, arena *a, const char *inlined_name,
                            const version_list *versions, bool whole_rows, error *err) {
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
