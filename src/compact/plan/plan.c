/* The rules of selection. */
#include "compact/plan/plan.h"

enum {
    LARGE_FILE_BYTES = 16000000,
    ROW_ID_BYTES = 4, /* about what a row id takes once it has to be written */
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

/* So that hourly runs on a growing table rewrite each byte a few times at most. */
static bool worth_rewriting(int64_t file_bytes, int64_t merged_bytes) {
    return file_bytes <= LARGE_FILE_BYTES || merged_bytes >= file_bytes + file_bytes / 2;
}

bool plan_may_merge(const plan_rules *rules, const data_file *f) {
    const int64_t bytes = output_bytes(rules, TASK_MERGE, f);
    return bytes < rules->target_bytes && worth_rewriting(bytes, rules->target_bytes);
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
    return reaches(data_file_deleted_rows(f), rules->rewrite_threshold, f) ||
           has_rows_past_horizon(rules->horizon, f);
}

int64_t plan_purge_rows(const plan_rules *rules, const data_file *f) {
    const int64_t dead = count_deleted(rules, f, MAYBE_DEAD);
    if (reaches(dead, purge_fraction, f))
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
    if (bin->files &&
        (next.bytes > rules->target_bytes || next.files > MOST_FILES ||
         next.deletes > MOST_DELETES || next.rows_with_deletes > MOST_ROWS_WITH_DELETES))
        return false;
    *bin = next;
    return true;
}

void plan_trim_merge(file_list *inputs, const plan_rules *rules) {
    while (inputs->count) {
        int64_t total = 0, largest = 0;
        size_t at = 0;
        for (size_t i = 0; i < inputs->count; i++) {
            const int64_t bytes = output_bytes(rules, TASK_MERGE, &inputs->items[i]);
            total += bytes;
            if (bytes > largest) {
                largest = bytes;
                at = i;
            }
        }
        if (worth_rewriting(largest, total))
            return;
        for (inputs->count--; at < inputs->count; at++)
            inputs->items[at] = inputs->items[at + 1];
    }
}
