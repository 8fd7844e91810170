/* Long runs of ids become ranges, which a database parses and prunes far faster than a list. */
#include "lake/catalog/id_filter.h"

#include "base/buffer.h"
#include "lake/catalog/dialect.h"

#include <inttypes.h>

enum {
    SHORTEST_RANGE = 32,
    MOST_RANGES = 64,
    LONG_LIST_BYTES = 512
};

static const char *condition(arena *a, const char *column, int64_list *ids, bool may_unnest) {
    if (!ids->count)
        return "(1 = 0)";
    LIST_SORT(ids, compare_int64);
    const int64_t *id = ids->items;
    if (id[0] == id[ids->count - 1])
        return arena_printf(a, "(%s = %" PRId64 ")", column, id[0]);
    buffer ranges = {.arena = a}, singles = {.arena = a};
    int range_count = 0;
    for (size_t first = 0, end = 0; first < ids->count; first = end) {
        for (end = first + 1; end < ids->count && id[end] - id[end - 1] <= 1;)
            end++;
        if (end - first == ids->count)
            return arena_printf(a, "(%s BETWEEN %" PRId64 " AND %" PRId64 ")", column, id[0],
                                id[end - 1]);
        if (end - first >= SHORTEST_RANGE && range_count++ < MOST_RANGES) {
            buffer_separate(&ranges, " OR ");
            buffer_printf(&ranges, "%s BETWEEN %" PRId64 " AND %" PRId64, column, id[first],
                          id[end - 1]);
            continue;
        }
        for (size_t i = first; i < end; i++) {
            buffer_separate(&singles, ",");
            buffer_printf(&singles, "%" PRId64, id[i]);
        }
    }
    if (singles.bytes) {
        buffer_separate(&ranges, " OR ");
        buffer_printf(&ranges,
                      may_unnest && singles.bytes > LONG_LIST_BYTES
                          ? "%s IN (SELECT unnest('[%s]'::BIGINT[]))"
                          : "%s IN (%s)",
                      column, singles.data);
    }
    return arena_printf(a, "(%s BETWEEN %" PRId64 " AND %" PRId64 " AND (%s))", column, id[0],
                        id[ids->count - 1], ranges.data);
}

const char *id_filter(arena *a, const char *column, int64_list *ids) {
    return condition(a, column, ids, false);
}

const char *id_filter_for(arena *a, const sql *db, const char *column, int64_list *ids) {
    return condition(a, column, ids, dialect_of(db)->prefers_unnest);
}
