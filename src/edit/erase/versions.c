/* Finds every version of the rows of which one matches: first the ids, by the condition, and then
 * the versions, by the ids. Statistics are not asked, as they know nothing of ids.
 *
 * A writer can move a row from the catalog to a file and leave nothing behind, but not the other
 * way. So inlined rows are read before the files are listed. */
#include "edit/erase/table_erasure.h"

#include "base/stop.h"
#include "base/text.h"
#include "lake/inlined/unlist.h"
#include "lake/state/released.h"

#include <pthread.h>

bool erasure_can_pass_over(status result) {
    return result == NOT_FOUND || result == CORRUPT || result == DENIED || result == UNSUPPORTED;
}

static void sort_distinct(int64_list *ids) {
    LIST_SORT(ids, compare_int64);
    size_t kept = 0;
    for (size_t i = 0; i < ids->count; i++)
        if (!kept || ids->items[i] != ids->items[kept - 1])
            ids->items[kept++] = ids->items[i];
    ids->count = kept;
}

static void note_row(table_erasure *e, int64_t row_id) {
    LIST_ADD(e->arena, &e->found, row_id);
    if (row_id < FIRST_SHARED_ROW_ID)
        LIST_ADD(e->arena, &e->wanted, row_id);
}

status erasure_list_inlined(inlined_list *out, arena *a, const table_erasure *e, error *err) {
    inlined_list listed, unlisted;
    TRY(lake_list_inlined(&listed, a, e->lake, err));
    TRY(lake_list_unlisted_with_rows(&unlisted, a, e->lake, err));
    *out = (inlined_list){0};
    for (size_t i = 0; i < listed.count; i++) {
        const inlined_table *t = &listed.items[i];
        if (t->table_id == e->table->id && t->schema_version != NONE && t->rows)
            LIST_ADD(a, out, *t);
    }
    for (size_t i = 0; i < unlisted.count; i++) {
        bool known = unlisted.items[i].table_id != e->table->id;
        for (size_t k = 0; k < out->count; k++)
            known |= text_equal(out->items[k].name, unlisted.items[i].name);
        if (!known)
            LIST_ADD(a, out, unlisted.items[i]);
    }
    return OK;
}

static status match_page(table_erasure *e, inlined_find *find, inlined_page *page, error *err) {
    SCRATCH(work);
    sql *duckdb;
    TRY(work_engine(&duckdb, work, e->work_context, false, err));
    TRY(lake_load_inlined(&duckdb, e->lake, page, err));
    version_list matches;
    TRY(condition_find_inlined(&matches, work, e->condition, duckdb, page, err));
    for (size_t i = 0; i < matches.count; i++) {
        note_row(e, matches.items[i].row_id);
        if (matches.items[i].row_id >= FIRST_SHARED_ROW_ID) /* DuckLake inlines none itself */
            find->fault = "such a row has an id that others may share; flush it, and run again";
    }
    return sql_exec(duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status match_inlined(table_erasure *e, inlined_find *find, const inlined_table *table,
                            error *err) {
    inlined_page page = {.table = table, .newest_snapshot = INT64_MAX, .skips_unreadable = true};
    int64_t created;
    TRY(lake_inlined_snapshot(&created, e->lake, table, err));
    if (e->before && created >= e->before)
        return OK;
    TRY(layout_inlined_columns(&page.columns, e->layout, layout_era_at(e->layout, created), err));
    while (page.first_row_id != NONE)
        TRY(match_page(e, find, &page, err));
    return page.unreadable.count ? fail(err, CORRUPT, "%s", unreadable_rows_text(&e->round, &page))
                                 : OK;
}

static status match_all_inlined(table_erasure *e, error *err) {
    inlined_list tables;
    TRY(erasure_list_inlined(&tables, &e->round, e, err));
    TRY(lake_read_layout(&e->layout, &e->round, e->lake, e->table, err));
    for (size_t i = 0; i < tables.count; i++) {
        inlined_find find = {.name = tables.items[i].name};
        const status result = match_inlined(e, &find, &tables.items[i], err);
        if (erasure_can_pass_over(result))
            find.fault = arena_strdup(&e->round, err->message);
        else
            TRY(result);
        LIST_ADD(&e->round, &e->inlined, find);
    }
    sort_distinct(&e->wanted);
    return OK;
}

static status locate_inlined(table_erasure *e, error *err) {
    SCRATCH(work);
    version_list wanted = {0};
    for (size_t i = 0; i < e->wanted.count; i++)
        LIST_ADD(work, &wanted, (row_version){.row_id = e->wanted.items[i]});
    for (size_t i = 0; i < e->inlined.count && wanted.count; i++) {
        inlined_find *find = &e->inlined.items[i];
        TRY(lake_read_versions(&find->versions, &e->round, e->lake, find->name, &wanted, err));
        for (size_t k = 0; k < find->versions.count; k++)
            LIST_ADD(e->arena, &e->found, find->versions.items[k].row_id);
    }
    return OK;
}

typedef struct file_search {
    table_erasure *erasure;
    int64_list claimed, deleted; /* released files */
    pthread_mutex_t mutex;       /* for the erasure's arenas and lists */
} file_search;

/* Rows may be added twice, by the condition and by their id. */
static void keep_rows(searched_file *found, arena *a, const identity_list *rows) {
    for (size_t i = 0; i < rows->count; i++)
        LIST_ADD(a, &found->rows, rows->items[i]);
    LIST_SORT(&found->rows, compare_int64);
    size_t kept = 0;
    for (size_t i = 0; i < found->rows.count; i++)
        if (!kept || found->rows.items[i].position != found->rows.items[kept - 1].position)
            found->rows.items[kept++] = found->rows.items[i];
    found->rows.count = kept;
}

static status settle(file_search *s, size_t at, status result, const identity_list *rows,
                     const error *err) {
    table_erasure *e = s->erasure;
    searched_file *found = &e->searched[at];
    if (result != OK && result != FAILED && !erasure_can_pass_over(result))
        return result;
    pthread_mutex_lock(&s->mutex);
    if (result == OK)
        keep_rows(found, e->arena, rows);
    else if (result == NOT_FOUND && int64_list_has(&s->claimed, found->id))
        found->gone = true;
    else
        found->fault = arena_printf(e->arena, "it cannot be searched: %s", err->message);
    pthread_mutex_unlock(&s->mutex);
    return OK;
}

static status match_file(void *context, size_t at, error *err) {
    file_search *s = context;
    table_erasure *e = s->erasure;
    searched_file *found = &e->searched[at];
    const data_file *f = &e->files.items[at];
    found->gone |= int64_list_has(&s->deleted, found->id);
    found->gone |= e->before && f->file.begin >= e->before;
    if (found->matched || found->gone || found->fault)
        return OK;
    TRY(stop_check(err));
    found->matched = true;
    SCRATCH(work);
    input_file in;
    identity_list rows = {0};
    status result = input_file_fetch(&in, work, e->work_context, f, err);
    if (result == OK) {
        found->embeds_ids = input_file_embeds(&in, FIELD_ROW_ID);
        found->embeds_snapshots = input_file_embeds(&in, FIELD_SNAPSHOT_ID);
        result = condition_find_rows(&rows, work, e->condition, e->work_context, &in, err);
    }
    observer *o = e->work_context->observer;
    o->progress(o, PROGRESS_FILES, 0, 1);
    return settle(s, at, result, &rows, err);
}

static status locate_rows(identity_list *out, arena *a, const table_erasure *e, size_t at,
                          error *err) {
    const data_file *f = &e->files.items[at];
    const int64_list *wanted = &e->wanted;
    if (e->searched[at].embeds_ids) {
        input_file in;
        TRY(input_file_fetch(&in, a, e->work_context, f, err));
        return input_file_find_rows(out, a, e->work_context, &in, BY_ROW_ID, wanted, err);
    }
    for (size_t i = LIST_LOWER_BOUND(wanted, &f->row_id_start, compare_int64);
         i < wanted->count && wanted->items[i] - f->row_id_start < f->file.rows; i++)
        LIST_ADD(a, out,
                 (row_identity){wanted->items[i] - f->row_id_start, wanted->items[i], NONE});
    return OK;
}

static status locate_in_file(void *context, size_t at, error *err) {
    file_search *s = context;
    searched_file *found = &s->erasure->searched[at];
    if (found->gone || found->fault || found->ids_sought == s->erasure->wanted.count)
        return OK;
    TRY(stop_check(err));
    found->ids_sought = s->erasure->wanted.count;
    SCRATCH(work);
    identity_list rows = {0};
    return settle(s, at, locate_rows(&rows, work, s->erasure, at, err), &rows, err);
}

static status prepare_file(data_file *f, table_erasure *e, error *err) {
    if (!f->file.path)
        return fail(err, CORRUPT, "the catalog lacks its schema, so its files cannot be found");
    return f->mapping_id == NONE
               ? OK
               : layout_mapping(&f->mapping, e->layout, e->lake, f->mapping_id, err);
}

/* `earlier` are the findings of the search before, by id. */
static status list_files(table_erasure *e, const searched_file *earlier, size_t count, error *err) {
    TRY(lake_read_table_files(&e->files, &e->round, e->lake, e->table->id, err));
    TRY(lake_read_layout(&e->layout, &e->round, e->lake, e->table, err));
    e->searched = NEW_ARRAY(&e->round, searched_file, e->files.count);
    int64_t unread = 0;
    for (size_t i = 0, next = 0; i < e->files.count; i++) {
        const int64_t id = e->files.items[i].file.id;
        while (next < count && earlier[next].id < id)
            next++;
        const bool known = next < count && earlier[next].id == id;
        e->searched[i] = known ? earlier[next] : (searched_file){.id = id};
        unread += !known;
        TRY(prepare_file(&e->files.items[i], e, err));
    }
    observer *o = e->work_context->observer;
    o->progress(o, PROGRESS_FILES, unread, 0);
    return OK;
}

static void note_rows_of_files(table_erasure *e) {
    for (size_t i = 0; i < e->files.count; i++)
        for (size_t k = 0; k < e->searched[i].rows.count; k++)
            note_row(e, e->searched[i].rows.items[k].row_id);
    sort_distinct(&e->wanted);
    sort_distinct(&e->found);
}

static status search_files(table_erasure *e, error *err) {
    file_search s = {.erasure = e, .mutex = PTHREAD_MUTEX_INITIALIZER};
    TRY(lake_list_released(&s.claimed, &e->round, e->lake, RELEASE_CLAIMED, err));
    TRY(lake_list_released(&s.deleted, &e->round, e->lake, RELEASE_DELETED, err));
    const size_t known_ids = e->wanted.count;
    TRY(pool_for(e->work_context->pool, e->files.count, match_file, &s, err));
    note_rows_of_files(e);
    if (e->wanted.count > known_ids)
        TRY(locate_inlined(e, err));
    TRY(pool_for(e->work_context->pool, e->files.count, locate_in_file, &s, err));
    note_rows_of_files(e);
    return OK;
}

status erasure_search(table_erasure *e, error *err) {
    SCRATCH(work);
    const size_t count = e->files.count;
    searched_file *earlier = NEW_ARRAY(work, searched_file, count);
    for (size_t i = 0; i < count; i++)
        earlier[i] = e->searched[i];
    arena_free(&e->round);
    e->files = (file_list){0};
    e->inlined = (inlined_finds){0};
    TRY(match_all_inlined(e, err));
    TRY(locate_inlined(e, err));
    TRY(list_files(e, earlier, count, err));
    return search_files(e, err);
}
