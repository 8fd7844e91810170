/* A private folder for temporary files, under TMPDIR. It goes with its arena; one that a killed
 * process left behind goes when the next is opened. */
#ifndef DREDGE_BASE_SCRATCH_H
#define DREDGE_BASE_SCRATCH_H

#include "base/arena.h"

typedef struct scratch scratch;

status scratch_open(scratch **out, arena *a, error *err);
/* Absolute, with a final slash, and free of the characters that DuckDB reads as a pattern. */
const char *scratch_folder(const scratch *s);
/* A new name in the folder. Whatever has that name is removed when `a` is freed. Thread-safe. */
const char *scratch_file(scratch *s, arena *a, const char *suffix);
/* Removes what it can of any file or folder. It follows no symbolic link, if `path` has no final
 * slash. */
void scratch_remove_tree(const char *path);

#endif
