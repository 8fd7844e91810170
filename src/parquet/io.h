/* Local files: a source that is read at offsets, and a sink that is written from start to end. Both
 * close with their arena, and their errors name the file. */
#ifndef DREDGE_PARQUET_IO_H
#define DREDGE_PARQUET_IO_H

#include "parquet/thrift.h"

enum {
    SMALL_FILE_BYTES = 128 * 1024 /* best read in one call, footer and all */
};

typedef struct extent {
    int64_t at, bytes;
} extent;

typedef struct source {
    const char *path;
    int fd;
    int64_t bytes;
    span tail; /* the end of the file, which is served from memory */
} source;

/* Reads the whole file at once if it has at most `whole_bytes`, and otherwise a short tail. */
status source_open(source **out, arena *a, const char *path, int64_t whole_bytes, error *err);
/* `part` must lie inside the file. The result lasts as long as `a` and the source. */
status source_read(span *out, arena *a, const source *from, extent part, error *err);
/* A whole file that is in memory already. Both arguments are borrowed. */
source source_in_memory(const char *name, const void *data, size_t bytes);
/* Puts the file's name, and the next move, around an error that says only what is wrong. */
status source_blame(const source *from, error *err);

typedef struct sink sink;

/* Never overwrites: a file that exists must be empty. With `write_back`, bytes start on their way
 * to the disk as they come, so that a later sync has little to wait for. */
status sink_open(sink **out, arena *a, const char *path, bool write_back, error *err);
int64_t sink_position(const sink *to); /* where the next byte goes */
status sink_write(sink *to, const void *data, size_t bytes, error *err);
/* Adjacent parts are copied as one, and so later: call sink_settle before the source closes. */
status sink_copy(sink *to, const source *from, extent part, error *err);
status sink_settle(sink *to, error *err);
/* Writes what is left and closes the file, without syncing it. */
status sink_finish(sink *to, error *err);
/* Leaves an unfinished file empty, for another attempt. */
status sink_discard(sink *to, error *err);

#endif
