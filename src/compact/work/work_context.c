/* Each thread gets a DuckDB instance of its own, with its share of the memory. Many small queries
 * then run side by side without sharing a scheduler. */
#include "compact/work/work_context.h"

#include "sql/duckdb/extras.h"

#include <pthread.h>

static const int64_t least_engine_bytes = INT64_C(128) << 20;

typedef struct engine {
    arena arena;
    struct engines *owner;
    struct engine *next_idle;
    sql *db;
    bool has_cipher;
} engine;

typedef struct engines {
    pthread_mutex_t mutex;
    arena arena; /* holds every engine; used under the mutex */
    engine *idle;
} engines;

static void close_engines(void *handle) {
    engines *all = handle;
    for (engine *e = all->idle; e; e = e->next_idle)
        arena_free(&e->arena);
    arena_free(&all->arena);
    pthread_mutex_destroy(&all->mutex);
}

void work_context_open(work_context *w, arena *a) {
    w->threads = (int)MAX(MIN(w->threads, w->memory_bytes / least_engine_bytes), 1);
    w->engines = NEW(a, engines);
    pthread_mutex_init(&w->engines->mutex, NULL);
    arena_defer(a, close_engines, w->engines);
    w->pool = pool_open(a, w->threads);
}

status work_check_input(const work_context *w, int64_t file_id, const store_file *file,
                        error *err) {
    return w->check ? w->check->judge(w->check->context, file_id, file, err) : OK;
}

static void give_back(void *handle) {
    engine *e = handle;
    pthread_mutex_lock(&e->owner->mutex);
    e->next_idle = e->owner->idle;
    e->owner->idle = e;
    pthread_mutex_unlock(&e->owner->mutex);
}

status load_cipher(sql *duckdb, error *err) {
    if (sql_duckdb_load(duckdb, "httpfs", err) != OK)
        return fail_within(err, "an encrypted lake needs the cipher in DuckDB's httpfs extension");
    return OK;
}

status work_engine(sql **out, arena *a, work_context *w, bool with_cipher, error *err) {
    engines *all = w->engines;
    pthread_mutex_lock(&all->mutex);
    engine *e = all->idle ? all->idle : NEW(&all->arena, engine);
    all->idle = e->next_idle;
    pthread_mutex_unlock(&all->mutex);
    e->owner = all;
    arena_defer(a, give_back, e);
    if (!e->db) {
        const sql_config config = {.dialect = SQL_DUCKDB,
                                   .memory_bytes = w->memory_bytes / w->threads,
                                   .temp_folder = scratch_folder(w->scratch)};
        sql *db;
        TRY(sql_open(&db, &e->arena, &config, err));
        /* A file's own statistics must neither answer for its pages, nor make DuckDB 2.0 write a
         * column as REQUIRED in one piece of an output and as OPTIONAL in the next. */
        TRY(sql_exec(db, "SET disabled_optimizers = 'statistics_propagation'", SQL_NO_ARGS, err));
        e->db = db;
    }
    if (with_cipher && !e->has_cipher) {
        TRY(load_cipher(e->db, err));
        TRY(sql_exec(e->db, "SET temp_file_encryption = true", SQL_NO_ARGS, err));
        e->has_cipher = true;
    }
    *out = e->db;
    return OK;
}
