/* Copies a lake. The source's catalog is read once, into a draft. Then come the objects that the
 * draft names, then the draft itself in one transaction, and only then the removal of what it no
 * longer names. So the target is at each moment the earlier copy or the new one. */
#include "share/copy/parts.h"

#include "base/stop.h"
#include "base/text.h"
#include "lake/catalog/transfer.h"
#include "lake/files/data_path.h"
#include "lake/files/inventory.h"
#include "lake/files/marker.h"
#include "lake/state/hold.h"
#include "sql/duckdb/extras.h"
#include "sql/same_catalog.h"

#define MOVED "the catalog has moved to " /* begins the reason of the old one's hold */
#define CATALOG_BYTES (INT64_C(96) << 20)

enum {
    MOST_ATTEMPTS = 10,
    /* More than this is not copied while the target's readers are shut out. */
    BRIEF_OBJECTS = 200,
    BRIEF_BYTES = 64 << 20,
};

static status open_source(lake **out, arena *session, copier *c, lake_mode mode, error *err) {
    TRY(policy_open_lake(out, session, c->from, mode, err));
    lake *source = *out;
    c->source_label = arena_strdup(c->arena, source->label);
    if (source->managed)
        return fail(err, UNSUPPORTED,
                    "MotherDuck manages the files of %s, so they are out of reach", source->label);
    TRY(lake_require_anchor(source, NULL, err));
    TRY(store_resolve(&c->source_path, c->arena, source->store, source->data_path, err));
    c->source_path = arena_strdup(c->arena, c->source_path);
    return OK;
}

static status export_source(sql **db, copier *c, lake *source, error *err) {
    scratch *space;
    TRY(scratch_open(&space, c->arena, err));
    TRY(lake_storage_version(&c->storage_version, c->arena, source, err));
    const bool newer =
        text_equal(sql_duckdb_release_of_storage(c->storage_version), SQL_DUCKDB_NEWER);
    const sql_config file = {.dialect = SQL_DUCKDB,
                             .target = scratch_file(space, c->arena, ".duckdb"),
                             .create = true,
                             .disposable = true,
                             .small_blocks = true,
                             .storage_version = newer ? c->storage_version : NULL,
                             .memory_bytes = CATALOG_BYTES,
                             .temp_folder = scratch_folder(space)};
    TRY(sql_open(db, c->arena, &file, err));
    return lake_export_catalog(*db, source, err);
}

static status open_draft(copier *c, sql *db, const char *data_path, error *err) {
    const lake_config config = {.data_path = data_path, .storage = c->address.storage};
    TRY(lake_open_copy(&c->draft, c->arena, db, &config, err));
    c->result->data_path = arena_strdup(c->kept, c->draft->data_path);
    c->result->created = !c->target;
    lake_head head;
    TRY(lake_read_head(&head, c->draft, err));
    c->result->snapshot = head.snapshot;
    return target_judge(c, err);
}

/* Copying the files too. */

static status prepare(copier *c, error *err) {
    SCRATCH(session);
    lake *source;
    sql *db;
    TRY(open_source(&source, session, c, LAKE_READ, err));
    TRY(export_source(&db, c, source, err));
    arena_free(session);
    TRY(target_open(c, err));
    const char *path = c->to->data_path;
    if (!path && c->target)
        path = lake_get_option(c->target, NULL, "data_path");
    if (!path || !*path)
        return fail(err, INVALID,
                    "--data-path PATH is missing; say where the files are to go, or give "
                    "--catalog-only to leave them where they are");
    TRY(open_draft(c, db, arena_strdup(c->arena, path), err));
    return site_survey(c, err);
}

static bool would_keep_readers_waiting(const copier *c) {
    return c->target && c->target->catalog_file && sql_dialect_of(c->target->db) == SQL_DUCKDB &&
           (c->absent_objects > BRIEF_OBJECTS || c->absent_bytes > BRIEF_BYTES);
}

static status copy_whole(bool *done, copier *c, bool is_first, error *err) {
    TRY(prepare(c, err));
    if (c->to->dry_run) {
        TRY(objects_copy(done, c, err));
        return site_tidy(c, err);
    }
    TRY(site_write_journal(c, err));
    /* Its lock goes with it, so the next attempt must look at everything again. */
    const bool lets_go = is_first && would_keep_readers_waiting(c);
    if (lets_go) {
        arena_free(c->target_session);
        c->to->wait_us = MAX(c->to->wait_us, REOPEN_WAIT_US);
    }
    TRY(objects_copy(done, c, err));
    *done = *done && !lets_go;
    if (!*done)
        return OK;
    TRY(stop_check(err));
    TRY(target_commit(c, err));
    TRY(target_write_marker(c, err));
    return site_tidy(c, err);
}

/* Moving just the catalog. The old one is on hold before the new one exists, so that at no moment
 * both may delete. */

static status require_ownership(const copier *c, lake *source, error *err) {
    const char *given = c->source_path;
    if (c->to->data_path)
        TRY(store_resolve(&given, c->arena, source->store,
                          arena_printf(c->arena, "%s%s", c->to->data_path,
                                       text_ends_with(c->to->data_path, "/") ? "" : "/"),
                          err));
    if (!text_equal(store_respell(c->arena, source->store, given, c->source_path), c->source_path))
        return fail(err, INVALID,
                    "--catalog-only leaves the files in %s, but the target's data path is %s; "
                    "leave out one of the two",
                    c->source_path, given);
    lake_marker marker;
    TRY(lake_read_marker(&marker, c->arena, source, err));
    if (marker.rival && c->target)
        TRY(lake_read_marker(&marker, c->arena, c->target, err));
    return marker.rival ? fail(err, INVALID, "%s: %s", c->source_label, marker.rival) : OK;
}

/* The new catalog may have deleted files without a commit, and the old one would name them again.
 */
static status require_all_files(const copier *c, error *err) {
    lake_totals totals;
    TRY(lake_count(&totals, c->target, err));
    SCRATCH(a);
    inventory *files;
    const char *example;
    TRY(inventory_open(&files, a, c->draft, err));
    if (totals.live_files + totals.history_files >= c->earlier.files &&
        inventory_missing(files, &example) == 0)
        return OK;
    return fail(err, INVALID,
                "files that %s names have been given up since it moved to %s, so it cannot be "
                "copied again",
                c->source_label, c->result->label);
}

static status hand_over(copier *c, lake *source, error *err) {
    lake_hold before;
    TRY(lake_read_hold(&before, c->arena, source, err));
    if (before.reason && text_starts_with(before.reason, MOVED))
        TRY(lake_withdraw_hold(c->draft, err));
    TRY(lake_place_hold(source, arena_printf(c->arena, MOVED "%.900s", c->result->label), err));
    const status result = target_commit(c, err);
    const bool refused = (result == INVALID || result == UNSUPPORTED) && !c->committed;
    error ignored; /* the hold then stays, which loses nothing */
    if (refused && !before.reason)
        (void)lake_withdraw_hold(source, &ignored);
    return result == OK ? target_write_marker(c, err) : result;
}

static status move_catalog(copier *c, error *err) {
    lake *source;
    sql *db;
    TRY(open_source(&source, c->arena, c, c->to->dry_run ? LAKE_READ : LAKE_MAINTAIN, err));
    TRY(target_open(c, err));
    TRY(require_ownership(c, source, err));
    TRY(export_source(&db, c, source, err));
    TRY(open_draft(c, db, c->source_path, err));
    TRY(c->target ? require_all_files(c, err) : lake_confirm_data_path(source, err));
    return c->to->dry_run ? OK : hand_over(c, source, err);
}

/* Only a report depends on it, so a source that is busy is no failure. */
static int64_t newest_snapshot(settings *source) {
    SCRATCH(a);
    error ignored;
    lake *l;
    lake_head head;
    if (policy_open_lake(&l, a, source, LAKE_READ, &ignored) != OK ||
        lake_read_head(&head, l, &ignored) != OK)
        return NONE;
    return head.snapshot;
}

static status attempt(bool *done, copier c, bool is_first, error *err) {
    SCRATCH(a);
    SCRATCH(target_session);
    c.arena = a;
    c.target_session = target_session;
    *done = true;
    return c.catalog_only ? move_catalog(&c, err) : copy_whole(done, &c, is_first, err);
}

status copy_lake(copy_result *out, arena *a, settings *source, settings *target, bool catalog_only,
                 observer *o, error *err) {
    *out = (copy_result){.snapshot = NONE, .source_snapshot = NONE};
    if (sql_same_catalog(source->lake, source->metadata_schema, target->lake,
                         target->metadata_schema))
        return fail(err, INVALID, "--to names the lake itself; give another catalog");
    const copier start = {.from = source,
                          .to = target,
                          .catalog_only = catalog_only,
                          .observer = o,
                          .result = out,
                          .address = {.address = target->lake,
                                      .metadata_schema = target->metadata_schema,
                                      .storage = settings_storage(target),
                                      .memory_bytes = CATALOG_BYTES},
                          .lost_ids = NEW(a, int64_list),
                          .kept = a};
    bool done = false;
    for (int tries = 0; !done && tries < MOST_ATTEMPTS; tries++)
        TRY(attempt(&done, start, tries == 0, err));
    if (!done)
        return fail(err, CONFLICT,
                    "the source keeps deleting files before they are copied; give it a longer "
                    "--cleanup-older-than, and copy again");
    out->source_snapshot = newest_snapshot(source);
    return OK;
}
