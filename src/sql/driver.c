/* What the drivers share: running a statement, waiting for locks, and wording errors. */
#include "sql/driver.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

status lock_wait_pause(lock_wait *wait, error *err) {
    if (wait->attempts == 0)
        wait->started_us = clock_steady_us();
    if (clock_steady_us() - wait->started_us >= (wait->limit_us ? wait->limit_us : MINUTE_US))
        return error_code(err);
    TRY(stop_check(err));
    clock_back_off(wait->attempts++, 50 * MILLISECOND_US);
    return OK;
}

static bool leaves_tables_alone(const char *statement) {
    static const char *const verbs[] = {"SELECT ", "INSERT ", "UPDATE ",
                                        "DELETE ", "BEGIN",   "COMMIT"};
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (text_starts_with(statement, verbs[i]))
            return true;
    return false;
}

status driver_run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err) {
    if (!db->connection)
        return fail(err, FAILED, "the connection to the catalog is lost; run dredge again");
    for (lock_wait wait = {0};;) {
        db->met_lock = false;
        const status result = db->driver->run(db, statement, args, rows, err);
        if (result != OK || !leaves_tables_alone(statement))
            db->tables = (text_list){0};
        if (result == OK)
            return rows ? rows_rewind(rows, err) : OK;
        if (!db->met_lock || db->in_transaction)
            return result;
        TRY(lock_wait_pause(&wait, err));
        if (rows)
            rows_reset(rows);
    }
}

status driver_exec(sql *db, const char *statement, error *err) {
    return driver_run(db, statement, SQL_NO_ARGS, NULL, err);
}

status driver_query(sql_rows **out, arena *a, sql *db, const char *query, sql_args args,
                    error *err) {
    *out = rows_open(a);
    const status result = driver_run(db, query, args, *out, err);
    if (result != OK)
        rows_reset(*out);
    return result;
}

status driver_query_int(int64_t *out, sql *db, const char *query, sql_args args, error *err) {
    SCRATCH(a);
    sql_rows *rows = NULL;
    const status result = driver_query(&rows, a, db, query, args, err);
    *out = result == OK && rows_next(rows) ? rows_int(rows, 0) : NONE;
    return result;
}

void driver_rollback(sql *db) {
    /* It fails only when the transaction or the connection has ended already. */
    error ignored;
    (void)driver_exec(db, "ROLLBACK", &ignored);
}

void driver_set_error(error *err, status code, const char *database, const char *message) {
    static const char *const excerpts[] = {"\nLINE ", " at or near \"'", "near \"'", ": \"'"};
    char text[sizeof err->message];
    (void)snprintf(text, sizeof text, "%s", message ? message : "unknown error");
    for (size_t i = 0; i < COUNT_OF(excerpts); i++) {
        char *excerpt = strstr(text, excerpts[i]);
        if (excerpt)
            *excerpt = '\0';
    }
    size_t bytes = 0;
    for (const char *c = text; *c; c++) {
        if (!strchr("\n\t ", *c))
            text[bytes++] = *c;
        else if (bytes > 0 && text[bytes - 1] != ' ')
            text[bytes++] = ' ';
    }
    text[bytes > 0 && text[bytes - 1] == ' ' ? bytes - 1 : bytes] = '\0';
    error_set(err, code, "%s: %s", database, *text ? text : "syntax error");
}

size_t real_to_text(char text[REAL_TEXT_BYTES], double real, bool single) {
    const int most_digits = single ? 9 : 17;
    for (int digits = single ? 6 : 15;; digits++) {
        const int bytes = snprintf(text, REAL_TEXT_BYTES, "%.*g", digits, real);
        if (digits == most_digits || (single ? strtof(text, NULL) : strtod(text, NULL)) == real)
            return (size_t)bytes;
    }
}
