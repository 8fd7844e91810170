/* Files that overlap are sorted together. If they are too many for one task, each task takes those
 * whose keys centre on the same place: its outputs are narrower than its inputs, so the number of
 * rounds grows with the logarithm of the table's size. */
#include "compact/plan/order/regroup.h"

#include "compact/task.h"

enum {
    MOST_FILES = 4096,
    MOST_ROWS_WITH_DELETES = 128000000,
    /* Rows that are in order are sorted again only beside this share of their bytes in new ones. */
    LEAST_NEW_SHARE = 2,
};

typedef struct grouper {
    arena *arena;
    const regroup_rules *rules;
    regrouping_list tasks;
} grouper;

static int64_t span_bytes(file_span files) {
    int64_t bytes = 0;
    for (size_t i = 0; i < files.count; i++)
        bytes += files.items[i].data.file.bytes;
    return bytes;
}

static file_span span_from(file_span files, size_t first) {
    return (file_span){files.items + first, files.count - first};
}

/* How many of the first files fit into a task. */
static size_t count_fitting(file_span files, int64_t most_bytes, size_t least) {
    int64_t bytes = 0, deletes = 0, rows_with_deletes = 0;
    for (size_t i = 0; i < files.count; i++) {
        const data_file *f = &files.items[i].data;
        const int64_t deleted = data_file_deleted_rows(f);
        bytes += f->file.bytes;
        deletes += deleted;
        rows_with_deletes += deleted ? f->file.rows : 0;
        if (i >= least && (bytes > most_bytes || deletes > MOST_DELETES ||
                           rows_with_deletes > MOST_ROWS_WITH_DELETES))
            return i;
        if (i >= MOST_FILES && most_bytes != INT64_MAX)
            return i;
    }
    return files.count;
}

static void add_task(grouper *g, file_span files, bool moves, int64_t urgency) {
    LIST_ADD(g->arena, &g->tasks, (regrouping){files, moves, span_bytes(files), urgency});
}

static void swap_files(placed_file *x, placed_file *y) {
    const placed_file kept = *x;
    *x = *y;
    *y = kept;
}

/* Moves the marked files to the front, in their order, and counts them. */
static size_t gather_marked(file_span files, const bool *marked) {
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++)
        if (marked[i])
            swap_files(&files.items[count++], &files.items[i]);
    return count;
}

static bool wants_rewrite_alone(const grouper *g, const placed_file *f) {
    return f->unsorted || (g->rules->aim == REGROUP_FULL && data_file_deleted_rows(&f->data));
}

static int compare_centres(const void *left, const void *right) {
    const placed_file *x = left, *y = right;
    const int order = COMPARE(x->low + x->high, y->low + y->high);
    return order ? order : COMPARE(x->data.file.id, y->data.file.id);
}

static bool any_unbounded(file_span files) {
    for (size_t i = 0; i < files.count; i++)
        if (files.items[i].unbounded)
            return true;
    return false;
}

/* Without bounds, only one sort of all the files is known to order them. */
static void sort_together(grouper *g, file_span files) {
    const int64_t most_bytes =
        any_unbounded(files) ? INT64_MAX : MAX(g->rules->task_bytes, g->rules->target_bytes);
    list_sort(files.items, files.count, sizeof(placed_file), compare_centres);
    const bool fits = count_fitting(files, most_bytes, 2) == files.count;
    while (files.count) {
        const placed_file *first = files.items;
        const bool overlaps =
            files.count > 1 &&
            (fits || (files_overlap(first, first + 1) && first[0].run != first[1].run));
        const file_span taken = {files.items, overlaps ? count_fitting(files, most_bytes, 2) : 1};
        if (overlaps || wants_rewrite_alone(g, first))
            add_task(g, taken, false, span_depth(taken));
        files = span_from(files, taken.count);
    }
}

static int compare_highs(const void *left, const void *right) {
    const placed_file *x = left, *y = right;
    return x->high != y->high ? COMPARE(x->high, y->high) : COMPARE(x->low, y->low);
}

static int compare_runs(const void *left, const void *right) {
    return COMPARE(((const placed_file *)left)->run, ((const placed_file *)right)->run);
}

/* The heaviest set of sorted files of which no two overlap: weighted interval scheduling. */
static file_span gather_heaviest_disjoint(file_span files) {
    SCRATCH(a);
    list_sort(files.items, files.count, sizeof(placed_file), compare_highs);
    int64_t *best = NEW_ARRAY(a, int64_t, files.count + 1); /* among the first so many */
    size_t *before = NEW_ARRAY(a, size_t, files.count);
    for (size_t i = 0; i < files.count; i++) {
        const placed_file *f = &files.items[i];
        before[i] = list_lower_bound(files.items, i, sizeof(placed_file),
                                     &(placed_file){.high = f->low + 1, .low = -1}, compare_highs);
        best[i + 1] = MAX(best[i], f->unsorted ? 0 : best[before[i]] + f->data.file.bytes);
    }
    bool *marked = NEW_ARRAY(a, bool, files.count);
    for (size_t i = files.count; i > 0; i = marked[i - 1] ? before[i - 1] : i - 1)
        marked[i - 1] = best[i] > best[i - 1];
    return (file_span){files.items, gather_marked(files, marked)};
}

static file_span gather_heaviest_run(file_span files) {
    SCRATCH(a);
    list_sort(files.items, files.count, sizeof(placed_file), compare_runs);
    uint64_t heaviest = 0;
    for (int64_t i = 0, bytes = 0, most = -1; i < (int64_t)files.count; i++) {
        const placed_file *f = &files.items[i];
        bytes = (i && f->run == f[-1].run ? bytes : 0) + (f->unsorted ? 0 : f->data.file.bytes);
        heaviest = bytes > most ? f->run : heaviest;
        most = MAX(most, bytes);
    }
    bool *marked = NEW_ARRAY(a, bool, files.count);
    for (size_t i = 0; i < files.count; i++)
        marked[i] = files.items[i].run == heaviest && !files.items[i].unsorted;
    return (file_span){files.items, gather_marked(files, marked)};
}

/* Puts the most bytes that are in order among themselves first. */
static file_span gather_ordered(file_span files) {
    const int64_t run_bytes = span_bytes(gather_heaviest_run(files));
    const file_span disjoint = gather_heaviest_disjoint(files);
    return span_bytes(disjoint) >= run_bytes ? disjoint : gather_heaviest_run(files);
}

/* New files that are too small to pay for sorting the old ones again are sorted among themselves.
 */
static void cluster(grouper *g, file_span files) {
    for (span_sort(files); files.count;) {
        const file_span group = span_take_overlapping(&files);
        if (span_is_one_run(group) && !group.items[0].unsorted)
            continue;
        const file_span ordered = gather_ordered(group), rest = span_from(group, ordered.count);
        if (span_bytes(rest) >= span_bytes(ordered) / LEAST_NEW_SHARE)
            sort_together(g, group);
        else
            cluster(g, rest);
    }
}

static bool is_at_rest(const grouper *g, file_span group) {
    for (size_t i = 0; i < group.count; i++)
        if (wants_rewrite_alone(g, &group.items[i]))
            return false;
    return span_is_one_run(group);
}

/* Neighbours that fit into one file go together. */
static void complete(grouper *g, file_span files) {
    for (span_sort(files); files.count;) {
        file_span group = span_take_overlapping(&files);
        for (int64_t bytes = span_bytes(group); files.count && group.count < MOST_FILES;) {
            file_span rest = files;
            const file_span next = span_take_overlapping(&rest);
            bytes += span_bytes(next);
            if (bytes > g->rules->target_bytes)
                break;
            group.count += next.count;
            files = rest;
        }
        if (!is_at_rest(g, group))
            sort_together(g, group);
    }
}

/* Takes the files that move off the front, and leaves the others in their order. */
static file_span move_files(grouper *g, file_span files) {
    size_t first_staying = files.count;
    for (size_t i = files.count; i-- > 0;)
        if (!(g->rules->aim == REGROUP_MEND ? files.items[i].hidden : files.items[i].misplaced))
            swap_files(&files.items[--first_staying], &files.items[i]);
    for (file_span rest = {files.items, first_staying}; rest.count;) {
        const file_span taken = {rest.items, count_fitting(rest, g->rules->task_bytes, 1)};
        add_task(g, taken, true, INT64_MAX);
        rest = span_from(rest, taken.count);
    }
    return span_from(files, first_staying);
}

static int compare_urgency(const void *left, const void *right) {
    const regrouping *x = left, *y = right;
    return x->urgency != y->urgency ? COMPARE(y->urgency, x->urgency)
                                    : COMPARE(x->files.items, y->files.items);
}

regrouping_list regroup_files(arena *a, file_span files, const regroup_rules *rules) {
    grouper g = {.arena = a, .rules = rules};
    file_span staying = move_files(&g, files);
    /* The rows that move may come to any partition, so sorting waits for them. */
    const bool sorts = rules->sorted && rules->aim != REGROUP_MEND && !g.tasks.count;
    while (sorts && staying.count)
        (rules->aim == REGROUP_FULL ? complete : cluster)(&g, span_take_partition(&staying));
    LIST_SORT(&g.tasks, compare_urgency);
    return g.tasks;
}

bool regroup_claims(file_span partition_files, const regroup_rules *rules) {
    for (size_t i = 0; i < partition_files.count; i++)
        if (partition_files.items[i].misplaced || partition_files.items[i].unsorted)
            return true;
    return rules->sorted && span_bytes(partition_files) > rules->target_bytes;
}
