/* Whoever reads the target may list its data path and copy its catalog, so neither may hold more
 * than the share. All files in the published folder are the share's, and no writer adds one while
 * the lock is held, so those that the catalog does not name go at once. */
#include "share/publish/target.h"

#include "base/clock.h"
#include "base/text.h"
#include "compact/work/stats.h"
#include "lake/catalog/create.h"
#include "lake/catalog/transfer.h"
#include "lake/files/data_path.h"
#include "lake/history/snapshots.h"
#include "lake/state/hold.h"
#include "policy/policy.h"
#include "sql/same_catalog.h"

#include <inttypes.h>

static status check_apart(arena *a, const char *data_path, lake *source, error *err) {
    const char *catalog = "";
    if (source->catalog_file)
        TRY(store_resolve(&catalog, a, source->store, source->catalog_file, err));
    data_path = store_respell(a, source->store, data_path, source->data_path);
    bool overlaps = text_starts_with(data_path, source->data_path) ||
                    text_starts_with(source->data_path, data_path) ||
                    text_starts_with(catalog, data_path);
    for (size_t i = 0; i < source->tables.count; i++) {
        const char *folder = source->tables.items[i].folder;
        overlaps |= folder &&
                    text_starts_with(store_respell(a, source->store, folder, data_path), data_path);
    }
    if (overlaps)
        return fail(err, INVALID,
                    "the target's data path %s overlaps the source's files or catalog; give it a "
                    "folder of its own",
                    data_path);
    return OK;
}

static status refuse_lake_file(void *context, const store_object *object, error *err) {
    const char *name = path_name(object->path);
    if (!text_ends_with(name, ".parquet") && !text_starts_with(name, LAKE_MARKER_PREFIX))
        return OK;
    return fail(err, INVALID,
                "%s holds other data, such as %s, which readers of the share would see; give the "
                "target an empty data_path",
                (const char *)context, object->path);
}

static status create(const settings *s, lake_config config, lake *source, error *err) {
    SCRATCH(a);
    if (!s->data_path || !*s->data_path)
        return fail(err, INVALID, "the lake %s does not exist; give it a data_path to have it made",
                    s->lake_name);
    const char *slash = text_ends_with(s->data_path, "/") ? "" : "/";
    TRY(store_resolve(&config.data_path, a, source->store,
                      arena_printf(a, "%s%s", s->data_path, slash), err));
    TRY(check_apart(a, config.data_path, source, err));
    const status listed = store_list(source->store, config.data_path, refuse_lake_file,
                                     (void *)config.data_path, err);
    if (listed != NOT_FOUND)
        TRY(listed);
    return lake_create(&config, source->encrypted, err);
}

static status check_contents(publication *last, arena *a, lake *l, const char *owner, error *err) {
    TRY(lake_read_publication(last, a, l, err));
    if (last->owner && !text_equal(last->owner, owner))
        return fail(err, INVALID,
                    "%s belongs to a share of another name or source; give this one a new lake",
                    l->label);
    const char *stranger;
    TRY(lake_find_unpublished(&stranger, a, l, !last->owner, err));
    if (stranger)
        return fail(err, INVALID,
                    "%s holds %s, which publish did not make, and a target keeps nothing but its "
                    "share; give the share a new lake",
                    l->label, stranger);
    return OK;
}

status published_open(lake **out, publication *last, arena *a, settings *s,
                      const settings *of_source, lake *source, const char *owner, error *err) {
    const bool one_file = source->catalog_file != NULL; /* which a reader gets whole */
    if (sql_same_catalog(s->lake, one_file ? NULL : s->metadata_schema, of_source->lake,
                         one_file ? NULL : of_source->metadata_schema))
        return fail(err, INVALID, "the target %s has the source's catalog; give it one of its own",
                    s->lake_name);
    const lake_config config = {.address = s->lake, .metadata_schema = s->metadata_schema};
    bool exists;
    TRY(lake_exists(&exists, &config, err));
    if (!exists)
        TRY(create(s, config, source, err));
    TRY(policy_open_lake(out, a, s, LAKE_MAINTAIN, err));
    TRY(check_apart(a, (*out)->data_path, source, err));
    TRY(check_contents(last, a, *out, owner, err));
    return lake_require_anchor(*out, NULL, err);
}

static void add_to_summary(table_summary *summary, const stored_file *file) {
    summary->rows += file->rows;
    summary->bytes += file->bytes;
}

/* Ended files count, so DuckDB answers min and max from the bounds only while they are exact. */
status published_summarize(published_table *table, arena *a, lake *l, int64_t oldest, error *err) {
    file_list files = {0};
    if (table->id != NONE)
        TRY(lake_read_table_files(&files, a, l, table->id, err));
    LIST(data_file *) seen = {0};
    for (size_t i = 0; i < files.count; i++)
        if (files.items[i].file.end == NONE || files.items[i].file.end > oldest)
            LIST_ADD(a, &seen, &files.items[i]);
    if (seen.count)
        TRY(lake_read_stats(seen.items, seen.count, a, l, err));
    LIST(const stats_list *) parts = {0};
    table_summary *summary = &table->summary;
    *summary = (table_summary){0};
    for (size_t i = 0; i < seen.count; i++) {
        LIST_ADD(a, &parts, &seen.items[i]->stats);
        add_to_summary(summary, &seen.items[i]->file);
    }
    for (size_t i = 0; i < table->files.count; i++) {
        LIST_ADD(a, &parts, &table->files.items[i].stats);
        add_to_summary(summary, &table->files.items[i].data);
    }
    if (parts.count)
        summary->bounds = stats_combine(a, table->columns, parts.items, parts.count);
    return OK;
}

/* The newest snapshot that is old enough and that no pin comes before; NONE if it is the first. */
static status choose_oldest_kept(int64_t *kept, lake *l, int64_t age_us, observer *o, error *err) {
    SCRATCH(a);
    timeline line;
    TRY(lake_read_timeline(&line, a, l, err));
    const int64_t latest_us = age_us ? clock_now_us() - age_us : INT64_MAX;
    const int64_t *time_us = line.times_us.items, first = line.ids.items[0].first;
    *kept = first;
    for (size_t i = 0; i < line.ids.count; i++)
        for (int64_t id = line.ids.items[i].first; id <= line.ids.items[i].last; id++)
            if (*time_us++ <= latest_us)
                *kept = id;
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    for (size_t i = 0; i < pins.count; i++) {
        if (pins.items[i].lost || pins.items[i].snapshot >= *kept)
            continue;
        *kept = pins.items[i].snapshot;
        observer_tell(o, NOTICE_PROBLEM, NULL,
                      "the target's pin \"%s\" keeps what has left the share; unpin it",
                      pins.items[i].name);
    }
    if (*kept == first)
        *kept = NONE;
    return OK;
}

static status purge_history(lake *l, int64_t oldest_kept, error *err) {
    SCRATCH(a);
    purge plan;
    TRY(lake_plan_purge(&plan, a, l, oldest_kept, err));
    TRY(lake_load_tables(l, err));
    for (size_t i = 0; i < plan.thinned.count; i++) {
        published_table *t = &plan.thinned.items[i];
        const lake_table *table = lake_find_table(l, t->id);
        if (!table)
            return fail(err, CORRUPT, "%s has files of no table; run `dredge check`", l->label);
        table_layout *layout;
        TRY(lake_read_layout(&layout, a, l, table, err));
        TRY(layout_columns(&t->columns, layout, layout->eras.count - 1, err));
        TRY(published_summarize(t, a, l, oldest_kept, err));
    }
    return lake_purge(l, &plan, err);
}

typedef struct listing {
    arena *arena;
    text_list paths;
} listing;

static status note_file(void *context, const store_object *object, error *err) {
    (void)err;
    listing *found = context;
    if (text_starts_with(path_name(object->path), "ducklake-"))
        LIST_ADD(found->arena, &found->paths, arena_strdup(found->arena, object->path));
    return OK;
}

static status delete_unnamed_files(lake *l, observer *o, error *err) {
    SCRATCH(a);
    listing found = {.arena = a};
    const status listed = store_list(l->store, lake_published_folder(a, l), note_file, &found, err);
    if (listed != OK)
        return listed == NOT_FOUND ? OK : listed;
    text_list named;
    TRY(lake_list_file_names(&named, a, l, false, err));
    LIST(store_removal) unnamed = {0};
    for (size_t i = 0; i < found.paths.count; i++)
        if (!text_list_has(&named, path_name(found.paths.items[i])))
            LIST_ADD(a, &unnamed, (store_removal){.path = found.paths.items[i]});
    if (unnamed.count)
        TRY(store_remove(l->store, a, unnamed.items, unnamed.count, err));
    for (size_t i = 0; i < unnamed.count; i++)
        if (unnamed.items[i].outcome != OK && unnamed.items[i].outcome != NOT_FOUND)
            observer_tell(o, NOTICE_PROBLEM, NULL, "rows that have left the share remain in %s: %s",
                          unnamed.items[i].path, unnamed.items[i].message);
    return OK;
}

status published_tidy(lake *l, int64_t age_us, observer *o, error *err) {
    SCRATCH(a);
    lake_hold hold;
    TRY(lake_read_hold(&hold, a, l, err));
    if (hold.reason) {
        observer_tell(o, NOTICE_HOLD, NULL, "the target keeps what has left the share. %s",
                      lake_describe_hold(a, &hold));
        return OK;
    }
    int64_t oldest_kept;
    TRY(choose_oldest_kept(&oldest_kept, l, age_us, o, err));
    if (oldest_kept != NONE)
        TRY(purge_history(l, oldest_kept, err));
    TRY(delete_unnamed_files(l, o, err));
    publication record;
    TRY(lake_read_publication(&record, a, l, err));
    return record.unscrubbed ? lake_scrub(l, err) : OK;
}
