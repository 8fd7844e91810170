/* A lake under the ducklake extension: choosing that engine, making its calls, and foreseeing
 * what they would do. */
#include "lake/catalog/delegated.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/format.h"
#include "lake/files/files.h"
#include "lake/inlined/inlined.h"
#include "lake/tables/layout.h"
#include "sql/address.h"
#include "sql/duckdb/extras.h"
#include "sql/traits.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* Only the extension of DuckDB 2.0 attaches it. Whatever is wrong, the extension will report. */
static bool needs_newer_duckdb(const sql_config *catalog, const char *label) {
    SCRATCH(a);
    sql_config direct = *catalog;
    direct.delegated = false;
    direct.read_only = true;
    lake probe = {.label = label};
    error unknown;
    return !sql_traits_of(catalog)->by_extension &&
           sql_open(&probe.db, a, &direct, &unknown) == OK &&
           lake_read_format(&probe.format, &probe, &unknown) == OK &&
           lake_formats[probe.format].needs_newer_duckdb;
}

status lake_choose_engine(sql_config *catalog, lake *l, const lake_config *config, error *err) {
    const char *engine = config->engine ? text_trim(l->arena, config->engine) : NULL;
    catalog->delegated = engine && strcasecmp(engine, "duckdb") == 0;
    catalog->data_path = config->data_path;
    if (engine && !catalog->delegated && strcasecmp(engine, "native") != 0)
        return fail(err, INVALID, "--engine: \"%.200s\" is no engine; give native or duckdb",
                    engine);
    TRY(sql_parse_address(catalog, &l->label, l->arena, config->address, err));
    l->on_motherduck = sql_traits_of(catalog)->hosted;
    l->managed = catalog->managed != NULL;
    if (l->managed && (l->mode == LAKE_MAINTAIN || l->mode == LAKE_REHEARSE)) {
        if (engine && !catalog->delegated)
            return fail(err, UNSUPPORTED,
                        "the native engine cannot maintain %s; give --engine duckdb, or if its "
                        "files are in your own bucket, name it as ducklake:md:%s",
                        l->label, catalog->target);
        if (config->data_path)
            return fail(err, INVALID,
                        "MotherDuck chooses the data path of %s; leave out --data-path", l->label);
        catalog->delegated = true;
    }
    if (catalog->delegated) {
        catalog->prefers_newer = needs_newer_duckdb(catalog, l->label);
        l->delegated = NEW(l->arena, delegation);
        *l->delegated = (delegation){.name = l->managed ? catalog->managed : SQL_DELEGATED_LAKE,
                                     .has_lock = !sql_traits_of(catalog)->by_extension,
                                     .storage = config->storage};
    }
    return OK;
}

status delegated_set_limits(lake *l, int threads, int64_t memory_bytes, error *err) {
    if (l->managed)
        return OK;
    TRY(sql_exec(l->db, arena_printf(l->arena, "SET threads = %d", threads), SQL_NO_ARGS, err));
    return sql_exec(l->db,
                    arena_printf(l->arena, "SET memory_limit = '%" PRId64 "B'", memory_bytes),
                    SQL_NO_ARGS, err);
}

static status open_bucket(lake *l, error *err) {
    bucket_access *bucket = NEW(l->arena, bucket_access);
    TRY(bucket_access_open(bucket, l->arena, &l->delegated->storage, l->data_path, err));
    const bool is_azure = bucket->service == SERVICE_AZURE;
    if (is_azure)
        TRY(sql_duckdb_load(l->db, "azure", err));
    if (!is_azure || l->encrypted)
        TRY(sql_duckdb_load(l->db, "httpfs", err));
    if (!is_azure && bucket->ca_file)
        TRY(sql_exec(l->db,
                     arena_printf(l->arena, "SET GLOBAL ca_cert_file = %s",
                                  sql_quote_text(l->arena, bucket->ca_file)),
                     SQL_NO_ARGS, err));
    l->delegated->bucket = bucket;
    return OK;
}

static void add_azure_fields(buffer *text, const bucket_access *bucket, credentials keys) {
    arena *a = text->arena;
    const char *service = strstr(bucket->host, ".blob."), *scheme = bucket->tls ? "https" : "http";
    if (bucket->proof == PROOF_TOKEN) {
        buffer_printf(text, "TYPE azure, PROVIDER access_token, ACCESS_TOKEN %s, ACCOUNT_NAME %s",
                      sql_quote_text(a, keys.session_token), sql_quote_text(a, bucket->account));
        const char *domain = strchr(bucket->host, '.'); /* DuckDB puts the account before it */
        if (domain)
            buffer_printf(text, ", ENDPOINT %s", sql_quote_text(a, domain + 1));
        return;
    }
    buffer connection = {.arena = a};
    buffer_printf(&connection, "DefaultEndpointsProtocol=%s;AccountName=%s;BlobEndpoint=%s://%s%s",
                  scheme, bucket->account, scheme, bucket->host, bucket->base_path);
    if (service)
        buffer_printf(&connection, ";EndpointSuffix=%s", service + strlen(".blob."));
    if (bucket->proof == PROOF_KEY)
        buffer_printf(&connection, ";AccountKey=%s", keys.secret);
    else
        buffer_printf(&connection, ";SharedAccessSignature=%s", keys.session_token);
    buffer_printf(text, "TYPE azure, CONNECTION_STRING %s",
                  sql_quote_text(a, buffer_text(&connection)));
}

static void add_s3_fields(buffer *text, const bucket_access *bucket, credentials keys) {
    arena *a = text->arena;
    const char *const fields[][2] = {
        {"KEY_ID", keys.key_id},
        {"SECRET", keys.secret},
        {"SESSION_TOKEN", keys.session_token},
        {"REGION", bucket->region},
        {"ENDPOINT", arena_printf(a, "%s%s", bucket->host, bucket->base_path)},
        {"URL_STYLE", bucket->path_style ? "path" : "vhost"},
        {"KMS_KEY_ID", bucket->kms_key_id},
    };
    buffer_printf(text, "TYPE s3, USE_SSL %s", bucket->tls ? "true" : "false");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i][1])
            buffer_printf(text, ", %s %s", fields[i][0], sql_quote_text(a, fields[i][1]));
    if (bucket->requester_pays)
        buffer_add(text, ", REQUESTER_PAYS true");
}

const char *delegated_secret_statement(arena *a, const char *name, const char *scope,
                                       const bucket_access *bucket, credentials keys) {
    buffer text = {.arena = a};
    buffer_printf(&text, "CREATE OR REPLACE TEMPORARY SECRET %s (", name);
    (bucket->service == SERVICE_AZURE ? add_azure_fields : add_s3_fields)(&text, bucket, keys);
    const text_list scopes = bucket_path_spellings(a, scope);
    for (size_t i = 0; i < scopes.count; i++)
        buffer_printf(&text, "%s%s", i ? ", " : ", SCOPE [", sql_quote_text(a, scopes.items[i]));
    buffer_add(&text, "])");
    return buffer_text(&text);
}

status delegated_reach_storage(lake *l, error *err) {
    if (l->managed)
        return OK;
    bucket_service service;
    if (!bucket_path_split(&service, l->data_path)) /* httpfs also holds the cipher */
        return l->encrypted ? sql_duckdb_load(l->db, "httpfs", err) : OK;
    const status opened = l->delegated->bucket ? OK : open_bucket(l, err);
    if (opened == UNSUPPORTED && service == SERVICE_AZURE) /* DuckDB uses its own secret */
        return l->encrypted ? sql_duckdb_load(l->db, "httpfs", err) : OK;
    TRY(opened);
    SCRATCH(a);
    const bucket_access *bucket = l->delegated->bucket;
    credentials keys;
    TRY(bucket_credentials(&keys, a, bucket, false, err));
    return sql_exec(l->db,
                    delegated_secret_statement(a, "dredge_bucket", l->data_path, bucket, keys),
                    SQL_NO_ARGS, err);
}

status delegated_set_option(lake *l, const char *key, const char *value, error *err) {
    arena *a = l->arena;
    return sql_exec(l->db,
                    arena_printf(a, "CALL %s.set_option(%s, %s)",
                                 sql_quote_name(a, l->delegated->name), sql_quote_text(a, key),
                                 sql_quote_text(a, value)),
                    SQL_NO_ARGS, err);
}

static status make_call(sql_rows **out, arena *a, lake *l, const char *function,
                        const char *arguments, error *err) {
    return sql_query(out, a, l->db,
                     arena_printf(a, "CALL ducklake_%s(%s, %s)", function,
                                  sql_quote_text(a, l->delegated->name), arguments),
                     SQL_NO_ARGS, err);
}

typedef struct table_size {
    int64_t live_bytes, last_file_id, newer_files, newer_bytes;
} table_size;

static status measure(table_size *out, arena *a, lake *l, const lake_table *table, int64_t after_id,
                      error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT coalesce(sum(file_size_bytes) FILTER (end_snapshot IS NULL), 0),"
                  " max(data_file_id), count(*) FILTER (data_file_id > ?),"
                  " coalesce(sum(file_size_bytes) FILTER (data_file_id > ?), 0)"
                  " FROM ducklake_data_file WHERE table_id = ?",
                  SQL_ARGS(sql_int(after_id), sql_int(after_id), sql_int(table->id)), err));
    rows_next(rows);
    *out = (table_size){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2), rows_int(rows, 3)};
    return OK;
}

static status call_on_table(sql_rows **out, arena *a, lake *l, compaction_call call,
                            const lake_table *table, bool full, error *err) {
    const size_t schema_bytes = strlen(table->name) - strlen(table->short_name) - 1;
    const char *schema = sql_quote_text(a, arena_strndup(a, table->name, schema_bytes));
    const char *name = sql_quote_text(a, table->short_name);
    const char *threshold = full && call == CALL_REWRITE ? ", delete_threshold => 0" : "";
    if (call == CALL_FLUSH)
        return make_call(out, a, l, "flush_inlined_data",
                         arena_printf(a, "table_name => %s, schema_name => %s", name, schema), err);
    return make_call(out, a, l, call == CALL_MERGE ? "merge_adjacent_files" : "rewrite_data_files",
                     arena_printf(a, "%s, schema => %s%s", name, schema, threshold), err);
}

status delegated_compact(compaction_outcome *out, arena *a, lake *l, compaction_call call,
                         const lake_table *table, bool full, error *err) {
    enum {
        COUNT_COLUMN = 2 /* rows flushed, or files read */
    };
    *out = (compaction_outcome){0};
    if (call == CALL_FLUSH) /* which does not tell of the deletes that it moves */
        TRY(delegated_project(out, a, l, call, table, (compaction_limits){0}, err));
    table_size before, after;
    sql_rows *rows;
    TRY(measure(&before, a, l, table, NONE, err));
    TRY(call_on_table(&rows, a, l, call, table, full, err));
    int64_t count = 0;
    while (rows_columns(rows) > COUNT_COLUMN && rows_next(rows))
        count += MAX(rows_int(rows, COUNT_COLUMN), 0);
    TRY(measure(&after, a, l, table, before.last_file_id, err));
    out->files_out = count ? after.newer_files : 0;
    out->bytes_out = count ? after.newer_bytes : 0;
    if (call == CALL_FLUSH) {
        out->rows_flushed = count;
    } else if (count) {
        out->files_in = count;
        out->bytes_in = MAX(before.live_bytes + after.newer_bytes - after.live_bytes, 0);
    }
    return OK;
}

status delegated_expire(lake *l, const int64_t *snapshots, size_t count, error *err) {
    SCRATCH(a);
    buffer list = {.arena = a};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s%" PRId64, i ? ", " : "", snapshots[i]);
    sql_rows *rows;
    return make_call(&rows, a, l, "expire_snapshots",
                     arena_printf(a, "versions => [%s]", buffer_text(&list)), err);
}

status delegated_delete(text_list *paths, arena *a, lake *l, deletion_call call, int64_t cutoff_us,
                        bool dry_run, error *err) {
    *paths = (text_list){0};
    sql_rows *rows;
    TRY(make_call(&rows, a, l, call == CALL_CLEANUP ? "cleanup_old_files" : "delete_orphaned_files",
                  arena_printf(a, "older_than => TIMESTAMPTZ '%s', dry_run => %s",
                               time_format_sql(a, cutoff_us), dry_run ? "true" : "false"),
                  err));
    while (rows_next(rows))
        LIST_ADD(a, paths, arena_strdup(a, rows_text(rows, 0)));
    return OK;
}

/* What the catalog of a delegated lake says about calls that have not been made. */

static status add_rows(int64_t *sum, arena *a, lake *l, const char *table, error *err) {
    int64_t count;
    TRY(sql_query_int(&count, l->db,
                      arena_printf(a, "SELECT count(*) FROM %s", sql_quote_name(a, table)),
                      SQL_NO_ARGS, err));
    *sum += count;
    return OK;
}

static status project_flush(compaction_outcome *out, arena *a, lake *l, const lake_table *table,
                            error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = ?",
                  SQL_ARGS(sql_int(table->id)), err));
    while (rows_next(rows)) {
        const int64_t before = out->rows_flushed;
        TRY(add_rows(&out->rows_flushed, a, l, rows_text(rows, 0), err));
        out->files_out += out->rows_flushed > before;
    }
    text_list columns;
    const char *deletes = lake_inlined_deletes_name(a, table->id);
    TRY(sql_list_columns(&columns, a, l->db, deletes, err));
    return columns.count ? add_rows(&out->deletes_flushed, a, l, deletes, err) : OK;
}

/* The extension merges small files without deletes, within a partition. */
static status project_merge(compaction_outcome *out, arena *a, lake *l, const lake_table *table,
                            int64_t target_bytes, error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        "SELECT count(*), sum(file_size_bytes) FROM ducklake_data_file f LEFT JOIN"
        " (SELECT data_file_id, list(partition_value ORDER BY partition_key_index) AS part"
        "  FROM ducklake_file_partition_value WHERE table_id = ? GROUP BY 1) p"
        " USING (data_file_id)"
        " WHERE table_id = ? AND end_snapshot IS NULL AND file_size_bytes < ? AND NOT"
        " EXISTS (SELECT 1 FROM ducklake_delete_file d"
        "  WHERE d.data_file_id = f.data_file_id) GROUP BY partition_id, part",
        SQL_ARGS(sql_int(table->id), sql_int(table->id), sql_int(target_bytes)), err));
    while (rows_next(rows)) {
        const int64_t files = rows_int(rows, 0), bytes = rows_int(rows, 1);
        const int64_t merged = bytes / MAX(target_bytes, 1) + 1;
        if (merged >= files)
            continue;
        out->files_in += files;
        out->files_out += merged;
        out->bytes_in += bytes;
        out->bytes_out += bytes;
    }
    return OK;
}

static status project_rewrite(compaction_outcome *out, arena *a, lake *l, const lake_table *table,
                              double threshold, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT f.file_size_bytes, f.record_count, d.delete_count"
                  " FROM ducklake_data_file f JOIN ducklake_delete_file d USING (data_file_id)"
                  " WHERE f.table_id = ? AND f.end_snapshot IS NULL AND d.end_snapshot IS NULL"
                  " AND f.record_count > 0",
                  SQL_ARGS(sql_int(table->id)), err));
    while (rows_next(rows)) {
        const double share = (double)rows_int(rows, 2) / (double)rows_int(rows, 1);
        if (share < threshold)
            continue;
        out->files_in++;
        out->files_out += share < 1;
        out->bytes_in += rows_int(rows, 0);
        out->bytes_out += (int64_t)((double)rows_int(rows, 0) * MAX(1 - share, 0));
    }
    return OK;
}

status delegated_project(compaction_outcome *out, arena *a, lake *l, compaction_call call,
                         const lake_table *table, compaction_limits limits, error *err) {
    *out = (compaction_outcome){0};
    if (call == CALL_FLUSH)
        return project_flush(out, a, l, table, err);
    return call == CALL_MERGE ? project_merge(out, a, l, table, limits.target_file_bytes, err)
                              : project_rewrite(out, a, l, table, limits.rewrite_threshold, err);
}

status delegated_read_inputs(sql_rows **out, arena *a, lake *l, compaction_call call,
                             const lake_table *table, compaction_limits limits, error *err) {
    const int64_t small_bytes = call == CALL_MERGE ? limits.target_file_bytes : 0;
    return sql_query(
        out, a, l->db,
        "WITH deletes AS (FROM ducklake_delete_file"
        " WHERE table_id = ? AND end_snapshot IS NULL AND ?)"
        " SELECT delete_file_id, path, path_is_relative, file_size_bytes FROM deletes"
        " UNION ALL SELECT data_file_id, path, path_is_relative, file_size_bytes"
        " FROM ducklake_data_file WHERE table_id = ? AND end_snapshot IS NULL"
        " AND (file_size_bytes < ? OR ? AND data_file_id IN (SELECT data_file_id FROM deletes))",
        SQL_ARGS(sql_int(table->id), sql_bool(call != CALL_MERGE), sql_int(table->id),
                 sql_int(small_bytes), sql_bool(call == CALL_REWRITE)),
        err);
}

#define EVERY_FILE(columns)                                                                        \
    "(SELECT " columns " FROM ducklake_data_file UNION ALL SELECT " columns                        \
    " FROM ducklake_delete_file)"

status delegated_project_expiry(int64_t *files, int64_t *bytes, arena *a, lake *l,
                                const int64_list *kept, error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        "SELECT * FROM " EVERY_FILE(
            "begin_snapshot, end_snapshot, file_size_bytes") " WHERE end_snapshot IS NOT NULL",
        SQL_NO_ARGS, err));
    *files = *bytes = 0;
    while (rows_next(rows)) {
        const int64_t begin = rows_int(rows, 0);
        const size_t at = LIST_LOWER_BOUND(kept, &begin, compare_int64);
        if (at == kept->count || kept->items[at] >= rows_int(rows, 1)) {
            ++*files;
            *bytes += MAX(rows_int(rows, 2), 0);
        }
    }
    return OK;
}

status delegated_project_orphans(text_list *paths, arena *a, lake *l, int64_t cutoff_us,
                                 error *err) {
    *paths = (text_list){0};
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        arena_printf(a,
                     "SELECT filename FROM read_blob(%s) WHERE suffix(filename, '.parquet')"
                     " AND last_modified < TIMESTAMPTZ '%s' AND parse_filename(filename)"
                     " NOT IN (SELECT parse_filename(path) FROM (FROM %s UNION ALL"
                     "  SELECT path FROM ducklake_files_scheduled_for_deletion)"
                     "  WHERE path IS NOT NULL)",
                     sql_quote_text(a, arena_printf(a, "%s**", l->data_path)),
                     time_format_sql(a, cutoff_us), EVERY_FILE("path")),
        SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, paths, arena_strdup(a, rows_text(rows, 0)));
    return OK;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(path_name(*(const char *const *)left), path_name(*(const char *const *)right));
}

status delegated_find_used(const char **used, arena *a, lake *l, const text_list *paths,
                           error *err) {
    *used = NULL;
    text_list sorted = {0};
    for (size_t i = 0; i < paths->count; i++)
        LIST_ADD(a, &sorted, paths->items[i]);
    LIST_SORT(&sorted, compare_names);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db, "SELECT path FROM " EVERY_FILE("path") " WHERE path IS NOT NULL",
                  SQL_NO_ARGS, err));
    while (!*used && rows_next(rows)) {
        const char *path = rows_text(rows, 0);
        /* A name that DuckLake gave holds a UUID, and needs no folder to tell it apart. */
        const char *tail = text_starts_with(path_name(path), "ducklake-") ? path_name(path) : path;
        tail = bucket_path_tail(tail);
        for (size_t at = LIST_LOWER_BOUND(&sorted, (const void *)&path, compare_names);
             at < sorted.count && text_equal(path_name(sorted.items[at]), path_name(path)); at++)
            if (text_ends_with(sorted.items[at], tail))
                *used = sorted.items[at];
    }
    return OK;
}

status delegated_count_files(int64_t *count, lake *l, const lake_table *table, error *err) {
    return sql_query_int(count, l->db,
                         "SELECT count(*) FROM " EVERY_FILE("table_id") " WHERE table_id = ?",
                         SQL_ARGS(sql_int(table->id)), err);
}

/* Judges by the catalog alone, since the files may be out of dredge's reach. */

static status check_flush(const char **reason, arena *a, lake *l, const lake_table *table,
                          error *err) {
    int64_t columns;
    TRY(sql_query_int(&columns, l->db,
                      "SELECT count(*) FROM ducklake_column WHERE table_id = ?"
                      " AND column_type IN ('int128', 'uint128', 'interval', 'timetz')",
                      SQL_ARGS(sql_int(table->id)), err));
    compaction_outcome planned = {0};
    if (columns)
        TRY(delegated_project(&planned, a, l, CALL_FLUSH, table, (compaction_limits){0}, err));
    if (planned.rows_flushed)
        *reason = "the extension would round its HUGEINT, INTERVAL or TIMETZ values";
    return OK;
}

/* A file that dredge wrote may have kept an older type, whenever it begins. */
static status check_history(const char **reason, arena *a, lake *l, const lake_table *table,
                            error *err) {
    table_layout *layout;
    TRY(lake_read_layout(&layout, a, l, table, err));
    const column_era *first = &layout->eras.items[layout->eras.count - 1];
    if (!first->family)
        return OK;
    while (first[-1].family == first->family)
        first--;
    int64_t files;
    TRY(sql_query_int(&files, l->db,
                      "SELECT count(*) FROM ducklake_data_file WHERE table_id = ?"
                      " AND end_snapshot IS NULL AND (begin_snapshot < ? OR path LIKE ?)",
                      SQL_ARGS(sql_int(table->id), sql_int(first->begin),
                               sql_text(arena_printf(a, "%%-d%s.parquet", l->mark))),
                      err));
    if (files)
        *reason = "the extension might cast a changed column, or fill in a default, inexactly";
    return OK;
}

/* The path of an added file may give a time without a zone. */
static status check_added(const char **reason, lake *l, const lake_table *table, error *err) {
    int64_t columns;
    TRY(sql_query_int(&columns, l->db,
                      "SELECT count(*) FROM ducklake_column c JOIN ducklake_name_mapping n"
                      " ON n.target_field_id = c.column_id AND CAST(n.is_partition AS BOOLEAN)"
                      " WHERE c.table_id = ? AND c.end_snapshot IS NULL AND c.column_type IN"
                      " ('timestamptz', 'timetz', 'interval', 'int128', 'uint128')"
                      " AND n.mapping_id IN (SELECT mapping_id FROM ducklake_data_file"
                      "  WHERE table_id = ? AND end_snapshot IS NULL)",
                      SQL_ARGS(sql_int(table->id), sql_int(table->id)), err));
    if (columns)
        *reason = "the extension might write the hive values of its added files inexactly";
    return OK;
}

status delegated_check_values(const char **reason, arena *a, lake *l, compaction_call call,
                              const lake_table *table, error *err) {
    *reason = NULL;
    if (call == CALL_FLUSH)
        return check_flush(reason, a, l, table, err);
    bool misfits;
    TRY(lake_has_misfits(&misfits, l, table->id, err));
    if (misfits)
        return fail(err, CORRUPT,
                    "it has files with partition values that do not fit their keys; run `dredge "
                    "check`");
    TRY(check_added(reason, l, table, err));
    return check_history(reason, a, l, table, err);
}
