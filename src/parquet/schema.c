/* Parses a schema. Where the specification and DuckDB read a legacy list or map differently, this
 * follows DuckDB, since the tree serves to write queries for it. */
#include "parquet/schema.h"

#include "parquet/format.h"
#include "parquet/thrift.h"

/* The type that DuckDB gives to a leaf of a file's schema. Reads a leaf's annotations in DuckDB's
 * order: the logical type where it says more than a converted type can, then the converted type,
 * then the physical one. */

/* Each by its number in parquet.thrift. */
static const char *const physical_types[] = {"boolean", "int32",   "int64", "timestamp",
                                             "float32", "float64", "blob",  "blob"};
static const char *const converted_types[] = {
    [0] = "varchar",      [4] = "varchar",    [6] = "date",   [7] = "time",    [8] = "time",
    [9] = "timestamp_ms", [10] = "timestamp", [11] = "uint8", [12] = "uint16", [13] = "uint32",
    [14] = "uint64",      [15] = "int8",      [16] = "int16", [17] = "int32",  [18] = "int64",
    [19] = "json",        [21] = "interval"};
static const char *const logical_types[] = {
    [11] = "null", [14] = "uuid", [15] = "float32", [16] = "variant", [17] = "geometry"};

static const char *look_up(const char *const *names, size_t count, int64_t number) {
    return number >= 0 && (size_t)number < count ? names[number] : NULL;
}

static const char *time_type(int *scale, cursor *in, bool has_date) {
    bool is_utc = false;
    int unit = 0;
    for (thrift_field f = {0}; thrift_next(in, &f);) {
        is_utc |= f.id == TIME_IS_UTC && f.type == THRIFT_TRUE;
        if (f.id != TIME_UNIT || f.type != THRIFT_STRUCT) {
            thrift_skip(in, f);
            continue;
        }
        for (thrift_field choice = {0}; thrift_next(in, &choice); thrift_skip(in, choice))
            unit = choice.id;
    }
    *scale = unit == UNIT_MILLIS ? 3 : unit == UNIT_NANOS ? 9 : 6;
    if (!has_date)
        return is_utc ? "timetz" : unit == UNIT_NANOS ? "time_ns" : "time";
    if (unit == UNIT_NANOS)
        return is_utc ? "timestamptz_ns" : "timestamp_ns";
    return is_utc ? "timestamptz" : unit == UNIT_MILLIS ? "timestamp_ms" : "timestamp";
}

static const char *logical_type(int *scale, cursor in) {
    thrift_field f = {0};
    if (!thrift_next(&in, &f) || f.type != THRIFT_STRUCT)
        return NULL;
    if (f.id == LOGICAL_TIME || f.id == LOGICAL_TIMESTAMP)
        return time_type(scale, &in, f.id == LOGICAL_TIMESTAMP);
    return look_up(logical_types, COUNT_OF(logical_types), f.id);
}

value_type schema_value_type(arena *a, const schema_element *leaf) {
    value_type type = {0};
    int64_t physical = -1, converted = -1, scale = 0, precision = 0;
    span logical = {0};
    cursor in = cursor_over(leaf->encoded);
    for (thrift_field f = {0}; thrift_next_of(&in, &f, schema_element_shape);) {
        if (f.id == ELEMENT_TYPE)
            physical = thrift_int(&in, f);
        else if (f.id == ELEMENT_CONVERTED_TYPE)
            converted = thrift_int(&in, f);
        else if (f.id == ELEMENT_TYPE_LENGTH)
            type.fixed_bytes = thrift_int(&in, f);
        else if (f.id == ELEMENT_SCALE)
            scale = thrift_int(&in, f);
        else if (f.id == ELEMENT_PRECISION)
            precision = thrift_int(&in, f);
        else if (f.id == ELEMENT_LOGICAL_TYPE)
            logical = thrift_skip(&in, f);
        else
            thrift_skip(&in, f);
    }
    if (in.failed)
        return type;
    type.name = logical.data ? logical_type(&type.scale, cursor_over(logical)) : NULL;
    if (type.name)
        return type;
    if (converted < 0) {
        type.name = look_up(physical_types, COUNT_OF(physical_types), physical);
        type.ignores_annotation = logical.data != NULL;
    } else if (converted != CONVERTED_DECIMAL) {
        type.name = look_up(converted_types, COUNT_OF(converted_types), converted);
        if (converted >= CONVERTED_TIME_MILLIS && converted <= CONVERTED_TIMESTAMP_MICROS)
            type.scale =
                converted == CONVERTED_TIME_MILLIS || converted == CONVERTED_TIMESTAMP_MILLIS ? 3
                                                                                              : 6;
    } else if (precision > 0 && precision <= MOST_DECIMAL_DIGITS && scale >= 0 &&
               scale <= precision) {
        type.name = arena_printf(a, "decimal(%d,%d)", (int)precision, (int)scale);
        type.scale = (int)scale;
    }
    return type;
}

const char *internal_column_name(internal_column column) {
    return column == INTERNAL_ROW_ID ? "_ducklake_internal_row_id"
                                     : "_ducklake_internal_snapshot_id";
}

int64_t internal_column_id(internal_column column) {
    return column == INTERNAL_ROW_ID ? FIELD_ROW_ID : FIELD_SNAPSHOT_ID;
}

bool schema_is_data_leaf(const file_schema *schema, size_t leaf) {
    return (int64_t)leaf != schema->internal_leaf[INTERNAL_ROW_ID] &&
           (int64_t)leaf != schema->internal_leaf[INTERNAL_SNAPSHOT];
}

static bool parse_is_variant(cursor *in) {
    bool is_variant = false;
    for (thrift_field f = {0}; thrift_next_of(in, &f, logical_type_shape); thrift_skip(in, f))
        is_variant |= f.id == LOGICAL_VARIANT;
    return is_variant;
}

static schema_element parse_element(cursor *in) {
    schema_element element = {.type = -1, .repetition = -1, .converted_type = -1, .id = -1};
    const uint8_t *start = in->at;
    for (thrift_field f = {0}; thrift_next_of(in, &f, schema_element_shape);) {
        if (f.id == ELEMENT_TYPE)
            element.type = thrift_int(in, f);
        else if (f.id == ELEMENT_REPETITION)
            element.repetition = thrift_int(in, f);
        else if (f.id == ELEMENT_NAME)
            element.name = thrift_binary(in, f);
        else if (f.id == ELEMENT_CHILDREN)
            element.child_count = (size_t)thrift_int(in, f);
        else if (f.id == ELEMENT_CONVERTED_TYPE)
            element.converted_type = thrift_int(in, f);
        else if (f.id == ELEMENT_FIELD_ID)
            element.id = thrift_int(in, f);
        else if (f.id == ELEMENT_LOGICAL_TYPE && thrift_enter(in, f))
            element.is_variant = parse_is_variant(in);
        else
            thrift_skip(in, f);
    }
    if (!element.name.data)
        cursor_fail(in);
    element.encoded = cursor_since(in, start);
    return element;
}

static void note_top_column(file_schema *schema, schema_element *element) {
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++) {
        const bool same_id = element->id == internal_column_id(column);
        const bool same_name = span_is(element->name, internal_column_name(column));
        if (same_id && same_name && element->child_count == 0 && element->type == PHYSICAL_INT64 &&
            element->repetition == REPETITION_OPTIONAL && schema->internal_leaf[column] < 0) {
            schema->internal_leaf[column] = (int64_t)schema->leaf_count;
            element->is_internal = true;
        } else if (same_id || same_name) {
            schema->has_lookalike = true;
        }
    }
}

/* Checks that the elements from `*next` on begin with a whole subtree, and counts its leaves. */
static status check_subtree(file_schema *schema, size_t *next, int depth, error *err) {
    if (depth > PARQUET_DEPTH_LIMIT)
        return fail(err, UNSUPPORTED, "its schema nests more than %d deep", PARQUET_DEPTH_LIMIT);
    if (*next == schema->element_count)
        return fail(err, CORRUPT, "its schema is cut short");
    schema_element *element = &schema->elements[(*next)++];
    if (depth == 1)
        note_top_column(schema, element);
    if (element->child_count == 0 && (depth == 0 || element->type < 0))
        return fail(err, CORRUPT, "its schema has a group without columns");
    schema->leaf_count += element->child_count == 0;
    for (size_t i = 0; i < element->child_count; i++)
        TRY(check_subtree(schema, next, depth + 1, err));
    return OK;
}

status schema_parse(file_schema *out, arena *a, span list, error *err) {
    cursor in = cursor_over(list);
    const size_t count = thrift_struct_list(&in, (thrift_field){.type = THRIFT_LIST});
    if (count > PARQUET_SCHEMA_LIMIT)
        return fail(err, UNSUPPORTED, "its schema has more than %d fields", PARQUET_SCHEMA_LIMIT);
    *out = (file_schema){.elements = NEW_ARRAY(a, schema_element, count),
                         .element_count = count,
                         .internal_leaf = {-1, -1}};
    for (size_t i = 0; i < count; i++)
        out->elements[i] = parse_element(&in);
    if (in.failed)
        return fail(err, CORRUPT, "its schema does not decode");
    size_t next = 0;
    TRY(check_subtree(out, &next, 0, err));
    return next == count ? OK : fail(err, CORRUPT, "its schema has fields outside its root");
}

static parquet_field list_of(arena *a, parquet_field item) {
    parquet_field *child = NEW(a, parquet_field);
    *child = item;
    return (parquet_field){
        .name = item.name, .id = -1, .shape = PARQUET_LIST, .children = child, .child_count = 1};
}

static bool holds_map_entries(const schema_element *group, const schema_element *parent) {
    return group->converted_type == CONVERTED_MAP_KEY_VALUE ||
           (parent->converted_type == CONVERTED_MAP && parent->child_count == 1);
}

/* A group that only wraps its one child stands for that child. */
static bool is_wrapper(const schema_element *group) {
    return group->child_count == 1 &&
           (group->converted_type == CONVERTED_LIST || group->converted_type == CONVERTED_MAP ||
            group->repetition == REPETITION_REPEATED);
}

static status build_field(parquet_field *out, arena *a, const schema_element **next,
                          const schema_element *parent, error *err);

/* Builds the element at `*next` as a value or a struct, whatever its annotations say. */
static status build_plain(parquet_field *out, arena *a, const schema_element **next, error *err) {
    const schema_element *element = (*next)++;
    *out = (parquet_field){
        .name = arena_strndup(a, (const char *)element->name.data, element->name.bytes),
        .id = element->id};
    if (element->child_count == 0) {
        out->type = schema_value_type(a, element).name;
        return OK;
    }
    parquet_field *children = NEW_ARRAY(a, parquet_field, element->child_count);
    for (size_t i = 0; i < element->child_count; i++)
        TRY(build_field(&children[i], a, next, element, err));
    out->shape = PARQUET_STRUCT;
    out->children = children;
    out->child_count = element->child_count;
    return OK;
}

static status build_field(parquet_field *out, arena *a, const schema_element **next,
                          const schema_element *parent, error *err) {
    const schema_element *element = *next;
    const bool repeated = element->repetition == REPETITION_REPEATED;
    TRY(build_plain(out, a, next, err));
    if (element->child_count > 0 && holds_map_entries(element, parent)) {
        if (element->child_count != 2 || !repeated)
            return fail(err, UNSUPPORTED, "its map \"%s\" is not a list of keys and values",
                        out->name);
        out->shape = PARQUET_MAP;
        return OK;
    }
    if (out->child_count == 1 && is_wrapper(element)) {
        const char *name = out->name;
        *out = out->children[0];
        out->name = name;
        if (!repeated && element->id >= 0)
            out->id = element->id;
    } else if (element->is_variant) {
        *out = (parquet_field){.name = out->name, .id = out->id, .type = "variant"};
    }
    if (repeated) {
        *out = list_of(a, *out);
        /* Inside a LIST group the id is the element's; a bare repeated field has only this one. */
        if (parent->converted_type != CONVERTED_LIST)
            out->id = element->id;
    }
    return OK;
}

status schema_fields(parquet_field *root, arena *a, const file_schema *schema, error *err) {
    const schema_element *next = schema->elements;
    return build_plain(root, a, &next, err);
}
