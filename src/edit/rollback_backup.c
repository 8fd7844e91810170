/* Chooses the backup for a rollback, and keeps erased rows out of it. Only a backup that the lake's
 * history runs through is used, so the ids of snapshots, tables and rows mean the same in both. */
#include "edit/rollback_backup.h"

#include "backup/draft.h"
#include "backup/stale_catalog.h"
#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/work/input_file.h"
#include "edit/erase/table_erasure.h"

#include <inttypes.h>
#include <string.h>

typedef struct search {
    arena *arena;
    lake *lake;
    repository *repository;
    const rollback_settings *asked;
    observer *observer;
    manifest_list own, foreign; /* newest first; the second are of another history */
} search;

static int64_t last_of(const snapshot_set *set) {
    return set->count ? set->items[set->count - 1].last : NONE;
}

static bool has_snapshot(const backup_manifest *backup, int64_t id) {
    return id <= last_of(&backup->snapshots) && snapshot_set_sees(&backup->snapshots, id, id + 1);
}

/* Where the lake can no longer tell, as after a hold, a later backup of its history may. */
static status is_in_history(bool *own, const search *s, const backup_manifest *backup, error *err) {
    TRY(backup_precedes_lake(own, s->lake, backup, err));
    for (size_t i = s->own.count; !*own && i-- > 0;) {
        if (!has_snapshot(&s->own.items[i], last_of(&backup->snapshots)))
            continue;
        SCRATCH(a);
        lake *later;
        TRY(backup_open_draft(&later, a, s->repository, &s->own.items[i], err));
        return backup_precedes_lake(own, later, backup, err);
    }
    return OK;
}

/* A snapshot is the same in every backup that has it, so a damaged one can be passed over. */
static status sort_backups(search *s, error *err) {
    manifest_list all = {0};
    TRY(repository_backups(&all, s->arena, s->repository, err));
    TRY(repository_check_owner(s->repository, s->lake, &all, err));
    for (size_t i = all.count; i-- > 0;) {
        const backup_manifest *backup = &all.items[i];
        bool own = false;
        if (backup->damage) {
            observer_tell(s->observer, NOTICE_INFO, NULL, "backup %s is damaged, and not used: %s",
                          backup->id, backup->damage);
            continue;
        }
        if (text_equal(backup->lake_mark, s->lake->mark))
            TRY(is_in_history(&own, s, backup, err));
        manifest_list *list = own ? &s->own : &s->foreign;
        LIST_ADD(s->arena, list, *backup);
    }
    return OK;
}

/* What the lake and some backups know of the snapshots around a time. */
typedef struct bracket {
    int64_t time_us;
    int64_t before, before_us, after; /* the latest up to the time, and the first beyond it */
} bracket;

static void bracket_add(bracket *b, int64_t id, int64_t time_us) {
    if (time_us > b->time_us) {
        b->after = MIN(b->after, id);
    } else if (time_us != UNKNOWN_TIME &&
               (time_us > b->before_us || (time_us == b->before_us && id > b->before))) {
        b->before = id;
        b->before_us = time_us;
    }
}

static status bracket_add_lake(bracket *b, lake *l, error *err) {
    SCRATCH(a);
    timeline all;
    TRY(lake_read_timeline(&all, a, l, err));
    const int64_t *times = all.times_us.items;
    for (size_t i = 0; i < all.ids.count; i++)
        for (int64_t id = all.ids.items[i].first; id <= all.ids.items[i].last; id++)
            bracket_add(b, id, *times++);
    return OK;
}

static status bracket_add_backup(bracket *b, repository *r, const backup_manifest *backup,
                                 error *err) {
    bracket_add(b, backup->snapshots.items->first, backup->oldest_snapshot_us);
    bracket_add(b, last_of(&backup->snapshots), backup->newest_snapshot_us);
    if (b->time_us <= backup->taken_us) /* any later commit came after the time */
        b->after = MIN(b->after, last_of(&backup->snapshots) + 1);
    if (b->time_us < backup->oldest_snapshot_us || b->time_us >= backup->newest_snapshot_us)
        return OK;
    SCRATCH(a);
    lake *draft;
    TRY(backup_open_draft(&draft, a, r, backup, err));
    return bracket_add_lake(b, draft, err);
}

static bool is_certain(const bracket *b) {
    return b->before != NONE && (b->after <= b->before + 1 || b->before_us == b->time_us);
}

static status find_time(int64_t *snapshot, const search *s, error *err) {
    bracket b = {s->asked->time_us, NONE, UNKNOWN_TIME, INT64_MAX};
    TRY(bracket_add_lake(&b, s->lake, err));
    for (size_t i = 0; i < s->own.count && !is_certain(&b); i++)
        TRY(bracket_add_backup(&b, s->repository, &s->own.items[i], err));
    *snapshot = b.before;
    const char *time = time_format_iso(s->arena, b.time_us);
    if (b.before == NONE)
        return fail(err, NOT_FOUND,
                    "neither %s nor a backup of its history has a snapshot as old as %s",
                    s->lake->label, time);
    if (!is_certain(&b))
        return fail(err, NOT_FOUND,
                    "the snapshot that was current at %s may have expired before a backup saw it; "
                    "give --snapshot %" PRId64 " for the last one known before, of %s",
                    time, b.before, time_format_iso(s->arena, b.before_us));
    return OK;
}

static bool lacks(lake *draft, const stored_file *file) {
    error ignored;
    return !file->path || store_stat(&(store_object){0}, draft->store, file->path, &ignored) != OK;
}

/* A backup lacks the files that were released or lost before it was taken. */
static status has_all_files(bool *whole, const lineage *t, error *err) {
    SCRATCH(a);
    file_list files;
    TRY(lake_read_table_files(&files, a, t->backup, t->source_id, err));
    *whole = true;
    for (size_t i = 0; i < files.count && *whole; i++) {
        const data_file *f = &files.items[i];
        if (f->file.begin > t->snapshot || (f->file.end != NONE && f->file.end <= t->snapshot))
            continue;
        *whole = !lacks(t->backup, &f->file);
        for (size_t k = 0; k < f->delete_files.count; k++)
            *whole &= !lacks(t->backup, &f->delete_files.items[k]);
    }
    return OK;
}

static status choose_backup(rollback_result *out, const search *s, int64_t snapshot, error *err) {
    arena *held = NEW(s->arena, arena);
    arena_adopt(s->arena, held);
    const char *partial = NULL, *path = repository_path(s->repository);
    for (size_t i = 0; i < s->own.count; i++) {
        const backup_manifest *backup = &s->own.items[i];
        if (!has_snapshot(backup, snapshot))
            continue;
        TRY(stop_check(err));
        arena_free(held);
        lake *draft;
        bool whole;
        TRY(backup_open_draft(&draft, held, s->repository, backup, err));
        TRY(lake_trace_backed_up_table(&out->table, s->arena, s->lake, draft, s->asked->table,
                                       snapshot, err));
        TRY(has_all_files(&whole, &out->table, err));
        if (whole) {
            out->backup_id = backup->id;
            return OK;
        }
        partial = backup->id;
    }
    if (partial)
        return fail(err, NOT_FOUND,
                    "files of %s at snapshot %" PRId64 " were released or lost before backup %s, "
                    "and no earlier one holds them",
                    out->table.full_name, snapshot, partial);
    for (size_t i = 0; i < s->foreign.count; i++)
        if (has_snapshot(&s->foreign.items[i], snapshot))
            return fail(err, NOT_FOUND,
                        "backup %s has a snapshot %" PRId64 ", but may be of another history than "
                        "%s, as after a restore or a hold; look at it with `dredge restore "
                        "--backup %s --snapshot %" PRId64 "`",
                        s->foreign.items[i].id, snapshot, s->lake->label, s->foreign.items[i].id,
                        snapshot);
    return fail(err, NOT_FOUND,
                "snapshot %" PRId64 " is in no backup of %s; `dredge backups` lists those that are",
                snapshot, path);
}

/* Whether the lake has erased from the table since the backup was taken. */
static status erased_since(bool *erased, lake *l, lake *draft, int64_t table_id, error *err) {
    int64_t in_lake, in_backup;
    lake_head last;
    TRY(lake_last_erasure(&in_lake, l, table_id, err));
    TRY(lake_last_erasure(&in_backup, draft, table_id, err));
    TRY(lake_read_head(&last, draft, err));
    *erased = in_lake != in_backup || in_lake >= last.snapshot;
    *erased &= in_lake != NONE;
    return OK;
}

/* The rows of a later table of the name may be the source's, under other ids. An erasure that
 * searches the backups puts the source's own on record. */
static status refuse_erased_successor(const search *s, const lineage *t, error *err) {
    SCRATCH(a);
    int64_list erased, namesakes;
    int64_t own, other;
    const char *name;
    TRY(lake_list_erased_tables(&erased, a, s->lake, err));
    TRY(lake_last_erasure(&own, s->lake, t->source_id, err));
    const status named = lake_find_namesakes(&namesakes, &name, a, s->lake, t->full_name, err);
    if (named != NOT_FOUND)
        TRY(named);
    for (size_t i = 0; i < erased.count && t->current_id != t->source_id; i++) {
        const int64_t id = erased.items[i];
        const lake_table *known = lake_find_table(t->backup, id);
        const bool may_succeed = lake_find_table(s->lake, id)
                                     ? int64_list_has(&namesakes, id)
                                     : !known || text_equal(known->name, t->full_name);
        bool since;
        TRY(erased_since(&since, s->lake, t->backup, id, err));
        TRY(lake_last_erasure(&other, s->lake, id, err));
        if (id > t->source_id && may_succeed && since && other > own)
            return fail(err, FAILED,
                        "rows were erased from a table that may have replaced %s, and the backup "
                        "may still hold them; run that `dredge erase` again with --repo, and then "
                        "this command",
                        t->full_name);
    }
    return OK;
}

/* Erases by id in the draft, so that its bounds forget the rows too. */
static status keep_erased_out(const search *s, const lineage *t, error *err) {
    bool since;
    TRY(refuse_erased_successor(s, t, err));
    TRY(erased_since(&since, s->lake, t->backup, t->source_id, err));
    if (!since)
        return OK;
    SCRATCH(a);
    erasure_record record;
    TRY(lake_read_erasures(&record, a, s->lake, t->source_id, err));
    erased_rows rows = {0};
    for (size_t i = 0; i < record.row_ids.count; i++)
        LIST_ADD(a, &rows.ids, (table_row){t->source_id, record.row_ids.items[i]});
    erase_request request = {.table = t->full_name,
                             .where = "false",
                             .also_rows = &rows,
                             .source = t->backup,
                             .threads = s->asked->threads,
                             .memory_bytes = s->asked->memory_bytes};
    LIST_ADD(a, &request.also_table_ids, t->source_id);
    erase_outcome erased;
    if (erase_rows(&erased, a, t->backup, &request, s->observer, err) != OK)
        return fail_within(err, "cannot keep erased rows from coming back");
    if (erased.remaining.count)
        return fail(err, FAILED, "cannot keep erased rows from coming back: %s: %s",
                    erased.remaining.items->name, erased.remaining.items->reason);
    if (erased.rows.ids.count)
        observer_tell(s->observer, NOTICE_INFO, t->full_name,
                      "the backup still holds erased rows, which do not come back: %zu",
                      erased.rows.ids.count);
    return OK;
}

status rollback_trace_in_backups(rollback_result *out, arena *a, lake *l, repository *r,
                                 const rollback_settings *asked, int64_t snapshot, observer *o,
                                 error *err) {
    search s = {.arena = a, .lake = l, .repository = r, .asked = asked, .observer = o};
    TRY(sort_backups(&s, err));
    if (snapshot == NONE)
        TRY(find_time(&snapshot, &s, err));
    TRY(choose_backup(out, &s, snapshot, err));
    return keep_erased_out(&s, &out->table, err);
}

/* By file, the part that leaves first. Inlined rows come last. */
static int compare_parts(const void *left, const void *right) {
    const differing_part *x = left, *y = right;
    if (x->inlined_name || y->inlined_name)
        return COMPARE(x->inlined_name != NULL, y->inlined_name != NULL);
    return x->data.file.id != y->data.file.id ? COMPARE(x->data.file.id, y->data.file.id)
                                              : COMPARE(x->returning, y->returning);
}

static bool is_one_file(const differing_part *x, const differing_part *y) {
    const stored_file *f = &x->data.file, *g = &y->data.file;
    return !x->inlined_name && !y->inlined_name && f->id == g->id && f->rows == g->rows &&
           f->bytes == g->bytes && text_equal(path_name(f->path), path_name(g->path));
}

static uint8_t *own_fates(difference *d, differing_part *part) {
    if (!part->fates) {
        const row_fate all = fate_of(part, 0);
        part->fates = NEW_ARRAY(d->arena, uint8_t, (size_t)part->data.file.rows);
        memset(part->fates, (int)all, (size_t)part->data.file.rows);
    }
    return part->fates;
}

static void cancel_pair(difference *d, differing_part *live, differing_part *copy) {
    const int64_t rows = live->data.file.rows;
    int64_t both = live->fates || copy->fates ? 0 : rows;
    for (int64_t i = both; i < rows; i++) {
        if (fate_of(live, i) != ROW_LEAVES || fate_of(copy, i) != ROW_RETURNS)
            continue;
        own_fates(d, live)[i] = ROW_UNAFFECTED;
        own_fates(d, copy)[i] = ROW_UNAFFECTED;
        both++;
    }
    live->leaving -= both;
    copy->returning -= both;
    d->leaving -= both;
    d->returning -= both;
}

void rollback_cancel_shared_files(difference *d) {
    LIST_SORT(&d->parts, compare_parts);
    differing_part *parts = d->parts.items;
    size_t kept = 0;
    for (size_t i = 0; i < d->parts.count; i++) {
        if (i + 1 < d->parts.count && is_one_file(&parts[i], &parts[i + 1]))
            cancel_pair(d, &parts[i], &parts[i + 1]);
        if (parts[i].returning || parts[i].leaving)
            parts[kept++] = parts[i];
    }
    d->parts.count = kept;
}

static status returns_shared_id(bool *found, const differing_part *part, work_context *w,
                                error *err) {
    SCRATCH(a);
    input_file opened;
    const input_file *file = &opened;
    TRY(input_file_fetch(&opened, a, w, &part->data, err));
    sql *db;
    sql_rows *rows;
    TRY(work_engine(&db, a, w, false, err));
    TRY(sql_query(&rows, a, db,
                  arena_printf(a, "SELECT file_row_number FROM %s WHERE %s >= %" PRId64,
                               input_files_from_sql(a, &file, 1),
                               input_files_field_sql(a, &file, 1, FIELD_ROW_ID),
                               FIRST_SHARED_ROW_ID),
                  SQL_NO_ARGS, err));
    while (!*found && rows_next(rows))
        *found = fate_of(part, rows_int(rows, 0)) == ROW_RETURNS;
    return OK;
}

status rollback_refuse_shared_ids(const difference *d, const as_of *backup, lake *l, error *err) {
    bool since, found = false;
    TRY(erased_since(&since, l, backup->lake, backup->layout->table->id, err));
    for (size_t i = 0; since && !found && i < d->parts.count; i++)
        if (d->parts.items[i].returning)
            TRY(returns_shared_id(&found, &d->parts.items[i], backup->work_context, err));
    if (found)
        return fail(err, FAILED,
                    "rows were erased from it since the backup, and some that would return have "
                    "ids that DuckLake gives to several rows, so they may be among those; get it "
                    "with `dredge restore --snapshot %" PRId64 "`, and erase there",
                    backup->snapshot);
    return OK;
}
