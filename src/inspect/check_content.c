/* Decodes every page of a file, and holds what it finds against the catalog. */
#include "inspect/check_content.h"

#include "base/buffer.h"
#include "base/text.h"
#include "compact/work/delete_file.h"
#include "compact/work/projection.h"

#include <inttypes.h>

enum {
    IDS_AT_ONCE = 4096
};

static void report(const content_check *c, const char *code, const char *message) {
    c->checker->found(c->checker, code, c->table, c->file->file.path, message);
}

/* Turns a failure into a finding, unless the fault is this machine's. */
static status blame(const content_check *c, const char *code, status result, error *err) {
    if (result == INTERRUPTED || result == NO_SPACE)
        return result;
    if (result != OK) {
        error_prefix(err, "%s", path_name(c->file->file.path));
        report(c, result == DENIED ? "unreadable-file" : code, err->message);
    }
    return OK;
}

/* The statistics of these types are not in the order or the spelling of their values. */
static bool has_plain_bounds(const column *c) {
    return !column_is(c, "blob") && !column_is(c, "interval") && !column_is(c, "timetz") &&
           !column_is(c, "variant") && !column_is(c, "geometry");
}

/* A condition that holds for a value which the statistics would hide from a filter. */
static const char *hidden_condition(arena *a, const column *c, const char *value,
                                    const column_stats *stats) {
    const char *type = column_is(c, "json") ? "VARCHAR" : column_sql_type(a, c);
    const bool is_float = text_starts_with(c->type, "float");
    buffer test = {.arena = a};
    buffer_add(&test, "false");
    /* DuckDB's writer gives both counts as 0 for INTERVAL and TIMETZ, and its reader finds the
     * rows. */
    const bool counted = stats->nulls != 0 || stats->values != 0;
    if (counted && stats->nulls == 0)
        buffer_printf(&test, " OR %s IS NULL", value);
    if (counted && stats->values == 0)
        buffer_printf(&test, " OR %s IS NOT NULL", value);
    if (is_float && stats->contains_nan == 0)
        buffer_printf(&test, " OR isnan(%s)", value);
    const char *ordered = is_float ? arena_printf(a, "nullif(%s, 'nan')", value)
                                   : arena_printf(a, "%s::%s", value, type);
    if (stats->min && has_plain_bounds(c))
        buffer_printf(&test, " OR %s < TRY_CAST(%s AS %s)", ordered, sql_quote_text(a, stats->min),
                      type);
    if (stats->max && has_plain_bounds(c))
        buffer_printf(&test, " OR %s > TRY_CAST(%s AS %s)", ordered, sql_quote_text(a, stats->max),
                      type);
    return test.data;
}

/* DuckLake prunes on columns and on the fields of structs, not on the parts of lists and maps. */
static void add_bound_tests(buffer *select, text_list *names, const column *c, const char *value,
                            const stats_list *stats) {
    arena *a = select->arena;
    for (size_t i = 0; i < c->child_count && column_is(c, "struct"); i++)
        add_bound_tests(select, names, &c->children[i],
                        arena_printf(a, "struct_extract_at(%s, %zu)", value, i + 1), stats);
    for (size_t i = 0; i < stats->count && !c->child_count && !column_is(c, "variant"); i++) {
        if (stats->items[i].column_id != c->id)
            continue;
        buffer_printf(select, "bool_or(%s), ", hidden_condition(a, c, value, &stats->items[i]));
        LIST_ADD(a, names, c->name);
    }
}

static status read_pages(const content_check *c, arena *a, const input_file *s, error *err) {
    buffer select = {.arena = a};
    text_list names = {0};
    for (size_t i = 0; c->columns && i < c->columns->child_count; i++) {
        const column *target = &c->columns->children[i];
        const char *value;
        TRY(project_column(&value, a, s, target, err));
        if (!text_starts_with(value, arena_printf(a, "CAST(%s", project_default(a, target))))
            add_bound_tests(&select, &names, target, value, &c->file->stats);
    }
    for (size_t i = 0; i < s->footer->root.child_count; i++)
        buffer_printf(&select, "bit_xor(hash(c%zu)) IS NULL, ", i);
    sql *db;
    TRY(work_engine(&db, a, c->work_context, false, err));

    sql_rows *rows;
    TRY(sql_query(&rows, a, db,
                  arena_printf(a, "SELECT %s count(*) FROM %s", buffer_text(&select),
                               input_files_from_sql(a, &s, 1)),
                  SQL_NO_ARGS, err));
    const bool any = rows_next(rows);
    for (size_t i = 0; any && i < names.count; i++)
        if (rows_bool(rows, (int)i))
            report(c, "wrong-bounds",
                   arena_printf(a, "the statistics of %s do not cover its values of %s",
                                path_name(s->path), names.items[i]));
    return OK;
}

static status collect_live_ids(const content_check *c, arena *a, const input_file *s,
                               const deletion_list *deleted, error *err) {
    sql_rows *embedded = NULL;
    if (input_file_embeds(s, FIELD_ROW_ID)) {
        sql *db;
        TRY(work_engine(&db, a, c->work_context, false, err));
        TRY(sql_query(&embedded, a, db,
                      arena_printf(a, "SELECT %s FROM %s",
                                   input_files_field_sql(a, &s, 1, FIELD_ROW_ID),
                                   input_files_from_sql(a, &s, 1)),
                      SQL_NO_ARGS, err));
    } else if (s->first_row_id == NONE) {
        return OK;
    }
    int64_t ids[IDS_AT_ONCE], repeated = NONE;
    size_t count = 0, next_deleted = 0;
    for (int64_t position = 0; position < s->footer->rows; position++) {
        const int64_t id = !embedded             ? s->first_row_id + position
                           : rows_next(embedded) ? rows_int(embedded, 0)
                                                 : NONE;
        if (next_deleted < deleted->count && deleted->items[next_deleted].position == position)
            next_deleted++;
        else
            ids[count++] = id;
        if (count == IDS_AT_ONCE || position + 1 == s->footer->rows) {
            const int64_t again = row_id_set_add(c->live_ids, c->file->table_id, ids, count);
            repeated = MAX(repeated, again);
            count = 0;
        }
    }
    if (repeated != NONE)
        report(c, "repeated-row-id",
               arena_printf(a, "row id %" PRId64 " of %s belongs to another live row too", repeated,
                            path_name(s->path)));
    return OK;
}

status check_content(const content_check *c, error *err) {
    SCRATCH(a);
    const stored_file *file = &c->file->file;
    parquet_footer footer;
    const input_file s = {file->path, c->local,         file->key,
                          &footer,    c->file->mapping, c->file->row_id_start,
                          file->begin};
    status result = parquet_read_footer(&footer, a, c->local, file->key, err);
    if (result == OK && !file->key && file->footer_bytes > 0 &&
        footer.footer_bytes != file->footer_bytes)
        result =
            fail(err, CORRUPT, "its footer has %" PRId64 " bytes, but the catalog records %" PRId64,
                 footer.footer_bytes, file->footer_bytes);
    if (result != OK)
        return blame(c, "bad-footer", result, err);
    if (footer.rows != file->rows)
        report(c, "wrong-row-count",
               arena_printf(a, "%s has %" PRId64 " rows, but the catalog records %" PRId64,
                            path_name(file->path), footer.rows, file->rows));
    arena engine = {0};
    result = parquet_read_checked(&(parquet_footer){0}, &engine, c->local, file->key, err);
    if (result == OK)
        result = read_pages(c, &engine, &s, err);
    arena_free(&engine);
    if (result != OK)
        return blame(c, "bad-pages", result, err);
    deletion_list deleted;
    data_file own_deletes = *c->file; /* without those that its end implies */
    own_deletes.file.end = NONE;
    result = read_deletions(&deleted, a, c->work_context, &own_deletes, NULL, err);
    if (result != OK) /* UNSUPPORTED is a legal history that compaction cannot take */
        return result == UNSUPPORTED ? OK : blame(c, "bad-deletes", result, err);
    return file->end != NONE
               ? OK
               : blame(c, "bad-pages", collect_live_ids(c, a, &s, &deleted, err), err);
}
