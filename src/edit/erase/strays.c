/* Finds and deletes the files that no snapshot uses and that hold erased rows. No catalog row says
 * what such a file holds, so one that cannot be cleared counts as holding them. A file goes before
 * its entry in the queue, so a crash loses track of none. */
#include "edit/erase/erasure.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "edit/erase/expired.h"
#include "lake/files/inventory.h"
#include "lake/files/queue.h"
#include "lake/files/references.h"
#include "lake/state/hold.h"

#define COMMIT_WAIT_US (SECOND_US / 2) /* for a writer whose file is there already */

enum {
    BATCH_FILES = 1000
};

typedef struct searched_table {
    int64_t id;
    table_layout *layout;
    condition *condition; /* NULL if it lacks a column of the condition */
    int64_list row_ids;   /* ascending */
} searched_table;

typedef struct file_schema {
    uint64_t hash;
    condition *condition; /* NULL if it does not fit */
} file_schema;

typedef struct sweeper {
    arena *arena, *kept;
    lake *lake;
    const stray_search *search;
    observer *observer;
    work_context work;
    LIST(searched_table) tables;
    LIST(file_schema) schemas; /* of the files of expired tables */
    inventory *listing;
    locator *locator;
    place_set in_use, replaced;
    const char *other_lake; /* why orphans may not be this lake's, or NULL */
    LIST(store_removal) doomed;
    LIST(queue_entry) entries; /* of the doomed; `path` is NULL for an orphan */
    int64_t *files;
    remaining_list *remaining;
} sweeper;

static status open_tables(sweeper *s, error *err) {
    const erase_request *request = s->search->request;
    const erased_rows *rows = s->search->rows;
    for (size_t i = 0; i < request->also_table_ids.count; i++) {
        searched_table t = {.id = request->also_table_ids.items[i]};
        const lake_table *table = lake_find_table(s->lake, t.id);
        if (!table)
            continue;
        TRY(lake_read_layout(&t.layout, s->arena, s->lake, table, err));
        table_layout *naming = t.layout;
        const lake_table *today = request->source ? lake_find_table(request->source, t.id) : NULL;
        if (today)
            TRY(lake_read_layout(&naming, s->arena, request->source, today, err));
        if (condition_open(&t.condition, s->arena, naming, "--where", request->where, err) != OK) {
            TRY(err->code == INVALID ? OK : error_code(err));
            t.condition = NULL;
        }
        for (size_t k = 0; k < rows->ids.count; k++)
            if (rows->ids.items[k].table_id == t.id)
                LIST_ADD(s->arena, &t.row_ids, rows->ids.items[k].row_id);
        LIST_ADD(s->arena, &s->tables, t);
    }
    return OK;
}

static bool has_folder(const searched_table *t, const table_folder *folder) {
    for (size_t i = 0; folder && i < folder->tables.count; i++)
        if (folder->tables.items[i]->id == t->id)
            return true;
    return false;
}

static bool is_searched(const sweeper *s, const table_folder *folder) {
    for (size_t i = 0; i < s->tables.count; i++)
        if (has_folder(&s->tables.items[i], folder))
            return true;
    return false;
}

static expired_owner expired_owner_at(sweeper *s, const char *path) {
    SCRATCH(a);
    if (locator_owner(s->locator, path))
        return EXPIRED_NONE;
    return expired_owner_of(locator_place(s->locator, a, path).inside, s->search->table);
}

static bool is_expired_orphan(sweeper *s, const inventory_file *file) {
    return file->class == FILE_FOREIGN &&
           (file->author == AUTHOR_DUCKLAKE || file->author == AUTHOR_DREDGE) &&
           expired_owner_at(s, file->object.path) != EXPIRED_NONE;
}

static bool has_columns_of(const parquet_field *root, const column *columns) {
    for (size_t i = 0; i < root->child_count; i++) {
        const parquet_field *field = &root->children[i];
        const int at = column_find(columns, field->id);
        if (field->id != FIELD_ROW_ID && field->id != FIELD_SNAPSHOT_ID &&
            (at < 0 || !text_equal(columns->children[at].name, field->name)))
            return false;
    }
    return true;
}

/* The tables of one folder use the same field ids for different columns. */
static bool may_be_of(const searched_table *t, const parquet_footer *footer) {
    for (size_t era = 0; era < t->layout->eras.count; era++) {
        const column *columns;
        error ignored;
        if (layout_columns(&columns, t->layout, era, &ignored) == OK &&
            has_columns_of(&footer->root, columns))
            return true;
    }
    return false;
}

static status holds_rows(bool *holds, arena *a, sweeper *s, const searched_table *t,
                         const input_file *file, error *err) {
    identity_list found = {0};
    TRY(condition_find_rows(&found, a, t->condition, &s->work, file, err));
    if (found.count == 0 && t->row_ids.count > 0 && input_file_embeds(file, FIELD_ROW_ID))
        TRY(input_file_find_rows(&found, a, &s->work, file, BY_ROW_ID, &t->row_ids, err));
    *holds = found.count > 0;
    return OK;
}

/* Sets the condition to NULL if it does not fit the file's own columns. */
static status open_expired(searched_table *out, sweeper *s, const parquet_footer *footer,
                           error *err) {
    size_t at = 0;
    while (at < s->schemas.count && s->schemas.items[at].hash != footer->schema_hash)
        at++;
    if (at == s->schemas.count) {
        condition *c;
        const status opened =
            expired_condition(&c, s->arena, footer, s->search->request->where, err);
        TRY(opened == INVALID ? OK : opened);
        LIST_ADD(s->arena, &s->schemas,
                 (file_schema){footer->schema_hash, opened == OK ? c : NULL});
    }
    *out = (searched_table){.id = NONE, .condition = s->schemas.items[at].condition};
    return OK;
}

/* `committed` if the catalog may once have given its rows ids, which have gone with that row. */
static status read_stray(const char **charge, sweeper *s, const store_object *object,
                         bool committed, error *err) {
    SCRATCH(a);
    const expired_owner expired = expired_owner_at(s, object->path);
    const bool had_ids = committed && expired == EXPIRED_NONE && s->search->rows->ids.count > 0;
    const char *name = swept_file_name(a, object->path);
    name = name ? name : object->path;
    if (text_ends_with(name, "-delete.parquet") || text_ends_with(name, ".puffin")) {
        *charge = had_ids || expired == EXPIRED_NAMESAKE ? "it may name the partition of such a row"
                                                         : NULL;
        return OK;
    }
    store_file fetched = {.path = object->path, .bytes = object->bytes};
    parquet_footer footer;
    TRY(store_fetch(s->lake->store, a, &fetched, 1, err));
    TRY(parquet_read_footer(&footer, a, fetched.local, NULL, err));
    const input_file file = {.path = fetched.path, .local = fetched.local, .footer = &footer};
    const table_folder *folder = locator_owner(s->locator, object->path);
    bool read = false, holds = false;
    for (size_t i = 0; i < s->tables.count && !holds; i++) {
        const searched_table *t = &s->tables.items[i];
        if (!t->condition || !has_folder(t, folder) || !may_be_of(t, &footer))
            continue;
        read = true;
        TRY(holds_rows(&holds, a, s, t, &file, err));
    }
    if (expired != EXPIRED_NONE) {
        searched_table t;
        TRY(open_expired(&t, s, &footer, err));
        read = t.condition || expired == EXPIRED_UNKNOWN;
        if (t.condition)
            TRY(holds_rows(&holds, a, s, &t, &file, err));
    }
    if (holds)
        *charge = "it holds such a row";
    else if (!read)
        *charge = "its columns are not the table's, so it cannot be searched";
    else if (had_ids && !input_file_embeds(&file, FIELD_ROW_ID))
        *charge = "it may hold another version of such a row";
    return OK;
}

/* Sets `charge` to why the file must go, or to NULL. */
static status judge(const char **charge, sweeper *s, const store_object *object, bool committed,
                    error *err) {
    *charge = NULL;
    TRY(stop_check(err));
    const status read = read_stray(charge, s, object, committed, err);
    if (read == INTERRUPTED)
        return read;
    if (read != OK && read != NOT_FOUND && expired_owner_at(s, object->path) != EXPIRED_UNKNOWN)
        *charge = s->lake->encrypted ? "it is encrypted, so it cannot be searched without its key"
                                     : "it cannot be searched";
    return OK;
}

static void name_file(sweeper *s, const char *path, const char *charge, const char *objection) {
    SCRATCH(a);
    const char *reason = objection ? arena_printf(a, "%s, and %s", charge, objection) : charge;
    remaining_add(s->remaining, s->kept, (remaining_place){"file", path, reason});
}

static status delete_doomed(sweeper *s, error *err) {
    if (s->doomed.count == 0)
        return OK;
    SCRATCH(a);
    lake_hold hold = {0};
    if (!s->search->in_backup)
        TRY(lake_read_hold(&hold, a, s->lake, err));
    if (hold.reason)
        return fail(err, DENIED, "%s", lake_describe_hold(a, &hold));
    TRY(store_remove(s->lake->store, a, s->doomed.items, s->doomed.count, err));
    LIST(queue_entry) settled = {0};
    for (size_t i = 0; i < s->doomed.count; i++) {
        const store_removal *file = &s->doomed.items[i];
        if (file->outcome != OK && file->outcome != NOT_FOUND) {
            name_file(s, file->path, "it cannot be deleted", file->message);
            continue;
        }
        *s->files += file->outcome == OK;
        if (file->outcome == OK && s->observer->wants_details && !s->search->in_backup)
            s->observer->file(s->observer, &(file_event){"deleted", NULL, file->path, file->bytes});
        if (s->entries.items[i].path)
            LIST_ADD(a, &settled, s->entries.items[i]);
    }
    s->doomed.count = s->entries.count = 0;
    return lake_dequeue(s->lake, settled.items, settled.count, err);
}

static status doom(sweeper *s, const store_object *object, const queue_entry *entry, error *err) {
    arena *a = s->arena;
    queue_entry kept = entry ? *entry : (queue_entry){0};
    kept.path = arena_strdup(a, kept.path);
    kept.stored = arena_strdup(a, kept.stored);
    LIST_ADD(a, &s->entries, kept);
    LIST_ADD(a, &s->doomed,
             (store_removal){.path = arena_strdup(a, object->path), .bytes = object->bytes});
    return s->doomed.count < BATCH_FILES ? OK : delete_doomed(s, err);
}

/* `objection` is why a guard keeps the file, or NULL. */
static status sentence(sweeper *s, const store_object *object, const queue_entry *entry,
                       const char *charge, const char *objection, error *err) {
    const stray_search *search = s->search;
    if (!objection && search->lock_retention_us > 0 &&
        object->modified_us > clock_now_us() - search->lock_retention_us)
        objection = "its lock period has not passed";
    if (search->action == STRAYS_DELETE)
        return objection ? OK : doom(s, object, entry, err);
    if (objection || search->action == STRAYS_NAME)
        name_file(s, object->path, charge, objection);
    else
        ++*s->files;
    return OK;
}

static bool is_deletable(const sweeper *s, const lake_place *place) {
    return !place->floats && (place->inside || lake_wrote_file(s->lake, place->path));
}

static const char *objection_if_swept(sweeper *s, arena *a, const char *path) {
    const char *name = swept_file_name(a, path);
    if (!name)
        return NULL;
    const lake_place before = locator_identify(s->locator, a, name);
    return place_set_has(&s->in_use, &before)
               ? "the catalog has come to name it; see `dredge queue --put-back`"
               : s->other_lake;
}

static status visit_queued(sweeper *s, arena *a, const queue_entry *entry, error *err) {
    const bool deletes = s->search->action == STRAYS_DELETE;
    const lake_place place = locator_identify(s->locator, a, entry->path);
    const bool replaced = place_set_has(&s->replaced, &place);
    if (!replaced && !is_searched(s, locator_owner(s->locator, entry->path)) &&
        expired_owner_at(s, entry->path) == EXPIRED_NONE)
        return OK;
    if (place_set_has(&s->in_use, &place))
        return OK;
    const bool outside = !place.doubt && !is_deletable(s, &place);
    if (replaced && outside) /* DuckLake's own cleanup would delete it */
        return deletes ? lake_dequeue(s->lake, entry, 1, err) : OK;
    store_object object = {.path = entry->path};
    const status found = store_stat(&object, s->lake->store, entry->path, err);
    if (found == NOT_FOUND) /* the entry's path may show a partition value */
        return deletes ? lake_dequeue(s->lake, entry, 1, err) : OK;
    TRY(found);
    const char *charge = "it holds such a row";
    if (!replaced)
        TRY(judge(&charge, s, &object, true, err));
    const char *objection = outside       ? "it lies outside the data path"
                            : place.doubt ? place.doubt
                                          : objection_if_swept(s, a, entry->path);
    return charge ? sentence(s, &object, entry, charge, objection, err) : OK;
}

static status visit_queue(sweeper *s, error *err) {
    SCRATCH(row);
    sql_rows *queue;
    TRY(lake_read_queue(&queue, s->arena, s->lake, err));
    for (queue_entry entry; lake_next_queued(&entry, row, s->lake, queue); arena_free(row))
        TRY(visit_queued(s, row, &entry, err));
    return delete_doomed(s, err);
}

static void note_reference(void *context, const lake_reference *reference) {
    sweeper *s = context;
    place_set_add(&s->in_use, s->arena, &reference->place);
}

static status read_references(sweeper *s, error *err) {
    s->in_use = (place_set){0};
    TRY(lake_visit_references(s->lake, s->locator, false, note_reference, s, err));
    place_set_seal(&s->in_use);
    return OK;
}

/* One that is committed meanwhile is for the search of the catalog. */
static status name_young_orphans(sweeper *s, const text_list *paths, error *err) {
    if (paths->count == 0 || s->search->action == STRAYS_DELETE)
        return OK;
    clock_sleep_us(COMMIT_WAIT_US);
    TRY(read_references(s, err));
    for (size_t i = 0; i < paths->count; i++) {
        const lake_place place = locator_identify(s->locator, s->arena, paths->items[i]);
        store_object object;
        const status found = store_stat(&object, s->lake->store, place.path, err);
        if (found == NOT_FOUND || place_set_has(&s->in_use, &place))
            continue;
        TRY(found);
        const char *charge;
        TRY(judge(&charge, s, &object, false, err));
        if (charge)
            name_file(s, place.path, charge,
                      "it may be an open writer's; run again when that has ended, with "
                      "--no-writers if the file stays");
    }
    return OK;
}

/* The same signs as stop the sweep of maintenance. */
static status find_other_lake(sweeper *s, error *err) {
    if (s->search->in_backup)
        return OK;
    other_lake other;
    TRY(inventory_find_other_lake(&other, s->listing, err));
    int64_t files = 0, orphans = 0;
    for (inventory_file file; inventory_next(&file, s->listing);) {
        if (file.author != AUTHOR_DUCKLAKE ||
            (!is_searched(s, file.folder) &&
             expired_owner_at(s, file.object.path) != EXPIRED_NAMESAKE))
            continue;
        files++;
        orphans += file.class == FILE_ORPHAN || file.class == FILE_FOREIGN;
    }
    const char *example;
    if (other.marker)
        s->other_lake = arena_printf(s->arena, "it may be of the lake that left %s", other.marker);
    else if (inventory_missing(s->listing, &example) > 0)
        s->other_lake = arena_printf(s->arena, "live files such as %s are missing", example);
    else if (!s->search->force_orphans && (other.file || may_be_another_lake(orphans, files)))
        s->other_lake = "it may be another lake's; if not, run again with --force-orphans";
    return inventory_rewind(s->listing, err);
}

static const char *objection_to_orphan(sweeper *s, const char *path) {
    if (s->other_lake || s->search->in_backup || s->search->force_orphans ||
        expired_owner_at(s, path) != EXPIRED_UNKNOWN)
        return s->other_lake;
    return "no table has its folder, so it may be another's; if not, run again with "
           "--force-orphans";
}

/* What dredge wrote is committed only under the maintainer's lock, and after a look at it. */
static status visit_orphans(sweeper *s, error *err) {
    const int64_t cutoff_us = clock_now_us() - s->search->orphan_us;
    text_list young = {0};
    for (inventory_file file; inventory_next(&file, s->listing);) {
        if (file.class == FILE_ORPHAN ? !is_searched(s, file.folder) : !is_expired_orphan(s, &file))
            continue;
        const bool is_young = s->search->orphan_us > 0 && file.object.modified_us > cutoff_us &&
                              file.author != AUTHOR_DREDGE;
        const char *charge;
        TRY(judge(&charge, s, &file.object, !is_young, err));
        if (charge && is_young)
            LIST_ADD(s->arena, &young, arena_strdup(s->arena, file.object.path));
        else if (charge)
            TRY(sentence(s, &file.object, NULL, charge, objection_to_orphan(s, file.object.path),
                         err));
    }
    TRY(delete_doomed(s, err));
    return name_young_orphans(s, &young, err);
}

/* A replaced file that is not the lake's to delete is in no queue. */
static void name_replaced(sweeper *s) {
    const stray_search *search = s->search;
    SCRATCH(a);
    for (size_t i = 0; i < search->replaced->count; i++, arena_free(a)) {
        const lake_place place = locator_identify(s->locator, a, search->replaced->items[i]);
        error ignored;
        if ((search->action == STRAYS_FORESEE && is_deletable(s, &place)) ||
            store_stat(&(store_object){0}, s->lake->store, place.path, &ignored) == NOT_FOUND)
            continue;
        const char *objection = NULL;
        if (!is_deletable(s, &place))
            objection = "it lies outside the data path; delete it yourself";
        else if (place_set_has(&s->in_use, &place))
            objection = "the catalog still uses it, as for another table";
        name_file(s, place.path, "it holds an erased row", objection);
    }
}

status erase_strays(int64_t *files, remaining_list *remaining, arena *a, lake *l,
                    const stray_search *search, observer *o, error *err) {
    SCRATCH(work);
    sweeper *s = NEW(work, sweeper);
    *s = (sweeper){.arena = work,
                   .kept = a,
                   .lake = l,
                   .search = search,
                   .observer = o,
                   .work = {.store = l->store,
                            .scratch = l->scratch,
                            .observer = o,
                            .threads = 1,
                            .memory_bytes = search->request->memory_bytes},
                   .remaining = remaining};
    s->files = files;
    work_context_open(&s->work, work);
    TRY(inventory_open(&s->listing, work, l, err));
    TRY(locator_open(&s->locator, work, l, err));
    TRY(open_tables(s, err));
    TRY(read_references(s, err));
    for (size_t i = 0; i < search->replaced->count; i++) {
        const lake_place place = locator_identify(s->locator, work, search->replaced->items[i]);
        place_set_add(&s->replaced, work, &place);
    }
    place_set_seal(&s->replaced);
    TRY(find_other_lake(s, err));
    TRY(visit_queue(s, err));
    TRY(visit_orphans(s, err));
    if (search->action != STRAYS_DELETE && !search->in_backup)
        name_replaced(s);
    return OK;
}
