/* Reads and writes markers. One is rewritten only when it no longer describes its catalog, so a
 * run with nothing to do writes nothing. */
#include "lake/marker.h"

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"
#include "lake/catalog_identity.h"
#include "lake/contents.h"
#include "lake/whereabouts.h"

#include <stdlib.h>
#include <string.h>

enum {
    MARKER_FORMAT = 1,
    MOST_MARKER_BYTES = 64 << 10,
};

typedef struct marker_file {
    const char *text, *data_path;
    const json_t *marks; /* the lake's mark, and those that it may come to have */
    catalog_identity catalog;
} marker_file;

bool lake_storage_is_in_reach(lake *l) {
    const char *resolved;
    error why;
    return !l->managed &&
           store_resolve(&resolved, l->arena, l->store, l->data_path, &why) != UNSUPPORTED;
}

static status damaged(const char *path, error *err) {
    return fail(err, CORRUPT, "%s is damaged, so it may name another catalog", path);
}

static status read_file(marker_file *out, arena *a, lake *l, const char *path, error *err) {
    store_object found;
    TRY(store_stat(&found, l->store, path, err));
    if (found.bytes > MOST_MARKER_BYTES)
        return damaged(path, err);
    store_file file = {.path = path, .bytes = found.bytes};
    TRY(store_fetch(l->store, a, &file, 1, err));
    char *text;
    const status read = file_read_text(&text, a, file.local, MOST_MARKER_BYTES, err);
    if (read != OK)
        return read == INVALID ? damaged(path, err) : read;
    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_release_with(a, document);
    const json_int_t format = json_integer_value(json_object_get(document, "format"));
    if (format > MARKER_FORMAT)
        return fail(err, UNSUPPORTED,
                    "%s has format %lld, and this dredge knows only %d; upgrade dredge", path,
                    format, MARKER_FORMAT);
    *out = (marker_file){.text = text,
                         .data_path = json_string_value(json_object_get(document, "data_path")),
                         .marks = json_object_get(document, "marks")};
    const bool whole = format == MARKER_FORMAT && out->data_path &&
                       catalog_identity_read(&out->catalog, json_object_get(document, "catalog"));
    return whole ? OK : damaged(path, err);
}

static status compose(const char **text, arena *a, lake *l, const catalog_identity *own,
                      error *err) {
    text_list marks;
    const char *data_path;
    TRY(lake_read_marks(&marks, a, l, err));
    TRY(store_resolve(&data_path, a, l->store, l->data_path, err));
    json_t *list = json_array();
    for (size_t i = 0; i < marks.count; i++)
        json_array_append_new(list, json_text(marks.items[i]));
    json_t *document = json_pack("{sisososo}", "format", MARKER_FORMAT, "marks", list, "data_path",
                                 json_text(data_path), "catalog", catalog_identity_json(own));
    json_release_with(a, document);
    char *dumped = json_dumps(document, JSON_INDENT(1));
    if (!dumped)
        abort(); /* out of memory */
    *text = arena_printf(a, "%s\n", dumped);
    free(dumped);
    return OK;
}

/* Whether the marker came here with a copy of the files, whose original is still in its place.
 * A table outside the data path was not copied, so both catalogs would share it. */
static bool was_copied(arena *a, lake *l, const marker_file *found, const char *path) {
    if (!store_is_local(path) || !store_is_local(found->data_path))
        return false;
    for (size_t i = 0; i < l->tables.count; i++)
        if (l->tables.items[i].folder && !text_starts_with(l->tables.items[i].folder, l->data_path))
            return false;
    const char *original = arena_printf(a, "%s%s", found->data_path, path_name(path));
    store_object here, there;
    error ignored; /* it is then not shown to be a copy */
    return store_stat(&here, l->store, path, &ignored) == OK &&
           store_stat(&there, l->store, original, &ignored) == OK &&
           here.identity != there.identity;
}

status lake_read_marker(lake_marker *out, arena *a, lake *l, error *err) {
    *out = (lake_marker){0};
    if (!lake_storage_is_in_reach(l))
        return OK;
    const char *path = lake_marker_path(a, l), *text;
    catalog_identity own;
    TRY(catalog_identify(&own, a, l, err));
    TRY(compose(&text, a, l, &own, err));
    marker_file found = {0};
    const status read = read_file(&found, a, l, path, err);
    if (read != OK && read != NOT_FOUND && read != CORRUPT)
        return read;
    bool another = false;
    if (read == OK)
        TRY(catalog_may_be_another(&another, l, &own, &found.catalog, err));
    out->exists = read != NOT_FOUND;
    out->due = text_equal(text, found.text) ? NULL : text;
    if (read == CORRUPT)
        out->rival = arena_strdup(a, err->message);
    else if (another && !was_copied(a, l, &found, path))
        out->rival = arena_printf(a,
                                  "this catalog may be a copy, as %.700s names %.700s; release the "
                                  "hold only if that one is no longer in use",
                                  path, utf8_printable(a, found.catalog.address));
    return OK;
}

/* Whole or not at all, since half a marker would put the lake on hold. */
static status write_file(lake *l, arena *a, const char *text, error *err) {
    const store_file file = {lake_marker_path(a, l), (int64_t)strlen(text),
                             scratch_file(l->scratch, a, ".json")};
    TRY(file_write_text(file.local, text, err));
    return store_is_local(file.path)
               ? store_copy(l->store, &(store_pair){file.local, file.path, file.bytes}, 1, err)
               : store_publish(l->store, &file, 1, err);
}

status lake_write_marker(lake_marker *marker, lake *l, error *err) {
    if (!marker->due || l->mode == LAKE_REHEARSE)
        return OK;
    uint64_t identity;
    bool has_folder;
    TRY(store_identify(&identity, &has_folder, l->store, l->data_path, err));
    if (!has_folder)
        return OK;
    TRY(marker->exists ? lake_require_anchor(l, NULL, err) : lake_confirm_data_path(l, err));
    arena a = {0};
    const status result = write_file(l, &a, marker->due, err);
    arena_free(&a);
    if (result == OK)
        *marker = (lake_marker){.exists = true};
    return result;
}

status lake_judge_marker(bool *ours, const char **catalog, arena *a, lake *l, const char *path,
                         error *err) {
    *ours = false;
    *catalog = NULL;
    marker_file found = {0};
    const status read = read_file(&found, a, l, path, err);
    if (read != OK)
        return read == INTERRUPTED ? read : OK;
    *catalog = utf8_printable(a, found.catalog.address);
    bool foretold = false, another = true;
    for (size_t i = 0; i < json_array_size(found.marks); i++)
        foretold |= text_equal(json_string_value(json_array_get(found.marks, i)), l->mark);
    if (!foretold)
        return OK;
    catalog_identity own;
    TRY(catalog_identify(&own, a, l, err));
    TRY(catalog_may_be_another(&another, l, &own, &found.catalog, err));
    *ours = !another;
    return OK;
}
