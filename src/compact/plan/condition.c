/* Reads files and inlined rows as the table's newest columns, and tests each row. */
#include "compact/plan/condition.h"

#include "base/buffer.h"
#include "base/text.h"
#include "compact/plan/pruning.h"
#include "compact/work/projection.h"

struct condition {
    const char *flag;
    table_layout *layout;
    const column *columns;
    row_type row;
    expression expression;
    predicate predicate;
};

status condition_open(condition **out, arena *a, table_layout *layout, const char *flag,
                      const char *text, error *err) {
    condition *c = NEW(a, condition);
    *c = (condition){.flag = flag, .layout = layout};
    TRY(layout_columns(&c->columns, layout, layout->eras.count - 1, err));
    for (size_t i = 0; i < c->columns->child_count; i++) {
        const column *child = &c->columns->children[i];
        LIST_ADD(a, &c->row, (typed_name){child->name, column_sql_type(a, child)});
    }
    SCRATCH(work);
    sql *sandbox;
    TRY(sql_open_sandbox(&sandbox, work, NULL, err));
    const status checked = expression_check(&c->expression, a, sandbox, text, &c->row, err);
    if (checked != OK)
        return checked == INVALID ? fail_within(err, "%s", flag) : checked;
    if (!text_equal(c->expression.type, "BOOLEAN"))
        return fail(err, INVALID, "%s: it is not true or false; compare something, as in id = 7",
                    flag);
    *out = c;
    return expression_predicate(&c->predicate, a, sandbox, &c->expression, err);
}

bool condition_reads(const condition *c, int64_t column_id) {
    for (size_t i = 0; i < c->expression.inputs.count; i++)
        if (c->columns->children[c->expression.inputs.items[i]].id == column_id)
            return true;
    return false;
}

status condition_rule_out(int64_list *file_ids, arena *a, const condition *c, lake *l, error *err) {
    return prune_files(file_ids, a, l, c->layout, c->columns, &c->predicate, err);
}

/* Selects three numbers for each row of `from` that matches. The first is never negative. */
static status find(sql_rows **rows, arena *a, const condition *c, sql *db, const input_file *s,
                   const char *numbers, const char *from, error *err) {
    buffer values = {.arena = a}, names = {.arena = a};
    for (size_t i = 0; i < c->expression.inputs.count; i++) {
        const column *input = &c->columns->children[c->expression.inputs.items[i]];
        const char *value;
        TRY(project_column(&value, a, s, input, err));
        buffer_printf(&values, ", %s", value);
        buffer_printf(&names, ", %s", sql_quote_name(a, input->name));
    }
    const char *source = arena_printf(
        a, "(SELECT %s%s FROM %s) AS \"dredge rows\"(\"dredge 1\", \"dredge 2\", \"dredge 3\"%s)",
        numbers, buffer_text(&values), from, buffer_text(&names));
    /* A filter on two columns stays out of the scan, which would trust the file's statistics. */
    const status result =
        sql_query(rows, a, db,
                  arena_printf(a,
                               "SELECT \"dredge 1\", \"dredge 2\", \"dredge 3\" FROM %s"
                               " WHERE CASE WHEN %s THEN \"dredge 1\" >= 0 END",
                               source, c->expression.sql),
                  SQL_NO_ARGS, err);
    if (result == OK || result == INTERRUPTED || result == NO_SPACE)
        return result;
    /* That message may quote the condition. Reading alone tells whose fault it is. */
    if (sql_query(rows, a, db, arena_printf(a, "SELECT max(hash(COLUMNS(*))) FROM %s", source),
                  SQL_NO_ARGS, err) != OK)
        return fail_within(err, "cannot read %s", s->path);
    return fail(err, INVALID,
                "%s: it fails on a row of %s; if a cast does not fit every value, use TRY_CAST",
                c->flag, path_name(s->path));
}

status condition_find_rows(identity_list *out, arena *a, const condition *c, work_context *w,
                           const input_file *s, error *err) {
    SCRATCH(work);
    *out = (identity_list){0};
    sql *db;
    TRY(work_engine(&db, work, w, false, err));
    const char *numbers = arena_printf(work, "file_row_number, %s, %s",
                                       input_files_field_sql(work, &s, 1, FIELD_ROW_ID),
                                       input_files_field_sql(work, &s, 1, FIELD_SNAPSHOT_ID));
    sql_rows *rows;
    TRY(find(&rows, work, c, db, s, numbers, input_files_from_sql(work, &s, 1), err));
    while (rows_next(rows))
        LIST_ADD(a, out, (row_identity){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    LIST_SORT(out, compare_int64);
    return OK;
}

status condition_find_inlined(version_list *out, arena *a, const condition *c, sql *duckdb,
                              const inlined_page *page, error *err) {
    SCRATCH(work);
    *out = (version_list){0};
    const parquet_footer footer = {.root = projection_field_of(work, page->columns)};
    const input_file as_file = {.path = page->table->name, .footer = &footer};
    sql_rows *rows;
    TRY(find(&rows, work, c, duckdb, &as_file, "row_id, begin_snapshot, end_snapshot",
             "dredge_rows", err));
    while (rows_next(rows))
        LIST_ADD(a, out, (row_version){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    LIST_SORT(out, compare_row_versions);
    return OK;
}
