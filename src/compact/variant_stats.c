/* Walks the shredded type that DuckDB's writer reports. Each level of it is a
 * STRUCT("value" BLOB, typed_value T), where T is a plain type, a struct of levels or a list of
 * one. What does not fit T is in "value", and then the bounds of T say nothing. */
#include "compact/variant_stats.h"

#include "base/text.h"
#include "compact/stats.h"

#include <stdlib.h>
#include <string.h>

typedef struct walker {
    arena *arena;
    const json_t *all;
    json_t *fields;
} walker;

/* Text that is not terminated. */
typedef struct type_text {
    const char *start, *end;
} type_text;

static const char *ducklake_type(arena *a, type_text type) {
    static const char *const names[][2] = {
        {"BOOLEAN", "boolean"},     {"TINYINT", "int8"},
        {"SMALLINT", "int16"},      {"INTEGER", "int32"},
        {"BIGINT", "int64"},        {"FLOAT", "float32"},
        {"DOUBLE", "float64"},      {"DATE", "date"},
        {"TIME", "time"},           {"TIMESTAMP_NS", "timestamp_ns"},
        {"TIMESTAMP", "timestamp"}, {"TIMESTAMP WITH TIME ZONE", "timestamptz"},
        {"VARCHAR", "varchar"},     {"BLOB", "blob"},
        {"UUID", "uuid"},
    };
    const char *name = arena_strndup(a, type.start, (size_t)(type.end - type.start));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(name, names[i][0]))
            return names[i][1];
    return text_starts_with(name, "DECIMAL(") ? arena_printf(a, "decimal%s", strchr(name, '('))
                                              : NULL;
}

/* The first `wanted` outside of quotes and brackets, or the end. */
static const char *find_outside(type_text text, char wanted) {
    int depth = 0;
    bool quoted = false;
    const char *c = text.start;
    for (; c < text.end && (quoted || depth || *c != wanted); c++) {
        quoted ^= *c == '"';
        depth += quoted ? 0 : (*c == '(') - (*c == ')');
    }
    return c;
}

/* Narrows "STRUCT(a T, b U)" to its members. */
static bool enter_struct(type_text *type) {
    if (!text_starts_with(type->start, "STRUCT(") || type->end[-1] != ')')
        return false;
    *type = (type_text){type->start + strlen("STRUCT("), type->end - 1};
    return true;
}

/* Takes the first member off. Its name comes in quotes. */
static bool next_member(const char **name, type_text *type, arena *a, type_text *members) {
    const char *end = find_outside(*members, ',');
    const char *gap = find_outside((type_text){members->start, end}, ' ');
    if (gap + 1 >= end)
        return false;
    *name = arena_printf(a, *members->start == '"' ? "%.*s" : "\"%.*s\"",
                         (int)(gap - members->start), members->start);
    *type = (type_text){gap + 1, end};
    members->start = members->end - end > 2 ? end + 2 : members->end;
    return true;
}

static bool is_fully_shredded(const json_t *untyped) {
    const int64_t nulls = stats_number(untyped, "null_count");
    return (nulls != NONE && nulls == stats_number(untyped, "num_values")) ||
           (text_equal(stats_text(untyped, "min"), "00") &&
            text_equal(stats_text(untyped, "max"), "00"));
}

static void add_field(const walker *w, const char *path, const char *name, type_text type) {
    arena *a = w->arena;
    const json_t *stats = json_object_get(w->all, arena_printf(a, "%s.\"typed_value\"", path));
    const char *shredded = ducklake_type(a, type), *nan = stats_text(stats, "has_nan");
    const int64_t count = stats_number(stats, "num_values"),
                  nulls = stats_number(stats, "null_count");
    if (!shredded || nulls == NONE || count < nulls ||
        !is_fully_shredded(json_object_get(w->all, arena_printf(a, "%s.\"value\"", path))))
        return;
    json_array_append_new(
        w->fields,
        json_pack("{ss ss sI ss* ss* sI so* sI sb}", "field_name", *name ? name : "root",
                  "shredded_type", shredded, "null_count", (json_int_t)nulls, "min",
                  stats_text(stats, "min"), "max", stats_text(stats, "max"), "num_values",
                  (json_int_t)count, "contains_nan",
                  nan ? json_boolean(text_equal(nan, "true")) : NULL, "column_size_bytes",
                  (json_int_t)MAX(stats_number(stats, "column_size_bytes"), 0), "any_valid",
                  count > nulls));
}

/* `path` is the level's place in the statistics, and `name` DuckLake's name for it. */
static void walk_level(const walker *w, const char *path, const char *name, type_text level,
                       int depth) {
    arena *a = w->arena;
    const char *member, *dot = *name ? "." : "";
    type_text type, child;
    if (depth > MOST_NESTING || !enter_struct(&level))
        return;
    do {
        if (!next_member(&member, &type, a, &level))
            return;
    } while (!text_equal(member, "\"typed_value\""));
    if (type.end - type.start > 2 && type.end[-1] == ']') {
        walk_level(w, arena_printf(a, "%s.\"typed_value\".\"element\"", path),
                   arena_printf(a, "%s%selement", name, dot), (type_text){type.start, type.end - 2},
                   depth + 1);
    } else if (enter_struct(&type)) {
        while (next_member(&member, &child, a, &type))
            walk_level(w, arena_printf(a, "%s.\"typed_value\".%s", path, member),
                       arena_printf(a, "%s%s%s", name, dot, member), child, depth + 1);
    } else {
        add_field(w, path, name, type);
    }
}

void variant_stats_read(column_stats *out, arena *a, const json_t *all, const char *path) {
    SCRATCH(work);
    const char *prefix = arena_printf(work, "%s.", path), *key;
    json_t *part;
    out->bytes = 0;
    json_object_foreach((json_t *)all, key, part) {
        if (text_starts_with(key, prefix))
            out->bytes += MAX(stats_number(part, "column_size_bytes"), 0);
    }
    const walker w = {work, all, json_array()};
    json_release_with(work, w.fields);
    const char *type = stats_text(
        json_object_get(all, arena_printf(work, "%s\"metadata\"", prefix)), "variant_type");
    if (type)
        walk_level(&w, path, "", (type_text){type, type + strlen(type)}, 0);
    char *text = json_array_size(w.fields) ? json_dumps(w.fields, JSON_COMPACT) : NULL;
    out->extra = arena_strdup(a, text);
    free(text);
}
