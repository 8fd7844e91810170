/* Counts the rows of each commit from the versions of rows, wherever maintenance has moved them.
 *
 * A version begins at one snapshot and may end at another. A row id of which one version ends and
 * another begins at the same commit was updated, unless their values are equal. Every version that
 * a retained snapshot sees is still stored, so what a commit added is known, and what it removed
 * while the one before is kept.
 */
#include "edit/log.h"

#include "base/stop.h"
#include "base/units.h"
#include "compact/plan/difference.h"
#include "compact/work/delete_file.h"
#include "compact/work/input_file.h"
#include "lake/history/lineage.h"
#include "lake/inlined/inlined.h"
#include "lake/state/erasures.h"
#include "parquet/join/integers.h"

#include <inttypes.h>

enum {
    BATCH_CHANGES = 20000,
    BATCH_FILES = 4000,
    MOST_COMPARED_ROWS = 100000,
    LEAST_COMPARED_ROWS = 500, /* what opening the files of an update is worth */
};

/* Row ids, 64 to a word, since those of one commit lie close together. */

typedef struct id_word {
    int64_t index; /* first, for compare_int64 */
    uint64_t bits;
} id_word;

typedef struct id_set {
    LIST(id_word) words;
    size_t settled; /* their count when they were last sorted */
} id_set;

static void id_set_settle(id_set *set) {
    LIST_SORT(&set->words, compare_int64);
    id_word *words = set->words.items;
    set->settled = 0;
    for (size_t i = 0; i < set->words.count; i++) {
        if (set->settled && words[set->settled - 1].index == words[i].index)
            words[set->settled - 1].bits |= words[i].bits;
        else
            words[set->settled++] = words[i];
    }
    set->words.count = set->settled;
}

static void id_set_add(id_set *set, arena *a, int64_t id) {
    if (!set->words.count || set->words.items[set->words.count - 1].index != id / 64) {
        if (set->words.count > 2 * set->settled + 4096)
            id_set_settle(set);
        LIST_ADD(a, &set->words, (id_word){id / 64, 0});
    }
    set->words.items[set->words.count - 1].bits |= UINT64_C(1) << ((uint64_t)id % 64);
}

/* Both are settled. */
static int64_t id_set_common(const id_set *x, const id_set *y) {
    int64_t common = 0;
    for (size_t i = 0, k = 0; i < x->words.count; i++) {
        while (k < y->words.count && y->words.items[k].index < x->words.items[i].index)
            k++;
        if (k < y->words.count && y->words.items[k].index == x->words.items[i].index)
            common += __builtin_popcountll(x->words.items[i].bits & y->words.items[k].bits);
    }
    return common;
}

/* The versions that begin and end in one table at one commit. */
typedef struct tally {
    int64_t table_id, snapshot;
    lake_change *change;
    int64_t begun, ended;
    bool compared;               /* whether the values of its updated rows are to be read */
    id_set begun_ids, ended_ids; /* only if it both adds and removes */
    const char *doubt;           /* why some versions were not seen, or NULL */
} tally;

typedef struct counter {
    arena *result, *arena;
    lake *lake;
    work_context *work_context;
    const char *no_files; /* why no file is read, or NULL */
    LIST(tally) tallies;  /* by table and snapshot */
    int64_t allowance;    /* how many more updated rows may be compared */
    file_list unread;     /* those of which the catalog does not say enough */
    struct found_tally {
        int64_t table_id, snapshot;
        tally *tally;
    } last_begun, last_ended;
} counter;

static int compare_tallies(const void *left, const void *right) {
    const tally *x = left, *y = right;
    return x->table_id != y->table_id ? COMPARE(x->table_id, y->table_id)
                                      : COMPARE(x->snapshot, y->snapshot);
}

static tally *tally_from(const counter *c, int64_t table_id, int64_t snapshot) {
    const tally key = {.table_id = table_id, .snapshot = snapshot};
    return c->tallies.items + LIST_LOWER_BOUND(&c->tallies, &key, compare_tallies);
}

static tally *find_tally(const counter *c, struct found_tally *last, int64_t table_id,
                         int64_t snapshot) {
    if (last->table_id != table_id || last->snapshot != snapshot) {
        tally *t = tally_from(c, table_id, snapshot);
        *last = (struct found_tally){table_id, snapshot,
                                     t < tally_from(c, table_id, snapshot + 1) ? t : NULL};
    }
    return last->tally;
}

static bool needs_ids(const tally *t) {
    return t->change->adds && t->change->removes;
}

/* Counts `rows` versions. Where ids are needed, they come one at a time. */
static void count_versions(counter *c, int64_t table_id, row_version v, int64_t rows) {
    if (v.begin == v.end) /* no snapshot ever saw them */
        return;
    tally *begun = find_tally(c, &c->last_begun, table_id, v.begin);
    if (begun && begun->change->adds) {
        begun->begun += rows;
        if (needs_ids(begun))
            id_set_add(&begun->begun_ids, c->arena, v.row_id);
    }
    tally *ended = v.end == NONE ? NULL : find_tally(c, &c->last_ended, table_id, v.end);
    if (ended && ended->change->removes) {
        ended->ended += rows;
        if (needs_ids(ended))
            id_set_add(&ended->ended_ids, c->arena, v.row_id);
    }
}

/* What the tallies need of one data file. */
typedef struct needs {
    bool any;
    bool rows;    /* the id and the snapshot of each */
    bool deletes; /* the contents of its delete files */
} needs;

static snapshot_run span_of(const stored_file *f) {
    return (snapshot_run){f->begin, MAX(f->begin, f->partial_max)};
}

/* The needs of the tallies that add, or else remove, within a span. `doubt` marks them. */
static needs needs_within(const counter *c, const data_file *f, snapshot_run span, bool adding,
                          const char *doubt) {
    needs n = {0};
    const tally *end = tally_from(c, f->table_id, span.last + 1);
    for (tally *t = tally_from(c, f->table_id, span.first); t < end; t++) {
        if (!(adding ? t->change->adds : t->change->removes))
            continue;
        n.any = true;
        n.rows |= needs_ids(t);
        t->doubt = t->doubt ? t->doubt : doubt;
    }
    return n;
}

static needs needs_of(const counter *c, const data_file *f, const char *doubt) {
    const snapshot_run born = span_of(&f->file);
    const needs added = needs_within(c, f, born, true, doubt);
    const needs ended = needs_within(c, f, (snapshot_run){f->file.end, f->file.end}, false, doubt);
    needs all = {.rows = added.rows || ended.rows || (added.any && born.last > born.first)};
    bool deletes_matter = false, deletes_span = f->delete_files.count > 1;
    for (size_t i = 0; i < f->delete_files.count; i++) {
        const snapshot_run span = span_of(&f->delete_files.items[i]);
        const needs n = needs_within(c, f, span, false, doubt);
        all.rows |= n.rows;
        deletes_matter |= n.any || (added.any && span.first <= born.last);
        deletes_span |= span.last > span.first;
    }
    for (size_t i = 0; i < f->inlined_deletes.count; i++) {
        const int64_t snapshot = f->inlined_deletes.items[i].snapshot;
        all.rows |= needs_within(c, f, (snapshot_run){snapshot, snapshot}, false, doubt).rows;
    }
    all.deletes = all.rows ? deletes_matter || ended.any : deletes_matter && deletes_span;
    return all;
}

/* Without its rows. `deletions` leaves out those of `unread`, which is its delete file or NULL. */
static void count_file(counter *c, const data_file *f, const deletion_list *deletions,
                       const stored_file *unread) {
    const int64_t begin = f->file.begin, unread_rows = unread ? unread->rows : 0;
    for (size_t i = 0; i < deletions->count; i++)
        count_versions(c, f->table_id, (row_version){NONE, begin, deletions->items[i].snapshot}, 1);
    if (unread)
        count_versions(c, f->table_id, (row_version){NONE, begin, unread->begin}, unread_rows);
    count_versions(c, f->table_id, (row_version){NONE, begin, f->file.end},
                   MAX(f->file.rows - unread_rows - (int64_t)deletions->count, 0));
}

typedef struct row_walk {
    counter *counter;
    const data_file *file;
    const deletion_list *deletions;
    int64_t done; /* rows */
} row_walk;

static void count_row(const row_walk *w, row_identity row) {
    const deletion *d = w->deletions->count ? deletion_of(w->deletions, row.position) : NULL;
    const row_version v = {row.row_id, row.snapshot, d ? d->snapshot : w->file->file.end};
    count_versions(w->counter, w->file->table_id, v, 1);
}

static void count_group(void *context, const integer_group *group) {
    row_walk *w = context;
    const int64_t *ids = group->columns[0], *snapshots = group->columns[1];
    for (size_t i = 0; i < group->rows; i++, w->done++)
        count_row(w, (row_identity){w->done, ids ? ids[i] : w->file->row_id_start + w->done,
                                    snapshots ? snapshots[i] : w->file->file.begin});
}

static status count_rest_by_query(const row_walk *w, arena *a, const input_file *in, error *err) {
    sql *db;
    TRY(work_engine(&db, a, w->counter->work_context, false, err));
    sql_rows *rows;
    TRY(sql_query(&rows, a, db,
                  arena_printf(a,
                               "SELECT file_row_number, %s, %s FROM %s WHERE file_row_number >= ?",
                               input_files_field_sql(a, &in, 1, FIELD_ROW_ID),
                               input_files_field_sql(a, &in, 1, FIELD_SNAPSHOT_ID),
                               input_files_from_sql(a, &in, 1)),
                  SQL_ARGS(sql_int(w->done)), err));
    while (rows_next(rows))
        count_row(w, (row_identity){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)});
    return OK;
}

static status count_rows(row_walk *w, arena *a, error *err) {
    const data_file *f = w->file;
    const integer_group implied = {.rows = (size_t)f->file.rows};
    if (f->mapping_id != NONE) { /* an added file, which has no ids of this lake */
        count_group(w, &implied);
        return OK;
    }
    input_file in;
    TRY(input_file_fetch(&in, a, w->counter->work_context, f, err));
    const int fields[] = {parquet_find_field(&in.footer->root, FIELD_ROW_ID),
                          parquet_find_field(&in.footer->root, FIELD_SNAPSHOT_ID)};
    if (fields[0] < 0 && fields[1] < 0) {
        count_group(w, &implied);
        return OK;
    }
    const status decoded =
        in.key ? UNSUPPORTED : parquet_read_integers(in.local, fields, count_group, w, err);
    return decoded == UNSUPPORTED ? count_rest_by_query(w, a, &in, err) : decoded;
}

static status read_file(counter *c, const data_file *f, error *err) {
    SCRATCH(a);
    if (!data_file_is_complete(f))
        return fail(err, CORRUPT, "the catalog's entry for file %" PRId64 " is incomplete",
                    f->file.id);
    const needs n = needs_of(c, f, NULL);
    /* As if it were live, so that its end does not become a deletion for each row. */
    data_file live = data_file_copy(a, f);
    live.file.end = NONE;
    live.delete_files.count = n.deletes ? live.delete_files.count : 0;
    if (live.delete_files.count) {
        stored_file *newest = &live.delete_files.items[live.delete_files.count - 1];
        newest->end = newest->end == f->file.end ? NONE : newest->end;
    }
    deletion_list deletions;
    TRY(read_deletions(&deletions, a, c->work_context, &live, NULL, err));
    if (n.rows)
        return count_rows(&(row_walk){c, f, &deletions, 0}, a, err);
    count_file(c, f, &deletions, NULL);
    return OK;
}

static status read_files(counter *c, error *err) {
    for (size_t i = 0; i < c->unread.count; i++) {
        TRY(stop_check(err));
        const char *doubt = c->no_files;
        const status result = doubt ? OK : read_file(c, &c->unread.items[i], err);
        if (result == INTERRUPTED)
            return result;
        if (result != OK)
            doubt =
                arena_printf(c->result, "a file is %s: %s",
                             result == NOT_FOUND ? "released or lost" : "unreadable", err->message);
        if (result == FAILED) /* the store is out of reach, and each try would be a long wait */
            c->no_files = doubt;
        if (doubt)
            needs_of(c, &c->unread.items[i], doubt);
    }
    return OK;
}

static status count_recorded_files(counter *c, int64_list *tables, snapshot_run span, error *err) {
    int64_list ids;
    TRY(lake_list_changed_files(&ids, c->arena, c->lake, tables, span, err));
    for (size_t first = 0; first < ids.count; first += BATCH_FILES) {
        SCRATCH(a);
        int64_list some = {.items = ids.items + first,
                           .count = MIN(BATCH_FILES, ids.count - first)};
        file_list files;
        TRY(lake_read_files(&files, a, c->lake, &some, err));
        for (size_t i = 0; i < files.count; i++) {
            const data_file *f = &files.items[i];
            const needs n = needs_of(c, f, NULL);
            const size_t deletes = f->delete_files.count;
            if (n.rows || n.deletes)
                LIST_ADD(c->arena, &c->unread, data_file_copy(c->arena, f));
            else
                count_file(c, f, &f->inlined_deletes,
                           deletes ? &f->delete_files.items[deletes - 1] : NULL);
        }
    }
    return OK;
}

static status count_inlined(counter *c, const int64_list *tables, snapshot_run span, error *err) {
    inlined_list all;
    TRY(lake_list_inlined(&all, c->arena, c->lake, err));
    for (size_t i = 0; i < all.count; i++) {
        const inlined_table *t = &all.items[i];
        if (t->schema_version == NONE || !t->rows || !int64_list_has(tables, t->table_id))
            continue;
        SCRATCH(a);
        const tally *newest = tally_from(c, t->table_id, INT64_MAX) - 1;
        sql_rows *rows;
        TRY(lake_read_changed_inlined(&rows, a, c->lake, t->name, span,
                                      newest->change->kind == CHANGE_DROP ? newest->snapshot : NONE,
                                      err));
        while (rows_next(rows))
            count_versions(c, t->table_id,
                           (row_version){rows_int(rows, 0), rows_int(rows, 1), rows_int(rows, 2)},
                           1);
    }
    return OK;
}

/* Erasing and giving up lost files take rows out of earlier snapshots too. */
static status note_removals(const counter *c, const int64_list *tables, error *err) {
    loss_list losses;
    TRY(lake_list_losses(&losses, c->arena, c->lake, err));
    for (size_t i = 0; i < losses.count; i++) {
        const table_loss loss = losses.items[i];
        const tally *end = tally_from(c, loss.table_id, loss.snapshot);
        for (const tally *t = tally_from(c, loss.table_id, 0); t < end; t++)
            t->change->note = "without any rows of lost files that were given up since";
    }
    for (size_t i = 0; i < tables->count; i++) {
        int64_t erased;
        TRY(lake_last_erasure(&erased, c->lake, tables->items[i], err));
        const tally *end = tally_from(c, tables->items[i], erased);
        for (const tally *t = tally_from(c, tables->items[i], 0); t < end; t++)
            t->change->note = "without any rows that were erased since";
    }
    return OK;
}

/* In one transaction, or a merge meanwhile would hide rows or double them. */
static status count_in_catalog(snapshot_set *retained, counter *c, error *err) {
    int64_list tables = {0};
    snapshot_run span = {INT64_MAX, 0};
    for (size_t i = 0; i < c->tallies.count; i++) {
        const tally *t = &c->tallies.items[i];
        if (i == 0 || t->table_id != t[-1].table_id)
            LIST_ADD(c->arena, &tables, t->table_id);
        span = (snapshot_run){MIN(span.first, t->snapshot), MAX(span.last, t->snapshot)};
    }
    TRY(lake_load_tables(c->lake, err));
    TRY(lake_read_snapshots(retained, c->arena, c->lake, err));
    TRY(count_recorded_files(c, &tables, span, err));
    TRY(count_inlined(c, &tables, span, err));
    return note_removals(c, &tables, err);
}

/* DuckLake gives rows that one transaction inserts and updates ids that others have too. Those
 * repeats are paired off by their number. */
static int64_t count_updated(tally *t) {
    id_set_settle(&t->begun_ids);
    id_set_settle(&t->ended_ids);
    const int64_t begun_again = t->begun - id_set_common(&t->begun_ids, &t->begun_ids);
    const int64_t ended_again = t->ended - id_set_common(&t->ended_ids, &t->ended_ids);
    return id_set_common(&t->begun_ids, &t->ended_ids) + MIN(begun_again, ended_again);
}

static const char *doubt_of(const tally *t, arena *a, const snapshot_set *retained) {
    if (!snapshot_set_sees(retained, t->snapshot, t->snapshot + 1))
        return "the snapshot has just expired";
    if (!t->change->removes || snapshot_set_sees(retained, t->snapshot - 1, t->snapshot))
        return t->doubt;
    const char *expired = arena_printf(a, "snapshot %" PRId64 " has expired", t->snapshot - 1);
    return t->doubt || !t->change->adds ? expired
                                        : arena_printf(a, "%s; %s inserted or updated", expired,
                                                       format_noun(a, t->begun, "row"));
}

static void conclude(tally *t, arena *a, const snapshot_set *retained) {
    lake_change *change = t->change;
    const char *doubt = doubt_of(t, a, retained);
    if (doubt) {
        change->note = doubt;
        change->inserted = change->adds ? NONE : 0;
        change->deleted = change->removes ? NONE : 0;
        change->updated = needs_ids(t) ? NONE : 0;
        return;
    }
    change->updated = needs_ids(t) ? count_updated(t) : 0;
    change->inserted = t->begun - change->updated;
    change->deleted = t->ended - change->updated;
    if (change->kind == CHANGE_DELETE && change->flushes && !change->deleted && !change->note)
        change->kind = CHANGE_FLUSH; /* DuckLake's own, which wrote older deletes to a file */
}

static void name_kind(lake_change *change) {
    const int sorts = (change->inserted > 0) + (change->deleted > 0) + (change->updated > 0);
    if (change->kind == CHANGE_WRITE && sorts == 1)
        change->kind = change->updated    ? CHANGE_UPDATE
                       : change->inserted ? CHANGE_INSERT
                                          : CHANGE_DELETE;
}

static const char *const not_compared = "with any updates to equal values";

static int compare_newest_first(const void *left, const void *right) {
    const tally *const *x = left, *const *y = right;
    return COMPARE((*y)->snapshot, (*x)->snapshot);
}

/* Reading values is what costs, so the newest updates share an allowance. */
static void choose_compared(counter *c) {
    LIST(tally *) updates = {0};
    for (size_t i = 0; i < c->tallies.count; i++)
        if (c->tallies.items[i].change->updated > 0)
            LIST_ADD(c->arena, &updates, &c->tallies.items[i]);
    LIST_SORT(&updates, compare_newest_first);
    for (size_t i = 0; i < updates.count; i++) {
        tally *t = updates.items[i];
        const int64_t cost = MAX(t->change->updated, LEAST_COMPARED_ROWS);
        t->compared = !c->no_files && cost <= c->allowance;
        if (t->compared)
            c->allowance -= cost;
        else if (!t->change->note)
            t->change->note = not_compared;
    }
}

/* For the tallies from `first` on that share its table and its columns. */
static status discount_era(counter *c, tally *first, error *err) {
    SCRATCH(a);
    as_of at = {.work_context = c->work_context, .lake = c->lake, .snapshot = first->snapshot};
    const lake_table *table = lake_find_table(c->lake, first->table_id);
    if (!table)
        return fail(err, NOT_FOUND, "the table has just expired");
    TRY(lake_read_layout(&at.layout, a, c->lake, table, err));
    const size_t era = layout_era_at(at.layout, at.snapshot);
    const tally *end = tally_from(c, first->table_id, INT64_MAX);
    int64_list commits = {0};
    for (const tally *t = first; t < end && layout_era_at(at.layout, t->snapshot) == era; t++)
        if (t->compared)
            LIST_ADD(a, &commits, t->snapshot);
    int64_t *equal = NEW_ARRAY(a, int64_t, commits.count);
    TRY(difference_count_equal_updates(equal, &at, &commits, err));
    for (size_t i = 0; i < commits.count; i++) {
        tally *t = tally_from(c, first->table_id, commits.items[i]);
        t->change->updated -= MIN(equal[i], t->change->updated);
        t->compared = false;
    }
    return OK;
}

static status discount_equal_updates(counter *c, error *err) {
    choose_compared(c);
    int64_t failed_table = NONE;
    for (size_t i = 0; i < c->tallies.count; i++) {
        tally *t = &c->tallies.items[i];
        if (t->compared && t->table_id != failed_table) {
            const status result = discount_era(c, t, err);
            if (result == INTERRUPTED)
                return result;
            failed_table = result == OK ? NONE : t->table_id;
        }
        if (t->compared && !t->change->note)
            t->change->note = not_compared;
    }
    return OK;
}

static status count_batch(counter *c, error *err) {
    LIST_SORT(&c->tallies, compare_tallies);
    snapshot_set retained;
    TRY(sql_begin(c->lake->db, SQL_READ, err));
    const status counted = count_in_catalog(&retained, c, err);
    sql_rollback(c->lake->db);
    TRY(counted);
    TRY(read_files(c, err));
    for (size_t i = 0; i < c->tallies.count; i++)
        conclude(&c->tallies.items[i], c->result, &retained);
    TRY(discount_equal_updates(c, err));
    for (size_t i = 0; i < c->tallies.count; i++)
        name_kind(c->tallies.items[i].change);
    return OK;
}

static void add_tallies(counter *c, const lake_commit *commit) {
    for (size_t i = 0; i < commit->change_count; i++) {
        lake_change *change = &commit->changes[i];
        if (change->adds || change->removes)
            LIST_ADD(c->arena, &c->tallies,
                     (tally){.table_id = change->id, .snapshot = commit->id, .change = change});
        if (change->kind == CHANGE_ERASE || change->kind == CHANGE_REPAIR) {
            change->deleted = NONE;
            change->note = "they left every snapshot";
        }
    }
}

status log_read(commit_list *out, arena *a, lake *l, const log_request *request, observer *o,
                error *err) {
    SCRATCH(work);
    int64_list tables;
    const char *name;
    if (request->table)
        TRY(lake_find_namesakes(&tables, &name, work, l, request->table, err));
    const commit_filter filter = {request->table ? &tables : NULL, request->since_us,
                                  request->before, request->limit};
    TRY(lake_read_commits(out, a, l, &filter, err));
    work_context w = {.store = l->store,
                      .scratch = l->scratch,
                      .observer = o,
                      .threads = 1,
                      .memory_bytes = request->memory_bytes};
    work_context_open(&w, work);
    const char *no_files = request->catalog_only ? "only the files can tell" : NULL;
    int64_t allowance = request->limit == 1 ? INT64_MAX : MOST_COMPARED_ROWS;
    for (size_t next = 0; next < out->count;) {
        SCRATCH(batch);
        counter c = {.result = a,
                     .arena = batch,
                     .lake = l,
                     .work_context = &w,
                     .no_files = no_files,
                     .allowance = allowance,
                     .last_begun.table_id = NONE,
                     .last_ended.table_id = NONE};
        while (next < out->count && c.tallies.count < BATCH_CHANGES)
            add_tallies(&c, &out->items[next++]);
        if (c.tallies.count)
            TRY(count_batch(&c, err));
        no_files = c.no_files;
        allowance = c.allowance;
    }
    return OK;
}
