/* The order of an erasure. Each part finds its own work from what is stored, so the same command
 * goes on from any point. */
#include "edit/erase/erasure.h"

#include "backup/repository/open.h"
#include "backup/stale_catalog.h"
#include "base/clock.h"
#include "base/text.h"
#include "edit/erase/expired.h"
#include "lake/catalog/upkeep.h"
#include "lake/files/data_path.h"
#include "lake/files/marker.h"
#include "lake/history/lineage.h"
#include "lake/state/erasures.h"
#include "lake/state/hold.h"
#include "os/disk.h"

#define BARRED "nothing was erased"
#define FOLDER_WAIT_US                                                                             \
    (SECOND_US / 5) /* for a writer that has made a folder and not yet its file */

enum {
    MOST_TOLD_PLACES = 100
};

void remaining_add(remaining_list *list, arena *a, remaining_place place) {
    list->names.arena = a;
    if (!hash_set_add(&list->names, hash_text(place.name)))
        return;
    LIST_ADD(
        a, list,
        (remaining_place){place.kind, arena_strdup(a, place.name), arena_strdup(a, place.reason)});
}

/* Guards */

static void bar(erasure *e, notice_level level, const char *reason) {
    e->result->barred = true;
    observer_tell(e->observer, level, NULL, BARRED ": %s", reason);
}

static status bar_for_review(erasure *e, const char *reason, error *err) {
    if (!e->settings->dry_run)
        TRY(lake_place_hold(e->lake, reason, err));
    bar(e, NOTICE_HOLD, lake_describe_hold(e->arena, &(lake_hold){reason, clock_now_us(), NONE}));
    return OK;
}

/* A flag does not hide the repository that the project or the lake names. */
static status open_repositories(repository_set *out, const erasure *e, error *err) {
    const settings *s = e->settings;
    for (setting_source source = FROM_FLAG; source >= FROM_POLICY; source--) {
        const rule *named = rules_find(&s->rules, &(rule){.option = repo_options}, source);
        if (!named || !named->typed)
            continue;
        repository *r;
        TRY(repository_open_at(&r, e->arena, s, named->typed, source == FROM_PROJECT, err));
        bool known = false;
        for (size_t i = 0; i < out->count; i++)
            known |= text_equal(repository_path(out->items[i]), repository_path(r));
        if (!known)
            LIST_ADD(e->arena, out, r);
    }
    return OK;
}

static status check_backups(repository_set *repositories, erasure *e, error *err) {
    const char *staleness = NULL;
    status result = open_repositories(repositories, e, err);
    for (size_t i = 0; result == OK && !staleness && i < repositories->count; i++)
        result = stale_catalog_find(&staleness, e->arena, e->lake, repositories->items[i], err);
    if (result == INTERRUPTED || result == INVALID)
        return result;
    if (result != OK)
        bar(e, NOTICE_NO_BACKUP, err->message);
    return staleness ? bar_for_review(e, staleness, err) : OK;
}

static status check_guards(repository_set *repositories, erasure *e, error *err) {
    lake_hold hold;
    TRY(lake_read_hold(&hold, e->arena, e->lake, err));
    if (hold.reason) {
        bar(e, NOTICE_HOLD, lake_describe_hold(e->arena, &hold));
        return OK;
    }
    if (e->settings->doubt) {
        bar(e, NOTICE_PROBLEM, e->settings->doubt);
        return OK;
    }
    if (lake_confirm_data_path(e->lake, err) != OK) {
        TRY(err->code == NOT_FOUND ? OK : error_code(err));
        bar(e, NOTICE_PROBLEM, err->message);
        return OK;
    }
    lake_marker marker;
    TRY(lake_read_marker(&marker, e->arena, e->lake, err));
    return marker.rival ? bar_for_review(e, marker.rival, err)
                        : check_backups(repositories, e, err);
}

/* The lake */

/* A name that nothing knows is left for the search of the catalog to refuse. */
static status admit_expired_table(erasure *e, const repository_set *repositories, error *err) {
    int64_list ids;
    const char *table;
    const status known =
        lake_find_namesakes(&ids, &table, e->arena, e->lake, e->request.table, err);
    if (known != NOT_FOUND)
        return known;
    TRY(expired_find_table(&table, e->arena, e->lake, repositories, &e->request, err));
    if (table) {
        e->request.table = table;
        LIST_ADD(e->arena, &e->request.also_table_ids, NONE);
    }
    return OK;
}

static stray_search search_of(const erasure *e) {
    const settings *s = e->settings;
    const rulebook book = policy_rulebook(s, e->lake);
    const rule orphans = rule_for_lake(&book, rule_option("orphan_older_than"));
    const rule lock = rule_for_lake(&book, rule_option("lock_retention"));
    return (stray_search){.request = &e->request,
                          .table = e->result->erased.table,
                          .rows = &e->result->erased.on_record,
                          .replaced = &e->result->erased.replaced,
                          .orphan_us = s->no_writers ? 0 : MAX(orphans.value.number, HOUR_US),
                          .lock_retention_us = lock.typed ? lock.value.number : 0,
                          .force_orphans = s->force_orphans};
}

static bool has_table_in(const lake *l, const char *folder) {
    for (size_t i = 0; i < l->tables.count; i++)
        if (text_equal(l->tables.items[i].folder, folder))
            return true;
    return false;
}

/* The name of a partition's folder is a value. */
static status remove_empty_partitions(erasure *e, error *err) {
    SCRATCH(a);
    text_list empty = {0};
    const int64_list *ids = &e->request.also_table_ids;
    for (size_t i = 0; i < ids->count; i++) {
        const lake_table *table = lake_find_table(e->lake, ids->items[i]);
        if (table && table->folder && store_traits_of(table->folder)->has_folders &&
            text_starts_with(table->folder, e->lake->data_path))
            TRY(disk_find_empty_folders(&empty, a, table->folder, '=', err));
    }
    const char *former =
        arena_printf(a, "%s%s", e->lake->data_path, expired_folder(a, e->result->erased.table));
    if (!has_table_in(e->lake, former) && store_traits_of(former)->has_folders)
        TRY(disk_find_empty_folders(&empty, a, former, '=', err));
    if (empty.count > 0 && !e->settings->no_writers)
        clock_sleep_us(FOLDER_WAIT_US);
    for (size_t i = 0; i < empty.count; i++)
        if (disk_remove_folder(empty.items[i], err) != OK)
            remaining_add(&e->result->remaining, e->arena,
                          (remaining_place){"file", empty.items[i], err->message});
    return OK;
}

static status delete_files(erasure *e, error *err) {
    erase_result *out = e->result;
    const stray_search search = search_of(e);
    TRY(erase_strays(&out->files_deleted, &out->remaining, e->arena, e->lake, &search, e->observer,
                     err));
    TRY(lake_forget_erased_files(e->lake, err));
    return remove_empty_partitions(e, err);
}

static void add_places(erasure *e, const erase_outcome *found) {
    for (size_t i = 0; i < found->remaining.count; i++) {
        const erase_place *place = &found->remaining.items[i];
        remaining_add(&e->result->remaining, e->arena,
                      (remaining_place){"lake", place->name, place->reason});
    }
}

static status foresee(erasure *e, error *err) {
    erase_result *out = e->result;
    stray_search search = search_of(e);
    search.action = STRAYS_FORESEE;
    add_places(e, &out->erased);
    for (size_t i = 0; i < out->erased.replaced.count; i++)
        out->files_deleted += text_starts_with(out->erased.replaced.items[i], e->lake->data_path);
    return erase_strays(&out->files_deleted, &out->remaining, e->arena, e->lake, &search,
                        e->observer, err);
}

/* The catalog comes last, so that a file which is committed meanwhile is seen in either. */
static status search_again(erasure *e, error *err) {
    erase_result *out = e->result;
    stray_search search = search_of(e);
    search.action = STRAYS_NAME;
    TRY(erase_strays(&out->files_deleted, &out->remaining, e->arena, e->lake, &search, e->observer,
                     err));
    SCRATCH(a);
    erase_outcome found;
    TRY(erase_find(&found, a, e->lake, &e->request, e->observer, err));
    add_places(e, &found);
    add_places(e, &out->erased);
    if (found.versions > 0)
        remaining_add(
            &out->remaining, e->arena,
            (remaining_place){"lake", found.table,
                              "it still has such a row, or has got one since; run again"});
    return OK;
}

static status compact_catalog(erasure *e, error *err) {
    int64_t freed_bytes;
    const status result =
        e->lake->catalog_file ? lake_vacuum(&freed_bytes, e->lake, VACUUM_NOW, err) : OK;
    if (result == OK || result == INTERRUPTED)
        return result;
    error_prefix(err, "it was not compacted, so its free pages may keep old values");
    remaining_add(&e->result->remaining, e->arena,
                  (remaining_place){"catalog", e->lake->label, err->message});
    return OK;
}

static void name_versions(erasure *e, store *s, const char *path) {
    if (store_keeps_versions(s, path))
        LIST_ADD(e->arena, &e->result->beyond_reach,
                 arena_printf(e->arena, "the old object versions that %s keeps", path));
}

static void name_beyond_reach(erasure *e, const repository_set *repositories) {
    text_list *list = &e->result->beyond_reach;
    name_versions(e, e->lake->store, e->lake->data_path);
    for (size_t i = 0; i < repositories->count; i++)
        name_versions(e, repository_store(repositories->items[i]),
                      repository_path(repositories->items[i]));
    if (!e->lake->catalog_file)
        LIST_ADD(e->arena, list, "the database server's log, dead tuples and own backups");
    if (repositories->count == 0)
        LIST_ADD(e->arena, list, "any backups, as no repository is known; give --repo");
    LIST_ADD(e->arena, list, "copies, shares, exports, disk snapshots and other tables");
}

static void tell_remaining(const erasure *e) {
    const remaining_list *places = &e->result->remaining;
    for (size_t i = 0; i < MIN(places->count, MOST_TOLD_PLACES); i++)
        observer_tell(e->observer, NOTICE_PROBLEM, NULL, "%s %s %s: %s", places->items[i].kind,
                      places->items[i].name, e->settings->dry_run ? "would remain" : "remains",
                      places->items[i].reason);
    if (places->count > MOST_TOLD_PLACES)
        observer_tell(e->observer, NOTICE_PROBLEM, NULL, "%zu more places remain; --json has all",
                      places->count - MOST_TOLD_PLACES);
}

static status follow_up(erasure *e, const repository_set *repositories, error *err) {
    const bool dry_run = e->settings->dry_run;
    TRY(dry_run ? foresee(e, err) : delete_files(e, err));
    for (size_t i = 0; i < repositories->count; i++)
        TRY(erase_in_backups(e, repositories->items[i], err));
    if (dry_run)
        return OK;
    TRY(search_again(e, err));
    return compact_catalog(e, err);
}

status erase_lake(erase_result *out, arena *a, settings *s, const erase_options *options,
                  observer *o, error *err) {
    *out = (erase_result){0};
    erasure e = {.arena = a,
                 .settings = s,
                 .observer = o,
                 .request = {.table = options->table,
                             .where = options->where,
                             .threads = (int)s->threads,
                             .memory_bytes = s->memory_bytes},
                 .replaces_backups = options->backups,
                 .result = out};
    TRY(policy_open_lake(&e.lake, a, s, s->dry_run ? LAKE_READ : LAKE_MAINTAIN, err));
    if (e.lake->delegated)
        return fail(err, UNSUPPORTED,
                    "erase writes the catalog itself, and only DuckDB's extension reaches %s",
                    e.lake->label);
    if (options->backups && !s->repo)
        return fail(err, INVALID, "--backups needs a repository; give --repo PATH");
    repository_set repositories = {0};
    TRY(check_guards(&repositories, &e, err));
    TRY(admit_expired_table(&e, &repositories, err));
    erase_outcome found;
    TRY(s->dry_run || out->barred ? erase_find(&found, a, e.lake, &e.request, o, err)
                                  : erase_rows(&found, a, e.lake, &e.request, o, err));
    if (out->barred) {
        out->erased = (erase_outcome){.table = found.table, .snapshot = NONE};
        remaining_add(&out->remaining, a, (remaining_place){"lake", found.table, BARRED});
        return OK;
    }
    out->erased = found;
    for (size_t i = 0; i < found.table_ids.count; i++)
        LIST_ADD(a, &e.request.also_table_ids, found.table_ids.items[i]);
    name_beyond_reach(&e, &repositories);
    const status result = follow_up(&e, &repositories, err);
    tell_remaining(&e);
    if (result == OK)
        return OK;
    remaining_add(&out->remaining, a, (remaining_place){"lake", found.table, "it was cut short"});
    return fail(err, result == INVALID ? FAILED : result, "%s; the same command goes on from here",
                arena_strdup(a, err->message));
}
