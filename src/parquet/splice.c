/* Joins Parquet files without decoding them: moves the row groups of each input, and writes the
 * footer that they have in common. */
#include "parquet/splice.h"

#include "base/stop.h"
#include "parquet/added_column.h"
#include "parquet/format.h"
#include "parquet/outline.h"
#include "parquet/pages.h"

/* Each group is laid out as its pages,
 * then its bloom filters, then its page indexes. Its pages stay together, added ones included, so
 * that a remote reader can fetch them in one request. Metadata is copied field by field, so that
 * fields which dredge does not know survive. A known field of another type is left out: no reader
 * of the standard sees it, and it may hold offsets. */

struct splicer {
    const splice_request *request;
    outline *outline;
    sink *file;
    buffer groups; /* the RowGroup structs so far */
    int64_t rows, group_count;
};

/* A leaf of the output. */
typedef struct output_leaf {
    const column_chunk *chunk;  /* of the input's current group, or NULL if the column is added */
    extent placed[CHUNK_PARTS]; /* in the output; of no bytes where left out */
    internal_column column;     /* if it is added, */
    buffer description;         /* and then its ColumnChunk struct */
} output_leaf;

typedef struct group_mover {
    splicer *out;
    arena *scratch;
    const splice_input *input;
    const source *from;
    row_group group;
    int64_t rows_before; /* in this input */
    output_leaf *leaves;
    size_t leaf_count;
    buffer bytes; /* on their way to the file */
} group_mover;

static bool splice_wants(const splice_request *request, internal_column column) {
    return column == INTERNAL_ROW_ID ? request->row_ids : request->snapshots;
}

static void plan_leaves(group_mover *m, const file_schema *schema) {
    m->group.chunks = NEW_ARRAY(m->scratch, column_chunk, schema->leaf_count);
    m->leaves = NEW_ARRAY(m->scratch, output_leaf, schema->leaf_count + INTERNAL_COLUMNS);
    for (size_t leaf = 0; leaf < schema->leaf_count; leaf++)
        if (schema_is_data_leaf(schema, leaf))
            m->leaves[m->leaf_count++].chunk = &m->group.chunks[leaf];
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++) {
        const int64_t leaf = schema->internal_leaf[column];
        if (splice_wants(m->out->request, column))
            m->leaves[m->leaf_count++] =
                (output_leaf){.chunk = leaf < 0 ? NULL : &m->group.chunks[leaf],
                              .column = column,
                              .description = {.arena = m->scratch}};
    }
}

/* Where an offset into a chunk's pages is in the output, or 0 if it points elsewhere. */
static int64_t moved(const output_leaf *leaf, int64_t at) {
    const extent pages = leaf->chunk->parts[PART_PAGES];
    const bool is_inside = at >= pages.at && at - pages.at < pages.bytes;
    return is_inside ? at - pages.at + leaf->placed[PART_PAGES].at : 0;
}

static status write_added_pages(group_mover *m, output_leaf *leaf, error *err) {
    const bool is_row_id = leaf->column == INTERNAL_ROW_ID;
    const int64_t base = is_row_id ? m->input->first_row_id : m->input->snapshot;
    if (base < 0 || base > INT64_MAX - m->rows_before - m->group.rows)
        return fail(err, CORRUPT, "%s has no %s, and the catalog records none for it",
                    m->from->path, is_row_id ? "row ids" : "snapshot");
    const added_chunk chunk = {.column = leaf->column,
                               .first = is_row_id ? base + m->rows_before : base,
                               .rows = m->group.rows,
                               .at = sink_position(m->out->file),
                               .with_statistics = !m->out->request->temporary};
    buffer_clear(&m->bytes);
    buffer_clear(&leaf->description);
    added_column_encode(&m->bytes, &leaf->description, &chunk);
    return sink_write(m->out->file, m->bytes.data, m->bytes.bytes, err);
}

static void put_page_location(buffer *out, cursor *in, const output_leaf *leaf) {
    thrift_writer location = {.out = out};
    for (thrift_field f = {0}; thrift_next_of(in, &f, page_location_shape);) {
        if (f.id != PAGE_LOCATION_AT) {
            thrift_put_encoded(&location, f, thrift_skip(in, f));
            continue;
        }
        const int64_t at = moved(leaf, thrift_int(in, f));
        if (at == 0)
            cursor_fail(in);
        thrift_put_int(&location, f.id, THRIFT_I64, at);
    }
    thrift_end(&location);
}

static status write_offset_index(group_mover *m, const output_leaf *leaf, error *err) {
    const extent part = leaf->chunk->parts[PART_OFFSET_INDEX];
    if (part.bytes > PARQUET_FOOTER_LIMIT_BYTES)
        return fail(err, UNSUPPORTED, "%s has a page index that is too large", m->from->path);
    arena a = {0};
    span encoded = {0};
    const status read = source_read(&encoded, &a, m->from, part, err);
    cursor in = cursor_over(encoded);
    buffer_clear(&m->bytes);
    thrift_writer index = {.out = &m->bytes};
    for (thrift_field f = {0}; thrift_next_of(&in, &f, offset_index_shape);) {
        if (f.id != OFFSET_INDEX_PAGES) {
            thrift_put_encoded(&index, f, thrift_skip(&in, f));
            continue;
        }
        const size_t pages = thrift_struct_list(&in, f);
        thrift_put_list(&index, f.id, THRIFT_STRUCT, pages);
        for (size_t i = 0; i < pages; i++)
            put_page_location(&m->bytes, &in, leaf);
    }
    thrift_end(&index);
    arena_free(&a);
    TRY(read);
    if (in.failed) {
        error_set(err, CORRUPT, "a page index does not fit its column");
        return source_blame(m->from, err);
    }
    return sink_write(m->out->file, m->bytes.data, m->bytes.bytes, err);
}

static status write_part(group_mover *m, output_leaf *leaf, chunk_part part, error *err) {
    if (!leaf->chunk)
        return part == PART_PAGES ? write_added_pages(m, leaf, err) : OK;
    if (leaf->chunk->parts[part].bytes == 0)
        return OK;
    if (part == PART_OFFSET_INDEX)
        return write_offset_index(m, leaf, err);
    return sink_copy(m->out->file, m->from, leaf->chunk->parts[part], err);
}

static status write_parts(group_mover *m, error *err) {
    const chunk_part last = m->out->request->temporary ? PART_PAGES : PART_OFFSET_INDEX;
    for (chunk_part part = PART_PAGES; part <= last; part++) {
        for (size_t i = 0; i < m->leaf_count; i++) {
            const int64_t at = sink_position(m->out->file);
            TRY(write_part(m, &m->leaves[i], part, err));
            m->leaves[i].placed[part] = (extent){at, sink_position(m->out->file) - at};
        }
    }
    return OK;
}

/* Writes the offset or the length of a part, unless the part was left out. */
static void put_place(thrift_writer *w, int id, extent placed, bool is_offset) {
    if (placed.bytes > 0)
        thrift_put_int(w, id, is_offset ? THRIFT_I64 : THRIFT_I32,
                       is_offset ? placed.at : placed.bytes);
}

static void put_column(thrift_writer column, cursor *in, const output_leaf *leaf, bool minimal) {
    for (thrift_field f = {0}; thrift_next_of(in, &f, column_metadata_shape);) {
        if (f.id >= COLUMN_DATA_PAGE_AT && f.id <= COLUMN_DICTIONARY_PAGE_AT) {
            const int64_t at = moved(leaf, thrift_int(in, f));
            if (at != 0)
                thrift_put_int(&column, f.id, THRIFT_I64, at);
            continue;
        }
        const span value = thrift_skip(in, f);
        if (f.id == COLUMN_BLOOM_FILTER_AT || f.id == COLUMN_BLOOM_FILTER_BYTES)
            put_place(&column, f.id, leaf->placed[PART_BLOOM_FILTER],
                      f.id == COLUMN_BLOOM_FILTER_AT);
        else if (!minimal || f.id <= COLUMN_STORED_BYTES)
            thrift_put_encoded(&column, f, value);
    }
    thrift_end(&column);
}

static bool put_chunk(buffer *out, const output_leaf *leaf, bool minimal) {
    cursor in = cursor_over(leaf->chunk->encoded);
    thrift_writer chunk = {.out = out};
    for (thrift_field f = {0}; thrift_next_of(&in, &f, column_chunk_shape);) {
        if (f.id == CHUNK_FILE_OFFSET) {
            thrift_put_int(&chunk, f.id, THRIFT_I64, moved(leaf, thrift_int(&in, f)));
        } else if (f.id == CHUNK_METADATA) {
            put_column(thrift_put_struct(&chunk, f.id), &in, leaf, minimal);
        } else if (f.id == CHUNK_OFFSET_INDEX_AT || f.id == CHUNK_OFFSET_INDEX_BYTES) {
            thrift_skip(&in, f);
            put_place(&chunk, f.id, leaf->placed[PART_OFFSET_INDEX], f.id == CHUNK_OFFSET_INDEX_AT);
        } else if (f.id == CHUNK_COLUMN_INDEX_AT || f.id == CHUNK_COLUMN_INDEX_BYTES) {
            thrift_skip(&in, f);
            put_place(&chunk, f.id, leaf->placed[PART_COLUMN_INDEX], f.id == CHUNK_COLUMN_INDEX_AT);
        } else {
            thrift_put_encoded(&chunk, f, thrift_skip(&in, f));
        }
    }
    thrift_end(&chunk);
    return !in.failed;
}

/* Copies a SortingColumn with its new position. False if that column is not in the output. */
static bool put_sorting_column(buffer *out, cursor *in, const group_mover *m) {
    thrift_writer sorting = {.out = out};
    size_t position = m->leaf_count;
    for (thrift_field f = {0}; thrift_next_of(in, &f, sorting_column_shape);) {
        if (f.id != SORTING_COLUMN) {
            thrift_put_encoded(&sorting, f, thrift_skip(in, f));
            continue;
        }
        const int64_t old = thrift_int(in, f);
        for (size_t i = 0; i < m->leaf_count; i++)
            if (m->leaves[i].chunk && m->leaves[i].chunk - m->group.chunks == old)
                position = i;
        thrift_put_int(&sorting, f.id, THRIFT_I32, (int64_t)position);
    }
    thrift_end(&sorting);
    return !in->failed && position < m->leaf_count;
}

/* Rows are still sorted by the keys before the first that was left out, but not by those after. */
static void put_sorting(thrift_writer *group, group_mover *m, thrift_field field, span list) {
    cursor in = cursor_over(list);
    const size_t count = thrift_struct_list(&in, field);
    size_t kept = 0, kept_bytes = 0;
    buffer_clear(&m->bytes);
    for (; kept < count && put_sorting_column(&m->bytes, &in, m); kept++)
        kept_bytes = m->bytes.bytes;
    if (kept == 0)
        return;
    thrift_put_list(group, GROUP_SORTING, THRIFT_STRUCT, kept);
    buffer_append(group->out, m->bytes.data, kept_bytes);
}

/* Writes the chunks, and returns their size without compression, or -1 if one does not decode. */
static int64_t put_chunks(thrift_writer *group, const group_mover *m) {
    int64_t plain_bytes = 0;
    thrift_put_list(group, GROUP_COLUMNS, THRIFT_STRUCT, m->leaf_count);
    for (const output_leaf *leaf = m->leaves; leaf < m->leaves + m->leaf_count; leaf++) {
        if (!leaf->chunk)
            buffer_append(group->out, leaf->description.data, leaf->description.bytes);
        else if (!put_chunk(group->out, leaf, m->out->request->temporary))
            return -1;
        plain_bytes += leaf->chunk ? leaf->chunk->plain_bytes : leaf->placed[PART_PAGES].bytes;
    }
    return plain_bytes;
}

static status describe_group(group_mover *m, error *err) {
    thrift_writer group = {.out = &m->out->groups};
    const int64_t plain_bytes = put_chunks(&group, m);
    if (plain_bytes < 0) {
        error_set(err, CORRUPT, "a column chunk does not decode");
        return source_blame(m->from, err);
    }
    thrift_put_int(&group, GROUP_PLAIN_BYTES, THRIFT_I64, plain_bytes);
    thrift_put_int(&group, GROUP_ROWS, THRIFT_I64, m->group.rows);
    const int64_t start = m->leaves[0].placed[PART_PAGES].at;
    const extent last = m->leaves[m->leaf_count - 1].placed[PART_PAGES];
    cursor in = cursor_over(m->group.encoded);
    for (thrift_field f = {0};
         !m->out->request->temporary && thrift_next_of(&in, &f, row_group_shape);) {
        const span value = thrift_skip(&in, f);
        if (f.id == GROUP_SORTING)
            put_sorting(&group, m, f, value);
        else if (f.id == GROUP_OFFSET)
            thrift_put_int(&group, f.id, THRIFT_I64, start);
        else if (f.id == GROUP_STORED_BYTES)
            thrift_put_int(&group, f.id, THRIFT_I64, last.at + last.bytes - start);
        else if (f.id == GROUP_ORDINAL && m->out->group_count <= INT16_MAX)
            thrift_put_int(&group, f.id, THRIFT_I16, m->out->group_count);
        else if (f.id < GROUP_COLUMNS || f.id > GROUP_ORDINAL)
            thrift_put_encoded(&group, f, value);
    }
    thrift_end(&group);
    return OK;
}

static void report_progress(const splice_request *request, int64_t *reported_bytes, int64_t bytes) {
    if (request->copied && bytes > *reported_bytes)
        request->copied(request->context, bytes - *reported_bytes);
    *reported_bytes = bytes;
}

/* Copies the row groups that have rows, and describes them in `groups`. Nothing of the source or of
 * `scratch` is needed afterwards. */
static status splice_groups(splicer *out, arena *scratch, const splice_input *input,
                            const source *from, const file_metadata *metadata, error *err) {
    group_mover m = {
        .out = out, .scratch = scratch, .input = input, .from = from, .bytes = {.arena = scratch}};
    plan_leaves(&m, &metadata->schema);
    if (m.leaf_count == 0)
        return fail(err, UNSUPPORTED, "%s has no data columns", from->path);
    const int64_t start = sink_position(out->file);
    int64_t reported_bytes = 0;
    cursor in = cursor_over(metadata->groups.items);
    for (size_t i = 0; i < metadata->groups.count; i++) {
        if (i > 0)
            report_progress(out->request, &reported_bytes,
                            MIN(sink_position(out->file) - start, from->bytes));
        TRY(stop_check(err));
        metadata_next_group(&m.group, &in, metadata->schema.leaf_count);
        if (m.group.rows == 0)
            continue;
        TRY(write_parts(&m, err));
        TRY(describe_group(&m, err));
        m.rows_before += m.group.rows;
        out->rows += m.group.rows;
        out->group_count++;
    }
    TRY(sink_settle(out->file, err));
    report_progress(out->request, &reported_bytes, from->bytes);
    return OK;
}

status splicer_open(splicer **out, arena *a, const splice_request *request, error *err) {
    splicer *s = NEW(a, splicer);
    *s = (splicer){.request = request,
                   .outline = outline_new(a, request->path, request->row_ids, request->snapshots),
                   .groups = {.arena = a}};
    TRY(sink_open(&s->file, a, request->path, !request->temporary, err));
    *out = s;
    return sink_write(s->file, PARQUET_MAGIC, MAGIC_BYTES, err);
}

status splicer_add(splicer *s, const splice_input *input, error *err) {
    SCRATCH(scratch);
    source *from;
    file_metadata metadata;
    TRY(source_open(&from, scratch, input->path, SMALL_FILE_BYTES, err));
    TRY(outline_add(&metadata, scratch, s->outline, from, err));
    TRY(pages_check(from, &metadata, err));
    return splice_groups(s, scratch, input, from, &metadata, err);
}

status splicer_finish(splice_result *out, splicer *s, error *err) {
    *out = (splice_result){.rows = s->rows, .row_groups = s->group_count};
    const struct_list groups = {span_of(&s->groups), (size_t)s->group_count};
    TRY(outline_write_footer(&out->footer_bytes, s->file, s->outline, groups, s->rows, err));
    out->bytes = sink_position(s->file);
    return sink_finish(s->file, err);
}

status splicer_discard(splicer *s, error *err) {
    return sink_discard(s->file, err);
}

status parquet_splice(splice_result *out, const splice_request *request, error *err) {
    if (request->input_count == 0)
        return fail(err, FAILED, "cannot write %s: there is nothing to splice", request->path);
    SCRATCH(a);
    splicer *s;
    TRY(splicer_open(&s, a, request, err));
    for (size_t i = 0; i < request->input_count; i++)
        TRY(splicer_add(s, &request->inputs[i], err));
    return splicer_finish(out, s, err);
}
