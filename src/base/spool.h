/* A sequence of records that is written once and then read in order. It moves from memory to a
 * nameless temporary file as it grows, so that its length does not count against memory. */
#ifndef DREDGE_BASE_SPOOL_H
#define DREDGE_BASE_SPOOL_H

#include "base/arena.h"

typedef struct spool spool;

spool *spool_open(arena *a); /* ends with the arena */
status spool_add(spool *s, const void *record, size_t bytes, error *err);
int64_t spool_count(const spool *s);
/* Ends the writing, and starts or restarts the reading. */
status spool_rewind(spool *s, error *err);
/* The next record, aligned for any type and borrowed until the next call, or NULL at the end. A
 * temporary file that cannot be read back aborts: a short sequence must never pass for a whole. */
const void *spool_next(spool *s, size_t *bytes);

#endif
