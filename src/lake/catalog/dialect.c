/* One row for each dialect. Their types are mapped in transfer_table.c. */
#include "lake/catalog/dialect.h"

#include "base/buffer.h"

#include <string.h>

const dialect_traits dialects[] = {
    [SQL_DUCKDB] =
        {
            .keys_query = "SELECT count(*) FROM duckdb_constraints() WHERE table_name = ?"
                          " AND database_name = current_database()"
                          " AND schema_name = current_schema() AND constraint_type = 'PRIMARY KEY'",
            .enter_schema = "USE",
            .row_address = "rowid",
            .queue_position = "coalesce(data_file_id, -1)",
            .texts_query = "SELECT unnest(string_split(decode(?), chr(0)))",
            .duckdb_types = true,
            .prefers_unnest = true,
        },
    [SQL_SQLITE] =
        {
            .columns_query = "SELECT name, type, type FROM pragma_table_info(?) ORDER BY cid",
            .keys_query = "SELECT count(*) FROM pragma_table_info(?) WHERE pk > 0",
            .integrity_query = "PRAGMA integrity_check(1)",
            .row_address = "rowid",
            .queue_position = "rowid",
            .prefers_not_in = true,
        },
    [SQL_POSTGRES] =
        {
            .columns_query = "SELECT attname, format_type(atttypid, NULL), CASE WHEN typnamespace ="
                             " 'pg_catalog'::regnamespace THEN format_type(atttypid, atttypmod) END"
                             " FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
                             " WHERE attrelid = to_regclass(quote_ident(?)) AND attnum > 0"
                             " AND NOT attisdropped ORDER BY attnum",
            .keys_query = "SELECT count(*) FROM pg_index WHERE indrelid = to_regclass(?)"
                          " AND indisprimary",
            .foreign_query =
                "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                " WHERE c.oid = to_regclass(?) AND NOT pg_has_role(c.relowner, 'USAGE')"
                " AND NOT pg_has_role(n.nspowner, 'USAGE')",
            .bytes_query = "SELECT CAST(sum(pg_total_relation_size(c.oid)) AS BIGINT)"
                           " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                           " WHERE n.nspname = current_schema() AND c.relkind = 'r'"
                           " AND c.relname ~ '^(ducklake|dredge)_'",
            .turn_statement = "SELECT pg_advisory_xact_lock(?)",
            .enter_schema = "SET LOCAL search_path =",
            .row_address = "ctid",
            .queue_position = "CAST((CAST(CAST(ctid AS text) AS point))[0] AS bigint)",
            .most_name_bytes = 63,
            .positions_are_pages = true,
            .signs_intervals = true,
            .new_tables_look_empty = true,
            .has_grants = true,
            .needs_indexes = true,
        },
};

const dialect_traits *dialect_of(const sql *db) {
    return &dialects[sql_dialect_of(db)];
}

const char *dialect_text_list(sql_args *args, arena *a, const sql *db, const text_list *texts) {
    const char *query = dialect_of(db)->texts_query;
    sql_value *values = NEW_ARRAY(a, sql_value, texts->count);
    buffer marks = {.arena = a}, joined = {.arena = a};
    for (size_t i = 0; i < texts->count; i++) {
        if (query) {
            buffer_append(&joined, texts->items[i], strlen(texts->items[i]) + 1);
        } else {
            buffer_add(&marks, i ? ",?" : "?");
            values[i] = sql_text(texts->items[i]);
        }
    }
    if (query)
        values[0] = sql_blob(joined.data, joined.bytes - 1);
    *args = (sql_args){values, query ? 1 : texts->count};
    return query ? query : marks.data;
}

const char *dialect_unmatched(arena *a, const sql *db, const char *table, const char *field,
                              const char *owners, const char *key) {
    if (dialect_of(db)->prefers_not_in)
        return arena_printf(a, "%s NOT IN (SELECT %s FROM %s WHERE %s IS NOT NULL)", field, key,
                            owners, key);
    return arena_printf(a, "NOT EXISTS (SELECT 1 FROM %s o WHERE o.%s = %s.%s)", owners, key, table,
                        field);
}
