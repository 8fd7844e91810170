/* Finds the leaves of a schema. Only a type whose order is certain gets through, since a wrong
 * bound would hide rows. */
#include "parquet/join/leaf.h"

#include "parquet/format.h"

enum {
    MOST_FIXED_BYTES = 1 << 20,
    MOST_PATH_BYTES = 16 << 20, /* of all leaves together, which each row group repeats */
};

/* By a type's name up to any bracket. `fixed_bytes` is the longest that the type may be. */
static const struct known_type {
    const char *name;
    int physical;
    value_kind kind;
    int fixed_bytes;
} known_types[] = {
    {"boolean", PHYSICAL_BOOLEAN, VALUE_UNSIGNED, 0},
    {"int8", PHYSICAL_INT32, VALUE_SIGNED, 0},
    {"int16", PHYSICAL_INT32, VALUE_SIGNED, 0},
    {"int32", PHYSICAL_INT32, VALUE_SIGNED, 0},
    {"int64", PHYSICAL_INT64, VALUE_SIGNED, 0},
    {"uint8", PHYSICAL_INT32, VALUE_UNSIGNED, 0},
    {"uint16", PHYSICAL_INT32, VALUE_UNSIGNED, 0},
    {"uint32", PHYSICAL_INT32, VALUE_UNSIGNED, 0},
    {"uint64", PHYSICAL_INT64, VALUE_UNSIGNED, 0},
    {"float32", PHYSICAL_FLOAT, VALUE_FLOAT, 0},
    {"float64", PHYSICAL_DOUBLE, VALUE_FLOAT, 0},
    {"decimal", PHYSICAL_INT32, VALUE_SIGNED, 0},
    {"decimal", PHYSICAL_INT64, VALUE_SIGNED, 0},
    {"decimal", PHYSICAL_FIXED_BYTES, VALUE_WIDE_DECIMAL, 16},
    {"date", PHYSICAL_INT32, VALUE_DATE, 0},
    {"time", PHYSICAL_INT32, VALUE_TIME, 0},
    {"time", PHYSICAL_INT64, VALUE_TIME, 0},
    {"time_ns", PHYSICAL_INT64, VALUE_TIME, 0},
    {"timetz", PHYSICAL_INT64, VALUE_UNORDERED, 0},
    {"timestamp", PHYSICAL_INT64, VALUE_TIMESTAMP, 0},
    {"timestamp_ms", PHYSICAL_INT64, VALUE_TIMESTAMP, 0},
    {"timestamp_ns", PHYSICAL_INT64, VALUE_TIMESTAMP, 0},
    {"timestamptz", PHYSICAL_INT64, VALUE_TIMESTAMP_UTC, 0},
    {"timestamptz_ns", PHYSICAL_INT64, VALUE_TIMESTAMP_UTC, 0},
    {"interval", PHYSICAL_FIXED_BYTES, VALUE_UNORDERED, 12},
    {"uuid", PHYSICAL_FIXED_BYTES, VALUE_UUID, 16},
    {"varchar", PHYSICAL_BYTES, VALUE_TEXT, 0},
    {"json", PHYSICAL_BYTES, VALUE_TEXT, 0},
    {"blob", PHYSICAL_BYTES, VALUE_BLOB, 0},
    {"blob", PHYSICAL_FIXED_BYTES, VALUE_BLOB, MOST_FIXED_BYTES},
};

size_t physical_width(int physical, size_t fixed_bytes) {
    static const size_t widths[] = {
        [PHYSICAL_BOOLEAN] = 1, [PHYSICAL_INT32] = 4,  [PHYSICAL_INT64] = 8,
        [PHYSICAL_FLOAT] = 4,   [PHYSICAL_DOUBLE] = 8, [PHYSICAL_BYTES] = 0};
    return physical == PHYSICAL_FIXED_BYTES ? fixed_bytes : widths[physical];
}

static bool find_type(leaf *out, arena *a, const schema_element *element) {
    const value_type type = schema_value_type(a, element);
    if (!type.name || type.ignores_annotation)
        return false;
    const span name = {(const uint8_t *)type.name, strcspn(type.name, "(")};
    for (size_t i = 0; i < COUNT_OF(known_types); i++) {
        const struct known_type *known = &known_types[i];
        if (known->physical != element->type || !span_is(name, known->name))
            continue;
        out->physical = known->physical;
        out->kind = known->kind;
        out->scale = type.scale;
        out->width = physical_width(known->physical, (size_t)type.fixed_bytes);
        return !known->fixed_bytes ||
               (type.fixed_bytes > 0 && type.fixed_bytes <= known->fixed_bytes);
    }
    return false;
}

typedef struct leaf_finder {
    leaf_list *out;
    arena *arena;
    const schema_element *next;
    span path[PARQUET_DEPTH_LIMIT];
    size_t path_bytes;
    leaf_levels shared;
} leaf_finder;

static status add_leaf(leaf_finder *f, const schema_element *element, size_t depth,
                       leaf_levels levels, error *err) {
    span *path = NEW_ARRAY(f->arena, span, depth + 1);
    for (size_t i = 0; i <= depth; i++) {
        path[i] = f->path[i];
        f->path_bytes += sizeof *path + path[i].bytes;
    }
    if (f->path_bytes > MOST_PATH_BYTES)
        return fail(err, UNSUPPORTED, "the names of its columns are too long");
    leaf found = {.id = element->id,
                  .path = path,
                  .path_length = depth + 1,
                  .most = levels,
                  .shared = f->shared};
    if (!find_type(&found, f->arena, element))
        return fail(err, UNSUPPORTED, "its column %zu has a type that only DuckDB rewrites",
                    f->out->count + 1);
    LIST_ADD(f->arena, f->out, found);
    return OK;
}

static status add_children(leaf_finder *f, size_t count, size_t depth, leaf_levels outer,
                           error *err) {
    for (size_t i = 0; i < count; i++) {
        const schema_element *element = f->next++;
        if (i > 0)
            f->shared = outer;
        if (element->is_internal)
            continue;
        if (element->is_variant || element->repetition < 0 ||
            element->repetition > REPETITION_REPEATED)
            return fail(err, UNSUPPORTED, "it has a column that only DuckDB rewrites");
        const span name = element->name;
        f->path[depth] =
            (span){(const uint8_t *)arena_strndup(f->arena, (const char *)name.data, name.bytes),
                   name.bytes};
        const leaf_levels levels = {
            (uint8_t)(outer.definition + (element->repetition >= REPETITION_OPTIONAL)),
            (uint8_t)(outer.repetition + (element->repetition == REPETITION_REPEATED))};
        TRY(element->child_count ? add_children(f, element->child_count, depth + 1, levels, err)
                                 : add_leaf(f, element, depth, levels, err));
    }
    return OK;
}

status leaves_of(leaf_list *out, arena *a, const file_schema *schema, error *err) {
    *out = (leaf_list){0};
    leaf_finder finder = {.out = out, .arena = a, .next = schema->elements + 1};
    TRY(add_children(&finder, schema->elements[0].child_count, 0, (leaf_levels){0}, err));
    return out->count ? OK : fail(err, UNSUPPORTED, "it has no data columns");
}

leaf leaf_of_internal(arena *a, internal_column column) {
    const char *name = internal_column_name(column);
    span *path = NEW(a, span);
    *path = (span){(const uint8_t *)name, strlen(name)};
    return (leaf){.id = internal_column_id(column),
                  .path = path,
                  .path_length = 1,
                  .physical = PHYSICAL_INT64,
                  .width = sizeof(int64_t),
                  .kind = VALUE_SIGNED,
                  .most = {.definition = 1}};
}
