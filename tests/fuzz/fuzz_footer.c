/* Any bytes as a Parquet file. What the splice makes of one must be readable, with all its rows
 * and with pages that pass the walk. */
#include "fuzz.h"

#include "parquet/footer.h"
#include "parquet/splice.h"

#define KEY "MDEyMzQ1Njc4OWFiY2RlZg==" /* that of the encrypted seed */

static void splice_with_itself(arena *a, const uint8_t *data, size_t bytes, int64_t rows) {
    const char *path = temporary_file(a, data, bytes);
    const splice_input inputs[] = {{path, 0, 1}, {path, 1000, 2}};
    const splice_request request = {
        .path = temporary_path(a),
        .inputs = inputs,
        .input_count = COUNT_OF(inputs),
        .row_ids = bytes & 1,
        .snapshots = bytes & 2,
        .temporary = bytes & 4,
    };
    splice_result result;
    error err = {0};
    parquet_footer footer;
    const bool sound = accepted(parquet_read_checked(&footer, a, path, NULL, &err), &err);
    if (!accepted(parquet_splice(&result, &request, &err), &err))
        return;
    require(sound, "a splice refuses damaged pages");
    require(parquet_read_checked(&footer, a, request.path, NULL, &err) == OK, err.message);
    require(footer.rows == result.rows && footer.rows - rows == rows, "a splice keeps every row");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    arena a = {0};
    error err = {0};
    parquet_footer footer;
    if (accepted(parquet_parse_footer(&footer, &a, data, bytes, NULL, &err), &err)) {
        require(footer.rows >= footer.largest_group_rows, "no group has more rows than its file");
        if (footer.spliceable)
            splice_with_itself(&a, data, bytes, footer.rows);
    } else {
        accepted(parquet_parse_footer(&footer, &a, data, bytes, KEY, &err), &err);
    }
    arena_free(&a);
    return 0;
}
