/* Turns the statistics of a table's sort keys into ranks, by which files are compared. */
#include "compact/plan/order/overlap.h"

#include "base/hash_set.h"
#include "base/stop.h"
#include "base/text.h"
#include "compact/work/copy.h"
#include "compact/work/order/partition_key.h"
#include "compact/work/stats.h"

#include <string.h>
#include <strings.h>

enum {
    WINDOW_FILES = 20000, /* a window ends with the partition that fills it */
    MOST_WINDOW_FILES = 100000,
    LONGEST_EXACT_BOUND = 250, /* DuckDB cuts text at 256 bytes, or at a character before that */
    MOST_KEYS = 4,
};

bool files_overlap(const placed_file *x, const placed_file *y) {
    return x->low < y->high && y->low < x->high;
}

static file_span take(file_span *rest, size_t count) {
    const file_span taken = {rest->items, count};
    *rest = (file_span){rest->items + count, rest->count - count};
    return taken;
}

file_span span_take_partition(file_span *rest) {
    size_t count = 1;
    while (count < rest->count && rest->items[count].partition == rest->items[0].partition)
        count++;
    return take(rest, count);
}

file_span span_take_overlapping(file_span *rest) {
    size_t count = 1;
    for (int64_t high = rest->items[0].high; count < rest->count && rest->items[count].low < high;
         count++)
        high = MAX(high, rest->items[count].high);
    return take(rest, count);
}

static int compare_places(const void *left, const void *right) {
    const placed_file *x = left, *y = right;
    return x->low != y->low     ? COMPARE(x->low, y->low)
           : x->high != y->high ? COMPARE(x->high, y->high)
                                : COMPARE(x->data.file.id, y->data.file.id);
}

void span_sort(file_span files) {
    list_sort(files.items, files.count, sizeof(placed_file), compare_places);
}

bool span_is_one_run(file_span files) {
    for (size_t i = 1; i < files.count; i++)
        if (files.items[i].run != files.items[0].run)
            return false;
    return true;
}

int64_t span_depth(file_span files) {
    SCRATCH(a);
    int64_list lows = {0}, highs = {0};
    hash_set unbounded_runs = {.arena = a};
    for (size_t i = 0; i < files.count; i++) {
        const placed_file *f = &files.items[i];
        if (f->unbounded && !hash_set_add(&unbounded_runs, f->run))
            continue;
        /* Leaves out the ends, at which files may touch, unless they are all that it holds. */
        LIST_ADD(a, &lows, 2 * f->low + (f->low < f->high));
        LIST_ADD(a, &highs, 2 * f->high - (f->low < f->high));
    }
    LIST_SORT(&lows, compare_int64);
    LIST_SORT(&highs, compare_int64);
    size_t depth = 0;
    for (size_t i = 0, ended = 0; i < lows.count; i++) {
        while (ended < i && highs.items[ended] < lows.items[i])
            ended++;
        depth = MAX(depth, i + 1 - ended);
    }
    return span_is_one_run(files) ? 1 : (int64_t)depth;
}

/* The leading sort keys that are plain columns. */
typedef struct key_columns {
    const column *columns[MOST_KEYS];
    const sort_key *keys;
    size_t count;
} key_columns;

static const column *column_named(arena *a, const column *columns, const char *expression) {
    for (size_t i = 0; i < columns->child_count; i++) {
        const column *c = &columns->children[i];
        if (strcasecmp(expression, c->name) == 0 ||
            strcasecmp(expression, sql_quote_name(a, c->name)) == 0)
            return c;
    }
    return NULL;
}

/* One end of a file's keys. A later key counts only if the file has one value of each before it. */
typedef struct bound {
    const key_columns *keys;
    const char *values[MOST_KEYS]; /* NULL is SQL's */
    size_t count;
    int beyond; /* 1 if the keys that it lacks stand after all others, -1 if before */
    int64_t *rank;
} bound;

static int compare_values(const key_columns *keys, size_t at, const char *x, const char *y) {
    if (!x || !y)
        return COMPARE(!x, !y) * (keys->keys[at].nulls_first ? -1 : 1);
    return stats_compare_bounds(keys->columns[at], x, y) * (keys->keys[at].descending ? -1 : 1);
}

static int compare_ends(const void *left, const void *right) {
    const bound *x = left, *y = right;
    for (size_t i = 0; i < MIN(x->count, y->count); i++) {
        const int order = compare_values(x->keys, i, x->values[i], y->values[i]);
        if (order)
            return order;
    }
    return x->count == y->count  ? COMPARE(x->beyond, y->beyond)
           : x->count < y->count ? x->beyond
                                 : -y->beyond;
}

static bool is_exact(const column *c, const char *value) {
    return value && strlen(value) <= LONGEST_EXACT_BOUND && !stats_compare_bounds(c, value, value);
}

/* The first and the last value of a key in a file. False if the statistics do not tell. */
static bool read_ends(const char **first, const char **last, const data_file *f, const column *c,
                      const sort_key *key) {
    const column_stats *s = NULL;
    for (size_t i = 0; i < f->stats.count; i++)
        if (f->stats.items[i].column_id == c->id)
            s = &f->stats.items[i];
    *first = *last = NULL;
    if (s && s->nulls == f->file.rows)
        return true;
    if (!s || s->contains_nan == 1 || !is_exact(c, s->min) || !is_exact(c, s->max))
        return false;
    *first = key->descending ? s->max : s->min;
    *last = key->descending ? s->min : s->max;
    if (s->nulls > 0)
        *(key->nulls_first ? first : last) = NULL;
    return true;
}

static void read_bounds(bound *low, bound *high, placed_file *f, const key_columns *keys) {
    *low = (bound){.keys = keys, .beyond = -1, .rank = &f->low};
    *high = (bound){.keys = keys, .beyond = -1, .rank = &f->high};
    for (size_t i = 0; i < keys->count && low->beyond < 0; i++) {
        if (!read_ends(&low->values[i], &high->values[i], &f->data, keys->columns[i],
                       &keys->keys[i]))
            break;
        low->count = high->count = i + 1;
        if (compare_values(keys, i, low->values[i], high->values[i]))
            low->beyond = 1;
    }
    f->unbounded = !low->count;
    if (f->unbounded)
        high->beyond = 1;
}

static void rank_files(file_span files, const key_columns *keys) {
    SCRATCH(a);
    bound *ends = NEW_ARRAY(a, bound, 2 * files.count);
    for (size_t i = 0; i < files.count; i++)
        read_bounds(&ends[2 * i], &ends[2 * i + 1], &files.items[i], keys);
    list_sort(ends, 2 * files.count, sizeof(bound), compare_ends);
    int64_t rank = 0;
    for (size_t i = 0; i < 2 * files.count; i++) {
        rank += i && compare_ends(&ends[i - 1], &ends[i]);
        *ends[i].rank = rank;
    }
}

/* The files that are in memory at once. */
typedef struct window {
    lake *lake;
    const overlap_visitor *visitor;
    arena *table_arena, *arena;
    table_layout *layout; /* NULL for a table that is passed over */
    const column *columns;
    bool sorts_inserts;
    LIST(placed_file) files;
} window;

static status rank_window(window *w, error *err) {
    const sort_order *sort = &w->layout->sort;
    key_columns keys = {.keys = sort->items};
    int64_list ids = {0};
    for (; keys.count < MIN(sort->count, MOST_KEYS); keys.count++) {
        const column *c = column_named(w->arena, w->columns, sort->items[keys.count].expression);
        if (!c)
            break;
        keys.columns[keys.count] = c;
        LIST_ADD(w->arena, &ids, c->id);
    }
    data_file **files = NEW_ARRAY(w->arena, data_file *, w->files.count);
    for (size_t i = 0; i < w->files.count; i++)
        files[i] = &w->files.items[i].data;
    if (ids.count)
        TRY(lake_read_column_stats(files, w->files.count, &ids, w->arena, w->lake, err));
    for (file_span rest = {w->files.items, w->files.count}; rest.count;)
        rank_files(span_take_partition(&rest), &keys);
    for (size_t i = 0; i < w->files.count; i++)
        w->files.items[i].data.stats = (stats_list){0};
    return OK;
}

static status close_window(window *w, error *err) {
    if (!w->files.count)
        return OK;
    if (w->layout->sort.count)
        TRY(rank_window(w, err));
    TRY(w->visitor->visit(w->visitor->context, w->layout,
                          (file_span){w->files.items, w->files.count}, err));
    arena_free(w->arena);
    memset(&w->files, 0, sizeof w->files);
    return OK;
}

static status start_table(window *w, const lake_table *table, error *err) {
    arena_free(w->table_arena);
    w->layout = NULL;
    if (!table)
        return OK;
    TRY(lake_read_layouts(&w->layout, w->table_arena, w->lake, &table, 1, err));
    if (w->layout && layout_columns(&w->columns, w->layout, w->layout->eras.count - 1, err) != OK)
        w->layout = NULL;
    w->sorts_inserts = !text_equal(lake_get_option(w->lake, table, "sort_on_insert"), "false");
    return OK;
}

static bool is_hidden(const window *w, const scanned_file *file, const partition_spec *current) {
    if (!current)
        return false;
    const partition_spec *own = layout_find_spec(w->layout, file->partition.spec_id);
    return !partition_shares_buckets(w->layout, layout_era_at(w->layout, file->data.file.begin),
                                     own ? own : &(partition_spec){0}, current);
}

static void add_file(window *w, const scanned_file *file) {
    const data_file *f = &file->data;
    const partition_spec *current = layout_current_spec(w->layout);
    const bool is_own = strstr(path_name(f->file.path), w->lake->mark);
    placed_file placed = {
        .data = data_file_copy(w->arena, f),
        .partition = file->starts_partition || !w->files.count
                         ? partition_copy(w->arena, &file->partition)
                         : w->files.items[w->files.count - 1].partition,
        .hidden = is_hidden(w, file, current),
        .unsorted =
            w->layout->sort.count && (f->file.begin < w->layout->sort_begin ||
                                      f->mapping_id != NONE || !(is_own || w->sorts_inserts)),
    };
    placed.misplaced =
        placed.hidden || file->misfit || file->partition.spec_id != (current ? current->id : NONE);
    placed.run = is_own && !placed.unsorted ? hash_text(run_of_path(w->arena, f->file.path))
                                            : hash_pair(0, (uint64_t)f->file.id);
    LIST_ADD(w->arena, &w->files, placed);
}

static status list_wanted(int64_list *wanted, arena *a, const window *w, error *err) {
    int64_list arranged;
    TRY(lake_list_arranged_tables(&arranged, a, w->lake, false, err));
    for (size_t i = 0; i < arranged.count; i++) {
        const lake_table *table = lake_find_table(w->lake, arranged.items[i]);
        if (table && !table->dropped && w->visitor->wants(w->visitor->context, table))
            LIST_ADD(a, wanted, table->id);
    }
    return OK;
}

status overlap_scan(lake *l, const overlap_visitor *visitor, error *err) {
    SCRATCH(a);
    SCRATCH(table_arena);
    SCRATCH(window_arena);
    window w = {.lake = l, .visitor = visitor, .table_arena = table_arena, .arena = window_arena};
    int64_list wanted = {0};
    TRY(list_wanted(&wanted, a, &w, err));
    if (!wanted.count)
        return OK;
    file_scan *scan;
    TRY(lake_scan_files(&scan, a, l, SCAN_ALL, err));
    for (int64_t table_id = NONE;;) {
        const scanned_file *file;
        TRY(stop_check(err));
        TRY(file_scan_next(&file, scan, err));
        if (!file)
            return close_window(&w, err);
        if (file->data.table_id != table_id) {
            TRY(close_window(&w, err));
            table_id = file->data.table_id;
            TRY(start_table(
                &w, int64_list_has(&wanted, table_id) ? lake_find_table(l, table_id) : NULL, err));
        }
        if (w.files.count >= (file->starts_partition ? WINDOW_FILES : MOST_WINDOW_FILES))
            TRY(close_window(&w, err));
        if (w.layout && data_file_is_complete(&file->data))
            add_file(&w, file);
    }
}

typedef struct measurer {
    overlap_list *out;
    arena *arena;
} measurer;

static bool wants_any(void *context, const lake_table *table) {
    (void)context, (void)table;
    return true;
}

static status measure(void *context, table_layout *layout, file_span files, error *err) {
    (void)err;
    const measurer *m = context;
    if (!m->out->count || m->out->items[m->out->count - 1].table_id != layout->table->id)
        LIST_ADD(m->arena, m->out,
                 (table_overlap){.table_id = layout->table->id, .sorted = layout->sort.count > 0});
    table_overlap *o = &m->out->items[m->out->count - 1];
    o->files += (int64_t)files.count;
    for (size_t i = 0; i < files.count; i++) {
        o->misplaced_files += files.items[i].misplaced;
        o->hidden_files += files.items[i].hidden;
    }
    while (o->sorted && files.count) {
        file_span rest = span_take_partition(&files);
        for (span_sort(rest); rest.count;) {
            const file_span group = span_take_overlapping(&rest);
            o->overlapping_files += span_is_one_run(group) ? 0 : (int64_t)group.count;
            o->depth = MAX(o->depth, span_depth(group));
        }
    }
    return OK;
}

status overlap_measure(overlap_list *out, arena *a, lake *l, error *err) {
    *out = (overlap_list){0};
    return overlap_scan(l, &(overlap_visitor){wants_any, measure, &(measurer){out, a}}, err);
}
