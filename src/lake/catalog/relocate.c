/* Rewrites the paths of a catalog's copy. The work is done in `relocation_*` tables of that copy,
 * so memory does not grow with the number of files. Each new path depends only on the catalog and
 * the offered files, so a second attempt chooses the same ones. */
#include "lake/catalog/relocate.h"

#include "base/text.h"
#include "lake/catalog/id_filter.h"
#include "lake/history/expiry.h"
#include "sql/duckdb/secrets.h"

static status run_all(lake *l, const char *const *statements, size_t count, error *err) {
    for (size_t i = 0; i < count; i++)
        TRY(sql_exec(l->db, statements[i], SQL_NO_ARGS, err));
    return OK;
}

status lake_omit_tables(lake *l, int64_list *table_ids, error *err) {
    if (!table_ids->count)
        return OK;
    SCRATCH(a);
    const char *filter = id_filter(a, "table_id", table_ids);
    const char *const statements[] = {
        arena_printf(a, "DELETE FROM ducklake_delete_file WHERE %s", filter),
        arena_printf(a, "DELETE FROM ducklake_data_file WHERE %s", filter),
    };
    TRY(run_all(l, statements, COUNT_OF(statements), err));
    lake_remains remains = {.dead_tables = *table_ids};
    TRY(lake_read_snapshots(&remains.snapshots, a, l, err));
    TRY(lake_remove_dead_objects(l, &remains, err));
    return lake_remove_ownerless_rows(l, err);
}

status lake_snapshot_at(int64_t *snapshot, bool *certain, lake *l, int64_t time_us, error *err) {
    TRY(sql_query_int(snapshot, l->db,
                      "SELECT max(snapshot_id) FROM ducklake_snapshot"
                      " WHERE epoch_us(snapshot_time) <= ?",
                      SQL_ARGS(sql_int(time_us)), err));
    int64_t next;
    TRY(sql_query_int(&next, l->db,
                      "SELECT min(snapshot_id) FROM ducklake_snapshot WHERE snapshot_id > ?",
                      SQL_ARGS(sql_int(*snapshot)), err));
    *certain = *snapshot != NONE && (next == NONE || next == *snapshot + 1);
    return OK;
}

status relocation_begin(relocation *out, arena *a, lake *l, error *err) {
    static const char *const statements[] = {
        "SET force_compression = 'uncompressed'", /* the copy is not kept */
        ("CREATE TABLE relocation_offered (path VARCHAR, outside BOOLEAN, kind VARCHAR,"
         " file_id BIGINT, bytes BIGINT, sha256 VARCHAR)"),
        "CREATE TABLE relocation_found (path VARCHAR, bytes BIGINT)",
        /* Whether a relative path stays below its folder, and has only one spelling. */
        "CREATE TEMP MACRO descends(p) AS NOT regexp_matches(p, '^/|//|(^|/)[.][.]?(/|$)')",
        /* A full path as seen from a folder, or NULL. */
        ("CREATE TEMP MACRO below(folder, p) AS CASE WHEN starts_with(p, folder)"
         " AND descends(p[length(folder) + 1:]) THEN p[length(folder) + 1:] END"),
        ("CREATE TEMP MACRO chained(folder, p, is_relative) AS CASE WHEN p IS NULL THEN folder"
         " WHEN is_relative THEN folder || p ELSE " SQL_NORMALIZED_PATH("p") " END"),
    };
    TRY(run_all(l, statements, COUNT_OF(statements), err));
    *out = (relocation){
        .lake = l,
        .offered = sql_bulk_open(a, l->db, "relocation_offered",
                                 "path, outside, kind, file_id, bytes, sha256"),
        .found = sql_bulk_open(a, l->db, "relocation_found", "path, bytes"),
    };
    return OK;
}

status relocation_offer(relocation *r, const source_file *file, error *err) {
    return sql_bulk_add(r->offered,
                        SQL_ARGS(sql_text(file->path), sql_bool(file->outside),
                                 sql_text(file->kind), sql_optional(file->file_id),
                                 sql_int(file->bytes), sql_text(file->sha256)),
                        err);
}

status relocation_found(relocation *r, const char *relative_path, int64_t bytes, error *err) {
    return sql_bulk_add(r->found, SQL_ARGS(sql_text(relative_path), sql_int(bytes)), err);
}

/* `old` is a full path in the source, `link` what the row will hold, and `folder` or `target` the
 * path below the new data path. A folder that lay outside its parent is named by its UUID. */
static const char *const PLAN[] = {
    ("CREATE TABLE relocation_schemas AS SELECT schema_id, chained(root, path, path_is_relative)"
     " AS old, coalesce(below(root, old), schema_uuid || '/', 'schema-' || schema_id || '/')"
     " AS link FROM ducklake_schema, relocation_source"),

    ("CREATE TABLE relocation_tables AS SELECT *, above || link AS folder FROM ("
     " SELECT t.table_id, chained(s.old, t.path, t.path_is_relative) AS old,"
     "  coalesce(below(s.old, chained(s.old, t.path, t.path_is_relative)), t.table_uuid || '/',"
     "   'table-' || t.table_id || '/') AS link, coalesce(s.link, '') AS above"
     " FROM ducklake_table t LEFT JOIN relocation_schemas s USING (schema_id)"
     " QUALIFY row_number() OVER (PARTITION BY t.table_id"
     "  ORDER BY t.end_snapshot IS NULL DESC, t.begin_snapshot DESC) = 1)"),

    /* A file that lay outside its table's folder moves in. It keeps its `key=value` folders, from
     * which DuckLake may read a column, and its id and checksum keep its name from clashing. */
    ("CREATE TABLE relocation_files AS WITH recorded AS ("
     " SELECT 'data' AS kind, data_file_id AS file_id, table_id, path, path_is_relative,"
     "  file_size_bytes FROM ducklake_data_file UNION ALL"
     " SELECT 'delete', delete_file_id, table_id, path, path_is_relative, file_size_bytes"
     "  FROM ducklake_delete_file"
     "), placed AS ("
     " SELECT f.kind, f.file_id, f.file_size_bytes, t.folder, t.old AS old_folder,"
     "  coalesce(chained(t.old, f.path, f.path_is_relative), f.path) AS old"
     " FROM recorded f LEFT JOIN relocation_tables t USING (table_id)"
     "), offered AS ("
     " SELECT o.*, chained(root, path, NOT outside) AS old"
     " FROM relocation_offered o, relocation_source"
     "), matched AS ("
     " SELECT f.*, CASE WHEN i.path IS NULL THEN p ELSE i END AS o FROM placed f"
     " LEFT JOIN offered i ON i.kind = f.kind AND i.file_id = f.file_id"
     " LEFT JOIN offered p ON p.old = f.old"
     ") SELECT kind, file_id, coalesce(o.path, old) AS path, coalesce(o.outside, true) AS outside,"
     " coalesce(o.bytes, file_size_bytes) AS bytes, o.sha256 AS sha256,"
     " 'ducklake-' || file_id || '-' || coalesce(o.sha256[:8], '') || '-'"
     "  || regexp_extract(old, '[^/]*$') AS unique_name, coalesce(below(old_folder, old),"
     "  array_to_string(regexp_extract_all(old, '[^/=]+=[^/]*/'), '') || unique_name) AS link,"
     " folder || link AS target, old, folder FROM matched"),
};

static const char *const REWRITE[] = {
    ("UPDATE ducklake_schema c SET path = r.link, path_is_relative = true"
     " FROM relocation_schemas r WHERE r.schema_id = c.schema_id"),
    ("UPDATE ducklake_table c SET path = r.link, path_is_relative = true"
     " FROM relocation_tables r WHERE r.table_id = c.table_id"),
    ("UPDATE ducklake_data_file c SET path = r.link, path_is_relative = true"
     " FROM relocation_files r WHERE r.kind = 'data' AND r.file_id = c.data_file_id"),
    ("UPDATE ducklake_delete_file c SET path = r.link, path_is_relative = true"
     " FROM relocation_files r WHERE r.kind = 'delete' AND r.file_id = c.delete_file_id"),
    ("UPDATE ducklake_files_scheduled_for_deletion SET path_is_relative = true,"
     " path = below(root, chained(root, path, path_is_relative)) FROM relocation_source"),
    ("DELETE FROM ducklake_files_scheduled_for_deletion q WHERE path IS NULL OR path = ''"
     " OR NOT (SELECT whole FROM relocation_source) AND NOT EXISTS ("
     "  SELECT 1 FROM relocation_tables t WHERE starts_with(q.path, t.folder))"),

    ("CREATE TABLE relocation_moves AS"
     " SELECT path, outside, kind, file_id, bytes, sha256, target, 0 AS rank"
     "  FROM relocation_files WHERE target IS NOT NULL"
     " UNION ALL SELECT o.*, path, 1 FROM relocation_offered o, relocation_source"
     "  WHERE NOT outside AND descends(path) AND (whole AND kind = 'orphan'"
     "   OR path IN (SELECT path FROM ducklake_files_scheduled_for_deletion))"),
};

/* Writers compare it as text with their DATA_PATH, so a bucket keeps the scheme that they use. */
static const char *data_path_to_record(lake *l) {
    if (store_traits_of(l->data_path)->mounted)
        return l->data_path;
    const char *recorded = lake_get_option(l, NULL, "data_path");
    const bool stays = text_equal(bucket_path_normalize(l->arena, recorded), l->data_path);
    return stays ? recorded : l->data_path_as_given;
}

status relocation_apply(relocation *r, const char *source_data_path, bool whole, error *err) {
    lake *l = r->lake;
    TRY(sql_bulk_finish(r->offered, err));
    TRY(sql_bulk_finish(r->found, err));
    TRY(sql_exec(l->db,
                 "CREATE TABLE relocation_source AS"
                 " SELECT CAST(? AS VARCHAR) AS root, CAST(? AS BOOLEAN) AS whole,"
                 " CAST(? AS VARCHAR) AS new_root, (SELECT max(value) FROM ducklake_metadata"
                 "  WHERE key = 'data_path') AS recorded_root",
                 SQL_ARGS(sql_text(source_data_path), sql_bool(whole), sql_text(l->data_path)),
                 err));
    TRY(run_all(l, PLAN, COUNT_OF(PLAN), err));
    TRY(relocation_keep_hive_values(r, err));
    TRY(run_all(l, REWRITE, COUNT_OF(REWRITE), err));
    TRY(lake_set_option(l, "data_path", data_path_to_record(l), err));
    return lake_load_tables(l, err);
}

status relocation_moves(sql_rows **out, arena *a, relocation *r, error *err) {
    return sql_query(out, a, r->lake->db,
                     "SELECT m.path, outside, kind, file_id, m.bytes, sha256, target, f.bytes"
                     " FROM relocation_moves m LEFT JOIN relocation_found f ON f.path = target"
                     " QUALIFY row_number() OVER (PARTITION BY target"
                     "  ORDER BY sha256 IS NULL, rank, file_id) = 1 ORDER BY target",
                     SQL_NO_ARGS, err);
}

bool relocation_next_move(file_move *out, sql_rows *moves) {
    if (!rows_next(moves))
        return false;
    *out = (file_move){.source = {.path = rows_text(moves, 0),
                                  .outside = rows_bool(moves, 1),
                                  .kind = rows_text(moves, 2),
                                  .file_id = rows_int(moves, 3),
                                  .bytes = rows_int(moves, 4),
                                  .sha256 = rows_text(moves, 5)},
                       .target = rows_text(moves, 6),
                       .found_bytes = rows_int(moves, 7)};
    return true;
}

status relocation_strangers(sql_rows **out, arena *a, relocation *r, error *err) {
    return sql_query(out, a, r->lake->db,
                     "SELECT f.path FROM relocation_found f"
                     " ANTI JOIN relocation_moves m ON m.target = f.path"
                     " ANTI JOIN relocation_offered o ON o.path = f.path AND o.bytes = f.bytes"
                     " ORDER BY 1",
                     SQL_NO_ARGS, err);
}

status relocation_end(relocation *r, error *err) {
    static const char *const statements[] = {
        "DROP TABLE relocation_offered", "DROP TABLE relocation_found",
        "DROP TABLE relocation_source",  "DROP TABLE relocation_schemas",
        "DROP TABLE relocation_tables",  "DROP TABLE relocation_files",
        "DROP TABLE relocation_moves",
    };
    return run_all(r->lake, statements, COUNT_OF(statements), err);
}

status lake_read_recorded_files(sql_rows **out, arena *a, lake *l, error *err) {
    TRY(sql_query(out, a, l->db,
                  "SELECT 'data', data_file_id, table_id, path, path_is_relative, file_size_bytes"
                  " FROM ducklake_data_file UNION ALL"
                  " SELECT 'delete', delete_file_id, table_id, path, path_is_relative,"
                  " file_size_bytes FROM ducklake_delete_file",
                  SQL_NO_ARGS, err));
    return lake_load_tables(l, err);
}

bool lake_next_recorded_file(source_file *out, arena *a, const lake *l, sql_rows *files) {
    while (rows_next(files)) {
        *out = (source_file){.path = lake_file_path(a, lake_find_table(l, rows_int(files, 2)),
                                                    rows_text(files, 3), rows_bool(files, 4)),
                             .outside = true,
                             .kind = rows_text(files, 0),
                             .file_id = rows_int(files, 1),
                             .bytes = rows_int(files, 5)};
        if (out->path)
            return true;
    }
    return false;
}

/* Keeps the hive values of added files through a relocation. DuckLake reads such a column from the
 * first `name=value` folder of a file's whole path, so the data path has a say in it: the old one
 * may have held the value, and the new one may hide it. */

/* A file that would read another value gets all of its `name=value` folders anew, inside its
 * table's folder. Where a folder above that has the name already, no path can win against it, so
 * the name mapping gets another name for the column. */
static const char *const STATEMENTS[] = {
    ("CREATE TEMP MACRO hive_value(p, name) AS list_filter(regexp_split_to_array(p, "
     "'[/\\\\]')[:-2],"
     " lambda f: starts_with(f, name || '=') AND NOT regexp_matches(f, '=.*=|[?\\n]'))"
     "[1][length(name) + 2:]"),

    ("CREATE TABLE relocation_hive AS WITH found AS ("
     " SELECT f.file_id, d.mapping_id, m.source_name AS name,"
     "  coalesce(hive_value(as_recorded, name), hive_value(f.old, name)) AS value,"
     "  hive_value(new_root || f.folder, name) AS above,"
     "  hive_value(new_root || f.target, name) AS new_value, new_root"
     " FROM relocation_files f JOIN ducklake_data_file d ON d.data_file_id = f.file_id"
     " JOIN ducklake_name_mapping m USING (mapping_id), relocation_source,"
     " LATERAL (SELECT CASE WHEN d.path_is_relative AND starts_with(f.old, root)"
     "  THEN recorded_root || f.old[length(root) + 1:] END AS as_recorded)"
     " WHERE f.kind = 'data' AND m.is_partition AND f.target IS NOT NULL"
     ") SELECT file_id, mapping_id, name, value,"
     " CASE WHEN bool_or(above <> value) OVER (PARTITION BY mapping_id, name)"
     "  THEN name || '_' || md5(new_root || name)[:8] ELSE name END AS new_name,"
     " new_name <> name OR new_value IS DISTINCT FROM value AS moves"
     " FROM found WHERE value IS NOT NULL"),

    ("UPDATE relocation_files f SET link = h.folders || f.unique_name,"
     " target = f.folder || h.folders || f.unique_name FROM (SELECT file_id,"
     "  string_agg(new_name || '=' || value || '/', '' ORDER BY name) AS folders"
     "  FROM relocation_hive GROUP BY file_id HAVING bool_or(moves)) h"
     " WHERE f.kind = 'data' AND f.file_id = h.file_id"),

    ("UPDATE ducklake_name_mapping m SET source_name = h.new_name FROM (SELECT DISTINCT mapping_id,"
     "  name, new_name FROM relocation_hive WHERE new_name <> name) h"
     " WHERE m.is_partition AND m.mapping_id = h.mapping_id AND m.source_name = h.name"),

    "DROP TABLE relocation_hive",
};

status relocation_keep_hive_values(relocation *r, error *err) {
    for (size_t i = 0; i < COUNT_OF(STATEMENTS); i++)
        TRY(sql_exec(r->lake->db, STATEMENTS[i], SQL_NO_ARGS, err));
    return OK;
}
