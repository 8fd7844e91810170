/* Measures the live data files in one pass, and packs them as a merge would. */
#include "base/stop.h"
#include "compact/plan.h"
#include "inspect/status_work.h"
#include "lake/layout.h"
#include "parquet/footer.h"

enum {
    TINY_GROUP_ROWS = 10000,
    TINY_GROUP_BYTES = 1 << 20,
    MOST_SAMPLED_FOOTERS = 200,
    MOST_SAMPLED_OF_TABLE = 20,
};

typedef struct file_pass {
    status_work *work;
    column_changes column_changes;
    int64_t sampled;

    table_profile *table; /* NULL while the files are those of no table that exists */
    plan_rules rules;
    arena table_arena;
    table_layout *layout; /* NULL unless its columns have changed */
    int64_list sizes;
    int64_t tiny_files, sampled_of_table;

    arena bin_arena;
    plan_bin bin;
    file_list inputs;
    size_t era, family;
} file_pass;

static void close_bin(file_pass *p) {
    plan_trim_merge(&p->inputs, &p->rules);
    if (p->table && p->inputs.count > 1) {
        p->table->status.mergeable_files += (int64_t)p->inputs.count;
        p->table->status.files_after_merge++;
    }
    arena_free(&p->bin_arena);
    p->inputs = (file_list){0};
    p->bin = (plan_bin){0};
}

static void pack_file(file_pass *p, const data_file *f) {
    /* Changes from before the oldest retained snapshot keep files apart only if inexact. */
    const int64_t settled = p->rules.retained->items[0].first - 1;
    const size_t era = column_era_of(&p->column_changes, f->table_id, MAX(f->file.begin, settled));
    const size_t family =
        p->layout ? p->layout->eras.items[layout_era_at(p->layout, f->file.begin)].family : 0;
    if (era != p->era || family != p->family || !plan_bin_add(&p->bin, &p->rules, TASK_MERGE, f)) {
        close_bin(p);
        p->era = era;
        p->family = family;
        plan_bin_add(&p->bin, &p->rules, TASK_MERGE, f);
    }
    LIST_ADD(&p->bin_arena, &p->inputs, data_file_copy(&p->bin_arena, f));
}

static bool is_tiny(const stored_file *f, int64_t row_groups) {
    return f->rows / row_groups < TINY_GROUP_ROWS && f->bytes / row_groups < TINY_GROUP_BYTES;
}

/* A footer that cannot be read is for `check` to report. */
static bool sample_is_tiny(file_pass *p, const stored_file *f) {
    if (!p->work->inventory || !f->path || !store_is_local(f->path) ||
        p->sampled == MOST_SAMPLED_FOOTERS || p->sampled_of_table == MOST_SAMPLED_OF_TABLE)
        return false;
    p->sampled++;
    p->sampled_of_table++;
    SCRATCH(a);
    parquet_footer footer;
    error ignored;
    const bool tiny = parquet_read_footer(&footer, a, f->path, f->key, &ignored) == OK &&
                      footer.row_groups > 1 && is_tiny(f, footer.row_groups);
    return tiny;
}

static size_t size_class(int64_t bytes) {
    static const int64_t limits[SIZE_CLASSES - 1] = {128 << 10, 1 << 20, 16 << 20, 128 << 20};
    size_t class = 0;
    while (class < COUNT_OF(limits) && bytes >= limits[class])
        class ++;
    return class;
}

static void measure_file(file_pass *p, const scanned_file *file) {
    const data_file *f = &file->data;
    table_status *t = &p->table->status;
    const int64_t deleted = data_file_deleted_rows(f);
    t->rows += MAX(f->file.rows, 0);
    t->deleted_rows += deleted;
    t->size_classes[size_class(f->file.bytes)]++;
    t->files_to_rewrite +=
        plan_wants_rewrite(&p->rules, f) || plan_purge_rows(&p->rules, f) != NONE;
    p->table->activity.live_files++;
    p->table->activity.files_with_deletes += deleted > 0;
    LIST_ADD(&p->work->arena, &p->sizes, f->file.bytes);
    if (is_tiny(&f->file, 1))
        p->tiny_files++;
    else
        t->tiny_row_group_files += sample_is_tiny(p, &f->file);
    if (plan_may_merge(&p->rules, f) && !file->misfit)
        pack_file(p, f);
}

static void close_table(file_pass *p) {
    close_bin(p);
    if (p->table && p->sizes.count) {
        LIST_SORT(&p->sizes, compare_int64);
        p->table->status.median_file_bytes = p->sizes.items[p->sizes.count / 2];
        if (p->sizes.count > 1) /* a small table in one file is as good as it gets */
            p->table->status.tiny_row_group_files += p->tiny_files;
    }
    p->sizes.count = 0;
    p->tiny_files = p->sampled_of_table = 0;
}

static status open_table(file_pass *p, int64_t table_id, error *err) {
    p->table = status_profile(p->work, table_id);
    if (p->table)
        p->rules = (plan_rules){.target_bytes = p->table->target_bytes,
                                .rewrite_threshold = p->table->rewrite_threshold,
                                .retained = &p->work->retained};
    arena_free(&p->table_arena);
    p->layout = NULL;
    const size_t eras = column_era_of(&p->column_changes, table_id, INT64_MAX) -
                        column_era_of(&p->column_changes, table_id, NONE);
    lake *l = p->work->lake;
    return p->table && eras > 1
               ? lake_read_layout(&p->layout, &p->table_arena, l, lake_find_table(l, table_id), err)
               : OK;
}

static status scan_files(file_pass *p, arena *a, error *err) {
    file_scan *scan;
    TRY(lake_read_column_changes(&p->column_changes, a, p->work->lake, err));
    TRY(lake_scan_files(&scan, a, p->work->lake, SCAN_ALL, err));
    for (int64_t table_id = NONE;;) {
        const scanned_file *file;
        TRY(stop_check(err));
        TRY(file_scan_next(&file, scan, err));
        if (!file)
            break;
        if (file->data.table_id != table_id) {
            table_id = file->data.table_id;
            close_table(p);
            TRY(open_table(p, table_id, err));
        } else if (file->starts_partition) {
            close_bin(p);
        }
        if (p->table)
            measure_file(p, file);
    }
    close_table(p);
    return OK;
}

status files_measure(status_work *w, error *err) {
    file_pass pass = {.work = w};
    SCRATCH(a);
    const status result = scan_files(&pass, a, err);
    arena_free(&pass.bin_arena);
    arena_free(&pass.table_arena);
    return result;
}
