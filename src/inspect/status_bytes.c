/* Gives each stored byte to one class, and to the table whose row names it or whose folder holds
 * it. */
#include "base/stop.h"
#include "base/units.h"
#include "inspect/status_work.h"

typedef struct claim {
    int64_t identity; /* first, for compare_int64 */
    table_profile *table;
    file_class class;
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
    if (table)
        account_add(&table->status.stored, class, bytes);
}

status bytes_open(status_work *w, error *err) {
    if (!w->settings->listing || w->lake->managed)
        return lake_load_tables(w->lake, err);
    TRY(inventory_open(&w->inventory, &w->arena, w->lake, err));
    const char *example;
    const int64_t missing = inventory_missing(w->inventory, &example);
    if (missing > 0)
        observer_tell(w->observer, NOTICE_INFO, NULL,
                      "the storage lacks %s of the live files, such as %s; run `dredge check`",
                      format_count(&w->arena, missing), example);
    return locator_open(&w->locator, &w->arena, w->lake, err);
}

void bytes_add_file(status_work *w, arena *row, const used_file *f) {
    table_profile *table = status_profile(w, f->table_id);
    const file_class class = f->end == NONE ? FILE_LIVE : FILE_HISTORY;
    const char *path =
        w->inventory && f->stored
            ? lake_file_path(row, lake_find_table(w->lake, f->table_id), f->stored, f->relative)
            : NULL;
    const lake_place place = path ? locator_identify(w->locator, row, path) : (lake_place){0};
    if (!w->inventory || (path && !place.inside))
        count_file(w, table, class, f->bytes);
    else if (place.identified && place.exists)
        LIST_ADD(&w->arena, &w->claims, (claim){(int64_t)place.identity, table, class});
}

static void count_listed(status_work *w, const inventory_file *file) {
    const int64_t identity = (int64_t)file->object.identity;
    const size_t at = LIST_LOWER_BOUND(&w->claims, &identity, compare_int64);
    if (at < w->claims.count && w->claims.items[at].identity == identity)
        count_file(w, w->claims.items[at].table, w->claims.items[at].class, file->object.bytes);
    else if (file->class != FILE_CATALOG)
        count_file(w, file->folder ? status_profile(w, file->folder->tables.items[0]->id) : NULL,
                   file->class, file->object.bytes);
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
        return OK;
    }
    for (size_t i = 0; i < w->profiles.count; i++)
        mark_unlisted(&w->profiles.items[i].status.stored);
    mark_unlisted(&w->out->stored);
    lake_totals totals;
    TRY(lake_count(&totals, w->lake, err));
    w->out->stored.queued.files = totals.queued_files;
    return OK;
}
