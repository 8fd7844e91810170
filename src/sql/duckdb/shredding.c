/* Shredding makes a struct of an object's keys. DuckDB 1.5 then drops the values of a key that
 * differs from another only in case, and a struct cannot have an empty name. */
#include "sql/duckdb/shredding.h"

/* In a value's text. A string may pass for a key, at no cost but the shredding. */
static const char quoted_key[] = "'((?:[^'\\\\]|\\\\.)*)': ";

status shredding_check(buffer *exceptions, sql *duckdb, const char *query, const char *name,
                       error *err) {
    arena *a = exceptions->arena;
    const char *column = sql_quote_name(a, name);
    int64_t clashes;
    TRY(sql_query_int(&clashes, duckdb,
                      arena_printf(a,
                                   "SELECT count(*) - count(DISTINCT lower(nullif(name, '')))"
                                   " FROM (SELECT DISTINCT unnest(regexp_extract_all("
                                   "%s::VARCHAR, %s, 1)) AS name FROM (%s))",
                                   column, sql_quote_text(a, quoted_key), query),
                      SQL_NO_ARGS, err));
    if (!clashes)
        return OK;
    /* Shredding cannot be turned off, but one into booleans leaves every object whole. */
    buffer_separate(exceptions, ", ");
    buffer_printf(exceptions, "%s: 'BOOLEAN'", column);
    return OK;
}
