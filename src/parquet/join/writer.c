/* A row group is its pages and then its Bloom filters, as in a splice. */
#include "parquet/join/writer.h"

#include "base/stop.h"
#include "parquet/format.h"
#include "parquet/join/bound_text.h"
#include "parquet/join/encode.h"

typedef struct column_total {
    int64_t bytes, entries, nulls;
    bounds bounds;
} column_total;

struct file_writer {
    arena *arena;
    const leaf_list *leaves;
    chunk_encoder *encoder;
    sink *file;
    column_total *totals;
    buffer groups; /* the RowGroup structs so far */
    int64_t rows, group_count;
};

status writer_open(file_writer **out, arena *a, const char *path, const leaf_list *leaves,
                   const encoding_options *options, bool write_back, error *err) {
    file_writer *w = NEW(a, file_writer);
    *w = (file_writer){.arena = a,
                       .leaves = leaves,
                       .totals = NEW_ARRAY(a, column_total, leaves->count),
                       .groups = {.arena = a}};
    TRY(chunk_encoder_new(&w->encoder, a, options, err));
    TRY(sink_open(&w->file, a, path, write_back, err));
    *out = w;
    return sink_write(w->file, PARQUET_MAGIC, MAGIC_BYTES, err);
}

static void describe_group(file_writer *w, const encoded_chunk *chunks, size_t rows) {
    int64_t plain_bytes = 0, stored_bytes = 0;
    thrift_writer group = {.out = &w->groups};
    thrift_put_list(&group, GROUP_COLUMNS, THRIFT_STRUCT, w->leaves->count);
    for (size_t i = 0; i < w->leaves->count; i++) {
        describe_chunk(&w->groups, &chunks[i].description);
        plain_bytes += chunks[i].description.plain_bytes;
        stored_bytes += chunks[i].description.pages.bytes;
    }
    thrift_put_int(&group, GROUP_PLAIN_BYTES, THRIFT_I64, plain_bytes);
    thrift_put_int(&group, GROUP_ROWS, THRIFT_I64, (int64_t)rows);
    thrift_put_int(&group, GROUP_OFFSET, THRIFT_I64, chunks[0].description.pages.at);
    thrift_put_int(&group, GROUP_STORED_BYTES, THRIFT_I64, stored_bytes);
    thrift_end(&group);
    w->rows += (int64_t)rows;
    w->group_count++;
}

status writer_add_group(file_writer *w, slice *columns, size_t rows, error *err) {
    SCRATCH(a);
    encoded_chunk *chunks = NEW_ARRAY(a, encoded_chunk, w->leaves->count);
    for (size_t i = 0; i < w->leaves->count; i++) {
        const leaf *l = &w->leaves->items[i];
        TRY(stop_check(err));
        TRY(encode_chunk(&chunks[i], a, w->encoder, w->file, l, slice_take(&columns[i], l, rows),
                         rows, err));
        column_total *total = &w->totals[i];
        total->bytes += chunks[i].description.pages.bytes;
        total->entries += chunks[i].description.entries;
        total->nulls += chunks[i].statistics.nulls;
        bounds_widen(&total->bounds, w->arena, l, &chunks[i].bounds);
    }
    for (size_t i = 0; i < w->leaves->count; i++) {
        const buffer *filter = &chunks[i].bloom_filter;
        chunks[i].description.bloom_filter =
            (extent){sink_position(w->file), (int64_t)filter->bytes};
        TRY(sink_write(w->file, filter->data, filter->bytes, err));
    }
    describe_group(w, chunks, rows);
    return OK;
}

static written_column summarise(arena *a, const leaf *l, const column_total *total) {
    SCRATCH(work);
    bounds numbers = total->bounds;
    numbers.has_nan = false; /* the catalog says so apart from the bounds */
    chunk_statistics recorded = {0};
    bounds_record(&recorded, work, l, &numbers);
    return (written_column){.id = l->id,
                            .bytes = total->bytes,
                            .values = total->entries - total->nulls,
                            .nulls = total->nulls,
                            .min = bound_text(a, l, recorded.min),
                            .max = bound_text(a, l, recorded.max),
                            .contains_nan = l->kind == VALUE_FLOAT ? total->bounds.has_nan : -1};
}

status writer_finish(written_file *out, arena *a, file_writer *w, const outline *o, error *err) {
    *out = (written_file){.rows = w->rows, .row_groups = w->group_count};
    const struct_list groups = {span_of(&w->groups), (size_t)w->group_count};
    TRY(outline_write_footer(&out->footer_bytes, w->file, o, groups, w->rows, err));
    out->bytes = sink_position(w->file);
    for (size_t i = 0; i < w->leaves->count; i++) {
        const leaf *l = &w->leaves->items[i];
        if (l->id != FIELD_ROW_ID && l->id != FIELD_SNAPSHOT_ID)
            LIST_ADD(a, &out->columns, summarise(a, l, &w->totals[i]));
    }
    return sink_finish(w->file, err);
}

status writer_discard(file_writer *w, error *err) {
    return sink_discard(w->file, err);
}
