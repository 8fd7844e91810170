/* Decodes column chunks to levels and plain values. Nothing in a page is trusted. */
#ifndef DREDGE_PARQUET_JOIN_DECODE_H
#define DREDGE_PARQUET_JOIN_DECODE_H

#include "parquet/join/leaf.h"
#include "parquet/join/values.h"
#include "parquet/metadata.h"

/* The buffers that one chunk leaves to the next. */
typedef struct decoder decoder;

decoder *decoder_new(arena *a);
/* Its chunks may decode to JOIN_GROUP_LIMIT_BYTES in all. `from` is borrowed until the next call.
 */
void decoder_start_group(decoder *d, const source *from, int64_t rows);
/* Appends the group's rows to `out`. Errors name the file. */
status decode_chunk(column_values *out, decoder *d, const column_chunk *chunk, const leaf *l,
                    error *err);

#endif
