/* The sizes and ages of chosen files, from one listing of the folder that holds them all. A bucket
 * tells neither when it deletes, and a request for each file would cost far more. It starts as
 * `sightings s = {.arena = a}`. */
#ifndef DREDGE_MAINTAIN_LISTED_FILES_H
#define DREDGE_MAINTAIN_LISTED_FILES_H

#include "lake/files/locator.h"

typedef struct sighting {
    int64_t identity;
    int64_t bytes, modified_us; /* NONE and 0 for a file that is not there */
} sighting;

typedef struct sightings {
    arena *arena;
    char *folder;
    LIST(sighting) files;
} sightings;

/* Ignores a place outside the data path. */
void sightings_want(sightings *s, const lake_place *place);
status sightings_take(sightings *s, store *where, error *err);
/* Once they are taken. NULL for a file that was not wanted. */
sighting *sightings_find(const sightings *s, uint64_t identity);

#endif
