/* Reads columns of 64-bit integers, such as row ids and the positions in a delete file. */
#ifndef DREDGE_PARQUET_JOIN_INTEGERS_H
#define DREDGE_PARQUET_JOIN_INTEGERS_H

#include "base/arena.h"

enum {
    INTEGER_COLUMNS = 2
};

typedef struct integer_group {
    int64_t position; /* of its first row */
    size_t rows;
    const int64_t *columns[INTEGER_COLUMNS]; /* a NULL reads as -1 */
} integer_group;

/* Visits each row group that has rows. `fields` are positions among the file's top-level columns,
 * and -1 leaves that column of the group NULL. UNSUPPORTED, perhaps after some groups, means that
 * DuckDB should read the file. */
status parquet_read_integers(const char *path, const int fields[INTEGER_COLUMNS],
                             void (*visit)(void *context, const integer_group *group),
                             void *context, error *err);

#endif
