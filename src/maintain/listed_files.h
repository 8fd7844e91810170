/* The sizes and ages of chosen files, from one listing of the folder that holds them all. A bucket
 * tells neither when it deletes, and a request for each file would cost far more. It starts as
 * `sightings s = {.arena = a}`. */
#ifndef DREDGE_MAINTAIN_LISTED_FILES_H
#define DREDGE_MAINTAIN_LISTED_FILES_H

#include "lake/files/locator.h"

typedef struct listed_file {
    int64_t identity;
    int64_t bytes, modified_us; /* NONE and 0 for a file that is not there */
} listed_file;

typedef struct listed_files {
    arena *arena;
    char *folder;
    LIST(listed_file) files;
    size_t root_bytes; /* of the data path in `folder`; other files may spell that differently */
} listed_files;

/* Ignores a place outside the data path. */
void listed_files_want(listed_files *s, const lake_place *place);
status listed_files_read(listed_files *s, store *where, error *err);
/* Once they are taken. NULL for a file that was not wanted. */
listed_file *listed_files_find(const listed_files *s, uint64_t identity);

#endif
