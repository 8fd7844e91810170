/* Renames, drops and creates tables as DuckLake does, by copying the rows that described them. */
#include "lake/redefine.h"

#include "base/crypto.h"
#include "lake/snapshots.h"

#include <inttypes.h>

/* Versioned rows of a table, which a copy takes over and a drop ends. */
static const struct {
    const char *table, *key;
    const char *copied; /* the other columns; NULL if the copy is made elsewhere */
} parts[] = {
    {"ducklake_column", "table_id",
     ("column_id, column_order, column_name, column_type, initial_default, default_value,"
      " nulls_allowed, parent_column, default_value_type, default_value_dialect")},
    {"ducklake_column_tag", "table_id", "column_id, key, value"},
    {"ducklake_tag", "object_id", "key, value"},
    {"ducklake_table", "table_id", NULL},
    {"ducklake_partition_info", "table_id", NULL},
    {"ducklake_sort_info", "table_id", NULL},
    {"ducklake_data_file", "table_id", NULL},
    {"ducklake_delete_file", "table_id", NULL},
};

/* A partitioning or a sort order: one versioned row with an id of its own, and its keys. */
typedef struct ordering {
    const char *table, *id, *keys, *key_columns;
} ordering;

static const ordering partitioning = {"ducklake_partition_info", "partition_id",
                                      "ducklake_partition_column",
                                      "partition_key_index, column_id, transform"};
static const ordering sorting = {"ducklake_sort_info", "sort_id", "ducklake_sort_expression",
                                 "sort_key_index, expression, dialect, sort_direction, null_order"};

/* Values in a SELECT list are literals, as PostgreSQL would take a bound one there for text. */
#define RUN(r, err, ...)                                                                           \
    sql_exec((r)->lake->db, arena_printf((r)->arena, __VA_ARGS__), SQL_NO_ARGS, err)

static status new_catalog_id(int64_t *id, const redefinition *r, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, r->lake, err));
    *id = head.next_catalog_id;
    return RUN(r, err,
               "UPDATE ducklake_snapshot SET next_catalog_id = next_catalog_id + 1"
               " WHERE snapshot_id = %" PRId64,
               r->commit);
}

static status start_schema_version(const redefinition *r, int64_t table_id, error *err) {
    TRY(RUN(r, err,
            "UPDATE ducklake_snapshot SET schema_version = schema_version + 1"
            " WHERE snapshot_id = %" PRId64,
            r->commit));
    return RUN(r, err,
               "INSERT INTO ducklake_schema_versions (begin_snapshot, schema_version, table_id)"
               " SELECT snapshot_id, schema_version, %" PRId64
               " FROM ducklake_snapshot WHERE snapshot_id = %" PRId64,
               table_id, r->commit);
}

/* `uuid` is an expression over the source's row. */
static status add_table_row(const redefinition *r, int64_t table_id, const char *uuid,
                            int64_t schema_id, error *err) {
    arena *a = r->arena;
    const lineage *t = r->table;
    buffer_printf(r->tokens, "created_table:%s.%s,", sql_quote_name(a, t->schema),
                  sql_quote_name(a, t->name));
    TRY(RUN(r, err,
            "INSERT INTO ducklake_table (table_id, table_uuid, begin_snapshot, schema_id,"
            " table_name, path, path_is_relative) SELECT %" PRId64 ", %s, %" PRId64 ", %" PRId64
            ", %s, path, path_is_relative FROM ducklake_table WHERE table_id = %" PRId64 " AND %s",
            table_id, uuid, r->commit, schema_id, sql_quote_text(a, t->name), t->source_id,
            lake_visible_at(a, t->snapshot)));
    return start_schema_version(r, table_id, err);
}

static status end_rows(const redefinition *r, const char *table, const char *key, error *err) {
    return RUN(r, err,
               "UPDATE %s SET end_snapshot = %" PRId64 " WHERE end_snapshot IS NULL"
               " AND %s = %" PRId64,
               table, r->commit, key, r->table->current_id);
}

status lake_rename_table(redefinition *r, error *err) {
    const lineage *t = r->table;
    buffer_printf(r->tokens, "altered_table:%" PRId64 ",", t->current_id);
    TRY(end_rows(r, "ducklake_table", "table_id", err));
    return add_table_row(r, t->current_id, "table_uuid", t->schema_id, err);
}

static status drop_current(const redefinition *r, error *err) {
    buffer_printf(r->tokens, "dropped_table:%" PRId64 ",", r->table->current_id);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(end_rows(r, parts[i].table, parts[i].key, err));
    return OK;
}

static const char *new_uuid(const redefinition *r) {
    return sql_quote_text(r->arena, crypto_uuid(r->arena));
}

static status recreate_schema(int64_t *id, const redefinition *r, error *err) {
    buffer_printf(r->tokens, "created_schema:%s,", sql_quote_name(r->arena, r->table->schema));
    TRY(new_catalog_id(id, r, err));
    return RUN(r, err,
               "INSERT INTO ducklake_schema (schema_id, schema_uuid, begin_snapshot, schema_name,"
               " path, path_is_relative) SELECT %" PRId64 ", %s, %" PRId64 ", schema_name, path,"
               " path_is_relative FROM ducklake_schema WHERE schema_id = %" PRId64,
               *id, new_uuid(r), r->commit, r->table->source_schema_id);
}

static status copy_ordering(int64_t *source_id, int64_t *id, const redefinition *r,
                            const ordering *o, error *err) {
    *id = NONE;
    TRY(sql_query_int(source_id, r->lake->db,
                      arena_printf(r->arena, "SELECT %s FROM %s WHERE table_id = ? AND %s", o->id,
                                   o->table, lake_visible_at(r->arena, r->table->snapshot)),
                      SQL_ARGS(sql_int(r->table->source_id)), err));
    if (*source_id == NONE)
        return OK;
    TRY(new_catalog_id(id, r, err));
    TRY(RUN(r, err,
            "INSERT INTO %s (%s, table_id, begin_snapshot)"
            " VALUES (%" PRId64 ", %" PRId64 ", %" PRId64 ")",
            o->table, o->id, *id, r->table_id, r->commit));
    return RUN(r, err,
               "INSERT INTO %s (%s, table_id, %s) SELECT %" PRId64 ", %" PRId64 ", %s FROM %s"
               " WHERE %s = %" PRId64 " AND table_id = %" PRId64,
               o->keys, o->id, o->key_columns, *id, r->table_id, o->key_columns, o->keys, o->id,
               *source_id, r->table->source_id);
}

static status copy_definition(redefinition *r, error *err) {
    const lineage *t = r->table;
    for (size_t i = 0; parts[i].copied; i++)
        TRY(RUN(r, err,
                "INSERT INTO %s (%s, begin_snapshot, %s) SELECT %" PRId64 ", %" PRId64
                ", %s FROM %s WHERE %s = %" PRId64 " AND %s",
                parts[i].table, parts[i].key, parts[i].copied, r->table_id, r->commit,
                parts[i].copied, parts[i].table, parts[i].key, t->source_id,
                lake_visible_at(r->arena, t->snapshot)));
    int64_t source_sort_id, sort_id;
    TRY(copy_ordering(&r->source_spec_id, &r->spec_id, r, &partitioning, err));
    TRY(copy_ordering(&source_sort_id, &sort_id, r, &sorting, err));
    return RUN(r, err,
               "INSERT INTO ducklake_metadata (key, value, scope, scope_id) SELECT key, value,"
               " scope, %" PRId64 " FROM ducklake_metadata"
               " WHERE scope = 'table' AND scope_id = %" PRId64,
               r->table_id, t->source_id);
}

static status copy_statistics(const redefinition *r, error *err) {
    TRY(RUN(r, err,
            "INSERT INTO ducklake_table_stats (table_id, record_count, next_row_id,"
            " file_size_bytes) SELECT %" PRId64 ", 0, next_row_id, 0 FROM ducklake_table_stats"
            " WHERE table_id = %" PRId64,
            r->table_id, r->table->source_id));
    return RUN(r, err,
               "INSERT INTO ducklake_table_column_stats (table_id, column_id, contains_null,"
               " contains_nan, min_value, max_value, extra_stats) SELECT %" PRId64 ", column_id,"
               " contains_null, contains_nan, min_value, max_value, extra_stats"
               " FROM ducklake_table_column_stats WHERE table_id = %" PRId64 " AND column_id IN"
               " (SELECT column_id FROM ducklake_column WHERE table_id = %" PRId64 ")",
               r->table_id, r->table->source_id, r->table_id);
}

status lake_recreate_table(redefinition *r, error *err) {
    int64_t schema_id = r->table->schema_id;
    if (r->table->current_id != NONE)
        TRY(drop_current(r, err));
    if (schema_id == NONE)
        TRY(recreate_schema(&schema_id, r, err));
    TRY(new_catalog_id(&r->table_id, r, err));
    TRY(add_table_row(r, r->table_id, new_uuid(r), schema_id, err));
    TRY(copy_definition(r, err));
    return copy_statistics(r, err);
}
