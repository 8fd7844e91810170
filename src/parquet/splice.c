/* Joins Parquet files without decoding them: moves the row groups of each input, and writes the
 * footer that they have in common. */
#include "parquet/splice.h"

#include "base/stop.h"
#include "parquet/added_column.h"
#include "parquet/format.h"
#include "parquet/metadata.h"
#include "parquet/pages.h"

#include <string.h>

/* The half of a splice that moves the row groups of one input. Each group is laid out as its pages,
 * then its bloom filters, then its page indexes. Its pages stay together, added ones included, so
 * that a remote reader can fetch them in one request. Metadata is copied field by field, so that
 * fields which dredge does not know survive. A known field of another type is left out: no reader
 * of the standard sees it, and it may hold offsets. */

typedef struct splice_output {
    const splice_request *request;
    sink *file;
    buffer groups; /* the RowGroup structs so far */
    int64_t rows, group_count;
} splice_output;

/* A leaf of the output. */
typedef struct output_leaf {
    const column_chunk *chunk;  /* of the input's current group, or NULL if the column is added */
    extent placed[CHUNK_PARTS]; /* in the output; of no bytes where left out */
    internal_column column;     /* if it is added, */
    buffer description;         /* and then its ColumnChunk struct */
} output_leaf;

typedef struct group_mover {
    splice_output *out;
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
static status splice_groups(splice_output *out, arena *scratch, const splice_input *input,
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

typedef struct splicer {
    arena *arena;
    splice_output output;
    /* From the first input. */
    uint64_t data_schema_hash;
    buffer head;           /* the schema field, which follows the version */
    buffer column_orders;  /* the items */
    size_t ordered_leaves; /* their number */
    span unknown_fields;   /* as a struct */
    /* From all inputs. */
    int64_t version;
    const char *created_by;
    LIST(span) key_values;
} splicer;

static span copy_span(arena *a, span bytes) {
    return (span){(const uint8_t *)arena_strndup(a, (const char *)bytes.data, bytes.bytes),
                  bytes.bytes};
}

static void put_root(buffer *out, const schema_element *root, size_t child_count) {
    cursor in = cursor_over(root->encoded);
    thrift_writer element = {.out = out};
    for (thrift_field f = {0}; thrift_next_of(&in, &f, schema_element_shape);) {
        const span value = thrift_skip(&in, f);
        if (f.id == ELEMENT_CHILDREN)
            thrift_put_int(&element, f.id, THRIFT_I32, (int64_t)child_count);
        else
            thrift_put_encoded(&element, f, value);
    }
    thrift_end(&element);
}

static void adopt_schema(splicer *s, const file_schema *schema) {
    size_t embedded = 0, wanted = 0;
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++) {
        embedded += schema->internal_leaf[column] >= 0;
        wanted += splice_wants(s->output.request, column);
    }
    thrift_writer file = {.out = &s->head, .last_id = FILE_VERSION};
    thrift_put_list(&file, FILE_SCHEMA, THRIFT_STRUCT, schema->element_count - embedded + wanted);
    put_root(&s->head, &schema->elements[0], schema->elements[0].child_count - embedded + wanted);
    for (size_t i = 1; i < schema->element_count; i++) {
        const schema_element *element = &schema->elements[i];
        if (!element->is_internal)
            buffer_append(&s->head, element->encoded.data, element->encoded.bytes);
    }
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++)
        if (splice_wants(s->output.request, column))
            added_column_describe(&s->head, column);
}

static void adopt_column_orders(splicer *s, const file_metadata *m) {
    if (m->column_orders.count == 0)
        return;
    cursor in = cursor_over(m->column_orders.items);
    for (size_t leaf = 0; leaf < m->column_orders.count; leaf++) {
        const span order = thrift_skip_struct(&in);
        if (schema_is_data_leaf(&m->schema, leaf)) {
            buffer_append(&s->column_orders, order.data, order.bytes);
            s->ordered_leaves++;
        }
    }
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++) {
        if (!splice_wants(s->output.request, column))
            continue;
        thrift_writer order = {.out = &s->column_orders};
        thrift_writer by_type = thrift_put_struct(&order, ORDER_BY_TYPE);
        thrift_end(&by_type);
        thrift_end(&order);
        s->ordered_leaves++;
    }
}

static void adopt_unknown_fields(splicer *s, const file_metadata *m) {
    buffer fields = {.arena = s->arena};
    thrift_writer unknown = {.out = &fields};
    cursor in = cursor_over(m->encoded);
    for (thrift_field f = {0}; thrift_next(&in, &f);) {
        const span value = thrift_skip(&in, f);
        if (f.id < FILE_VERSION || f.id > FILE_SIGNING_KEY)
            thrift_put_encoded(&unknown, f, value);
    }
    thrift_end(&unknown);
    s->unknown_fields = (span){(const uint8_t *)fields.data, fields.bytes};
}

/* Other libraries keep their own list of the columns, which would lack those that are added. */
static bool lists_columns(span key) {
    return span_is(key, "pandas") || span_is(key, "org.apache.spark.sql.parquet.row.metadata") ||
           (key.data && memmem(key.data, key.bytes, "schema", strlen("schema")));
}

static void adopt_key_values(splicer *s, const file_metadata *m) {
    enum {
        MOST_KEPT = 256 /* each is looked for in every input */
    };
    cursor in = cursor_over(m->key_values.items);
    for (size_t i = 0; i < MIN(m->key_values.count, MOST_KEPT); i++) {
        const span pair = thrift_skip_struct(&in);
        if (!lists_columns(metadata_key_of(pair)))
            LIST_ADD(s->arena, &s->key_values, copy_span(s->arena, pair));
    }
}

static void adopt_first(splicer *s, const file_metadata *m) {
    s->data_schema_hash = m->summary.data_schema_hash;
    s->created_by = arena_strdup(s->arena, m->created_by);
    adopt_schema(s, &m->schema);
    adopt_column_orders(s, m);
    adopt_unknown_fields(s, m);
    adopt_key_values(s, m);
}

static bool has_key_value(const file_metadata *m, span pair) {
    cursor in = cursor_over(m->key_values.items);
    for (size_t i = 0; i < m->key_values.count; i++)
        if (span_equal(thrift_skip_struct(&in), pair))
            return true;
    return false;
}

/* Keeps only what is true of this input too. */
static void reconcile(splicer *s, const file_metadata *m) {
    s->version = MAX(s->version, m->version);
    /* The oldest release is the one that readers trust least. */
    if (strverscmp(m->created_by, s->created_by) < 0)
        s->created_by = arena_strdup(s->arena, m->created_by);
    size_t kept = 0;
    for (size_t i = 0; i < s->key_values.count; i++)
        if (has_key_value(m, s->key_values.items[i]))
            s->key_values.items[kept++] = s->key_values.items[i];
    s->key_values.count = kept;
}

static bool is_encrypted(const source *from) {
    const span tail = from->tail;
    return tail.bytes >= MAGIC_BYTES &&
           span_is((span){tail.data + tail.bytes - MAGIC_BYTES, MAGIC_BYTES},
                   PARQUET_ENCRYPTED_MAGIC);
}

static status add_input(splicer *s, arena *scratch, const splice_input *input, error *err) {
    const splice_input *first = s->output.request->inputs;
    source *from;
    file_metadata metadata;
    TRY(source_open(&from, scratch, input->path, SMALL_FILE_BYTES, err));
    if (is_encrypted(from))
        return fail(err, UNSUPPORTED, "cannot splice %s: it is encrypted", input->path);
    TRY(metadata_read(&metadata, scratch, from, NULL, err));
    if (!metadata.summary.spliceable)
        return fail(err, UNSUPPORTED, "cannot splice %s: its row groups cannot be moved",
                    input->path);
    TRY(pages_check(from, &metadata, err));
    if (input == first)
        adopt_first(s, &metadata);
    if (metadata.summary.data_schema_hash != s->data_schema_hash)
        return fail(err, UNSUPPORTED, "cannot splice %s to %s: they differ in columns or writer",
                    input->path, first->path);
    reconcile(s, &metadata);
    return splice_groups(&s->output, scratch, input, from, &metadata, err);
}

static void put_fields_after_groups(thrift_writer *file, const splicer *s) {
    if (s->key_values.count > 0)
        thrift_put_list(file, FILE_KEY_VALUES, THRIFT_STRUCT, s->key_values.count);
    for (size_t i = 0; i < s->key_values.count; i++)
        buffer_append(file->out, s->key_values.items[i].data, s->key_values.items[i].bytes);
    if (s->created_by[0])
        thrift_put_binary(file, FILE_CREATED_BY, s->created_by, strlen(s->created_by));
    if (s->ordered_leaves > 0)
        thrift_put_list(file, FILE_COLUMN_ORDERS, THRIFT_STRUCT, s->ordered_leaves);
    buffer_append(file->out, s->column_orders.data, s->column_orders.bytes);
    cursor in = cursor_over(s->unknown_fields);
    for (thrift_field f = {0}; thrift_next(&in, &f);)
        thrift_put_encoded(file, f, thrift_skip(&in, f));
    thrift_end(file);
}

/* The row groups are most of the footer, so the rest is written around them and they are not
 * copied. */
static status write_footer(int64_t *footer_bytes, splicer *s, error *err) {
    const splice_output *output = &s->output;
    buffer before = {.arena = s->arena}, after = {.arena = s->arena};
    thrift_writer file = {.out = &before};
    thrift_put_int(&file, FILE_VERSION, THRIFT_I32, s->version);
    buffer_append(&before, s->head.data, s->head.bytes);
    file.last_id = FILE_SCHEMA;
    thrift_put_int(&file, FILE_ROWS, THRIFT_I64, output->rows);
    thrift_put_list(&file, FILE_ROW_GROUPS, THRIFT_STRUCT, (size_t)output->group_count);
    file.out = &after;
    put_fields_after_groups(&file, s);
    *footer_bytes = (int64_t)(before.bytes + output->groups.bytes + after.bytes);
    if (*footer_bytes > PARQUET_FOOTER_LIMIT_BYTES)
        return fail(err, UNSUPPORTED,
                    "the footer of %s would be larger than %d MiB; lower the target file size",
                    output->request->path, PARQUET_FOOTER_LIMIT_BYTES >> 20);
    buffer_add_little(&after, (uint64_t)*footer_bytes, TRAILER_BYTES - MAGIC_BYTES);
    buffer_add(&after, PARQUET_MAGIC);
    TRY(sink_write(output->file, before.data, before.bytes, err));
    TRY(sink_write(output->file, output->groups.data, output->groups.bytes, err));
    return sink_write(output->file, after.data, after.bytes, err);
}

status parquet_splice(splice_result *out, const splice_request *request, error *err) {
    if (request->input_count == 0)
        return fail(err, FAILED, "cannot write %s: there is nothing to splice", request->path);
    SCRATCH(a);
    splicer s = {.arena = a,
                 .output = {.request = request, .groups = {.arena = a}},
                 .head = {.arena = a},
                 .column_orders = {.arena = a},
                 .created_by = ""};
    TRY(sink_open(&s.output.file, a, request->path, !request->temporary, err));
    TRY(sink_write(s.output.file, PARQUET_MAGIC, MAGIC_BYTES, err));
    for (size_t i = 0; i < request->input_count; i++) {
        SCRATCH(scratch);
        TRY(add_input(&s, scratch, &request->inputs[i], err));
    }
    *out = (splice_result){.rows = s.output.rows, .row_groups = s.output.group_count};
    TRY(write_footer(&out->footer_bytes, &s, err));
    out->bytes = sink_position(s.output.file);
    return sink_finish(s.output.file, err);
}
