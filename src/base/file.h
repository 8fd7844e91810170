/* Local files: small ones of text, their folders, and the hash of any. */
#ifndef DREDGE_BASE_FILE_H
#define DREDGE_BASE_FILE_H

#include "base/arena.h"

/* The whole of a file, without a byte order mark. INVALID if it is longer than `most_bytes` or
 * holds a zero byte. */
status file_read_text(char **text, arena *a, const char *path, size_t most_bytes, error *err);
status file_write_text(const char *path, const char *text, error *err); /* not synced */
status file_make_folders(const char *path, error *err);   /* those up to the last slash */
const char *file_expand_home(arena *a, const char *path); /* a "~/" in front */
/* In hex, with the number of bytes that it covers. */
status file_sha256(const char **sha256, int64_t *bytes, arena *a, const char *path, error *err);

#endif
