/* The table of runs. */
#include "lake/state/run_log.h"

#include "lake/state/own_tables.h"

#define COLUMNS                                                                                    \
    "run_number, started_at_us, duration_us, outcome, live_bytes_before, live_bytes_after,"        \
    " history_bytes_before, history_bytes_after, written_bytes, deleted_bytes"

static const own_table RUNS = {
    "dredge_runs",
    "run_number BIGINT, started_at_us BIGINT, duration_us BIGINT, outcome VARCHAR,"
    " live_bytes_before BIGINT, live_bytes_after BIGINT, history_bytes_before BIGINT,"
    " history_bytes_after BIGINT, written_bytes BIGINT, deleted_bytes BIGINT"};

/* Not through lake_write, which refuses once a stop was asked for: an interrupted run counts too.
 */
status lake_log_run(lake *l, const logged_run *run, error *err) {
    TRY(lake_create_own_table(l, &RUNS, err));
    int64_t number;
    TRY(sql_query_int(&number, l->db, "SELECT coalesce(max(run_number), 0) + 1 FROM dredge_runs",
                      SQL_NO_ARGS, err));
    TRY(sql_exec(l->db,
                 "INSERT INTO dredge_runs (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 SQL_ARGS(sql_int(number), sql_int(run->started_us), sql_int(run->duration_us),
                          sql_text(run->outcome), sql_int(run->live_bytes_before),
                          sql_int(run->live_bytes_after), sql_int(run->history_bytes_before),
                          sql_int(run->history_bytes_after), sql_int(run->written_bytes),
                          sql_int(run->deleted_bytes)),
                 err));
    if (number <= MOST_LOGGED_RUNS)
        return OK;
    return sql_exec(l->db, "DELETE FROM dredge_runs WHERE run_number <= ?",
                    SQL_ARGS(sql_int(number - MOST_LOGGED_RUNS)), err);
}

status lake_read_run_log(run_log *out, arena *a, lake *l, error *err) {
    *out = (run_log){0};
    bool exists;
    TRY(lake_find_own_table(&exists, l, &RUNS, err));
    if (!exists)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, "SELECT " COLUMNS " FROM dredge_runs ORDER BY run_number",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out,
                 (logged_run){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2),
                              arena_strdup(a, rows_text(rows, 3)), rows_int(rows, 4),
                              rows_int(rows, 5), rows_int(rows, 6), rows_int(rows, 7),
                              rows_int(rows, 8), rows_int(rows, 9)});
    return OK;
}
