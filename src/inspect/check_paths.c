/* Compares files by identity, so that no spelling of a path hides that two are one. */
#include "inspect/check_paths.h"

#include "base/units.h"
#include "lake/inventory.h"
#include "lake/queue.h"
#include "lake/references.h"

typedef struct census {
    checker *checker;
    arena *arena;
    place_set in_use;
    int64_list identities; /* of live files */
    int64_list repeated;
} census;

static void count_reference(void *context, const lake_reference *reference) {
    census *all = context;
    place_set_add(&all->in_use, all->arena, &reference->place);
    if (reference->place.identified && reference->kind == REFERENCE_LIVE)
        LIST_ADD(all->arena, &all->identities, (int64_t)reference->place.identity);
}

static void name_repeated(void *context, const lake_reference *reference) {
    const census *all = context;
    const lake_place *place = &reference->place;
    if (!place->identified || !int64_list_has(&all->repeated, (int64_t)place->identity))
        return;
    error message;
    error_set(&message, OK, "%s is registered more than once", place->path);
    all->checker->found(all->checker, "registered-twice", NULL, place->path, message.message);
}

/* The queue is read first: a file that enters it later has left its row by then. */
static status check_names(checker *c, arena *a, error *err) {
    lake *l = c->lake;
    sql_rows *queue;
    locator *loc;
    census all = {.checker = c, .arena = a};
    TRY(lake_read_queue(&queue, a, l, err));
    TRY(locator_open(&loc, a, l, err));
    TRY(lake_visit_references(l, loc, false, count_reference, &all, err));
    place_set_seal(&all.in_use);
    arena row = {0};
    for (queue_entry entry; lake_next_queued(&entry, &row, l, queue); arena_free(&row)) {
        const lake_place place = locator_identify(loc, &row, entry.path);
        if (!place.doubt && place_set_has(&all.in_use, &place))
            c->found(c, "queued-in-use", NULL, entry.path,
                     arena_printf(&row, "%s is queued for deletion, but still in use", entry.path));
    }
    LIST_SORT(&all.identities, compare_int64);
    for (size_t i = 1; i < all.identities.count; i++)
        if (all.identities.items[i] == all.identities.items[i - 1])
            LIST_ADD(a, &all.repeated, all.identities.items[i]);
    return all.repeated.count ? lake_visit_references(l, loc, false, name_repeated, &all, err) : OK;
}

static status check_listing(listed_sizes *sizes, arena *a, arena *work, checker *c, error *err) {
    lake *l = c->lake;
    inventory *all;
    TRY(inventory_open(&all, work, l, err));
    int64_t *known = NEW_ARRAY(work, int64_t, l->tables.count), strangers = 0;
    int64_t *orphans = NEW_ARRAY(work, int64_t, l->tables.count);
    for (inventory_file file; inventory_next(&file, all);) {
        if (!store_is_local(l->data_path))
            LIST_ADD(a, sizes, (listed_size){(int64_t)file.object.identity, file.object.bytes});
        strangers += file.class == FILE_FOREIGN && file.author == AUTHOR_OTHER_DREDGE;
        if (file.folder && file.author == AUTHOR_DUCKLAKE)
            (file.class == FILE_ORPHAN ? orphans : known)[file.folder->index]++;
    }
    LIST_SORT(sizes, compare_int64);
    for (size_t i = 0; i < l->tables.count; i++)
        if (may_be_another_lake(orphans[i], orphans[i] + known[i]))
            strangers += orphans[i];
    other_lake other;
    TRY(inventory_find_other_lake(&other, all, err));
    if (other.marker)
        c->found(c, "shared-data-path", NULL, l->data_path,
                 arena_printf(work, "%s is the marker of another lake", other.marker));
    else if (strangers)
        c->found(c, "shared-data-path", NULL, l->data_path,
                 arena_printf(work, "%s files in %s look like those of another lake",
                              format_count(work, strangers), l->data_path));
    return OK;
}

status check_paths(listed_sizes *sizes, arena *a, checker *c, error *err) {
    SCRATCH(work);
    status result = check_names(c, work, err);
    arena_free(work);
    if (result == OK && c->settings->listing)
        result = check_listing(sizes, a, work, c, err);
    return result;
}
