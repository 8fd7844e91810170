/* Reads a file or a pipe line by line, as it comes, in bounded memory. */
#ifndef DREDGE_BASE_LINES_H
#define DREDGE_BASE_LINES_H

#include "base/arena.h"
#include "base/scratch.h"

typedef struct line {
    const char *text; /* NULL at the end. It may hold zero bytes, and is empty if `too_long` */
    size_t bytes;
    int64_t number; /* from 1 */
    bool too_long;
} line;

typedef struct line_reader line_reader;

/* The path "-" is standard input. It closes with the arena. */
status lines_open(line_reader **out, arena *a, const char *path, size_t most_bytes, error *err);
bool lines_are_stored(const line_reader *r); /* in a regular file */
/* Before the first line: waits for the end of the input, and keeps it in scratch space under no
 * name. */
status lines_gather(line_reader *r, scratch *s, error *err);
/* The next line that is not blank, without a byte order mark. It is borrowed until the next call.
 * A request to stop ends the wait. */
status lines_next(line *out, line_reader *r, error *err);

#endif
