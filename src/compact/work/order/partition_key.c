/* DuckLake's partition transforms as SQL. Those of a TIMESTAMPTZ are in UTC, dredge's zone. */
#include "compact/work/order/partition_key.h"

#include "base/text.h"
#include "sql/duckdb/extras.h"

#include <stdlib.h>

static const char *child_sql(arena *a, const column *parent, size_t at, const char *above,
                             bool by_name) {
    const char *name = parent->children[at].name;
    if (by_name)
        return above ? arena_printf(a, "struct_extract(%s, %s)", above, sql_quote_text(a, name))
                     : sql_quote_name(a, name);
    return above ? arena_printf(a, "struct_extract_at(%s, %zu)", above, at + 1)
                 : arena_printf(a, "c%zu", at);
}

/* A partition key may be a field of a struct. */
static const char *find_value(arena *a, const column *parent, const char *above, bool by_name,
                              int64_t id) {
    for (size_t i = 0; i < parent->child_count && column_is(parent, "struct"); i++) {
        const char *value = child_sql(a, parent, i, above, by_name);
        const column *child = &parent->children[i];
        const char *found = child->id == id ? value : find_value(a, child, value, by_name, id);
        if (found)
            return found;
    }
    return NULL;
}

static bool is_time_unit(const char *name) {
    return text_equal(name, "year") || text_equal(name, "month") || text_equal(name, "day") ||
           text_equal(name, "hour");
}

status partition_key_sql(const char **out, arena *a, sql *duckdb, const column *columns,
                         bool by_name, const partition_key *key, error *err) {
    const char *value = find_value(a, columns, NULL, by_name, key->column_id);
    const char *how = key->transform;
    const int64_t buckets = text_starts_with(how, "bucket(") ? strtoll(how + 7, NULL, 10) : 0;
    if (!value)
        return fail(err, UNSUPPORTED, "its rows lack a column that it is partitioned by");
    if (buckets > 0)
        TRY(sql_duckdb_bucket(&value, a, duckdb, value, buckets, err));
    else if (is_time_unit(how))
        value = arena_printf(a, "%s(%s)", how, value);
    else if (text_starts_with(how, "epoch_") && is_time_unit(how + 6))
        value =
            arena_printf(a, "date_diff('%s', DATE '1970-01-01', date_trunc('%s', %s)::TIMESTAMP)",
                         how + 6, how + 6, value);
    else if (!text_equal(how, "identity"))
        return fail(err, UNSUPPORTED, "it is partitioned by %s, which dredge does not know", how);
    *out = arena_printf(a, "CAST(%s AS VARCHAR)", value);
    return OK;
}

static bool is_hashed_as_long(const char *type) {
    return text_equal(type, "int8") || text_equal(type, "int16") || text_equal(type, "int32") ||
           text_equal(type, "int64");
}

/* Whether the column's values fall into the same buckets in each type that it has had since. */
static bool keeps_its_hash(table_layout *layout, size_t era, int64_t column_id) {
    SCRATCH(a);
    const column *columns;
    error ignored;
    if (layout_columns(&columns, layout, era, &ignored) != OK)
        return true;
    const column *c = column_find_nested(columns, column_id);
    const revision_list revisions = layout_revisions(a, layout, era);
    for (size_t i = 0; c && i < revisions.count; i++) {
        const column_revision *r = &revisions.items[i];
        if (r->column_id == column_id && !column_is(c, r->type) &&
            !(is_hashed_as_long(c->type) && is_hashed_as_long(r->type)))
            return false;
    }
    return true;
}

bool partition_shares_buckets(table_layout *layout, size_t era, const partition_spec *own,
                              const partition_spec *readers) {
    for (size_t i = 0; i < readers->keys.count; i++) {
        const partition_key *key = &readers->keys.items[i];
        if (text_starts_with(key->transform, "bucket(") &&
            (i >= own->keys.count || own->keys.items[i].column_id != key->column_id ||
             !text_equal(own->keys.items[i].transform, key->transform) ||
             !keeps_its_hash(layout, era, key->column_id)))
            return false;
    }
    return true;
}
