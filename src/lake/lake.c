/* Opens a lake, and reads what every command needs: format, options and tables. */
#include "lake/lake.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "lake/catalog/delegated.h"
#include "lake/catalog/format.h"
#include "lake/catalog/rehearsal.h"
#include "lake/catalog/transaction.h"
#include "lake/catalog/transfer.h"
#include "lake/state/released.h"
#include "sql/address.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <string.h>

static status open_catalog(lake *l, arena *session, const lake_config *config, error *err) {
    sql_config catalog = {
        .schema = config->metadata_schema,
        .read_only = l->mode == LAKE_READ || l->mode == LAKE_REHEARSE,
        .memory_bytes = config->memory_bytes,
        .temp_folder = scratch_folder(l->scratch),
    };
    TRY(lake_choose_engine(&catalog, l, config, err));
    l->catalog_file = sql_is_file(&catalog) ? catalog.target : NULL;
    if (config->catalog_copy && l->mode == LAKE_READ)
        catalog.target = config->catalog_copy;
    TRY((l->mode == LAKE_MAINTAIN ? sql_open_locked : sql_open)(&l->db, session, &catalog, err));
    l->origin = l->db;
    l->metadata_schema = arena_strdup(l->arena, catalog.schema);

    text_list tables = {0};
    TRY(sql_list_tables(&tables, l->arena, l->db, err));
    for (size_t i = 0; i < tables.count; i++)
        if (text_equal(tables.items[i], "ducklake_metadata"))
            return lake_read_format(&l->format, l, err);
    return fail(err, NOT_FOUND,
                "%s holds no DuckLake%s%s; if its tables are in another schema, name that with "
                "--metadata-schema",
                l->label, config->metadata_schema ? " in the schema " : "",
                config->metadata_schema ? config->metadata_schema : "");
}

static status load_options(lake *l, arena *work, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db, "SELECT key, value, scope, scope_id FROM ducklake_metadata",
                  SQL_NO_ARGS, err));
    l->options.count = 0;
    while (rows_next(rows))
        LIST_ADD(l->arena, &l->options,
                 (lake_option){arena_strdup(l->arena, rows_text(rows, 0)),
                               arena_strdup(l->arena, rows_text(rows, 1)),
                               arena_strdup(l->arena, rows_text(rows, 2)), rows_int(rows, 3)});
    return OK;
}

static const char *as_folder(arena *a, const char *path) {
    return arena_printf(a, "%s%s", path, text_ends_with(path, "/") ? "" : "/");
}

static status find_data_path(lake *l, const char *override, bool is_copy, error *err) {
    const char *path = override ? override : lake_get_option(l, NULL, "data_path");
    if (!path || !*path)
        return fail(err, CORRUPT, "%s records no data path; give one with --data-path", l->label);
    path = file_expand_home(l->arena, path);
    l->data_path_is_relative = !override && *path != '/' && !strstr(path, "://");
    l->data_path = as_folder(l->arena, path);
    l->data_path_as_given = l->data_path;
    if (l->delegated || l->managed) /* the extension spells paths as the catalog does */
        return OK;
    const status result = store_resolve(&l->data_path, l->arena, l->store, l->data_path, err);
    if (result != UNSUPPORTED || is_copy)
        return result;
    return fail(err, UNSUPPORTED, "%s; " SQL_DELEGATION_HINT, arena_strdup(l->arena, err->message));
}

const char *lake_mark_of(arena *a, const char *schema_uuid) {
    const char *uuid = schema_uuid ? schema_uuid : "";
    return arena_printf(a, "%08" PRIx64, crypto_hash64(uuid, strlen(uuid)) >> 32);
}

/* The oldest schema's UUID is as near to an identity as a DuckLake has. */
static status find_mark(lake *l, arena *work, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db,
                  "SELECT schema_uuid FROM ducklake_schema ORDER BY schema_id LIMIT 1", SQL_NO_ARGS,
                  err));
    l->mark = lake_mark_of(l->arena, rows_next(rows) ? rows_text(rows, 0) : NULL);
    return OK;
}

/* A lake that needs one of DuckDB's extensions stays with the release that has them. A catalog file
 * holds the older library in use, so it is opened again. */
static status choose_duckdb(lake *l, arena *session, const lake_config *config, error *err) {
    const bool in_duckdb = sql_dialect_of(l->db) == SQL_DUCKDB;
    if (l->encrypted || l->delegated || (in_duckdb && !l->catalog_file))
        return OK;
    bool wanted;
    TRY(lake_has_newer_types(&wanted, l, err));
    if (wanted)
        sql_duckdb_prefer_newer();
    if (!wanted || !in_duckdb || sql_duckdb_is_newer())
        return OK;
    arena_free(session);
    return open_catalog(l, session, config, err);
}

static status open_lake(lake *l, const lake_config *config, error *err) {
    l->first_rehearsed_id = INT64_MAX;
    SCRATCH(work);
    TRY(scratch_open(&l->scratch, l->arena, err));
    l->store = store_open(l->arena, &(store_config){.scratch = l->scratch,
                                                    .storage = config->storage,
                                                    .rehearsal = l->mode == LAKE_REHEARSE});
    const bool is_copy = l->db != NULL; /* which no other engine could take over */
    arena *session = NEW(l->arena, arena);
    arena_adopt(l->arena, session);
    TRY(is_copy ? lake_read_format(&l->format, l, err) : open_catalog(l, session, config, err));
    TRY(load_options(l, work, err));
    l->encrypted = text_equal(lake_get_option(l, NULL, "encrypted"), "true");
    if (!is_copy)
        TRY(choose_duckdb(l, session, config, err));
    TRY(find_data_path(l, config->data_path, is_copy, err));
    TRY(find_mark(l, work, err));
    if (l->mode == LAKE_REHEARSE && !l->delegated)
        TRY(lake_start_rehearsal(l, err));
    return lake_load_tables(l, err);
}

status lake_open(lake **out, arena *a, const lake_config *config, error *err) {
    *out = NEW(a, lake);
    **out = (lake){.arena = a, .mode = config->mode};
    return open_lake(*out, config, err);
}

status lake_open_copy(lake **out, arena *a, sql *duckdb, const lake_config *config, error *err) {
    *out = NEW(a, lake);
    **out = (lake){.arena = a,
                   .mode = LAKE_MAINTAIN,
                   .db = duckdb,
                   .origin = duckdb,
                   .label = "the copy of the catalog"};
    return open_lake(*out, config, err);
}

status lake_recover(lake *l, error *err) {
    return sql_recover(l->db, err);
}

/* One link of the chain from data path to schema, table and file. */
static const char *chain(arena *a, const char *above, const char *path, bool relative) {
    if (!path)
        return above;
    if (!relative)
        return arena_strdup(a, bucket_path_normalize(a, path));
    return above ? arena_printf(a, "%s%s", above, path) : NULL;
}

static lake_table read_table(lake *l, arena *work, const sql_rows *rows) {
    const char *schema = rows_text(rows, 6), *name = rows_text(rows, 2);
    const char *above =
        schema ? chain(work, l->data_path, rows_text(rows, 7), rows_bool(rows, 8)) : NULL;
    return (lake_table){
        .id = rows_int(rows, 0),
        .schema_id = rows_int(rows, 1),
        .name = arena_printf(l->arena, "%s.%s", schema ? schema : "?", name ? name : "?"),
        .short_name = arena_strdup(l->arena, name ? name : "?"),
        .folder =
            arena_strdup(l->arena, chain(work, above, rows_text(rows, 3), rows_bool(rows, 4))),
        .dropped = rows_int(rows, 5) != NONE,
    };
}

status lake_load_tables(lake *l, error *err) {
    SCRATCH(work);
    sql_rows *rows;
    const status result = sql_query(
        &rows, work, l->db,
        arena_printf(work,
                     "SELECT t.table_id, t.schema_id, t.table_name, t.path, t.path_is_relative,"
                     " t.end_snapshot, s.full_name, s.path, s.path_is_relative"
                     " FROM ducklake_table t LEFT JOIN %s s ON s.schema_id = t.schema_id"
                     " ORDER BY t.table_id, t.end_snapshot IS NULL DESC, t.begin_snapshot DESC",
                     lake_schemas_sql(l)),
        SQL_NO_ARGS, err);
    if (result == OK) {
        l->tables.items = NULL; /* those read before stay valid */
        l->tables.count = l->tables.capacity = 0;
        for (lake_table *last = NULL; rows_next(rows);) {
            const lake_table table = read_table(l, work, rows);
            if (!last || last->id != table.id) {
                LIST_ADD(l->arena, &l->tables, table);
                last = &l->tables.items[l->tables.count - 1];
            } else if (!text_equal(last->name, table.name)) {
                lake_table *earlier = NEW(l->arena, lake_table);
                *earlier = table;
                last->earlier = earlier;
                last = earlier;
            }
        }
    }
    return result;
}

const lake_table *lake_find_table(const lake *l, int64_t id) {
    const size_t at = LIST_LOWER_BOUND(&l->tables, &id, compare_int64);
    return at < l->tables.count && l->tables.items[at].id == id ? &l->tables.items[at] : NULL;
}

const char *lake_file_path(arena *a, const lake_table *table, const char *path, bool relative) {
    return path ? chain(a, table ? table->folder : NULL, path, relative) : NULL;
}

const char *lake_get_option(const lake *l, const lake_table *table, const char *key) {
    const char *of_schema = NULL, *of_lake = NULL;
    for (size_t i = 0; i < l->options.count; i++) {
        const lake_option *option = &l->options.items[i];
        if (!text_equal(option->key, key))
            continue;
        if (!option->scope)
            of_lake = option->value;
        else if (table && text_equal(option->scope, "table") && option->scope_id == table->id)
            return option->value;
        else if (table && text_equal(option->scope, "schema") &&
                 option->scope_id == table->schema_id)
            of_schema = option->value;
    }
    return of_schema ? of_schema : of_lake;
}

static status write_option(lake *l, arena *a, void *context, error *err) {
    const lake_option *option = context;
    const char *scope =
        option->scope ? arena_printf(a, "scope = 'table' AND scope_id = %" PRId64, option->scope_id)
                      : "scope IS NULL";
    TRY(sql_exec(
        l->db,
        arena_printf(a, "UPDATE ducklake_metadata SET value = ? WHERE key = ? AND %s", scope),
        SQL_ARGS(sql_text(option->value), sql_text(option->key)), err));
    if (sql_changed_rows(l->db) > 0)
        return OK;
    return sql_exec(
        l->db, "INSERT INTO ducklake_metadata (value, key, scope, scope_id) VALUES (?, ?, ?, ?)",
        SQL_ARGS(sql_text(option->value), sql_text(option->key), sql_text(option->scope),
                 sql_optional(option->scope_id)),
        err);
}

status lake_set_option(lake *l, const char *key, const char *value, error *err) {
    if (text_equal(lake_get_option(l, NULL, key), value))
        return OK;
    TRY(lake_write(l, write_option, &(lake_option){key, value, NULL, NONE}, err));
    SCRATCH(work);
    return load_options(l, work, err);
}

/* DuckLake's extension reads its options only once, so it must be the one to change them. */
status lake_set_table_option(lake *l, const lake_table *table, const char *key, const char *value,
                             error *err) {
    SCRATCH(a);
    const char *held = lake_get_option(l, table, key);
    if (text_equal(held, value) && held != lake_get_option(l, NULL, key))
        return OK;
    const char *schema =
        arena_strndup(a, table->name, strlen(table->name) - strlen(table->short_name) - 1);
    if (l->delegated)
        TRY(sql_exec(l->db,
                     arena_printf(a, "CALL %s.set_option(%s, %s, schema => %s, table_name => %s)",
                                  sql_quote_name(a, l->delegated->name), sql_quote_text(a, key),
                                  sql_quote_text(a, value), sql_quote_text(a, schema),
                                  sql_quote_text(a, table->short_name)),
                     SQL_NO_ARGS, err));
    else
        TRY(lake_write(l, write_option, &(lake_option){key, value, "table", table->id}, err));
    return load_options(l, a, err);
}

status lake_count(lake_totals *out, lake *l, error *err) {
    int64_t deleted_files, deleted_bytes; /* released, so only their rows are left */
    TRY(lake_count_deleted(&deleted_files, &deleted_bytes, l, err));
    SCRATCH(work);
    sql_rows *rows;
    const status result = sql_query(
        &rows, work, l->db,
        "SELECT (SELECT count(*) FROM ducklake_snapshot),"
        " (SELECT count(*) FROM ducklake_files_scheduled_for_deletion), count(*),"
        " coalesce(sum(bytes), 0), coalesce(sum(live), 0), coalesce(sum(live * bytes), 0)"
        " FROM (SELECT file_size_bytes AS bytes,"
        "   CASE WHEN end_snapshot IS NULL THEN 1 ELSE 0 END AS live FROM ducklake_data_file"
        "  UNION ALL SELECT d.file_size_bytes,"
        "   CASE WHEN d.end_snapshot IS NULL AND f.end_snapshot IS NULL THEN 1 ELSE 0 END"
        "  FROM ducklake_delete_file d"
        "  LEFT JOIN ducklake_data_file f ON f.data_file_id = d.data_file_id) files",
        SQL_NO_ARGS, err);
    if (result == OK && rows_next(rows))
        *out = (lake_totals){
            .taken_us = clock_now_us(),
            .snapshots = rows_int(rows, 0),
            .queued_files = rows_int(rows, 1),
            .live_files = rows_int(rows, 4),
            .live_bytes = rows_int(rows, 5),
            .history_files = rows_int(rows, 2) - rows_int(rows, 4) - deleted_files,
            .history_bytes = rows_int(rows, 3) - rows_int(rows, 5) - deleted_bytes,
            .tables = NONE,
            .catalog_bytes = NONE,
            .growth_bytes_per_day = NONE,
        };
    return result;
}
