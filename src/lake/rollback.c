/* Adds to a commit of replacements what only a rollback needs: its check for other writers, its
 * changes to inlined rows and to the table's definition, and its tokens. */
#include "lake/rollback.h"

#include "base/text.h"
#include "lake/bounds.h"
#include "lake/redefine.h"
#include "lake/rewind.h"

#include <inttypes.h>
#include <string.h>

enum {
    VERSIONS_PER_STATEMENT = 5000
};

/* The partitionings as they were read, since each attempt may give them another id. */
typedef struct amendment {
    rollback_commit *commit;
    int64_t *spec_ids;
} amendment;

static status overtaken(const lineage *t, int64_t snapshot, error *err) {
    return fail(err, FAILED,
                "another writer changed %s in snapshot %" PRId64
                ", so nothing was rolled back; to undo that change too, run the command again",
                t->full_name, snapshot);
}

/* Every token about a table's rows or columns ends in its id. */
static status check_changes(const rollback_commit *c, arena *a, lake *l, error *err) {
    const lineage *t = c->lineage;
    const char *token = arena_printf(a, ":%" PRId64 ",", t->current_id);
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT snapshot_id, changes_made || ',' FROM ducklake_snapshot_changes"
                  " WHERE snapshot_id > ? ORDER BY snapshot_id",
                  SQL_ARGS(sql_int(c->base)), err));
    for (int64_t id = c->base + 1; rows_next(rows); id++) {
        if (rows_int(rows, 0) != id)
            return fail(err, FAILED,
                        "snapshot %" PRId64 " was made and expired meanwhile, and may have changed"
                        " the table; run the command again",
                        id);
        if (rows_text(rows, 1) && strstr(rows_text(rows, 1), token))
            return overtaken(t, id, err);
    }
    return OK;
}

/* Renames and creations have tokens without an id. */
static status check_names(const rollback_commit *c, lake *l, error *err) {
    const lineage *t = c->lineage;
    const sql_value schema = sql_int(t->schema_id), name = sql_text(t->name);
    int64_t newest;
    TRY(sql_query_int(
        &newest, l->db,
        "SELECT max(coalesce(end_snapshot, begin_snapshot)) FROM ("
        "SELECT begin_snapshot, end_snapshot FROM ducklake_table"
        " WHERE table_id = ? OR (schema_id = ? AND lower(table_name) = lower(?))"
        " UNION ALL SELECT begin_snapshot, end_snapshot FROM ducklake_view"
        " WHERE schema_id = ? AND lower(view_name) = lower(?)"
        " UNION ALL SELECT begin_snapshot, end_snapshot FROM ducklake_schema"
        " WHERE lower(schema_name) = lower(?)) named",
        SQL_ARGS(sql_int(t->current_id), schema, name, schema, name, sql_text(t->schema)), err));
    return newest > c->base ? overtaken(t, newest, err) : OK;
}

/* Runs a statement that ends in WHERE for the versions, which it must all find. */
static status change_versions(lake *l, arena *a, const char *statement,
                              const version_list *versions, error *err) {
    const char *own = lake_inlined_prefix(l);
    for (size_t first = 0; first < versions->count; first += VERSIONS_PER_STATEMENT) {
        const size_t count = MIN(versions->count - first, (size_t)VERSIONS_PER_STATEMENT);
        buffer text = {.arena = a};
        buffer_printf(&text,
                      "%s (%srow_id, %sbegin_snapshot, coalesce(%send_snapshot, -1)) IN (VALUES ",
                      statement, own, own, own);
        for (size_t i = 0; i < count; i++) {
            const row_version *v = &versions->items[first + i];
            buffer_printf(&text, "(%" PRId64 ",%" PRId64 ",%" PRId64 ")%s", v->row_id, v->begin,
                          v->end, i + 1 < count ? "," : ")");
        }
        TRY(sql_exec(l->db, text.data, SQL_NO_ARGS, err));
        if (sql_changed_rows(l->db) != (int64_t)count)
            return fail(err, CORRUPT, "inlined rows are missing or repeated; run `dredge check`");
    }
    return OK;
}

/* The values never leave the catalog, so they come back exactly. */
static status change_inlined(lake *l, arena *a, const inlined_rollback *inlined, int64_t snapshot,
                             error *err) {
    const char *name = sql_quote_name(a, inlined->name), *own = lake_inlined_prefix(l);
    TRY(change_versions(
        l, a,
        arena_printf(a, "UPDATE %s SET %send_snapshot = %" PRId64 " WHERE", name, own, snapshot),
        &inlined->leaving, err));
    text_list columns = {0};
    TRY(sql_list_columns(&columns, a, l->db, inlined->name, err));
    buffer copy = {.arena = a};
    buffer_printf(&copy, "INSERT INTO %s SELECT %srow_id, %" PRId64 ", NULL", name, own, snapshot);
    for (size_t i = 3; i < columns.count; i++)
        buffer_printf(&copy, ", %s", sql_quote_name(a, columns.items[i]));
    buffer_printf(&copy, " FROM %s WHERE", name);
    return change_versions(l, a, copy.data, &inlined->returning, err);
}

/* Files of an older partitioning than the snapshot's have none in the new table. */
static status recreate(const amendment *m, redefinition *r, error *err) {
    TRY(lake_recreate_table(r, err));
    m->commit->table.id = r->table_id;
    for (size_t i = 0; i < m->commit->replacements.count; i++) {
        partition *p = &m->commit->replacements.items[i]->partition;
        p->spec_id = m->spec_ids[i] == r->source_spec_id ? r->spec_id : NONE;
        if (p->spec_id == NONE)
            p->values.count = 0;
    }
    return OK;
}

/* The last two make any overlapping delete, flush or compaction conflict, as for a rewrite. */
static void add_row_tokens(buffer *tokens, const rollback_commit *c) {
    const int64_t id = c->table.id;
    if (c->inserts)
        buffer_printf(tokens, "inserted_into_table:%" PRId64 ",", id);
    if (c->deletes)
        buffer_printf(tokens, "deleted_from_table:%" PRId64 ",", id);
    if (!c->recreate)
        buffer_printf(tokens, "rewrite_delete:%" PRId64 ",inline_flush:%" PRId64 ",", id, id);
}

static status amend(const char **tokens, lake *l, arena *a, void *context, int64_t snapshot,
                    error *err) {
    const amendment *m = context;
    rollback_commit *c = m->commit;
    TRY(check_changes(c, a, l, err));
    TRY(check_names(c, l, err));
    TRY(lake_require_snapshot(l, c->lineage->snapshot, err));
    buffer made = {.arena = a};
    redefinition r = {
        .lake = l, .arena = a, .table = c->lineage, .commit = snapshot, .tokens = &made};
    if (c->recreate)
        TRY(recreate(m, &r, err));
    else if (c->lineage->renamed_to)
        TRY(lake_rename_table(&r, err));
    for (size_t i = 0; i < c->inlined.count; i++)
        TRY(change_inlined(l, a, &c->inlined.items[i], snapshot, err));
    TRY(lake_write_bounds(l, c->table.id, &c->bounds, err));
    TRY(lake_mark_bounds_inexact(l, c->table.id, err));
    add_row_tokens(&made, c);
    *tokens = arena_strndup(a, made.data, made.bytes - 1);
    return OK;
}

status lake_commit_rollback(lake *l, arena *a, rollback_commit *commit, error *err) {
    replacement_commit *replacements = &commit->replacements;
    amendment *m = NEW(a, amendment);
    *m = (amendment){commit, NEW_ARRAY(a, int64_t, replacements->count)};
    for (size_t i = 0; i < replacements->count; i++)
        m->spec_ids[i] = replacements->items[i]->partition.spec_id;
    replacements->amend = amend;
    replacements->context = m;
    replacements->message = arena_printf(a, "dredge rollback: %s to snapshot %" PRId64,
                                         commit->lineage->full_name, commit->lineage->snapshot);
    return lake_commit_replacements(l, a, replacements, err);
}
