/* Deletion vectors: the deleted positions of a data file, as Roaring bitmaps. */
#ifndef DREDGE_PARQUET_VECTOR_H
#define DREDGE_PARQUET_VECTOR_H

#include "base/arena.h"

enum {
    VECTOR_LIMIT_BYTES = 256 << 20 /* a larger file is UNSUPPORTED */
};

typedef struct deletion {
    int64_t position; /* first, so that compare_int64 orders deletions */
    int64_t snapshot; /* that deleted the row; -1 where the file does not say */
} deletion;

typedef LIST(deletion) deletion_list;

/* Appends the deletions of a bare vector, or of a Puffin container of cumulative ones, in order of
 * position. A position that is not below `data_rows` is CORRUPT. */
status vector_read(deletion_list *out, arena *a, const char *path, int64_t data_rows, error *err);
/* The same for a whole file in memory. */
status vector_parse(deletion_list *out, arena *a, const void *file, size_t file_bytes,
                    int64_t data_rows, error *err);
/* Writes the positions, which are sorted and unique, as one bare vector. */
status vector_write(int64_t *file_bytes, const char *path, const deletion_list *deletions,
                    error *err);

#endif
