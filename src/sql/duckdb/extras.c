/* Extensions, and the two functions that dredge adds to DuckDB. */
#include "sql/duckdb/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

status sql_duckdb_storage_version(const char **out, arena *a, sql *db, error *err) {
    *out = NULL;
    if (!sql_traits_of(&db->config)->duckdb_storage)
        return OK;
    sql_rows *rows;
    TRY(driver_query(&rows, a, db,
                     "SELECT rtrim(tags['storage_version'], '+') FROM duckdb_databases()"
                     " WHERE database_name = current_database()",
                     SQL_NO_ARGS, err));
    if (rows_next(rows))
        *out = arena_strdup(a, rows_text(rows, 0));
    return OK;
}

/* The folder may be laid out like DuckDB's own, and then serves both releases, or hold the file
 * itself. NULL if it has neither. */
static status find_extension(const char **out, arena *a, sql *db, const char *name, error *err) {
    const char *folder = getenv("DREDGE_EXTENSION_DIR");
    *out = NULL;
    if (!folder || !*folder)
        return OK;
    sql_rows *platform = NULL;
    TRY(driver_query(&platform, a, db, "SELECT platform FROM pragma_platform()", SQL_NO_ARGS, err));
    rows_next(platform);
    const char *folders[] = {
        arena_printf(a, "%s/%s/%s", folder, duck.library_version(), rows_text(platform, 0)),
        folder};
    for (size_t i = 0; i < COUNT_OF(folders) && !*out; i++) {
        const char *path = arena_printf(a, "%s/%s.duckdb_extension", folders[i], name);
        if (access(path, F_OK) == 0)
            *out = path;
    }
    return OK;
}

static status load_extension(arena *a, sql *db, const char *name, error *err) {
    const char *path = NULL;
    TRY(find_extension(&path, a, db, name, err));
    const char *load = arena_printf(a, "LOAD %s", sql_quote_text(a, path ? path : name));
    const status result = driver_exec(db, load, err);
    if (result != FAILED || path)
        return result;
    TRY(driver_exec(db, arena_printf(a, "INSTALL %s", sql_quote_text(a, name)), err));
    return driver_exec(db, load, err);
}

status sql_duckdb_load(sql *db, const char *extension, error *err) {
    arena a = {0};
    const status result = load_extension(&a, db, extension, err);
    arena_free(&a);
    if (result != FAILED)
        return result;
    return fail_within(
        err,
        "cannot load the %s extension; where DuckDB cannot download it, put %s.duckdb_extension "
        "for DuckDB %s in the folder that DREDGE_EXTENSION_DIR names",
        extension, extension, duck.library_version());
}

typedef struct function_spec {
    const char *name;
    duckdb_type parameters[2], result;
    duckdb_scalar_function_t call;
    bool is_volatile;
} function_spec;

static status register_function(duck_session *session, const function_spec *spec, error *err) {
    duckdb_scalar_function function = duck.create_scalar_function();
    duck.scalar_function_set_name(function, spec->name);
    for (size_t i = 0; i < COUNT_OF(spec->parameters); i++) {
        duckdb_logical_type type = duck.create_logical_type(spec->parameters[i]);
        duck.scalar_function_add_parameter(function, type);
        duck.destroy_logical_type(&type);
    }
    duckdb_logical_type result = duck.create_logical_type(spec->result);
    duck.scalar_function_set_return_type(function, result);
    duck.destroy_logical_type(&result);
    duck.scalar_function_set_special_handling(function);
    if (spec->is_volatile)
        duck.scalar_function_set_volatile(function);
    duck.scalar_function_set_extra_info(function, session, NULL);
    duck.scalar_function_set_function(function, spec->call);
    const duckdb_state state = duck.register_scalar_function(session->link, function);
    duck.destroy_scalar_function(&function);
    return state == DuckDBSuccess ? OK
                                  : fail(err, FAILED, "DuckDB refuses the function %s", spec->name);
}

static bool has_null(duckdb_vector vector, idx_t count) {
    const uint64_t *validity = duck.vector_get_validity(vector);
    for (idx_t row = 0; validity && row < count; row++)
        if (duck_is_null(validity, row))
            return true;
    return false;
}

static void call_filter(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output) {
    const duck_session *session = duck.scalar_function_get_extra_info(info);
    const idx_t count = duck.data_chunk_get_size(input);
    duckdb_vector files = duck.data_chunk_get_vector(input, 0);
    duckdb_vector positions = duck.data_chunk_get_vector(input, 1);
    if (!session->filter || has_null(files, count) || has_null(positions, count))
        duck.scalar_function_set_error(info, "dredge_keep needs a filter, a file and a position");
    else
        session->filter(session->filter_context, duck.vector_get_data(files),
                        duck.vector_get_data(positions), count, duck.vector_get_data(output));
}

status sql_duckdb_set_filter(sql *db, sql_row_filter filter, void *context, error *err) {
    static const function_spec spec = {.name = "dredge_keep",
                                       .parameters = {DUCKDB_TYPE_BIGINT, DUCKDB_TYPE_BIGINT},
                                       .result = DUCKDB_TYPE_BOOLEAN,
                                       .call = call_filter,
                                       .is_volatile = true};
    duck_session *session = db->connection;
    if (!session->has_filter)
        TRY(register_function(session, &spec, err));
    session->has_filter = true;
    session->filter = filter;
    session->filter_context = context;
    return OK;
}

static uint32_t rotate_left(uint32_t word, int bits) {
    return word << bits | word >> (32 - bits);
}

/* MurmurHash3, the 32-bit x86 variant, with the seed 0. */
static uint32_t murmur3(const void *data, size_t bytes) {
    uint32_t hash = 0;
    for (size_t at = 0; at < bytes; at += 4) {
        const size_t taken = MIN(bytes - at, 4);
        uint32_t word = 0;
        for (size_t i = 0; i < taken; i++)
            word |= (uint32_t)((const uint8_t *)data)[at + i] << (8 * i);
        hash ^= rotate_left(word * 0xcc9e2d51U, 15) * 0x1b873593U;
        if (taken == 4)
            hash = rotate_left(hash, 13) * 5 + 0xe6546b64U;
    }
    hash ^= (uint32_t)bytes;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

static uint32_t hash_integer(int64_t number) {
    return murmur3(&number, sizeof number);
}

static uint32_t hash_real(double real) {
    const double with_one_zero = real == 0 ? 0 : real;
    return murmur3(&with_one_zero, sizeof with_one_zero);
}

static uint32_t hash_string(duckdb_string_t *string) {
    return murmur3(duck.string_t_data(string), duck.string_t_length(*string));
}

/* DuckLake goes by how DuckDB stores a value: a signed integer of up to 64 bits is widened, a float
 * becomes a double, a string is its bytes, and anything else is hashed as its text. */
static uint32_t hash_value(duckdb_type storage, void *values, duckdb_string_t *texts, idx_t row) {
    enum {
        TYPE_GEOMETRY = 40 /* newer than some headers that dredge builds with */
    };
    switch ((int)storage) {
    case DUCKDB_TYPE_BOOLEAN:
    case DUCKDB_TYPE_TINYINT:
        return hash_integer(((const int8_t *)values)[row]);
    case DUCKDB_TYPE_SMALLINT:
        return hash_integer(((const int16_t *)values)[row]);
    case DUCKDB_TYPE_INTEGER:
    case DUCKDB_TYPE_DATE:
        return hash_integer(((const int32_t *)values)[row]);
    case DUCKDB_TYPE_BIGINT:
    case DUCKDB_TYPE_TIME:
    case DUCKDB_TYPE_TIME_NS:
    case DUCKDB_TYPE_TIME_TZ:
    case DUCKDB_TYPE_TIMESTAMP:
    case DUCKDB_TYPE_TIMESTAMP_S:
    case DUCKDB_TYPE_TIMESTAMP_MS:
    case DUCKDB_TYPE_TIMESTAMP_NS:
    case DUCKDB_TYPE_TIMESTAMP_TZ:
        return hash_integer(((const int64_t *)values)[row]);
    case DUCKDB_TYPE_FLOAT:
        return hash_real(((const float *)values)[row]);
    case DUCKDB_TYPE_DOUBLE:
        return hash_real(((const double *)values)[row]);
    case DUCKDB_TYPE_VARCHAR:
    case DUCKDB_TYPE_BLOB:
    case DUCKDB_TYPE_BIT:
    case DUCKDB_TYPE_BIGNUM:
    case TYPE_GEOMETRY:
        return hash_string((duckdb_string_t *)values + row);
    default:
        return hash_string(texts + row);
    }
}

static void call_hash(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output) {
    (void)info;
    duckdb_vector vector = duck.data_chunk_get_vector(input, 0);
    duckdb_logical_type type = duck.vector_get_column_type(vector);
    const duckdb_type storage = duck_storage_type(type);
    duck.destroy_logical_type(&type);
    void *values = duck.vector_get_data(vector);
    const uint64_t *validity = duck.vector_get_validity(vector);
    duckdb_string_t *texts = duck.vector_get_data(duck.data_chunk_get_vector(input, 1));
    int32_t *hashes = duck.vector_get_data(output);
    duck.vector_ensure_validity_writable(output);
    for (idx_t row = 0, count = duck.data_chunk_get_size(input); row < count; row++) {
        if (duck_is_null(validity, row))
            duck.validity_set_row_invalid(duck.vector_get_validity(output), row);
        else
            hashes[row] = (int32_t)(hash_value(storage, values, texts, row) & INT32_MAX);
    }
}

status sql_duckdb_bucket(const char **expression, arena *a, sql *db, const char *value,
                         int64_t buckets, error *err) {
    static const function_spec spec = {.name = "dredge_hash",
                                       .parameters = {DUCKDB_TYPE_ANY, DUCKDB_TYPE_VARCHAR},
                                       .result = DUCKDB_TYPE_INTEGER,
                                       .call = call_hash};
    if (buckets < 1 || buckets > INT32_MAX)
        return fail(err, CORRUPT, "a partition cannot have %" PRId64 " buckets", buckets);
    duck_session *session = db->connection;
    if (!session->has_hash)
        TRY(register_function(session, &spec, err));
    session->has_hash = true;
    *expression = arena_printf(a, "(dredge_hash(%s, CAST(%s AS VARCHAR)) %% %" PRId64 ")", value,
                               value, buckets);
    return OK;
}
