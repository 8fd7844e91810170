/* Totals by table, and the events and notices that go with them. */
#include "maintain/tally.h"

#include "base/text.h"
#include "base/units.h"

#include <string.h>

enum {
    MOST_NAMED_REFUSALS = 100, /* a locked bucket refuses millions */
};

tally tally_open(step_context *step) {
    return (tally){.step = step,
                   .batch_files = store_traits_of(step->lake->data_path)->removal_batch,
                   .by_table = NEW_ARRAY(step->arena, step_totals, step->lake->tables.count)};
}

typedef struct named_totals {
    const char *name;
    step_totals totals;
} named_totals;

static int compare_names(const void *left, const void *right) {
    return strcmp(((const named_totals *)left)->name, ((const named_totals *)right)->name);
}

/* A table that was replaced has many ids, and is one table to the user. */
static void report_tables(const tally *t) {
    step_context *step = t->step;
    LIST(named_totals) tables = {0};
    for (size_t i = 0; i < step->lake->tables.count; i++)
        if (t->by_table[i].files > 0)
            LIST_ADD(step->arena, &tables,
                     (named_totals){step->lake->tables.items[i].name, t->by_table[i]});
    LIST_SORT(&tables, compare_names);
    for (size_t i = 0; i < tables.count; i++) {
        const named_totals *table = &tables.items[i];
        if (i + 1 < tables.count && compare_names(table, table + 1) == 0) {
            tables.items[i + 1].totals.files += table->totals.files;
            tables.items[i + 1].totals.swept_files += table->totals.swept_files;
            tables.items[i + 1].totals.bytes += table->totals.bytes;
        } else {
            step->observer->table_done(step->observer, table->name, &table->totals);
        }
    }
}

void tally_close(tally *t) {
    report_tables(t);
    if (t->step->totals.swept_files > 0)
        observer_tell(&t->step->observer->base, NOTICE_INFO, NULL,
                      "swept orphans wait in the queue as NAME.swept for %s; until then, `dredge "
                      "queue LAKE --put-back` restores them",
                      format_duration(t->step->arena, t->step->settings->cleanup_us));
    if (t->versioned)
        observer_tell(&t->step->observer->base, NOTICE_INFO, NULL,
                      "the bucket keeps old versions, so deleting frees no space; give it a "
                      "lifecycle rule that expires them");
    if (t->refused > MOST_NAMED_REFUSALS)
        observer_tell(&t->step->observer->base, NOTICE_PROBLEM, NULL,
                      "%s more files could not be deleted; -v names them all",
                      format_count(t->step->arena, t->refused - MOST_NAMED_REFUSALS));
}

void tally_mention(tally *t, const char *action, const lake_table *table, const char *path,
                   int64_t bytes) {
    observer *o = &t->step->observer->base;
    if (o->wants_details)
        o->file(o, &(file_event){action, table ? table->name : NULL, path, bytes});
}

void tally_count(tally *t, const char *action, const lake_table *table, const char *path,
                 int64_t bytes) {
    t->step->totals.files++;
    t->step->totals.bytes += bytes;
    if (table) {
        step_totals *totals = &t->by_table[table - t->step->lake->tables.items];
        totals->files++;
        totals->bytes += bytes;
    }
    tally_mention(t, action, table, path, bytes);
}

void tally_deletion(tally *t, const lake_table *table, const char *path, int64_t bytes) {
    const bool kept = store_keeps_versions(t->step->lake->store, path);
    t->versioned |= kept;
    tally_count(t, "deleted", table, path, kept ? 0 : bytes);
}

void tally_swept(tally *t, const lake_table *table, const char *path, int64_t bytes) {
    t->step->totals.swept_files++;
    t->step->totals.swept_bytes += bytes;
    if (table)
        t->by_table[table - t->step->lake->tables.items].swept_files++;
    tally_count(t, "swept", table, path, bytes);
}

void tally_refusal(tally *t, const lake_table *table, const char *path, const char *reason) {
    if (++t->refused <= MOST_NAMED_REFUSALS)
        observer_tell(&t->step->observer->base, NOTICE_PROBLEM, table ? table->name : NULL,
                      "%s stays until the next run: %s", path, reason);
    tally_mention(t, "left", table, path, 0);
}

const lake_table *folder_table(const table_folder *folder) {
    return folder ? folder->tables.items[0] : NULL;
}

bool step_covers_folder(const step_context *step, const table_folder *folder) {
    if (step->settings->policy.tables.count == 0)
        return true;
    for (size_t i = 0; folder && i < folder->tables.count; i++)
        if (policy_covers(&step->settings->policy, folder->tables.items[i]))
            return true;
    return false;
}

/* A table that was replaced shares its folder with its successor, which comes later. */
const lake_table *spelled_owner(const lake *l, const char *path) {
    const lake_table *owner = NULL;
    for (size_t i = 0; i < l->tables.count; i++) {
        const lake_table *table = &l->tables.items[i];
        if (table->folder && text_starts_with(path, table->folder) &&
            (!owner || strlen(table->folder) >= strlen(owner->folder)))
            owner = table;
    }
    return owner;
}

const char *spelled_inside(const lake *l, const char *path) {
    const char *rest = text_starts_with(path, l->data_path) ? path + strlen(l->data_path) : NULL;
    return rest && !strstr(rest, "../") ? rest : NULL;
}
