/* The rules of selection. A file is written anew only beside about as many bytes again, so each
 * byte is rewritten a logarithmic number of times, however often maintenance runs. */
#include "compact/plan/plan.h"

enum {
    FREE_BYTES = 4096,         /* cost no more to write than any file does */
    INLINED_DELETE_BYTES = 32, /* about what one takes in the catalog */
    FULL_MERGE_OUTPUTS = 4,    /* so that files of over half the target can become fewer too */
    ROW_ID_BYTES = 4,          /* about what a row id takes once it has to be written */
    /* What bounds a task's memory. */
    MOST_FILES = 50000,
    MOST_ROWS_WITH_DELETES = 32000000,
};
static const double purge_fraction = 0.2;

typedef enum visibility {
    SEEN,
    MAYBE_DEAD,
    DEAD
} visibility;

static bool all_retained(const snapshot_set *set, int64_t first, int64_t last) {
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].first <= first && (last <= set->items[i].last || i + 1 == set->count))
            return true;
    return false;
}

/* What the catalog alone tells of rows that were deleted between two snapshots. */
static visibility judge(const snapshot_set *retained, const stored_file *data, int64_t first_delete,
                        int64_t last_delete) {
    if (!version_is_needed(retained, data->begin, last_delete))
        return DEAD;
    const int64_t last_insert = MAX(data->begin, data->partial_max);
    if (all_retained(retained, first_delete - 1, last_delete - 1) ||
        (last_insert < first_delete && snapshot_set_sees(retained, last_insert, first_delete)))
        return SEEN;
    return MAYBE_DEAD;
}

/* The deleted rows that are at least as far gone as `least`. */
static int64_t count_deleted(const plan_rules *rules, const data_file *f, visibility least) {
    int64_t rows = 0;
    if (f->delete_files.count) {
        const stored_file *newest = &f->delete_files.items[f->delete_files.count - 1];
        if (judge(rules->retained, &f->file, f->delete_files.items[0].begin,
                  MAX(newest->begin, newest->partial_max)) >= least)
            rows += newest->rows;
    }
    for (size_t i = 0; i < f->inlined_deletes.count; i++) {
        const int64_t snapshot = f->inlined_deletes.items[i].snapshot;
        rows += judge(rules->retained, &f->file, snapshot, snapshot) >= least;
    }
    return rows;
}

static int64_t output_bytes(const plan_rules *rules, task_kind kind, const data_file *f) {
    const int64_t dropped =
        kind == TASK_REWRITE ? data_file_deleted_rows(f) : count_deleted(rules, f, DEAD);
    const int64_t kept = MAX(f->file.rows - dropped, 0);
    const bool gains_row_ids = (dropped || rules->sorted) && f->row_id_start != NONE;
    const double share = f->file.rows > 0 ? (double)kept / (double)f->file.rows : 0;
    return (int64_t)(share * (double)f->file.bytes) + (gains_row_ids ? kept * ROW_ID_BYTES : 0);
}

/* Whether the old bytes are at most about half of all. Files of like size differ a little. */
static bool worth_rewriting(int64_t old_bytes, int64_t added_bytes) {
    return old_bytes <= added_bytes + added_bytes / 4 + FREE_BYTES;
}

/* The deleted rows that a merge has to keep. */
static int64_t count_kept_deletes(const plan_rules *rules, const data_file *f) {
    return count_deleted(rules, f, SEEN) - count_deleted(rules, f, DEAD);
}

static int64_t delete_file_bytes(const data_file *f) {
    return f->delete_files.count ? MAX(f->delete_files.items[f->delete_files.count - 1].bytes, 0)
                                 : 0;
}

bool plan_may_merge(const plan_rules *rules, const data_file *f) {
    const int64_t bytes = output_bytes(rules, TASK_MERGE, f);
    if (bytes >= rules->target_bytes)
        return false;
    /* Merged first, it would take the rows of its neighbours through the rewrite. */
    if (rules->full)
        return !rules->rewrite_follows || !count_kept_deletes(rules, f);
    return worth_rewriting(bytes, rules->target_bytes - bytes);
}

bool plan_wants_delete_file(const plan_rules *rules, const data_file *f) {
    const int64_t inlined_bytes = (int64_t)f->inlined_deletes.count * INLINED_DELETE_BYTES;
    return data_file_has_undated_deletes(f) ||
           (inlined_bytes && (rules->full || worth_rewriting(delete_file_bytes(f), inlined_bytes)));
}

static bool reaches(int64_t rows, double fraction, const data_file *f) {
    return rows > 0 && (double)rows / (double)MAX(f->file.rows, 1) >= fraction;
}

/* A purge must keep the rows that any snapshot of the lake sees. So a table with a horizon ends the
 * file instead, unless a pin or a keep rule would have it stored beside its successor. */
static bool has_rows_past_horizon(const snapshot_set *horizon, const data_file *f) {
    if (!horizon ||
        (horizon->count > 1 && horizon->items[horizon->count - 2].last >= f->file.begin))
        return false;
    return reaches(count_deleted(&(plan_rules){.retained = horizon}, f, MAYBE_DEAD), purge_fraction,
                   f);
}

bool plan_wants_rewrite(const plan_rules *rules, const data_file *f) {
    return reaches(data_file_deleted_rows(f), rules->full ? 0 : rules->rewrite_threshold, f) ||
           has_rows_past_horizon(rules->horizon, f);
}

int64_t plan_purge_rows(const plan_rules *rules, const data_file *f) {
    const int64_t dead = count_deleted(rules, f, MAYBE_DEAD);
    if (!rules->full && reaches(dead, purge_fraction, f))
        return MIN(dead, (int64_t)(purge_fraction * (double)(f->file.rows - 1)) + 1);
    /* In place of a rewrite, which would show in the change feed. */
    return dead == data_file_deleted_rows(f) && plan_wants_rewrite(rules, f) ? dead : NONE;
}

bool plan_bin_add(plan_bin *bin, const plan_rules *rules, task_kind kind, const data_file *f) {
    const int64_t deletes = data_file_deleted_rows(f);
    const plan_bin next = {
        .files = bin->files + 1,
        .bytes = bin->bytes + output_bytes(rules, kind, f),
        .deletes = bin->deletes + deletes,
        .rows_with_deletes = bin->rows_with_deletes + (deletes ? f->file.rows : 0),
    };
    const int64_t outputs = rules->full && kind == TASK_MERGE ? FULL_MERGE_OUTPUTS : 1;
    if (bin->files &&
        (next.bytes > outputs * rules->target_bytes || next.files > MOST_FILES ||
         next.deletes > MOST_DELETES || next.rows_with_deletes > MOST_ROWS_WITH_DELETES))
        return false;
    *bin = next;
    return true;
}

int64_t plan_merged_files(const file_list *inputs, const plan_rules *rules) {
    int64_t bytes = 0;
    for (size_t i = 0; i < inputs->count; i++)
        bytes += output_bytes(rules, TASK_MERGE, &inputs->items[i]);
    return MAX((bytes + rules->target_bytes - 1) / rules->target_bytes, 1);
}

/* An input of a merge. */
typedef struct weighed_file {
    int64_t id;    /* first, for compare_int64 */
    int64_t bytes; /* that the merge writes for it, with its deletes */
    int64_t rows, first_insert, last_insert;
    int64_t kept_deletes, first_delete, last_delete;
} weighed_file;

typedef LIST(weighed_file) weighed_list; /* by id, which is the order of writing */

static weighed_file weigh(const plan_rules *rules, const data_file *f) {
    weighed_file w = {.id = f->file.id,
                      .bytes = MAX(output_bytes(rules, TASK_MERGE, f), 1),
                      .rows = f->file.rows,
                      .first_insert = f->file.begin,
                      .last_insert = MAX(f->file.begin, f->file.partial_max),
                      .kept_deletes = count_kept_deletes(rules, f),
                      .first_delete = INT64_MAX};
    w.bytes += w.kept_deletes ? delete_file_bytes(f) : 0;
    for (size_t i = 0; i < f->delete_files.count; i++) {
        const stored_file *deletes = &f->delete_files.items[i];
        w.first_delete = MIN(w.first_delete, deletes->begin);
        w.last_delete = MAX(w.last_delete, MAX(deletes->begin, deletes->partial_max));
    }
    for (size_t i = 0; i < f->inlined_deletes.count; i++) {
        w.first_delete = MIN(w.first_delete, f->inlined_deletes.items[i].snapshot);
        w.last_delete = MAX(w.last_delete, f->inlined_deletes.items[i].snapshot);
    }
    return w;
}

/* Whether all rows of `later` may be new versions of rows that `earlier` keeps, as after an update,
 * and among the outputs of one merge. No merge can then join the two. */
static bool may_succeed(const weighed_file *later, const weighed_file *earlier) {
    return later->rows <= earlier->kept_deletes && later->first_insert <= earlier->last_delete &&
           later->last_insert >= earlier->first_delete;
}

/* Files that succeed each other come out of a merge apart, so they count as one large input. */
static bool worth_merging(const weighed_list *files) {
    int64_t total = 0, run = 0, heaviest_run = 0;
    for (size_t i = 0; i < files->count; i++) {
        const weighed_file *w = &files->items[i];
        run = (i && may_succeed(w, w - 1) ? run : 0) + w->bytes;
        heaviest_run = MAX(heaviest_run, run);
        total += w->bytes;
    }
    return heaviest_run < total && worth_rewriting(heaviest_run, total - heaviest_run);
}

static void remove_largest(weighed_list *files) {
    size_t at = 0;
    for (size_t i = 1; i < files->count; i++)
        if (files->items[i].bytes > files->items[at].bytes)
            at = i;
    for (files->count--; at < files->count; at++)
        files->items[at] = files->items[at + 1];
}

void plan_trim_merge(file_list *inputs, const plan_rules *rules) {
    if (rules->full) {
        if (plan_merged_files(inputs, rules) >= (int64_t)inputs->count)
            inputs->count = 0;
        return;
    }
    SCRATCH(a);
    weighed_list files = {0};
    for (size_t i = 0; i < inputs->count; i++)
        LIST_ADD(a, &files, weigh(rules, &inputs->items[i]));
    LIST_SORT(&files, compare_int64);
    while (files.count && !worth_merging(&files))
        remove_largest(&files);
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        const int64_t id = inputs->items[i].file.id;
        const size_t at = LIST_LOWER_BOUND(&files, &id, compare_int64);
        if (at < files.count && files.items[at].id == id)
            inputs->items[kept++] = inputs->items[i];
    }
    inputs->count = kept;
}
