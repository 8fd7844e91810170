/* Finds the distinct values of a chunk. It compares bytes, so 0.0 and -0.0 stay apart. */
#ifndef DREDGE_PARQUET_JOIN_DICTIONARY_H
#define DREDGE_PARQUET_JOIN_DICTIONARY_H

#include "parquet/join/leaf.h"

/* Its buffers serve one chunk after another. */
typedef struct dictionary {
    buffer plain; /* the distinct values, in the order of their first use */
    size_t count;
    int bits;       /* of an index */
    buffer indexes; /* a uint32_t for each value of the chunk */
    buffer slots, starts;
} dictionary;

dictionary dictionary_in(arena *a);
/* False if a dictionary would not pay for these `count` values. */
bool dictionary_build(dictionary *d, span plain, size_t count, size_t width);

#endif
