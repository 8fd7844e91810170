/* Encodes a column's rows as the pages of one chunk. */
#ifndef DREDGE_PARQUET_JOIN_ENCODE_H
#define DREDGE_PARQUET_JOIN_ENCODE_H

#include "parquet/join/bounds.h"
#include "parquet/join/slice.h"
#include "parquet/join/written.h"

/* The options, and the buffers that one chunk leaves to the next. */
typedef struct chunk_encoder chunk_encoder;

typedef struct encoded_chunk {
    chunk_description description; /* whose statistics are the ones below */
    chunk_statistics statistics;
    bounds bounds;       /* borrowed from the rows, or from the encoder until its next chunk */
    buffer bloom_filter; /* for the caller to place; it may be empty */
} encoded_chunk;

status chunk_encoder_new(chunk_encoder **out, arena *a, const encoding_options *options,
                         error *err);
/* Writes the pages. `rows` is not 0, and their values take less than 1 GiB. */
status encode_chunk(encoded_chunk *out, arena *a, chunk_encoder *e, sink *to, const leaf *l,
                    slice values, size_t rows, error *err);

#endif
