/* Takes statistics from DuckDB's writer, and combines those of spliced files. */
#include "compact/stats.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "compact/variant_stats.h"
#include "lake/promotion.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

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

enum {
    UNORDERED = 2
};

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

static int compare_bounds(const column *c, const char *x, const char *y) {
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
    const int order = x && y ? compare_bounds(c, x, y) : UNORDERED;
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
