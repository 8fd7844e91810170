/* What the catalog of a delegated lake says about calls that have not been made. */
#include "lake/delegated.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/inlined.h"

#include <string.h>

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
        bucket_service service;
        const char *in_bucket = bucket_path_split(&service, tail); /* which has several schemes */
        tail = in_bucket ? in_bucket : tail;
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
