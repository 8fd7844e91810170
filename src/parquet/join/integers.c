/* Decodes only the chunks that are asked for, a row group at a time. */
#include "parquet/join/integers.h"

#include "base/stop.h"
#include "base/text.h"
#include "parquet/format.h"
#include "parquet/join/decode.h"

typedef struct integer_column {
    leaf leaf;
    size_t chunk;
} integer_column;

static bool find_column(integer_column *out, arena *a, const file_schema *schema, int field) {
    const schema_element *element = schema->elements + 1;
    if ((size_t)field >= schema->elements[0].child_count)
        return false;
    for (size_t to_skip = (size_t)field; to_skip; to_skip--, element++) {
        to_skip += element->child_count;
        out->chunk += !element->child_count;
    }
    if (element->child_count || element->type != PHYSICAL_INT64 || element->repetition < 0 ||
        element->repetition > REPETITION_OPTIONAL)
        return false;
    out->leaf = (leaf){.physical = PHYSICAL_INT64,
                       .width = sizeof(int64_t),
                       .kind = VALUE_SIGNED,
                       .most.definition = element->repetition == REPETITION_OPTIONAL};
    return text_equal(schema_value_type(a, element).name, "int64");
}

static status read_chunk(const int64_t **out, arena *a, decoder *d, const row_group *group,
                         const integer_column *c, error *err) {
    column_values values = column_values_in(a);
    TRY(decode_chunk(&values, d, &group->chunks[c->chunk], &c->leaf, err));
    int64_t *numbers = NEW_ARRAY(a, int64_t, (size_t)group->rows);
    const char *next = values.plain.data;
    for (int64_t row = 0; row < group->rows; row++) {
        numbers[row] = -1;
        if (values.definitions.data[row] == (char)c->leaf.most.definition) {
            numbers[row] = (int64_t)load_u64(next);
            next += sizeof(int64_t);
        }
    }
    *out = numbers;
    return OK;
}

status parquet_read_integers(const char *path, const int fields[INTEGER_COLUMNS],
                             void (*visit)(void *context, const integer_group *group),
                             void *context, error *err) {
    SCRATCH(a);
    source *from;
    file_metadata metadata;
    TRY(source_open(&from, a, path, SMALL_FILE_BYTES, err));
    TRY(metadata_read(&metadata, a, from, NULL, err));
    integer_column columns[INTEGER_COLUMNS] = {0};
    bool known = metadata.summary.spliceable; /* only then are the chunks where it says */
    for (size_t i = 0; i < INTEGER_COLUMNS; i++)
        known &= fields[i] < 0 || find_column(&columns[i], a, &metadata.schema, fields[i]);
    if (!known)
        return fail(err, UNSUPPORTED, "%s has columns that only DuckDB reads", path);
    decoder *d = decoder_new(a);
    row_group group = {.chunks = NEW_ARRAY(a, column_chunk, metadata.schema.leaf_count)};
    cursor in = cursor_over(metadata.groups.items);
    for (int64_t position = 0; position < metadata.summary.rows; position += group.rows) {
        TRY(stop_check(err));
        metadata_next_group(&group, &in, metadata.schema.leaf_count);
        if (group.rows == 0)
            continue;
        SCRATCH(work);
        integer_group found = {.position = position, .rows = (size_t)group.rows};
        decoder_start_group(d, from, group.rows);
        for (size_t i = 0; i < INTEGER_COLUMNS; i++)
            if (fields[i] >= 0)
                TRY(read_chunk(&found.columns[i], work, d, &group, &columns[i], err));
        visit(context, &found);
    }
    return OK;
}
