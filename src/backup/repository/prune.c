/* Removes the backups that no rule keeps: each one's manifest first, and objects last, so that
 * whatever has a manifest is whole at every moment. */
#include "backup/backup.h"

#include "backup/repository/layout.h"
#include "backup/repository/lease.h"
#include "base/buffer.h"
#include "base/spool.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/coverage.h"

#include <string.h>
#include <unistd.h>

enum {
    REMOVAL_BATCH = 1000
};

typedef struct pruning {
    arena *arena;
    repository *repository;
    const prune_settings *settings;
    observer *observer;
    prune_result *result;
    lease lease;
    int64_t deadline_us;
    content_set needed; /* by hash alone */
    spool *doomed;      /* each record is a size, then a path */
} pruning;

/* The usable backups of the same lake that came after one. */
typedef struct successors {
    int64_t count, complete;
    int64_t first_us; /* when the first of them began, or INT64_MAX */
} successors;

static successors successors_of(const manifest_list *backups, size_t at) {
    successors later = {.first_us = INT64_MAX};
    for (size_t i = at + 1; i < backups->count; i++) {
        const backup_manifest *m = &backups->items[i];
        if (m->damage || !backups_are_of_one_lake(&backups->items[at], m))
            continue;
        if (later.count++ == 0 && !backup_id_time(&later.first_us, m->id))
            later.first_us = INT64_MAX;
        later.complete += m->complete;
    }
    return later;
}

static int64_t age_of(const backup_manifest *m, int64_t now_us) {
    int64_t taken_us = m->taken_us;
    return m->damage && !backup_id_time(&taken_us, m->id) ? 0 : now_us - taken_us;
}

/* How long a failsafe backup has outlived its time. That starts when its run's deletions are known
 * to be over: with the next backup, or when the run would have had to take one. */
static int64_t overdue_us(const backup_manifest *m, const successors *later, int64_t now_us) {
    const int64_t ended_us = MIN(later->first_us, m->taken_us + COVERAGE_LIFE_US);
    return now_us - ended_us - m->keep_us;
}

static const char *reason_to_keep(const backup_manifest *m, const prune_settings *rules,
                                  const successors *later, int64_t now_us) {
    for (size_t i = 0; i < rules->replaced.count; i++)
        if (text_equal(rules->replaced.items[i], m->id))
            return NULL;
    if (rules->failsafe_only ? !m->failsafe : !rules->keep_last && !rules->keep_within_us)
        return "no rule";
    const int64_t age_us = age_of(m, now_us);
    if (later->count < rules->keep_last || (m->complete && later->complete < rules->keep_last))
        return "keep-last";
    if (rules->keep_within_us > 0 && age_us < rules->keep_within_us)
        return "keep-within";
    if (m->complete && later->complete == 0)
        return "the last good backup";
    if (later->count == 0)
        return "the newest backup";
    if (m->damage) /* it may have been a failsafe */
        return age_us < COVERAGE_LIFE_US + FAILSAFE_KEEP_US ? "damaged" : NULL;
    return m->failsafe && overdue_us(m, later, now_us) < 0 ? "failsafe" : NULL;
}

static void choose(prune_result *out, arena *a, const prune_settings *rules, int64_t now_us) {
    out->kept_because = NEW_ARRAY(a, const char *, out->backups.count);
    for (size_t i = 0; i < out->backups.count; i++) {
        const successors later = successors_of(&out->backups, i);
        out->kept_because[i] = reason_to_keep(&out->backups.items[i], rules, &later, now_us);
    }
}

/* Older backups go only once those that stay are known to be there in full. */
static status note_needs(pruning *p, arena *a, const backup_manifest *m, const content_set *held,
                         error *err) {
    repository *r = p->repository;
    object_reader *objects;
    TRY(repository_read_objects(&objects, a, r, m, err));
    const char *catalog;
    TRY(piece_fetch(&catalog, a, r, m->id, CATALOG_PIECE, &m->pieces->catalog, err));
    for (backup_object object; object_reader_next(&object, objects);) {
        if (!content_set_has(held, object.sha256, object.bytes))
            return fail(err, CORRUPT, "%s, the backup of %s, is missing or cut",
                        repository_object_path(a, r, object.sha256), object.path);
        content_set_add(&p->needed, object.sha256, 0);
    }
    return OK;
}

static status find_needs(pruning *p, error *err) {
    content_set held;
    TRY(repository_list_objects(&held, p->arena, p->repository, err));
    for (size_t i = 0; i < p->result->backups.count; i++) {
        const backup_manifest *m = &p->result->backups.items[i];
        if (!p->result->kept_because[i])
            continue;
        SCRATCH(a);
        const status result = note_needs(p, a, m, &held, err);
        if (result == CORRUPT)
            return fail_within(
                err, "nothing was pruned, as backup %s is damaged (delete %s to give it up)", m->id,
                repository_piece_path(p->arena, p->repository, m->id, ""));
        TRY(result);
    }
    return OK;
}

static status doom(pruning *p, const store_object *object, error *err) {
    SCRATCH(a);
    buffer record = {.arena = a};
    buffer_append(&record, &object->bytes, sizeof object->bytes);
    buffer_add(&record, object->path);
    return spool_add(p->doomed, record.data, record.bytes + 1, err);
}

static status doom_piece(void *context, const store_object *object, error *err) {
    return doom(context, object, err);
}

static status doom_if_unneeded(void *context, const store_object *object, error *err) {
    pruning *p = context;
    const char *sha256 = repository_object_hash(p->repository, object->path);
    const bool unneeded =
        sha256 ? !content_set_has(&p->needed, sha256, 0) : text_ends_with(object->path, ".partial");
    return unneeded ? doom(p, object, err) : OK;
}

static status remove_batch(bool *more, pruning *p, arena *a, error *err) {
    TRY(stop_check(err));
    if (clock_now_us() > p->deadline_us)
        return fail(err, FAILED, "pruning has used up its lease; run it again for the rest");
    LIST(store_removal) batch = {0};
    size_t bytes;
    for (const int64_t *size;
         batch.count < REMOVAL_BATCH && (size = spool_next(p->doomed, &bytes));)
        LIST_ADD(
            a, &batch,
            (store_removal){.path = arena_strdup(a, (const char *)(size + 1)), .bytes = *size});
    *more = batch.count == REMOVAL_BATCH;
    if (!p->settings->dry_run)
        TRY(store_remove(p->repository->config.store, a, batch.items, batch.count, err));
    observer *o = p->observer;
    for (size_t i = 0; i < batch.count; i++) {
        const store_removal *item = &batch.items[i];
        if (item->outcome != OK && item->outcome != NOT_FOUND)
            return fail(err, item->outcome, "%s", item->message);
        p->result->objects_removed += content_is_hash(path_name(item->path));
        p->result->bytes_freed += item->bytes;
        if (o->wants_details)
            o->file(o, &(file_event){"deleted", NULL, item->path, item->bytes});
    }
    return OK;
}

static status remove_listed(pruning *p, const char *folder, store_visitor visit, error *err) {
    SCRATCH(listing);
    p->doomed = spool_open(listing);
    status result = repository_list(p->repository, folder, visit, p, err);
    if (result == OK)
        result = spool_rewind(p->doomed, err);
    for (bool more = true; result == OK && more;) {
        SCRATCH(a);
        result = remove_batch(&more, p, a, err);
    }
    return result;
}

static status remove_folder(pruning *p, const char *id, error *err) {
    TRY(remove_listed(p, arena_printf(p->arena, "backups/%s/", id), doom_piece, err));
    if (!p->settings->dry_run && store_traits_of(p->repository->path)->has_folders)
        rmdir(repository_piece_path(p->arena, p->repository, id, ""));
    return OK;
}

static status remove_backup(pruning *p, const char *id, error *err) {
    repository *r = p->repository;
    lease removal = {0};
    const char *manifest = repository_piece_path(p->arena, r, id, MANIFEST_NAME);
    store_object found = {0};
    const status looked = store_stat(&found, r->config.store, manifest, err);
    if (looked != OK && looked != NOT_FOUND)
        return looked;
    if (!p->settings->dry_run) {
        TRY(lease_take(&removal, p->arena, r, LEASE_REMOVE, id, err));
        TRY(repository_remove(r, manifest, err));
        p->result->bytes_freed += found.bytes;
    }
    p->result->backups_removed++;
    TRY(remove_folder(p, id, err));
    lease_end(r, &removal);
    return OK;
}

static status has_manifest(bool *has, const pruning *p, const char *id, error *err) {
    store_object found;
    const char *path = repository_piece_path(p->arena, p->repository, id, MANIFEST_NAME);
    const status looked = store_stat(&found, p->repository->config.store, path, err);
    *has = looked == OK;
    return looked == NOT_FOUND ? OK : looked;
}

/* Clears away what a backup or a removal left unfinished. The mark comes before the look for a
 * manifest, so that a backup which has only overrun its lease finds out. */
static status give_up(pruning *p, const lease *stale, error *err) {
    repository *r = p->repository;
    bool finished = true;
    lease mark = {0};
    if (stale->kind == LEASE_BACKUP || stale->kind == LEASE_REMOVE)
        TRY(has_manifest(&finished, p, stale->id, err));
    if (!finished && stale->kind == LEASE_BACKUP && !p->settings->dry_run) {
        TRY(lease_take(&mark, p->arena, r, LEASE_REMOVE, stale->id, err));
        TRY(has_manifest(&finished, p, stale->id, err));
    }
    status result = finished ? OK : remove_folder(p, stale->id, err);
    if (result == OK && !p->settings->dry_run)
        result = repository_remove(r, stale->path, err);
    if (result == OK)
        lease_end(r, &mark);
    return result == DENIED ? OK : result; /* a locked bucket lets it go later */
}

static status exclude_others(pruning *p, error *err) {
    if (!p->settings->dry_run)
        TRY(lease_take(&p->lease, p->arena, p->repository, LEASE_PRUNE,
                       backup_id_new(p->arena, NULL), err));
    lease_list leases;
    TRY(lease_read_all(&leases, p->arena, p->repository, err));
    for (size_t i = 0; !p->settings->dry_run && i < leases.count; i++) {
        const lease *other = &leases.items[i];
        if (other->live && (other->kind == LEASE_BACKUP || other->kind == LEASE_PRUNE) &&
            !text_equal(other->id, p->lease.id))
            return fail(err, LOCKED,
                        "another dredge is %s the repository; try again later, or delete %s if "
                        "that one has died",
                        other->kind == LEASE_BACKUP ? "writing a backup to" : "pruning",
                        other->path);
    }
    for (lease_kind kind = 0; kind < LEASE_KINDS; kind++)
        for (size_t i = 0; i < leases.count; i++)
            if (leases.items[i].kind == kind && !leases.items[i].live)
                TRY(give_up(p, &leases.items[i], err));
    return OK;
}

static status prune(pruning *p, error *err) {
    prune_result *out = p->result;
    TRY(exclude_others(p, err));
    manifest_list backups;
    TRY(repository_backups(&backups, p->arena, p->repository, err));
    out->backups = backups;
    choose(out, p->arena, p->settings, clock_now_us());
    TRY(find_needs(p, err));
    for (size_t i = 0; i < backups.count; i++)
        if (!out->kept_because[i])
            TRY(remove_backup(p, backups.items[i].id, err));
    return remove_listed(p, "objects/", doom_if_unneeded, err);
}

status backup_prune(prune_result *out, arena *a, repository *r, const prune_settings *settings,
                    observer *o, error *err) {
    *out = (prune_result){0};
    pruning p = {.arena = a,
                 .repository = r,
                 .settings = settings,
                 .observer = o,
                 .result = out,
                 /* By the wall clock, which goes on while a machine sleeps. */
                 .deadline_us = clock_now_us() + PRUNE_LEASE_US / 2,
                 .needed = content_set_open(a)};
    const status result = prune(&p, err);
    lease_end(r, &p.lease);
    return result;
}

/* Pruning reads every backup that stays, so hourly runs let a day's worth of a week gather. */
status backup_prune_failsafes(prune_result *out, arena *a, repository *r, observer *o, error *err) {
    const prune_settings rules = {.failsafe_only = true};
    const int64_t now_us = clock_now_us();
    *out = (prune_result){0};
    TRY(repository_backups(&out->backups, a, r, err));
    for (size_t i = 0; i < out->backups.count; i++) {
        const backup_manifest *m = &out->backups.items[i];
        const successors later = successors_of(&out->backups, i);
        if (!reason_to_keep(m, &rules, &later, now_us) &&
            overdue_us(m, &later, now_us) >= m->keep_us / 7)
            return backup_prune(out, a, r, &rules, o, err);
    }
    return OK;
}
