/* The statistics of new files: from either writer, from spliced inputs, and of VARIANT fields. */
#include "compact/work/stats.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "lake/files/files.h"
#include "lake/tables/promotion.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The statistics of the fields that DuckDB shredded out of a VARIANT column. Walks the shredded
 * type that DuckDB's writer reports. Each level of it is a STRUCT("value" BLOB, typed_value T),
 * where T is a plain type, a struct of levels or a list of one. What does not fit T is in "value",
 * and then the bounds of T say nothing. */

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

/* `all` is the `column_statistics` of a COPY, and `path` the column's quoted path in it. Sets the
 * column's size, and its `extra` to DuckLake's list of the fields that were shredded in full. */
static void variant_stats_read(column_stats *out, arena *a, const json_t *all, const char *path) {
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

const char *stats_text(const json_t *stats, const char *name) {
    const json_t *value = json_object_get(stats, name);
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

int64_t stats_number(const json_t *stats, const char *name) {
    return stats_text(stats, name) ? strtoll(stats_text(stats, name), NULL, 10) : NONE;
}

static const char *geometry_extra(arena *a, const json_t *stats) {
    static const char *const bounds[] = {"xmin", "xmax", "ymin", "ymax",
                                         "zmin", "zmax", "mmin", "mmax"};
    buffer extra = {.arena = a};
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        const char *bound = stats_text(stats, arena_printf(a, "bbox_%s", bounds[i]));
        buffer_printf(&extra, "%s\"%s\": %s", i ? ", " : "{\"bbox\": {", bounds[i],
                      bound && isfinite(strtod(bound, NULL)) ? bound : "null");
    }
    buffer_add(&extra, "}, \"types\": [");
    const char *types = stats_text(stats, "geo_types"), *separator = "";
    while (types && *(types += strspn(types, "[], "))) {
        const size_t bytes = strcspn(types, "[], ");
        buffer_printf(&extra, "%s\"%.*s\"", separator, (int)bytes, types);
        types += bytes;
        separator = ", ";
    }
    buffer_add(&extra, "]}");
    return extra.data;
}

static void read_column(stats_list *out, arena *a, const json_t *all, const column *c,
                        const char *path) {
    for (size_t i = 0; i < c->child_count; i++) {
        const char *name = column_part_name(c, i);
        read_column(out, a, all, &c->children[i],
                    arena_printf(a, "%s%s%s", path, *path ? "." : "", sql_quote_name(a, name)));
    }
    const bool variant = column_is(c, "variant");
    const json_t *stats =
        json_object_get(all, variant ? arena_printf(a, "%s.\"metadata\"", path) : path);
    if (!stats || c->child_count)
        return;
    const int64_t count = stats_number(stats, "num_values"),
                  nulls = stats_number(stats, "null_count");
    if (!count) /* as for any INTERVAL or TIMETZ, of which DuckDB's writer counts nothing */
        return;
    const bool counted = nulls != NONE && count >= nulls;
    const char *nan = stats_text(stats, "has_nan");
    LIST_ADD(a, out,
             (column_stats){
                 .column_id = c->id,
                 .bytes = stats_number(stats, "column_size_bytes"),
                 .values = counted ? count - nulls : NONE,
                 .nulls = counted ? nulls : NONE,
                 .min = variant ? NULL : arena_strdup(a, stats_text(stats, "min")),
                 .max = variant ? NULL : arena_strdup(a, stats_text(stats, "max")),
                 .contains_nan = nan ? text_equal(nan, "true") : NONE,
                 .extra = column_is(c, "geometry") ? geometry_extra(a, stats) : NULL,
             });
    if (variant)
        variant_stats_read(&out->items[out->count - 1], a, all, path);
}

status stats_from_copy(stats_list *out, arena *a, const column *columns, const char *json,
                       size_t json_bytes, error *err) {
    json_error_t problem;
    json_t *all = json_loadb(json ? json : "{}", json ? json_bytes : 2, JSON_ALLOW_NUL, &problem);
    if (!all)
        return fail(err, FAILED, "DuckDB's statistics cannot be read: %s", problem.text);
    *out = (stats_list){0};
    read_column(out, a, all, columns, "");
    json_decref(all);
    return OK;
}

/* `next` counts the leaves, which the file has in the order of the columns. */
static void take_written(stats_list *out, arena *a, const column *c, const written_file *file,
                         size_t *next) {
    for (size_t i = 0; i < c->child_count; i++)
        take_written(out, a, &c->children[i], file, next);
    if (c->child_count || *next == file->columns.count)
        return;
    const written_column *leaf = &file->columns.items[(*next)++];
    /* DuckLake's writer records neither counts nor bounds for these two types. */
    if (leaf->id != c->id || column_is(c, "interval") || column_is(c, "timetz"))
        return;
    LIST_ADD(a, out,
             (column_stats){.column_id = c->id,
                            .bytes = leaf->bytes,
                            .values = leaf->values,
                            .nulls = leaf->nulls,
                            .min = arena_strdup(a, leaf->min),
                            .max = arena_strdup(a, leaf->max),
                            .contains_nan = leaf->contains_nan});
}

stats_list stats_from_written(arena *a, const column *columns, const written_file *file) {
    stats_list stats = {0};
    take_written(&stats, a, columns, file, &(size_t){0});
    return stats;
}

static bool is_decimal_number(const char *text) {
    text += *text == '-';
    return isdigit((unsigned char)*text) && !text[strspn(text, "0123456789.")];
}

/* Exact at any precision. */
static int compare_decimals(const char *x, const char *y) {
    if (!is_decimal_number(x) || !is_decimal_number(y))
        return UNORDERED;
    if ((*x == '-') != (*y == '-'))
        return *x == '-' ? -1 : 1;
    const int sign = *x == '-' ? -1 : 1;
    x += strspn(x, "-0");
    y += strspn(y, "-0");
    if (strcspn(x, ".") != strcspn(y, "."))
        return sign * COMPARE(strcspn(x, "."), strcspn(y, "."));
    return sign * COMPARE(strcmp(x, y), 0);
}

static int compare_floats(const char *x, const char *y) {
    char *x_end, *y_end;
    const double left = strtod(x, &x_end), right = strtod(y, &y_end);
    return *x_end || *y_end || isnan(left) || isnan(right) ? UNORDERED : COMPARE(left, right);
}

/* With four digits in the year and no zone but UTC, times sort as their text does. */
static bool is_plain_time(const char *text) {
    const char *rest = text + strspn(text, "0123456789");
    if (rest - text == 4 && strspn(rest, "-0123456789") == 6)
        rest += 6;
    else if (rest - text != 2)
        return false;
    rest += strspn(rest, "0123456789:. ");
    return !*rest || text_equal(rest, "+00");
}

int stats_compare_bounds(const column *c, const char *x, const char *y) {
    if (column_is(c, "boolean"))
        return COMPARE(*x == '1' || *x == 't', *y == '1' || *y == 't');
    if (text_starts_with(c->type, "float"))
        return compare_floats(x, y);
    if (text_starts_with(c->type, "decimal") || text_starts_with(c->type, "uint") ||
        (text_starts_with(c->type, "int") && !column_is(c, "interval")))
        return compare_decimals(x, y);
    const bool is_time = column_is(c, "date") || text_starts_with(c->type, "time");
    if (is_time ? is_plain_time(x) && is_plain_time(y)
                : column_is(c, "varchar") || column_is(c, "json") || column_is(c, "blob") ||
                      column_is(c, "uuid"))
        return COMPARE(strcmp(x, y), 0);
    return UNORDERED;
}

/* `direction` is -1 for the lower of the two and 1 for the higher. */
static const char *outer_bound(const column *c, const char *x, const char *y, int direction) {
    const int order = x && y ? stats_compare_bounds(c, x, y) : UNORDERED;
    return order == UNORDERED ? NULL : order == direction ? x : y;
}

bool stats_widen(column_stats *sum, const column *c, const column_stats *part) {
    const char *min = outer_bound(c, sum->min, part->min, -1),
               *max = outer_bound(c, sum->max, part->max, 1);
    sum->min = min ? min : sum->min;
    sum->max = max ? max : sum->max;
    return min && max;
}

static int64_t add_known(int64_t x, int64_t y) {
    return x == NONE || y == NONE ? NONE : x + y;
}

static void absorb(column_stats *sum, const column *c, const column_stats *part) {
    if (sum->values == 0) {
        sum->min = part->min;
        sum->max = part->max;
        sum->contains_nan = part->contains_nan;
    } else if (part->values != 0) {
        sum->min = outer_bound(c, sum->min, part->min, -1);
        sum->max = outer_bound(c, sum->max, part->max, 1);
        sum->contains_nan = sum->contains_nan == 1 || part->contains_nan == 1
                                ? 1
                                : add_known(sum->contains_nan, part->contains_nan);
    }
    sum->bytes = add_known(sum->bytes, part->bytes);
    sum->values = add_known(sum->values, part->values);
    sum->nulls = add_known(sum->nulls, part->nulls);
}

static const column_stats *find_stats(const stats_list *list, int64_t column_id) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].column_id == column_id)
            return &list->items[i];
    return NULL;
}

static void combine_column(stats_list *out, arena *a, const column *c,
                           const stats_list *const *parts, size_t count) {
    for (size_t i = 0; i < c->child_count; i++)
        combine_column(out, a, &c->children[i], parts, count);
    column_stats sum = {.column_id = c->id};
    for (size_t i = 0; i < count; i++) {
        const column_stats *part = find_stats(parts[i], c->id);
        if (!part || (!part->values && !part->nulls))
            return;
        absorb(&sum, c, part);
    }
    sum.min = arena_strdup(a, sum.min);
    sum.max = arena_strdup(a, sum.max);
    LIST_ADD(a, out, sum);
}

stats_list stats_combine(arena *a, const column *columns, const stats_list *const *parts,
                         size_t count) {
    stats_list combined = {0};
    combine_column(&combined, a, columns, parts, count);
    return combined;
}

static bool lists_id(const char *ids, int64_t id) {
    while (*(ids += strcspn(ids, "0123456789"))) {
        char *end;
        if (strtoll(ids, &end, 10) == id)
            return true;
        ids = end;
    }
    return false;
}

static void keep_only_counts(stats_list *stats, int64_t column_id) {
    for (size_t i = 0; i < stats->count; i++) {
        column_stats *s = &stats->items[i];
        if (s->column_id == column_id) {
            s->min = s->max = s->extra = NULL;
            s->contains_nan = NONE;
        }
    }
}

static void drop_bounds(stats_list *stats, const column *c, const char *ids, bool inherited) {
    const bool listed = inherited || lists_id(ids, c->id);
    for (size_t i = 0; i < c->child_count; i++)
        drop_bounds(stats, &c->children[i], ids, listed);
    if (listed)
        keep_only_counts(stats, c->id);
}

void stats_drop_bounds(stats_list *stats, const column *columns, const char *ids) {
    drop_bounds(stats, columns, ids, false);
}

/* Readers cast the text of a bound, and "0.1" is another number as a DOUBLE than as a FLOAT. */
static bool bounds_carry_over(const column *written, const char *type) {
    return column_is(written, type) ||
           (promotion_keeps_values(written->type, type) && !column_is(written, "float32")) ||
           (column_is(written, "timestamp") && text_equal(type, "timestamp_s"));
}

void stats_drop_foreign_bounds(stats_list *stats, const column *written, const column *declared,
                               const revision_list *later) {
    for (size_t i = 0; i < written->child_count; i++) {
        const column *child = &written->children[i];
        stats_drop_foreign_bounds(stats, child,
                                  &declared->children[column_find(declared, child->id)], later);
    }
    bool sound = bounds_carry_over(written, declared->type);
    for (size_t i = 0; i < later->count; i++)
        if (later->items[i].column_id == written->id)
            sound &= bounds_carry_over(written, later->items[i].type);
    if (!sound)
        keep_only_counts(stats, written->id);
}
