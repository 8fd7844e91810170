/* A distribution sort's first half. Where a pass cannot keep enough files open, it makes wider
 * ranges, and cuts each again. */
#include "compact/work/order/scatter.h"

#include "base/stop.h"

#include <string.h>
#include <unistd.h>

enum {
    SAMPLES_PER_RANGE = 1000,
    LONGEST_LIMIT = 1024,      /* in hex digits; the start of a key is a limit too */
    ROW_ID_DIGITS = 18,        /* at the end of each key */
    MOST_OPEN_FILES = 512,     /* on all threads together */
    OPEN_FILE_BYTES = 2 << 20, /* of DuckDB's memory */
    LEAF_BYTES = 16,           /* of a value in memory */
    DENSE_LEAF_BYTES = 4,      /* in a file */
};

/* The segments that one query reads. */
typedef struct share {
    encoding encoding;
    arena arena;
    text_list sample;
    dealt_list dealt;
} share;

typedef struct scatterer {
    work_context *work_context;
    LIST(share) shares;
    int64_t sample_every;
    dealing dealing;
} scatterer;

static int64_t count_leaves(const column *c) {
    int64_t leaves = !c->child_count;
    for (size_t i = 0; i < c->child_count; i++)
        leaves += count_leaves(&c->children[i]);
    return leaves;
}

int64_t encoding_row_bytes(const encoding *e) {
    return LEAF_BYTES * (count_leaves(e->task->columns) + 2) +
           2 * encoding_bytes(e) / MAX(encoding_rows(e), 1);
}

static void cut_shares(scatterer *s, arena *a, const encoding *e, int64_t share_rows) {
    int64_t rows = 0;
    int cost = 0;
    for (size_t i = 0; i < e->count; i++) {
        const segment *next = &e->segments[i];
        if (!i || rows >= share_rows || cost + query_cost(next - 1, next) > MOST_QUERY_COST) {
            LIST_ADD(a, &s->shares, (share){.encoding = *e});
            s->shares.items[s->shares.count - 1].encoding.segments = next;
            s->shares.items[s->shares.count - 1].encoding.count = 0;
            rows = cost = 0;
        }
        cost += query_cost(rows ? next - 1 : NULL, next);
        rows += next->rows;
        s->shares.items[s->shares.count - 1].encoding.count++;
    }
    for (size_t i = 0; i < s->shares.count; i++)
        arena_adopt(a, &s->shares.items[i].arena);
}

static status sample_share(void *context, size_t index, error *err) {
    const scatterer *s = context;
    share *own = &s->shares.items[index];
    return query_sample(&own->sample, &own->arena, s->work_context, &own->encoding, s->sample_every,
                        LONGEST_LIMIT, err);
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool differ_in_row_id_alone(const char *x, const char *y) {
    return strncmp(x, y, strlen(x) - ROW_ID_DIGITS) == 0;
}

/* Row ids part the rows of a key that is too common for one range. Without such a key they are left
 * out, which is quicker and keeps equal keys together. */
static status choose_limits(scatterer *s, arena *a, size_t ranges, error *err) {
    TRY(pool_for(s->work_context->pool, s->shares.count, sample_share, s, err));
    text_list all = {0};
    for (size_t i = 0; i < s->shares.count; i++)
        for (size_t k = 0; k < s->shares.items[i].sample.count; k++)
            LIST_ADD(a, &all, s->shares.items[i].sample.items[k]);
    LIST_SORT(&all, compare_texts);
    dealing *d = &s->dealing;
    for (size_t i = 1; i < ranges && all.count; i++) {
        const size_t at = i * all.count / ranges;
        d->by_row_id |= differ_in_row_id_alone(all.items[at], all.items[at - at / i / 20]);
        LIST_ADD(a, &d->limits, arena_strdup(a, all.items[at]));
    }
    for (size_t i = 0; i < d->limits.count && !d->by_row_id; i++)
        d->limits.items[i] =
            arena_strndup(a, d->limits.items[i], strlen(d->limits.items[i]) - ROW_ID_DIGITS);
    return OK;
}

static status deal_share(void *context, size_t index, error *err) {
    const scatterer *s = context;
    share *own = &s->shares.items[index];
    arena_free(&own->arena);
    return query_deal(&own->dealt, &own->arena, s->work_context, &own->encoding, &s->dealing, err);
}

/* A segment's bytes are those that its rows had in the lake, as they tell the size of an output. */
static segment_list collect_range(arena *a, const scatterer *s, size_t range, double stored_bytes) {
    static const stats_list no_stats;
    segment_list segments = {0};
    for (size_t i = 0; i < s->shares.count; i++) {
        const dealt_list *dealt = &s->shares.items[i].dealt;
        for (size_t k = 0; k < dealt->count; k++) {
            const input_file *file = &dealt->items[k].file;
            const int64_t rows = file->footer->rows;
            if (dealt->items[k].range == range && rows)
                LIST_ADD(a, &segments,
                         (segment){.input_file = file,
                                   .end = rows,
                                   .rows = rows,
                                   .bytes = (int64_t)((double)rows * stored_bytes),
                                   .stats = &no_stats});
        }
    }
    return segments;
}

void range_discard(const segment_list *range) {
    for (size_t i = 0; i < range->count; i++)
        if (!range->items[i].input)
            unlink(range->items[i].input_file->local);
}

status scatter_rows(range_list *out, arena *a, work_context *w, const encoding *e,
                    int64_t range_rows, error *err) {
    TRY(stop_check(err));
    const int64_t rows = encoding_rows(e), memory = w->memory_bytes / w->threads;
    const int64_t wanted = (rows + range_rows - 1) / range_rows;
    const int64_t most = MAX(MIN(MOST_OPEN_FILES / w->threads, memory / OPEN_FILE_BYTES), 8);
    const int64_t ranges = wanted > most ? MIN((wanted + most - 1) / most * 2, most) : wanted;
    scatterer s = {.work_context = w,
                   .sample_every = MAX(rows / ranges / SAMPLES_PER_RANGE, 1),
                   .dealing = {.buffered_rows = MAX(memory / 4 / encoding_row_bytes(e), 1)}};
    /* That costs a tenth of the time, and is left for rows that would grow much without it. */
    s.dealing.compresses =
        encoding_bytes(e) / rows < DENSE_LEAF_BYTES * count_leaves(e->task->columns);
    cut_shares(&s, a, e, ranges > 1 ? rows / w->threads : INT64_MAX);
    if (ranges == 1 && s.shares.count == 1) {
        LIST_ADD(a, out, (segment_list){(segment *)e->segments, e->count, e->count});
        return OK;
    }
    SCRATCH(work);
    if (ranges > 1)
        TRY(choose_limits(&s, work, (size_t)ranges, err));
    TRY(pool_for(w->pool, s.shares.count, deal_share, &s, err));
    int64_t dealt_rows = 0;
    for (size_t i = 0; i <= s.dealing.limits.count; i++) {
        const segment_list range =
            collect_range(a, &s, i, (double)encoding_bytes(e) / (double)rows);
        encoding part = *e;
        part.segments = range.items;
        part.count = range.count;
        const int64_t part_rows = encoding_rows(&part);
        dealt_rows += part_rows;
        if (part_rows > range_rows * 3 / 2 && part_rows < rows) {
            TRY(scatter_rows(out, a, w, &part, range_rows, err));
            range_discard(&range);
        } else if (part_rows) {
            LIST_ADD(a, out, range);
        }
    }
    return encoding_check_rows(e, &(stored_file){.rows = dealt_rows}, err);
}
