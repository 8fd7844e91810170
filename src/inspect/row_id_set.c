/* A bitmap in pages, which are made as ids fall into them. */
#include "inspect/row_id_set.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGE_IDS = 1 << 16
};

typedef struct page {
    int64_t table_id, number;
    uint8_t *bits;
} page;

struct row_id_set {
    pthread_mutex_t mutex;
    arena arena;
    LIST(page) pages; /* in order */
};

static int compare_pages(const void *left, const void *right) {
    const page *x = left, *y = right;
    return x->table_id != y->table_id ? COMPARE(x->table_id, y->table_id)
                                      : COMPARE(x->number, y->number);
}

void row_id_set_keep_only(row_id_set *set, int64_t table_id) {
    size_t kept = 0;
    for (size_t i = 0; i < set->pages.count; i++) {
        if (set->pages.items[i].table_id == table_id)
            set->pages.items[kept++] = set->pages.items[i];
        else
            free(set->pages.items[i].bits);
    }
    set->pages.count = kept;
}

static void close_set(void *handle) {
    row_id_set *set = handle;
    row_id_set_keep_only(set, INT64_MIN);
    arena_free(&set->arena);
    pthread_mutex_destroy(&set->mutex);
}

row_id_set *row_id_set_open(arena *a) {
    row_id_set *set = NEW(a, row_id_set);
    pthread_mutex_init(&set->mutex, NULL);
    arena_defer(a, close_set, set);
    return set;
}

static page find_page(row_id_set *set, page wanted) {
    const size_t at = LIST_LOWER_BOUND(&set->pages, &wanted, compare_pages);
    if (at < set->pages.count && compare_pages(&set->pages.items[at], &wanted) == 0)
        return set->pages.items[at];
    wanted.bits = calloc(PAGE_IDS / 8, 1);
    if (!wanted.bits)
        abort();
    LIST_ADD(&set->arena, &set->pages, wanted);
    page *place = &set->pages.items[at];
    memmove(place + 1, place, (set->pages.count - 1 - at) * sizeof *place);
    return *place = wanted;
}

int64_t row_id_set_add(row_id_set *set, int64_t table_id, const int64_t *ids, size_t count) {
    int64_t repeated = -1;
    page current = {0};
    pthread_mutex_lock(&set->mutex);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0)
            continue;
        if (!current.bits || current.number != ids[i] / PAGE_IDS)
            current = find_page(set, (page){table_id, ids[i] / PAGE_IDS, NULL});
        uint8_t *byte = &current.bits[ids[i] % PAGE_IDS / 8];
        const uint8_t bit = (uint8_t)(1U << ids[i] % 8);
        repeated = *byte & bit ? ids[i] : repeated;
        *byte |= bit;
    }
    pthread_mutex_unlock(&set->mutex);
    return repeated;
}
