/* Follows a table through renames, drops and replacements. */
#include "lake/history/lineage.h"

#include "base/text.h"
#include "lake/catalog/format.h"
#include "lake/history/snapshots.h"

#include <inttypes.h>
#include <strings.h>

/* One row of ducklake_table. */
typedef struct naming {
    int64_t table_id, schema_id, begin, end;
    const char *schema, *name, *full;
    bool in_main;
} naming;

typedef LIST(naming) naming_list;

static const int64_t present = INT64_MAX;

const char *lake_visible_at(arena *a, int64_t snapshot) {
    return arena_printf(
        a, "begin_snapshot <= %" PRId64 " AND (end_snapshot IS NULL OR end_snapshot > %" PRId64 ")",
        snapshot, snapshot);
}

static bool holds_at(const naming *n, int64_t snapshot) {
    return n->begin <= snapshot && (n->end == NONE || n->end > snapshot);
}

static status read_namings(naming_list *out, arena *a, lake *l, error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, a, l->db,
        arena_printf(a,
                     "SELECT t.table_id, t.schema_id, t.begin_snapshot, t.end_snapshot,"
                     " s.schema_name, t.table_name, s.full_name FROM ducklake_table t JOIN %s s"
                     " ON s.schema_id = t.schema_id"
                     " WHERE s.full_name IS NOT NULL AND t.table_name IS NOT NULL"
                     " ORDER BY t.begin_snapshot",
                     lake_schemas_sql(l)),
        SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out,
                 (naming){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2),
                          rows_int(rows, 3), arena_strdup(a, rows_text(rows, 4)),
                          arena_strdup(a, rows_text(rows, 5)),
                          arena_printf(a, "%s.%s", rows_text(rows, 6), rows_text(rows, 5)),
                          text_equal(rows_text(rows, 6), "main")});
    return OK;
}

/* The names up to the snapshot are the backup's, and those of today the lake's. */
static status join_namings(naming_list *out, arena *a, lake *l, lake *backup, int64_t snapshot,
                           error *err) {
    lake_head last;
    TRY(lake_read_head(&last, backup, err));
    TRY(read_namings(out, a, backup, err));
    for (size_t i = 0; i < out->count; i++)
        if (out->items[i].end == NONE)
            out->items[i].end = last.snapshot + 1;
    naming_list own = {0};
    TRY(read_namings(&own, a, l, err));
    for (size_t i = 0; i < own.count; i++) {
        own.items[i].begin = MAX(own.items[i].begin, snapshot + 1);
        if (own.items[i].end == NONE)
            LIST_ADD(a, out, own.items[i]);
    }
    return OK;
}

/* As in SQL, a bare name is first looked for in `main`. 0 is no match. */
static int closeness(const naming *n, const char *typed) {
    if (strcasecmp(n->full, typed) == 0)
        return 3;
    return strcasecmp(n->name, typed) != 0 ? 0 : n->in_main ? 2 : 1;
}

/* Prefers the names of the snapshot to today's, among equally close ones. */
static status match(const naming **out, const naming_list *all, const char *typed, int64_t snapshot,
                    error *err) {
    const naming *rival = NULL;
    int best = 0;
    *out = NULL;
    for (size_t i = 0; i < all->count; i++) {
        const naming *n = &all->items[i];
        const int close = closeness(n, typed);
        if (!close || close < best || !(holds_at(n, snapshot) || holds_at(n, present)))
            continue;
        if (close > best) { /* the rows come oldest first */
            *out = n;
            rival = NULL;
            best = close;
        } else if (*out && strcasecmp(n->full, (*out)->full) != 0) {
            rival = n;
        } else if (holds_at(n, snapshot)) {
            return fail(err, UNSUPPORTED,
                        "several tables are called %s; use `dredge restore --snapshot`", n->full);
        }
    }
    if (rival && *out)
        return fail(err, INVALID, "\"%s\" could be %s or %s; give --table with its schema", typed,
                    (*out)->full, rival->full);
    return OK;
}

static status no_such_table(const naming_list *all, const char *typed, int64_t snapshot,
                            error *err) {
    suggestion s = {.typed = typed};
    for (size_t i = all->count; i-- > 0;) {
        const naming *n = &all->items[i];
        if (closeness(n, typed))
            return fail(err, NOT_FOUND,
                        "there was no table %s at snapshot %" PRId64
                        "; it had that name from snapshot %" PRId64 " to %" PRId64,
                        n->full, snapshot, n->begin, n->end - 1);
        suggestion_offer(&s, n->name);
        suggestion_offer(&s, n->full);
    }
    if (s.best)
        return fail(err, INVALID, "there is no table \"%s\"; did you mean %s?", typed, s.best);
    return fail(err, INVALID,
                "there is no table \"%s\", now or at snapshot %" PRId64
                "; `dredge status` lists the tables",
                typed, snapshot);
}

static const naming *naming_of(const naming_list *all, int64_t table_id, int64_t snapshot) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].table_id == table_id && holds_at(&all->items[i], snapshot))
            return &all->items[i];
    return NULL;
}

static void find_current(lineage *out, const naming_list *all) {
    out->current_id = NONE;
    for (size_t i = 0; i < all->count; i++) {
        const naming *n = &all->items[i];
        if (n->end == NONE && n->schema_id == out->schema_id && !strcasecmp(n->name, out->name))
            out->current_id = n->table_id;
    }
    const naming *renamed = naming_of(all, out->source_id, present);
    if (out->current_id == NONE && renamed) {
        out->current_id = renamed->table_id;
        out->renamed_to = renamed->name;
    }
}

static const char *parent_schema_sql(const lake *l) {
    return lake_formats[l->format].nested_schemas ? "coalesce(parent_schema_id, -1)" : "-1";
}

/* A schema that was dropped and made again counts as the same, if its folder is. */
static status find_schema(lineage *out, arena *a, lake *l, error *err) {
    lake *past = out->backup ? out->backup : l;
    sql_rows *was, *is;
    TRY(sql_query(&was, a, past->db,
                  arena_printf(a,
                               "SELECT schema_name, path, %s FROM ducklake_schema"
                               " WHERE schema_id = ?",
                               parent_schema_sql(past)),
                  SQL_ARGS(sql_int(out->source_schema_id)), err));
    if (!rows_next(was))
        return fail(err, CORRUPT, "the catalog lacks schema %s; run `dredge check`", out->schema);
    const int64_t parent = rows_int(was, 2);
    TRY(sql_query(&is, a, l->db,
                  arena_printf(a,
                               "SELECT schema_id, path FROM ducklake_schema"
                               " WHERE end_snapshot IS NULL AND lower(schema_name) = lower(?)"
                               " AND %s = %" PRId64,
                               parent_schema_sql(l), parent),
                  SQL_ARGS(sql_text(rows_text(was, 0))), err));
    out->schema_id = rows_next(is) ? rows_int(is, 0) : NONE;
    if (out->schema_id == NONE ? parent >= 0 : !text_equal(rows_text(is, 1), rows_text(was, 1)))
        return fail(err, UNSUPPORTED,
                    "schema %s was dropped, and cannot be brought back as it was; get the table "
                    "with `dredge restore --snapshot %" PRId64 "`",
                    out->schema, out->snapshot);
    return OK;
}

static status refuse_a_view(const lineage *t, lake *l, error *err) {
    int64_t view;
    TRY(sql_query_int(&view, l->db,
                      "SELECT view_id FROM ducklake_view WHERE end_snapshot IS NULL"
                      " AND schema_id = ? AND lower(view_name) = lower(?)",
                      SQL_ARGS(sql_int(t->schema_id), sql_text(t->name)), err));
    if (view != NONE)
        return fail(err, UNSUPPORTED, "%s is now a view; drop or rename it first", t->full_name);
    return OK;
}

static status read_columns(sql_rows **rows, arena *a, lake *l, int64_t table_id, int64_t snapshot,
                           error *err) {
    return sql_query(rows, a, l->db,
                     arena_printf(a,
                                  "SELECT column_id, column_name, column_type, parent_column,"
                                  " initial_default, default_value,"
                                  " CASE WHEN nulls_allowed THEN 1 ELSE 0 END"
                                  " FROM ducklake_column WHERE table_id = ? AND %s"
                                  " ORDER BY column_order, column_id",
                                  lake_visible_at(a, snapshot)),
                     SQL_ARGS(sql_int(table_id)), err);
}

static status compare_columns(lineage *t, arena *a, lake *l, error *err) {
    sql_rows *then, *now;
    TRY(read_columns(&then, a, t->backup ? t->backup : l, t->source_id, t->snapshot, err));
    TRY(read_columns(&now, a, l, t->current_id, present, err));
    t->same_columns = rows_count(then) == rows_count(now);
    while (t->same_columns && rows_next(then) && rows_next(now))
        for (int i = 0; i < rows_columns(then); i++)
            t->same_columns &= text_equal(rows_text(then, i), rows_text(now, i));
    return OK;
}

status lake_trace_table(lineage *out, arena *a, lake *l, const char *typed, int64_t snapshot,
                        error *err) {
    return lake_trace_backed_up_table(out, a, l, NULL, typed, snapshot, err);
}

status lake_trace_backed_up_table(lineage *out, arena *a, lake *l, lake *backup, const char *typed,
                                  int64_t snapshot, error *err) {
    naming_list all = {0};
    TRY(backup ? join_namings(&all, a, l, backup, snapshot, err) : read_namings(&all, a, l, err));
    const naming *named;
    TRY(match(&named, &all, typed, snapshot, err));
    if (!named)
        return no_such_table(&all, typed, snapshot, err);
    if (!naming_of(&all, named->table_id, snapshot))
        return fail(err, NOT_FOUND,
                    "%s did not exist at snapshot %" PRId64 "; choose snapshot %" PRId64
                    " or a later one, or drop the table",
                    named->full, snapshot, named->begin);
    *out = (lineage){.snapshot = snapshot,
                     .backup = backup,
                     .source_id = named->table_id,
                     .schema = named->schema,
                     .name = named->name,
                     .full_name = named->full,
                     .source_schema_id = named->schema_id};
    TRY(find_schema(out, a, l, err));
    TRY(refuse_a_view(out, l, err));
    find_current(out, &all);
    return compare_columns(out, a, l, err);
}

status lake_table_follows_data_path(bool *follows, lake *l, int64_t table_id, error *err) {
    int64_t absolute;
    TRY(sql_query_int(&absolute, l->db,
                      "SELECT count(*) FROM ducklake_table t JOIN ducklake_schema s"
                      " ON s.schema_id = t.schema_id WHERE t.table_id = ?"
                      " AND NOT (t.path_is_relative AND s.path_is_relative)",
                      SQL_ARGS(sql_int(table_id)), err));
    *follows = absolute == 0;
    return OK;
}

status lake_find_namesakes(int64_list *ids, const char **full_name, arena *a, lake *l,
                           const char *typed, error *err) {
    naming_list all = {0};
    TRY(read_namings(&all, a, l, err));
    *ids = (int64_list){0};
    suggestion s = {.typed = typed};
    int best = 0;
    for (size_t i = 0; i < all.count; i++) {
        best = MAX(best, closeness(&all.items[i], typed));
        suggestion_offer(&s, all.items[i].name);
        suggestion_offer(&s, all.items[i].full);
    }
    if (!best)
        return fail(err, NOT_FOUND, "there is no table \"%s\", now or in any snapshot; %s", typed,
                    s.best ? arena_printf(a, "did you mean %s?", s.best)
                           : "`dredge status` lists the tables");
    *full_name = NULL;
    for (size_t i = 0; i < all.count; i++) {
        const naming *n = &all.items[i];
        if (closeness(n, typed) != best)
            continue;
        if (*full_name && strcasecmp(*full_name, n->full) != 0)
            return fail(err, INVALID, "\"%s\" could be %s or %s; give --table with its schema",
                        typed, *full_name, n->full);
        *full_name = n->full;
        if (!int64_list_has(ids, n->table_id)) {
            LIST_ADD(a, ids, n->table_id);
            LIST_SORT(ids, compare_int64);
        }
    }
    return OK;
}
