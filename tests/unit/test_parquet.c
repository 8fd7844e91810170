/* Footers and splices of hand-made files, for what DuckDB does not write: legacy schemas, page
 * indexes, unknown fields and contradictions. */
#include "base/stop.h"
#include "parquet/format.h"
#include "parquet/metadata.h"
#include "parquet/splice.h"

#include "test_parquet.h"

#include <signal.h>
#include <sys/resource.h>

enum {
    UNKNOWN_FIELD = 99,
    REQUIRED = 0,
    OPTIONAL = REPETITION_OPTIONAL,
    REPEATED = REPETITION_REPEATED,
    PAGE_BYTES = 200 * 1024, /* enough for a copy by the kernel */
};

typedef struct element {
    const char *name;
    int repetition, children, converted_type, id; /* the last three are absent when 0 */
} element;

/* What a file of two columns, a snapshot and `x`, gets wrong or says besides. */
typedef struct recipe {
    char fill; /* of x's page */
    int extra_values, extra_rows, extra_chunk_bytes, page_shift;
    const char *created_by, *key;
} recipe;

static void put_schema(thrift_writer *file, const element *elements, size_t count) {
    thrift_put_int(file, FILE_VERSION, THRIFT_I32, 1);
    thrift_put_list(file, FILE_SCHEMA, THRIFT_STRUCT, count);
    for (const element *e = elements; e < elements + count; e++) {
        thrift_writer w = {.out = file->out};
        if (!e->children)
            thrift_put_int(&w, ELEMENT_TYPE, THRIFT_I32, PHYSICAL_INT64);
        thrift_put_int(&w, ELEMENT_REPETITION, THRIFT_I32, e->repetition);
        thrift_put_binary(&w, ELEMENT_NAME, e->name, strlen(e->name));
        if (e->children)
            thrift_put_int(&w, ELEMENT_CHILDREN, THRIFT_I32, e->children);
        if (e->converted_type)
            thrift_put_int(&w, ELEMENT_CONVERTED_TYPE, THRIFT_I32, e->converted_type);
        if (e->id)
            thrift_put_int(&w, ELEMENT_FIELD_ID, THRIFT_I32, e->id);
        thrift_end(&w);
    }
}

static void end_file(thrift_writer *file, size_t footer_at) {
    thrift_end(file);
    buffer_add_little(file->out, file->out->bytes - footer_at, 4);
    buffer_add(file->out, PARQUET_MAGIC);
}

static status parse_schema(parquet_footer *out, fixture *f, const element *elements, size_t count) {
    buffer b = {.arena = &f->arena};
    buffer_add(&b, PARQUET_MAGIC);
    thrift_writer file = {.out = &b};
    put_schema(&file, elements, count);
    thrift_put_int(&file, FILE_ROWS, THRIFT_I64, 0);
    thrift_put_list(&file, FILE_ROW_GROUPS, THRIFT_STRUCT, 0);
    end_file(&file, MAGIC_BYTES);
    return parquet_parse_footer(out, &f->arena, b.data, b.bytes, NULL, &f->err);
}

static void print_shape(buffer *out, const parquet_field *field) {
    static const char *const shapes[] = {"", "struct", "list", "map"};
    buffer_printf(out, "%s#%d", shapes[field->shape], (int)field->id);
    for (size_t i = 0; i < field->child_count; i++) {
        buffer_add(out, i ? " " : "(");
        print_shape(out, &field->children[i]);
    }
    buffer_add(out, field->child_count ? ")" : "");
}

static void legacy_lists_and_maps_have_the_shape_that_duckdb_gives_them(void **state) {
    fixture *f = *state;
    static const element schema[] = {
        {"root", REQUIRED, 5, 0, 0},
        {"two_levels", OPTIONAL, 1, CONVERTED_LIST, 1},
        {"array", REPEATED, 0, 0, 2},
        {"of_structs", OPTIONAL, 1, CONVERTED_LIST, 3},
        {"array", REPEATED, 2, 0, 4},
        {"a", OPTIONAL, 0, 0, 5},
        {"b", OPTIONAL, 0, 0, 6},
        {"bare", REPEATED, 0, 0, 7},
        {"old_map", OPTIONAL, 1, CONVERTED_MAP, 8},
        {"map", REPEATED, 2, CONVERTED_MAP_KEY_VALUE, 0},
        {"key", REQUIRED, 0, 0, 9},
        {"value", OPTIONAL, 0, 0, 10},
        {"one_member", OPTIONAL, 1, 0, 11},
        {"a", OPTIONAL, 0, 0, 12},
    };
    parquet_footer footer;
    ASSERT_OK(f, parse_schema(&footer, f, schema, COUNT_OF(schema)));
    buffer shape = {.arena = &f->arena};
    print_shape(&shape, &footer.root);
    assert_string_equal(buffer_text(&shape), "struct#-1(list#1(#2) list#3(struct#4(#5 #6)) "
                                             "list#7(#7) map#8(#9 #10) struct#11(#12))");
    assert_string_equal(footer.root.children[3].name, "old_map");
    ASSERT_FAILS(f, parse_schema(&footer, f, schema, 4), CORRUPT, "cut short");
}

static void nesting_is_limited(void **state) {
    fixture *f = *state;
    element chain[PARQUET_DEPTH_LIMIT + 2];
    for (size_t i = 0; i < COUNT_OF(chain); i++)
        chain[i] = (element){"g", OPTIONAL, i + 1 < COUNT_OF(chain), 0, 0};
    parquet_footer footer;
    ASSERT_OK(f, parse_schema(&footer, f, chain + 1, COUNT_OF(chain) - 1));
    ASSERT_FAILS(f, parse_schema(&footer, f, chain, COUNT_OF(chain)), UNSUPPORTED, "nests");
    uint8_t structs[100000];
    memset(structs, 0x10 | THRIFT_STRUCT, sizeof structs);
    cursor in = cursor_over((span){structs, sizeof structs});
    thrift_skip_struct(&in);
    assert_true(in.failed);
}

static void put_chunk(buffer *b, extent pages, extent column_index, extent offset_index) {
    thrift_writer chunk = {.out = b};
    thrift_put_int(&chunk, CHUNK_FILE_OFFSET, THRIFT_I64, pages.at);
    thrift_writer column = thrift_put_struct(&chunk, CHUNK_METADATA);
    thrift_put_int(&column, COLUMN_VALUES, THRIFT_I64, 7);
    thrift_put_int(&column, COLUMN_STORED_BYTES, THRIFT_I64, pages.bytes);
    thrift_put_int(&column, COLUMN_DATA_PAGE_AT, THRIFT_I64, pages.at);
    thrift_put_int(&column, COLUMN_DICTIONARY_PAGE_AT, THRIFT_I64, 0);
    thrift_put_binary(&column, COLUMN_BLOOM_FILTER_BYTES, "mistyped", 8);
    thrift_put_binary(&column, UNKNOWN_FIELD, "in a column", 11);
    thrift_end(&column);
    thrift_put_int(&chunk, CHUNK_OFFSET_INDEX_AT, THRIFT_I64, offset_index.at);
    thrift_put_int(&chunk, CHUNK_OFFSET_INDEX_BYTES, THRIFT_I32, offset_index.bytes);
    thrift_put_int(&chunk, CHUNK_COLUMN_INDEX_AT, THRIFT_I64, column_index.at);
    thrift_put_int(&chunk, CHUNK_COLUMN_INDEX_BYTES, THRIFT_I32, column_index.bytes);
    thrift_end(&chunk);
}

static extent add_part(buffer *b, char fill, int64_t bytes) {
    const extent part = {(int64_t)b->bytes, bytes};
    for (int64_t i = 0; i < bytes; i++)
        buffer_add_byte(b, (uint8_t)fill);
    return part;
}

static extent add_page(buffer *b, char fill, int64_t bytes, int64_t values) {
    const int64_t at = (int64_t)b->bytes;
    thrift_writer page = {.out = b};
    thrift_put_int(&page, PAGE_TYPE, THRIFT_I32, DATA_PAGE);
    thrift_put_int(&page, PAGE_PLAIN_BYTES, THRIFT_I32, bytes);
    thrift_put_int(&page, PAGE_STORED_BYTES, THRIFT_I32, bytes);
    thrift_put_binary(&page, PAGE_CRC, "mistyped", 8);
    thrift_writer data = thrift_put_struct(&page, PAGE_DATA_HEADER);
    thrift_put_int(&data, HEADER_VALUES, THRIFT_I32, values);
    thrift_put_int(&data, HEADER_ENCODING, THRIFT_I32, ENCODING_PLAIN);
    thrift_end(&data);
    thrift_end(&page);
    add_part(b, fill, bytes);
    return (extent){at, (int64_t)b->bytes - at};
}

/* Adds a list of structs that each hold one number, in their first field. */
static void put_numbers(thrift_writer *w, int id, thrift_type type, const int64_t *numbers,
                        size_t count) {
    thrift_put_list(w, id, THRIFT_STRUCT, count);
    for (size_t i = 0; i < count; i++) {
        thrift_writer item = {.out = w->out};
        thrift_put_int(&item, 1, type, numbers[i]);
        thrift_end(&item);
    }
}

static const char *make_file(fixture *f, recipe r) {
    static const element schema[] = {
        {"root", REQUIRED, 2, 0, 0},
        {"_ducklake_internal_snapshot_id", OPTIONAL, 0, 0, FIELD_SNAPSHOT_ID},
        {"x", OPTIONAL, 0, 0, 1}};
    buffer b = {.arena = &f->arena};
    buffer_add(&b, PARQUET_MAGIC);
    const extent snapshots = add_page(&b, 's', 10, 7);
    const extent x = add_page(&b, r.fill, PAGE_BYTES, 7 + r.extra_values);
    const extent column_index = add_part(&b, 'c', 5);
    const int64_t index_at = (int64_t)b.bytes;
    thrift_writer index = {.out = &b};
    put_numbers(&index, OFFSET_INDEX_PAGES, THRIFT_I64, (int64_t[]){x.at + r.page_shift}, 1);
    thrift_end(&index);
    const size_t footer_at = b.bytes;
    thrift_writer file = {.out = &b}, group = {.out = &b}, pair = {.out = &b};
    put_schema(&file, schema, COUNT_OF(schema));
    thrift_put_int(&file, FILE_ROWS, THRIFT_I64, 7 + r.extra_rows);
    thrift_put_list(&file, FILE_ROW_GROUPS, THRIFT_STRUCT, 1);
    thrift_put_list(&group, GROUP_COLUMNS, THRIFT_STRUCT, 2);
    put_chunk(&b, snapshots, (extent){0}, (extent){0});
    put_chunk(&b, (extent){x.at, x.bytes + r.extra_chunk_bytes}, column_index,
              (extent){index_at, (int64_t)footer_at - index_at});
    thrift_put_int(&group, GROUP_ROWS, THRIFT_I64, 7);
    put_numbers(&group, GROUP_SORTING, THRIFT_I32, (int64_t[]){1, 0}, 2);
    thrift_put_int(&group, GROUP_OFFSET, THRIFT_I64, snapshots.at);
    thrift_put_int(&group, GROUP_ORDINAL, THRIFT_I16, 0);
    thrift_put_binary(&group, UNKNOWN_FIELD, "in a group", 10);
    thrift_end(&group);
    if (r.key) {
        thrift_put_list(&file, FILE_KEY_VALUES, THRIFT_STRUCT, 1);
        thrift_put_binary(&pair, KEY_VALUE_KEY, r.key, strlen(r.key));
        thrift_end(&pair);
    }
    if (r.created_by)
        thrift_put_binary(&file, FILE_CREATED_BY, r.created_by, strlen(r.created_by));
    thrift_put_binary(&file, UNKNOWN_FIELD, "in a file", 9);
    end_file(&file, footer_at);
    return save(f, b.data, b.bytes);
}

static status splice_pair(fixture *f, const char *path, recipe first, recipe second) {
    const splice_input inputs[] = {{.path = make_file(f, first)}, {.path = make_file(f, second)}};
    const splice_request request = {.path = path, .inputs = inputs, .input_count = 2};
    splice_result result;
    return parquet_splice(&result, &request, &f->err);
}

/* A cursor at the value of a struct's field. */
static cursor seek(thrift_field *found, span encoded, int id) {
    cursor in = cursor_over(encoded);
    for (*found = (thrift_field){0}; thrift_next(&in, found) && found->id != id;)
        thrift_skip(&in, *found);
    assert_int_equal(found->id, id);
    return in;
}

static int64_t number_at(span encoded, int id) {
    thrift_field field;
    cursor in = seek(&field, encoded, id);
    return thrift_int(&in, field);
}

static int64_t only_number_listed_at(span encoded, int id) {
    thrift_field field;
    cursor in = seek(&field, encoded, id);
    assert_int_equal(thrift_struct_list(&in, field), 1);
    return number_at(thrift_skip_struct(&in), 1);
}

static bool contains(span bytes, const char *text) {
    return memmem(bytes.data, bytes.bytes, text, strlen(text)) != NULL;
}

static void indexes_and_unknown_fields_follow_their_row_groups(void **state) {
    fixture *f = *state;
    const char *path = new_path(f);
    ASSERT_OK(f, splice_pair(f, path, (recipe){.fill = 'A', .created_by = "DuckDB v1.10.0"},
                             (recipe){.fill = 'B', .created_by = "DuckDB v1.9.0"}));
    const buffer file = load(f, path);
    const source from = source_in_memory(path, file.data, file.bytes);
    file_metadata m;
    ASSERT_OK(f, metadata_read(&m, &f->arena, &from, NULL, &f->err));
    assert_string_equal(m.created_by, "DuckDB v1.9.0");
    assert_true(contains(m.encoded, "in a file"));
    assert_int_equal(m.schema.leaf_count, 1);
    assert_int_equal(m.groups.count, 2);
    cursor in = cursor_over(m.groups.items);
    for (int i = 0; i < 2; i++) {
        column_chunk x;
        row_group group = {.chunks = &x};
        metadata_next_group(&group, &in, 1);
        const extent pages = x.parts[PART_PAGES], index = x.parts[PART_OFFSET_INDEX];
        assert_int_equal(strspn(file.data + pages.at + pages.bytes - PAGE_BYTES, i ? "B" : "A"),
                         PAGE_BYTES);
        assert_memory_equal(file.data + x.parts[PART_COLUMN_INDEX].at, "ccccc", 5);
        const span offsets = {from.tail.data + index.at, (size_t)index.bytes};
        assert_int_equal(only_number_listed_at(offsets, OFFSET_INDEX_PAGES), pages.at);
        assert_int_equal(number_at(x.encoded, CHUNK_FILE_OFFSET), pages.at);
        assert_int_equal(number_at(group.encoded, GROUP_OFFSET), pages.at);
        assert_int_equal(number_at(group.encoded, GROUP_ORDINAL), i);
        assert_int_equal(only_number_listed_at(group.encoded, GROUP_SORTING), 0);
        assert_true(contains(x.encoded, "in a column") && contains(group.encoded, "in a group"));
    }
}

static void unsound_or_unlike_inputs_are_refused(void **state) {
    fixture *f = *state;
    static const struct {
        recipe second;
        status code;
        const char *words;
    } cases[] = {
        {{.extra_rows = 1}, CORRUPT, "hold 7 rows, but it claims 8"},
        {{.extra_chunk_bytes = 20}, CORRUPT, "outside the file"},
        {{.extra_chunk_bytes = -1}, CORRUPT, "does not fit its column"},
        {{.extra_values = 1}, CORRUPT, "more values than its column"},
        {{.extra_values = -1}, CORRUPT, "is missing"},
        {{.page_shift = -1}, CORRUPT, "page index"},
        {{.created_by = "another writer"}, UNSUPPORTED, "differ in columns or writer"},
        {{.created_by = "parquet-mr version 1.2.8"}, UNSUPPORTED, "cannot be moved"},
        {{.key = "geo"}, UNSUPPORTED, "cannot be moved"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_FAILS(f, splice_pair(f, new_path(f), (recipe){0}, cases[i].second), cases[i].code,
                     cases[i].words);
        assert_non_null(strstr(f->err.message, scratch_folder(f->folder)));
    }
    const splice_input without_ids = {.path = make_file(f, (recipe){0}), .first_row_id = -1};
    const splice_request request = {
        .path = new_path(f), .inputs = &without_ids, .input_count = 1, .row_ids = true};
    splice_result result;
    ASSERT_FAILS(f, parquet_splice(&result, &request, &f->err), CORRUPT, "no row ids");
}

static void files_that_are_missing_or_in_the_way_are_named(void **state) {
    fixture *f = *state;
    const char *missing = new_path(f), *taken = save(f, "mine", 4);
    parquet_footer footer;
    ASSERT_FAILS(f, parquet_read_footer(&footer, &f->arena, missing, NULL, &f->err), NOT_FOUND,
                 missing);
    ASSERT_FAILS(f, splice_pair(f, taken, (recipe){0}, (recipe){0}), FAILED, taken);
    assert_string_equal(load(f, taken).data, "mine");
}

static void running_out_of_room_is_no_space(void **state) {
    fixture *f = *state;
    const char *path = new_path(f);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){PAGE_BYTES + 5000, before.rlim_max}),
                     0);
    const status result = splice_pair(f, path, (recipe){0}, (recipe){0});
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    ASSERT_FAILS(f, result, NO_SPACE, path);
}

/* Last, since a stop cannot be taken back. */
static void a_stop_interrupts_the_splice(void **state) {
    fixture *f = *state;
    stop_request();
    assert_int_equal(splice_pair(f, new_path(f), (recipe){0}, (recipe){0}), INTERRUPTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(legacy_lists_and_maps_have_the_shape_that_duckdb_gives_them),
        TEST(nesting_is_limited),
        TEST(indexes_and_unknown_fields_follow_their_row_groups),
        TEST(unsound_or_unlike_inputs_are_refused),
        TEST(files_that_are_missing_or_in_the_way_are_named),
        TEST(running_out_of_room_is_no_space),
        TEST(a_stop_interrupts_the_splice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
