/* Finds where rows start among a column's levels and values. */
#include "parquet/join/slice.h"

column_mark column_end(const column_values *column) {
    return (column_mark){column->definitions.bytes, column->plain.bytes};
}

/* A flat column has no repetitions, hence the clamp here and below. */
static span take(span *rest, size_t bytes) {
    const span taken = {rest->data, MIN(bytes, rest->bytes)};
    *rest = (span){rest->data + taken.bytes, rest->bytes - taken.bytes};
    return taken;
}

static slice take_until(slice *rest, column_mark end) {
    return (slice){take(&rest->definitions, end.entries), take(&rest->repetitions, end.entries),
                   take(&rest->plain, end.plain_bytes)};
}

slice column_since(const column_values *column, column_mark start) {
    slice rest = {span_of(&column->definitions), span_of(&column->repetitions),
                  span_of(&column->plain)};
    take_until(&rest, start);
    return rest;
}

static void move_bytes(buffer *to, size_t at, span part) {
    if (part.bytes && part.data != (const uint8_t *)to->data + at)
        memmove(to->data + at, part.data, part.bytes);
}

column_mark column_move(column_values *column, column_mark to, slice part) {
    move_bytes(&column->definitions, to.entries, part.definitions);
    move_bytes(&column->repetitions, to.entries, part.repetitions);
    move_bytes(&column->plain, to.plain_bytes, part.plain);
    return (column_mark){to.entries + part.definitions.bytes, to.plain_bytes + part.plain.bytes};
}

void column_truncate(column_values *column, column_mark end) {
    buffer_truncate(&column->definitions, end.entries);
    buffer_truncate(&column->repetitions, MIN(end.entries, column->repetitions.bytes));
    buffer_truncate(&column->plain, end.plain_bytes);
}

static void shrink(buffer *b) {
    enum {
        LEAST_BYTES = 8192 /* an arena keeps the old copy of what becomes small */
    };
    const size_t capacity = MAX(b->bytes + 1, LEAST_BYTES);
    if (capacity >= b->capacity)
        return;
    b->data = arena_grow(b->arena, b->data, b->capacity, capacity);
    b->capacity = capacity;
}

void column_shrink(column_values *column) {
    shrink(&column->definitions);
    shrink(&column->repetitions);
    shrink(&column->plain);
}

size_t count_level(span levels, uint8_t level) {
    enum {
        STRIDE = 32 /* a loop of fixed length becomes vector instructions */
    };
    size_t count = 0, i = 0;
    for (; i + STRIDE <= levels.bytes; i += STRIDE) {
        uint8_t equal = 0;
        for (size_t k = 0; k < STRIDE; k++)
            equal += levels.data[i + k] == level;
        count += equal;
    }
    for (; i < levels.bytes; i++)
        count += levels.data[i] == level;
    return count;
}

size_t slice_value_count(const slice *s, const leaf *l) {
    return count_level(s->definitions, l->most.definition);
}

static size_t entries_of_rows(span repetitions, size_t rows) {
    size_t entries = 0;
    for (; entries < repetitions.bytes; entries++)
        if (repetitions.data[entries] == 0 && rows-- == 0)
            break;
    return entries;
}

slice slice_take(slice *rest, const leaf *l, size_t rows) {
    const size_t entries = l->most.repetition ? entries_of_rows(rest->repetitions, rows) : rows;
    if (entries == rest->definitions.bytes)
        return take_until(rest, (column_mark){entries, rest->plain.bytes});
    const size_t values = count_level((span){rest->definitions.data, entries}, l->most.definition);
    const uint8_t *end = rest->plain.data + values * l->width;
    for (size_t i = 0; !l->width && i < values; i++)
        next_value(&end, 0);
    return take_until(rest, (column_mark){entries, (size_t)(end - rest->plain.data)});
}
