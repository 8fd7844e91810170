/* The Bloom filter of a chunk, by which a reader skips row groups that lack a value. */
#ifndef DREDGE_PARQUET_JOIN_BLOOM_H
#define DREDGE_PARQUET_JOIN_BLOOM_H

#include "parquet/join/leaf.h"

/* Appends a filter of `count` distinct plain values with its header, or nothing where a reader
 * could be misled by one. */
void bloom_write(buffer *out, const leaf *l, span plain, size_t count);

#endif
