/* The compression of pages. */
#ifndef DREDGE_PARQUET_JOIN_CODEC_H
#define DREDGE_PARQUET_JOIN_CODEC_H

#include "parquet/join/written.h"
#include "parquet/thrift.h"

typedef struct codec_choice {
    int codec; /* Parquet's number */
    int level; /* for zstd; 0 is its default */
} codec_choice;

/* What the libraries keep from one page to the next. It is one thread's, and ends with its arena.
 */
typedef struct codec_state codec_state;

codec_state *codec_state_new(arena *a);
bool codec_is_known(int64_t codec);
status codec_choose(codec_choice *out, const encoding_options *options, error *err);
/* False unless `stored` expands to exactly `plain_bytes`. The codec is known, and not CODEC_NONE.
 */
bool codec_expand(void *plain, size_t plain_bytes, codec_state *state, int64_t codec, span stored);
/* Appends to `out`. */
status codec_compress(buffer *out, codec_state *state, codec_choice choice, span plain, error *err);

#endif
