/* The DuckLake format versions that dredge knows. */
#include "lake/catalog/format.h"

#include "base/text.h"
#include "sql/address.h"

const format_traits lake_formats[] = {
    [FORMAT_1_0] = {.name = "1.0", .inlined_prefix = ""},
    [FORMAT_1_1] = {.name = "1.1",
                    .inlined_prefix = "_ducklake_",
                    .needs_newer_duckdb = true,
                    .nested_schemas = true,
                    .view_column_tags = true,
                    .exact_bounds = true,
                    .optional_totals = true,
                    .merges_span_eras = true},
    {0},
};

static status judge(lake_format *out, const lake *l, const char *version, error *err) {
    if (!version)
        return fail(err, CORRUPT, "%s records no format version; restore its catalog", l->label);
    for (int format = FORMAT_1_0; lake_formats[format].name; format++) {
        if (text_equal(version, lake_formats[format].name)) {
            *out = (lake_format)format;
            return OK;
        }
    }
    if (text_starts_with(version, "0."))
        return fail_because(
            err, UNSUPPORTED, CAUSE_LAKE_FORMAT,
            "%s is in DuckLake format %s, and dredge needs 1.0 or 1.1. It never migrates a "
            "lake: attach it once in DuckDB 1.5.2 or later with (AUTOMATIC_MIGRATION true)",
            l->label, version);
    if (l->delegated) { /* the extension has accepted it */
        *out = FORMAT_1_1;
        return OK;
    }
    return fail_because(
        err, UNSUPPORTED, CAUSE_LAKE_FORMAT,
        "%s is in DuckLake format %s, and this dredge knows only 1.0 and 1.1; use a newer "
        "dredge, or with a newer DuckDB, " SQL_DELEGATION_HINT,
        l->label, version);
}

status lake_read_format(lake_format *out, lake *l, error *err) {
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db, "SELECT value FROM ducklake_metadata WHERE key = 'version'",
                  SQL_NO_ARGS, err));
    return judge(out, l, rows_next(rows) ? rows_text(rows, 0) : NULL, err);
}

status lake_has_newer_types(bool *found, lake *l, error *err) {
    int64_t any;
    TRY(sql_query_int(&any, l->db,
                      "SELECT 1 FROM ducklake_column"
                      " WHERE column_type IN ('null', 'time_ns', 'timestamptz_ns') LIMIT 1",
                      SQL_NO_ARGS, err));
    *found = any != NONE;
    return OK;
}

/* The depth is bounded against a cycle. A schema whose parents are missing goes by what is left. */
const char *lake_schemas_sql(const lake *l) {
    if (!lake_formats[l->format].nested_schemas)
        return "(SELECT *, schema_name AS full_name FROM ducklake_schema)";
    return "(WITH RECURSIVE chain (id, above, name, depth) AS ("
           " SELECT schema_id, parent_schema_id, CAST(schema_name AS TEXT), 0 FROM ducklake_schema"
           " UNION ALL SELECT c.id, p.parent_schema_id, p.schema_name || '.' || c.name, c.depth + 1"
           "  FROM chain c JOIN ducklake_schema p ON p.schema_id = c.above WHERE c.depth < 64"
           ") SELECT s.*, c.name AS full_name FROM ducklake_schema s JOIN (SELECT id, name,"
           "  row_number() OVER (PARTITION BY id ORDER BY depth DESC) AS n FROM chain) c"
           " ON c.id = s.schema_id AND c.n = 1)";
}
