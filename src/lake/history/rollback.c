/* Adds to a commit of replacements what only a rollback needs: its check for other writers, its
 * changes to inlined rows and to the table's definition, and its tokens. */
#include "lake/history/rollback.h"

#include "base/buffer.h"
#include "base/crypto.h"
#include "base/text.h"
#include "lake/history/lineage.h"
#include "lake/history/rewind.h"
#include "lake/history/snapshots.h"
#include "lake/tables/bounds.h"

#include <inttypes.h>
#include <string.h>

/* The schema changes of a rollback. They run in the transaction that has claimed `commit`, give it
 * a new schema version, and add their tokens, each with a comma after it. Renames, drops and
 * creates tables as DuckLake does, by copying the rows that described them. */

typedef struct new_schema {
    int64_t source_id, id;
} new_schema;

typedef struct redefinition {
    lake *lake;
    arena *arena;
    const lineage *table;
    int64_t commit;
    buffer *tokens;
    bool has_schema_version;
    LIST(new_schema) new_schemas;
    /* Set by lake_recreate_table. The source's partitioning, if any, has a new id in the copy. */
    int64_t table_id, source_spec_id, spec_id;
} redefinition;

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

/* The catalog that describes the snapshot. */
static lake *past_of(const redefinition *r) {
    return r->table->backup ? r->table->backup : r->lake;
}

static sql_value typed_value(const sql_rows *rows, int at, const char *type) {
    if (!rows_text(rows, at))
        return sql_null();
    if (text_equal(type, "BOOLEAN"))
        return sql_bool(rows_bool(rows, at));
    return strstr(type, "INT") ? sql_int(rows_int(rows, at)) : sql_text(rows_text(rows, at));
}

/* Inserts what `query` selects in `from`, which is the lake or a backup's DuckDB database. */
static status insert_selected(const redefinition *r, const lake *from, const char *table,
                              const char *columns, const char *query, error *err) {
    if (from == r->lake)
        return RUN(r, err, "INSERT INTO %s (%s) %s", table, columns, query);
    sql_rows *rows;
    TRY(sql_query(&rows, r->arena, from->db,
                  arena_printf(r->arena, "SELECT *, typeof(COLUMNS(*)) FROM (%s)", query),
                  SQL_NO_ARGS, err));
    const int count = rows_columns(rows) / 2;
    sql_value *values = NEW_ARRAY(r->arena, sql_value, (size_t)count);
    sql_bulk *bulk = sql_bulk_open(r->arena, r->lake->db, table, columns);
    while (rows_next(rows)) {
        for (int i = 0; i < count; i++)
            values[i] = typed_value(rows, i, rows_text(rows, count + i));
        TRY(sql_bulk_add(bulk, (sql_args){values, (size_t)count}, err));
    }
    return sql_bulk_finish(bulk, err);
}

#define COPY(r, err, table, columns, ...)                                                          \
    insert_selected(r, past_of(r), table, columns, arena_printf((r)->arena, __VA_ARGS__), err)

static status new_catalog_id(int64_t *id, const redefinition *r, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, r->lake, err));
    *id = head.next_catalog_id;
    return RUN(r, err,
               "UPDATE ducklake_snapshot SET next_catalog_id = next_catalog_id + 1"
               " WHERE snapshot_id = %" PRId64,
               r->commit);
}

static status start_schema_version(redefinition *r, int64_t table_id, error *err) {
    if (!r->has_schema_version)
        TRY(RUN(r, err,
                "UPDATE ducklake_snapshot SET schema_version = schema_version + 1"
                " WHERE snapshot_id = %" PRId64,
                r->commit));
    r->has_schema_version = true;
    return RUN(r, err,
               "INSERT INTO ducklake_schema_versions (begin_snapshot, schema_version, table_id)"
               " SELECT snapshot_id, schema_version, %" PRId64
               " FROM ducklake_snapshot WHERE snapshot_id = %" PRId64,
               table_id, r->commit);
}

/* `uuid` is an expression over the source's row, as `from` has it at `snapshot`. */
static status add_table_row(redefinition *r, int64_t table_id, const char *uuid, int64_t schema_id,
                            const lake *from, int64_t snapshot, error *err) {
    arena *a = r->arena;
    const lineage *t = r->table;
    buffer_printf(r->tokens, "created_table:%s.%s,", sql_quote_name(a, t->schema),
                  sql_quote_name(a, t->name));
    TRY(insert_selected(
        r, from, "ducklake_table",
        "table_id, table_uuid, begin_snapshot, schema_id, table_name, path, path_is_relative",
        arena_printf(a,
                     "SELECT %" PRId64 ", %s, %" PRId64 ", %" PRId64
                     ", %s, path, path_is_relative FROM ducklake_table WHERE table_id = %" PRId64
                     " AND %s",
                     table_id, uuid, r->commit, schema_id, sql_quote_text(a, t->name), t->source_id,
                     lake_visible_at(a, snapshot)),
        err));
    return start_schema_version(r, table_id, err);
}

static status end_rows(const redefinition *r, const char *table, const char *key, error *err) {
    return RUN(r, err,
               "UPDATE %s SET end_snapshot = %" PRId64 " WHERE end_snapshot IS NULL"
               " AND %s = %" PRId64,
               table, r->commit, key, r->table->current_id);
}

/* Gives the current table the name that was asked for. */
static status lake_rename_table(redefinition *r, error *err) {
    const lineage *t = r->table;
    buffer_printf(r->tokens, "altered_table:%" PRId64 ",", t->current_id);
    TRY(end_rows(r, "ducklake_table", "table_id", err));
    return add_table_row(r, t->current_id, "table_uuid", t->schema_id, r->lake, r->commit - 1, err);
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

static status recreate_schema(int64_t *id, redefinition *r, error *err) {
    for (size_t i = 0; i < r->new_schemas.count; i++) {
        *id = r->new_schemas.items[i].id;
        if (r->new_schemas.items[i].source_id == r->table->source_schema_id)
            return OK;
    }
    buffer_printf(r->tokens, "created_schema:%s,", sql_quote_name(r->arena, r->table->schema));
    TRY(new_catalog_id(id, r, err));
    LIST_ADD(r->arena, &r->new_schemas, (new_schema){r->table->source_schema_id, *id});
    return COPY(r, err, "ducklake_schema",
                "schema_id, schema_uuid, begin_snapshot, schema_name, path, path_is_relative",
                "SELECT %" PRId64 ", %s, %" PRId64 ", schema_name, path,"
                " path_is_relative FROM ducklake_schema WHERE schema_id = %" PRId64,
                *id, new_uuid(r), r->commit, r->table->source_schema_id);
}

static status copy_ordering(int64_t *source_id, int64_t *id, const redefinition *r,
                            const ordering *o, error *err) {
    *id = NONE;
    TRY(sql_query_int(source_id, past_of(r)->db,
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
    return COPY(r, err, o->keys, arena_printf(r->arena, "%s, table_id, %s", o->id, o->key_columns),
                "SELECT %" PRId64 ", %" PRId64 ", %s FROM %s"
                " WHERE %s = %" PRId64 " AND table_id = %" PRId64,
                *id, r->table_id, o->key_columns, o->keys, o->id, *source_id, r->table->source_id);
}

static status copy_definition(redefinition *r, error *err) {
    const lineage *t = r->table;
    for (size_t i = 0; parts[i].copied; i++)
        TRY(COPY(r, err, parts[i].table,
                 arena_printf(r->arena, "%s, begin_snapshot, %s", parts[i].key, parts[i].copied),
                 "SELECT %" PRId64 ", %" PRId64 ", %s FROM %s WHERE %s = %" PRId64 " AND %s",
                 r->table_id, r->commit, parts[i].copied, parts[i].table, parts[i].key,
                 t->source_id, lake_visible_at(r->arena, t->snapshot)));
    int64_t source_sort_id, sort_id;
    TRY(copy_ordering(&r->source_spec_id, &r->spec_id, r, &partitioning, err));
    TRY(copy_ordering(&source_sort_id, &sort_id, r, &sorting, err));
    return COPY(r, err, "ducklake_metadata", "key, value, scope, scope_id",
                "SELECT key, value, scope, %" PRId64 " FROM ducklake_metadata"
                " WHERE scope = 'table' AND scope_id = %" PRId64,
                r->table_id, t->source_id);
}

static status copy_statistics(const redefinition *r, error *err) {
    const lineage *t = r->table;
    TRY(COPY(r, err, "ducklake_table_stats", "table_id, record_count, next_row_id, file_size_bytes",
             "SELECT %" PRId64 ", 0, next_row_id, 0 FROM ducklake_table_stats"
             " WHERE table_id = %" PRId64,
             r->table_id, t->source_id));
    return COPY(
        r, err, "ducklake_table_column_stats",
        "table_id, column_id, contains_null, contains_nan, min_value, max_value, extra_stats",
        "SELECT %" PRId64 ", column_id,"
        " contains_null, contains_nan, min_value, max_value, extra_stats"
        " FROM ducklake_table_column_stats WHERE table_id = %" PRId64 " AND column_id IN"
        " (SELECT column_id FROM ducklake_column WHERE table_id = %" PRId64 " AND %s)",
        r->table_id, t->source_id, t->source_id, lake_visible_at(r->arena, t->snapshot));
}

/* Drops the current table, if there is one, and creates one without rows that is defined as the
 * source was at the snapshot. It takes over the source's bounds and its next row id. */
static status lake_recreate_table(redefinition *r, error *err) {
    int64_t schema_id = r->table->schema_id;
    if (r->table->current_id != NONE)
        TRY(drop_current(r, err));
    if (schema_id == NONE)
        TRY(recreate_schema(&schema_id, r, err));
    TRY(new_catalog_id(&r->table_id, r, err));
    TRY(add_table_row(r, r->table_id, new_uuid(r), schema_id, past_of(r), r->table->snapshot, err));
    TRY(copy_definition(r, err));
    return copy_statistics(r, err);
}

enum {
    VERSIONS_PER_STATEMENT = 5000
};

/* The partitionings as they were read, since each attempt may give them another id. */
typedef struct amendment {
    rollback_commit *commit;
    int64_t *spec_ids;
} amendment;

typedef LIST(amendment) amendment_list;

static status overtaken(rollback_commit *c, int64_t snapshot, error *err) {
    c->overtaken = true;
    return fail(err, FAILED,
                "another writer changed %s in snapshot %" PRId64
                ", so nothing was rolled back; to undo that change too, run the command again",
                c->lineage->full_name, snapshot);
}

/* Every token about a table's rows or columns ends in its id. */
static bool touches(const rollback_commit *c, arena *a, const char *changes) {
    const char *ending = arena_printf(a, ":%" PRId64 ",", c->lineage->current_id);
    for (const char *at = changes; (at = strstr(at, ending)); at++) {
        const char *before = arena_strndup(a, changes, (size_t)(at - changes));
        const bool appends = text_ends_with(before, "inserted_into_table") ||
                             text_ends_with(before, "inlined_insert");
        if (!appends || !c->beside_appends || c->bounds.count)
            return true;
    }
    return false;
}

static status check_changes(rollback_commit *c, arena *a, lake *l, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT snapshot_id, changes_made || ',' FROM ducklake_snapshot_changes"
                  " WHERE snapshot_id > ? ORDER BY snapshot_id",
                  SQL_ARGS(sql_int(c->base)), err));
    for (int64_t id = c->base + 1; rows_next(rows); id++) {
        if (rows_int(rows, 0) != id)
            return fail(err, FAILED,
                        "snapshot %" PRId64 " was made and expired meanwhile, and may have changed"
                        " the table; run the command again",
                        id);
        if (rows_text(rows, 1) && touches(c, a, rows_text(rows, 1)))
            return overtaken(c, id, err);
    }
    return OK;
}

/* Renames and creations have tokens without an id. */
static status check_names(rollback_commit *c, lake *l, error *err) {
    const lineage *t = c->lineage;
    const sql_value schema = sql_int(t->schema_id), name = sql_text(t->name);
    int64_t newest;
    TRY(sql_query_int(
        &newest, l->db,
        "SELECT max(coalesce(end_snapshot, begin_snapshot)) FROM ("
        "SELECT begin_snapshot, end_snapshot FROM ducklake_table"
        " WHERE table_id = ? OR (schema_id = ? AND lower(table_name) = lower(?))"
        " UNION ALL SELECT begin_snapshot, end_snapshot FROM ducklake_view"
        " WHERE schema_id = ? AND lower(view_name) = lower(?)"
        " UNION ALL SELECT begin_snapshot, end_snapshot FROM ducklake_schema"
        " WHERE lower(schema_name) = lower(?)) named",
        SQL_ARGS(sql_int(t->current_id), schema, name, schema, name, sql_text(t->schema)), err));
    return newest > c->base ? overtaken(c, newest, err) : OK;
}

status lake_check_rollback(lake *l, arena *a, rollback_commit *commit, error *err) {
    TRY(check_changes(commit, a, l, err));
    TRY(check_names(commit, l, err));
    return commit->lineage->backup ? OK : lake_require_snapshot(l, commit->lineage->snapshot, err);
}

/* Runs a statement that ends in WHERE for the versions, which it must all find. */
static status change_versions(lake *l, arena *a, const char *statement,
                              const version_list *versions, error *err) {
    const char *own = lake_inlined_prefix(l);
    for (size_t first = 0; first < versions->count; first += VERSIONS_PER_STATEMENT) {
        const size_t count = MIN(versions->count - first, (size_t)VERSIONS_PER_STATEMENT);
        buffer text = {.arena = a};
        buffer_printf(&text,
                      "%s (%srow_id, %sbegin_snapshot, coalesce(%send_snapshot, -1)) IN (VALUES ",
                      statement, own, own, own);
        for (size_t i = 0; i < count; i++) {
            const row_version *v = &versions->items[first + i];
            buffer_printf(&text, "(%" PRId64 ",%" PRId64 ",%" PRId64 ")%s", v->row_id, v->begin,
                          v->end, i + 1 < count ? "," : ")");
        }
        TRY(sql_exec(l->db, text.data, SQL_NO_ARGS, err));
        if (sql_changed_rows(l->db) != (int64_t)count)
            return fail(err, CORRUPT, "inlined rows are missing or repeated; run `dredge check`");
    }
    return OK;
}

/* The values never leave the catalog, so they come back exactly. */
static status change_inlined(lake *l, arena *a, const inlined_rollback *inlined, int64_t snapshot,
                             error *err) {
    const char *name = sql_quote_name(a, inlined->name), *own = lake_inlined_prefix(l);
    TRY(change_versions(
        l, a,
        arena_printf(a, "UPDATE %s SET %send_snapshot = %" PRId64 " WHERE", name, own, snapshot),
        &inlined->leaving, err));
    text_list columns = {0};
    TRY(sql_list_columns(&columns, a, l->db, inlined->name, err));
    buffer copy = {.arena = a};
    buffer_printf(&copy, "INSERT INTO %s SELECT %srow_id, %" PRId64 ", NULL", name, own, snapshot);
    for (size_t i = 3; i < columns.count; i++)
        buffer_printf(&copy, ", %s", sql_quote_name(a, columns.items[i]));
    buffer_printf(&copy, " FROM %s WHERE", name);
    return change_versions(l, a, copy.data, &inlined->returning, err);
}

/* Files of an older partitioning than the snapshot's have none in the new table. */
static status recreate(const amendment *m, redefinition *r, error *err) {
    TRY(lake_recreate_table(r, err));
    m->commit->table.id = r->table_id;
    for (size_t i = 0; i < m->commit->count; i++) {
        partition *p = &m->commit->items[i]->partition;
        p->spec_id = m->spec_ids[i] == r->source_spec_id ? r->spec_id : NONE;
        if (p->spec_id == NONE)
            p->values.count = 0;
    }
    return OK;
}

/* The last two make any overlapping delete, flush or compaction conflict, as for a rewrite. */
static void add_row_tokens(buffer *tokens, const rollback_commit *c) {
    const int64_t id = c->table.id;
    if (c->inserts)
        buffer_printf(tokens, "inserted_into_table:%" PRId64 ",", id);
    if (c->deletes)
        buffer_printf(tokens, "deleted_from_table:%" PRId64 ",", id);
    if (!c->recreate)
        buffer_printf(tokens, "rewrite_delete:%" PRId64 ",inline_flush:%" PRId64 ",", id, id);
}

static status amend_table(const amendment *m, redefinition *r, error *err) {
    const rollback_commit *c = m->commit;
    r->table = c->lineage;
    if (c->recreate)
        TRY(recreate(m, r, err));
    else if (c->lineage->renamed_to)
        TRY(lake_rename_table(r, err));
    for (size_t i = 0; i < c->inlined.count; i++)
        TRY(change_inlined(r->lake, r->arena, &c->inlined.items[i], r->commit, err));
    TRY(lake_write_bounds(r->lake, c->table.id, &c->bounds, err));
    add_row_tokens(r->tokens, c);
    return lake_mark_bounds_inexact(r->lake, c->table.id, err);
}

static status amend(const char **tokens, lake *l, arena *a, void *context, int64_t snapshot,
                    error *err) {
    const amendment_list *all = context;
    for (size_t i = 0; i < all->count; i++)
        TRY(lake_check_rollback(l, a, all->items[i].commit, err));
    buffer made = {.arena = a};
    redefinition r = {.lake = l, .arena = a, .commit = snapshot, .tokens = &made};
    for (size_t i = 0; i < all->count; i++)
        TRY(amend_table(&all->items[i], &r, err));
    *tokens = arena_strndup(a, made.data, made.bytes - 1);
    return OK;
}

status lake_commit_rollbacks(lake *l, arena *a, rollback_commit *const *tables, size_t count,
                             replacement_commit *all, error *err) {
    amendment_list *amendments = NEW(a, amendment_list);
    for (size_t t = 0; t < count; t++) {
        const rollback_commit *own = tables[t];
        const amendment m = {tables[t], NEW_ARRAY(a, int64_t, own->count)};
        for (size_t i = 0; i < own->count; i++)
            m.spec_ids[i] = own->items[i]->partition.spec_id;
        LIST_ADD(a, amendments, m);
    }
    all->amend = amend;
    all->context = amendments;
    return lake_commit_replacements(l, a, all, err);
}
