/* Encodes DuckLake's own columns for a row group that does not embed them. */
#ifndef DREDGE_PARQUET_ADDED_COLUMN_H
#define DREDGE_PARQUET_ADDED_COLUMN_H

#include "parquet/schema.h"

typedef struct added_chunk {
    internal_column column;
    int64_t first; /* every row's snapshot, or the first of consecutive row ids */
    int64_t rows;  /* from 1 to INT32_MAX */
    int64_t at;    /* where its pages go in the file */
    bool with_statistics;
} added_chunk;

/* Appends the chunk's pages to `pages`, and its ColumnChunk struct to `footer`. */
void added_column_encode(buffer *pages, buffer *footer, const added_chunk *chunk);
/* Appends the column's SchemaElement, the same as DuckLake writes. */
void added_column_describe(buffer *footer, internal_column column);

#endif
