/* The schema is DuckDB's to the byte, so that the file can later be joined and spliced with those
 * that DuckLake writes. It goes through the same code as an input's: as the footer of an empty
 * file.
 */
#include "parquet/join/table.h"

#include "base/text.h"
#include "parquet/format.h"
#include "parquet/join/join.h"
#include "parquet/join/writer.h"

#include <stdlib.h>

/* Files are joined only with those of the same writer, which the first word decides. */
#define WRITER "DuckDB layout, written by dredge"

/* A column's type in Parquet's terms. */
typedef struct annotation {
    const char *name;
    int physical, converted; /* the latter is -1 if there is none */
    int logical, unit;       /* 0 if there is none */
    bool is_utc;
    int precision, scale;
} annotation;

#define PLAIN_TYPE(physical_type, converted_type)                                                  \
    .physical = (physical_type), .converted = (converted_type)
#define TIME_TYPE(converted_type, logical_type, time_unit)                                         \
    PLAIN_TYPE(PHYSICAL_INT64, converted_type), .logical = (logical_type), .unit = (time_unit)

static const annotation annotations[] = {
    {"boolean", PLAIN_TYPE(PHYSICAL_BOOLEAN, -1)},
    {"int8", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_INT_8)},
    {"int16", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_INT_16)},
    {"int32", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_INT_32)},
    {"int64", PLAIN_TYPE(PHYSICAL_INT64, CONVERTED_INT_64)},
    {"uint8", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_UINT_8)},
    {"uint16", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_UINT_16)},
    {"uint32", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_UINT_32)},
    {"uint64", PLAIN_TYPE(PHYSICAL_INT64, CONVERTED_UINT_64)},
    {"float32", PLAIN_TYPE(PHYSICAL_FLOAT, -1)},
    {"float64", PLAIN_TYPE(PHYSICAL_DOUBLE, -1)},
    {"date", PLAIN_TYPE(PHYSICAL_INT32, CONVERTED_DATE)},
    {"time", TIME_TYPE(CONVERTED_TIME_MICROS, LOGICAL_TIME, UNIT_MICROS)},
    {"timestamp", TIME_TYPE(CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP, UNIT_MICROS)},
    {"timestamp_s", TIME_TYPE(CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP, UNIT_MICROS)},
    {"timestamp_ms", TIME_TYPE(CONVERTED_TIMESTAMP_MILLIS, LOGICAL_TIMESTAMP, UNIT_MILLIS)},
    {"timestamp_ns", TIME_TYPE(-1, LOGICAL_TIMESTAMP, UNIT_NANOS)},
    {"timestamptz", TIME_TYPE(CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP, UNIT_MICROS),
     .is_utc = true},
    {"uuid", PLAIN_TYPE(PHYSICAL_FIXED_BYTES, -1), .logical = LOGICAL_UUID},
    {"varchar", PLAIN_TYPE(PHYSICAL_BYTES, CONVERTED_UTF8)},
    {"json", PLAIN_TYPE(PHYSICAL_BYTES, CONVERTED_JSON), .logical = LOGICAL_JSON},
    {"blob", PLAIN_TYPE(PHYSICAL_BYTES, -1)},
};

enum {
    FIXED_BYTES = 16,
    MOST_COLUMN_BYTES = 2 * JOIN_GROUP_LIMIT_BYTES,
};

static bool annotate(annotation *out, const char *type) {
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        *out = annotations[i];
        if (text_equal(type, out->name))
            return true;
    }
    if (!text_starts_with(type, "decimal("))
        return false;
    char *end;
    const long precision = strtol(strchr(type, '(') + 1, &end, 10);
    const long scale = *end == ',' ? strtol(end + 1, &end, 10) : -1;
    *out = (annotation){.physical = precision <= 9    ? PHYSICAL_INT32
                                    : precision <= 18 ? PHYSICAL_INT64
                                                      : PHYSICAL_FIXED_BYTES,
                        .converted = CONVERTED_DECIMAL,
                        .logical = LOGICAL_DECIMAL,
                        .precision = (int)precision,
                        .scale = (int)scale};
    return text_equal(end, ")") && precision > 0 && precision <= MOST_DECIMAL_DIGITS &&
           scale >= 0 && scale <= precision;
}

int table_value_bytes(const char *type) {
    annotation found;
    return annotate(&found, type) ? (int)physical_width(found.physical, FIXED_BYTES)
                                  : TABLE_TYPE_UNKNOWN;
}

static void put_empty(thrift_writer *w, int id) {
    thrift_writer empty = thrift_put_struct(w, id);
    thrift_end(&empty);
}

static void put_logical_type(thrift_writer choices, const annotation *type) {
    thrift_writer details = thrift_put_struct(&choices, type->logical);
    if (type->precision) {
        thrift_put_int(&details, DECIMAL_SCALE, THRIFT_I32, type->scale);
        thrift_put_int(&details, DECIMAL_PRECISION, THRIFT_I32, type->precision);
    } else if (type->unit) {
        thrift_put_bool(&details, TIME_IS_UTC, type->is_utc);
        thrift_writer units = thrift_put_struct(&details, TIME_UNIT);
        put_empty(&units, type->unit);
        thrift_end(&units);
    }
    thrift_end(&details);
    thrift_end(&choices);
}

static status put_element(buffer *out, const table_column *c, error *err) {
    annotation type;
    if (!annotate(&type, c->type))
        return fail(err, UNSUPPORTED, "only DuckDB writes a column of type %s", c->type);
    if (c->values.plain.bytes + c->values.definitions.bytes > MOST_COLUMN_BYTES)
        return fail(err, UNSUPPORTED, "column %s is too large for one row group", c->name);
    thrift_writer element = {.out = out};
    thrift_put_int(&element, ELEMENT_TYPE, THRIFT_I32, type.physical);
    if (type.physical == PHYSICAL_FIXED_BYTES)
        thrift_put_int(&element, ELEMENT_TYPE_LENGTH, THRIFT_I32, FIXED_BYTES);
    thrift_put_int(&element, ELEMENT_REPETITION, THRIFT_I32, REPETITION_OPTIONAL);
    thrift_put_binary(&element, ELEMENT_NAME, c->name, strlen(c->name));
    if (type.converted >= 0)
        thrift_put_int(&element, ELEMENT_CONVERTED_TYPE, THRIFT_I32, type.converted);
    if (type.precision) {
        thrift_put_int(&element, ELEMENT_SCALE, THRIFT_I32, type.scale);
        thrift_put_int(&element, ELEMENT_PRECISION, THRIFT_I32, type.precision);
    }
    thrift_put_int(&element, ELEMENT_FIELD_ID, THRIFT_I32, c->id);
    if (type.logical)
        put_logical_type(thrift_put_struct(&element, ELEMENT_LOGICAL_TYPE), &type);
    thrift_end(&element);
    return OK;
}

static status make_empty_file(buffer *out, const table_column *columns, size_t count, error *err) {
    buffer_add(out, PARQUET_MAGIC);
    thrift_writer file = {.out = out}, root = {.out = out};
    thrift_put_int(&file, FILE_VERSION, THRIFT_I32, 1);
    thrift_put_list(&file, FILE_SCHEMA, THRIFT_STRUCT, count + 1);
    thrift_put_int(&root, ELEMENT_REPETITION, THRIFT_I32, 0);
    thrift_put_binary(&root, ELEMENT_NAME, "duckdb_schema", strlen("duckdb_schema"));
    thrift_put_int(&root, ELEMENT_CHILDREN, THRIFT_I32, (int64_t)count);
    thrift_end(&root);
    for (size_t i = 0; i < count; i++)
        TRY(put_element(out, &columns[i], err));
    thrift_put_int(&file, FILE_ROWS, THRIFT_I64, 0);
    thrift_put_list(&file, FILE_ROW_GROUPS, THRIFT_STRUCT, 0);
    thrift_put_binary(&file, FILE_CREATED_BY, WRITER, strlen(WRITER));
    thrift_put_list(&file, FILE_COLUMN_ORDERS, THRIFT_STRUCT, count);
    for (size_t i = 0; i < count; i++) {
        thrift_writer order = {.out = out};
        put_empty(&order, ORDER_BY_TYPE);
        thrift_end(&order);
    }
    thrift_end(&file);
    buffer_add_little(out, out->bytes - MAGIC_BYTES, TRAILER_BYTES - MAGIC_BYTES);
    buffer_add(out, PARQUET_MAGIC);
    return OK;
}

static bool has_column(const table_column *columns, size_t count, int64_t id) {
    for (size_t i = 0; i < count; i++)
        if (columns[i].id == id)
            return true;
    return false;
}

/* Puts DuckLake's own columns last, as the outline does. */
static slice *arrange(leaf_list *leaves, arena *a, const file_schema *schema,
                      const table_column *columns) {
    slice *slices = NEW_ARRAY(a, slice, schema->leaf_count), *next = slices;
    for (size_t i = 0; i < schema->leaf_count; i++)
        if (schema_is_data_leaf(schema, i))
            *next++ = column_since(&columns[i].values, (column_mark){0});
    for (internal_column own = 0; own < INTERNAL_COLUMNS; own++) {
        if (schema->internal_leaf[own] < 0)
            continue;
        LIST_ADD(a, leaves, leaf_of_internal(a, own));
        *next++ = column_since(&columns[schema->internal_leaf[own]].values, (column_mark){0});
    }
    return slices;
}

status parquet_write_table(written_file *out, arena *a, const char *path,
                           const table_column *columns, size_t column_count,
                           const encoding_options *options, error *err) {
    SCRATCH(work);
    buffer empty = {.arena = work};
    TRY(make_empty_file(&empty, columns, column_count, err));
    const source model = source_in_memory(path, empty.data, empty.bytes);
    outline *o = outline_new(work, path, has_column(columns, column_count, FIELD_ROW_ID),
                             has_column(columns, column_count, FIELD_SNAPSHOT_ID));
    file_metadata metadata;
    leaf_list leaves;
    TRY(outline_add(&metadata, work, o, &model, err));
    TRY(leaves_of(&leaves, work, &metadata.schema, err));
    slice *slices = arrange(&leaves, work, &metadata.schema, columns);
    file_writer *writer;
    TRY(writer_open(&writer, work, path, &leaves, options, false, err));
    const size_t rows = columns[0].values.definitions.bytes;
    if (rows)
        TRY(writer_add_group(writer, slices, rows, err));
    return writer_finish(out, a, writer, o, err);
}
