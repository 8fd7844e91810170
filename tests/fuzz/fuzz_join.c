/* Any bytes as an input of the joiner. Its rows must come through any codec, version and size of
 * row group unchanged: joined plainly once more, they give the bytes of a plain join. */
#include "fuzz.h"

#include "parquet/footer.h"
#include "parquet/io.h"
#include "parquet/join/join.h"

enum {
    MOST_ROWS = 3000 /* that are written; a row group is decoded whole, however long */
};

static bool keeps_most(void *context, size_t input, int64_t position) {
    (void)context;
    return ((size_t)position + input) % 5 != 0;
}

static span content_of(arena *a, const char *path) {
    source *from;
    error err;
    require(source_open(&from, a, path, INT64_MAX, &err) == OK, err.message);
    return from->tail;
}

/* Whether it was joined. Only a limit may refuse an input that `is_sound`. */
static bool join(written_file *out, arena *a, join_request *request, bool is_sound) {
    join_result result;
    error err = {0};
    request->path = temporary_path(a);
    if (!accepted(parquet_join(&result, a, request, &err), &err)) {
        require(err.code == UNSUPPORTED || (err.code == CORRUPT && !is_sound), err.message);
        return false;
    }
    parquet_footer footer;
    require(parquet_read_checked(&footer, a, request->path, NULL, &err) == OK, err.message);
    require(footer.rows == result.file.rows, "a join reports its rows");
    *out = result.file;
    return true;
}

static void join_with_itself(arena *a, const char *path, int64_t rows, size_t choice) {
    static const char *const codecs[] = {"uncompressed", "snappy", "gzip", "zstd", "lz4"};
    const join_input inputs[] = {{.path = path, .snapshot = 1, .end = rows},
                                 {.path = path, .first_row_id = 9, .first = rows / 2, .end = rows}};
    join_request plain = {.inputs = inputs,
                          .input_count = COUNT_OF(inputs),
                          .row_ids = choice & 1,
                          .snapshots = choice & 2,
                          .keeps = choice & 4 ? keeps_most : NULL,
                          .options.compression = codecs[0]};
    join_request varied = plain, again = plain;
    varied.options.compression = codecs[choice % COUNT_OF(codecs)];
    varied.options.parquet_version = choice & 8 ? "V2" : "V1";
    varied.group_rows = choice & 16 ? rows / 2 + 1 : 0;
    written_file direct, between, last;
    if (!join(&direct, a, &plain, false) || !join(&between, a, &varied, true))
        return;
    require(plain.keeps || direct.rows == 2 * rows - rows / 2, "a join keeps every row");
    const join_input joined = {.path = varied.path, .end = between.rows};
    again.inputs = &joined;
    again.input_count = 1;
    again.keeps = NULL;
    if (join(&last, a, &again, true))
        require(span_equal(content_of(a, plain.path), content_of(a, again.path)),
                "a join changes no value");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    SCRATCH(a);
    error err = {0};
    parquet_footer footer;
    if (accepted(parquet_parse_footer(&footer, a, data, bytes, NULL, &err), &err))
        join_with_itself(a, temporary_file(a, data, bytes), MIN(footer.rows, MOST_ROWS), bytes);
    return 0;
}
