/* Reads commits a page at a time from the newest, and turns their tokens into changes. */
#include "lake/history/commits.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/catalog/format.h"
#include "lake/catalog/id_filter.h"
#include "lake/files/replace.h"
#include "lake/inlined/inlined.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_TABLES_IN_SQL = 16, /* beyond that, searching the tokens here is quicker */
    PAGE_GROWTH = 16,
};

/* The name that an object had from a snapshot on. */
typedef struct naming {
    int64_t id, begin;
    const char *name;
    const char *before; /* its name until then, or NULL */
} naming;

typedef LIST(naming) naming_list;

typedef struct commit_reader {
    arena *arena, *work;
    lake *lake;
    const commit_filter *filter;
    naming_list by_id;    /* of every type, as they share one counter; then by begin */
    naming_list by_begin; /* of the chosen tables */
    LIST(lake_change) changes;
} commit_reader;

static int compare_by_id(const void *left, const void *right) {
    const naming *x = left, *y = right;
    return x->id != y->id ? COMPARE(x->id, y->id) : COMPARE(x->begin, y->begin);
}

static int compare_by_begin(const void *left, const void *right) {
    const naming *x = left, *y = right;
    return x->begin != y->begin ? COMPARE(x->begin, y->begin) : COMPARE(x->id, y->id);
}

static bool is_chosen(const commit_reader *r, int64_t id) {
    return !r->filter->tables || int64_list_has(r->filter->tables, id);
}

static status read_namings(commit_reader *r, error *err) {
    sql_rows *rows;
    TRY(sql_query(
        &rows, r->work, r->lake->db,
        arena_printf(r->work,
                     "SELECT o.id, o.begin_snapshot, s.full_name, o.name, o.is_table FROM ("
                     "SELECT table_id AS id, begin_snapshot, schema_id, table_name AS name,"
                     " 1 AS is_table FROM ducklake_table UNION ALL"
                     " SELECT view_id, begin_snapshot, schema_id, view_name, 0 FROM ducklake_view"
                     " UNION ALL SELECT macro_id, begin_snapshot, schema_id, macro_name, 0"
                     " FROM ducklake_macro UNION ALL"
                     " SELECT schema_id, begin_snapshot, schema_id, NULL, 0 FROM ducklake_schema"
                     ") o LEFT JOIN %s s ON s.schema_id = o.schema_id ORDER BY 1, 2",
                     lake_schemas_sql(r->lake)),
        SQL_NO_ARGS, err));
    for (naming last = {.id = NONE}; rows_next(rows);) {
        const char *schema = rows_text(rows, 2), *name = rows_text(rows, 3);
        const int64_t id = rows_int(rows, 0);
        if (!is_chosen(r, id))
            continue;
        last = (naming){id, rows_int(rows, 1),
                        schema && name ? arena_printf(r->arena, "%s.%s", schema, name)
                                       : arena_strdup(r->arena, name ? name : schema),
                        last.id == id ? last.name : NULL};
        LIST_ADD(r->work, &r->by_id, last);
        if (rows_int(rows, 4) == 1 && !text_equal(last.name, last.before))
            LIST_ADD(r->work, &r->by_begin, last);
    }
    LIST_SORT(&r->by_begin, compare_by_begin);
    return OK;
}

static const char *name_at(const commit_reader *r, int64_t id, int64_t snapshot) {
    const naming later = {.id = id, .begin = snapshot + 1};
    const size_t at = LIST_LOWER_BOUND(&r->by_id, &later, compare_by_id);
    return at > 0 && r->by_id.items[at - 1].id == id ? r->by_id.items[at - 1].name : NULL;
}

/* The token of a creation or a rename has no id, so these come from the tables' own rows. */
static void add_namings(commit_reader *r, int64_t snapshot) {
    const naming first = {.id = NONE, .begin = snapshot};
    for (size_t i = LIST_LOWER_BOUND(&r->by_begin, &first, compare_by_begin);
         i < r->by_begin.count && r->by_begin.items[i].begin == snapshot; i++) {
        const naming *n = &r->by_begin.items[i];
        LIST_ADD(r->work, &r->changes,
                 (lake_change){.kind = n->before ? CHANGE_RENAME : CHANGE_CREATE,
                               .id = n->id,
                               .name = n->name,
                               .renamed_from = n->before});
    }
}

/* Some commits of dredge's have the tokens of compaction only for the conflicts that they cause. */
static change_kind kind_of(const lake_commit *commit, token_action action) {
    static const change_kind kinds[] = {
        [TOKEN_CREATE] = CHANGE_CREATE,   [TOKEN_DROP] = CHANGE_DROP,
        [TOKEN_ALTER] = CHANGE_ALTER,     [TOKEN_INSERT] = CHANGE_INSERT,
        [TOKEN_DELETE] = CHANGE_DELETE,   [TOKEN_MERGE] = CHANGE_MERGE,
        [TOKEN_REWRITE] = CHANGE_REWRITE, [TOKEN_FLUSH] = CHANGE_FLUSH};
    if (!commit->by_dredge || kinds[action] < CHANGE_MERGE)
        return kinds[action];
    if (commit->extra_info && strstr(commit->extra_info, "\"kind\": \"" COMMIT_KIND_AGE "\""))
        return CHANGE_AGE;
    if (text_equal(commit->message, COMMIT_MESSAGE_ERASE))
        return CHANGE_ERASE;
    return text_equal(commit->message, COMMIT_MESSAGE_REPAIR) ? CHANGE_REPAIR : kinds[action];
}

static void add_token(commit_reader *r, const lake_commit *commit, const change_token *token) {
    const change_kind kind = kind_of(commit, token->action);
    if (!is_chosen(r, token->id) || (kind == CHANGE_CREATE && token->object == OBJECT_TABLE))
        return;
    LIST_ADD(r->work, &r->changes,
             (lake_change){.kind = kind,
                           .object = token->object,
                           .id = token->id,
                           .name = kind == CHANGE_CREATE ? token_name(r->arena, token)
                                                         : name_at(r, token->id, commit->id),
                           .adds = kind == CHANGE_INSERT,
                           .removes =
                               token->object == OBJECT_TABLE &&
                               (kind == CHANGE_DELETE || kind == CHANGE_DROP || kind == CHANGE_AGE),
                           .flushes = kind == CHANGE_FLUSH});
}

static int compare_changes(const void *left, const void *right) {
    const lake_change *x = left, *y = right;
    if (x->id != y->id)
        return COMPARE(x->id, y->id);
    return x->id == NONE ? strcmp(x->name, y->name) : COMPARE(x->kind, y->kind);
}

/* An object's changes come in the order of their kinds. All but a rename or an alteration take in
 * those that follow, so that one change has all the rows. */
static bool absorb(lake_change *into, const lake_change *next) {
    if (into->id != next->id || into->id == NONE)
        return false;
    if (into->kind == CHANGE_RENAME || into->kind == CHANGE_ALTER)
        return into->kind == next->kind;
    if (into->kind == CHANGE_INSERT && next->kind == CHANGE_DELETE)
        into->kind = CHANGE_WRITE;
    into->adds |= next->adds;
    into->removes |= next->removes;
    into->flushes |= next->flushes;
    return true;
}

static void read_changes(lake_commit *commit, commit_reader *r, const char *tokens) {
    r->changes.count = 0;
    add_namings(r, commit->id);
    const char *at = tokens ? tokens : "";
    const bool filler = commit->by_dredge && text_equal(commit->message, COMMIT_MESSAGE_FILLER);
    for (change_token token; token_next(&token, &at);)
        if (!filler)
            add_token(r, commit, &token);
    commit->unreadable = !tokens || *at;
    LIST_SORT(&r->changes, compare_changes);
    lake_change *items = r->changes.items;
    size_t kept = 0;
    for (size_t i = 0; i < r->changes.count; i++)
        if (!kept || !absorb(&items[kept - 1], &items[i]))
            items[kept++] = items[i];
    r->changes.count = kept;
}

/* Takes the commit over from the row and the reader. */
static void keep(commit_list *out, const commit_reader *r, lake_commit commit) {
    arena *a = r->arena;
    commit.author = arena_strdup(a, commit.author);
    commit.message = arena_strdup(a, commit.message);
    commit.extra_info = arena_strdup(a, commit.extra_info);
    commit.change_count = r->changes.count;
    commit.changes = NEW_ARRAY(a, lake_change, commit.change_count);
    for (size_t i = 0; i < commit.change_count; i++)
        commit.changes[i] = r->changes.items[i];
    LIST_ADD(a, out, commit);
}

static void take_row(commit_list *out, commit_reader *r, const sql_rows *rows) {
    lake_commit commit = {.id = rows_int(rows, 0),
                          .author = rows_text(rows, 3),
                          .message = rows_text(rows, 4),
                          .extra_info = rows_text(rows, 5),
                          .by_dredge = text_equal(rows_text(rows, 3), "dredge")};
    if (!rows_text(rows, 1) || !time_parse(&commit.time_us, rows_text(rows, 1)))
        commit.time_us = UNKNOWN_TIME;
    else if (r->filter->since_us != NONE && commit.time_us < r->filter->since_us)
        return;
    read_changes(&commit, r, rows_text(rows, 2));
    if (r->filter->tables && !r->changes.count)
        return;
    out->more = (int64_t)out->count == r->filter->limit;
    if (!out->more)
        keep(out, r, commit);
}

/* True at least for the commits that touch the chosen tables. */
static const char *table_condition(const commit_reader *r) {
    const int64_list *tables = r->filter->tables;
    if (!tables || tables->count > MOST_TABLES_IN_SQL)
        return "1 = 1";
    int64_list named = {0};
    for (size_t i = 0; i < r->by_begin.count; i++)
        LIST_ADD(r->work, &named, r->by_begin.items[i].begin);
    buffer any = {.arena = r->work};
    buffer_add(&any, id_filter(r->work, "c.snapshot_id", &named));
    for (size_t i = 0; i < tables->count; i++)
        buffer_printf(&any, " OR c.changes_made || ',' LIKE '%%:%" PRId64 ",%%'", tables->items[i]);
    return any.data;
}

/* Time order need not be id order, and SQLite cannot compare the times. */
static status find_first_since(int64_t *first, lake *l, int64_t since_us, error *err) {
    SCRATCH(a);
    timeline all;
    TRY(lake_read_timeline(&all, a, l, err));
    const int64_t *time_us = all.times_us.items;
    for (size_t i = 0; i < all.ids.count; i++)
        for (*first = all.ids.items[i].first; *first <= all.ids.items[i].last; ++*first, time_us++)
            if (*time_us >= since_us || *time_us == UNKNOWN_TIME)
                return OK;
    return OK;
}

status lake_read_commits(commit_list *out, arena *a, lake *l, const commit_filter *filter,
                         error *err) {
    *out = (commit_list){0};
    SCRATCH(work);
    lake_head head; /* before the names, so that no commit is newer than they are */
    TRY(lake_read_head(&head, l, err));
    commit_reader r = {.arena = a, .work = work, .lake = l, .filter = filter};
    TRY(read_namings(&r, err));
    int64_t first = 0;
    if (filter->since_us != NONE)
        TRY(find_first_since(&first, l, filter->since_us, err));
    int64_t last = filter->before == NONE ? head.snapshot : MIN(head.snapshot, filter->before - 1);
    const char *query = arena_printf(
        work,
        "SELECT s.snapshot_id, s.snapshot_time, c.changes_made, c.author, c.commit_message,"
        " c.commit_extra_info FROM ducklake_snapshot s LEFT JOIN (SELECT * FROM"
        " ducklake_snapshot_changes WHERE snapshot_id BETWEEN ? AND ?) c"
        " ON c.snapshot_id = s.snapshot_id WHERE s.snapshot_id BETWEEN ? AND ? AND (%s)"
        " ORDER BY s.snapshot_id DESC",
        table_condition(&r));
    for (int64_t ids = filter->limit + 1; last >= first && !out->more;) {
        TRY(stop_check(err));
        SCRATCH(page);
        const sql_value low = sql_int(MAX(first, last - ids + 1)), high = sql_int(last);
        sql_rows *rows;
        TRY(sql_query(&rows, page, l->db, query, SQL_ARGS(low, high, low, high), err));
        while (!out->more && rows_next(rows))
            take_row(out, &r, rows);
        last = low.number - 1;
        ids = MIN(ids, INT64_MAX / PAGE_GROWTH) * PAGE_GROWTH;
    }
    return OK;
}

static status add_ids(int64_list *ids, arena *a, lake *l, const char *query, error *err) {
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db, query, SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, ids, rows_int(rows, 0));
    return OK;
}

static const char *between(arena *a, snapshot_run span) {
    return arena_printf(a, "BETWEEN %" PRId64 " AND %" PRId64, span.first, span.last);
}

status lake_list_changed_files(int64_list *ids, arena *a, lake *l, int64_list *table_ids,
                               snapshot_run span, error *err) {
    SCRATCH(work);
    int64_list found = {0}, with_deletes = {0};
    const char *tables = id_filter(work, "table_id", table_ids), *within = between(work, span);
    const char *overlaps = arena_printf(work,
                                        "(begin_snapshot %s OR (begin_snapshot <= %" PRId64
                                        " AND partial_max >= %" PRId64 "))",
                                        within, span.last, span.first);
    TRY(add_ids(&found, work, l,
                arena_printf(work,
                             "SELECT data_file_id FROM ducklake_data_file"
                             " WHERE %s AND (%s OR end_snapshot %s) UNION ALL"
                             " SELECT data_file_id FROM ducklake_delete_file WHERE %s AND %s",
                             tables, overlaps, within, tables, overlaps),
                err));
    TRY(lake_list_inlined_deletes(&with_deletes, work, l, err));
    for (size_t i = 0; i < with_deletes.count; i++)
        if (int64_list_has(table_ids, with_deletes.items[i]))
            TRY(add_ids(
                &found, work, l,
                arena_printf(work, "SELECT DISTINCT file_id FROM %s WHERE begin_snapshot %s",
                             lake_inlined_deletes_name(work, with_deletes.items[i]), within),
                err));
    LIST_SORT(&found, compare_int64);
    *ids = (int64_list){0};
    for (size_t i = 0; i < found.count; i++)
        if (i == 0 || found.items[i] != found.items[i - 1])
            LIST_ADD(a, ids, found.items[i]);
    return OK;
}

status lake_read_changed_inlined(sql_rows **out, arena *a, lake *l, const char *inlined_name,
                                 snapshot_run span, int64_t dropped, error *err) {
    const char *p = lake_inlined_prefix(l), *within = between(a, span);
    const char *end = arena_printf(a, "coalesce(%send_snapshot, %" PRId64 ")", p, dropped);
    return sql_query(out, a, l->db,
                     arena_printf(a,
                                  "SELECT %srow_id, %sbegin_snapshot, %s FROM %s"
                                  " WHERE %sbegin_snapshot %s OR %s %s",
                                  p, p, end, sql_quote_name(a, inlined_name), p, within, end,
                                  within),
                     SQL_NO_ARGS, err);
}

status lake_list_losses(loss_list *out, arena *a, lake *l, error *err) {
    *out = (loss_list){0};
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->db,
                  "SELECT snapshot_id, changes_made FROM ducklake_snapshot_changes WHERE author ="
                  " 'dredge' AND commit_message = '" COMMIT_MESSAGE_REPAIR
                  "' AND changes_made <> ''",
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        const char *at = rows_text(rows, 1);
        for (change_token token; token_next(&token, &at);)
            LIST_ADD(a, out, (table_loss){token.id, rows_int(rows, 0)});
    }
    return OK;
}
