/* Each row group of an input is decoded onto the end of the columns in memory, and its unwanted
 * rows are then squeezed out. So memory holds a row group of the output and one of an input. */
#include "parquet/join/join.h"

#include "base/stop.h"
#include "parquet/join/decode.h"
#include "parquet/join/writer.h"

#include <inttypes.h>

enum {
    WHOLE_FILE_BYTES = 1 << 20,    /* read in one call */
    MOST_RESERVED_BYTES = 8 << 20, /* for a column */
    MOST_ROOM_PER_BYTE = 3,        /* growth by doubling alone stays below it */
    ADDED_ROW_BYTES = INTERNAL_COLUMNS * (sizeof(int64_t) + 1),
};

/* Consecutive rows to keep, by their positions in a row group. */
typedef struct row_run {
    size_t first, count;
} row_run;

typedef struct joiner {
    const join_request *request;
    arena *arena;
    outline *outline;
    decoder *decoder;
    file_writer *writer;
    leaf_list leaves; /* of the output, once the first input is open */
    column_values *columns;
    size_t rows;        /* in `columns` */
    size_t most_bytes;  /* that they have held at once */
    size_t input;       /* the one being read */
    bool is_writing;    /* so a failure is not that input's */
    int64_t position;   /* of its current row group */
    LIST(row_run) runs; /* of that group */
} joiner;

static status start_output(joiner *j, const source *first, const file_schema *schema, error *err) {
    const join_request *request = j->request;
    if (leaves_of(&j->leaves, j->arena, schema, err) != OK)
        return source_blame(first, err);
    if (request->row_ids)
        LIST_ADD(j->arena, &j->leaves, leaf_of_internal(j->arena, INTERNAL_ROW_ID));
    if (request->snapshots)
        LIST_ADD(j->arena, &j->leaves, leaf_of_internal(j->arena, INTERNAL_SNAPSHOT));
    j->columns = NEW_ARRAY(j->arena, column_values, j->leaves.count);
    for (size_t i = 0; i < j->leaves.count; i++)
        j->columns[i] = column_values_in(j->arena);
    j->is_writing = true;
    TRY(writer_open(&j->writer, j->arena, request->path, &j->leaves, &request->options,
                    request->write_back, err));
    j->is_writing = false;
    return OK;
}

/* Returns the number of rows in them. */
static size_t find_runs(joiner *j, int64_t first, int64_t end) {
    const join_request *request = j->request;
    size_t kept = 0;
    j->runs.count = 0;
    for (int64_t at = first; at < end; at++) {
        const int64_t start = at;
        while (request->keeps && at < end && request->keeps(request->context, j->input, at))
            at++;
        at = request->keeps ? at : end;
        if (at > start)
            LIST_ADD(j->arena, &j->runs,
                     (row_run){(size_t)(start - j->position), (size_t)(at - start)});
        kept += (size_t)(at - start);
    }
    return kept;
}

static void keep_runs(const joiner *j, column_values *column, const leaf *l, column_mark end) {
    slice rest = column_since(column, end);
    for (size_t i = 0, position = 0; i < j->runs.count; i++) {
        const row_run run = j->runs.items[i];
        slice_take(&rest, l, run.first - position);
        end = column_move(column, end, slice_take(&rest, l, run.count));
        position = run.first + run.count;
    }
    column_truncate(column, end);
}

/* Whether two leaves give the same lengths to the lists that hold them both. */
static bool lists_agree(slice left, slice right, leaf_levels shared) {
    for (size_t i = 0, k = 0;; i++, k++) {
        while (i < left.repetitions.bytes && left.repetitions.data[i] > shared.repetition)
            i++;
        while (k < right.repetitions.bytes && right.repetitions.data[k] > shared.repetition)
            k++;
        if (i == left.repetitions.bytes || k == right.repetitions.bytes)
            return i == left.repetitions.bytes && k == right.repetitions.bytes;
        if (left.repetitions.data[i] != right.repetitions.data[k])
            return false;
    }
}

static status add_constant_or_ids(const joiner *j, column_values *column, internal_column which,
                                  const source *from, int64_t group_rows, error *err) {
    const join_input *input = &j->request->inputs[j->input];
    const bool is_row_id = which == INTERNAL_ROW_ID;
    const int64_t base = is_row_id ? input->first_row_id : input->snapshot;
    if (base < 0 || base > INT64_MAX - j->position - group_rows)
        return fail(err, CORRUPT, "%s has no %s, and the catalog records none for it", from->path,
                    is_row_id ? "row ids" : "snapshot");
    const size_t rows = (size_t)group_rows;
    memset(buffer_extend(&column->definitions, rows), 1, rows);
    uint8_t *plain = buffer_extend(&column->plain, rows * sizeof base);
    for (size_t i = 0; i < rows; i++) {
        const int64_t value = is_row_id ? base + j->position + (int64_t)i : base;
        memcpy(plain + i * sizeof value, &value, sizeof value);
    }
    return OK;
}

/* Appends all rows of the group to each column, after the place that `starts` has for it. */
static status decode_group(joiner *j, const column_mark *starts, const source *from,
                           const file_schema *schema, const row_group *group, error *err) {
    decoder_start_group(j->decoder, from, group->rows);
    size_t i = 0;
    for (size_t chunk = 0; chunk < schema->leaf_count; chunk++) {
        if (!schema_is_data_leaf(schema, chunk))
            continue;
        const leaf *l = &j->leaves.items[i];
        TRY(decode_chunk(&j->columns[i], j->decoder, &group->chunks[chunk], l, err));
        if (l->shared.repetition &&
            !lists_agree(column_since(&j->columns[i - 1], starts[i - 1]),
                         column_since(&j->columns[i], starts[i]), l->shared)) {
            error_set(err, CORRUPT, "its columns %zu and %zu disagree on their lists", i, i + 1);
            return source_blame(from, err);
        }
        i++;
    }
    for (; i < j->leaves.count; i++) {
        const leaf *l = &j->leaves.items[i];
        const internal_column which = l->id == FIELD_ROW_ID ? INTERNAL_ROW_ID : INTERNAL_SNAPSHOT;
        const int64_t chunk = schema->internal_leaf[which];
        TRY(chunk < 0 ? add_constant_or_ids(j, &j->columns[i], which, from, group->rows, err)
                      : decode_chunk(&j->columns[i], j->decoder, &group->chunks[chunk], l, err));
    }
    return OK;
}

static size_t held_bytes(const joiner *j) {
    size_t bytes = 0;
    for (const column_values *c = j->columns; c < j->columns + j->leaves.count; c++)
        bytes += c->definitions.bytes + c->repetitions.bytes + c->plain.bytes;
    return bytes;
}

/* Columns keep their room for the next row group. But if each is large in its turn, that would add
 * up to any amount. */
static void limit_room(joiner *j) {
    size_t room = 0;
    for (const column_values *c = j->columns; c < j->columns + j->leaves.count; c++)
        room += c->definitions.capacity + c->repetitions.capacity + c->plain.capacity;
    if (room <= MOST_ROOM_PER_BYTE * j->most_bytes)
        return;
    for (size_t i = 0; i < j->leaves.count; i++)
        column_shrink(&j->columns[i]);
}

static bool holds_enough_bytes(const joiner *j) {
    const int64_t wanted = j->request->group_bytes;
    const size_t bytes = held_bytes(j);
    return bytes >= JOIN_GROUP_LIMIT_BYTES || (wanted > 0 && bytes >= (size_t)wanted);
}

/* Writes the row groups that are full, and with `all` the rest too. */
static status write_groups(joiner *j, bool all, error *err) {
    const size_t full = j->request->group_rows > 0 ? (size_t)j->request->group_rows : SIZE_MAX;
    const size_t least = all || (j->rows < full && holds_enough_bytes(j)) ? 1 : full;
    if (j->rows < least)
        return OK;
    SCRATCH(a);
    slice *rest = NEW_ARRAY(a, slice, j->leaves.count);
    for (size_t i = 0; i < j->leaves.count; i++)
        rest[i] = column_since(&j->columns[i], (column_mark){0});
    j->is_writing = true;
    for (; j->rows >= least; j->rows -= MIN(j->rows, full))
        TRY(writer_add_group(j->writer, rest, MIN(j->rows, full), err));
    j->is_writing = false;
    for (size_t i = 0; i < j->leaves.count; i++)
        column_truncate(&j->columns[i], column_move(&j->columns[i], (column_mark){0}, rest[i]));
    return OK;
}

/* Makes room for a row group of rows like the first ones, so that they are not moved again and
 * again as the columns grow. */
static void reserve_columns(joiner *j) {
    const join_request *request = j->request;
    int64_t rows = 0;
    for (size_t i = 0; i < request->input_count && rows < request->group_rows; i++)
        rows += MIN(request->inputs[i].end - request->inputs[i].first, request->group_rows);
    const double factor = (double)MAX(rows, 0) / (double)j->rows;
    for (column_values *c = j->columns; factor > 2 && c < j->columns + j->leaves.count; c++)
        buffer_reserve(&c->plain,
                       (size_t)MIN((double)c->plain.bytes * factor, MOST_RESERVED_BYTES));
}

static status add_group(joiner *j, column_mark *starts, const source *from,
                        const file_schema *schema, const row_group *group, error *err) {
    const join_input *input = &j->request->inputs[j->input];
    const int64_t first = MAX(input->first, j->position),
                  end = MIN(input->end, j->position + group->rows);
    if (first < end && group->rows > JOIN_GROUP_LIMIT_BYTES / ADDED_ROW_BYTES)
        return fail(err, UNSUPPORTED, "%s has a row group that is too long to join", from->path);
    const size_t kept = find_runs(j, first, end);
    if (kept == 0)
        return OK;
    for (size_t i = 0; i < j->leaves.count; i++)
        starts[i] = column_end(&j->columns[i]);
    limit_room(j);
    TRY(decode_group(j, starts, from, schema, group, err));
    const size_t bytes = held_bytes(j);
    j->most_bytes = MAX(j->most_bytes, bytes);
    for (size_t i = 0; kept < (size_t)group->rows && i < j->leaves.count; i++)
        keep_runs(j, &j->columns[i], &j->leaves.items[i], starts[i]);
    j->rows += kept;
    if (j->rows == kept && j->input == 0)
        reserve_columns(j);
    return write_groups(j, false, err);
}

static status add_input(joiner *j, error *err) {
    const join_input *input = &j->request->inputs[j->input];
    SCRATCH(a);
    source *from;
    file_metadata metadata;
    TRY(source_open(&from, a, input->path, WHOLE_FILE_BYTES, err));
    from->path = input->name ? input->name : input->path;
    TRY(outline_add(&metadata, a, j->outline, from, err));
    if (input->first < 0 || input->end > metadata.summary.rows)
        return fail(err, CORRUPT, "%s has %" PRId64 " rows, but the catalog records %" PRId64,
                    from->path, metadata.summary.rows, input->end);
    if (!j->writer)
        TRY(start_output(j, from, &metadata.schema, err));
    column_mark *starts = NEW_ARRAY(a, column_mark, j->leaves.count);
    row_group group = {.chunks = NEW_ARRAY(a, column_chunk, metadata.schema.leaf_count)};
    cursor in = cursor_over(metadata.groups.items);
    for (j->position = 0; j->position < input->end; j->position += group.rows) {
        TRY(stop_check(err));
        metadata_next_group(&group, &in, metadata.schema.leaf_count);
        TRY(add_group(j, starts, from, &metadata.schema, &group, err));
    }
    return OK;
}

static status join_all(written_file *out, arena *a, joiner *j, error *err) {
    for (; j->input < j->request->input_count; j->input++)
        TRY(add_input(j, err));
    TRY(write_groups(j, true, err));
    j->is_writing = true;
    return writer_finish(out, a, j->writer, j->outline, err);
}

status parquet_join(join_result *out, arena *a, const join_request *request, error *err) {
    *out = (join_result){.blamed_input = -1};
    if (request->input_count == 0)
        return fail(err, FAILED, "cannot write %s: there is nothing to join", request->path);
    SCRATCH(work);
    joiner j = {.request = request,
                .arena = work,
                .outline = outline_new(work, request->path, request->row_ids, request->snapshots),
                .decoder = decoder_new(work)};
    const status result = join_all(&out->file, a, &j, err);
    if (result != OK && j.writer)
        TRY(writer_discard(j.writer, err));
    if (result != OK && result != INTERRUPTED && !j.is_writing)
        out->blamed_input = (int64_t)j.input;
    return result;
}
