/* Footers and splices of files that DuckDB wrote, judged by what DuckDB reads back. */
#include "parquet/footer.h"
#include "parquet/splice.h"
#include "sql/sql.h"

#include "test_parquet.h"

#include <unistd.h>

#define ROW_ID "_ducklake_internal_row_id"
#define SNAPSHOT "_ducklake_internal_snapshot_id"
#define ROW_ID_FIELD ROW_ID ": 2147483540"
#define SNAPSHOT_FIELD SNAPSHOT ": 2147483539"
#define NESTED                                                                                     \
    "range AS i, 'v' || range % 9 AS s, [range, NULL] AS l, MAP {range: {'a': [1.5]}} AS m"
#define KEY "MDEyMzQ1Njc4OWFiY2RlZg=="

static sql *open_duckdb(fixture *f) {
    const sql_config config = {
        .dialect = SQL_DUCKDB, .memory_bytes = 256 << 20, .temp_folder = scratch_folder(f->folder)};
    sql *db;
    ASSERT_OK(f, sql_open(&db, &f->arena, &config, &f->err));
    return db;
}

static const char *write_file(fixture *f, sql *db, const char *columns, int rows,
                              const char *options) {
    const char *path = new_path(f);
    const char *copy =
        arena_printf(&f->arena, "COPY (SELECT %s FROM range(%d)) TO %s (FORMAT parquet%s)", columns,
                     rows, sql_quote_text(&f->arena, path), options);
    ASSERT_OK(f, sql_exec(db, copy, SQL_NO_ARGS, &f->err));
    return path;
}

/* The first value of a query whose one parameter is a path. */
static const char *ask(fixture *f, sql *db, const char *query, const char *path) {
    sql_rows *rows;
    ASSERT_OK(f, sql_query(&rows, &f->arena, db, query, SQL_ARGS(sql_text(path)), &f->err));
    assert_true(rows_next(rows));
    return arena_strdup(&f->arena, rows_text(rows, 0));
}

static parquet_footer footer_of(fixture *f, const char *path) {
    parquet_footer footer;
    ASSERT_OK(f, parquet_read_footer(&footer, &f->arena, path, NULL, &f->err));
    return footer;
}

static void the_summary_describes_the_file(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const char *path = write_file(
        f, db, "range AS i, [range] AS l, MAP {1: {'a': 2}} AS m, range::VARIANT AS v", 5000,
        ", COMPRESSION zstd, ROW_GROUP_SIZE 2048, FIELD_IDS {i: 1, v: 8, l: {__duckdb_field_id: 2, "
        "element: 3}, m: {__duckdb_field_id: 4, key: 5, value: {__duckdb_field_id: 6, a: 7}}}");
    const parquet_footer footer = footer_of(f, path);
    assert_int_equal(footer.rows, 5000);
    assert_int_equal(footer.row_groups, 3);
    assert_int_equal(footer.largest_group_rows, 2048);
    assert_string_equal(footer.compression, "zstd");
    assert_true(footer.spliceable);
    assert_string_equal(ask(f, db, "SELECT footer_size FROM parquet_file_metadata(?)", path),
                        arena_printf(&f->arena, "%d", (int)footer.footer_bytes));
    const parquet_field *columns = footer.root.children;
    assert_int_equal(footer.root.child_count, 4);
    assert_int_equal(parquet_find_field(&footer.root, 2), 1);
    assert_int_equal(parquet_find_field(&footer.root, 3), -1);
    assert_int_equal(columns[1].shape, PARQUET_LIST);
    assert_int_equal(columns[1].children[0].id, 3);
    assert_int_equal(columns[2].shape, PARQUET_MAP);
    assert_int_equal(columns[2].id, 4);
    assert_int_equal(columns[2].children[0].id, 5);
    assert_int_equal(columns[2].children[1].shape, PARQUET_STRUCT);
    assert_string_equal(columns[2].children[1].children[0].name, "a");
    assert_int_equal(columns[3].shape, PARQUET_VALUE);
    assert_int_equal(columns[3].child_count, 0);
    assert_int_equal(columns[3].id, 8);
}

static void only_the_data_hash_ignores_ducklakes_columns(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const parquet_footer plain =
        footer_of(f, write_file(f, db, "range AS i", 3, ", FIELD_IDS {i: 1}"));
    const parquet_footer embedding =
        footer_of(f, write_file(f, db, "range AS " ROW_ID ", range AS i", 9,
                                ", FIELD_IDS {i: 1, " ROW_ID_FIELD "}"));
    const parquet_footer other_id =
        footer_of(f, write_file(f, db, "range AS i", 3, ", FIELD_IDS {i: 2}"));
    assert_int_equal(plain.data_schema_hash, embedding.data_schema_hash);
    assert_int_not_equal(plain.schema_hash, embedding.schema_hash);
    assert_int_not_equal(plain.data_schema_hash, other_id.data_schema_hash);
    assert_false(footer_of(f, write_file(f, db, "1 AS i, range AS " ROW_ID, 3, "")).spliceable);
}

static void an_encrypted_footer_needs_its_key(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    /* Lets DuckDB encrypt without its httpfs extension. */
    ASSERT_OK(f, sql_exec(db, "SET force_mbedtls_unsafe = true", SQL_NO_ARGS, &f->err));
    ASSERT_OK(
        f, sql_exec(db, "PRAGMA add_parquet_key('k', '0123456789abcdef')", SQL_NO_ARGS, &f->err));
    const char *path = write_file(f, db, NESTED, 70, ", ENCRYPTION_CONFIG {footer_key: 'k'}");
    parquet_footer footer;
    ASSERT_OK(f, parquet_read_footer(&footer, &f->arena, path, KEY, &f->err));
    assert_int_equal(footer.rows, 70);
    assert_false(footer.spliceable);
    assert_int_equal(footer.schema_hash,
                     footer_of(f, write_file(f, db, NESTED, 1, "")).schema_hash);
    ASSERT_FAILS(f, parquet_read_footer(&footer, &f->arena, path, NULL, &f->err), CORRUPT,
                 "no key");
    ASSERT_FAILS(f, parquet_read_footer(&footer, &f->arena, path, "AAAA", &f->err), CORRUPT, "AES");
    ASSERT_FAILS(f,
                 parquet_read_footer(&footer, &f->arena, path, "AAAAAAAAAAAAAAAAAAAAAA==", &f->err),
                 CORRUPT, "does not decrypt");
    const splice_request request = {
        .path = new_path(f), .inputs = &(splice_input){.path = path}, .input_count = 1};
    splice_result result;
    ASSERT_FAILS(f, parquet_splice(&result, &request, &f->err), UNSUPPORTED, "encrypted");
}

/* Inputs that embed neither, either and both of DuckLake's columns, around the edges of a delta
 * block. `row_id` and `snapshot` say what each row must have afterwards. */
static const struct {
    int rows;
    const char *columns, *options, *row_id, *snapshot;
} MIX[] = {
    {1, NESTED, "", "range", "1"},
    {0, NESTED, "", "range", "2"},
    {2049, NESTED, ", COMPRESSION zstd, PARQUET_VERSION v2", "range + 200000", "3"},
    {30000, NESTED, ", COMPRESSION uncompressed, ROW_GROUP_SIZE 12000", "range + 300000", "4"},
    {2050, "-range + 9000 AS " ROW_ID ", " NESTED, ", FIELD_IDS {" ROW_ID_FIELD "}", "9000 - range",
     "5"},
    {2050, NESTED ", range % 3 AS " SNAPSHOT, ", FIELD_IDS {" SNAPSHOT_FIELD "}", "range + 500000",
     "range % 3"},
    {2, "range + 7 AS " SNAPSHOT ", " NESTED ", range * 2 AS " ROW_ID,
     ", FIELD_IDS {" ROW_ID_FIELD ", " SNAPSHOT_FIELD "}", "range * 2", "range + 7"},
};

static void write_mix(splice_input *inputs, fixture *f, sql *db) {
    for (size_t i = 0; i < COUNT_OF(MIX); i++)
        inputs[i] =
            (splice_input){.path = write_file(f, db, MIX[i].columns, MIX[i].rows, MIX[i].options),
                           .first_row_id = (int64_t)i * 100000,
                           .snapshot = (int64_t)i + 1};
}

static void assert_holds_the_mix(fixture *f, sql *db, const splice_request *request) {
    buffer expected = {.arena = &f->arena};
    for (int i = 0, before = 0; i < (int)COUNT_OF(MIX); before += MIX[i++].rows) {
        buffer_separate(&expected, " UNION ALL ");
        buffer_printf(&expected, "SELECT %s, %s, %s, range + %d FROM range(%d)", NESTED,
                      MIX[i].row_id, MIX[i].snapshot, before, MIX[i].rows);
    }
    const char *digest =
        arena_printf(&f->arena, "count(*) || ' ' || sum(hash(i, s, l, m, n%s%s))",
                     request->row_ids ? ", " ROW_ID : "", request->snapshots ? ", " SNAPSHOT : "");
    const char *query = arena_printf(
        &f->arena,
        "SELECT (SELECT %s FROM (SELECT *, file_row_number AS n FROM read_parquet(?))) = "
        "(SELECT %s FROM (%s) t(i, s, l, m, " ROW_ID ", " SNAPSHOT ", n))",
        digest, digest, buffer_text(&expected));
    int64_t same;
    ASSERT_OK(f, sql_query_int(&same, db, arena_printf(&f->arena, "SELECT (%s)::INT", query),
                               SQL_ARGS(sql_text(request->path)), &f->err));
    assert_int_equal(same, 1);
}

static void count_progress(void *context, int64_t bytes) {
    *(int64_t *)context += bytes;
}

static void any_mix_of_inputs_gives_any_choice_of_columns(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    splice_input inputs[COUNT_OF(MIX)];
    write_mix(inputs, f, db);
    int64_t input_bytes = 0;
    for (size_t i = 0; i < COUNT_OF(MIX); i++)
        input_bytes += (int64_t)load(f, inputs[i].path).bytes;
    for (int choice = 0; choice < 8; choice++) {
        int64_t progress_bytes = 0;
        const splice_request request = {.path = new_path(f),
                                        .inputs = inputs,
                                        .input_count = COUNT_OF(inputs),
                                        .row_ids = choice & 1,
                                        .snapshots = choice & 2,
                                        .temporary = choice & 4,
                                        .copied = count_progress,
                                        .context = &progress_bytes};
        splice_result result;
        ASSERT_OK(f, parquet_splice(&result, &request, &f->err));
        assert_holds_the_mix(f, db, &request);
        const parquet_footer footer = footer_of(f, request.path);
        assert_int_equal(footer.root.child_count, 4 + request.row_ids + request.snapshots);
        assert_int_equal(footer.data_schema_hash, footer_of(f, inputs[0].path).data_schema_hash);
        assert_true(footer.spliceable);
        assert_null(footer.compression);
        assert_int_equal(result.rows, footer.rows);
        assert_int_equal(result.row_groups, 8);
        assert_int_equal(result.footer_bytes, footer.footer_bytes);
        assert_int_equal(result.bytes, load(f, request.path).bytes);
        assert_int_equal(progress_bytes, input_bytes);
        assert_string_equal(ask(f, db,
                                "SELECT sign(count(stats_min_value)) FROM parquet_metadata(?)",
                                request.path),
                            request.temporary ? "0" : "1");
    }
}

static const char *splice_two(fixture *f, const char *first, const char *second) {
    const splice_input inputs[] = {{first, 10, 3}, {second, INT64_C(1) << 40, 4}};
    const splice_request request = {.path = new_path(f),
                                    .inputs = inputs,
                                    .input_count = 2,
                                    .row_ids = true,
                                    .snapshots = true};
    splice_result result;
    ASSERT_OK(f, parquet_splice(&result, &request, &f->err));
    return request.path;
}

static void statistics_filters_and_shared_metadata_survive_two_splices(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const char *even = write_file(f, db, "range % 5 * 2 AS i", 1000,
                                  ", KV_METADATA {same: 'x', own: '1', 'ARROW:schema': 'y'}");
    const char *odd = write_file(f, db, "range % 5 * 2 + 1 AS i", 500,
                                 ", KV_METADATA {same: 'x', own: '2', 'ARROW:schema': 'y'}");
    const char *path = splice_two(f, splice_two(f, even, odd), odd);
    assert_string_equal(
        ask(f, db,
            "SELECT string_agg(stats_min_value || '-' || stats_max_value, ' ' ORDER BY column_id, "
            "row_group_id) FROM parquet_metadata(?) WHERE stats_null_count = 0 AND min_is_exact",
            path),
        "0-8 1-9 1-9 10-1009 1099511627776-1099511628275 1099511627776-1099511628275 3-3 4-4 4-4");
    assert_string_equal(ask(f, db,
                            "SELECT string_agg(bloom_filter_excludes, ' ' ORDER BY row_group_id) "
                            "FROM parquet_bloom_probe(?, 'i', 4)",
                            path),
                        "false true true");
    assert_string_equal(
        ask(f, db, "SELECT string_agg(decode(key)) FROM parquet_kv_metadata(?)", path), "same");
    assert_string_equal(
        ask(f, db, "SELECT count(*) FROM read_parquet(?) WHERE " SNAPSHOT " = 4 AND i = 3", path),
        "200");
    const char *stock = write_file(f, db, "range AS i, range AS " ROW_ID ", range AS " SNAPSHOT, 1,
                                   ", FIELD_IDS {" ROW_ID_FIELD ", " SNAPSHOT_FIELD "}");
    assert_int_equal(footer_of(f, path).schema_hash, footer_of(f, stock).schema_hash);
}

/* Whatever is accepted must splice or be refused, and an output must be sound. */
static void try_to_splice(fixture *f, const uint8_t *file, size_t bytes) {
    const splice_input input = {.path = save(f, file, bytes)};
    const splice_request request = {.path = new_path(f),
                                    .inputs = &input,
                                    .input_count = 1,
                                    .row_ids = true,
                                    .snapshots = true};
    splice_result result;
    const status spliced = parquet_splice(&result, &request, &f->err);
    if (spliced == OK)
        assert_int_equal(footer_of(f, request.path).rows, result.rows);
    else
        assert_true(spliced == CORRUPT || spliced == UNSUPPORTED);
    unlink(input.path);
    unlink(request.path);
}

static void damaged_footers_are_refused_or_harmless(void **state) {
    fixture *f = *state;
    const char *path = write_file(f, open_duckdb(f), NESTED, 20, ", KV_METADATA {a: 'b'}");
    const buffer file = load(f, path);
    const size_t footer_bytes = (size_t)footer_of(f, path).footer_bytes + 8;
    parquet_footer footer;
    for (size_t bytes = 0; bytes < file.bytes; bytes++) {
        uint8_t *start = exact_copy(file.data, bytes);
        assert_int_equal(parquet_parse_footer(&footer, &f->arena, start, bytes, NULL, &f->err),
                         CORRUPT);
        free(start);
    }
    uint64_t seed = 1;
    int refused = 0, accepted = 0;
    for (int round = 0; round < 6000; round++) {
        uint8_t *copy = exact_copy(file.data, file.bytes);
        for (int flips = 0; flips <= round % 3; flips++) {
            const size_t back = next_random(&seed) % footer_bytes;
            copy[file.bytes - 1 - back] ^= 1 << next_random(&seed) % 8;
        }
        if (parquet_parse_footer(&footer, &f->arena, copy, file.bytes, NULL, &f->err) != OK)
            refused++;
        else if (accepted++ < 500)
            try_to_splice(f, copy, file.bytes);
        free(copy);
    }
    assert_true(refused > 1000 && accepted > 500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_summary_describes_the_file),
        TEST(only_the_data_hash_ignores_ducklakes_columns),
        TEST(an_encrypted_footer_needs_its_key),
        TEST(any_mix_of_inputs_gives_any_choice_of_columns),
        TEST(statistics_filters_and_shared_metadata_survive_two_splices),
        TEST(damaged_footers_are_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
