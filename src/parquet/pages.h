/* Looks for damage between a file's magic and its footer, without decoding any value. */
#ifndef DREDGE_PARQUET_PAGES_H
#define DREDGE_PARQUET_PAGES_H

#include "parquet/metadata.h"

/* A data page of version 1 gives the encoding of its levels, and one of version 2 their size. */
typedef struct page_levels {
    int64_t encoding, bytes;
} page_levels;

/* Numbers are -1 where the header has none. */
typedef struct page_header {
    int64_t at, bytes; /* of the header itself */
    int64_t type, plain_bytes, stored_bytes, crc;
    int64_t described_type; /* the type of page that the inner header is for */
    int64_t values, encoding;
    page_levels definitions, repetitions;
    bool skips_codec;
} page_header;

/* Like a reader, a walk over a chunk goes on while there are values left. */
typedef struct page_walk {
    const source *from;
    const column_chunk *chunk;
    extent rest;
    int64_t values_left;
    bool has_dictionary;
} page_walk;

status pages_start(page_walk *out, const source *from, const column_chunk *chunk, int64_t rows,
                   error *err);
/* The page has passed the checks below. */
status pages_next(page_header *page, page_walk *walk, error *err);
extent page_body(const page_header *page);

/* CORRUPT unless the pages of each chunk fit it, hold as many values as the footer says, and match
 * their checksums where they have them. The file must be spliceable. Errors name it. */
status pages_check(const source *from, const file_metadata *metadata, error *err);

#endif
