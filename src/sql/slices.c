/* Deletes from a table in slices of row positions. They run from the end to the start, because a
 * DuckDB checkpoint between two slices moves rows to lower positions. */
#include "base/buffer.h"
#include "base/stop.h"
#include "sql/driver.h"

#include <inttypes.h>

static void add_bound(buffer *b, const sql_driver *driver, const char *relation, int64_t position) {
    buffer_printf(b, "%s %s %s%" PRId64 "%s AND ", driver->position_column, relation,
                  driver->position_prefix, position, driver->position_suffix);
}

static const char *slice_clause(arena *a, const sql *db, const char *table, const char *condition,
                                int64_t start, int64_t end) {
    buffer clause = {.arena = a};
    buffer_printf(&clause, "FROM %s WHERE ", sql_quote_name(a, table));
    if (start > 0)
        add_bound(&clause, db->driver, ">=", start);
    if (end < INT64_MAX)
        add_bound(&clause, db->driver, "<", end);
    buffer_printf(&clause, "(%s)", condition);
    return buffer_text(&clause);
}

static status try_delete(int64_t *deleted, sql *db, const char *statement, error *err) {
    TRY(sql_begin(db, SQL_WRITE, err));
    const status result = sql_exec(db, statement, SQL_NO_ARGS, err);
    if (result != OK) {
        sql_rollback(db);
        return result;
    }
    const int64_t rows = sql_changed_rows(db);
    TRY(sql_commit(db, err));
    *deleted += rows;
    return OK;
}

static status delete_slice(int64_t *deleted, arena *a, sql *db, const char *clause, error *err) {
    int64_t match = NONE;
    TRY(sql_query_int(&match, db, arena_printf(a, "SELECT 1 %s LIMIT 1", clause), SQL_NO_ARGS,
                      err));
    if (match == NONE)
        return OK;
    const char *statement = arena_printf(a, "DELETE %s", clause);
    for (lock_wait wait = {0};;) {
        const status result = try_delete(deleted, db, statement, err);
        if (result != CONFLICT)
            return result;
        TRY(lock_wait_pause(&wait, err));
    }
}

status sql_delete_in_slices(int64_t *deleted, sql *db, const char *table, const char *condition,
                            error *err) {
    *deleted = 0;
    for (int64_t end = INT64_MAX, start = 0; end > 0; end = start) {
        TRY(stop_check(err));
        TRY(db->driver->slice_start(&start, db, table, end, err));
        SCRATCH(a);
        const char *clause = slice_clause(a, db, table, condition, start, end);
        TRY(delete_slice(deleted, a, db, clause, err));
    }
    return OK;
}
