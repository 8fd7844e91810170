/* Joins Parquet files without decoding them: row groups are copied, and only the footer is new. */
#ifndef DREDGE_PARQUET_SPLICE_H
#define DREDGE_PARQUET_SPLICE_H

#include "base/arena.h"

typedef struct splice_input {
    const char *path;
    int64_t first_row_id; /* used where the file has no row id column */
    int64_t snapshot;     /* used where it has no snapshot column */
} splice_input;

typedef struct splice_request {
    const char *path; /* created, or empty so far; a failure may leave part of it */
    const splice_input *inputs;
    size_t input_count;
    /* Which of DuckLake's own columns follow the data columns, in this order. An input's own is
     * kept if wanted and left out if not. */
    bool row_ids, snapshots;
    /* The output is read once and thrown away, so it needs no statistics, indexes or bloom filters,
     * and no early write-back. */
    bool temporary;
    /* Progress, or NULL. The calls add up to the size of the inputs. */
    void (*copied)(void *context, int64_t bytes);
    void *context;
} splice_request;

typedef struct splice_result {
    int64_t rows, row_groups, bytes;
    int64_t footer_bytes; /* as DuckLake records it: without the length and the magic */
} splice_result;

/* The inputs must be spliceable and agree in `data_schema_hash`; else UNSUPPORTED. One with a
 * damaged page header or a wrong page checksum is CORRUPT. */
status parquet_splice(splice_result *out, const splice_request *request, error *err);

/* The same for inputs that come one by one, and not from the request, which must last as long. An
 * input is no longer needed once it has been added, and at least one must be. */
typedef struct splicer splicer;

status splicer_open(splicer **out, arena *a, const splice_request *request, error *err);
status splicer_add(splicer *s, const splice_input *input, error *err);
status splicer_finish(splice_result *out, splicer *s, error *err);
status splicer_discard(splicer *s, error *err); /* leaves the file empty */

#endif
