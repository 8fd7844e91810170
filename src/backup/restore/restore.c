/* Restores a lake. All changes to the catalog are made in a scratch copy, every refusal comes
 * before the first write, and the target's catalog appears last, whole and on hold. */
#include "backup/restore/parts.h"

#include "backup/restore/rewind.h"
#include "base/stop.h"
#include "base/units.h"
#include "lake/catalog/transfer.h"
#include "lake/state/hold.h"
#include "lake/state/released.h"
#include "lake/state/stored_rules.h"

#include <inttypes.h>

typedef struct restorer {
    arena *arena;
    repository *repository;
    const restore_settings *settings;
    observer *observer;
    restore_result *result;
    pool *threads;
    lake *copy;
    restore_site site;
    relocation relocation;
    restore_batch batch;
    bool rewinds;
    int64_list released_ids; /* of the files that no backup need hold */
    int64_t bytes_found, objects_lacking, objects_damaged;
} restorer;

static status omit_unmatched_tables(restorer *r, error *err) {
    const text_list *patterns = &r->settings->tables;
    if (!patterns->count)
        return OK;
    bool *used = NEW_ARRAY(r->arena, bool, patterns->count);
    int64_list omitted = {0};
    for (size_t i = 0; i < r->copy->tables.count; i++) {
        const lake_table *table = &r->copy->tables.items[i];
        bool wanted = false;
        for (size_t k = 0; k < patterns->count; k++)
            if (r->settings->matches(patterns->items[k], table))
                wanted = used[k] = true;
        if (!wanted)
            LIST_ADD(r->arena, &omitted, table->id);
    }
    for (size_t k = 0; k < patterns->count; k++)
        if (!used[k])
            return fail(err, INVALID,
                        "--table \"%.200s\" matches no table in snapshot %" PRId64
                        " of backup %s; give a table, schema.table, or a pattern such as 'raw.*'",
                        patterns->items[k], r->result->snapshot, r->result->backup->id);
    return lake_omit_tables(r->copy, &omitted, err);
}

/* Tables are matched after the rewind, so that they go by the names which they had then. */
static status prepare_catalog(restorer *r, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, r->copy, err));
    r->rewinds = r->result->snapshot != head.snapshot;
    /* Even at the head: the target may inline columns that the source could not. */
    TRY(rewind_catalog(r->copy, r->result->snapshot, err));
    TRY(lake_load_tables(r->copy, err));
    TRY(omit_unmatched_tables(r, err));
    TRY(lake_list_released(&r->released_ids, r->arena, r->copy, RELEASE_CLAIMED, err));

    TRY(relocation_begin(&r->relocation, r->arena, r->copy, err));
    object_reader *reader;
    TRY(repository_read_objects(&reader, r->arena, r->repository, r->result->backup, err));
    for (backup_object o; object_reader_next(&o, reader);)
        TRY(relocation_offer(
            &r->relocation, &(source_file){o.path, o.outside, o.kind, o.file_id, o.bytes, o.sha256},
            err));
    TRY(restore_site_list(&r->site, &r->relocation, err));
    return relocation_apply(&r->relocation, r->result->backup->data_path,
                            r->settings->tables.count == 0, err);
}

typedef bool (*move_filter)(restorer *r, const file_move *move);
typedef status (*batch_work)(restorer *r, error *err);

static status finish_batch(restorer *r, batch_work work, error *err) {
    const status result = r->batch.items.count ? work(r, err) : OK;
    restore_batch_clear(&r->batch);
    return result == OK ? stop_check(err) : result;
}

static status for_moves(restorer *r, move_filter takes, batch_work work, error *err) {
    sql_rows *rows;
    TRY(relocation_moves(&rows, r->arena, &r->relocation, err));
    for (file_move move; relocation_next_move(&move, rows);) {
        if (!takes(r, &move))
            continue;
        const source_file *f = &move.source;
        restore_batch_add(
            &r->batch,
            &(backup_object){f->path, f->outside, f->kind, f->file_id, f->bytes, f->sha256},
            r->copy->data_path, move.target);
        if (r->batch.items.count == RESTORE_BATCH_OBJECTS)
            TRY(finish_batch(r, work, err));
    }
    return finish_batch(r, work, err);
}

/* Counts every move, and takes those whose target is there already. */
static bool survey_move(restorer *r, const file_move *move) {
    const source_file *file = &move->source;
    if (!file->sha256 && int64_list_has(&r->released_ids, file->file_id))
        return false;
    if (!file->sha256 && move->found_bytes != file->bytes) {
        r->objects_lacking++;
        observer_tell(r->observer, NOTICE_DAMAGE, NULL, "backup %s lacks %s", r->result->backup->id,
                      file->path);
        return false;
    }
    r->result->objects++;
    r->result->bytes += file->bytes;
    r->bytes_found += move->found_bytes == NONE ? 0 : file->bytes;
    return file->sha256 && move->found_bytes != NONE;
}

static status refuse_differences(restorer *r, error *err) {
    TRY(restore_batch_compare(&r->batch, r->copy->store, r->threads, err));
    for (size_t i = 0; i < r->batch.items.count; i++)
        if (r->batch.items.items[i].outcome != OK)
            return fail(err, INVALID,
                        "%s differs from its copy in backup %s, and restore overwrites nothing; "
                        "move it away, or give an empty --data-path",
                        r->batch.items.items[i].target, r->result->backup->id);
    return OK;
}

static status survey(restorer *r, error *err) {
    TRY(restore_site_judge(&r->site, &r->relocation, r->rewinds, r->observer, err));
    TRY(for_moves(r, survey_move, refuse_differences, err));
    if (r->objects_lacking && !r->settings->allow_incomplete)
        return fail(err, CORRUPT,
                    "backup %s is incomplete, so no catalog was made; name another with --backup, "
                    "or restore the rest with --allow-incomplete",
                    r->result->backup->id);
    int64_t free_bytes;
    const int64_t bytes = r->result->bytes - r->bytes_found;
    TRY(store_free_bytes(&free_bytes, r->copy->store, r->copy->data_path, err));
    if (bytes > free_bytes)
        return fail(err, NO_SPACE, "the restore needs %s, but %s has %s free; make room",
                    format_size(r->arena, bytes), r->copy->data_path,
                    format_size(r->arena, free_bytes));
    return OK;
}

static bool is_absent(restorer *r, const file_move *move) {
    (void)r;
    return move->source.sha256 && move->found_bytes == NONE;
}

static status copy_batch(restorer *r, error *err) {
    if (!r->settings->dry_run)
        TRY(repository_restore_objects(r->repository, &r->batch.arena, r->threads, r->observer,
                                       r->batch.items.items, r->batch.items.count, err));
    for (size_t i = 0; i < r->batch.items.count; i++) {
        const object_restoral *item = &r->batch.items.items[i];
        if (item->outcome == OK) {
            restore_count(r->result, r->observer, item);
        } else if (item->outcome == CORRUPT) {
            r->objects_damaged++;
            observer_tell(r->observer, NOTICE_DAMAGE, NULL, "%s", item->message);
        } else {
            return fail(err, item->outcome, "%s; the same command goes on from here",
                        item->message);
        }
    }
    return OK;
}

static status make_lake(restorer *r, error *err) {
    const restore_settings *settings = r->settings;
    TRY(relocation_end(&r->relocation, err));
    if (r->rewinds)
        TRY(rewind_files(
            r->copy,
            &(rewind_settings){r->result->snapshot, settings->threads, settings->memory_bytes},
            r->observer, err));
    if (!r->site.replaces_source)
        TRY(lake_forget_repository(r->copy, err));
    TRY(lake_place_hold(
        r->copy, arena_printf(r->arena, "restored from backup %s", r->result->backup->id), err));
    TRY(stop_check(err));
    TRY(lake_import_catalog(&settings->target, r->copy->db, r->result->backup->storage_version,
                            err));
    restore_site_release(&r->site, r->observer);
    return OK;
}

static status restore(restorer *r, arena *kept, error *err) {
    restore_result *out = r->result;
    TRY(lake_check_new(&out->label, kept, &r->settings->target, err));
    TRY(restore_choose(out, kept, r->repository, r->settings, r->observer, err));
    TRY(restore_open_copy(&r->copy, r->arena, r->repository, out->backup, r->settings, err));
    out->data_path = arena_strdup(kept, r->copy->data_path);
    r->site = (restore_site){.arena = r->arena,
                             .copy = r->copy,
                             .backup = out->backup,
                             .settings = r->settings,
                             .label = out->label};
    TRY(restore_site_open(&r->site, r->repository, r->observer, err));
    TRY(prepare_catalog(r, err));
    TRY(survey(r, err));
    if (!r->settings->dry_run) {
        TRY(restore_site_claim(&r->site, err));
        r->observer->progress(r->observer, PROGRESS_BYTES, out->bytes - r->bytes_found, 0);
    }
    TRY(for_moves(r, is_absent, copy_batch, err));
    if (r->objects_damaged)
        return fail(err, CORRUPT,
                    "backup %s has %" PRId64 " damaged object%s, so no catalog was made; leave "
                    "their tables out with --table, or try another --backup in an empty data path",
                    out->backup->id, r->objects_damaged, r->objects_damaged == 1 ? "" : "s");
    return r->settings->dry_run ? OK : make_lake(r, err);
}

status restore_lake(restore_result *out, arena *a, repository *r, const restore_settings *settings,
                    observer *o, error *err) {
    *out = (restore_result){.snapshot = NONE};
    SCRATCH(work);
    restorer state = {.arena = work,
                      .repository = r,
                      .settings = settings,
                      .observer = o,
                      .result = out,
                      .threads = pool_open(work, settings->threads)};
    return restore(&state, a, err);
}
