/* Flush, merge and rewrite: one operation on three kinds of selection. */
#ifndef DREDGE_COMPACT_COMPACT_H
#define DREDGE_COMPACT_COMPACT_H

#include "base/observer.h"
#include "compact/plan/choice.h"

typedef struct compact_totals {
    int64_t tasks;
    int64_t files_in, files_out, bytes_in, bytes_out; /* data files */
    int64_t rows_flushed, deletes_flushed, rows_dropped;
    int64_t rows_aged, bytes_aged;   /* the bytes are those rows' share of their files */
    int64_t files_ended, files_read; /* by ageing */
} compact_totals;

/* Takes a line without its newline. An error ends the run. */
typedef struct line_sink {
    status (*deliver)(void *context, const char *text, error *err);
    void *context;
} line_sink;

typedef struct compact_request {
    lake *lake;
    observer *observer;
    int threads;
    int64_t memory_bytes;
    int64_t deadline_us; /* on the steady clock: no task starts after it. Or NONE */
    const table_policy *policy;
    bool merges_and_rewrites;        /* the run has both steps */
    const struct horizons *horizons; /* see lake/history/horizons.h; or NULL */
    const struct input_check *check; /* see compact/work/work_context.h; or NULL */
    /* At the end, for each table that changed, even after an error. */
    void (*table_done)(void *context, const lake_table *table, const compact_totals *totals);
    void *context;
    struct task_outlet *outlet; /* set by compact_export */
} compact_request;

/* A table that fails is reported as a problem and left, and the others carry on. */
status compact_flush(const compact_request *request, error *err);
status compact_age(const compact_request *request, error *err); /* by each table's row_ttl */
status compact_merge(const compact_request *request, error *err);
status compact_rewrite(const compact_request *request, error *err);
status compact_cluster(const compact_request *request, error *err); /* by the rule `cluster` */
/* Only plans merges and rewrites, each file in one at most, and gives them as lines. */
status compact_export(const compact_request *request, line_sink tasks, error *err);

/* What the three would set out to do to one table, as far as the catalog tells. */
typedef struct compact_forecast {
    int64_t table_id;
    int64_t mergeable_files, files_after_merge;
    int64_t files_to_rewrite; /* or to purge */
    int64_t files_to_arrange; /* by the step rewrite: hidden ones, or all that --full would */
    int64_t files_to_cluster; /* by the rule */
    int64_t delete_files_to_write;
    int64_t rows_to_flush;
} compact_forecast;

typedef LIST(compact_forecast) forecast_list;

/* Plans for every table that has work, chosen or not, as if only `retained` were left. It needs the
 * request's lake, with its tables loaded, its policy and its horizons. It changes and tells
 * nothing, and passes over a table that cannot be planned. */
status compact_foresee(forecast_list *out, arena *a, const compact_request *request,
                       const snapshot_set *retained, error *err);

#endif
