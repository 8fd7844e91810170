/* How dredge's own encoder writes a file, and what it tells of the result. */
#ifndef DREDGE_PARQUET_JOIN_WRITTEN_H
#define DREDGE_PARQUET_JOIN_WRITTEN_H

#include "base/arena.h"

/* As DuckLake's options spell them; NULL for the default. A codec other than uncompressed, snappy,
 * gzip, zstd and lz4 (or lz4_raw) is UNSUPPORTED. */
typedef struct encoding_options {
    const char *compression, *compression_level, *parquet_version;
} encoding_options;

/* The statistics of a leaf, as the catalog records them. They come from the values written, and
 * follow the type in the file: an int128 is stored as a DOUBLE, whose bounds are not its own. */
typedef struct written_column {
    int64_t id;                   /* its field id, or -1 */
    int64_t bytes, values, nulls; /* `values` leaves out the NULLs */
    const char *min, *max;        /* as DuckDB's writer spells them; NULL if there is none */
    int64_t contains_nan;         /* 0 or 1, and -1 unless it is a float */
} written_column;

typedef struct written_file {
    int64_t rows, row_groups, bytes;
    int64_t footer_bytes;         /* as DuckLake records it: without the length and the magic */
    LIST(written_column) columns; /* in the file's order, without DuckLake's own */
} written_file;

#endif
