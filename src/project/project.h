/* dredge.yaml. Its keys and shapes are all checked when it is read. Its values are checked, and its
 * variables read, only for the lake or the storage that is used. Every error is INVALID. */
#ifndef DREDGE_PROJECT_PROJECT_H
#define DREDGE_PROJECT_PROJECT_H

#include "project/document.h"
#include "project/options.h"
#include "store/access.h"

#define PROJECT_FILE "dredge.yaml"

typedef struct project {
    const char *file;   /* NULL if there is none, and then the rest is empty */
    const char *folder; /* with a final slash, or "" */
    const char *id;     /* what tells it from other projects, or NULL */
    storage_rules storage;
    const node *lakes, *shares, *jobs; /* or NULL. `jobs` is not checked */
} project;

/* `file` is NULL for the one in the working folder, which need not exist. */
status project_read(project *out, arena *a, const char *file, error *err);
/* A relative path starts at the project's folder. Others, URLs and NULL stay as they are. */
const char *project_path(arena *a, const project *p, const char *path);
/* Likewise for the file in a catalog's address. */
const char *project_catalog(arena *a, const project *p, const char *address);
/* The key for an option: its name with underscores. */
const char *project_key(arena *a, const option_spec *option);

#endif
