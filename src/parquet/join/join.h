/* Joins Parquet files of one physical schema into full row groups, without a query engine. */
#ifndef DREDGE_PARQUET_JOIN_JOIN_H
#define DREDGE_PARQUET_JOIN_JOIN_H

#include "parquet/join/written.h"

/* Beyond one of these a join is UNSUPPORTED. */
enum {
    JOIN_PAGE_LIMIT_BYTES = 128 << 20,  /* of a page, stored or decompressed */
    JOIN_GROUP_LIMIT_BYTES = 256 << 20, /* of a row group of an input, stored or decoded */
};

typedef struct join_input {
    const char *path;
    const char *name;     /* for messages; NULL for the path */
    int64_t first_row_id; /* of its row 0; used where the file has no row id column */
    int64_t snapshot;     /* used where it has no snapshot column */
    int64_t first, end;   /* the positions of the rows to take, `end` excluded */
} join_input;

typedef struct join_request {
    const char *path; /* created, or empty so far; a failure leaves it empty */
    const join_input *inputs;
    size_t input_count;
    /* Which of DuckLake's own columns follow the data columns, as in a splice. */
    bool row_ids, snapshots;
    /* NULL, or asked about each row of an input's range, in order. */
    bool (*keeps)(void *context, size_t input, int64_t position);
    void *context;
    encoding_options options;
    /* A row group ends at this many rows, or once its decoded values, which are what a join holds
     * in memory, pass this size. 0 is no limit but JOIN_GROUP_LIMIT_BYTES. */
    int64_t group_rows, group_bytes;
    bool write_back; /* the file is final, so its bytes start on their way to the disk early */
} join_request;

typedef struct join_result {
    written_file file;
    int64_t blamed_input; /* after a failure: the input that caused it, or -1 */
} join_result;

/* The inputs must be spliceable and agree in `data_schema_hash`, which the output then shares.
 * UNSUPPORTED means that DuckDB should do the work: the inputs differ, or have an encoding, a codec
 * or a type (VARIANT, GEOMETRY, INT96) that the joiner does not know. Damage is CORRUPT, and so is
 * a range beyond a file's rows. Calls share nothing, so each thread may run one. */
status parquet_join(join_result *out, arena *a, const join_request *request, error *err);

#endif
