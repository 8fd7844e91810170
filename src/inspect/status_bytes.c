/* Gives each stored byte to one class, and to the table whose row names it or whose folder holds
 * it. */
#include "base/stop.h"
#include "inspect/status_work.h"

typedef struct claim {
    int64_t identity; /* first, for compare_int64 */
    table_profile *table;
    file_class class;
    bool expected, listed; /* it is missing if it is expected and not listed */
} claim;

/* Of two rows that name one file, the live one comes first. */
static int compare_claims(const void *left, const void *right) {
    const claim *x = left, *y = right;
    return x->identity != y->identity ? COMPARE(x->identity, y->identity)
                                      : COMPARE(x->class, y->class);
}

static void account_add(byte_account *account, file_class class, int64_t bytes) {
    file_count *const counts[] = {[FILE_LIVE] = &account->live,
                                  [FILE_HISTORY] = &account->history,
                                  [FILE_QUEUED] = &account->queued,
                                  [FILE_ORPHAN] = &account->orphaned,
                                  [FILE_FOREIGN] = &account->foreign};
    counts[class]->files++;
    counts[class]->bytes += bytes;
}

static void count_file(status_work *w, table_profile *table, file_class class, int64_t bytes) {
    account_add(&w->out->stored, class, bytes);
    account_add(table ? &table->status.stored : &w->out->no_table, class, bytes);
}

status bytes_open(status_work *w, error *err) {
    if (!w->settings->listing || w->lake->managed)
        return lake_load_tables(w->lake, err);
    lake_head head;
    TRY(lake_read_head(&head, w->lake, err));
    w->first_later_id = head.next_file_id;
    TRY(inventory_open(&w->inventory, &w->arena, w->lake, err));
    const char *example;
    if (inventory_missing(w->inventory, &example) > 0)
        w->out->missing_example = arena_strdup(w->result, example);
    return locator_open(&w->locator, &w->arena, w->lake, err);
}

void bytes_add_file(status_work *w, arena *row, const used_file *f, bool going) {
    table_profile *table = status_profile(w, f->table_id);
    const file_class class = f->end == NONE ? FILE_LIVE : FILE_HISTORY;
    const char *path =
        w->inventory && f->stored
            ? lake_file_path(row, lake_find_table(w->lake, f->table_id), f->stored, f->relative)
            : NULL;
    const lake_place place = path ? locator_identify(w->locator, row, path) : (lake_place){0};
    const bool absent = place.identified && !place.exists;
    if (!w->inventory || (path && !place.inside && !absent)) {
        count_file(w, table, class, f->bytes);
        w->out->elsewhere_bytes += f->bytes;
    } else if (place.identified) {
        /* Of an object in a bucket, only the listing tells. */
        const bool expected =
            !going && f->id < w->first_later_id && (absent || !store_traits_of(path)->in_place);
        if (expected && absent && !w->out->missing_example)
            w->out->missing_example = arena_strdup(w->result, path);
        LIST_ADD(&w->arena, &w->claims,
                 (claim){(int64_t)place.identity, table, class, .expected = expected});
    }
}

static void count_listed(status_work *w, const inventory_file *file) {
    const int64_t identity = (int64_t)file->object.identity;
    const size_t at = LIST_LOWER_BOUND(&w->claims, &identity, compare_int64);
    w->out->data_path_bytes += file->object.bytes;
    if (at < w->claims.count && w->claims.items[at].identity == identity) {
        claim *c = &w->claims.items[at];
        c->listed = true;
        count_file(w, c->table, c->class, file->object.bytes);
    } else if (file->class != FILE_CATALOG) {
        count_file(w, file->folder ? status_profile(w, file->folder->tables.items[0]->id) : NULL,
                   file->class, file->object.bytes);
    }
}

static void count_missing(status_work *w) {
    for (size_t i = 0; i < w->claims.count; i++) {
        const claim *c = &w->claims.items[i];
        if (!c->expected || c->listed || (i > 0 && c[-1].identity == c->identity))
            continue;
        w->out->missing_files++;
        if (c->table)
            c->table->status.missing_files++;
    }
}

static void mark_unlisted(byte_account *account) {
    account->queued = account->orphaned = account->foreign = (file_count){NONE, NONE};
}

status bytes_finish(status_work *w, error *err) {
    if (w->inventory) {
        LIST_SORT(&w->claims, compare_claims);
        for (inventory_file file; inventory_next(&file, w->inventory);) {
            TRY(stop_check(err));
            count_listed(w, &file);
        }
        count_missing(w);
        return OK;
    }
    for (size_t i = 0; i < w->profiles.count; i++) {
        mark_unlisted(&w->profiles.items[i].status.stored);
        w->profiles.items[i].status.missing_files = NONE;
    }
    w->out->data_path_bytes = w->out->elsewhere_bytes = w->out->missing_files = NONE;
    mark_unlisted(&w->out->no_table);
    mark_unlisted(&w->out->stored);
    lake_totals totals;
    TRY(lake_count(&totals, w->lake, err));
    w->out->stored.queued.files = totals.queued_files;
    return OK;
}
