/* Plans the repairs that need a look at the storage, and saves the rows that they change. */
#include "inspect/repair.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "compact/work/delete_file.h"
#include "compact/work/input_file.h"
#include "lake/files/data_path.h"
#include "lake/files/inventory.h"
#include "lake/files/references.h"
#include "lake/state/released.h"
#include "os/disk.h"
#include "store/local.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct census {
    arena *arena;
    const check_result *found;
    place_set in_use;
    int64_t files, missing;
    int64_list suspect_ids;
    int64_list released_ids; /* without their rows, a read would give a part of the table */
} census;

static void count_reference(void *context, const lake_reference *reference) {
    census *c = context;
    place_set_add(&c->in_use, c->arena, &reference->place);
    if (reference->kind != REFERENCE_LIVE && int64_list_has(&c->released_ids, reference->file_id))
        return;
    c->files++;
    const uint64_t hash = hash_text(reference->place.path);
    const bool missing = hash_set_has(&c->found->missing_paths, hash);
    c->missing += missing;
    if (missing || hash_set_has(&c->found->damaged_paths, hash))
        LIST_ADD(c->arena, &c->suspect_ids, reference->file_id);
}

static status plan_dequeue(repair_plan *p, locator *loc, sql_rows *queue, const place_set *in_use,
                           error *err) {
    LIST(queue_entry) wrong = {0};
    arena row = {0};
    for (queue_entry entry; lake_next_queued(&entry, &row, p->lake, queue); arena_free(&row)) {
        const lake_place place = locator_identify(loc, &row, entry.path);
        if (place_set_has(in_use, &place))
            LIST_ADD(p->arena, &wrong,
                     (queue_entry){.stored = arena_strdup(p->arena, entry.stored),
                                   .relative = entry.relative});
    }
    return lake_plan_dequeue(p, wrong.items, wrong.count, err);
}

/* An inlined delete can go if the delete file hides its row from the same snapshots. */
static status plan_overlap(repair_plan *p, arena *a, work_context *w, const data_file *f,
                           error *err) {
    data_file bare = *f;
    bare.inlined_deletes = (deletion_list){0};
    if (f->file.end != NONE && bare.delete_files.count > 0) { /* its end would delete every row */
        bare = data_file_copy(a, &bare);
        bare.file.end = bare.delete_files.items[bare.delete_files.count - 1].end = NONE;
    }
    deletion_list stored;
    const status result = read_deletions(&stored, a, w, &bare, NULL, err);
    if (result != OK) /* damage is for the check to report */
        return result == CORRUPT || result == NOT_FOUND || result == UNSUPPORTED ? OK : result;
    int64_list repeated = {0};
    int64_t later = NONE;
    for (size_t i = 0; i < f->inlined_deletes.count; i++) {
        const deletion *inlined = &f->inlined_deletes.items[i];
        if (i > 0 && inlined[-1].position == inlined->position)
            continue;
        int64_t earliest = inlined->snapshot;
        for (size_t j = i + 1; j < f->inlined_deletes.count &&
                               f->inlined_deletes.items[j].position == inlined->position;
             j++)
            earliest = MIN(earliest, f->inlined_deletes.items[j].snapshot);
        const deletion *duplicate = deletion_of(&stored, inlined->position);
        if (duplicate && duplicate->snapshot <= MAX(earliest, p->oldest_snapshot))
            LIST_ADD(a, &repeated, inlined->position);
        else if (duplicate)
            later = MAX(later, duplicate->snapshot);
    }
    if (later != NONE)
        observer_tell(w->observer, NOTICE_PROBLEM, NULL,
                      "removing the repeated deletes of %s would change its history; expire the "
                      "snapshots before %" PRId64 ", and repair again",
                      f->file.path, later);
    return lake_plan_uninline(p, f, &repeated, err);
}

static status plan_overlaps(repair_plan *p, arena *work, work_context *w, error *err) {
    int64_list ids = {0};
    TRY(lake_find_doubly_deleted(&ids, p, err));
    if (ids.count == 0)
        return OK;
    file_list files = {0};
    TRY(lake_read_files(&files, work, p->lake, &ids, err));
    for (size_t i = 0; i < files.count; i++) {
        if (!files.items[i].file.path)
            continue;
        SCRATCH(a);
        TRY(plan_overlap(p, a, w, &files.items[i], err));
    }
    return OK;
}

/* A link that leads nowhere, at the file or above it, is what a disk that is not mounted leaves. */
static status refuse_broken_link(arena *a, const char *path, error *err) {
    struct stat info;
    char *rest = arena_strdup(a, local_path(path));
    while (lstat(rest, &info) != 0) {
        char *slash = strrchr(rest, '/');
        if (!slash || slash == rest)
            return OK;
        *slash = '\0';
    }
    if (stat(rest, &info) == 0)
        return OK;
    return fail(err, FAILED,
                "%s is a link that leads nowhere, so %s may still exist, and nothing was changed; "
                "mount its disk, or remove the link",
                rest, path);
}

/* DuckDB is the reader, so it has the last word, and only a fault in the file's bytes counts: not a
 * lack of permission or of memory. */
static status is_undecodable(bool *undecodable, work_context *w, const stored_file *f,
                             int64_t bytes, error *err) {
    SCRATCH(a);
    store_file file = {.path = f->path, .bytes = bytes};
    TRY(store_fetch(w->store, a, &file, 1, err));
    sql *db;
    TRY(work_engine(&db, a, w, false, err));
    const status parsed = parquet_read_checked(&(parquet_footer){0}, a, file.local, f->key, err);
    const input_file s = {.local = file.local, .key = f->key, .footer = NEW(a, parquet_footer)};
    const status read =
        sql_exec(db,
                 arena_printf(a, "SELECT bit_xor(hash(COLUMNS(*))) FROM %s",
                              input_files_from_sql(a, &(const input_file *){&s}, 1)),
                 SQL_NO_ARGS, err);
    *undecodable = read == CORRUPT || (read == FAILED && parsed == CORRUPT);
    return *undecodable ? OK : read;
}

static status is_lost(bool *lost, arena *a, work_context *w, const stored_file *f, error *err) {
    store_object object;
    const status found = store_stat(&object, w->store, f->path, err);
    if (found == OK)
        return is_undecodable(lost, w, f, object.bytes, err);
    if (found != NOT_FOUND)
        return found;
    const char *swept = arena_printf(a, "%s" SWEPT_SUFFIX, f->path);
    const status set_aside = store_stat(&object, w->store, swept, err);
    if (set_aside == OK)
        return fail(err, FAILED,
                    "%s was swept and is not lost, so nothing was changed; run `dredge queue LAKE "
                    "--put-back` on the lake that swept it, or take " SWEPT_SUFFIX " off its name",
                    swept);
    if (set_aside != NOT_FOUND)
        return set_aside;
    *lost = true;
    return store_traits_of(f->path)->has_links ? refuse_broken_link(a, f->path, err) : OK;
}

/* Looks at each file once more, since a hash and a finding only suggest a loss. */
static status plan_losses(repair *r, census *c, work_context *w, error *err) {
    lake *l = r->plan.lake;
    if (c->suspect_ids.count == 0)
        return OK;
    if (c->missing == c->files)
        return fail(err, FAILED,
                    "every file of the lake is missing, so nothing was changed; see that %s is the "
                    "right data path and is mounted",
                    l->data_path);
    file_list suspects = {0};
    TRY(lake_read_files(&suspects, r->plan.arena, l, &c->suspect_ids, err));
    for (size_t i = 0; i < suspects.count; i++) {
        const data_file *f = &suspects.items[i];
        if (f->file.path && lake_path_floats(l, f->file.path))
            return fail(err, FAILED,
                        "%s is a relative path, which may lead to its file from another folder, so "
                        "nothing was changed; make it absolute in the catalog",
                        f->file.path);
        bool lost = false;
        if (f->file.path)
            TRY(is_lost(&lost, c->arena, w, &f->file, err));
        if (lost)
            LIST_ADD(r->plan.arena, &r->lost, *f);
    }
    return lake_plan_drop_files(&r->plan, &r->lost, err);
}

static status plan_from_references(repair *r, census *c, work_context *w, bool drop_lost_files,
                                   error *err) {
    lake *l = r->plan.lake;
    locator *loc;
    sql_rows *queue;
    TRY(locator_open(&loc, c->arena, l, err));
    /* The queue comes first, so that a file that enters it meanwhile does not seem in use. */
    TRY(lake_read_queue(&queue, c->arena, l, err));
    if (rows_count(queue) == 0 && !drop_lost_files)
        return OK;
    TRY(lake_list_released(&c->released_ids, c->arena, l, RELEASE_CLAIMED, err));
    TRY(lake_visit_references(l, loc, false, count_reference, c, err));
    place_set_seal(&c->in_use);
    TRY(plan_dequeue(&r->plan, loc, queue, &c->in_use, err));
    return drop_lost_files ? plan_losses(r, c, w, err) : OK;
}

status repair_prepare(repair *out, arena *a, lake *l, const check_result *found,
                      const check_settings *settings, bool drop_lost_files, observer *o,
                      error *err) {
    *out = (repair){.plan = {.arena = a, .lake = l}};
    if (found->catalog_is_corrupt)
        return OK;
    TRY(lake_plan_repairs(&out->plan, err));
    if (!settings->listing)
        return OK;
    TRY(lake_require_anchor(l, NULL, err));
    SCRATCH(work);
    census c = {.arena = work, .found = found};
    work_context w = {.store = l->store,
                      .scratch = l->scratch,
                      .observer = o,
                      .threads = 1,
                      .memory_bytes = settings->memory_bytes};
    work_context_open(&w, work);
    TRY(plan_from_references(out, &c, &w, drop_lost_files, err));
    return plan_overlaps(&out->plan, work, &w, err);
}

bool repair_is_empty(const repair *r) {
    return !r->plan.commits && r->plan.edits.count == 0 && r->plan.indexes.count == 0;
}

/* The record of a repair: the rows as they were, on disk before any of them changes. */

enum {
    FORMAT_VERSION = 1
};

static json_t *describe_row(const sql_rows *rows) {
    json_t *row = json_object();
    for (int i = 0; i < rows_columns(rows); i++) {
        if (text_equal(rows_column_name(rows, i), "encryption_key"))
            continue;
        const sql_value value = rows_value(rows, i);
        json_t *member = value.kind == SQL_INT    ? json_integer(value.number)
                         : value.kind == SQL_BOOL ? json_boolean(value.number)
                                                  : json_text(rows_text(rows, i));
        json_object_set_new(row, rows_column_name(rows, i), member);
    }
    return row;
}

static status write_edit(json_stream *json, lake *l, const catalog_edit *edit, error *err) {
    json_stream_open(json, NULL, '{');
    json_stream_put_members(json,
                            json_pack("{ssssss}", "code", edit->code, "table", edit->rows.table,
                                      "action", edit->assignments ? "update" : "delete"));
    json_stream_open(json, "rows", '[');
    SCRATCH(a);
    sql_rows *rows;
    const status result = lake_read_edited(&rows, a, l, edit, err);
    while (result == OK && rows_next(rows))
        json_stream_put(json, NULL, describe_row(rows));
    json_stream_close(json, ']');
    json_stream_close(json, '}');
    return result;
}

static status write_record(FILE *file, const repair_plan *p, const char *path, error *err) {
    json_stream json = {.file = file};
    json_stream_open(&json, NULL, '{');
    json_stream_put_members(&json, json_pack("{sisoss}", "format_version", FORMAT_VERSION, "lake",
                                             json_text(p->lake->label), "saved_at",
                                             time_format_iso(p->arena, clock_now_us())));
    json_stream_open(&json, "edits", '[');
    for (size_t i = 0; i < p->edits.count; i++)
        TRY(write_edit(&json, p->lake, &p->edits.items[i], err));
    json_stream_close(&json, ']');
    json_stream_close(&json, '}');
    if (fflush(file) != 0 || ferror(file))
        return fail_errno(err, "nothing was repaired, as %s cannot be written", path);
    return disk_sync(path, err) == OK ? OK : fail_within(err, "nothing was repaired");
}

status repair_save(const repair *r, const char *path, error *err) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(err,
                          "nothing was repaired; name a new file with --save-to, as %s cannot "
                          "be created",
                          path);
    FILE *file = fdopen(fd, "w");
    const status result =
        file ? write_record(file, &r->plan, path, err) : fail_errno(err, "cannot write %s", path);
    if (file)
        fclose(file);
    else
        close(fd);
    if (result != OK) {
        unlink(path);
        return result;
    }
    return disk_sync_name(path, err);
}
