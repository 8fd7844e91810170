/* The first input gives the columns. Whatever else a footer says stays only if all inputs say it.
 */
#include "parquet/outline.h"

#include "base/text.h"
#include "parquet/added_column.h"
#include "parquet/format.h"

#include <string.h>

struct outline {
    arena *arena;
    const char *path;
    bool wants[INTERNAL_COLUMNS];
    /* From the first input. */
    const char *first_path;
    uint64_t data_schema_hash;
    buffer head;           /* the schema field, which follows the version */
    buffer column_orders;  /* the items */
    size_t ordered_leaves; /* their number */
    span unknown_fields;   /* as a struct */
    /* From all inputs. */
    int64_t version;
    const char *created_by;
    LIST(span) key_values;
};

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

static void adopt_schema(outline *o, const file_schema *schema) {
    size_t embedded = 0, wanted = 0;
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++) {
        embedded += schema->internal_leaf[column] >= 0;
        wanted += o->wants[column];
    }
    thrift_writer file = {.out = &o->head, .last_id = FILE_VERSION};
    thrift_put_list(&file, FILE_SCHEMA, THRIFT_STRUCT, schema->element_count - embedded + wanted);
    put_root(&o->head, &schema->elements[0], schema->elements[0].child_count - embedded + wanted);
    for (size_t i = 1; i < schema->element_count; i++) {
        const schema_element *element = &schema->elements[i];
        if (!element->is_internal)
            buffer_append(&o->head, element->encoded.data, element->encoded.bytes);
    }
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++)
        if (o->wants[column])
            added_column_describe(&o->head, column);
}

static void adopt_column_orders(outline *o, const file_metadata *m) {
    if (m->column_orders.count == 0)
        return;
    cursor in = cursor_over(m->column_orders.items);
    for (size_t leaf = 0; leaf < m->column_orders.count; leaf++) {
        const span order = thrift_skip_struct(&in);
        if (schema_is_data_leaf(&m->schema, leaf)) {
            buffer_append(&o->column_orders, order.data, order.bytes);
            o->ordered_leaves++;
        }
    }
    for (internal_column column = 0; column < INTERNAL_COLUMNS; column++) {
        if (!o->wants[column])
            continue;
        thrift_writer order = {.out = &o->column_orders};
        thrift_writer by_type = thrift_put_struct(&order, ORDER_BY_TYPE);
        thrift_end(&by_type);
        thrift_end(&order);
        o->ordered_leaves++;
    }
}

static void adopt_unknown_fields(outline *o, const file_metadata *m) {
    buffer fields = {.arena = o->arena};
    thrift_writer unknown = {.out = &fields};
    cursor in = cursor_over(m->encoded);
    for (thrift_field f = {0}; thrift_next(&in, &f);) {
        const span value = thrift_skip(&in, f);
        if (f.id < FILE_VERSION || f.id > FILE_SIGNING_KEY)
            thrift_put_encoded(&unknown, f, value);
    }
    thrift_end(&unknown);
    o->unknown_fields = (span){(const uint8_t *)fields.data, fields.bytes};
}

/* Other libraries keep their own list of the columns, which would lack those that are added. */
static bool lists_columns(span key) {
    return span_is(key, "pandas") || span_is(key, "org.apache.spark.sql.parquet.row.metadata") ||
           (key.data && memmem(key.data, key.bytes, "schema", strlen("schema")));
}

static void adopt_key_values(outline *o, const file_metadata *m) {
    enum {
        MOST_KEPT = 256 /* each is looked for in every input */
    };
    cursor in = cursor_over(m->key_values.items);
    for (size_t i = 0; i < MIN(m->key_values.count, MOST_KEPT); i++) {
        const span pair = thrift_skip_struct(&in);
        if (!lists_columns(metadata_key_of(pair)))
            LIST_ADD(o->arena, &o->key_values, copy_span(o->arena, pair));
    }
}

static void adopt_first(outline *o, const file_metadata *m) {
    o->data_schema_hash = m->summary.data_schema_hash;
    o->created_by = arena_strdup(o->arena, m->created_by);
    adopt_schema(o, &m->schema);
    adopt_column_orders(o, m);
    adopt_unknown_fields(o, m);
    adopt_key_values(o, m);
}

static bool has_key_value(const file_metadata *m, span pair) {
    cursor in = cursor_over(m->key_values.items);
    for (size_t i = 0; i < m->key_values.count; i++)
        if (span_equal(thrift_skip_struct(&in), pair))
            return true;
    return false;
}

/* Keeps only what is true of this input too. */
static void reconcile(outline *o, const file_metadata *m) {
    o->version = MAX(o->version, m->version);
    /* The oldest release is the one that readers trust least. */
    if (text_compare_versions(m->created_by, o->created_by) < 0)
        o->created_by = arena_strdup(o->arena, m->created_by);
    size_t kept = 0;
    for (size_t i = 0; i < o->key_values.count; i++)
        if (has_key_value(m, o->key_values.items[i]))
            o->key_values.items[kept++] = o->key_values.items[i];
    o->key_values.count = kept;
}

static bool is_encrypted(const source *from) {
    const span tail = from->tail;
    return tail.bytes >= MAGIC_BYTES &&
           span_is((span){tail.data + tail.bytes - MAGIC_BYTES, MAGIC_BYTES},
                   PARQUET_ENCRYPTED_MAGIC);
}

outline *outline_new(arena *a, const char *path, bool row_ids, bool snapshots) {
    outline *o = NEW(a, outline);
    *o = (outline){.arena = a,
                   .path = path,
                   .wants = {[INTERNAL_ROW_ID] = row_ids, [INTERNAL_SNAPSHOT] = snapshots},
                   .head = {.arena = a},
                   .column_orders = {.arena = a}};
    return o;
}

status outline_add(file_metadata *out, arena *a, outline *o, const source *from, error *err) {
    if (is_encrypted(from))
        return fail(err, UNSUPPORTED, "cannot splice %s: it is encrypted", from->path);
    TRY(metadata_read(out, a, from, NULL, err));
    if (!out->summary.spliceable)
        return fail(err, UNSUPPORTED, "cannot splice %s: its row groups cannot be moved",
                    from->path);
    if (!o->first_path) {
        o->first_path = arena_strdup(o->arena, from->path);
        adopt_first(o, out);
    }
    if (out->summary.data_schema_hash != o->data_schema_hash)
        return fail(err, UNSUPPORTED, "cannot splice %s to %s: they differ in columns or writer",
                    from->path, o->first_path);
    reconcile(o, out);
    return OK;
}

static void put_fields_after_groups(thrift_writer *file, const outline *o) {
    if (o->key_values.count > 0)
        thrift_put_list(file, FILE_KEY_VALUES, THRIFT_STRUCT, o->key_values.count);
    for (size_t i = 0; i < o->key_values.count; i++)
        buffer_append(file->out, o->key_values.items[i].data, o->key_values.items[i].bytes);
    if (o->created_by[0])
        thrift_put_binary(file, FILE_CREATED_BY, o->created_by, strlen(o->created_by));
    if (o->ordered_leaves > 0)
        thrift_put_list(file, FILE_COLUMN_ORDERS, THRIFT_STRUCT, o->ordered_leaves);
    buffer_append(file->out, o->column_orders.data, o->column_orders.bytes);
    cursor in = cursor_over(o->unknown_fields);
    for (thrift_field f = {0}; thrift_next(&in, &f);)
        thrift_put_encoded(file, f, thrift_skip(&in, f));
    thrift_end(file);
}

/* The row groups are most of the footer, so the rest is written around them and they are not
 * copied. */
status outline_write_footer(int64_t *footer_bytes, sink *to, const outline *o, struct_list groups,
                            int64_t rows, error *err) {
    buffer before = {.arena = o->arena}, after = {.arena = o->arena};
    thrift_writer file = {.out = &before};
    thrift_put_int(&file, FILE_VERSION, THRIFT_I32, o->version);
    buffer_append(&before, o->head.data, o->head.bytes);
    file.last_id = FILE_SCHEMA;
    thrift_put_int(&file, FILE_ROWS, THRIFT_I64, rows);
    thrift_put_list(&file, FILE_ROW_GROUPS, THRIFT_STRUCT, groups.count);
    file.out = &after;
    put_fields_after_groups(&file, o);
    *footer_bytes = (int64_t)(before.bytes + groups.items.bytes + after.bytes);
    if (*footer_bytes > PARQUET_FOOTER_LIMIT_BYTES)
        return fail(err, UNSUPPORTED,
                    "the footer of %s would be larger than %d MiB; lower the target file size",
                    o->path, PARQUET_FOOTER_LIMIT_BYTES >> 20);
    buffer_add_little(&after, (uint64_t)*footer_bytes, TRAILER_BYTES - MAGIC_BYTES);
    buffer_add(&after, PARQUET_MAGIC);
    TRY(sink_write(to, before.data, before.bytes, err));
    TRY(sink_write(to, groups.items.data, groups.items.bytes, err));
    return sink_write(to, after.data, after.bytes, err);
}
