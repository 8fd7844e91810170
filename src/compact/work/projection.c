/* Walks a table's column tree beside a file's. A subtree that lines up is only cast; one with
 * added, dropped or renamed fields is rebuilt. */
#include "compact/work/projection.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/tables/promotion.h"
#include "sql/duckdb/extras.h"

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
    const input_file *input_file;
    error *err;
    const task *task; /* only while choosing columns */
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

static int find_named(const parquet_field *parent, const char *name) {
    for (size_t i = 0; i < parent->child_count; i++)
        if (strcasecmp(parent->children[i].name, name) == 0)
            return (int)i;
    return -1;
}

/* The position of the target among the fields of a struct, or -1. */
static int find_field(const projector *p, const origin *parent, const column *target) {
    if (!p->input_file->mapping)
        return parquet_find_field(parent->field, target->id);
    const name_mapping *entry = find_mapping(parent->mapping, target->id);
    return entry ? find_named(parent->field, entry->source_name) : -1;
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

static parquet_shape shape_of(const column *c) {
    return column_is(c, "struct") ? PARQUET_STRUCT
           : column_is(c, "list") ? PARQUET_LIST
           : column_is(c, "map")  ? PARQUET_MAP
                                  : PARQUET_VALUE;
}

parquet_field projection_field_of(arena *a, const column *c) {
    parquet_field *children = NEW_ARRAY(a, parquet_field, c->child_count);
    for (size_t i = 0; i < c->child_count; i++)
        children[i] = projection_field_of(a, &c->children[i]);
    return (parquet_field){c->name, c->id, shape_of(c), children, c->child_count, c->type};
}

static status check_shape(const projector *p, const parquet_field *field, const column *target) {
    if (field->shape == shape_of(target))
        return OK;
    return fail(p->err, UNSUPPORTED, "column %s of %s does not have the shape of a %s", field->name,
                p->input_file->path, target->type);
}

static status reshape(const char **out, const projector *p, const origin *from,
                      const column *target) {
    *out = from->value;
    TRY(check_shape(p, from->field, target));
    switch (from->field->shape) {
    case PARQUET_STRUCT:
        return reshape_struct(out, p, from, target);
    case PARQUET_LIST:
        return reshape_list(out, p, from, target);
    case PARQUET_MAP:
        return reshape_map(out, p, from, target);
    default:
        return OK;
    }
}

/* As in DuckDB, the first folder of that name counts, unless it has a second `=`, a `?` or a
 * newline. Sets `text` to NULL for a NULL. */
static status value_from_path(const char **text, const projector *p, const name_mapping *entry,
                              const column *target) {
    arena *a = p->arena;
    const char *name = arena_printf(a, "%s=", entry->source_name);
    for (const char *folder = p->input_file->path, *end; (end = strpbrk(folder, "/\\"));
         folder = end + 1) {
        if (!text_starts_with(folder, name) || folder + strlen(name) > end)
            continue;
        const char *start = folder + strlen(name);
        const char *value = arena_strndup(a, start, (size_t)(end - start));
        if (strpbrk(value, "=?\n"))
            continue;
        const bool null = text_equal(value, "__HIVE_DEFAULT_PARTITION__") ||
                          strcasecmp(value, "NULL") == 0 ||
                          (!*value && !column_is(target, "varchar") && !column_is(target, "json"));
        *text = null ? NULL : text_percent_decode(a, value);
        if (strstr(value, "%00"))
            return fail(p->err, UNSUPPORTED, "a hive value of %s holds a NUL", p->input_file->path);
        return OK;
    }
    return fail(p->err, CORRUPT, "the path %s holds no value for column %s", p->input_file->path,
                target->name);
}

status project_column(const char **out, arena *a, const input_file *s, const column *target,
                      error *err) {
    const projector p = {a, s, err, NULL};
    const origin root = {.field = &s->footer->root, .mapping = s->mapping};
    const name_mapping *entry = find_mapping(s->mapping, target->id);
    const int at = find_field(&p, &root, target);
    const char *value = project_default(a, target);
    if (entry && entry->from_path) {
        TRY(value_from_path(&value, &p, entry, target));
        value = value ? sql_quote_text(a, value) : "NULL";
    } else if (at >= 0) {
        const origin from = descend(&root, (size_t)at, target, arena_printf(a, "c%d", at));
        TRY(reshape(&value, &p, &from, target));
    }
    *out = arena_printf(a, "CAST(%s AS %s)", value, column_sql_type(a, target));
    return OK;
}

static bool is_own_column(const parquet_field *field) {
    return field->id == FIELD_ROW_ID || field->id == FIELD_SNAPSHOT_ID;
}

static bool is_same_field(const parquet_field *field, const column *c) {
    if (field->id != c->id || field->shape != shape_of(c))
        return false;
    if (field->shape == PARQUET_VALUE)
        return field->type && column_is(c, field->type);
    size_t next = 0;
    for (size_t i = 0; i < field->child_count; i++) {
        const parquet_field *child = &field->children[i];
        if (c->id == NONE && is_own_column(child))
            continue;
        if (next == c->child_count || !is_same_field(child, &c->children[next]) ||
            (field->shape == PARQUET_STRUCT && !text_equal(child->name, c->children[next].name)))
            return false;
        next++;
    }
    return next == c->child_count;
}

bool projection_is_identity(const input_file *s, const column *columns) {
    parquet_field root = s->footer->root;
    root.id = columns->id;
    return !s->mapping && is_same_field(&root, columns);
}

bool projections_agree(const input_file *s, const input_file *t) {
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

/* The rest chooses the columns to project to. */

static bool may_cast(const task *t, const char *stored, const column *target) {
    /* DuckDB 1.5 drops the nanoseconds as it reads, so there is no keeping them. */
    const bool truncated = text_equal(stored, "timestamptz_ns") &&
                           column_is(target, "timestamptz") && !sql_duckdb_is_newer();
    bool exact = t->kind != TASK_REWIND && promotion_is_exact(stored, target->type);
    for (size_t i = 0; i < t->revisions.count; i++)
        if (t->revisions.items[i].column_id == target->id)
            exact &= promotion_may_follow(target->type, t->revisions.items[i].type);
    return exact || truncated || column_is(target, "null");
}

/* Readers of later snapshots cast the text itself, to the type of their time. */
static bool may_fill(const task *t, const column *target, const char *text, bool is_default) {
    if (column_contains(target, "time_ns")) /* DuckDB 1.5 fails on it in a file, even if NULL */
        return false;
    bool exact = !text || literal_is_exact(target->type, text);
    for (size_t i = 0; i < t->revisions.count; i++) {
        const column_revision *r = &t->revisions.items[i];
        if (r->column_id != target->id)
            continue;
        exact &= !is_default || text_equal(r->initial_default, text);
        exact &= !text || column_is(target, r->type) ||
                 (type_is_integer(target->type) && type_is_integer(r->type));
    }
    return exact;
}

/* Inlined rows have been staged in the type that Parquet has for theirs. */
static bool survives_staging(const task *t, const column *target) {
    const char *staged = type_in_parquet(target->type);
    for (size_t i = 0; i < t->revisions.count && !column_is(target, staged); i++)
        if (t->revisions.items[i].column_id == target->id &&
            !promotion_keeps_values(staged, t->revisions.items[i].type))
            return false;
    return true;
}

static column as_written(arena *a, const column *c) {
    column copy = *c;
    copy.type = type_in_parquet(c->type);
    copy.children = NEW_ARRAY(a, column, c->child_count);
    for (size_t i = 0; i < c->child_count; i++)
        copy.children[i] = as_written(a, &c->children[i]);
    return copy;
}

static status choose_type(column *out, const projector *p, const parquet_field *field,
                          const column *target) {
    if (!field->type)
        return fail(p->err, UNSUPPORTED, "column %s of %s has a type that dredge does not know",
                    field->name, p->input_file->path);
    if (p->task->kind == TASK_FLUSH_ROWS && !survives_staging(p->task, target))
        return fail(p->err, UNSUPPORTED,
                    "inlined values of column %s would read otherwise from Parquet, now that its "
                    "type has changed",
                    target->name);
    out->type = may_cast(p->task, field->type, target) ? type_in_parquet(target->type)
                                                       : arena_strdup(p->arena, field->type);
    return OK;
}

/* The reader gives NULL for a nested field that the mapping lacks, even if the file has values for
 * it. Those must be neither brought to light nor destroyed. */
static status check_mapped(const projector *p, const origin *parent, const column *target) {
    if (!p->input_file->mapping || !parent->depth || find_mapping(parent->mapping, target->id))
        return OK;
    if (parent->field->shape == PARQUET_STRUCT && parent->mapping && parent->mapping->child_count &&
        find_named(parent->field, target->name) < 0)
        return OK;
    return fail(p->err, UNSUPPORTED, "the name mapping of %s lacks the field %s of %s",
                p->input_file->path, target->name, parent->field->name);
}

static status check_hive_value(const projector *p, const name_mapping *entry,
                               const column *target) {
    const char *text;
    TRY(value_from_path(&text, p, entry, target));
    if (may_fill(p->task, target, text, false))
        return OK;
    return fail(p->err, UNSUPPORTED,
                "column %s has its value from the path %s, and a file cannot hold that exactly for "
                "every reader",
                target->name, p->input_file->path);
}

static status choose(column *out, const projector *p, const origin *from, const column *target) {
    TRY(check_shape(p, from->field, target));
    *out = *target;
    if (!target->child_count)
        return choose_type(out, p, from->field, target);
    out->children = NEW_ARRAY(p->arena, column, target->child_count);
    out->child_count = 0;
    for (size_t i = 0; i < target->child_count; i++) {
        const column *child = &target->children[i];
        const name_mapping *entry = find_mapping(from->mapping, child->id);
        const int at = column_is(target, "struct") ? find_field(p, from, child) : (int)i;
        TRY(check_mapped(p, from, child));
        if (entry && entry->from_path) {
            TRY(check_hive_value(p, entry, child));
            out->children[out->child_count++] = as_written(p->arena, child);
        } else if (at >= 0) {
            const origin part = descend(from, (size_t)at, child, NULL);
            TRY(choose(&out->children[out->child_count++], p, &part, child));
        } else if (p->task->kind != TASK_REWIND &&
                   may_fill(p->task, child, child->initial_default, true)) {
            out->children[out->child_count++] = as_written(p->arena, child);
        }
    }
    if (out->child_count)
        return OK;
    return fail(p->err, UNSUPPORTED, "%s holds no field of %s, and none can be filled in exactly",
                p->input_file->path, target->name);
}

status projection_choose(const column **out, arena *a, const input_file *s, const task *t,
                         error *err) {
    column *root = NEW(a, column);
    *out = root;
    const origin from = {.field = &s->footer->root, .mapping = s->mapping};
    TRY(choose(root, &(projector){a, s, err, t}, &from, t->columns));
    return column_check(root, true, err) == OK ? OK : fail_within(err, "in %s", s->path);
}

bool columns_match(const column *x, const column *y) {
    bool same = x->id == y->id && column_is(x, y->type) && x->child_count == y->child_count;
    for (size_t i = 0; same && i < x->child_count; i++)
        same = columns_match(&x->children[i], &y->children[i]);
    return same;
}
