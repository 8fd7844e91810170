/* Decides whether a data path is free for a restore. Two lakes in one data path delete each other's
 * files, and a finished copy looks just like an interrupted one, so a restore leaves a claim there
 * until its catalog exists. */
#include "backup/restore/parts.h"

#include "base/crypto.h"
#include "base/text.h"
#include "lake/catalog/transfer.h"
#include "lake/files/inventory.h"
#include "sql/address.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define CLAIM_PREFIX ".dredge-restore-"

static const char *resolved(const restore_site *site, const char *path) {
    error ignored;
    const char *full;
    return store_resolve(&full, site->arena, site->copy->store, path, &ignored) == OK ? full : path;
}

static bool is_source_catalog(const restore_site *site, const char *label) {
    const char *ours = site->settings->target.metadata_schema;
    const char *theirs = site->backup->metadata_schema;
    return text_equal(label, site->backup->lake_label) &&
           text_equal(ours ? ours : "", theirs ? theirs : "");
}

static status name_claim(restore_site *site, error *err) {
    const lake_config *target = &site->settings->target;
    sql_config address = {0};
    const char *label;
    TRY(sql_parse_address(&address, &label, site->arena, target->address, err));
    site->replaces_source = site->in_place || is_source_catalog(site, label);
    if (sql_is_file(&address)) {
        const char *file = resolved(site, address.target);
        const int kind_bytes = (int)(strlen(label) - MIN(strlen(address.target), strlen(label)));
        site->replaces_source |=
            is_source_catalog(site, arena_printf(site->arena, "%.*s%s", kind_bytes, label, file));
        label = file;
        if (text_starts_with(site->copy->data_path, arena_printf(site->arena, "%s/", label)))
            return fail(err, INVALID,
                        "%s cannot be both the catalog's file and a folder of the data path; give "
                        "another --to",
                        label);
    }
    const char *owner = arena_printf(site->arena, "%s %s", label,
                                     target->metadata_schema ? target->metadata_schema : "");
    site->claim = arena_printf(site->arena, "%s" CLAIM_PREFIX "%016" PRIx64, site->copy->data_path,
                               crypto_hash64(owner, strlen(owner)));
    return OK;
}

/* A backup keeps no password, so the source's server may refuse. Only the user can tell then. */
static status require_source_gone(const restore_site *site, error *err) {
    const char *path = site->copy->data_path, *label = site->backup->lake_label;
    const lake_config source = {.address = label, .metadata_schema = site->backup->metadata_schema};
    if (is_source_catalog(site, site->label))
        return OK; /* the target was found empty */
    bool exists = false;
    error why;
    const status looked = lake_exists(&exists, &source, &why);
    if (looked != OK && !site->settings->reuse_files)
        return fail(err, INVALID,
                    "%s is the data path of %s, which may still exist; give another --data-path, "
                    "or --reuse-files if that catalog is gone for good (%s)",
                    path, label, why.message);
    if (looked == OK && exists)
        return fail(err, INVALID,
                    "%s is the data path of %s, which still exists, and each lake would delete the "
                    "other's files; move that catalog away, or give another --data-path",
                    path, label);
    return OK;
}

static bool overlap(const char *one, const char *other) {
    return text_starts_with(one, other) || text_starts_with(other, one);
}

status restore_site_open(restore_site *site, const repository *r, observer *o, error *err) {
    const char *path = site->copy->data_path, *label = site->backup->lake_label;
    const char *source = site->backup->data_path;
    source = store_traits_of(source)->has_links ? resolved(site, source) : source;
    source = store_respell(site->arena, site->copy->store, source, path);
    site->in_place = text_equal(path, source);
    if (!site->in_place && overlap(path, source))
        return fail(err, INVALID,
                    "%s overlaps the source's data path %s, so one lake could delete the other's "
                    "files; give another --data-path",
                    path, source);
    if (!site->in_place &&
        overlap(path, store_respell(site->arena, site->copy->store, repository_path(r), path)))
        return fail(err, INVALID, "%s overlaps the repository %s; give another --data-path", path,
                    repository_path(r));
    if (site->in_place)
        TRY(require_source_gone(site, err));
    if (site->in_place)
        observer_tell(o, NOTICE_INFO, NULL,
                      "%s is the data path of the source, %s. That lake must be gone for good, or "
                      "each will delete the other's files",
                      path, label);
    return name_claim(site, err);
}

static bool could_be_of_a_lake(const char *path) {
    const char *suffix = strrchr(path_name(path), '.');
    return suffix && (strcasecmp(suffix, ".parquet") == 0 || strcasecmp(suffix, ".puffin") == 0);
}

typedef struct site_listing {
    restore_site *site;
    relocation *relocation;
    const char *example; /* of another restore's claim, or a file that may be a lake's */
    bool claimed;
} site_listing;

static status note_found(void *context, const store_object *object, error *err) {
    site_listing *listing = context;
    restore_site *site = listing->site;
    const char *path = object->path + strlen(site->copy->data_path);
    if (text_equal(object->path, site->claim)) {
        listing->claimed = true;
        return OK;
    }
    if (text_starts_with(path_name(path), ".") && text_ends_with(path, ".partial"))
        LIST_ADD(site->arena, &site->leftovers,
                 (store_removal){.path = arena_strdup(site->arena, object->path)});
    if (!listing->example && (could_be_of_a_lake(path) || text_starts_with(path, CLAIM_PREFIX)))
        listing->example = arena_strdup(site->arena, path);
    return relocation_found(listing->relocation, path, object->bytes, err);
}

status restore_site_list(restore_site *site, relocation *moves, error *err) {
    const char *path = site->copy->data_path;
    site_listing listing = {.site = site, .relocation = moves};
    const status listed = store_list(site->copy->store, path, note_found, &listing, err);
    if (listed != NOT_FOUND)
        TRY(listed);
    if (!listing.claimed && !site->in_place)
        site->leftovers.count = 0; /* no restore made them */
    if (listing.example && !listing.claimed && !site->in_place && !site->settings->reuse_files)
        return fail(err, INVALID,
                    "%s holds %s, which may be another lake's; give an empty --data-path, or "
                    "--reuse-files if no catalog uses what is there",
                    path, listing.example);
    return OK;
}

/* An interrupted rewind leaves files that no backup holds. */
static bool is_harmless(const restore_site *site, const char *path, bool rewinds) {
    return !could_be_of_a_lake(path) ||
           (rewinds && file_author_of(path_name(path), site->copy->mark) == AUTHOR_DREDGE);
}

status restore_site_judge(restore_site *site, relocation *moves, bool rewinds, observer *o,
                          error *err) {
    sql_rows *rows;
    TRY(relocation_strangers(&rows, site->arena, moves, err));
    int64_t later = 0;
    while (rows_next(rows)) {
        if (is_harmless(site, rows_text(rows, 0), rewinds))
            continue;
        if (!site->in_place)
            return fail(err, INVALID,
                        "%s holds %s, which is not of backup %s and may be another lake's; give an "
                        "empty --data-path",
                        site->copy->data_path, rows_text(rows, 0), site->backup->id);
        later++;
    }
    if (later)
        observer_tell(o, NOTICE_INFO, NULL,
                      "files in %s that are not of this backup: %" PRId64
                      ". They may hold later commits, and can be swept once the hold is released",
                      site->copy->data_path, later);
    return OK;
}

status restore_site_claim(restore_site *site, error *err) {
    if (site->in_place)
        return OK;
    store_file file = {.path = site->claim};
    TRY(store_stage(site->copy->store, site->arena, &file, err));
    FILE *empty = fopen(file.local, "we");
    if (!empty || fclose(empty) != 0)
        return fail_errno(err, "cannot create %s", site->claim);
    return store_publish(site->copy->store, &file, 1, err);
}

void restore_site_release(restore_site *site, observer *o) {
    if (!site->in_place)
        LIST_ADD(site->arena, &site->leftovers, (store_removal){.path = site->claim});
    if (!site->leftovers.count)
        return;
    store_removal *items = site->leftovers.items;
    error ignored;
    const status result =
        store_remove(site->copy->store, site->arena, items, site->leftovers.count, &ignored);
    for (size_t i = 0; i < site->leftovers.count; i++)
        if (result != OK || (items[i].outcome != OK && items[i].outcome != NOT_FOUND))
            observer_tell(o, NOTICE_INFO, NULL, "%s is no longer needed; remove it", items[i].path);
}
