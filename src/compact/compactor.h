/* Takes compactions from a planner, and works and commits them in batches of bounded size. */
#ifndef DREDGE_COMPACT_COMPACTOR_H
#define DREDGE_COMPACT_COMPACTOR_H

#include "compact/compact.h"
#include "compact/work/compaction.h"

typedef struct table_state {
    const lake_table *table;
    bool failed;
    table_choice choice;
    table_layout *layout;        /* cached until the batch ends */
    struct narrowing *narrowing; /* NULL until narrowing_spares needs it */
    compact_totals totals;
} table_state;

typedef struct compactor {
    arena *arena;
    const compact_request *request;
    lake *lake;
    const char *verb; /* "flush", "merge" or "rewrite" */
    work_context work_context;
    snapshot_set retained;
    table_state *tables; /* one for each of the lake's */
    arena batch_arena;
    LIST(compaction *) batch;
    int64_t batch_bytes, batch_items;
    int64_t committed; /* compactions */
    bool must_replan;  /* a writer made a task void since this was last cleared */
    bool out_of_time;
    hash_set told; /* the files that were left out with a reason */
} compactor;

/* Takes the compactions in place of the work and the commit. */
typedef struct task_outlet task_outlet;
struct task_outlet {
    /* Whether a file may still join a task. */
    bool (*is_free)(const task_outlet *self, const compactor *c, task_kind kind,
                    const data_file *f);
    /* It may free the compaction's arena. */
    status (*take)(task_outlet *self, compactor *c, compaction *op, error *err);
};

typedef status (*planner)(compactor *c, error *err);

/* Runs a planner, finishes its compactions and reports each table. */
status compactor_run(const compact_request *request, const char *verb, planner plan, error *err);

/* NULL unless the table is to be worked on. */
table_state *compactor_table(compactor *c, int64_t table_id);
/* Valid until the next compaction is submitted. */
status compactor_layout(table_layout **out, compactor *c, table_state *state, error *err);
status compactor_options(write_options *out, const compactor *c, const table_state *state,
                         error *err);
/* A file that a dry run has only projected cannot be read, and has no dead rows. */
bool compactor_is_projected(const compactor *c, const data_file *f);
/* If `result` is a fault of the table, reports it, gives the table up, and returns OK. */
status compactor_excuse(compactor *c, table_state *state, status result, error *err);

/* Completes the compaction's task for outputs with the columns of `era`, and takes the compaction
 * over. */
status compactor_submit(compactor *c, table_state *state, compaction *op, size_t era, error *err);
/* Works and commits every compaction submitted so far. */
status compactor_drain(compactor *c, error *err);

#endif
