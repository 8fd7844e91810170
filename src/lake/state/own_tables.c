/* Finds and creates dredge's tables, and refuses those of a format that it does not know. */
#include "lake/state/own_tables.h"

#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/transaction.h"

#include <inttypes.h>

/* A lake keeps the first, which every dredge knows, until it has rules to obey. */
enum {
    FIRST_OWN_FORMAT = 1,
    OWN_FORMAT_VERSION = 2,
};

static status check_version(lake *l, error *err) {
    int64_t version;
    TRY(sql_query_int(&version, l->db, "SELECT max(version) FROM dredge_format", SQL_NO_ARGS, err));
    if (version > OWN_FORMAT_VERSION)
        return fail_because(err, UNSUPPORTED, CAUSE_LAKE_FORMAT,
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
                 SQL_ARGS(sql_int(FIRST_OWN_FORMAT)), err));
    return lake_create_table(l, a, table->name, table->columns, err);
}

status lake_create_own_table(lake *l, const own_table *table, error *err) {
    bool exists;
    TRY(lake_find_own_table(&exists, l, table, err));
    own_table wanted = *table;
    return exists ? OK : lake_write(l, write_table, &wanted, err);
}

status lake_raise_own_format(lake *l, error *err) {
    return sql_exec(l->db, "UPDATE dredge_format SET version = ? WHERE version < ?",
                    SQL_ARGS(sql_int(OWN_FORMAT_VERSION), sql_int(OWN_FORMAT_VERSION)), err);
}

/* Only PostgreSQL has owners and grants. */

static status copy_grants(lake *l, arena *a, const char *table, error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        "SELECT string_agg(DISTINCT g.privilege_type, ', '), CASE g.grantee WHEN 0 THEN 'PUBLIC'"
        " ELSE quote_ident(pg_get_userbyid(g.grantee)) END"
        " FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) g"
        " WHERE c.oid = 'ducklake_snapshot'::regclass GROUP BY g.grantee",
        SQL_NO_ARGS, err));
    while (rows_next(rows))
        TRY(sql_exec(
            l->db,
            arena_printf(a, "GRANT %s ON %s TO %s", rows_text(rows, 0), table, rows_text(rows, 1)),
            SQL_NO_ARGS, err));
    return OK;
}

/* Sets `foreign` if the table exists, and neither it nor its schema is this role's. */
static status is_foreign(bool *foreign, lake *l, const char *table, error *err) {
    int64_t found = NONE;
    const char *query = dialect_of(l->db)->foreign_query;
    if (query)
        TRY(sql_query_int(&found, l->db, query, SQL_ARGS(sql_text(table)), err));
    *foreign = found != NONE;
    return OK;
}

status lake_create_table(lake *l, arena *a, const char *name, const char *columns, error *err) {
    const char *table = sql_quote_name(a, name);
    TRY(sql_exec(l->db, arena_printf(a, "CREATE TABLE IF NOT EXISTS %s (%s)", table, columns),
                 SQL_NO_ARGS, err));
    return lake_share_table(l, a, name, err);
}

status lake_share_table(lake *l, arena *a, const char *name, error *err) {
    return dialect_of(l->db)->has_grants ? copy_grants(l, a, sql_quote_name(a, name), err) : OK;
}

status lake_drop_table(lake *l, arena *a, const char *name, error *err) {
    const char *table = sql_quote_name(a, name);
    bool foreign;
    TRY(is_foreign(&foreign, l, table, err));
    return sql_exec(
        l->db, arena_printf(a, "%s %s", foreign ? "DELETE FROM" : "DROP TABLE IF EXISTS", table),
        SQL_NO_ARGS, err);
}
