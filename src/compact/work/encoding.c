/* The size of an encoding, and the joiner's way to write it. DuckDB's is in query.c. */
#include "compact/work/encoding.h"

#include "compact/work/stats.h"
#include "parquet/join/join.h"

#include <inttypes.h>

static int64_t divide_up(int64_t x, int64_t y) {
    return (x + y - 1) / y;
}

int64_t encoding_rows(const encoding *e) {
    int64_t rows = 0;
    for (size_t i = 0; i < e->count; i++)
        rows += e->segments[i].rows;
    return rows;
}

int64_t encoding_bytes(const encoding *e) {
    int64_t bytes = 0;
    for (size_t i = 0; i < e->count; i++)
        bytes += e->segments[i].bytes;
    return bytes;
}

int64_t encoding_group_rows(const encoding *e) {
    const write_options *options = &e->task->options;
    const int64_t rows = encoding_rows(e), bytes = encoding_bytes(e);
    const int64_t groups =
        MAX(divide_up(rows, options->group_rows), MAX(divide_up(bytes, options->group_bytes), 1));
    return MAX(divide_up(rows, groups), 1);
}

status encoding_check_rows(const encoding *e, const stored_file *written, error *err) {
    if (written->rows == encoding_rows(e))
        return OK;
    return fail(err, CORRUPT, "%" PRId64 " rows were read where the catalog records %" PRId64,
                written->rows, encoding_rows(e));
}

static bool keeps_row(void *context, size_t input, int64_t position) {
    const encoding *e = context;
    return segment_holds(&e->segments[input], e->layer, position);
}

status encode_by_joiner(stored_file *file, stats_list *stats, arena *a, const work_context *w,
                        const encoding *e, error *err) {
    SCRATCH(work);
    const write_options *options = &e->task->options;
    join_input *inputs = NEW_ARRAY(work, join_input, e->count);
    bool has_gaps = false;
    for (size_t i = 0; i < e->count; i++) {
        const segment *s = &e->segments[i];
        inputs[i] = (join_input){.path = s->input_file->local,
                                 .name = s->input_file->path,
                                 .first_row_id = s->input_file->first_row_id,
                                 .snapshot = s->input_file->snapshot,
                                 .first = s->first,
                                 .end = s->end};
        has_gaps |= s->rows != s->end - s->first;
    }
    const join_request request = {
        .path = e->local,
        .inputs = inputs,
        .input_count = e->count,
        .row_ids = e->row_ids,
        .snapshots = e->snapshots,
        .keeps = has_gaps ? keeps_row : NULL,
        .context = (void *)e,
        .options = {options->compression, options->compression_level, options->parquet_version},
        .group_rows = encoding_group_rows(e),
        .group_bytes = w->memory_bytes / w->threads / 2,
        .write_back = e->is_final};
    join_result joined = {.blamed_input = NONE};
    const status result = parquet_join(&joined, work, &request, err);
    if (result != OK) {
        if (result != UNSUPPORTED && joined.blamed_input != NONE &&
            e->segments[joined.blamed_input].input)
            e->segments[joined.blamed_input].input->faulty = true;
        return result;
    }
    file->rows = joined.file.rows;
    file->bytes = joined.file.bytes;
    file->footer_bytes = joined.file.footer_bytes;
    *stats = stats_from_written(a, e->task->columns, &joined.file);
    return encoding_check_rows(e, file, err);
}
