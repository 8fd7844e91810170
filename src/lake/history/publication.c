/* A published table has only columns, files and statistics. Dropping and purging also cover what
 * another writer may have added to it. */
#include "lake/history/publication.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "lake/catalog/create.h"
#include "lake/catalog/transaction.h"
#include "lake/history/snapshots.h"
#include "lake/state/own_tables.h"

#include <inttypes.h>

enum {
    PUBLICATION_VERSION = 1
};

static const own_table record_table = {
    "dredge_published",
    "version BIGINT, owner VARCHAR, refresh VARCHAR, snapshot_id BIGINT, unscrubbed BIGINT"};

/* The rows that belong to a table. Those that are versioned end when it is dropped. */
static const struct {
    const char *table, *key;
    bool versioned, of_file;
} parts[] = {
    {"ducklake_file_column_stats", "table_id", false, true},
    {"ducklake_file_variant_stats", "table_id", false, true},
    {"ducklake_file_partition_value", "table_id", false, true},
    {"ducklake_delete_file", "table_id", true, true},
    {"ducklake_data_file", "table_id", true, true},
    {"ducklake_table", "table_id", true, false},
    {"ducklake_column", "table_id", true, false},
    {"ducklake_column_tag", "table_id", true, false},
    {"ducklake_tag", "object_id", true, false},
    {"ducklake_partition_info", "table_id", true, false},
    {"ducklake_sort_info", "table_id", true, false},
    {"ducklake_partition_column", "table_id", false, false},
    {"ducklake_sort_expression", "table_id", false, false},
    {"ducklake_column_mapping", "table_id", false, false},
    {"ducklake_inlined_data_tables", "table_id", false, false},
    {"ducklake_schema_versions", "table_id", false, false},
    {"ducklake_table_column_stats", "table_id", false, false},
    {"ducklake_table_stats", "table_id", false, false},
};

status lake_read_publication(publication *out, arena *a, lake *l, error *err) {
    *out = (publication){.snapshot = NONE};
    bool exists;
    TRY(lake_find_own_table(&exists, l, &record_table, err));
    if (!exists)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT version, owner, refresh, snapshot_id, unscrubbed FROM dredge_published",
                  SQL_NO_ARGS, err));
    if (!rows_next(rows))
        return OK;
    if (rows_int(rows, 0) > PUBLICATION_VERSION)
        return fail(err, UNSUPPORTED, "a newer dredge has published to %s; upgrade dredge",
                    l->label);
    *out = (publication){arena_strdup(a, rows_text(rows, 1)), arena_strdup(a, rows_text(rows, 2)),
                         rows_int(rows, 3), rows_int(rows, 4) != 0};
    return OK;
}

static const char *table_path(arena *a, const lake *l) {
    return arena_printf(a, "published-%s/", l->mark);
}

const char *lake_published_folder(arena *a, const lake *l) {
    return arena_printf(a, "%s" FIRST_SCHEMA_PATH "%s", l->data_path, table_path(a, l));
}

status lake_find_unpublished(const char **name, arena *a, lake *l, bool dropped_too, error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        arena_printf(a,
                     "SELECT name FROM (SELECT table_name AS name, end_snapshot"
                     " FROM ducklake_table WHERE coalesce(path, '') <> ? UNION ALL"
                     " SELECT view_name, end_snapshot FROM ducklake_view) named %s LIMIT 1",
                     dropped_too ? "" : "WHERE end_snapshot IS NULL"),
        SQL_ARGS(sql_text(table_path(a, l))), err));
    *name = rows_next(rows) ? rows_text(rows, 0) : NULL;
    return OK;
}

static status write_summary(lake *l, arena *a, int64_t table_id, const table_summary *summary,
                            error *err) {
    const sql_value id = sql_int(table_id);
    TRY(sql_exec(l->db,
                 "UPDATE ducklake_table_stats SET record_count = ?, file_size_bytes = ?"
                 " WHERE table_id = ?",
                 SQL_ARGS(sql_int(summary->rows), sql_int(summary->bytes), id), err));
    TRY(sql_exec(l->db, "DELETE FROM ducklake_table_column_stats WHERE table_id = ?", SQL_ARGS(id),
                 err));
    sql_bulk *bounds =
        sql_bulk_open(a, l->db, "ducklake_table_column_stats",
                      "table_id, column_id, contains_null, contains_nan, min_value, max_value");
    for (size_t i = 0; i < summary->bounds.count; i++) {
        const column_stats *s = &summary->bounds.items[i];
        const sql_value nan = s->contains_nan == NONE ? sql_null() : sql_bool(s->contains_nan);
        TRY(sql_bulk_add(bounds,
                         SQL_ARGS(id, sql_int(s->column_id), sql_bool(s->nulls != 0), nan,
                                  sql_text(s->min), sql_text(s->max)),
                         err));
    }
    return sql_bulk_finish(bounds, err);
}

/* One attempt at the commit. */
typedef struct committer {
    lake *lake;
    arena *arena;
    lake_head head; /* as the commit leaves it */
    buffer tokens;
    registration *files;
} committer;

static void add_token(committer *c, const char *kind, const char *subject) {
    buffer_separate(&c->tokens, ",");
    buffer_printf(&c->tokens, "%s:%s", kind, subject);
}

static void add_id_token(committer *c, const char *kind, int64_t id) {
    add_token(c, kind, arena_printf(c->arena, "%" PRId64, id));
}

static status end_rows(const committer *c, const char *table, const char *key, int64_t id,
                       error *err) {
    return sql_exec(c->lake->db,
                    arena_printf(c->arena,
                                 "UPDATE %s SET end_snapshot = ? WHERE end_snapshot IS NULL"
                                 " AND %s = ?",
                                 table, key),
                    SQL_ARGS(sql_int(c->head.snapshot), sql_int(id)), err);
}

static status drop_table(committer *c, int64_t id, error *err) {
    add_id_token(c, "dropped_table", id);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].versioned)
            TRY(end_rows(c, parts[i].table, parts[i].key, id, err));
    return OK;
}

/* All schemas that a refresh makes have the first one's path, so that no folder keeps a name. */
static status find_schema(int64_t *id, committer *c, const char *name, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, c->arena, c->lake->db,
                  "SELECT schema_id, path, path_is_relative FROM ducklake_schema"
                  " WHERE end_snapshot IS NULL AND lower(schema_name) = lower(?)",
                  SQL_ARGS(sql_text(name)), err));
    if (rows_next(rows)) {
        *id = rows_int(rows, 0);
        if (text_equal(rows_text(rows, 1), FIRST_SCHEMA_PATH) && rows_bool(rows, 2))
            return OK;
        return fail(err, INVALID, "%s has a schema %s that publish did not make; drop it",
                    c->lake->label, name);
    }
    *id = c->head.next_catalog_id++;
    add_token(c, "created_schema", sql_quote_name(c->arena, name));
    return sql_exec(c->lake->db,
                    "INSERT INTO ducklake_schema (schema_id, schema_uuid, begin_snapshot,"
                    " schema_name, path, path_is_relative) VALUES (?, ?, ?, ?, ?, ?)",
                    SQL_ARGS(sql_int(*id), sql_text(crypto_uuid(c->arena)),
                             sql_int(c->head.snapshot), sql_text(name), sql_text(FIRST_SCHEMA_PATH),
                             sql_bool(true)),
                    err);
}

static status drop_empty_schemas(committer *c, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, c->arena, c->lake->db,
                  "SELECT schema_id FROM ducklake_schema WHERE end_snapshot IS NULL AND path = ?"
                  " AND schema_id > 0 AND schema_id NOT IN"
                  " (SELECT schema_id FROM ducklake_table WHERE end_snapshot IS NULL"
                  " UNION SELECT schema_id FROM ducklake_macro WHERE end_snapshot IS NULL)",
                  SQL_ARGS(sql_text(FIRST_SCHEMA_PATH)), err));
    while (rows_next(rows)) {
        add_id_token(c, "dropped_schema", rows_int(rows, 0));
        TRY(end_rows(c, "ducklake_schema", "schema_id", rows_int(rows, 0), err));
    }
    return OK;
}

static status add_columns(sql_bulk *rows, const committer *c, int64_t table_id,
                          const column *parent, error *err) {
    for (size_t i = 0; i < parent->child_count; i++) {
        const column *child = &parent->children[i];
        TRY(sql_bulk_add(rows,
                         SQL_ARGS(sql_int(child->id), sql_int(c->head.snapshot), sql_int(table_id),
                                  sql_int(child->id), sql_text(column_part_name(parent, i)),
                                  sql_text(child->type), sql_text("NULL"), sql_bool(true),
                                  sql_optional(parent->id),
                                  sql_text(child->child_count ? "" : "literal"),
                                  sql_text("duckdb")),
                         err));
        TRY(add_columns(rows, c, table_id, child, err));
    }
    return OK;
}

static status create_table(int64_t *id, committer *c, const published_table *t, error *err) {
    arena *a = c->arena;
    sql *db = c->lake->db;
    int64_t schema_id;
    TRY(find_schema(&schema_id, c, t->schema, err));
    *id = c->head.next_catalog_id++;
    add_token(c, "created_table",
              arena_printf(a, "%s.%s", sql_quote_name(a, t->schema), sql_quote_name(a, t->name)));
    const sql_value table = sql_int(*id), begin = sql_int(c->head.snapshot);
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_table (table_id, table_uuid, begin_snapshot, schema_id,"
                 " table_name, path, path_is_relative) VALUES (?, ?, ?, ?, ?, ?, ?)",
                 SQL_ARGS(table, sql_text(crypto_uuid(a)), begin, sql_int(schema_id),
                          sql_text(t->name), sql_text(table_path(a, c->lake)), sql_bool(true)),
                 err));
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_schema_versions (begin_snapshot, schema_version, table_id)"
                 " VALUES (?, ?, ?)",
                 SQL_ARGS(begin, sql_int(c->head.schema_version), table), err));
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_table_stats (table_id, record_count, next_row_id,"
                 " file_size_bytes) VALUES (?, 0, 0, 0)",
                 SQL_ARGS(table), err));
    sql_bulk *columns = sql_bulk_open(
        a, db, "ducklake_column",
        "column_id, begin_snapshot, table_id, column_order, column_name, column_type,"
        " default_value, nulls_allowed, parent_column, default_value_type, default_value_dialect");
    TRY(add_columns(columns, c, *id, t->columns, err));
    return sql_bulk_finish(columns, err);
}

static status write_table(committer *c, const published_table *t, error *err) {
    lake *l = c->lake;
    lake_table table = {.id = t->id, .name = t->name, .folder = lake_published_folder(c->arena, l)};
    if (t->id == NONE)
        TRY(create_table(&table.id, c, t, err));
    if (t->ended_files.count)
        add_id_token(c, "deleted_from_table", table.id);
    for (size_t i = 0; i < t->ended_files.count; i++)
        TRY(end_rows(c, "ducklake_data_file", "data_file_id", t->ended_files.items[i], err));
    if (t->files.count)
        add_id_token(c, "inserted_into_table", table.id);
    int64_t next_row_id;
    TRY(sql_query_int(&next_row_id, l->db,
                      "SELECT next_row_id FROM ducklake_table_stats WHERE table_id = ?",
                      SQL_ARGS(sql_int(table.id)), err));
    for (size_t i = 0; i < t->files.count; i++) {
        new_file f = t->files.items[i];
        f.data.begin = c->head.snapshot;
        f.row_id_start = next_row_id;
        next_row_id += f.data.rows;
        TRY(register_data_file(c->files, &table, &(partition){.spec_id = NONE}, &f, err));
    }
    TRY(sql_exec(l->db, "UPDATE ducklake_table_stats SET next_row_id = ? WHERE table_id = ?",
                 SQL_ARGS(sql_int(next_row_id), sql_int(table.id)), err));
    return write_summary(l, c->arena, table.id, &t->summary, err);
}

static status write_snapshot(const committer *c, const publication *record, error *err) {
    sql *db = c->lake->db;
    const sql_value id = sql_int(c->head.snapshot);
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_snapshot (snapshot_id, snapshot_time, schema_version,"
                 " next_catalog_id, next_file_id) VALUES (?, ?, ?, ?, ?)",
                 SQL_ARGS(id, sql_text(time_format_sql(c->arena, clock_now_us())),
                          sql_int(c->head.schema_version), sql_int(c->head.next_catalog_id),
                          sql_int(c->head.next_file_id)),
                 err));
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made, author,"
                 " commit_message) VALUES (?, ?, 'dredge', 'dredge publish')",
                 SQL_ARGS(id, sql_text(buffer_text(&c->tokens))), err));
    TRY(sql_exec(db, "DELETE FROM dredge_published", SQL_NO_ARGS, err));
    return sql_exec(db, "INSERT INTO dredge_published VALUES (?, ?, ?, ?, ?)",
                    SQL_ARGS(sql_int(PUBLICATION_VERSION), sql_text(record->owner),
                             sql_text(record->refresh), id, sql_int(record->unscrubbed)),
                    err);
}

static status write_refresh(lake *l, arena *a, void *context, error *err) {
    const refresh_commit *commit = context;
    committer c = {.lake = l, .arena = a, .tokens = {.arena = a}};
    TRY(lake_read_head(&c.head, l, err));
    if (++c.head.snapshot != commit->record.snapshot)
        return fail(err, FAILED, "another writer has changed %s meanwhile; publish again",
                    l->label);
    c.files = lake_start_registration(l, a, c.head.next_file_id);
    c.head.next_file_id++; /* readers cache statistics under it */
    bool redefines = commit->dropped_tables.count > 0;
    for (size_t i = 0; i < commit->tables.count; i++) {
        redefines |= commit->tables.items[i].id == NONE;
        c.head.next_file_id += (int64_t)commit->tables.items[i].files.count;
    }
    c.head.schema_version += redefines;
    for (size_t i = 0; i < commit->dropped_tables.count; i++)
        TRY(drop_table(&c, commit->dropped_tables.items[i], err));
    for (size_t i = 0; i < commit->tables.count; i++)
        TRY(write_table(&c, &commit->tables.items[i], err));
    TRY(registration_finish(c.files, err));
    if (redefines)
        TRY(drop_empty_schemas(&c, err));
    return write_snapshot(&c, &commit->record, err);
}

status lake_commit_refresh(lake *l, refresh_commit *commit, error *err) {
    TRY(lake_create_own_table(l, &record_table, err));
    const status result = lake_write(l, write_refresh, commit, err);
    if (result != IN_DOUBT)
        return result;
    SCRATCH(a);
    publication now;
    TRY(lake_read_publication(&now, a, l, err));
    return text_equal(now.refresh, commit->record.refresh)
               ? OK
               : fail(err, FAILED, "the commit to %s was lost; publish again", l->label);
}

status lake_plan_purge(purge *out, arena *a, lake *l, int64_t oldest_kept, error *err) {
    *out = (purge){.oldest_kept = oldest_kept};
    const sql_value kept = sql_int(oldest_kept);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT table_id FROM ducklake_table GROUP BY table_id"
                  " HAVING count(end_snapshot) = count(*) AND max(end_snapshot) <= ? ORDER BY 1",
                  SQL_ARGS(kept), err));
    while (rows_next(rows))
        LIST_ADD(a, &out->dead_tables, rows_int(rows, 0));
    TRY(sql_query(&rows, a, l->db,
                  "SELECT DISTINCT table_id FROM ducklake_data_file WHERE end_snapshot <= ?",
                  SQL_ARGS(kept), err));
    while (rows_next(rows))
        if (!int64_list_has(&out->dead_tables, rows_int(rows, 0)))
            LIST_ADD(a, &out->thinned, (published_table){.id = rows_int(rows, 0)});
    return OK;
}

static status purge_table(lake *l, arena *a, int64_t id, error *err) {
    sql_rows *inlined;
    TRY(sql_query(&inlined, a, l->db,
                  "SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = ?",
                  SQL_ARGS(sql_int(id)), err));
    while (rows_next(inlined))
        TRY(lake_drop_table(l, a, rows_text(inlined, 0), err));
    TRY(lake_drop_table(l, a, arena_printf(a, "ducklake_inlined_delete_%" PRId64, id), err));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(sql_exec(l->db,
                     arena_printf(a, "DELETE FROM %s WHERE %s = ?", parts[i].table, parts[i].key),
                     SQL_ARGS(sql_int(id)), err));
    return OK;
}

static status write_purge(lake *l, arena *a, void *context, error *err) {
    static const char *const history[] = {
        "DELETE FROM ducklake_view WHERE end_snapshot <= ?",
        "DELETE FROM ducklake_schema WHERE end_snapshot <= ? AND schema_id > 0",
        "DELETE FROM ducklake_snapshot_changes WHERE snapshot_id < ?",
        "DELETE FROM ducklake_snapshot WHERE snapshot_id < ?",
    };
    const purge *plan = context;
    const sql_value kept = sql_int(plan->oldest_kept);
    for (size_t i = 0; i < plan->dead_tables.count; i++)
        TRY(purge_table(l, a, plan->dead_tables.items[i], err));
    for (size_t i = 0; parts[i].of_file && plan->thinned.count; i++)
        TRY(sql_exec(l->db,
                     arena_printf(a,
                                  "DELETE FROM %s WHERE data_file_id IN (SELECT data_file_id"
                                  " FROM ducklake_data_file WHERE end_snapshot <= ?)",
                                  parts[i].table),
                     SQL_ARGS(kept), err));
    for (size_t i = 0; i < plan->thinned.count; i++)
        TRY(write_summary(l, a, plan->thinned.items[i].id, &plan->thinned.items[i].summary, err));
    for (size_t i = 0; i < COUNT_OF(history); i++)
        TRY(sql_exec(l->db, history[i], SQL_ARGS(kept), err));
    if (!plan->dead_tables.count && !plan->thinned.count)
        return OK;
    return sql_exec(l->db, "UPDATE dredge_published SET unscrubbed = 1", SQL_NO_ARGS, err);
}

status lake_purge(lake *l, purge *plan, error *err) {
    return lake_write(l, write_purge, plan, err);
}

static status note_scrub(lake *l, arena *a, void *context, error *err) {
    (void)a;
    (void)context;
    return sql_exec(l->db, "UPDATE dredge_published SET unscrubbed = 0", SQL_NO_ARGS, err);
}

status lake_scrub(lake *l, error *err) {
    int64_t freed_bytes;
    if (l->catalog_file)
        TRY(sql_vacuum(&freed_bytes, l->db, VACUUM_NOW, err));
    return lake_write(l, note_scrub, NULL, err);
}

status lake_list_file_names(text_list *out, arena *a, lake *l, bool only_live, error *err) {
    *out = (text_list){0};
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db,
                  "SELECT path, end_snapshot FROM ducklake_data_file"
                  " UNION ALL SELECT path, end_snapshot FROM ducklake_delete_file",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        if (rows_text(rows, 0) && (!only_live || rows_int(rows, 1) == NONE))
            LIST_ADD(a, out, arena_strdup(a, path_name(rows_text(rows, 0))));
    LIST_SORT(out, compare_text);
    return OK;
}
