/* Only PostgreSQL has owners and grants. */
#include "lake/ownership.h"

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
    if (sql_dialect_of(l->db) == SQL_POSTGRES)
        TRY(sql_query_int(&found, l->db,
                          "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                          " WHERE c.oid = to_regclass(?) AND NOT pg_has_role(c.relowner, 'USAGE')"
                          " AND NOT pg_has_role(n.nspowner, 'USAGE')",
                          SQL_ARGS(sql_text(table)), err));
    *foreign = found != NONE;
    return OK;
}

status lake_create_table(lake *l, arena *a, const char *name, const char *columns, error *err) {
    const char *table = sql_quote_name(a, name);
    TRY(sql_exec(l->db, arena_printf(a, "CREATE TABLE IF NOT EXISTS %s (%s)", table, columns),
                 SQL_NO_ARGS, err));
    return sql_dialect_of(l->db) == SQL_POSTGRES ? copy_grants(l, a, table, err) : OK;
}

status lake_drop_table(lake *l, arena *a, const char *name, error *err) {
    const char *table = sql_quote_name(a, name);
    bool foreign;
    TRY(is_foreign(&foreign, l, table, err));
    return sql_exec(
        l->db, arena_printf(a, "%s %s", foreign ? "DELETE FROM" : "DROP TABLE IF EXISTS", table),
        SQL_NO_ARGS, err);
}
