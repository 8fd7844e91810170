/* The joiner and the table writer, judged by what DuckDB reads back and by the statistics that
 * DuckDB's own writer gives to the same rows. */
#include "base/json.h"
#include "base/text.h"
#include "parquet/footer.h"
#include "parquet/join/join.h"
#include "parquet/join/table.h"
#include "sql/sql.h"

#include "test_parquet.h"

#include <inttypes.h>
#include <malloc.h>
#include <unistd.h>

#define ROW_ID "_ducklake_internal_row_id"
#define SNAPSHOT "_ducklake_internal_snapshot_id"

/* Values of every type from `h`, a UBIGINT, over the type's whole range. */
static const char *const values[] = {
    "h % 2 = 0",
    "((h % 256)::INT - 128)::TINYINT",
    "((h % 65536)::INT - 32768)::SMALLINT",
    "((h >> 32)::BIGINT - 2147483648)::INT",
    "(h::HUGEINT - 9223372036854775808)::BIGINT",
    "(h % 256)::UTINYINT",
    "(h % 65536)::USMALLINT",
    "(h >> 32)::UINTEGER",
    "h",
    "(((h % 2001)::INT - 1000) / 7 * pow(10, (h % 41)::INT - 20))::FLOAT",
    "((h % 2001)::INT - 1000) / 7 * pow(10, (h % 61)::INT - 30)",
    "['nan', 'inf', '-inf', '1.5', '-2'][1 + (h % 5)::INT]::DOUBLE",
    "(((h % 19999)::INT - 9999) / 100)::DECIMAL(4, 2)",
    "((h % 1000000007)::BIGINT - 500000000)::DECIMAL(18, 3)",
    "((h::HUGEINT - 9223372036854775808) * 1000003)::DECIMAL(38, 5)",
    "DATE '1970-01-01' + ((h % 8000000)::INT - 4000000)",
    "['infinity', '-infinity', '2024-02-29'][1 + (h % 3)::INT]::DATE",
    "TIME '00:00:00' + to_microseconds((h % 86400000000)::BIGINT)",
    "(TIME '00:00:00' + to_seconds((h % 86400)::BIGINT) || '+02')::TIMETZ",
    "make_timestamp((h >> 6)::BIGINT - 144115188075855872)",
    "make_timestamptz((h >> 12)::BIGINT - 2251799813685248)",
    "make_timestamp((h >> 12)::BIGINT - 2251799813685248)::TIMESTAMP_MS",
    "make_timestamp_ns((h >> 2)::BIGINT - 2305843009213693952)",
    "to_days((h % 29)::INT) + to_seconds((h % 80000)::BIGINT)",
    "md5(h::VARCHAR)::UUID",
    "left(md5(h::VARCHAR), (h % 33)::INT)",
    "repeat(chr(200 + (h % 40000)::INT), (h % 40)::INT)",
    "repeat(md5(h::VARCHAR), (h % 11)::INT)",
    "to_json({'a': h})",
    "unhex(left(md5(h::VARCHAR), 2 * (h % 17)::INT))",
    "repeat('\\xFF'::BLOB, (h % 3)::INT * 200) || unhex(md5(h::VARCHAR))",
    "repeat(chr(127 + (h % 3)::INT * 30000), 250 + (h % 9)::INT)",
    "['nan', '-inf', '1e-45', '3.4e38'][1 + (h % 4)::INT]::FLOAT",
    "(((h % 1999999999)::BIGINT - 999999999) / 1000)::DECIMAL(9, 3)",
    "(TIME '00:00:00' + to_microseconds((h % 86400000000)::BIGINT))::VARCHAR::TIME_NS",
    "make_timestamp((h >> 12)::BIGINT - 2251799813685248)::TIMESTAMP_S",
    "['infinity', '-infinity', '2024-02-29'][1 + (h % 3)::INT]::TIMESTAMP",
    "h::HUGEINT * -7",
    "['b', 'a'][1 + (h % 2)::INT]::ENUM('b', 'a')",
};

/* How a value `v` is nested. */
static const char *const nestings[] = {
    "v",
    "[v, NULL, v][1:(n % 4)::INT]",
    "CASE WHEN n % 5 > 0 THEN {'a': v, 'b': {'c': n}} END",
    "CASE WHEN n % 7 > 0 THEN MAP {n: v, n // 2 + 1: NULL} END",
    "[[{'a': [v], 'b': n}, NULL], NULL, [], [{'a': NULL, 'b': 1}]][1:(n % 5)::INT]",
};

/* Of row `i`: which are NULL, and which are equal. */
static const char *const null_patterns[] = {
    "false", "false", "true", "hash(i, 1) % 2 = 0", "hash(i, 1) % 50 = 0", "i // 70 % 2 = 0"};
static const char *const spreads[] = {"i", "i", "0", "hash(i) % 3", "hash(i) % 300", "i // 40"};
static const char *const codecs[] = {"uncompressed", "snappy", "gzip", "zstd", "lz4"};
static const char *const versions[] = {"V1", "V2"};

#define PICK(seed, array) (array)[next_random(seed) % COUNT_OF(array)]

static sql *open_duckdb(fixture *f) {
    const sql_config config = {
        .dialect = SQL_DUCKDB, .memory_bytes = 512 << 20, .temp_folder = scratch_folder(f->folder)};
    sql *db;
    ASSERT_OK(f, sql_open(&db, &f->arena, &config, &f->err));
    ASSERT_OK(f, sql_exec(db, "SET threads = 1", SQL_NO_ARGS, &f->err));
    return db;
}

/* The first row of the result. */
static sql_rows *query(fixture *f, sql *db, const char *text) {
    sql_rows *rows;
    ASSERT_OK(f, sql_query(&rows, &f->arena, db, text, SQL_NO_ARGS, &f->err));
    assert_true(rows_next(rows));
    return rows;
}

#define TEXT(...) arena_printf(&f->arena, __VA_ARGS__)
#define ASK(...) rows_text(query(f, db, TEXT(__VA_ARGS__)), 0)

static const char *quoted(fixture *f, const char *path) {
    return sql_quote_text(&f->arena, path);
}

static const char *write_file(fixture *f, sql *db, const char *rows, const char *options) {
    const char *path = new_path(f);
    query(f, db, TEXT("COPY (%s) TO %s (FORMAT parquet%s)", rows, quoted(f, path), options));
    return path;
}

static parquet_footer footer_of(fixture *f, const char *path) {
    parquet_footer footer;
    ASSERT_OK(f, parquet_read_checked(&footer, &f->arena, path, NULL, &f->err));
    return footer;
}

static join_input whole(fixture *f, const char *path) {
    return (join_input){.path = path, .end = footer_of(f, path).rows};
}

static bool keeps_some(void *context, size_t input, int64_t position) {
    return ((size_t)position + input) / *(const size_t *)context % 3 != 0;
}

/* The query for what a join should hold. */
static const char *expected_rows(fixture *f, const join_request *request) {
    buffer all = {.arena = &f->arena};
    for (size_t i = 0; i < request->input_count; i++) {
        const join_input *in = &request->inputs[i];
        buffer_separate(&all, " UNION ALL ");
        buffer_add(&all, "SELECT * EXCLUDE (file_row_number)");
        if (request->row_ids)
            buffer_printf(&all, ", file_row_number + %" PRId64 " AS " ROW_ID, in->first_row_id);
        if (request->snapshots)
            buffer_printf(&all, ", %" PRId64 "::BIGINT AS " SNAPSHOT, in->snapshot);
        buffer_printf(&all,
                      " FROM read_parquet(%s, file_row_number = true)"
                      " WHERE file_row_number >= %" PRId64 " AND file_row_number < %" PRId64,
                      quoted(f, in->path), in->first, in->end);
        if (request->keeps)
            buffer_printf(&all, " AND (file_row_number + %zu) // %zu %% 3 != 0", i,
                          *(const size_t *)request->context);
    }
    return all.data;
}

/* DuckDB leaves out some bounds that can be given, and those are not compared. */
static void assert_statistics(fixture *f, sql *db, const char *path, const written_file *file) {
    const char *copy = TEXT("COPY (FROM read_parquet(%s)) TO %s (FORMAT parquet, RETURN_STATS)",
                            quoted(f, path), quoted(f, new_path(f)));
    json_t *all = json_loads(rows_text(query(f, db, copy), 4), JSON_ALLOW_NUL, NULL);
    assert_non_null(all);
    json_release_with(&f->arena, all);
    sql_rows *chunks = query(
        f, db,
        TEXT("SELECT '\"' || replace(replace(replace(path_in_schema,"
             " ', list,', ','), ', key_value,', ','), ', ', '\".\"') || '\"', "
             "sum(total_compressed_size)"
             " FROM parquet_metadata(%s) GROUP BY column_id, path_in_schema ORDER BY column_id",
             quoted(f, path)));
    for (size_t i = 0; i < file->columns.count; i++, rows_next(chunks)) {
        const written_column *c = &file->columns.items[i];
        const char *name = rows_text(chunks, 0);
        const json_t *theirs = json_object_get(all, name);
        assert_non_null(theirs);
        assert_int_equal(c->bytes, rows_int(chunks, 1));
        const char *const pairs[][2] = {
            {"num_values", TEXT("%" PRId64, c->values + c->nulls)},
            {"null_count", TEXT("%" PRId64, c->nulls)},
            {"has_nan", c->contains_nan == 1 ? "true" : "false"},
            {"min", c->min},
            {"max", c->max},
        };
        for (size_t k = 0; k < COUNT_OF(pairs); k++) {
            const char *text = json_string_value(json_object_get(theirs, pairs[k][0]));
            if (k == 0 && text_equal(text, "0"))
                break;
            /* DuckDB counts a NULL struct in a list twice. */
            if (text && !(k == 1 && strstr(name, "\"element\".\"element\"")))
                assert_string_equal(
                    TEXT("%s %s %s", name, pairs[k][0], pairs[k][1] ? pairs[k][1] : "(none)"),
                    TEXT("%s %s %s", name, pairs[k][0], text));
        }
    }
}

static void assert_same_rows(fixture *f, sql *db, const char *path, const char *expected) {
    sql_rows *ours = query(
        f, db,
        TEXT("SELECT t::VARCHAR FROM read_parquet(%s) t UNION ALL SELECT 'end'", quoted(f, path)));
    sql_rows *theirs =
        query(f, db, TEXT("SELECT t::VARCHAR FROM (%s) t UNION ALL SELECT 'end'", expected));
    do
        assert_string_equal(rows_text(ours, 0), rows_text(theirs, 0));
    while (rows_next(ours) && rows_next(theirs));
}

/* A wrong bound or Bloom filter in the file would hide rows from a search for a value. */
static void assert_extremes_are_found(fixture *f, sql *db, const char *path) {
    const char *file = TEXT("read_parquet(%s)", quoted(f, path));
    sql_rows *columns = query(f, db, TEXT("DESCRIBE FROM %s", file));
    do {
        const char *name = sql_quote_name(&f->arena, rows_text(columns, 0));
        const char *type = rows_text(columns, 1);
        if (strchr(type, '[') || text_starts_with(type, "STRUCT") || text_starts_with(type, "MAP"))
            continue;
        sql_rows *ends = query(f, db,
                               TEXT("SELECT v::VARCHAR, len(list_filter(l, lambda x: x = v)) FROM"
                                    " (SELECT l, unnest([list_min(l), list_max(l)]) AS v"
                                    " FROM (SELECT list(%s) AS l FROM %s))"
                                    " WHERE v IS NULL OR NOT contains(v::VARCHAR, chr(0))",
                                    name, file));
        do
            if (rows_text(ends, 0))
                assert_string_equal(ASK("SELECT count(*) FROM %s WHERE %s = %s::%s", file, name,
                                        quoted(f, rows_text(ends, 0)), type),
                                    rows_text(ends, 1));
        while (rows_next(ends));
    } while (rows_next(columns));
}

static written_file assert_joins(fixture *f, sql *db, join_request *request) {
    join_result result;
    request->path = new_path(f);
    ASSERT_OK(f, parquet_join(&result, &f->arena, request, &f->err));
    const parquet_footer footer = footer_of(f, request->path);
    assert_int_equal(footer.data_schema_hash,
                     footer_of(f, request->inputs[0].path).data_schema_hash);
    assert_int_equal(footer.rows, result.file.rows);
    assert_int_equal(footer.footer_bytes, result.file.footer_bytes);
    assert_int_equal(load(f, request->path).bytes, result.file.bytes);
    if (request->group_rows && !request->group_bytes)
        assert_int_equal(footer.row_groups,
                         (footer.rows + request->group_rows - 1) / request->group_rows);
    assert_same_rows(f, db, request->path, expected_rows(f, request));
    if (footer.rows)
        assert_statistics(f, db, request->path, &result.file);
    assert_extremes_are_found(f, db, request->path);
    return result.file;
}

/* Joins random parts of the files. Ten rounds write with each codec in each version. */
static void assert_joins_somehow(fixture *f, sql *db, uint64_t *seed, size_t round,
                                 const char **paths, size_t count) {
    join_input *inputs = NEW_ARRAY(&f->arena, join_input, count);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = whole(f, paths[i]);
        inputs[i].first_row_id = next_random(seed);
        inputs[i].snapshot = next_random(seed) % 100;
        if (next_random(seed) % 3 == 0) {
            inputs[i].first = next_random(seed) % (inputs[i].end / 2 + 1);
            inputs[i].end -= next_random(seed) % (inputs[i].end / 2 + 1);
        }
    }
    size_t run_rows = next_random(seed) % 2 ? 1 : 37;
    join_request request = {.inputs = inputs, .input_count = count, .context = &run_rows};
    request.row_ids = next_random(seed) % 2;
    request.snapshots = next_random(seed) % 2;
    request.keeps = next_random(seed) % 2 ? keeps_some : NULL;
    request.options.compression = codecs[round % COUNT_OF(codecs)];
    request.options.parquet_version = versions[round / COUNT_OF(codecs) % COUNT_OF(versions)];
    request.group_rows = next_random(seed) % 2 ? 0 : 100 + next_random(seed) % 900;
    request.group_bytes = next_random(seed) % 4 ? 0 : 20000;
    assert_joins(f, db, &request);
}

static const char *random_column(fixture *f, uint64_t *seed, const char *value,
                                 const char *nesting) {
    const char *spread = PICK(seed, spreads), *nulls = PICK(seed, null_patterns);
    return TEXT("[[%s FOR v IN [CASE WHEN NOT (%s) THEN %s END]][1] FOR h IN [hash(%s, %u)]][1]",
                nesting, nulls, value, spread, next_random(seed));
}

/* JOIN_ROUNDS=1000 searches further. */
static size_t rounds(size_t usual) {
    const char *text = getenv("JOIN_ROUNDS");
    return text ? strtoul(text, NULL, 10) : usual;
}

static void any_files_of_duckdb_join(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    static const int sizes[] = {0, 1, 7, 64, 200, 257, 600, 2100};
    for (size_t round = 0; round < rounds(2 * COUNT_OF(nestings)); round++) {
        uint64_t seed = round + 1;
        const char *paths[3];
        for (size_t i = 0; i < COUNT_OF(paths); i++) {
            buffer rows = {.arena = &f->arena};
            for (size_t v = round % 2; v < COUNT_OF(values); v += 2)
                buffer_printf(&rows, "%s %s AS c%zu", rows.bytes ? "," : "SELECT",
                              random_column(f, &seed, values[v],
                                            nestings[(v / 2 + round / 2) % COUNT_OF(nestings)]),
                              v);
            buffer_printf(
                &rows, " FROM (SELECT range AS i, hash(range, 2) %% 997 + 3 AS n FROM range(%d))",
                PICK(&seed, sizes));
            paths[i] = write_file(f, db, rows.data,
                                  TEXT(", COMPRESSION %s, PARQUET_VERSION %s, ROW_GROUP_SIZE 2048",
                                       codecs[(round + i) % COUNT_OF(codecs)], versions[i % 2]));
        }
        assert_joins_somehow(f, db, &seed, round, paths, COUNT_OF(paths));
    }
}

/* They have what DuckDB never writes: many pages, pages of version 2, checksums, required columns,
 * dictionaries that overflow, and the other encodings. */
static void any_files_of_arrow_join(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const char *folder = scratch_folder(f->folder);
    assert_int_equal(setenv("FOLDER", folder, 1), 0);
    /* NOLINTNEXTLINE(cert-env33-c) */
    assert_int_equal(
        system("cd '" PROJECT_FOLDER
               "' && .deps/venv/bin/python tests/support/arrow_files.py \"$FOLDER\" 300"),
        0);
    enum {
        FILES = 6
    };
    for (size_t round = 0; round < rounds(FILES / 2); round++) {
        uint64_t seed = round + 1;
        const char *paths[] = {TEXT("%s/arrow-%zu", folder, 2 * round % FILES),
                               TEXT("%s/arrow-%zu", folder, (2 * round + 1) % FILES)};
        assert_joins_somehow(f, db, &seed, round + 4, paths, COUNT_OF(paths));
    }
    static const char *const unknown[] = {"int96", "half", "null", "decimal", "streams"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        const join_input input = whole(f, TEXT("%s/unknown-%s", folder, unknown[i]));
        const join_request request = {.path = new_path(f), .inputs = &input, .input_count = 1};
        join_result result;
        ASSERT_FAILS(f, parquet_join(&result, &f->arena, &request, &f->err), UNSUPPORTED,
                     "only DuckDB");
    }
}

static void large_chunks_take_several_pages(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const join_input input =
        whole(f, write_file(f, db,
                            "SELECT [repeat(md5(range::VARCHAR), 7), NULL][:range % 3] AS l,"
                            " repeat(md5(range::VARCHAR), 4) AS s FROM range(9000)",
                            ""));
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        assert_joins(f, db,
                     &(join_request){.inputs = &input,
                                     .input_count = 1,
                                     .options.parquet_version = versions[i]});
}

static void bounds_hold_at_the_edges(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    /* The values, each in a row group of its own, and their bounds. */
    const char *const cases[][3] = {
        {"['0.0', '-0.0']::DOUBLE[]", "-0.0", "0.0"},
        {"['-0.0', '0.0']::FLOAT[]", "-0.0", "0.0"},
        {"['nan', '2', '-nan', '-inf']::DOUBLE[]", "-inf", "2.0"},
        {"['nan', NULL]::FLOAT[]", "none", "none"},
        {"[NULL::INT]", "none", "none"},
        {"[2147483648, 1]::UINTEGER[]", "1", "2147483648"},
        {"[18446744073709551615, 0]::UBIGINT[]", "0", "18446744073709551615"},
        {"[-0.01, 2.56, -2.56, 0]::DECIMAL(38, 2)[]", "-2.56", "2.56"},
        {"['é', '', 'z']", "", "é"},
        {"['a' || chr(0), 'b']", "none", "b"},
        {"['a' || repeat('é', 200)]", ASK("SELECT 'a' || repeat('é', %d)", 127), "b"},
        {"[repeat('é', 200)]", "none", "none"},
        {"[repeat('a', 256), repeat('a', 257)]", ASK("SELECT repeat('a', %d)", 256),
         ASK("SELECT repeat('a', %d) || 'b'", 255)},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const join_input input =
            whole(f, write_file(f, db, TEXT("SELECT unnest(%s) AS c", cases[i][0]), ""));
        join_request request = {
            .path = new_path(f), .inputs = &input, .input_count = 1, .group_rows = 1};
        join_result result;
        ASSERT_OK(f, parquet_join(&result, &f->arena, &request, &f->err));
        assert_same_rows(f, db, request.path, expected_rows(f, &request));
        assert_extremes_are_found(f, db, request.path);
        const written_column *c = result.file.columns.items;
        assert_string_equal(c->min ? c->min : "none", cases[i][1]);
        assert_string_equal(c->max ? c->max : "none", cases[i][2]);
        assert_int_equal(c->contains_nan == 1, strstr(cases[i][0], "nan") != NULL);
    }
}

static size_t allocated_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static bool notes_memory(void *context, size_t input, int64_t position) {
    size_t *most_bytes = context;
    if (input == 0 && position % 2048 == 0)
        *most_bytes = MAX(*most_bytes, allocated_bytes());
    return true;
}

static void columns_that_are_large_in_turn_share_their_memory(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    buffer rows = {.arena = &f->arena};
    for (int i = 0; i < 24; i++) /* of 2 MB each */
        buffer_printf(&rows, "%s CASE WHEN range // 2048 = %d THEN repeat('x', 1000) END AS c%d",
                      i ? "," : "SELECT", i, i);
    buffer_add(&rows, " FROM range(24 * 2048)");
    const join_input input = whole(f, write_file(f, db, rows.data, ", ROW_GROUP_SIZE 2048"));
    const size_t before = allocated_bytes();
    size_t most_bytes = before;
    const join_request request = {.path = new_path(f),
                                  .inputs = &input,
                                  .input_count = 1,
                                  .keeps = notes_memory,
                                  .context = &most_bytes,
                                  .group_rows = 2000};
    join_result result;
    ASSERT_OK(f, parquet_join(&result, &f->arena, &request, &f->err));
    assert_in_range(most_bytes - before, 0, 20 << 20);
    assert_string_equal(ASK("SELECT count(*) FROM read_parquet(%s)"
                            " WHERE concat(*COLUMNS(*)) = repeat('x', 1000)",
                            quoted(f, request.path)),
                        "49152");
}

static void embedded_row_ids_and_snapshots_carry_over(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    join_input inputs[] = {
        whole(f,
              write_file(f, db,
                         "SELECT range + 7 AS " SNAPSHOT ", range AS i, 90 - range AS " ROW_ID
                         " FROM range(3)",
                         ", FIELD_IDS {i: 1, " ROW_ID ": 2147483540, " SNAPSHOT ": 2147483539}")),
        whole(f, write_file(f, db, "SELECT range AS i FROM range(2)", ", FIELD_IDS {i: 1}"))};
    inputs[0].first = 1;
    inputs[0].first_row_id = inputs[0].snapshot = -1;
    inputs[1].first_row_id = 20;
    inputs[1].snapshot = 4;
    join_request request = {.path = new_path(f),
                            .inputs = inputs,
                            .input_count = 2,
                            .row_ids = true,
                            .snapshots = true};
    join_result result;
    ASSERT_OK(f, parquet_join(&result, &f->arena, &request, &f->err));
    assert_int_equal(result.file.columns.count, 1);
    const char *all = "SELECT list(concat_ws(' ', *COLUMNS(*)))::VARCHAR FROM read_parquet";
    assert_string_equal(ASK("%s(%s)", all, quoted(f, request.path)),
                        "[1 89 8, 2 88 9, 0 20 4, 1 21 4]");
    request.path = new_path(f);
    request.row_ids = false;
    ASSERT_OK(f, parquet_join(&result, &f->arena, &request, &f->err));
    assert_string_equal(ASK("%s(%s)", all, quoted(f, request.path)), "[1 8, 2 9, 0 4, 1 4]");
    request.path = new_path(f);
    inputs[1].snapshot = -1;
    assert_int_equal(parquet_join(&result, &f->arena, &request, &f->err), CORRUPT);
    assert_int_equal(result.blamed_input, 1);
}

static void filters_skip_groups_and_miss_no_row(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const join_input input = whole(
        f,
        write_file(
            f, db,
            "SELECT (range % 50 * 2)::INT AS i, range % 50 * 2 AS l, repeat('x', range % 50 * 2) "
            "AS s,"
            " ['-0.0', '1'][1 + range % 2]::DOUBLE AS z, ['-nan', '1'][1 + range % 2]::FLOAT AS n,"
            " ['-0.0', '0.0'][1 + range % 2]::DOUBLE AS zeroes, '\\xFF'::BLOB AS b FROM range(500)",
            ", DICTIONARY_SIZE_LIMIT 0"));
    join_request request = {.path = new_path(f), .inputs = &input, .input_count = 1};
    join_result result;
    ASSERT_OK(f, parquet_join(&result, &f->arena, &request, &f->err));
    const char *path = quoted(f, request.path);
    assert_same_rows(f, db, request.path, expected_rows(f, &request));
    int excluded = 0;
    for (int i = 0; i < 100; i += i % 2 ? 3 : 7) {
        const char *const probes[] = {TEXT("'i', %d", i), TEXT("'l', %d", i),
                                      TEXT("'s', repeat('x', %d)", i)};
        for (size_t k = 0; k < COUNT_OF(probes); k++) {
            const bool excludes =
                *ASK("SELECT bloom_filter_excludes::INT FROM parquet_bloom_probe(%s, %s)", path,
                     probes[k]) == '1';
            assert_true(i % 2 || !excludes);
            excluded += excludes;
        }
    }
    assert_in_range(excluded, 27, 30);
    static const char *const halves[] = {"z = 0", "n = 'nan'::FLOAT", "n > 2",
                                         "b = '\\xFF'::BLOB AND i < 50"};
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        assert_string_equal(ASK("SELECT count(*) FROM read_parquet(%s) WHERE %s", path, halves[i]),
                            "250");
}

/* The second input is the one to blame, and the output stays empty. */
static void assert_refused(fixture *f, join_input first, join_input second, status code,
                           const char *words) {
    second.name = "the second";
    const join_input inputs[] = {first, second};
    const join_request request = {
        .path = new_path(f), .inputs = inputs, .input_count = 2, .group_rows = 9000};
    join_result result;
    ASSERT_FAILS(f, parquet_join(&result, &f->arena, &request, &f->err), code, words);
    assert_non_null(strstr(f->err.message, second.name));
    assert_int_equal(result.blamed_input, 1);
    assert_int_equal(load(f, request.path).bytes, 0);
}

static void what_is_unknown_or_damaged_is_refused(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const char *rows = "SELECT 'needle' AS s";
    const join_input large =
        whole(f, write_file(f, db, "SELECT md5(range::VARCHAR) AS s FROM range(10000)", ""));
    assert_refused(f, large, whole(f, write_file(f, db, rows, ", COMPRESSION brotli")), UNSUPPORTED,
                   "codec");
    assert_refused(f, large, whole(f, write_file(f, db, "SELECT 1 AS s", "")), UNSUPPORTED,
                   "differ");
    assert_refused(f, large, (join_input){.path = large.path, .end = 10001}, CORRUPT, "10000 rows");
    buffer bytes = load(f, write_file(f, db, rows, ", COMPRESSION uncompressed"));
    char *needle = memmem(bytes.data, bytes.bytes, "needle", 6);
    needle[5] = '\xC3';
    assert_refused(f, large, whole(f, save(f, bytes.data, bytes.bytes)), CORRUPT, "not UTF-8");
    needle[-4] = 7;
    assert_refused(f, large, whole(f, save(f, bytes.data, bytes.bytes)), CORRUPT, "do not decode");
    /* 2,048 times 150 kB in a small file. */
    assert_refused(
        f, large,
        whole(f, write_file(f, db, "SELECT repeat('x', 150000) AS s FROM range(2048)", "")),
        UNSUPPORTED, "more than 256 MiB");

    const join_input variant = whole(f, write_file(f, db, "SELECT 1::VARIANT AS v", ""));
    join_request request = {.path = new_path(f), .inputs = &variant, .input_count = 1};
    join_result result;
    assert_int_equal(parquet_join(&result, &f->arena, &request, &f->err), UNSUPPORTED);
    request.inputs = &large;
    request.options.compression = "brotli";
    assert_int_equal(parquet_join(&result, &f->arena, &request, &f->err), UNSUPPORTED);
    assert_int_equal(result.blamed_input, -1);
    /* A file that is there already is neither overwritten nor emptied. */
    request = (join_request){.path = variant.path, .inputs = &large, .input_count = 1};
    assert_int_equal(parquet_join(&result, &f->arena, &request, &f->err), FAILED);
    assert_int_equal(footer_of(f, variant.path).rows, 1);
}

/* A copy of a file of one row, with one byte changed. */
static join_input with_byte(fixture *f, buffer file, size_t at, uint8_t byte) {
    const char old = file.data[at];
    file.data[at] = (char)byte;
    const char *path = save(f, file.data, file.bytes);
    file.data[at] = old;
    return (join_input){.path = path, .end = 1};
}

static size_t find_bytes(buffer file, const char *bytes, size_t count) {
    const char *found = memmem(file.data, file.bytes, bytes, count);
    assert_non_null(found);
    return (size_t)(found - file.data);
}

static void unknown_numbers_are_left_to_duckdb(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    const join_input sound = whole(f, write_file(f, db, "SELECT 7 AS c", ""));
    const buffer file = load(f, sound.path);
    /* In Thrift, 0x15 starts the next integer, which is doubled. */
    const size_t header = find_bytes(file, "\x2C\x15\x02\x15\x00\x15\x06", 7);
    const size_t codec = find_bytes(file, "\x01\x63\x15\x02", 4) + 3;
    static const uint8_t encodings[] = {1, 3, 4, 6, 7, 9, 10, 63}, others[] = {3, 4, 5, 8, 63};
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        assert_refused(f, sound, with_byte(f, file, header + 4, 2 * encodings[i]), UNSUPPORTED,
                       "encoding");
    assert_refused(f, sound, with_byte(f, file, header + 6, 2 * 4), UNSUPPORTED, "levels");
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_refused(f, sound, with_byte(f, file, codec, 2 * others[i]), UNSUPPORTED, "codec");
}

static void a_table_is_written_as_duckdb_would(void **state) {
    fixture *f = *state;
    sql *db = open_duckdb(f);
    /* Each value is the plain form of 1, or nearly. */
    static const char *const types[][2] = {
        {"boolean", "true"},
        {"int8", "1::TINYINT"},
        {"int16", "1::SMALLINT"},
        {"int32", "1"},
        {"int64", "1::BIGINT"},
        {"uint8", "1::UTINYINT"},
        {"uint16", "1::USMALLINT"},
        {"uint32", "1::UINTEGER"},
        {"uint64", "1::UBIGINT"},
        {"float32", "'1e-45'::FLOAT"},
        {"float64", "'5e-324'::DOUBLE"},
        {"decimal(9,2)", "0.01::DECIMAL(9, 2)"},
        {"decimal(10,0)", "1::DECIMAL(10, 0)"},
        {"decimal(19,1)", "0.1::DECIMAL(19, 1)"},
        {"date", "DATE '1970-01-02'"},
        {"time", "TIME '00:00:00.000001'"},
        {"timestamp", "make_timestamp(1)"},
        {"timestamptz", "make_timestamptz(1)"},
        {"timestamp_ms", "make_timestamp(1000)::TIMESTAMP_MS"},
        {"timestamp_ns", "make_timestamp_ns(1)"},
        {"uuid", "'00000000-0000-0000-0000-000000000001'::UUID"},
        {"varchar", "'1'"},
        {"json", "'1'::JSON"},
        {"blob", "'1'::BLOB"},
        {"int64", "1::BIGINT"},
    };
    table_column columns[COUNT_OF(types)];
    buffer select = {.arena = &f->arena}, ids = {.arena = &f->arena};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const bool is_last = i + 1 == COUNT_OF(types);
        table_column *c = &columns[i];
        *c = (table_column){is_last ? ROW_ID : TEXT("c%zu", i), is_last ? FIELD_ROW_ID : (int64_t)i,
                            types[i][0], column_values_in(&f->arena)};
        const int bytes = table_value_bytes(c->type);
        uint8_t one[16] = {bytes != 16, [4] = bytes ? 0 : '1', [15] = 1};
        buffer_append(&c->values.definitions, "\0\1", 2);
        buffer_append(&c->values.plain, one, bytes ? (size_t)bytes : 5);
        buffer_printf(&select, "%s CASE WHEN range = 1 THEN %s END AS %s", i ? "," : "SELECT",
                      types[i][1], c->name);
        buffer_printf(&ids, "%s %s: %" PRId64, i ? "," : "", c->name, c->id);
    }
    buffer_add(&select, " FROM range(2)");
    const char *theirs = write_file(f, db, select.data, TEXT(", FIELD_IDS {%s}", ids.data)),
               *path = new_path(f);
    written_file file;
    ASSERT_OK(f, parquet_write_table(&file, &f->arena, path, columns, COUNT_OF(columns),
                                     &(encoding_options){0}, &f->err));
    assert_int_equal(footer_of(f, path).schema_hash, footer_of(f, theirs).schema_hash);
    assert_int_equal(footer_of(f, path).data_schema_hash, footer_of(f, theirs).data_schema_hash);
    assert_same_rows(f, db, path, TEXT("FROM read_parquet(%s)", quoted(f, theirs)));
    assert_int_equal(file.columns.count, COUNT_OF(columns) - 1);
    assert_statistics(f, db, path, &file);
    columns[0].type = "interval";
    assert_int_equal(table_value_bytes("interval"), TABLE_TYPE_UNKNOWN);
    path = new_path(f);
    assert_int_equal(
        parquet_write_table(&file, &f->arena, path, columns, 1, &(encoding_options){0}, &f->err),
        UNSUPPORTED);
    assert_int_not_equal(access(path, F_OK), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(any_files_of_duckdb_join),
        TEST(any_files_of_arrow_join),
        TEST(large_chunks_take_several_pages),
        TEST(bounds_hold_at_the_edges),
        TEST(columns_that_are_large_in_turn_share_their_memory),
        TEST(embedded_row_ids_and_snapshots_carry_over),
        TEST(filters_skip_groups_and_miss_no_row),
        TEST(what_is_unknown_or_damaged_is_refused),
        TEST(unknown_numbers_are_left_to_duckdb),
        TEST(a_table_is_written_as_duckdb_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
