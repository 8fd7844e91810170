/* A repair is a list of edits, so the same conditions choose the rows to show, save and change. */
#include "lake/catalog/repairs.h"
#include "lake/history/tokens.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/format.h"
#include "lake/catalog/transaction.h"

#include <inttypes.h>

enum {
    VALUES_AN_EDIT = 5000
};

/* Files can embed row ids that the catalog does not show. A gap in the ids does no harm, so a
 * mended counter leaps beyond any that a real table has reached. */
static const int64_t row_id_leap = INT64_C(1) << 40;

/* Leaves out an edit that would change nothing. */
static status add_edit(repair_plan *p, const char *code, row_selection rows,
                       const char *assignments, error *err) {
    int64_t count;
    TRY(sql_query_int(
        &count, p->lake->db,
        arena_printf(p->arena, "SELECT count(*) FROM %s WHERE %s", rows.table, rows.condition),
        SQL_NO_ARGS, err));
    if (count > 0)
        LIST_ADD(p->arena, &p->edits, (catalog_edit){code, rows, assignments, count});
    return OK;
}

/* Deletes the rows that meet `test` IN (`values`). */
static status add_deletes(repair_plan *p, const char *code, const char *table, const char *test,
                          const text_list *values, error *err) {
    for (size_t from = 0; from < values->count; from += VALUES_AN_EDIT) {
        buffer list = {.arena = p->arena};
        for (size_t i = from; i < MIN(values->count, from + VALUES_AN_EDIT); i++) {
            buffer_separate(&list, ",");
            buffer_add(&list, values->items[i]);
        }
        const char *condition = arena_printf(p->arena, "%s IN (%s)", test, buffer_text(&list));
        TRY(add_edit(p, code, (row_selection){table, condition}, NULL, err));
    }
    return OK;
}

static bool holds_deletes(const inlined_table *t) {
    return t->schema_version == NONE && t->rows > 0;
}

static status plan_row_counters(repair_plan *p, error *err) {
    counter_list low;
    TRY(lake_low_row_counters(&low, p->arena, p->lake, &p->inlined, err));
    for (size_t i = 0; i < low.count; i++) {
        const int64_t next = low.items[i].needed + row_id_leap;
        const char *condition =
            arena_printf(p->arena, "table_id = %" PRId64 " AND coalesce(next_row_id, 0) < %" PRId64,
                         low.items[i].table_id, next);
        TRY(add_edit(p, "low-counter", (row_selection){"ducklake_table_stats", condition},
                     arena_printf(p->arena, "next_row_id = %" PRId64, next), err));
    }
    return OK;
}

/* The count ends above the live rows: were they equal, DuckDB would trust the bounds as exact. */
static status plan_totals(repair_plan *p, int64_t table_id, error *err) {
    int64_t more_rows = 1;
    for (size_t i = 0; i < p->inlined.count; i++)
        if (p->inlined.items[i].table_id == table_id)
            more_rows += p->inlined.items[i].rows;
    const char *of_table = arena_printf(p->arena, "table_id = %" PRId64, table_id);
    const char *assignments = arena_printf(
        p->arena,
        "record_count = coalesce(record_count, (SELECT coalesce(sum(f.record_count), 0) + %" PRId64
        " FROM ducklake_data_file f WHERE f.%s)), file_size_bytes = coalesce(file_size_bytes,"
        " (SELECT coalesce(sum(f.file_size_bytes), 0) FROM ducklake_data_file f WHERE f.%s))",
        more_rows, of_table, of_table);
    return add_edit(p, "null-totals", (row_selection){"ducklake_table_stats", of_table},
                    assignments, err);
}

static status plan_counters(repair_plan *p, error *err) {
    TRY(plan_row_counters(p, err));
    sql_rows *rows;
    TRY(sql_query(&rows, p->arena, p->lake->db,
                  "SELECT table_id FROM ducklake_table_stats"
                  " WHERE record_count IS NULL OR file_size_bytes IS NULL",
                  SQL_NO_ARGS, err));
    while (!lake_formats[p->lake->format].optional_totals && rows_next(rows))
        TRY(plan_totals(p, rows_int(rows, 0), err));
    TRY(sql_query(&rows, p->arena, p->lake->db, low_counters_query, SQL_NO_ARGS, err));
    p->commits = p->edits.count > 0 || rows_next(rows);
    return OK;
}

/* The earliest delete of each position stays. */
static status plan_repeats(repair_plan *p, const char *table, error *err) {
    const char *place = dialect_of(p->lake->db)->row_address;
    const char *condition = arena_printf(
        p->arena,
        "%s IN (SELECT place FROM (SELECT %s AS place, row_number() OVER (PARTITION BY file_id,"
        " row_id ORDER BY begin_snapshot) AS n FROM %s) numbered WHERE n > 1)",
        place, place, table);
    return add_edit(p, "repeated-delete", (row_selection){table, condition}, NULL, err);
}

status lake_plan_repairs(repair_plan *p, error *err) {
    TRY(sql_query_int(&p->oldest_snapshot, p->lake->db,
                      "SELECT min(snapshot_id) FROM ducklake_snapshot", SQL_NO_ARGS, err));
    TRY(lake_list_inlined(&p->inlined, p->arena, p->lake, err));
    TRY(plan_counters(p, err));
    for (size_t i = 0; i < p->inlined.count; i++)
        if (holds_deletes(&p->inlined.items[i]))
            TRY(plan_repeats(p, p->inlined.items[i].name, err));
    const selection_list ownerless = lake_ownerless_rows(p->arena, p->lake, &p->inlined);
    for (size_t i = 0; i < ownerless.count; i++)
        TRY(add_edit(p, "ownerless-rows", ownerless.items[i], NULL, err));
    return lake_missing_indexes(&p->indexes, p->arena, p->lake, err);
}

status lake_plan_dequeue(repair_plan *p, const queue_entry *entries, size_t count, error *err) {
    static const char *const tests[] = {"path_is_relative IS NOT TRUE AND path",
                                        "path_is_relative IS TRUE AND path"};
    text_list paths[2] = {0};
    for (size_t i = 0; i < count; i++)
        LIST_ADD(p->arena, &paths[entries[i].relative],
                 sql_quote_text(p->arena, entries[i].stored));
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        TRY(add_deletes(p, "queued-in-use", "ducklake_files_scheduled_for_deletion", tests[i],
                        &paths[i], err));
    return OK;
}

status lake_find_doubly_deleted(int64_list *ids, const repair_plan *p, error *err) {
    for (size_t i = 0; i < p->inlined.count; i++) {
        if (!holds_deletes(&p->inlined.items[i]))
            continue;
        sql_rows *rows;
        TRY(sql_query(&rows, p->arena, p->lake->db,
                      arena_printf(p->arena,
                                   "SELECT file_id FROM %s"
                                   " INTERSECT SELECT data_file_id FROM ducklake_delete_file",
                                   p->inlined.items[i].name),
                      SQL_NO_ARGS, err));
        while (rows_next(rows))
            LIST_ADD(p->arena, ids, rows_int(rows, 0));
    }
    return OK;
}

status lake_plan_uninline(repair_plan *p, const data_file *f, const int64_list *positions,
                          error *err) {
    text_list values = {0};
    for (size_t i = 0; i < positions->count; i++)
        LIST_ADD(p->arena, &values, arena_printf(p->arena, "%" PRId64, positions->items[i]));
    return add_deletes(p, "bad-deletes", lake_inlined_deletes_name(p->arena, f->table_id),
                       arena_printf(p->arena, "file_id = %" PRId64 " AND row_id", f->file.id),
                       &values, err);
}

status lake_plan_drop_files(repair_plan *p, const file_list *files, error *err) {
    static const char *const tables[] = {
        "ducklake_data_file", "ducklake_delete_file", "ducklake_file_column_stats",
        "ducklake_file_variant_stats", "ducklake_file_partition_value"};
    text_list ids = {0};
    for (size_t i = 0; i < files->count; i++) {
        LIST_ADD(p->arena, &ids, arena_printf(p->arena, "%" PRId64, files->items[i].file.id));
        LIST_ADD(p->arena, &p->tables_cut, files->items[i].table_id);
        p->commits = true;
    }
    LIST_SORT(&p->tables_cut, compare_int64);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(add_deletes(p, "missing-file", tables[i], "data_file_id", &ids, err));
    for (size_t i = 0; i < p->inlined.count; i++) {
        const inlined_table *t = &p->inlined.items[i];
        if (holds_deletes(t) && int64_list_has(&p->tables_cut, t->table_id))
            TRY(add_deletes(p, "missing-file", t->name, "file_id", &ids, err));
    }
    return OK;
}

status lake_read_edited(sql_rows **out, arena *a, lake *l, const catalog_edit *edit, error *err) {
    return sql_query(
        out, a, l->db,
        arena_printf(a, "SELECT * FROM %s WHERE %s", edit->rows.table, edit->rows.condition),
        SQL_NO_ARGS, err);
}

/* Those of a rewrite, so that a writer with deletes for a dropped file fails. */
static const char *tokens_for(arena *a, const int64_list *tables) {
    buffer tokens = {.arena = a};
    for (size_t i = 0; i < tables->count; i++) {
        const int64_t id = tables->items[i];
        if (i > 0 && id == tables->items[i - 1])
            continue;
        buffer_separate(&tokens, ",");
        buffer_printf(&tokens, "rewrite_delete:%" PRId64 ",inline_flush:%" PRId64, id, id);
    }
    return buffer_text(&tokens);
}

/* A new snapshot, where an UPDATE would do for readers: a writer under way then loses the race for
 * the id and reads the counters again. Writers cache statistics under next_file_id, so that takes
 * a value that no snapshot has had. */
static status commit_snapshot(const repair_plan *p, arena *a, error *err) {
    sql *db = p->lake->db;
    sql_rows *head, *low;
    TRY(sql_query(&head, a, db,
                  "SELECT max(snapshot_id), max(schema_version), max(next_catalog_id),"
                  " max(next_file_id) FROM ducklake_snapshot",
                  SQL_NO_ARGS, err));
    TRY(sql_query(&low, a, db, low_counters_query, SQL_NO_ARGS, err));
    if (!rows_next(head) || rows_int(head, 0) == NONE)
        return fail(err, CORRUPT, "%s has no snapshot; restore it from a backup", p->lake->label);
    int64_t next_catalog_id = rows_int(head, 2), next_file_id = rows_int(head, 3) + 1;
    if (rows_next(low)) {
        next_file_id = MAX(next_file_id, rows_int(low, 1) + 2);
        next_catalog_id = MAX(next_catalog_id, rows_int(low, 3) + 1);
    }
    const sql_value id = sql_int(rows_int(head, 0) + 1);
    TRY(sql_exec(db,
                 "INSERT INTO ducklake_snapshot (snapshot_id, snapshot_time, schema_version,"
                 " next_catalog_id, next_file_id) VALUES (?, ?, ?, ?, ?)",
                 SQL_ARGS(id, sql_text(time_format_sql(a, clock_now_us())),
                          sql_int(rows_int(head, 1)), sql_int(next_catalog_id),
                          sql_int(next_file_id)),
                 err));
    return sql_exec(db,
                    "INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made, author,"
                    " commit_message) VALUES (?, ?, 'dredge', '" COMMIT_MESSAGE_REPAIR "')",
                    SQL_ARGS(id, sql_text(tokens_for(a, &p->tables_cut))), err);
}

static status write_repairs(lake *l, arena *a, void *context, error *err) {
    const repair_plan *p = context;
    if (p->commits)
        TRY(commit_snapshot(p, a, err));
    for (size_t i = 0; i < p->edits.count; i++) {
        const catalog_edit *e = &p->edits.items[i];
        const char *action =
            e->assignments ? arena_printf(a, "UPDATE %s SET %s", e->rows.table, e->assignments)
                           : arena_printf(a, "DELETE FROM %s", e->rows.table);
        TRY(sql_exec(l->db, arena_printf(a, "%s WHERE %s", action, e->rows.condition), SQL_NO_ARGS,
                     err));
    }
    return OK;
}

status lake_apply_repairs(repair_plan *p, error *err) {
    if (p->commits || p->edits.count > 0)
        TRY(lake_write(p->lake, write_repairs, p, err));
    for (size_t i = 0; i < p->indexes.count; i++)
        TRY(lake_add_index(p->lake, &p->indexes.items[i], err));
    return OK;
}
