/* Finds and creates dredge's tables, and refuses those of a format that it does not know. */
#include "lake/own_tables.h"

#include "base/text.h"
#include "lake/ownership.h"
#include "lake/transaction.h"

#include <inttypes.h>

enum {
    OWN_FORMAT_VERSION = 1
};

static status check_version(lake *l, error *err) {
    int64_t version;
    TRY(sql_query_int(&version, l->db, "SELECT max(version) FROM dredge_format", SQL_NO_ARGS, err));
    if (version > OWN_FORMAT_VERSION)
        return fail(err, UNSUPPORTED,
                    "the dredge_* tables of %s have format %" PRId64
                    ", and this dredge knows only %d; upgrade dredge",
                    l->label, version, OWN_FORMAT_VERSION);
    return OK;
}

status lake_find_own_table(bool *exists, lake *l, const own_table *table, error *err) {
    SCRATCH(a);
    text_list names = {0};
    status result = sql_list_tables(&names, a, l->db, err);
    *exists = false;
    for (size_t i = 0; result == OK && i < names.count; i++) {
        *exists |= text_equal(names.items[i], table->name);
        if (text_equal(names.items[i], "dredge_format"))
            result = check_version(l, err);
    }
    return result;
}

static status write_table(lake *l, arena *a, void *context, error *err) {
    const own_table *table = context;
    TRY(lake_create_table(l, a, "dredge_format", "version BIGINT", err));
    TRY(sql_exec(l->db,
                 "INSERT INTO dredge_format (version) SELECT CAST(? AS BIGINT)"
                 " WHERE NOT EXISTS (SELECT 1 FROM dredge_format)",
                 SQL_ARGS(sql_int(OWN_FORMAT_VERSION)), err));
    return lake_create_table(l, a, table->name, table->columns, err);
}

status lake_create_own_table(lake *l, const own_table *table, error *err) {
    bool exists;
    TRY(lake_find_own_table(&exists, l, table, err));
    own_table wanted = *table;
    return exists ? OK : lake_write(l, write_table, &wanted, err);
}
