/* Turns DuckDB's vectors into rows: integers, booleans and blobs as they are, the rest as text. */
#include "base/buffer.h"
#include "sql/duckdb/session.h"

#include <math.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;
__extension__ typedef __int128 int128;

/* Reads one vector of each chunk. Its children read the members of a nested type. */
typedef struct reader {
    duckdb_type type, storage;
    const char *name; /* as the member of a struct */
    int scale;
    const char **labels;
    struct reader *children;
    size_t child_count;
    void *data;
    const uint64_t *validity;
} reader;

duckdb_type duck_storage_type(duckdb_logical_type type) {
    const duckdb_type id = duck.get_type_id(type);
    if (id == DUCKDB_TYPE_DECIMAL)
        return duck.decimal_internal_type(type);
    return id == DUCKDB_TYPE_ENUM ? duck.enum_internal_type(type) : id;
}

static const char *adopt_text(arena *a, char *text) {
    const char *copy = arena_strdup(a, text);
    duck.free(text);
    return copy;
}

static bool is_nested(const reader *r) {
    return r->child_count > 0;
}

static bool is_readable(duckdb_type type) {
    static const duckdb_type readable[] = {
        DUCKDB_TYPE_BOOLEAN,      DUCKDB_TYPE_TINYINT,   DUCKDB_TYPE_SMALLINT,
        DUCKDB_TYPE_INTEGER,      DUCKDB_TYPE_BIGINT,    DUCKDB_TYPE_HUGEINT,
        DUCKDB_TYPE_UTINYINT,     DUCKDB_TYPE_USMALLINT, DUCKDB_TYPE_UINTEGER,
        DUCKDB_TYPE_UBIGINT,      DUCKDB_TYPE_UHUGEINT,  DUCKDB_TYPE_FLOAT,
        DUCKDB_TYPE_DOUBLE,       DUCKDB_TYPE_DECIMAL,   DUCKDB_TYPE_VARCHAR,
        DUCKDB_TYPE_BLOB,         DUCKDB_TYPE_UUID,      DUCKDB_TYPE_TIMESTAMP,
        DUCKDB_TYPE_TIMESTAMP_TZ, DUCKDB_TYPE_ENUM,      DUCKDB_TYPE_SQLNULL,
        DUCKDB_TYPE_LIST,         DUCKDB_TYPE_MAP,       DUCKDB_TYPE_STRUCT};
    for (size_t i = 0; i < COUNT_OF(readable); i++)
        if (readable[i] == type)
            return true;
    return false;
}

/* Takes ownership of `type`. False if some part of it cannot be read. */
static bool reader_open(reader *r, arena *a, duckdb_logical_type type) {
    r->type = duck.get_type_id(type);
    r->storage = duck_storage_type(type);
    if (r->type == DUCKDB_TYPE_DECIMAL) {
        r->scale = duck.decimal_scale(type);
    } else if (r->type == DUCKDB_TYPE_ENUM) {
        r->labels = NEW_ARRAY(a, const char *, duck.enum_dictionary_size(type));
        for (idx_t i = 0; i < duck.enum_dictionary_size(type); i++)
            r->labels[i] = adopt_text(a, duck.enum_dictionary_value(type, i));
    } else if (r->type == DUCKDB_TYPE_STRUCT) {
        r->child_count = duck.struct_type_child_count(type);
    } else if (r->type == DUCKDB_TYPE_LIST || r->type == DUCKDB_TYPE_MAP) {
        r->child_count = 1; /* for a map, a struct of the key and the value */
    }
    bool readable = is_readable(r->type);
    r->children = NEW_ARRAY(a, reader, r->child_count);
    for (size_t i = 0; readable && i < r->child_count; i++) {
        reader *child = &r->children[i];
        const bool member = r->type == DUCKDB_TYPE_STRUCT;
        child->name = member ? adopt_text(a, duck.struct_type_child_name(type, i)) : NULL;
        readable = reader_open(child, a,
                               member ? duck.struct_type_child_type(type, i)
                                      : duck.list_type_child_type(type)) &&
                   child->type != DUCKDB_TYPE_BLOB &&
                   (r->type != DUCKDB_TYPE_MAP || !is_nested(&child->children[0]));
    }
    duck.destroy_logical_type(&type);
    return readable;
}

static void reader_attach(reader *r, duckdb_vector vector) {
    r->data = duck.vector_get_data(vector);
    r->validity = duck.vector_get_validity(vector);
    for (size_t i = 0; i < r->child_count; i++)
        reader_attach(&r->children[i], r->type == DUCKDB_TYPE_STRUCT
                                           ? duck.struct_vector_get_child(vector, i)
                                           : duck.list_vector_get_child(vector));
}

static int128 integer_at(const reader *r, idx_t row) {
    switch (r->storage) {
    case DUCKDB_TYPE_TINYINT:
        return ((const int8_t *)r->data)[row];
    case DUCKDB_TYPE_SMALLINT:
        return ((const int16_t *)r->data)[row];
    case DUCKDB_TYPE_INTEGER:
        return ((const int32_t *)r->data)[row];
    case DUCKDB_TYPE_BIGINT:
        return ((const int64_t *)r->data)[row];
    case DUCKDB_TYPE_UTINYINT:
        return ((const uint8_t *)r->data)[row];
    case DUCKDB_TYPE_USMALLINT:
        return ((const uint16_t *)r->data)[row];
    case DUCKDB_TYPE_UINTEGER:
        return ((const uint32_t *)r->data)[row];
    case DUCKDB_TYPE_UBIGINT:
        return ((const uint64_t *)r->data)[row];
    default: {
        const duckdb_uhugeint huge = ((const duckdb_uhugeint *)r->data)[row];
        return (int128)((uint128)huge.upper << 64 | huge.lower);
    }
    }
}

static void add_number(buffer *text, int128 number, bool is_signed, int scale) {
    const bool negative = is_signed && number < 0;
    uint128 magnitude = negative ? -(uint128)number : (uint128)number;
    char digits[48];
    size_t start = sizeof digits;
    for (int place = 0; magnitude > 0 || place <= scale; place++, magnitude /= 10) {
        if (place == scale && scale > 0)
            digits[--start] = '.';
        digits[--start] = (char)('0' + (int)(magnitude % 10));
    }
    if (negative)
        digits[--start] = '-';
    buffer_append(text, digits + start, sizeof digits - start);
}

static void add_uuid(buffer *text, uint128 stored) {
    const uint128 bits = stored ^ (uint128)1 << 127; /* DuckDB flips it, to sort as signed */
    for (int digit = 0; digit < 32; digit++) {
        if (digit == 8 || digit == 12 || digit == 16 || digit == 20)
            buffer_add_byte(text, '-');
        buffer_add_byte(text, (uint8_t) "0123456789abcdef"[(bits >> (124 - 4 * digit)) & 15]);
    }
}

static void add_timestamp(buffer *text, duckdb_timestamp timestamp, bool zoned) {
    if (!duck.is_finite_timestamp(timestamp)) {
        buffer_add(text, timestamp.micros < 0 ? "-infinity" : "infinity");
        return;
    }
    const duckdb_timestamp_struct t = duck.from_timestamp(timestamp);
    buffer_printf(text, "%04d-%02d-%02d %02d:%02d:%02d", t.date.year, t.date.month, t.date.day,
                  t.time.hour, t.time.min, t.time.sec);
    if (t.time.micros)
        buffer_printf(text, ".%06d", t.time.micros);
    buffer_add(text, zoned ? "+00" : "");
}

static double real_at(const reader *r, idx_t row) {
    return r->type == DUCKDB_TYPE_FLOAT ? ((const float *)r->data)[row]
                                        : ((const double *)r->data)[row];
}

/* The value may borrow from `text`. */
static sql_value scalar_at(buffer *text, const reader *r, idx_t row) {
    if (r->type == DUCKDB_TYPE_SQLNULL || duck_is_null(r->validity, row))
        return sql_null();
    buffer_clear(text);
    switch (r->type) {
    case DUCKDB_TYPE_BOOLEAN:
        return sql_bool(((const bool *)r->data)[row]);
    case DUCKDB_TYPE_VARCHAR:
    case DUCKDB_TYPE_BLOB: {
        duckdb_string_t *string = (duckdb_string_t *)r->data + row;
        const char *data = duck.string_t_data(string);
        const size_t bytes = duck.string_t_length(*string);
        return r->type == DUCKDB_TYPE_BLOB ? sql_blob(data, bytes) : sql_sized_text(data, bytes);
    }
    case DUCKDB_TYPE_ENUM:
        return sql_text(r->labels[(size_t)integer_at(r, row)]);
    case DUCKDB_TYPE_FLOAT:
    case DUCKDB_TYPE_DOUBLE: {
        char real[REAL_TEXT_BYTES];
        buffer_append(text, real,
                      real_to_text(real, real_at(r, row), r->type == DUCKDB_TYPE_FLOAT));
        break;
    }
    case DUCKDB_TYPE_UUID:
        add_uuid(text, (uint128)integer_at(r, row));
        break;
    case DUCKDB_TYPE_TIMESTAMP:
    case DUCKDB_TYPE_TIMESTAMP_TZ:
        add_timestamp(text, ((const duckdb_timestamp *)r->data)[row],
                      r->type == DUCKDB_TYPE_TIMESTAMP_TZ);
        break;
    default: {
        const int128 number = integer_at(r, row);
        const bool is_signed = r->type != DUCKDB_TYPE_UHUGEINT;
        if (r->scale == 0 && number >= (is_signed ? INT64_MIN : 0) && number <= INT64_MAX)
            return sql_int((int64_t)number);
        add_number(text, number, is_signed, r->scale);
    }
    }
    return sql_sized_text(text->data, text->bytes);
}

static void add_json_string(buffer *json, const char *text, size_t bytes) {
    buffer_add_byte(json, '"');
    for (size_t i = 0; i < bytes; i++) {
        const uint8_t byte = (uint8_t)text[i];
        if (byte < ' ')
            buffer_printf(json, "\\u%04x", byte);
        else if (byte == '"' || byte == '\\')
            buffer_printf(json, "\\%c", byte);
        else
            buffer_add_byte(json, byte);
    }
    buffer_add_byte(json, '"');
}

static void add_json_scalar(buffer *json, buffer *text, const reader *r, idx_t row, bool as_key) {
    const sql_value value = scalar_at(text, r, row);
    const bool real = r->type == DUCKDB_TYPE_FLOAT || r->type == DUCKDB_TYPE_DOUBLE;
    if (value.kind == SQL_TEXT && !(real && isfinite(real_at(r, row)))) {
        add_json_string(json, value.data, (size_t)value.number);
        return;
    }
    buffer_add(json, as_key ? "\"" : "");
    if (value.kind == SQL_TEXT)
        buffer_append(json, value.data, (size_t)value.number);
    else if (value.kind == SQL_INT)
        add_number(json, value.number, true, 0);
    else if (value.kind == SQL_BOOL)
        buffer_add(json, value.number ? "true" : "false");
    else
        buffer_add(json, "null");
    buffer_add(json, as_key ? "\"" : "");
}

static void add_json(buffer *json, buffer *text, const reader *r, idx_t row) {
    if (!is_nested(r) || duck_is_null(r->validity, row)) {
        add_json_scalar(json, text, r, row, false);
        return;
    }
    const duckdb_list_entry span = r->type == DUCKDB_TYPE_STRUCT
                                       ? (duckdb_list_entry){0, r->child_count}
                                       : ((const duckdb_list_entry *)r->data)[row];
    buffer_add_byte(json, r->type == DUCKDB_TYPE_LIST ? '[' : '{');
    for (idx_t i = span.offset; i < span.offset + span.length; i++) {
        if (i > span.offset)
            buffer_add_byte(json, ',');
        if (r->type == DUCKDB_TYPE_STRUCT) {
            add_json_string(json, r->children[i].name, strlen(r->children[i].name));
            buffer_add_byte(json, ':');
            add_json(json, text, &r->children[i], row);
        } else if (r->type == DUCKDB_TYPE_MAP) {
            add_json_scalar(json, text, &r->children->children[0], i, true);
            buffer_add_byte(json, ':');
            add_json(json, text, &r->children->children[1], i);
        } else {
            add_json(json, text, r->children, i);
        }
    }
    buffer_add_byte(json, r->type == DUCKDB_TYPE_LIST ? ']' : '}');
}

enum {
    COPY_STATS_COLUMNS = 6
};

typedef struct result_reader {
    reader *columns;
    buffer text, json;
} result_reader;

static status read_chunk(result_reader *in, duckdb_data_chunk chunk, sql_rows *rows, error *err) {
    const int columns = rows_columns(rows);
    for (int i = 0; i < columns; i++)
        reader_attach(&in->columns[i], duck.data_chunk_get_vector(chunk, (idx_t)i));
    const idx_t count = duck.data_chunk_get_size(chunk);
    for (idx_t row = 0; row < count; row++) {
        for (int i = 0; i < columns; i++) {
            const reader *r = &in->columns[i];
            if (is_nested(r) && !duck_is_null(r->validity, row)) {
                buffer_clear(&in->json);
                add_json(&in->json, &in->text, r, row);
                rows_add_value(rows, sql_sized_text(in->json.data, in->json.bytes));
            } else {
                rows_add_value(rows, scalar_at(&in->text, r, row));
            }
        }
        TRY(rows_end_row(rows, err));
    }
    return OK;
}

status duck_read_result(sql *db, duckdb_result *result, sql_rows *rows, error *err) {
    if (!rows && !duck.result_is_streaming(*result))
        return OK;
    SCRATCH(a);
    idx_t columns = rows ? duck.column_count(result) : 0;
    /* DuckDB 2.0 ends the statistics of a COPY with a column of variants, which nothing needs. */
    if (columns > COPY_STATS_COLUMNS &&
        duck.column_type(result, COPY_STATS_COLUMNS) == DUCKDB_TYPE_MAP &&
        strcmp(duck.column_name(result, COPY_STATS_COLUMNS), "extra_info") == 0)
        columns = COPY_STATS_COLUMNS;
    result_reader in = {NEW_ARRAY(a, reader, columns), {.arena = a}, {.arena = a}};
    for (idx_t i = 0; i < columns; i++) {
        rows_add_column(rows, duck.column_name(result, i));
        if (!reader_open(&in.columns[i], a, duck.column_logical_type(result, i)))
            return fail(err, UNSUPPORTED,
                        "dredge cannot read the type of result column %d; "
                        "cast it to VARCHAR",
                        (int)i + 1);
    }
    for (duckdb_data_chunk chunk; (chunk = duck.fetch_chunk(*result)) != NULL;) {
        const status read = rows ? read_chunk(&in, chunk, rows, err) : OK;
        duck.destroy_data_chunk(&chunk);
        TRY(read);
        if (duck.result_is_streaming(*result))
            TRY(duck_check_stop(db, err));
    }
    /* A stream that fails ends like one that is complete. */
    const char *problem = duck.result_error(result);
    return problem ? duck_fail(problem, err) : OK;
}
