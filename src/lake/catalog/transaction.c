/* The retry loop around every write to a catalog. */
#include "lake/catalog/transaction.h"

#include "base/clock.h"
#include "base/stop.h"
#include "lake/catalog/format.h"

/* With the back-off below, about two minutes. */
enum {
    MOST_ATTEMPTS = 2000
};
static const int64_t longest_pause_us = 100 * MILLISECOND_US;

static status run_statements(lake *l, arena *a, lake_writer write, void *context, error *err) {
    lake_format format;
    TRY(lake_read_format(&format, l, err));
    if (format != l->format)
        return fail(err, UNSUPPORTED, "%s was migrated during the run; run dredge again", l->label);
    return write(l, a, context, err);
}

static status attempt(lake *l, lake_writer write, void *context, error *err) {
    TRY(sql_begin(l->db, SQL_WRITE, err));
    arena a = {0};
    const status result = run_statements(l, &a, write, context, err);
    arena_free(&a);
    if (result == OK)
        return sql_commit(l->db, err);
    const bool outdated = result != CONFLICT && sql_is_outdated(l->db);
    sql_rollback(l->db);
    return outdated ? fail(err, CONFLICT, "another writer changed the catalog meanwhile") : result;
}

status lake_write(lake *l, lake_writer write, void *context, error *err) {
    for (int tries = 0; tries < MOST_ATTEMPTS; tries++) {
        TRY(stop_check(err));
        const status result = attempt(l, write, context, err);
        if (result == IN_DOUBT) {
            error cause;
            /* Until the old session has ended, a look-up could miss a commit that is under way. */
            if (sql_recover(l->db, &cause) != OK)
                return fail(err, FAILED, "%s, and then: %s", err->message, cause.message);
        }
        if (result != CONFLICT)
            return result;
        clock_back_off(tries, longest_pause_us);
    }
    return fail_within(err, "other writers kept %s busy through %d tries; run dredge again",
                       l->label, MOST_ATTEMPTS);
}

status lake_read_steadily(lake *l, lake_writer read, void *context, error *err) {
    TRY(sql_begin(l->db, SQL_READ, err));
    SCRATCH(a);
    const status result = read(l, a, context, err);
    sql_rollback(l->db);
    return result;
}
