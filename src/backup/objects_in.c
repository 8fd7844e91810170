/* Each thread takes a chunk of files, hashes those that have changed, and copies what the
 * repository lacks. Hashing comes first, so that nothing is written twice or overwritten. */
#include "backup/objects_in.h"

#include "base/buffer.h"
#include "base/spool.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/inventory.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum {
    MOST_COMPLAINTS = 20,
    MOST_WORKERS = 32
};

typedef struct results_commit {
    lake *lake;
    repository *repository;
    observer *observer;
    pthread_mutex_t mutex; /* guards the rest */
    arena *arena;
    ledger *ledger;
    spool *unread;    /* see `set_aside` */
    content_set held; /* with the objects that some thread is still copying */
    int64_t unread_bytes;
    judge_result *result;
    bool failed;
} results_commit;

typedef struct taken_file {
    ledger_file entry;
    const char *path; /* full */
    file_state state;
    bool copied;
} taken_file;

typedef LIST(taken_file) taken_files;

static bool is_needed(const taken_file *file) {
    return text_equal(file->entry.object.kind, "data") ||
           text_equal(file->entry.object.kind, "delete");
}

static bool same_state(const file_state *left, const file_state *right) {
    return left->bytes == right->bytes && left->modified_us == right->modified_us &&
           left->identity == right->identity;
}

static bool holds_known(const results_commit *in, const ledger_file *entry) {
    return entry->known_sha256 &&
           content_set_has(&in->held, entry->known_sha256, entry->known.bytes);
}

static status record(results_commit *in, taken_file *file, const char *sha256, error *err) {
    file->entry.object.sha256 = sha256;
    in->result->objects++;
    in->result->bytes += file->state.bytes;
    return ledger_record(in->ledger, &file->entry.object, &file->state, err);
}

/* An earlier backup's copy is listed again, so that pruning cannot free the only one. */
static status record_loss(results_commit *in, taken_file *file, const char *fault, error *err) {
    if (!is_needed(file))
        return OK;
    const ledger_file *entry = &file->entry;
    const bool held = holds_known(in, entry) &&
                      (entry->object.bytes == NONE || entry->known.bytes == entry->object.bytes);
    LIST_ADD(in->arena, &in->result->missing_ids, entry->object.file_id);
    if (in->result->complaints.count < MOST_COMPLAINTS)
        LIST_ADD(in->arena, &in->result->complaints,
                 arena_printf(in->arena, "%s %s; %s", file->path, fault,
                              held ? "an earlier backup holds it, so put it back with `dredge "
                                     "restore --missing-objects`"
                                   : "the previous backup does not hold it either, so run `dredge "
                                     "check`"));
    file->state = entry->known;
    return held ? record(in, file, entry->known_sha256, err) : OK;
}

/* Sets `fault` if the file cannot be backed up. */
static status look_at(const char **fault, arena *a, const results_commit *in, taken_file *file,
                      error *err) {
    const ledger_file *entry = &file->entry;
    file->state = entry->listed;
    if (entry->unresolved) {
        *fault = "is in a table whose folder the catalog does not record";
        return OK;
    }
    if (file->state.bytes == NONE) {
        store_object found;
        const status looked = store_stat(&found, in->lake->store, file->path, err);
        if (looked == NOT_FOUND || looked == UNSUPPORTED) {
            *fault = looked == NOT_FOUND ? "is missing" : "is on storage that dredge cannot reach";
            return OK;
        }
        TRY(looked);
        file->state = file_state_of(&found);
    }
    if (entry->object.bytes != NONE && entry->object.bytes != file->state.bytes)
        *fault = arena_printf(a, "has %" PRId64 " bytes, but the catalog records %" PRId64,
                              file->state.bytes, entry->object.bytes);
    return OK;
}

/* A record is the file, and then its path, kind and known hash. */
static status set_aside(results_commit *in, arena *a, const taken_file *file, error *err) {
    const char *known = file->entry.known_sha256;
    const char *const texts[] = {file->entry.object.path, file->entry.object.kind,
                                 known ? known : ""};
    buffer record = {.arena = a};
    buffer_append(&record, file, sizeof *file);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_append(&record, texts[i], strlen(texts[i]) + 1);
    in->unread_bytes += file->state.bytes;
    return spool_add(in->unread, record.data, record.bytes, err);
}

static const char *full_path(arena *a, const results_commit *in, const backup_object *object) {
    return object->outside ? object->path
                           : arena_printf(a, "%s%s", in->lake->data_path, object->path);
}

static bool next_unread(taken_file *out, arena *a, results_commit *in) {
    size_t bytes;
    const taken_file *record = spool_next(in->unread, &bytes);
    if (!record)
        return false;
    const char *path = (const char *)(record + 1), *kind = path + strlen(path) + 1;
    const char *known = kind + strlen(kind) + 1;
    *out = *record;
    out->entry.object.path = arena_strdup(a, path);
    out->entry.object.kind = arena_strdup(a, kind);
    out->entry.known_sha256 = *known ? arena_strdup(a, known) : NULL;
    out->path = full_path(a, in, &out->entry.object);
    return true;
}

static status sort_out(results_commit *in, arena *a, taken_file *file, error *err) {
    TRY(stop_check(err));
    file->path = full_path(a, in, &file->entry.object);
    const char *fault = NULL;
    TRY(look_at(&fault, a, in, file, err));
    if (fault)
        return record_loss(in, file, fault, err);
    if (same_state(&file->state, &file->entry.known) && holds_known(in, &file->entry))
        return record(in, file, file->entry.known_sha256, err);
    return set_aside(in, a, file, err);
}

/* An orphan on a disk may be a file that a writer is still busy with, so a copy of it is read. */
static status choose_source(content *out, arena *a, const results_commit *in,
                            const taken_file *file, error *err) {
    *out = (content){.path = file->path, .bytes = file->state.bytes};
    if (!text_equal(file->entry.object.kind, "orphan") || !store_traits_of(file->path)->in_place)
        return OK;
    out->path = scratch_file(in->lake->scratch, a, "");
    const status result =
        store_copy(in->lake->store, &(store_pair){file->path, out->path, out->bytes}, 1, err);
    return result == NOT_FOUND ? OK : result;
}

/* The object of a file that changed between its hash and its copy may not be what its name says. */
static status confirm_copy(const results_commit *in, const taken_file *file,
                           const content_copy *copy, error *err) {
    if (copy->source->path != file->path || !store_traits_of(file->path)->in_place)
        return OK;
    store_object now;
    const status looked = store_stat(&now, in->lake->store, file->path, err);
    if (looked != OK)
        return looked == NOT_FOUND ? OK : looked;
    const file_state state = file_state_of(&now);
    if (same_state(&state, &file->state))
        return OK;
    TRY(repository_remove(in->repository, copy->target, err));
    return fail(err, CONFLICT, "%s changed while it was being copied", file->path);
}

static status copy_new(results_commit *in, arena *a, taken_files *files, const content *sources,
                       error *err) {
    LIST(content_copy) copies = {0};
    pthread_mutex_lock(&in->mutex);
    for (size_t i = 0; i < files->count; i++) {
        const content *source = &sources[i];
        if (source->outcome != OK || content_set_has(&in->held, source->sha256, source->bytes))
            continue;
        content_set_add(&in->held, source->sha256, source->bytes);
        files->items[i].copied = true;
        LIST_ADD(a, &copies,
                 (content_copy){source, repository_object_path(a, in->repository, source->sha256)});
    }
    pthread_mutex_unlock(&in->mutex);
    const status result =
        content_write(in->repository->config.store, a, copies.items, copies.count, err);
    if (result == NOT_FOUND)
        return fail(err, CONFLICT, "%s", arena_strdup(a, err->message));
    TRY(result);
    for (size_t i = 0; i < copies.count; i++)
        TRY(confirm_copy(in, &files->items[copies.items[i].source - sources], &copies.items[i],
                         err));
    return OK;
}

static status record_read(results_commit *in, taken_file *file, const content *source, error *err) {
    observer *o = in->observer;
    o->progress(o, PROGRESS_BYTES, 0, source->bytes);
    if (source->outcome != OK)
        return record_loss(in, file, source->outcome == NOT_FOUND ? "is missing" : "is changing",
                           err);
    const bool changed = is_needed(file) && file->entry.known_sha256 &&
                         !text_equal(file->entry.known_sha256, source->sha256);
    if (changed && holds_known(in, &file->entry) && file->entry.known.bytes == source->bytes &&
        file_is_same_version(file->path, file->entry.object.file_id, file->entry.known_file_id))
        return record_loss(in, file, "has been altered", err);
    if (changed)
        observer_tell(o, NOTICE_INFO, NULL,
                      "%s has changed since the previous backup; run `dredge check --deep` before "
                      "pruning the earlier backups",
                      file->path);
    if (file->copied) {
        in->result->objects_copied++;
        in->result->bytes_copied += source->bytes;
    }
    if (file->copied && o->wants_details)
        o->file(o, &(file_event){"read", NULL, file->path, source->bytes});
    return record(in, file, source->sha256, err);
}

static status take_chunk(bool *more, results_commit *in, arena *a, error *err) {
    taken_files files = {0};
    int64_t bytes = 0;
    pthread_mutex_lock(&in->mutex);
    for (taken_file file; !in->failed && files.count < CHUNK_FILES && bytes < CHUNK_BYTES &&
                          next_unread(&file, a, in);
         bytes += file.state.bytes)
        LIST_ADD(a, &files, file);
    pthread_mutex_unlock(&in->mutex);
    *more = files.count > 0;
    if (!*more)
        return OK;
    content *sources = NEW_ARRAY(a, content, files.count);
    for (size_t i = 0; i < files.count; i++)
        TRY(choose_source(&sources[i], a, in, &files.items[i], err));
    TRY(content_read(in->lake->store, a, sources, files.count, err));
    TRY(copy_new(in, a, &files, sources, err));
    status result = OK;
    pthread_mutex_lock(&in->mutex);
    for (size_t i = 0; result == OK && i < files.count; i++)
        result = record_read(in, &files.items[i], &sources[i], err);
    pthread_mutex_unlock(&in->mutex);
    return result;
}

static status work(void *context, size_t index, error *err) {
    (void)index;
    results_commit *in = context;
    status result = OK;
    for (bool more = true; result == OK && more;) {
        SCRATCH(a);
        result = take_chunk(&more, in, a, err);
    }
    pthread_mutex_lock(&in->mutex);
    in->failed = in->failed || result != OK;
    pthread_mutex_unlock(&in->mutex);
    return result;
}

static status take_all(results_commit *in, const backup_settings *settings, error *err) {
    sql_rows *files;
    TRY(ledger_plan(&files, in->arena, in->ledger, in->lake, settings->with_orphans, err));
    TRY(repository_list_objects(&in->held, in->arena, in->repository, err));
    arena row = {0};
    status result = OK;
    for (taken_file file = {0}; result == OK && ledger_next(&file.entry, &row, files);) {
        result = sort_out(in, &row, &file, err);
        arena_free(&row);
    }
    TRY(result);
    TRY(spool_rewind(in->unread, err));
    in->observer->progress(in->observer, PROGRESS_BYTES, in->unread_bytes, 0);
    /* Twice the processors, so that some threads hash while others wait for the storage. */
    const int workers = MIN(2 * MAX(settings->threads, 1), MOST_WORKERS);
    return pool_for(pool_open(in->arena, workers), (size_t)workers, work, in, err);
}

status objects_take_in(judge_result *out, arena *a, lake *l, repository *r, ledger *g,
                       const backup_settings *settings, observer *o, error *err) {
    *out = (judge_result){0};
    results_commit in = {.lake = l,
                         .repository = r,
                         .observer = o,
                         .arena = a,
                         .ledger = g,
                         .unread = spool_open(a),
                         .result = out};
    pthread_mutex_init(&in.mutex, NULL);
    const status result = take_all(&in, settings, err);
    pthread_mutex_destroy(&in.mutex);
    return result;
}
