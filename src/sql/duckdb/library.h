/* DuckDB's C API, from whichever of the two libraries is in use. Private to sql/. */
#ifndef DREDGE_SQL_DUCKDB_LIBRARY_H
#define DREDGE_SQL_DUCKDB_LIBRARY_H

#include "sql/duckdb/extras.h"

#include <duckdb.h>

/* clang-format off */
#define DUCK_FUNCTIONS(X) \
    X(append_data_chunk) X(appender_create_query) X(appender_destroy) X(appender_error_data) \
    X(appender_flush) X(bind_add_result_column) X(bind_blob) X(bind_boolean) \
    X(bind_get_extra_info) X(bind_int64) X(bind_null) X(bind_varchar_length) X(close) \
    X(column_count) X(column_logical_type) X(column_name) X(column_type) X(connect) \
    X(create_config) X(create_data_chunk) X(create_logical_type) X(create_scalar_function) \
    X(create_table_function) X(data_chunk_get_size) X(data_chunk_get_vector) X(data_chunk_reset) \
    X(data_chunk_set_size) X(decimal_internal_type) X(decimal_scale) X(destroy_config) \
    X(destroy_data_chunk) X(destroy_error_data) X(destroy_extracted) X(destroy_logical_type) \
    X(destroy_pending) X(destroy_prepare) X(destroy_result) X(destroy_scalar_function) \
    X(destroy_table_function) X(disconnect) X(enum_dictionary_size) X(enum_dictionary_value) \
    X(enum_internal_type) X(error_data_error_type) X(error_data_message) X(execute_pending) \
    X(extract_statements) X(extract_statements_error) X(fetch_chunk) X(free) X(from_timestamp) \
    X(function_get_extra_info) X(get_type_id) X(init_get_extra_info) X(interrupt) \
    X(is_finite_timestamp) X(library_version) X(list_type_child_type) X(list_vector_get_child) \
    X(nparams) X(open_ext) X(pending_error) X(pending_execute_task) X(pending_prepared) \
    X(pending_prepared_streaming) X(prepare) X(prepare_error) X(prepare_extracted_statement) \
    X(prepared_statement_type) X(query) X(register_scalar_function) X(register_table_function) \
    X(result_error) X(result_is_streaming) X(result_return_type) X(rows_changed) \
    X(scalar_function_add_parameter) X(scalar_function_get_extra_info) \
    X(scalar_function_set_error) X(scalar_function_set_extra_info) \
    X(scalar_function_set_function) X(scalar_function_set_name) \
    X(scalar_function_set_return_type) X(scalar_function_set_special_handling) \
    X(scalar_function_set_volatile) X(set_config) X(string_t_data) X(string_t_length) \
    X(struct_type_child_count) X(struct_type_child_name) X(struct_type_child_type) \
    X(struct_vector_get_child) X(table_function_set_bind) X(table_function_set_extra_info) \
    X(table_function_set_function) X(table_function_set_init) X(table_function_set_name) \
    X(validity_set_row_invalid) X(vector_assign_string_element_len) \
    X(vector_ensure_validity_writable) X(vector_get_column_type) X(vector_get_data) \
    X(vector_get_validity) X(vector_reference_vector) X(vector_size)
/* clang-format on */

/* `duck.query` is duckdb_query, and so on. */
typedef struct duck_functions {
#define DUCK_MEMBER(name) __typeof__(duckdb_##name) *(name);
    DUCK_FUNCTIONS(DUCK_MEMBER)
#undef DUCK_MEMBER
} duck_functions;

/* Valid, and constant, between duck_library_acquire and duck_library_release. */
extern duck_functions duck;

/* Makes `duck` a library that can open what `config` names. Thread-safe. */
status duck_library_acquire(const sql_config *config, error *err);
void duck_library_release(void);

#endif
