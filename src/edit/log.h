/* Who changed what, and when. It changes nothing, and needs no lock. */
#ifndef DREDGE_EDIT_LOG_H
#define DREDGE_EDIT_LOG_H

#include "base/observer.h"
#include "lake/history/commits.h"

enum {
    MOST_LOG_COMMITS = 250000
};

typedef struct log_request {
    const char *table;        /* any name that it ever had; NULL for the whole lake */
    int64_t since_us, before; /* a time and a snapshot; each may be NONE */
    int64_t limit;            /* from 1 to MOST_LOG_COMMITS */
    bool catalog_only;        /* counts that only a file can give stay unknown */
    int64_t memory_bytes;
} log_request;

/* A file that cannot be read is no failure: the changes that need it get a note. */
status log_read(commit_list *out, arena *a, lake *l, const log_request *request, observer *o,
                error *err);

#endif
