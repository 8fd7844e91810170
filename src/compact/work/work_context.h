/* What the work on tasks shares: storage, threads and DuckDB instances. No catalog. */
#ifndef DREDGE_COMPACT_WORK_WORK_CONTEXT_H
#define DREDGE_COMPACT_WORK_WORK_CONTEXT_H

#include "base/observer.h"
#include "base/pool.h"
#include "sql/sql.h"
#include "store/store.h"

/* Judges the bytes of an input, from any thread. CORRUPT if they are known to be altered. */
typedef struct input_check {
    status (*judge)(void *context, int64_t file_id, const store_file *file, error *err);
    void *context;
} input_check;

typedef struct work_context {
    store *store;
    scratch *scratch;
    observer *observer;
    int threads;
    int64_t memory_bytes;
    const input_check *check; /* or NULL */
    /* Set by work context_open. */
    pool *pool;
    struct engines *engines;
} work_context;

/* Fewer threads are used if the memory would not go round. It closes with the arena. */
void work_context_open(work_context *w, arena *a);
/* Lends a DuckDB instance until `a` is freed. They are started as they are needed, so a thread
 * should not hold one across a parallel loop. */
status work_engine(sql **out, arena *a, work_context *w, bool with_cipher, error *err);
/* For each data or delete file that has been fetched, before its bytes go into a new file. */
status work_check_input(const work_context *w, int64_t file_id, const store_file *file, error *err);
/* DuckDB writes encrypted files only with the cipher of an extension. */
status load_cipher(sql *duckdb, error *err);

#endif
