/* An entry of `shares` in dredge.yaml. Every error is INVALID, and none quotes the key. */
#ifndef DREDGE_PROJECT_SHARE_H
#define DREDGE_PROJECT_SHARE_H

#include "project/project.h"

typedef struct share_text {
    const char *text;
    const char *place; /* "dredge.yaml:12" */
} share_text;

typedef struct share_table {
    share_text name;
    LIST(share_text) columns; /* none for "*" */
    share_text where;         /* its text is NULL for all rows */
} share_table;

typedef struct share_spec {
    const char *name;
    const char *from, *to; /* lakes of the project */
    const char *key;       /* not blank; or NULL */
    LIST(share_table) tables;
} share_spec;

/* The keys and shapes of all shares, and the lakes that they name. It reads no variable. */
status shares_check(const project *p, error *err);
status share_find(const node **out, const project *p, const char *name, error *err);
status share_read(share_spec *out, arena *a, const project *p, const char *name, error *err);

#endif
