/* The metadata of the pages and chunks that dredge encodes itself. */
#ifndef DREDGE_PARQUET_DESCRIBE_H
#define DREDGE_PARQUET_DESCRIBE_H

#include "parquet/io.h"

typedef struct chunk_statistics {
    int64_t nulls;
    int64_t distinct; /* 0 if unknown */
    span min, max;    /* both or neither */
    bool min_is_cut, max_is_cut;
    bool is_signed; /* the order of the fields that older readers use, which it then gets too */
} chunk_statistics;

typedef struct chunk_description {
    int physical, encoding, codec;
    const span *path;
    size_t path_length;
    int64_t entries;
    int64_t plain_bytes; /* of the pages and their headers, without compression */
    extent pages;
    int64_t dictionary_bytes;           /* with which the pages start */
    extent bloom_filter;                /* of no bytes if there is none */
    const chunk_statistics *statistics; /* or NULL */
} chunk_description;

/* Appends the header of a DICTIONARY_PAGE, or of a DATA_PAGE whose levels are in runs. */
void describe_page(buffer *out, int type, int64_t entries, int encoding, size_t plain_bytes,
                   size_t stored_bytes);
/* Appends a ColumnChunk struct. */
void describe_chunk(buffer *out, const chunk_description *chunk);

#endif
