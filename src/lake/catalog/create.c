/* Lays the catalog out in a DuckDB in memory. The transfer gives it each database's types and keys.
 */
#include "lake/catalog/create.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "lake/catalog/transfer.h"

static const char *const tables[] = {
    ("ducklake_column (column_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, table_id"
     " BIGINT, column_order BIGINT, column_name VARCHAR, column_type VARCHAR, initial_default"
     " VARCHAR, default_value VARCHAR, nulls_allowed BOOLEAN, parent_column BIGINT,"
     " default_value_type VARCHAR, default_value_dialect VARCHAR)"),
    "ducklake_column_mapping (mapping_id BIGINT, table_id BIGINT, type VARCHAR)",
    ("ducklake_column_tag (table_id BIGINT, column_id BIGINT, begin_snapshot BIGINT,"
     " end_snapshot BIGINT, key VARCHAR, value VARCHAR)"),
    ("ducklake_data_file (data_file_id BIGINT, table_id BIGINT, begin_snapshot BIGINT,"
     " end_snapshot BIGINT, file_order BIGINT, path VARCHAR, path_is_relative BOOLEAN,"
     " file_format VARCHAR, record_count BIGINT, file_size_bytes BIGINT, footer_size BIGINT,"
     " row_id_start BIGINT, partition_id BIGINT, encryption_key VARCHAR, mapping_id BIGINT,"
     " partial_max BIGINT)"),
    ("ducklake_delete_file (delete_file_id BIGINT, table_id BIGINT, begin_snapshot BIGINT,"
     " end_snapshot BIGINT, data_file_id BIGINT, path VARCHAR, path_is_relative BOOLEAN, format"
     " VARCHAR, delete_count BIGINT, file_size_bytes BIGINT, footer_size BIGINT, encryption_key"
     " VARCHAR, partial_max BIGINT)"),
    ("ducklake_files_scheduled_for_deletion (data_file_id BIGINT, path VARCHAR, path_is_relative"
     " BOOLEAN, schedule_start TIMESTAMPTZ)"),
    ("ducklake_file_column_stats (data_file_id BIGINT, table_id BIGINT, column_id BIGINT,"
     " column_size_bytes BIGINT, value_count BIGINT, null_count BIGINT, min_value VARCHAR,"
     " max_value VARCHAR, contains_nan BOOLEAN, extra_stats VARCHAR)"),
    ("ducklake_file_partition_value (data_file_id BIGINT, table_id BIGINT, partition_key_index"
     " BIGINT, partition_value VARCHAR)"),
    ("ducklake_file_variant_stats (data_file_id BIGINT, table_id BIGINT, column_id BIGINT,"
     " variant_path VARCHAR, shredded_type VARCHAR, column_size_bytes BIGINT, value_count BIGINT,"
     " null_count BIGINT, min_value VARCHAR, max_value VARCHAR, contains_nan BOOLEAN, extra_stats"
     " VARCHAR)"),
    "ducklake_inlined_data_tables (table_id BIGINT, table_name VARCHAR, schema_version BIGINT)",
    ("ducklake_macro (schema_id BIGINT, macro_id BIGINT, macro_name VARCHAR, begin_snapshot"
     " BIGINT, end_snapshot BIGINT)"),
    ("ducklake_macro_impl (macro_id BIGINT, impl_id BIGINT, dialect VARCHAR, sql VARCHAR, type"
     " VARCHAR)"),
    ("ducklake_macro_parameters (macro_id BIGINT, impl_id BIGINT, column_id BIGINT,"
     " parameter_name VARCHAR, parameter_type VARCHAR, default_value VARCHAR, default_value_type"
     " VARCHAR)"),
    ("ducklake_metadata (key VARCHAR NOT NULL, value VARCHAR NOT NULL, scope VARCHAR, scope_id"
     " BIGINT)"),
    ("ducklake_name_mapping (mapping_id BIGINT, column_id BIGINT, source_name VARCHAR,"
     " target_field_id BIGINT, parent_column BIGINT, is_partition BOOLEAN)"),
    ("ducklake_partition_column (partition_id BIGINT, table_id BIGINT, partition_key_index"
     " BIGINT, column_id BIGINT, transform VARCHAR)"),
    ("ducklake_partition_info (partition_id BIGINT, table_id BIGINT, begin_snapshot BIGINT,"
     " end_snapshot BIGINT)"),
    ("ducklake_schema (schema_id BIGINT, schema_uuid UUID, begin_snapshot BIGINT, end_snapshot"
     " BIGINT, schema_name VARCHAR, path VARCHAR, path_is_relative BOOLEAN)"),
    "ducklake_schema_versions (begin_snapshot BIGINT, schema_version BIGINT, table_id BIGINT)",
    ("ducklake_snapshot (snapshot_id BIGINT, snapshot_time TIMESTAMPTZ, schema_version BIGINT,"
     " next_catalog_id BIGINT, next_file_id BIGINT)"),
    ("ducklake_snapshot_changes (snapshot_id BIGINT, changes_made VARCHAR, author VARCHAR,"
     " commit_message VARCHAR, commit_extra_info VARCHAR)"),
    ("ducklake_sort_expression (sort_id BIGINT, table_id BIGINT, sort_key_index BIGINT,"
     " expression VARCHAR, dialect VARCHAR, sort_direction VARCHAR, null_order VARCHAR)"),
    ("ducklake_sort_info (sort_id BIGINT, table_id BIGINT, begin_snapshot BIGINT, end_snapshot"
     " BIGINT)"),
    ("ducklake_table (table_id BIGINT, table_uuid UUID, begin_snapshot BIGINT, end_snapshot"
     " BIGINT, schema_id BIGINT, table_name VARCHAR, path VARCHAR, path_is_relative BOOLEAN)"),
    ("ducklake_table_column_stats (table_id BIGINT, column_id BIGINT, contains_null BOOLEAN,"
     " contains_nan BOOLEAN, min_value VARCHAR, max_value VARCHAR, extra_stats VARCHAR)"),
    ("ducklake_table_stats (table_id BIGINT, record_count BIGINT, next_row_id BIGINT,"
     " file_size_bytes BIGINT)"),
    ("ducklake_tag (object_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, key VARCHAR,"
     " value VARCHAR)"),
    ("ducklake_view (view_id BIGINT, view_uuid UUID, begin_snapshot BIGINT, end_snapshot BIGINT,"
     " schema_id BIGINT, view_name VARCHAR, dialect VARCHAR, sql VARCHAR, column_aliases VARCHAR)"),
};

status lake_create(const lake_config *config, bool encrypted, error *err) {
    SCRATCH(a);
    sql *db;
    TRY(sql_open(&db, a, &(sql_config){.dialect = SQL_DUCKDB}, err));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(sql_exec(db, arena_printf(a, "CREATE TABLE %s", tables[i]), SQL_NO_ARGS, err));
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_metadata (key, value) VALUES ('version', '1.0'),"
                 " ('created_by', 'dredge'), ('data_path', ?), ('encrypted', ?)",
                 SQL_ARGS(sql_text(config->data_path), sql_text(encrypted ? "true" : "false")),
                 err));
    TRY(sql_exec(db, "INSERT INTO ducklake_snapshot VALUES (0, ?, 0, 1, 0)",
                 SQL_ARGS(sql_text(time_format_sql(a, clock_now_us()))), err));
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made)"
                 " VALUES (0, 'created_schema:\"main\"')",
                 SQL_NO_ARGS, err));
    TRY(sql_exec(db, "INSERT INTO ducklake_schema VALUES (0, ?, 0, NULL, 'main', ?, true)",
                 SQL_ARGS(sql_text(crypto_uuid(a)), sql_text(FIRST_SCHEMA_PATH)), err));
    return lake_import_catalog(config, db, NULL, err);
}
