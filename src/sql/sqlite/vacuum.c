/* Runs VACUUM, which is one transaction, and locks the file for as long as it takes to copy what is
 * live. A writer that arrives meanwhile waits five seconds for the lock, and then fails. */
#include "base/clock.h"
#include "sql/driver.h"

static const int64_t least_spare_bytes = 4 << 20;
static const int64_t most_bytes_beside_writers = 32 << 20;

static status measure(int64_t *live_bytes, int64_t *spare_bytes, sql *db, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(driver_query(&rows, a, db,
                     "SELECT (page_count - freelist_count) * page_size, freelist_count * page_size"
                     " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                     SQL_NO_ARGS, err));
    const bool found = rows_next(rows);
    *live_bytes = found ? rows_int(rows, 0) : 0;
    *spare_bytes = found ? rows_int(rows, 1) : 0;
    return OK;
}

/* A log holds the old pages until it is cut, which a reader prevents. Without one, nothing is done.
 */
static status empty_log(sql *db, error *err) {
    for (lock_wait wait = {.limit_us = 3 * SECOND_US};;) {
        int64_t busy;
        TRY(driver_query_int(&busy, db, "PRAGMA wal_checkpoint(TRUNCATE)", SQL_NO_ARGS, err));
        if (busy == 0)
            return OK;
        error_set(err, CONFLICT, "another program is reading the write-ahead log of %s",
                  db->config.target);
        TRY(lock_wait_pause(&wait, err));
    }
}

status sqlite_vacuum(int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err) {
    int64_t live, spare;
    TRY(measure(&live, &spare, db, err));
    if (mode != VACUUM_NOW && spare < MAX(live, least_spare_bytes))
        return OK;
    if (mode == VACUUM_BESIDE_WRITERS && live > most_bytes_beside_writers)
        return OK;
    const int64_t before = live + spare;
    TRY(driver_exec(db, "VACUUM", err));
    TRY(empty_log(db, err));
    TRY(measure(&live, &spare, db, err));
    *freed_bytes = MAX(before - live - spare, 0);
    return OK;
}
