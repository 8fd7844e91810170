/* Puts files into the deletion queue and takes them out. Two rows can name one file, so the files
 * for which that is so are counted once, and each is queued with the last of its rows. */
#include "lake/files/queue.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/transaction.h"
#include "lake/files/data_path.h"
#include "lake/files/inventory.h"
#include "lake/files/references.h"
#include "lake/history/snapshots.h"

#include <inttypes.h>
#include <string.h>

#define QUEUE "ducklake_files_scheduled_for_deletion"
/* A stock cleanup needs ids that are unique and not negative, and no file will have one of these.
 */
#define FIRST_SWEPT_ID (INT64_C(1) << 62)

typedef struct shared_file {
    int64_t identity; /* first, for compare_int64 */
    int64_t rows;     /* that name it */
    int64_t leaving;  /* those of them that the current transaction removes */
} shared_file;

/* The catalog as it was counted, and the imports that have come since. */
typedef struct census {
    arena arena;
    bool taken;
    int64_t first_uncounted_id, first_unseen_id;
    LIST(shared_file) shared; /* by identity */
    place_set uncounted;      /* named by a later import, or by a row that could not be followed */
    place_set doubted;        /* those that could not be looked at */
    int64_list import_ids;    /* of the later imports, ascending */
} census;

typedef struct projected_file {
    int64_t id, bytes;
} projected_file;

typedef struct lake_sharing {
    locator *locator;
    census census;
    /* For a rehearsal. */

    LIST(projected_file) projected;
    bool projected_sorted;
} lake_sharing;

static lake_sharing *sharing_of(lake *l) {
    if (!l->sharing) {
        l->sharing = NEW(l->arena, lake_sharing);
        arena_adopt(l->arena, &l->sharing->census.arena);
    }
    return l->sharing;
}

typedef struct counting {
    census *census;
    arena arena;
    int64_list identities;
} counting;

static void count_reference(void *context, const lake_reference *reference) {
    counting *count = context;
    census *c = count->census;
    c->first_uncounted_id = MAX(c->first_uncounted_id, reference->file_id + 1);
    if (reference->place.identified)
        LIST_ADD(&count->arena, &count->identities, (int64_t)reference->place.identity);
    else
        place_set_add(&c->uncounted, &c->arena, &reference->place);
    if (reference->place.doubt)
        place_set_add(&c->doubted, &c->arena, &reference->place);
}

static void keep_repeated(census *c, int64_list *identities) {
    LIST_SORT(identities, compare_int64);
    for (size_t first = 0, end = 0; first < identities->count; first = end) {
        while (end < identities->count && identities->items[end] == identities->items[first])
            end++;
        if (end - first > 1)
            LIST_ADD(&c->arena, &c->shared,
                     (shared_file){identities->items[first], (int64_t)(end - first), 0});
    }
}

static status take_census(lake *l, error *err) {
    census *c = &l->sharing->census;
    arena_free(&c->arena);
    *c = (census){0};
    counting count = {.census = c};
    const status result =
        lake_visit_references(l, l->sharing->locator, false, count_reference, &count, err);
    keep_repeated(c, &count.identities);
    arena_free(&count.arena);
    place_set_seal(&c->uncounted);
    place_set_seal(&c->doubted);
    c->first_unseen_id = c->first_uncounted_id;
    c->taken = result == OK;
    return result;
}

static void note_import(void *context, const lake_reference *reference) {
    census *c = context;
    place_set_add(&c->uncounted, &c->arena, &reference->place);
    LIST_ADD(&c->arena, &c->import_ids, reference->file_id);
}

/* File ids rise from commit to commit, so no row can appear below those already seen. */
static status catch_up(lake *l, error *err) {
    census *c = &l->sharing->census;
    const size_t known = c->import_ids.count;
    const status result =
        lake_visit_imports(l, l->sharing->locator, c->first_unseen_id, note_import, c, err);
    if (c->import_ids.count > known) {
        place_set_seal(&c->uncounted);
        LIST_SORT(&c->import_ids, compare_int64);
        if (result == OK)
            c->first_unseen_id = c->import_ids.items[c->import_ids.count - 1] + 1;
    }
    return result;
}

static bool has_later_import(const census *c, const retired_file *files, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const size_t at = LIST_LOWER_BOUND(&c->import_ids, &files[i].id, compare_int64);
        if (at < c->import_ids.count && c->import_ids.items[at] == files[i].id)
            return true;
    }
    return false;
}

static status start_sharing(lake *l, error *err) {
    lake_sharing *sharing = sharing_of(l);

    locator *loc;
    TRY(locator_open(&loc, l->arena, l, err));
    sharing->locator = loc;
    return OK;
}

/* Brings the counts up to date for these files, so that little is left for the transaction. */
static status refresh_census(lake *l, const retired_file *files, size_t count, error *err) {
    census *c = &l->sharing->census;
    if (!c->taken)
        return take_census(l, err);
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    TRY(catch_up(l, err));
    c->first_unseen_id = MAX(c->first_unseen_id, head.next_file_id);
    return has_later_import(c, files, count) ? take_census(l, err) : OK;
}

static bool is_in_table_folder(const lake *l, const char *path) {
    for (size_t i = 0; i < l->tables.count; i++)
        if (l->tables.items[i].folder && text_starts_with(path, l->tables.items[i].folder))
            return true;
    return false;
}

static bool is_below_marker(const lake *l, const char *path) {
    SCRATCH(a);
    error ignored; /* a folder far above the file may be closed to this user */
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *marker =
            arena_printf(a, "%.*s/" LAKE_MARKER_PREFIX "%s", (int)(slash - path), path, l->mark);
        if (store_stat(&(store_object){0}, l->store, marker, &ignored) == OK)
            return true;
    }
    return false;
}

/* A restored copy has its source's mark, so a file that was added from there has it too. The
 * folder of a table is no longer known once the table has expired. */
bool lake_wrote_file(const lake *l, const char *path) {
    return file_author_of(path_name(path), l->mark) == AUTHOR_DREDGE &&
           !lake_path_floats(l, path) && (is_in_table_folder(l, path) || !is_below_marker(l, path));
}

static const char *queue_path_of(const lake *l, const lake_place *place) {
    if (!place->identified || place->floats)
        return NULL;
    if (place->inside)
        return place->inside;
    const bool ours = is_in_table_folder(l, place->path) && lake_wrote_file(l, place->path);
    return ours ? place->path : NULL;
}

status lake_prepare_retired(lake *l, arena *a, retired_file *files, size_t count, error *err) {
    if (count == 0)
        return OK;
    if (!sharing_of(l)->locator)
        TRY(start_sharing(l, err));
    TRY(refresh_census(l, files, count, err));
    for (size_t i = 0; i < count; i++) {
        const lake_place place = files[i].path
                                     ? locator_identify(l->sharing->locator, a, files[i].path)
                                     : (lake_place){0};
        files[i].identity = place.identity;
        files[i].out_of_reach =
            place.doubt || (place.inside && place_set_has(&l->sharing->census.doubted, &place));
        files[i].queue_path = files[i].out_of_reach ? NULL : queue_path_of(l, &place);
        files[i].queued = false;
    }
    return OK;
}

static shared_file *find_shared(census *c, const retired_file *file) {
    const int64_t identity = (int64_t)file->identity;
    const size_t at = LIST_LOWER_BOUND(&c->shared, &identity, compare_int64);
    const bool found = at < c->shared.count && c->shared.items[at].identity == identity;
    return found ? &c->shared.items[at] : NULL;
}

static void choose_queued(census *c, retired_file *files, size_t count) {
    for (size_t i = 0; i < count; i++) {
        shared_file *shared = find_shared(c, &files[i]);
        if (shared)
            shared->leaving = 0;
    }
    for (size_t i = 0; i < count; i++) {
        retired_file *file = &files[i];
        shared_file *shared = find_shared(c, file);
        const bool last = !shared || ++shared->leaving >= shared->rows;
        const lake_place place = {.path = file->path,
                                  .inside = file->queue_path,
                                  .identified = true,
                                  .identity = file->identity};
        file->queued = last && file->queue_path && !place_set_has(&c->uncounted, &place);
    }
}

status lake_queue_retired(lake *l, arena *a, retired_file *files, size_t count, error *err) {
    if (count == 0)
        return OK;
    TRY(catch_up(l, err));
    choose_queued(&l->sharing->census, files, count);
    const sql_value now = sql_text(time_format_sql(a, clock_now_us()));
    sql_bulk *bulk =
        sql_bulk_open(a, l->db, QUEUE, "data_file_id, path, path_is_relative, schedule_start");
    for (size_t i = 0; i < count; i++)
        if (files[i].queued)
            TRY(sql_bulk_add(bulk,
                             SQL_ARGS(sql_int(files[i].id), sql_text(files[i].queue_path),
                                      sql_bool(files[i].queue_path != files[i].path), now),
                             err));
    return sql_bulk_finish(bulk, err);
}

void lake_confirm_retired(lake *l, const retired_file *files, size_t count) {
    lake_sharing *sharing = sharing_of(l);
    for (size_t i = 0; i < count; i++) {
        shared_file *shared = find_shared(&sharing->census, &files[i]);
        if (shared && files[i].id < sharing->census.first_uncounted_id)
            shared->rows--;
        if (files[i].id >= l->first_rehearsed_id) {
            LIST_ADD(l->arena, &sharing->projected, (projected_file){files[i].id, files[i].bytes});
            sharing->projected_sorted = false;
        }
    }
}

int64_t lake_projected_bytes(lake *l, int64_t file_id) {
    lake_sharing *sharing = sharing_of(l);
    if (!sharing->projected_sorted)
        LIST_SORT(&sharing->projected, compare_int64);
    sharing->projected_sorted = true;
    const size_t at = LIST_LOWER_BOUND(&sharing->projected, &file_id, compare_int64);
    const bool found = at < sharing->projected.count && sharing->projected.items[at].id == file_id;
    return found ? sharing->projected.items[at].bytes : NONE;
}

static status write_swept(lake *l, arena *a, void *context, error *err) {
    const text_list *paths = context;
    int64_t last_id;
    TRY(sql_query_int(&last_id, l->db, "SELECT max(data_file_id) FROM " QUEUE, SQL_NO_ARGS, err));
    last_id = MAX(last_id, FIRST_SWEPT_ID - 1);
    if (last_id > INT64_MAX - (int64_t)paths->count)
        return fail(err, CORRUPT, "the deletion queue has an id that leaves no room for others");
    const char *now = sql_quote_text(a, time_format_sql(a, clock_now_us()));
    buffer marks = {.arena = a}, rows = {.arena = a};
    sql_value *stored = NEW_ARRAY(a, sql_value, paths->count);
    for (size_t i = 0; i < paths->count; i++) {
        stored[i] = sql_text(paths->items[i] + strlen(l->data_path));
        buffer_printf(&marks, "%s?", i ? "," : "");
        buffer_printf(&rows, "%s(%" PRId64 ", ?, TRUE, %s)", i ? "," : "", ++last_id, now);
    }
    const sql_args args = {stored, paths->count};
    TRY(sql_exec(l->db, arena_printf(a, "DELETE FROM " QUEUE " WHERE path IN (%s)", marks.data),
                 args, err));
    return sql_exec(
        l->db,
        arena_printf(a,
                     "INSERT INTO " QUEUE
                     " (data_file_id, path, path_is_relative, schedule_start) VALUES %s",
                     rows.data),
        args, err);
}

status lake_queue_swept(lake *l, const text_list *paths, error *err) {
    text_list all = *paths;
    return all.count == 0 || lake_only_projects(l) ? OK : lake_write(l, write_swept, &all, err);
}

status lake_queue_has_swept(bool *any, lake *l, error *err) {
    int64_t found;
    TRY(sql_query_int(&found, l->db,
                      "SELECT 1 FROM " QUEUE " WHERE path LIKE '%" SWEPT_SUFFIX "' LIMIT 1",
                      SQL_NO_ARGS, err));
    *any = found != NONE;
    return OK;
}

/* The queue has no key and no index. A position lets a statement go straight to a part of it: the
 * row id in SQLite, the page in PostgreSQL. DuckDB's row ids move at a checkpoint, but it scans a
 * column of numbers in no time. A position only narrows the search; the path picks the row. */
static const char *position_condition(arena *a, sql_dialect dialect, int64_t first, int64_t last) {
    if (dialects[dialect].positions_are_pages)
        return arena_printf(a, "ctid >= '(%" PRId64 ",0)' AND ctid < '(%" PRId64 ",0)'", first,
                            last + 1);
    return arena_printf(a, "%s BETWEEN %" PRId64 " AND %" PRId64, dialects[dialect].queue_position,
                        first, last);
}

status lake_read_queue(sql_rows **out, arena *a, lake *l, error *err) {
    const char *query = arena_printf(a,
                                     "SELECT data_file_id, path, path_is_relative, schedule_start,"
                                     " %s FROM " QUEUE " WHERE path IS NOT NULL",
                                     dialect_of(l->db)->queue_position);
    return sql_query(out, a, l->db, query, SQL_NO_ARGS, err);
}

bool lake_next_queued(queue_entry *out, arena *a, const lake *l, sql_rows *queue) {
    if (!rows_next(queue))
        return false;
    *out = (queue_entry){.file_id = rows_int(queue, 0),
                         .stored = arena_strdup(a, rows_text(queue, 1)),
                         .relative = rows_bool(queue, 2),
                         .position = rows_int(queue, 4)};
    out->path = out->relative ? arena_printf(a, "%s%s", l->data_path, out->stored)
                              : bucket_path_normalize(a, out->stored);
    const char *time = rows_text(queue, 3);
    if (!time || !time_parse(&out->queued_us, time))
        out->queued_us = INT64_MAX;
    return true;
}

typedef struct dequeuing {
    const queue_entry *entries;
    size_t count;
} dequeuing;

static status delete_entries(lake *l, arena *a, const dequeuing *work, bool relative, error *err) {
    text_list paths = {0};
    int64_t first = INT64_MAX, last = INT64_MIN;
    for (size_t i = 0; i < work->count; i++) {
        const queue_entry *entry = &work->entries[i];
        if (entry->relative != relative)
            continue;
        LIST_ADD(a, &paths, entry->stored);
        first = MIN(first, entry->position);
        last = MAX(last, entry->position);
    }
    if (paths.count == 0)
        return OK;
    sql_args args;
    const char *statement = arena_printf(
        a, "DELETE FROM " QUEUE " WHERE %s AND path_is_relative IS %s AND path IN (%s)",
        position_condition(a, sql_dialect_of(l->db), first, last), relative ? "TRUE" : "NOT TRUE",
        dialect_text_list(&args, a, l->db, &paths));
    return sql_exec(l->db, statement, args, err);
}

static status write_dequeue(lake *l, arena *a, void *context, error *err) {
    TRY(delete_entries(l, a, context, true, err));
    return delete_entries(l, a, context, false, err);
}

status lake_dequeue(lake *l, const queue_entry *entries, size_t count, error *err) {
    dequeuing work = {entries, count};
    return count > 0 && !lake_only_projects(l) ? lake_write(l, write_dequeue, &work, err) : OK;
}
