/* Fills in a task from its table's layout and options. */
#include "compact/task.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/files/data_path.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_FOLDER_NAME = 255
};
static const int64_t default_target_bytes = INT64_C(512) << 20;

static status size_option(int64_t *value, int64_t fallback, const lake *l, const lake_table *table,
                          const char *key, error *err) {
    const char *text = lake_get_option(l, table, key);
    *value = fallback;
    if (text && (parse_size(value, text, err) != OK || *value < 1))
        return fail(err, CORRUPT, "its option %s is \"%s\"; set it to a number above zero", key,
                    text);
    return OK;
}

static bool switch_option(bool fallback, const lake *l, const lake_table *table, const char *key) {
    const char *text = lake_get_option(l, table, key);
    return text ? strcasecmp(text, "true") == 0 : fallback;
}

status read_write_options(write_options *out, const lake *l, const lake_table *table, error *err) {
    *out = (write_options){
        .compression = lake_get_option(l, table, "parquet_compression"),
        .compression_level = lake_get_option(l, table, "parquet_compression_level"),
        .parquet_version = lake_get_option(l, table, "parquet_version"),
        .skip_stats_columns = lake_get_option(l, table, "skip_stats_columns"),
        .deletion_vectors = switch_option(false, l, table, "write_deletion_vectors"),
        .encrypted = l->encrypted,
    };
    TRY(size_option(&out->target_bytes, default_target_bytes, l, table, "target_file_size", err));
    TRY(size_option(&out->group_rows, DEFAULT_GROUP_ROWS, l, table, "parquet_row_group_size", err));
    return size_option(&out->group_bytes, DEFAULT_GROUP_BYTES, l, table,
                       "parquet_row_group_size_bytes", err);
}

static void add_escaped(buffer *path, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (isalnum(*c) || strchr("_-~.", *c))
            buffer_add_byte(path, *c);
        else
            buffer_printf(path, "%%%02X", *c);
    }
}

/* The column's name, or the transform's; with both if an earlier key has taken that. */
static const char *key_name(arena *a, const text_list *taken, const partition_key *key,
                            const char *column_name) {
    const char *name = text_equal(key->transform, "identity")
                           ? column_name
                           : arena_strndup(a, key->transform, strcspn(key->transform, "("));
    for (size_t i = 0; i < taken->count; i++)
        if (strcasecmp(taken->items[i], name) == 0)
            return arena_printf(a, "%s_%s", name, column_name);
    return name;
}

/* The `name=value/` folders that DuckLake's writer would choose. Nothing reads them back, so a
 * partition that has no such spelling simply gets none. */
static const char *hive_folders(arena *a, const table_layout *layout, const partition *p) {
    const partition_spec *spec = layout_find_spec(layout, p->spec_id);
    if (!spec || spec->keys.count != p->values.count)
        return "";
    buffer path = {.arena = a};
    text_list names = {0};
    for (size_t i = 0; i < spec->keys.count; i++) {
        const column *c = layout_newest_column(layout, spec->keys.items[i].column_id);
        if (!c)
            return "";
        const char *name = key_name(a, &names, &spec->keys.items[i], c->name);
        LIST_ADD(a, &names, name);
        const size_t start = path.bytes;
        add_escaped(&path, name);
        buffer_add(&path, "=");
        add_escaped(&path, p->values.items[i] ? p->values.items[i] : "__HIVE_DEFAULT_PARTITION__");
        if (path.bytes - start > LONGEST_FOLDER_NAME)
            return "";
        buffer_add(&path, "/");
    }
    return buffer_text(&path);
}

const char *task_folder_of(arena *a, const task *t, const partition *p) {
    return t->hive_layout
               ? arena_printf(a, "%s%s", t->table_folder, hive_folders(a, t->hive_layout, p))
               : t->table_folder;
}

status task_describe(task *t, arena *a, lake *l, table_layout *layout, size_t era,
                     const partition *p, error *err) {
    const lake_table *table = layout->table;
    TRY(lake_require_anchor(l, table, err));
    t->mark = l->mark;
    t->table_folder = table->folder;
    t->hive_layout = switch_option(!l->encrypted, l, table, "hive_file_pattern") ? layout : NULL;
    t->data_folder = task_folder_of(a, t, p);
    TRY(layout_columns(&t->columns, layout, era, err));
    t->earliest_begin = layout->eras.items[era].begin;
    t->later_columns = layout_later_columns(a, layout, era);
    t->revisions = layout_revisions(a, layout, era);
    t->sort = layout->sort;
    t->macros = layout->macros;
    if (t->sort.count || t->arranges)
        TRY(layout_columns(&t->sort_columns, layout, layout->eras.count - 1, err));
    for (size_t i = 0; i < t->inputs.count; i++) {
        data_file *f = &t->inputs.items[i];
        if (f->mapping_id != NONE)
            TRY(layout_mapping(&f->mapping, layout, l, f->mapping_id, err));
    }
    return OK;
}

bool task_removes_rows(const task *t) {
    return t->kind == TASK_DELETE || t->kind == TASK_END_FILES || t->kind == TASK_END_ROWS;
}

int64_t task_input_bytes(const task *t) {
    if (task_removes_rows(t))
        return 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < t->inputs.count && t->kind != TASK_FLUSH_DELETES; i++)
        bytes += t->inputs.items[i].file.bytes;
    return bytes;
}

/* Variants are shredded differently in each file, and geometry has bounds of its own. */
bool task_can_splice(const task *t) {
    return !t->options.encrypted && !column_contains(t->columns, "variant") &&
           !column_contains(t->columns, "geometry");
}

bool task_may_splice(const task *t, const data_file *f) {
    return t->kind == TASK_MERGE && !t->sort.count &&
           (f->file.rows >= t->options.group_rows / 2 ||
            f->file.bytes >= t->options.group_bytes / 2);
}

bool version_is_needed(const snapshot_set *retained, int64_t begin, int64_t end) {
    if (begin != end)
        return snapshot_set_sees(retained, begin, end);
    return snapshot_set_sees(retained, end - 1, end) && snapshot_set_sees(retained, end, end + 1);
}
