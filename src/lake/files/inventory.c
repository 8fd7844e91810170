/* Classifies a listing of the data path. The listing is spooled; only hashes stay in memory. */
#include "lake/files/inventory.h"

#include "base/buffer.h"
#include "base/hash_set.h"
#include "base/spool.h"
#include "base/stop.h"
#include "base/text.h"
#include "lake/files/data_path.h"
#include "lake/files/marker.h"
#include "lake/files/references.h"
#include "lake/history/snapshots.h"

#include <string.h>

enum {
    MARK_DIGITS = 8
};

struct inventory {
    arena *arena;
    lake *lake;
    locator *locator;
    spool *listing; /* each record is a store_object, then its path */
    arena row;
    place_set named[REFERENCE_KINDS];
    int64_t missing;
    const char *missing_example;
    text_list markers;    /* with other marks */
    bool has_other_marks; /* in the names of files */
};

/* Shortens `bytes` if that much of `name` ends in `suffix`. */
static bool strip_suffix(const char *name, size_t *bytes, const char *suffix) {
    const size_t suffix_bytes = strlen(suffix);
    if (*bytes < suffix_bytes || memcmp(name + *bytes - suffix_bytes, suffix, suffix_bytes) != 0)
        return false;
    *bytes -= suffix_bytes;
    return true;
}

/* Sets `mark` to the digits in a name that dredge gave, and otherwise to NULL. */
static bool read_name(const char **mark, const char *name) {
    *mark = NULL;
    size_t bytes = strlen(name);
    strip_suffix(name, &bytes, SWEPT_SUFFIX);
    if (!text_starts_with(name, "ducklake-") ||
        !(strip_suffix(name, &bytes, ".parquet") || strip_suffix(name, &bytes, ".puffin")))
        return false;
    strip_suffix(name, &bytes, "-delete");
    bytes -= MARK_DIGITS; /* the prefix alone is longer */
    const char *digits = name + bytes;
    if (strspn(digits, "0123456789abcdef") == MARK_DIGITS && strip_suffix(name, &bytes, "-d"))
        *mark = digits;
    return true;
}

file_author file_author_of(const char *name, const char *mark) {
    const char *digits;
    if (!read_name(&digits, name))
        return AUTHOR_UNKNOWN;
    if (!digits)
        return AUTHOR_DUCKLAKE;
    return strncmp(digits, mark, MARK_DIGITS) == 0 ? AUTHOR_DREDGE : AUTHOR_OTHER_DREDGE;
}

bool file_is_same_version(const char *path, int64_t file_id, int64_t other_id) {
    const char *mark;
    return file_id == other_id || read_name(&mark, path_name(path));
}

const char *swept_file_name(arena *a, const char *path) {
    size_t bytes = strlen(path);
    const char *mark;
    const bool swept =
        strip_suffix(path, &bytes, SWEPT_SUFFIX) && read_name(&mark, path_name(path));
    return swept ? arena_strndup(a, path, bytes) : NULL;
}

/* The mark in the name of a marker, or NULL. */
static const char *mark_of_marker(const char *path) {
    const char *name = path_name(path);
    return text_starts_with(name, LAKE_MARKER_PREFIX) ? name + strlen(LAKE_MARKER_PREFIX) : NULL;
}

/* What is needed only while the inventory is taken. */
typedef struct stocktaking {
    inventory *inventory;
    arena arena;
    buffer record;
    int64_list listed;      /* identities */
    int64_t first_later_id; /* files from here on are newer than the listing, or only projected */
} stocktaking;

static status note_object(void *context, const store_object *object, error *err) {
    stocktaking *work = context;
    TRY(stop_check(err));
    LIST_ADD(&work->arena, &work->listed, (int64_t)object->identity);
    inventory *s = work->inventory;
    const char *mark = mark_of_marker(object->path);
    if (mark && !text_equal(mark, s->lake->mark))
        LIST_ADD(s->arena, &s->markers, arena_strdup(s->arena, object->path));
    s->has_other_marks |=
        file_author_of(path_name(object->path), s->lake->mark) == AUTHOR_OTHER_DREDGE;
    buffer_clear(&work->record);
    buffer_append(&work->record, object, sizeof *object);
    buffer_add(&work->record, object->path);
    return spool_add(work->inventory->listing, work->record.data, work->record.bytes + 1, err);
}

static bool was_listed(const stocktaking *work, const lake_place *place) {
    const int64_t identity = (int64_t)place->identity;
    const size_t at = LIST_LOWER_BOUND(&work->listed, &identity, compare_int64);
    return place->identified && at < work->listed.count && work->listed.items[at] == identity;
}

static void note_reference(void *context, const lake_reference *reference) {
    stocktaking *work = context;
    inventory *s = work->inventory;
    const lake_place *place = &reference->place;
    place_set_add(&s->named[reference->kind], s->arena, place);
    if (reference->kind == REFERENCE_LIVE && reference->file_id < work->first_later_id &&
        place->inside && !was_listed(work, place) && s->missing++ == 0)
        s->missing_example = arena_strdup(s->arena, place->path);
}

static status take_inventory(stocktaking *work, error *err) {
    inventory *s = work->inventory;
    lake *l = s->lake;
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    work->first_later_id = MIN(head.next_file_id, l->first_rehearsed_id);

    const status listed = store_list(l->store, l->data_path, note_object, work, err);
    const bool not_made_yet = listed == NOT_FOUND && work->listed.count == 0;
    if (listed != OK && !not_made_yet)
        return listed;
    LIST_SORT(&work->listed, compare_int64);

    TRY(lake_load_tables(l, err));
    TRY(locator_open(&s->locator, s->arena, l, err));
    TRY(lake_visit_references(l, s->locator, true, note_reference, work, err));
    for (size_t i = 0; i < REFERENCE_KINDS; i++)
        place_set_seal(&s->named[i]);
    return inventory_rewind(s, err);
}

status inventory_open(inventory **out, arena *a, lake *l, error *err) {
    inventory *s = NEW(a, inventory);
    *s = (inventory){.arena = a, .lake = l, .listing = spool_open(a)};
    arena_adopt(a, &s->row);
    stocktaking work = {.inventory = s};
    work.record.arena = &work.arena;
    const status result = take_inventory(&work, err);
    arena_free(&work.arena);
    *out = s;
    return result;
}

int64_t inventory_missing(const inventory *s, const char **example) {
    *example = s->missing_example;
    return s->missing;
}

status inventory_rewind(inventory *s, error *err) {
    return spool_rewind(s->listing, err);
}

/* By name alone, which is enough to keep a file out of a report. */
static bool goes_with_catalog(const lake *l, const char *name) {
    if (!l->catalog_file)
        return false;
    const char *catalog = path_name(l->catalog_file);
    if (!text_starts_with(name, catalog))
        return false;
    const char next = name[strlen(catalog)];
    return next == '\0' || next == '.' || next == '-';
}

static file_class classify(inventory *s, const inventory_file *file) {
    lake_place place = locator_place(s->locator, &s->row, file->object.path);
    place.identified = true;
    place.identity = file->object.identity;
    if (place_set_has(&s->named[REFERENCE_LIVE], &place))
        return FILE_LIVE;
    if (place_set_has(&s->named[REFERENCE_HISTORY], &place))
        return FILE_HISTORY;
    if (place_set_has(&s->named[REFERENCE_QUEUED], &place))
        return FILE_QUEUED;
    if (place.inside && file->folder &&
        (file->author == AUTHOR_DUCKLAKE || file->author == AUTHOR_DREDGE))
        return FILE_ORPHAN;
    return mark_of_marker(place.path) || goes_with_catalog(s->lake, path_name(place.path))
               ? FILE_CATALOG
               : FILE_FOREIGN;
}

bool inventory_next(inventory_file *out, inventory *s) {
    size_t bytes;
    const store_object *record = spool_next(s->listing, &bytes);
    if (!record)
        return false;
    arena_free(&s->row);
    out->object = *record;
    out->object.path = (const char *)(record + 1);
    out->author = file_author_of(path_name(out->object.path), s->lake->mark);
    out->folder = locator_owner(s->locator, out->object.path);
    out->class = classify(s, out);
    return true;
}

status inventory_find_other_lake(other_lake *out, inventory *s, error *err) {
    *out = (other_lake){0};
    hash_set harmless = {.arena = s->arena}; /* marks */
    for (size_t i = 0; i < s->markers.count && !out->marker; i++) {
        const char *path = s->markers.items[i], *catalog = NULL;
        bool is_harmless = strchr(path + strlen(s->lake->data_path), '/') != NULL;
        if (!is_harmless)
            TRY(lake_judge_marker(&is_harmless, &catalog, s->arena, s->lake, path, err));
        if (is_harmless)
            hash_set_add(&harmless, hash_text(mark_of_marker(path)));
        else
            *out = (other_lake){.marker = path, .catalog = catalog};
    }
    TRY(inventory_rewind(s, err));
    for (inventory_file file; s->has_other_marks && !out->file && inventory_next(&file, s);) {
        const char *mark;
        if (file.class == FILE_FOREIGN && file.author == AUTHOR_OTHER_DREDGE &&
            read_name(&mark, path_name(file.object.path)) &&
            !hash_set_has(&harmless, hash_text(arena_strndup(&s->row, mark, MARK_DIGITS))))
            out->file = arena_strdup(s->arena, file.object.path);
    }
    return inventory_rewind(s, err);
}
