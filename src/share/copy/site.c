/* The data path of a copy. Only a file that a copy wrote there is ever removed: one that the
 * target's catalog names, or the journal. The journal is written before any object and removed
 * last, so no interruption leaves a file that nothing accounts for. It also reserves the data path
 * for a catalog that does not exist yet. */
#include "share/copy/parts.h"

#include "backup/repository/content.h"
#include "base/crypto.h"
#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "lake/catalog/contents.h"
#include "lake/state/stored_rules.h"
#include "os/disk.h"
#include "sql/address.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define JOURNAL_PREFIX ".dredge-copy-"
#define JOURNAL_HEADER "dredge copy 1" /* it and each path end in a NUL */

static const char *resolved(const copier *c, const char *path) {
    error ignored;
    const char *full;
    return store_resolve(&full, c->arena, c->draft->store, path, &ignored) == OK ? full : path;
}

static status refuse_overlap(const copier *c, const char *what, const char *folder, error *err) {
    const char *path = c->draft->data_path;
    folder =
        resolved(c, arena_printf(c->arena, "%s%s", folder, text_ends_with(folder, "/") ? "" : "/"));
    folder = store_respell(c->arena, c->draft->store, folder, path);
    if (!text_starts_with(path, folder) && !text_starts_with(folder, path))
        return OK;
    return fail(err, INVALID,
                "%s overlaps the source's %s %s, so one could delete the other's files; give "
                "another --data-path, or --catalog-only to leave the files where they are",
                path, what, folder);
}

static status refuse_overlaps(const copier *c, error *err) {
    TRY(refuse_overlap(c, "data path", c->source_path, err));
    lake *source;
    TRY(lake_view_copy(&source, c->arena, c->draft, c->draft->db, c->source_path, err));
    for (size_t i = 0; i < source->tables.count; i++) {
        const char *folder = source->tables.items[i].folder;
        if (folder && !text_starts_with(folder, c->source_path))
            TRY(refuse_overlap(c, "table folder", folder, err));
    }
    stored_rules rules;
    TRY(lake_read_rules(&rules, c->arena, source, err));
    for (size_t i = 0; i < rules.count; i++)
        if (text_equal(rules.items[i].key, "repo") && *rules.items[i].value)
            TRY(refuse_overlap(c, "repository", rules.items[i].value, err));
    return OK;
}

static status name_journal(copier *c, error *err) {
    sql_config address = {0};
    const char *label, *schema = c->address.metadata_schema;
    TRY(sql_parse_address(&address, &label, c->arena, c->address.address, err));
    if (sql_is_file(&address))
        label = resolved(c, address.target);
    if (text_starts_with(c->draft->data_path, arena_printf(c->arena, "%s/", label)))
        return fail(err, INVALID,
                    "%s cannot be both the catalog's file and a folder of the data path; give "
                    "another --to",
                    label);
    const char *owner = arena_printf(c->arena, "%s %s", label, schema ? schema : "");
    c->journal = arena_printf(c->arena, "%s" JOURNAL_PREFIX "%016" PRIx64, c->draft->data_path,
                              crypto_hash64(owner, strlen(owner)));
    return OK;
}

static status read_journal(copier *c, const store_object *journal, error *err) {
    SCRATCH(a);
    store_file file = {.path = journal->path, .bytes = journal->bytes};
    TRY(store_fetch(c->draft->store, a, &file, 1, err));
    FILE *in = fopen(file.local, "re");
    if (!in)
        return fail_errno(err, "cannot read %s", file.path);
    char *path = NULL;
    size_t capacity = 0;
    status result = OK;
    if (getdelim(&path, &capacity, '\0', in) < 0 || !text_equal(path, JOURNAL_HEADER))
        result = fail(err, UNSUPPORTED, "%s is not of a format that this dredge knows; upgrade it",
                      file.path);
    while (result == OK && getdelim(&path, &capacity, '\0', in) > 0)
        result = mirror_add_owned(&c->mirror, path, err);
    if (result == OK && ferror(in))
        result = fail_errno(err, "cannot read %s", file.path);
    free(path);
    fclose(in);
    return result;
}

static status add_journal(copier *c, error *err) {
    store_object found;
    const status looked = store_stat(&found, c->draft->store, c->journal, err);
    c->has_journal = looked == OK;
    found.path = c->journal;
    return looked == OK ? read_journal(c, &found, err) : looked == NOT_FOUND ? OK : looked;
}

static status add_named_files(copier *c, error *err) {
    SCRATCH(a);
    SCRATCH(row);
    const char *root = c->target->data_path;
    sql_rows *rows;
    TRY(lake_read_named_files(&rows, a, c->target, err));
    for (named_file file; lake_next_named_file(&file, row, c->target, rows); arena_free(row))
        if (text_starts_with(file.path, root))
            TRY(mirror_add_owned(&c->mirror, file.path + strlen(root), err));
    return OK;
}

static bool is_utf8(const char *path) {
    return utf8_is_valid(path, strlen(path)); /* no catalog names any other */
}

static status note_source(void *context, const store_object *object, error *err) {
    copier *c = context;
    return is_utf8(object->path) ? mirror_add_source(&c->mirror, object->path, object->bytes, err)
                                 : OK;
}

static status note_found(void *context, const store_object *object, error *err) {
    copier *c = context;
    const char *path = object->path + strlen(c->draft->data_path);
    if (text_equal(object->path, c->journal) || !is_utf8(path))
        return OK;
    if (c->has_journal && *path_name(path) == '.' && text_ends_with(path, ".partial"))
        TRY(mirror_add_owned(&c->mirror, path, err)); /* of a copy that was killed */
    return mirror_add_found(&c->mirror, path, object->bytes, err);
}

static status list(copier *c, const char *folder, store_visitor visit, error *err) {
    const status listed = store_list(c->draft->store, folder, visit, c, err);
    return listed == NOT_FOUND ? OK : listed;
}

static status refuse_stranger(const copier *c, const char *path, error *err) {
    return fail(err, INVALID, "%s holds %s, which may be another lake's; give an empty --data-path",
                c->draft->data_path, path);
}

static status require_vacant(copier *c, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(mirror_strangers(&rows, a, &c->mirror, err));
    while (rows_next(rows)) {
        const char *path = rows_text(rows, 0), *suffix = strrchr(path_name(path), '.');
        const bool is_data =
            suffix && (strcasecmp(suffix, ".parquet") == 0 || strcasecmp(suffix, ".puffin") == 0);
        if (is_data || (text_starts_with(path_name(path), ".dredge-") &&
                        !text_starts_with(path_name(path), ".dredge-import-")))
            return refuse_stranger(c, path, err);
    }
    return OK;
}

static status count_needed(copier *c, error *err) {
    SCRATCH(a);
    sql_rows *rows;
    TRY(mirror_needed(&rows, a, &c->mirror, err));
    c->result->objects = c->result->bytes = 0;
    for (mirror_file file; mirror_next_needed(&file, rows);) {
        if (text_starts_with(file.source, c->draft->data_path))
            return fail(err, INVALID,
                        "the source uses %s, which lies in the copy's data path; give another "
                        "--data-path",
                        file.source);
        const bool absent = object_is_absent(c, &file);
        if (absent && file.found_bytes != NONE && !file.owned)
            return refuse_stranger(c, file.path, err);
        c->result->objects++;
        c->result->bytes += MAX(file.bytes, 0);
        c->absent_objects += absent;
        c->absent_bytes += absent ? MAX(file.bytes, 0) : 0;
    }
    return OK;
}

static status require_room(const copier *c, error *err) {
    int64_t free_bytes;
    TRY(store_free_bytes(&free_bytes, c->draft->store, c->draft->data_path, err));
    if (c->absent_bytes <= free_bytes)
        return OK;
    return fail(err, NO_SPACE, "the copy needs %s, but %s has %s free; make room",
                format_size(c->arena, c->absent_bytes), c->draft->data_path,
                format_size(c->arena, free_bytes));
}

status site_survey(copier *c, error *err) {
    TRY(refuse_overlaps(c, err));
    TRY(name_journal(c, err));
    TRY(mirror_begin(&c->mirror, c->arena, c->draft, err));
    TRY(add_journal(c, err));
    if (c->target)
        TRY(add_named_files(c, err));
    TRY(list(c, c->draft->data_path, note_found, err));
    TRY(list(c, c->source_path, note_source, err));
    TRY(mirror_apply(&c->mirror, c->source_path, err));
    if (!c->target)
        TRY(require_vacant(c, err));
    TRY(count_needed(c, err));
    TRY(mirror_surplus(&c->surplus, c->arena, &c->mirror, err));
    return require_room(c, err);
}

status site_write_journal(copier *c, error *err) {
    if (c->target && !c->absent_objects && rows_count(c->surplus) == 0)
        return OK;
    SCRATCH(a);
    sql_rows *rows;
    TRY(mirror_claims(&rows, a, &c->mirror, err));
    const char *local = scratch_file(c->draft->scratch, a, "");
    FILE *out = fopen(local, "we");
    if (!out)
        return fail_errno(err, "cannot create %s", local);
    fwrite(JOURNAL_HEADER, 1, sizeof JOURNAL_HEADER, out);
    while (rows_next(rows))
        fwrite(rows_text(rows, 0), 1, rows_bytes(rows, 0) + 1, out);
    const content journal = {.path = local, .local = local, .bytes = ftell(out)};
    const bool failed = ferror(out);
    if (fclose(out) != 0 || failed)
        return fail_errno(err, "cannot write %s", local);
    c->has_journal = true;
    return content_write(c->draft->store, a, &(content_copy){&journal, c->journal}, 1, err);
}

/* A partition's folder is named by a value, which may have been erased. */
static status remove_partition_folders(const copier *c, arena *a, const char *path, error *err) {
    const size_t root_bytes = strlen(c->draft->data_path);
    char *folder = arena_strdup(a, path);
    for (char *slash; (slash = strrchr(folder + root_bytes, '/'));) {
        *slash = '\0';
        if (!strchr(path_name(folder), '='))
            break;
        TRY(disk_remove_folder(folder, err));
    }
    return OK;
}

static status remove_all(copier *c, arena *a, store_removal *items, size_t count, error *err) {
    if (c->to->dry_run)
        return OK;
    TRY(store_remove(c->draft->store, a, items, count, err));
    for (size_t i = 0; i < count; i++)
        if (items[i].outcome != OK && items[i].outcome != NOT_FOUND)
            return fail(err, items[i].outcome,
                        "the copy is up to date, but %s; the same command tries again",
                        items[i].message);
    for (size_t i = 0; i < count && store_traits_of(items->path)->has_folders; i++)
        TRY(remove_partition_folders(c, a, items[i].path, err));
    return OK;
}

static status remove_batch(bool *more, copier *c, error *err) {
    SCRATCH(a);
    const char *root = c->draft->data_path;
    LIST(store_removal) batch = {0};
    while (batch.count < store_traits_of(root)->removal_batch && rows_next(c->surplus))
        LIST_ADD(a, &batch,
                 (store_removal){.path = arena_printf(a, "%s%s", root, rows_text(c->surplus, 0)),
                                 .bytes = rows_int(c->surplus, 1)});
    *more = batch.count == store_traits_of(root)->removal_batch;
    TRY(batch.count ? remove_all(c, a, batch.items, batch.count, err) : OK);
    c->result->objects_removed += (int64_t)batch.count;
    for (size_t i = 0; c->observer->wants_details && i < batch.count; i++)
        c->observer->file(
            c->observer, &(file_event){"deleted", NULL, batch.items[i].path, batch.items[i].bytes});
    return stop_check(err);
}

status site_tidy(copier *c, error *err) {
    if (c->own_hold && rows_count(c->surplus) > 0) {
        observer_tell(c->observer, NOTICE_HOLD, NULL,
                      "%s is on hold, so it keeps %" PRId64 " files that have left the source; "
                      "end the hold with `dredge queue LAKE --release`, and copy again",
                      c->result->label, rows_count(c->surplus));
        return OK;
    }
    for (bool more = true; more;)
        TRY(remove_batch(&more, c, err));
    return c->has_journal ? remove_all(c, c->arena, &(store_removal){.path = c->journal}, 1, err)
                          : OK;
}
