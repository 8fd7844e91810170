/* Walks a table's column tree beside a file's. A subtree that lines up is only cast; one with
 * added, dropped or renamed fields is rebuilt. */
#include "compact/projection.h"

#include "base/buffer.h"
#include "base/text.h"

#include <string.h>
#include <strings.h>

/* A place in the file, and the expression that reaches it. */
typedef struct origin {
    const parquet_field *field;
    const name_mapping *mapping; /* NULL if the file has no mapping, or none at this depth */
    const char *value;
    int depth;
} origin;

typedef struct projector {
    arena *arena;
    const source *source;
    error *err;
} projector;

const char *project_default(arena *a, const column *target) {
    const bool given = target->initial_default && !target->child_count;
    return arena_printf(a, "CAST(%s AS %s)",
                        given ? sql_quote_text(a, target->initial_default) : "NULL",
                        column_sql_type(a, target));
}

static const name_mapping *find_mapping(const name_mapping *parent, int64_t column_id) {
    for (size_t i = 0; parent && i < parent->child_count; i++)
        if (parent->children[i].column_id == column_id)
            return &parent->children[i];
    return NULL;
}

/* The position of the target among the fields of a struct, or -1. */
static int find_field(const projector *p, const origin *parent, const column *target) {
    if (!p->source->mapping)
        return parquet_find_field(parent->field, target->id);
    const name_mapping *entry = find_mapping(parent->mapping, target->id);
    if (!entry && parent->mapping && parent->mapping->child_count)
        return -1;
    for (size_t i = 0; i < parent->field->child_count; i++)
        if (!strcasecmp(parent->field->children[i].name, entry ? entry->source_name : target->name))
            return (int)i;
    return -1;
}

static origin descend(const origin *parent, size_t at, const column *target, const char *value) {
    return (origin){&parent->field->children[at], find_mapping(parent->mapping, target->id), value,
                    parent->depth + 1};
}

/* Sets `out` to from->value itself if a cast is enough. */
static status reshape(const char **out, const projector *p, const origin *from,
                      const column *target);

static status reshape_struct(const char **out, const projector *p, const origin *from,
                             const column *target) {
    arena *a = p->arena;
    buffer fields = {.arena = a};
    bool lines_up = from->field->child_count == target->child_count;
    for (size_t i = 0; i < target->child_count; i++) {
        const column *child = &target->children[i];
        const int at = find_field(p, from, child);
        const char *value = project_default(a, child);
        if (at >= 0) {
            const origin part =
                descend(from, (size_t)at, child,
                        arena_printf(a, "struct_extract_at(%s, %d)", from->value, at + 1));
            TRY(reshape(&value, p, &part, child));
            lines_up &= value == part.value && text_equal(part.field->name, child->name);
        }
        lines_up &= at == (int)i;
        buffer_printf(&fields, "%s%s := %s", i ? ", " : "", sql_quote_name(a, child->name), value);
    }
    *out = lines_up ? from->value
                    : arena_printf(a, "CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END",
                                   from->value, fields.data);
    return OK;
}

static status reshape_list(const char **out, const projector *p, const origin *from,
                           const column *target) {
    const char *item = arena_printf(p->arena, "item%d", from->depth), *value;
    const origin element = descend(from, 0, &target->children[0], item);
    TRY(reshape(&value, p, &element, &target->children[0]));
    *out = value == item ? from->value
                         : arena_printf(p->arena, "list_transform(%s, lambda %s: %s)", from->value,
                                        item, value);
    return OK;
}

static status reshape_map(const char **out, const projector *p, const origin *from,
                          const column *target) {
    const char *parts[2];
    bool lines_up = true;
    for (size_t i = 0; i < 2; i++) {
        const origin part =
            descend(from, i, &target->children[i],
                    arena_printf(p->arena, "struct_extract_at(item%d, %zu)", from->depth, i + 1));
        TRY(reshape(&parts[i], p, &part, &target->children[i]));
        lines_up &= parts[i] == part.value;
    }
    *out = lines_up ? from->value
                    : arena_printf(p->arena,
                                   "map_from_entries(list_transform(map_entries(%s),"
                                   " lambda item%d: {key: %s, value: %s}))",
                                   from->value, from->depth, parts[0], parts[1]);
    return OK;
}

static status reshape(const char **out, const projector *p, const origin *from,
                      const column *target) {
    *out = from->value;
    const parquet_shape shape = from->field->shape;
    if (!target->child_count && shape == PARQUET_VALUE)
        return OK;
    if (column_is(target, "struct") && shape == PARQUET_STRUCT)
        return reshape_struct(out, p, from, target);
    if (column_is(target, "list") && shape == PARQUET_LIST)
        return reshape_list(out, p, from, target);
    if (column_is(target, "map") && shape == PARQUET_MAP)
        return reshape_map(out, p, from, target);
    return fail(p->err, UNSUPPORTED, "column %s of %s does not have the shape of a %s",
                from->field->name, p->source->path, target->type);
}

/* As in DuckDB, the first folder with that name counts. */
static status value_from_path(const char **out, const projector *p, const name_mapping *entry,
                              const column *target) {
    arena *a = p->arena;
    const char *start = strstr(p->source->path, arena_printf(a, "/%s=", entry->source_name));
    const char *end = start ? strchr(start + 1, '/') : NULL;
    if (!end)
        return fail(p->err, CORRUPT, "the path %s holds no value for column %s", p->source->path,
                    target->name);
    start += strlen(entry->source_name) + 2;
    const char *text = arena_strndup(a, start, (size_t)(end - start));
    const bool null = text_equal(text, "__HIVE_DEFAULT_PARTITION__") ||
                      strcasecmp(text, "NULL") == 0 || (!*text && !column_is(target, "varchar"));
    *out = null ? "NULL" : sql_quote_text(a, text_percent_decode(a, text));
    return OK;
}

status project_column(const char **out, arena *a, const source *s, const column *target,
                      error *err) {
    const projector p = {a, s, err};
    const origin root = {.field = &s->footer->root, .mapping = s->mapping};
    const name_mapping *entry = find_mapping(s->mapping, target->id);
    const int at = find_field(&p, &root, target);
    const char *value = project_default(a, target);
    if (entry && entry->from_path) {
        TRY(value_from_path(&value, &p, entry, target));
    } else if (at >= 0) {
        const origin from = descend(&root, (size_t)at, target, arena_printf(a, "c%d", at));
        TRY(reshape(&value, &p, &from, target));
    }
    *out = arena_printf(a, "CAST(%s AS %s)", value, column_sql_type(a, target));
    return OK;
}

bool projections_agree(const source *s, const source *t) {
    if (s->footer->schema_hash != t->footer->schema_hash || s->mapping != t->mapping)
        return false;
    for (size_t i = 0; s->mapping && i < s->mapping->child_count; i++) {
        if (s->mapping->children[i].from_path) {
            const size_t folder_bytes = (size_t)(path_name(s->path) - s->path);
            return path_name(t->path) == t->path + folder_bytes &&
                   strncmp(s->path, t->path, folder_bytes) == 0;
        }
    }
    return true;
}
