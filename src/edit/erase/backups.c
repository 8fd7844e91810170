/* Erases in a repository. A backup is searched and changed as a draft, and written under a new id.
 * Pruning then removes the old one, once it has verified all that stay. */
#include "edit/erase/erasure.h"

#include "backup/backup.h"
#include "backup/draft.h"
#include "backup/stale_catalog.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/state/erasures.h"

typedef enum finding {
    BACKUP_UNSEARCHED,
    BACKUP_CLEAN,
    BACKUP_HOLDS_ROWS,
} finding;

typedef struct searched_backup {
    const backup_manifest *manifest;
    finding finding;
    const char *new_id; /* of its replacement, or NULL */
} searched_backup;

static void name_backup(erasure *e, const backup_manifest *backup, const char *reason) {
    remaining_add(&e->result->remaining, e->arena, (remaining_place){"backup", backup->id, reason});
}

static status name_failure(erasure *e, const backup_manifest *backup, const char *what,
                           error *err) {
    if (err->code == INTERRUPTED)
        return INTERRUPTED;
    name_backup(e, backup, arena_printf(e->arena, "%s: %s", what, err->message));
    return OK;
}

/* Where the histories have parted, one id may be that of two different rows or tables. */
static status make_request(erase_request *out, const erasure *e, lake *draft,
                           const backup_manifest *backup, error *err) {
    bool related;
    TRY(backup_precedes_lake(&related, e->lake, backup, err));
    *out = e->request;
    out->source = related ? e->lake : draft;
    out->also_rows = related ? &e->result->erased.on_record : NULL;
    if (!related) { /* an id that no table has, so that the name need not be known there */
        out->also_table_ids = (int64_list){0};
        LIST_ADD(e->arena, &out->also_table_ids, NONE);
    }
    return OK;
}

static int compare_rows(const void *left, const void *right) {
    const table_row *x = left, *y = right;
    return x->table_id != y->table_id ? COMPARE(x->table_id, y->table_id)
                                      : COMPARE(x->row_id, y->row_id);
}

static erased_rows join_rows(arena *a, const erased_rows *own, const erased_rows *others) {
    erased_rows all = {0};
    for (size_t i = 0; i < own->ids.count; i++)
        LIST_ADD(a, &all.ids, own->ids.items[i]);
    for (size_t i = 0; others && i < others->ids.count; i++) {
        const table_row *row = &others->ids.items[i];
        const size_t at = LIST_LOWER_BOUND(&own->ids, row, compare_rows);
        if (at == own->ids.count || compare_rows(&own->ids.items[at], row) != 0)
            LIST_ADD(a, &all.ids, *row);
    }
    LIST_SORT(&all.ids, compare_rows);
    return all;
}

static status visit_strays(int64_t *files, arena *a, lake *draft, const erasure *e,
                           erase_request request, const erase_outcome *found, bool deletes,
                           error *err) {
    const erased_rows rows = join_rows(a, &found->on_record, request.also_rows);
    request.also_table_ids = found->table_ids;
    const stray_search search = {.request = &request,
                                 .table = e->result->erased.table,
                                 .rows = &rows,
                                 .replaced = &found->replaced,
                                 .in_backup = true,
                                 .action = deletes ? STRAYS_DELETE : STRAYS_FORESEE};
    remaining_list left = {0};
    TRY(erase_strays(files, &left, a, draft, &search, e->observer, err));
    *files += (int64_t)left.count;
    return OK;
}

/* An older backup may have a table that the lake has forgotten under another name. */
static void learn_tables(erasure *e, const int64_list *ids) {
    int64_list *known = &e->request.also_table_ids;
    for (size_t i = 0; i < ids->count; i++) {
        if (int64_list_has(known, ids->items[i]) || lake_find_table(e->lake, ids->items[i]))
            continue;
        int64_list more = {0}; /* a request in use shares the old list */
        for (size_t k = 0; k <= known->count; k++)
            LIST_ADD(e->arena, &more, k < known->count ? known->items[k] : ids->items[i]);
        LIST_SORT(&more, compare_int64);
        *known = more;
    }
}

/* Whether a table that is no longer live missed an erasure of another, such as its successor. */
static status missed_an_erasure(bool *missed, arena *a, lake *l, int64_t table_id, error *err) {
    const lake_table *table = lake_find_table(l, table_id);
    int64_list erased = {0};
    int64_t own, other;
    TRY(lake_last_erasure(&own, l, table_id, err));
    if (!table || table->dropped)
        TRY(lake_list_erased_tables(&erased, a, l, err));
    *missed = false;
    for (size_t i = 0; i < erased.count && !*missed; i++) {
        TRY(lake_last_erasure(&other, l, erased.items[i], err));
        *missed = other > own && other != INT64_MAX;
    }
    return OK;
}

/* A backup may hold such rows that the lake had expired. Once they are on the lake's record, a
 * rollback does not bring them back. */
static status note_in_lake(lake *l, arena *a, const erase_outcome *found, error *err) {
    for (size_t i = 0; i < found->table_ids.count; i++) {
        const int64_t table_id = found->table_ids.items[i];
        erasure_record record;
        TRY(lake_read_erasures(&record, a, l, table_id, err));
        int64_list fresh = {0};
        for (size_t k = 0; k < found->rows.ids.count; k++) {
            const table_row row = found->rows.ids.items[k];
            if (row.table_id == table_id && !int64_list_has(&record.row_ids, row.row_id))
                LIST_ADD(a, &fresh, row.row_id);
        }
        bool missed;
        TRY(missed_an_erasure(&missed, a, l, table_id, err));
        if (fresh.count || missed)
            TRY(lake_note_erased_rows(l, table_id, &fresh, err));
    }
    return OK;
}

static status search_draft(bool *holds, lake *draft, erasure *e, const erase_request *request,
                           error *err) {
    SCRATCH(a);
    erase_outcome found;
    TRY(erase_find(&found, a, draft, request, e->observer, err));
    if (found.remaining.count > 0)
        return fail(err, FAILED, "%s: %s", found.remaining.items->name,
                    found.remaining.items->reason);
    if (request->source == e->lake)
        learn_tables(e, &found.table_ids);
    if (request->source == e->lake && !e->settings->dry_run && !e->result->barred)
        TRY(note_in_lake(e->lake, a, &found, err));
    *holds = found.versions > 0 || found.has_stale_bounds;
    int64_t strays = 0;
    if (!*holds)
        TRY(visit_strays(&strays, a, draft, e, *request, &found, false, err));
    *holds |= strays > 0;
    return OK;
}

static status search_backup(searched_backup *b, erasure *e, repository *r, error *err) {
    SCRATCH(a);
    lake *draft;
    erase_request request;
    bool holds = true;
    TRY(backup_open_draft(&draft, a, r, b->manifest, err));
    TRY(make_request(&request, e, draft, b->manifest, err));
    TRY(search_draft(&holds, draft, e, &request, err));
    b->finding = holds ? BACKUP_HOLDS_ROWS : BACKUP_CLEAN;
    return OK;
}

static status replace_backup(searched_backup *b, erasure *e, repository *r, error *err) {
    SCRATCH(a);
    lake *draft;
    erase_request request;
    erase_outcome erased;
    int64_t strays = 0;
    bool holds = true;
    TRY(backup_open_draft(&draft, a, r, b->manifest, err));
    TRY(make_request(&request, e, draft, b->manifest, err));
    TRY(erase_rows(&erased, a, draft, &request, e->observer, err));
    TRY(visit_strays(&strays, a, draft, e, request, &erased, true, err));
    TRY(search_draft(&holds, draft, e, &request, err));
    if (holds)
        return fail(err, FAILED, "such a row would be left in its replacement");
    return backup_replace(&b->new_id, e->arena, draft, r, b->manifest, e->observer, err);
}

/* An earlier run may have written the replacement, and died or met a lock before the removal. */
static const char *find_replacement(const searched_backup *all, size_t count,
                                    const backup_manifest *old) {
    for (size_t i = 0; i < count; i++) {
        const backup_manifest *other = all[i].manifest;
        if (other->damage || other->taken_us != old->taken_us ||
            !backups_are_of_one_lake(other, old))
            continue;
        if (all[i].new_id || all[i].finding == BACKUP_CLEAN)
            return all[i].new_id ? all[i].new_id : other->id;
    }
    return NULL;
}

static status settle_backup(searched_backup *b, const searched_backup *all, size_t count,
                            erasure *e, repository *r, error *err) {
    if (!e->replaces_backups) {
        name_backup(e, b->manifest, "it holds such a row, or may; --backups replaces it");
    } else if (e->settings->dry_run) {
        LIST_ADD(e->arena, &e->result->backups, (replaced_backup){b->manifest->id, NULL});
    } else {
        b->new_id = find_replacement(all, count, b->manifest);
        if (!b->new_id && replace_backup(b, e, r, err) != OK)
            return name_failure(e, b->manifest, "it holds such a row, and was not replaced", err);
    }
    return OK;
}

static bool has_backup(const manifest_list *backups, const char *id) {
    for (size_t i = 0; i < backups->count; i++)
        if (text_equal(backups->items[i].id, id))
            return true;
    return false;
}

/* Also clears away what no backup lists, as after a removal that was cut short. */
static status remove_replaced(const searched_backup *all, size_t count, erasure *e, repository *r,
                              error *err) {
    SCRATCH(a);
    prune_settings rules = {0};
    for (size_t i = 0; i < count; i++)
        if (all[i].new_id)
            LIST_ADD(a, &rules.replaced, all[i].manifest->id);
    prune_result pruned;
    const status result = backup_prune(&pruned, a, r, &rules, e->observer, err);
    if (result == INTERRUPTED)
        return result;
    const char *why = result == OK ? "it is still there" : arena_strdup(a, err->message);
    manifest_list left;
    TRY(repository_backups(&left, a, r, err));
    for (size_t i = 0; i < count; i++) {
        const searched_backup *b = &all[i];
        if (b->new_id && has_backup(&left, b->manifest->id))
            name_backup(
                e, b->manifest,
                arena_printf(a, "%s replaces it, but it was not removed: %s", b->new_id, why));
        else if (b->new_id)
            LIST_ADD(e->arena, &e->result->backups, (replaced_backup){b->manifest->id, b->new_id});
    }
    return result == OK ? OK : fail(err, result, "%s", why);
}

static status look_for_leftovers(erasure *e, repository *r, error *err) {
    SCRATCH(a);
    prune_result pruned;
    TRY(backup_prune(&pruned, a, r, &(prune_settings){.dry_run = true}, e->observer, err));
    if (pruned.bytes_freed == 0)
        return OK;
    return fail(err, FAILED, "it has files that no backup lists, which may hold such a row%s",
                e->replaces_backups ? "" : "; --backups removes them");
}

static status erase_in(erasure *e, repository *r, error *err) {
    manifest_list backups;
    TRY(repository_backups(&backups, e->arena, r, err));
    searched_backup *all = NEW_ARRAY(e->arena, searched_backup, backups.count);
    for (size_t i = backups.count; i-- > 0;) { /* newest first, for learn_tables */
        TRY(stop_check(err));
        all[i].manifest = &backups.items[i];
        if (search_backup(&all[i], e, r, err) != OK)
            TRY(name_failure(e, all[i].manifest, "it cannot be searched", err));
    }
    for (size_t i = 0; i < backups.count; i++)
        if (all[i].finding == BACKUP_HOLDS_ROWS)
            TRY(settle_backup(&all[i], all, backups.count, e, r, err));
    if (e->replaces_backups && e->settings->dry_run)
        return OK;
    if (e->replaces_backups && repository_exists(r))
        TRY(remove_replaced(all, backups.count, e, r, err));
    return look_for_leftovers(e, r, err);
}

status erase_in_backups(erasure *e, repository *r, error *err) {
    const status result = erase_in(e, r, err);
    if (result == OK || result == INTERRUPTED)
        return result;
    remaining_add(&e->result->remaining, e->arena,
                  (remaining_place){"repository", repository_path(r), err->message});
    return OK;
}
