/* DuckLake's types, and DuckDB's names for them. */
#include "lake/tables/columns.h"

#include "base/buffer.h"
#include "base/text.h"
#include "sql/duckdb/extras.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *ducklake, *duckdb;
} value_types[] = {
    {"null", "\"NULL\""},
    {"boolean", "BOOLEAN"},
    {"int8", "TINYINT"},
    {"int16", "SMALLINT"},
    {"int32", "INTEGER"},
    {"int64", "BIGINT"},
    {"int128", "HUGEINT"},
    {"uint8", "UTINYINT"},
    {"uint16", "USMALLINT"},
    {"uint32", "UINTEGER"},
    {"uint64", "UBIGINT"},
    {"uint128", "UHUGEINT"},
    {"float32", "FLOAT"},
    {"float64", "DOUBLE"},
    {"time", "TIME"},
    {"time_ns", "TIME_NS"},
    {"timetz", "TIMETZ"},
    {"date", "DATE"},
    {"timestamp", "TIMESTAMP"},
    {"timestamp_us", "TIMESTAMP"},
    {"timestamp_s", "TIMESTAMP_S"},
    {"timestamp_ms", "TIMESTAMP_MS"},
    {"timestamp_ns", "TIMESTAMP_NS"},
    {"timestamptz", "TIMESTAMPTZ"},
    {"timestamptz_ns", "TIMESTAMPTZ_NS"},
    {"interval", "INTERVAL"},
    {"varchar", "VARCHAR"},
    {"blob", "BLOB"},
    {"uuid", "UUID"},
    {"json", "JSON"},
    {"variant", "VARIANT"},
    {"geometry", "GEOMETRY"},
};

bool column_is(const column *c, const char *type) {
    return strcasecmp(c->type, type) == 0;
}

bool column_contains(const column *c, const char *type) {
    for (size_t i = 0; i < c->child_count; i++)
        if (column_contains(&c->children[i], type))
            return true;
    return column_is(c, type);
}

int column_find(const column *parent, int64_t id) {
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i].id == id)
            return (int)i;
    return -1;
}

const column *column_find_nested(const column *parent, int64_t id) {
    const column *found = parent->id == id ? parent : NULL;
    for (size_t i = 0; !found && i < parent->child_count; i++)
        found = column_find_nested(&parent->children[i], id);
    return found;
}

const char *column_part_name(const column *parent, size_t child) {
    if (column_is(parent, "map"))
        return child ? "value" : "key";
    return column_is(parent, "list") ? "element" : parent->children[child].name;
}

static bool is_decimal(const char *type) {
    int end = 0;
    return sscanf(type, "decimal(%*2[0-9],%*[ 0-9])%n", &end) == 0 && end && !type[end];
}

static const char *value_type(const column *c) {
    for (size_t i = 0; i < COUNT_OF(value_types); i++)
        if (column_is(c, value_types[i].ducklake))
            return value_types[i].duckdb;
    return is_decimal(c->type) ? c->type : NULL;
}

static bool is_nested(const column *c) {
    return column_is(c, "struct") || column_is(c, "list") || column_is(c, "map");
}

bool column_is_known(const column *c) {
    for (size_t i = 0; i < c->child_count; i++)
        if (!column_is_known(&c->children[i]))
            return false;
    return is_nested(c) || value_type(c);
}

/* DuckDB 1.5 drops the nanoseconds of both as it reads Parquet. */
bool column_needs_newer_duckdb(const column *c) {
    return column_contains(c, "time_ns") || column_contains(c, "timestamptz_ns");
}

status column_check(const column *c, bool for_parquet, error *err) {
    const bool nested = is_nested(c);
    if (!nested && !value_type(c))
        return for_parquet
                   ? fail(err, UNSUPPORTED, "column %s has the type %s, which dredge does not know",
                          c->name, c->type)
                   : OK;
    if (for_parquet && !nested && column_needs_newer_duckdb(c) && !sql_duckdb_is_newer())
        return fail(err, UNSUPPORTED,
                    "column %s has the type %s, which needs DuckDB " SQL_DUCKDB_NEWER
                    "; give --duckdb " SQL_DUCKDB_NEWER,
                    c->name, c->type);
    const size_t wanted = column_is(c, "struct") ? MAX(c->child_count, 1)
                          : column_is(c, "map")  ? 2
                                                 : nested;
    if (c->child_count != wanted)
        return fail(err, CORRUPT, "the catalog lists %zu parts for the %s %s", c->child_count,
                    c->type, c->name);
    for (size_t i = 0; i < c->child_count; i++)
        TRY(column_check(&c->children[i], for_parquet, err));
    return OK;
}

const char *column_sql_type(arena *a, const column *c) {
    if (column_is(c, "list"))
        return arena_printf(a, "%s[]", column_sql_type(a, &c->children[0]));
    if (column_is(c, "map"))
        return arena_printf(a, "MAP(%s, %s)", column_sql_type(a, &c->children[0]),
                            column_sql_type(a, &c->children[1]));
    if (!column_is(c, "struct"))
        return value_type(c);
    buffer fields = {.arena = a};
    for (size_t i = 0; i < c->child_count; i++)
        buffer_printf(&fields, "%s%s %s", i ? ", " : "", sql_quote_name(a, c->children[i].name),
                      column_sql_type(a, &c->children[i]));
    return arena_printf(a, "STRUCT(%s)", fields.data);
}

/* The length of `text` up to the first `stop` outside quotes and parentheses, or to its end. */
static size_t span_to(const char *text, char stop) {
    size_t at = 0;
    int depth = 0;
    for (bool quoted = false; text[at] && (quoted || depth || text[at] != stop); at++) {
        quoted ^= text[at] == '"';
        depth += quoted ? 0 : (text[at] == '(') - (text[at] == ')');
    }
    return at;
}

static bool parts_from_sql_type(column *out, arena *a, const char *parts) {
    LIST(column) children = {0};
    while (*parts) {
        const char *part = arena_strndup(a, parts, span_to(parts, ','));
        parts += strlen(part);
        parts += strspn(parts, ", ");
        column child = {.name = children.count ? "value" : "key"};
        if (column_is(out, "struct")) {
            const size_t bytes = span_to(part, ' ');
            if (!part[bytes]) /* a field without a name */
                return false;
            child.name = sql_unquote_name(a, arena_strndup(a, part, bytes));
            part += bytes + 1;
        }
        if (!column_from_sql_type(&child, a, part))
            return false;
        LIST_ADD(a, &children, child);
    }
    out->children = children.items;
    out->child_count = children.count;
    return children.count > 0;
}

bool column_from_sql_type(column *out, arena *a, const char *type) {
    const size_t bytes = strlen(type);
    if (text_ends_with(type, "[]")) {
        out->type = "list";
        out->child_count = 1;
        out->children = NEW(a, column);
        out->children->name = "element";
        return column_from_sql_type(out->children, a, arena_strndup(a, type, bytes - 2));
    }
    if (text_ends_with(type, ")")) {
        const size_t open = strcspn(type, "(") + 1;
        const char *parts = arena_strndup(a, type + open, bytes - open - 1);
        out->type = text_starts_with(type, "DECIMAL(")  ? arena_printf(a, "decimal(%s)", parts)
                    : text_starts_with(type, "STRUCT(") ? "struct"
                    : text_starts_with(type, "MAP(")    ? "map"
                                                        : NULL;
        return out->type && (!is_nested(out) || parts_from_sql_type(out, a, parts));
    }
    if (text_ends_with(type, " WITH TIME ZONE"))
        type = arena_printf(a, "%.*sTZ", (int)strcspn(type, " "), type);
    for (size_t i = 0; i < COUNT_OF(value_types); i++) {
        out->type = value_types[i].ducklake;
        if (text_equal(type, value_types[i].duckdb))
            return !column_is(out, "null");
    }
    return false;
}
