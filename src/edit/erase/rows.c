/* Searches every table of a name, and then erases from each in rounds, until a search finds
 * nothing. Each commit leaves a whole lake, and the row ids are on record before the first. */
#include "edit/erase/rows.h"

#include "base/text.h"
#include "edit/erase/table_erasure.h"
#include "lake/files/data_path.h"
#include "lake/history/expiry.h"
#include "lake/history/lineage.h"

#include <inttypes.h>
#include <strings.h>

enum {
    MOST_ROUNDS = 50
};

typedef struct session {
    arena *arena, *work; /* the outcome's, and one for the call */
    lake *lake;
    const erase_request *request;
    erase_outcome *outcome;
    work_context work_context;
    LIST(table_erasure *) tables; /* by id */
    const column *newest_columns;
} session;

void erasure_leave(table_erasure *e, const char *place, const char *reason) {
    LIST_ADD(e->arena, &e->outcome->remaining,
             (erase_place){arena_strdup(e->arena, place), arena_strdup(e->arena, reason)});
}

static status choose_tables(session *s, error *err) {
    erase_outcome *out = s->outcome;
    const int64_list *also = &s->request->also_table_ids;
    TRY(lake_load_tables(s->lake, err));
    const status result = lake_find_namesakes(&out->table_ids, &out->table, s->arena, s->lake,
                                              s->request->table, err);
    if (result == NOT_FOUND && !also->count)
        return err->code = INVALID;
    if (result == NOT_FOUND)
        out->table = s->request->table;
    else
        TRY(result);
    for (size_t i = 0; i < also->count; i++) {
        if (lake_find_table(s->lake, also->items[i]) &&
            !int64_list_has(&out->table_ids, also->items[i])) {
            LIST_ADD(s->arena, &out->table_ids, also->items[i]);
            LIST_SORT(&out->table_ids, compare_int64);
        }
    }
    return OK;
}

static bool has_column_named(const column *parent, const char *name) {
    for (size_t i = 0; i < parent->child_count; i++)
        if (strcasecmp(parent->children[i].name, name) == 0)
            return true;
    return false;
}

/* The layout of an earlier table, with the columns that it lacks of the newest, all NULL. */
static status widen_layout(table_layout **layout, session *s, error *err) {
    const column *own;
    TRY(layout_columns(&own, *layout, (*layout)->eras.count - 1, err));
    LIST(column) all = {0};
    for (size_t i = 0; i < own->child_count; i++)
        LIST_ADD(s->work, &all, own->children[i]);
    for (size_t i = 0; i < s->newest_columns->child_count; i++) {
        column lacking = s->newest_columns->children[i];
        lacking.id += INT32_MAX; /* above any field id, so that no file has it */
        lacking.initial_default = NULL;
        if (!has_column_named(own, lacking.name))
            LIST_ADD(s->work, &all, lacking);
    }
    column *root = NEW(s->work, column);
    *root = *own;
    root->children = all.items;
    root->child_count = all.count;
    (*layout)->eras.items[(*layout)->eras.count - 1].columns = root;
    return OK;
}

static void leave_earlier_table(table_erasure *e, const char *reason) {
    SCRATCH(a);
    erasure_leave(e, arena_printf(a, "%s (table id %" PRId64 ")", e->table->name, e->table->id),
                  reason);
}

/* `e->condition` stays NULL for an earlier table that the condition does not fit. */
static status open_condition(table_erasure *e, session *s, error *err) {
    lake *source = s->request->source;
    const lake_table *there = source && int64_list_has(&s->request->also_table_ids, e->table->id)
                                  ? lake_find_table(source, e->table->id)
                                  : NULL;
    table_layout *layout;
    TRY(lake_read_layout(&layout, s->work, there ? source : s->lake, there ? there : e->table,
                         err));
    condition *c = NULL;
    status result = condition_open(&c, s->work, layout, "--where", s->request->where, err);
    if (result == INVALID && err->cause == CAUSE_UNKNOWN_COLUMN && s->newest_columns) {
        e->lacks_column = true;
        TRY(widen_layout(&layout, s, err));
        result = condition_open(&c, s->work, layout, "--where", s->request->where, err);
    }
    if (result == INVALID)
        leave_earlier_table(
            e, arena_printf(s->work, "this earlier table cannot be searched: %s", err->message));
    e->condition = result == OK ? c : NULL;
    return result == INVALID ? OK : result;
}

static status open_table(session *s, const lake_table *table, error *err) {
    table_erasure *e = NEW(s->work, table_erasure);
    *e = (table_erasure){.arena = s->arena,
                         .request = s->request,
                         .outcome = s->outcome,
                         .lake = s->lake,
                         .work_context = &s->work_context,
                         .table = table};
    arena_adopt(s->work, &e->round);
    TRY(open_condition(e, s, err));
    if (!e->condition)
        return OK;
    TRY(lake_read_erasures(&e->record, s->work, s->lake, table->id, err));
    for (size_t i = 0; i < e->record.unfinished_ids.count; i++)
        LIST_ADD(s->arena, &e->wanted, e->record.unfinished_ids.items[i]);
    const erased_rows *also = s->request->also_rows;
    for (size_t i = 0; also && i < also->ids.count; i++) {
        const table_row row = also->ids.items[i];
        if (row.table_id == table->id && row.row_id < FIRST_SHARED_ROW_ID)
            LIST_ADD(s->arena, &e->wanted, row.row_id);
    }
    LIST_ADD(s->work, &s->tables, e);
    return OK;
}

/* The table that the condition must fit: the one that has the name, or else the newest. */
static const lake_table *named_table(const session *s) {
    lake *l = s->request->source ? s->request->source : s->lake;
    const int64_list *ids =
        s->request->source ? &s->request->also_table_ids : &s->outcome->table_ids;
    const lake_table *named = NULL;
    for (size_t i = 0; i < ids->count; i++) {
        const lake_table *t = lake_find_table(l, ids->items[i]);
        if (t && !t->dropped && strcasecmp(t->name, s->outcome->table) == 0)
            return t;
        named = t ? t : named;
    }
    return named;
}

/* Where a column is lacking, rows may match for that alone, as all do with `email IS NULL`. Such a
 * table is named and left. */
static status search_first(bool *stays, table_erasure *e, error *err) {
    SCRATCH(a);
    int64_list known = {0};
    for (size_t i = 0; e->lacks_column && i < e->wanted.count; i++)
        LIST_ADD(a, &known, e->wanted.items[i]);
    LIST_SORT(&known, compare_int64);
    TRY(erasure_search(e, err));
    *stays = false;
    for (size_t i = 0; e->lacks_column && i < e->found.count; i++)
        *stays |= !int64_list_has(&known, e->found.items[i]);
    if (*stays)
        leave_earlier_table(e,
                            "rows match in this earlier table, but it lacks a column of --where; "
                            "erase them by columns that it has");
    return OK;
}

/* Nothing has changed when this fails, whichever table the condition fails on. */
static status search_all(session *s, observer *o, error *err) {
    *s->outcome = (erase_outcome){.snapshot = NONE};
    if (s->lake->delegated)
        return fail(err, UNSUPPORTED,
                    "dredge cannot write the catalog of %s itself, which erasing takes",
                    s->lake->label);
    s->work_context = (work_context){.store = s->lake->store,
                                     .scratch = s->lake->scratch,
                                     .observer = o,
                                     .threads = s->request->threads,
                                     .memory_bytes = s->request->memory_bytes};
    work_context_open(&s->work_context, s->work);
    TRY(choose_tables(s, err));
    const lake_table *named = named_table(s);
    if (named) {
        table_layout *layout;
        condition *c;
        TRY(lake_read_layout(&layout, s->work, s->request->source ? s->request->source : s->lake,
                             named, err));
        TRY(condition_open(&c, s->work, layout, "--where", s->request->where, err));
        TRY(layout_columns(&s->newest_columns, layout, layout->eras.count - 1, err));
    }
    for (size_t i = 0; i < s->outcome->table_ids.count; i++) {
        const lake_table *table = lake_find_table(s->lake, s->outcome->table_ids.items[i]);
        if (!table)
            return fail(err, FAILED, "%s changed meanwhile; run the command again",
                        s->outcome->table);
        TRY(lake_require_anchor(s->lake, table, err));
        TRY(open_table(s, table, err));
    }
    size_t kept = 0;
    for (size_t i = 0; i < s->tables.count; i++) {
        bool stays;
        TRY(search_first(&stays, s->tables.items[i], err));
        if (!stays)
            s->tables.items[kept++] = s->tables.items[i];
    }
    s->tables.count = kept;
    return OK;
}

static bool has_work(const table_erasure *e) {
    bool any = false;
    for (size_t i = 0; i < e->inlined.count; i++)
        any |= e->inlined.items[i].versions.count > 0;
    for (size_t i = 0; i < e->files.count; i++)
        any |= e->searched[i].rows.count && !e->searched[i].fault;
    return any;
}

/* What the last search found either goes into the counts, or is left for `reason`. */
static void account(table_erasure *e, const char *reason) {
    for (size_t i = 0; i < e->inlined.count; i++) {
        const inlined_find *find = &e->inlined.items[i];
        const size_t versions = find->versions.count;
        if (find->fault || (versions && reason))
            erasure_leave(e, find->name, find->fault ? find->fault : reason);
        if (!reason)
            erasure_count_inlined(e, versions);
    }
    for (size_t i = 0; i < e->files.count; i++) {
        const searched_file *found = &e->searched[i];
        if (found->fault || (found->rows.count && reason))
            erasure_leave(e, e->files.items[i].file.path, found->fault ? found->fault : reason);
        else if (found->rows.count)
            erasure_count_file(e, &e->files.items[i], found);
    }
}

static void list_rows(table_erasure *e) {
    erase_outcome *out = e->outcome;
    const int64_list *earlier = &e->record.row_ids, *found = &e->found;
    for (size_t i = 0; i < found->count; i++)
        LIST_ADD(e->arena, &out->rows.ids, (table_row){e->table->id, found->items[i]});
    for (size_t i = 0, k = 0; i < found->count || k < earlier->count;) {
        const int64_t id = MIN(i < found->count ? found->items[i] : INT64_MAX,
                               k < earlier->count ? earlier->items[k] : INT64_MAX);
        if (id < FIRST_SHARED_ROW_ID)
            LIST_ADD(e->arena, &out->on_record.ids, (table_row){e->table->id, id});
        i += i < found->count && found->items[i] == id;
        k += k < earlier->count && earlier->items[k] == id;
    }
    if (found->count && found->items[found->count - 1] >= FIRST_SHARED_ROW_ID)
        observer_tell(e->work_context->observer, NOTICE_INFO, e->table->name,
                      "some rows were inserted and updated in one transaction, and DuckLake gives "
                      "their ids to other rows too; only their versions that match --where go, so "
                      "name them by a column that never changes");
}

/* Those of earlier erasures that are still stored, unless the table still names them. */
static void list_added_files(table_erasure *e) {
    const text_list *paths = &e->record.added_files;
    for (size_t i = 0; i < paths->count && !e->request->source; i++) {
        bool in_use = false;
        for (size_t k = 0; k < e->files.count && !in_use; k++)
            in_use = text_equal(e->files.items[k].file.path, paths->items[i]);
        error ignored;
        if (!in_use &&
            store_stat(&(store_object){0}, e->lake->store, paths->items[i], &ignored) != NOT_FOUND)
            LIST_ADD(e->arena, &e->outcome->replaced, arena_strdup(e->arena, paths->items[i]));
    }
}

status erase_find(erase_outcome *out, arena *a, lake *l, const erase_request *request, observer *o,
                  error *err) {
    SCRATCH(work);
    session *s = NEW(work, session);
    *s = (session){.arena = a, .work = work, .lake = l, .request = request, .outcome = out};
    TRY(search_all(s, o, err));
    for (size_t i = 0; i < s->tables.count; i++) {
        list_added_files(s->tables.items[i]);
        account(s->tables.items[i], NULL);
        list_rows(s->tables.items[i]);
        if (request->source)
            TRY(erasure_find_stale_bounds(s->tables.items[i], err));
        else
            TRY(erasure_leave_former_matches(s->tables.items[i],
                                             s->tables.items[i]->table == named_table(s), err));
    }
    return OK;
}

/* Once the versions that match are gone, only its id finds a row's others. */
static status record_ids(table_erasure *e, arena *a, error *err) {
    int64_list *recorded = &e->record.unfinished_ids, fresh = {0};
    for (size_t i = 0; i < e->wanted.count; i++)
        if (!int64_list_has(recorded, e->wanted.items[i]))
            LIST_ADD(a, &fresh, e->wanted.items[i]);
    if (!fresh.count && e->record.unfinished)
        return OK;
    TRY(lake_begin_erasure(e->lake, e->table->id, &fresh, err));
    e->record.unfinished = true;
    for (size_t i = 0; i < fresh.count; i++)
        LIST_ADD(a, recorded, fresh.items[i]);
    LIST_SORT(recorded, compare_int64);
    return OK;
}

static status erase_table(table_erasure *e, arena *work, error *err) {
    list_added_files(e);
    for (int round = 0; round < MOST_ROUNDS && has_work(e); round++) {
        TRY(record_ids(e, work, err));
        TRY(erasure_excise(e, err));
        TRY(erasure_search(e, err));
    }
    const size_t left_before = e->outcome->remaining.count;
    account(e, "writers kept adding or changing such rows; stop them, and run the command again");
    list_rows(e);
    const bool finishes = e->record.unfinished && e->outcome->remaining.count == left_before;
    return erasure_set_bounds(e, finishes, err);
}

status erase_rows(erase_outcome *out, arena *a, lake *l, const erase_request *request, observer *o,
                  error *err) {
    SCRATCH(work);
    session *s = NEW(work, session);
    *s = (session){.arena = a, .work = work, .lake = l, .request = request, .outcome = out};
    TRY(search_all(s, o, err));
    for (size_t i = 0; i < s->tables.count; i++)
        if (erase_table(s->tables.items[i], work, err) != OK)
            return fail_within(err, "cannot erase from %s", s->tables.items[i]->table->name);
    return lake_remove_ownerless_rows(l, err);
}
