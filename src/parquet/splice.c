/* Takes the inputs of a splice one at a time, and writes the footer that they have in common. */
#include "parquet/splice.h"

#include "parquet/added_column.h"
#include "parquet/format.h"
#include "parquet/pages.h"
#include "parquet/splice_groups.h"

#include <string.h>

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

static status splice_all(splice_result *out, arena *a, const splice_request *request, error *err) {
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

status parquet_splice(splice_result *out, const splice_request *request, error *err) {
    if (request->input_count == 0)
        return fail(err, FAILED, "cannot write %s: there is nothing to splice", request->path);
    SCRATCH(a);
    return splice_all(out, a, request, err);
}
