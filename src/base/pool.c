/* Open loops form a stack. A thread takes its next index from the newest one, so that an inner
 * loop finishes before more of the outer one starts and few tasks are half done at once. */
#include "base/pool.h"

#include "os/thread.h"

#include <pthread.h>

typedef struct loop {
    struct loop *older;
    pool_work work;
    void *context;
    size_t next, count, running;
    status result;
    error *err;
} loop;

struct pool {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    loop *newest;
    bool closing;
    LIST(pthread_t) threads;
};

/* Runs one index of the loop. The mutex is held on entry and on return. */
static void run_one(pool *p, loop *l) {
    const size_t index = l->next++;
    l->running++;
    pthread_mutex_unlock(&p->mutex);
    error err;
    const status result = l->work(l->context, index, &err);
    pthread_mutex_lock(&p->mutex);
    if (result != OK && l->result == OK) {
        l->result = result;
        *l->err = err;
        l->next = l->count;
    }
    if (--l->running == 0 && l->next == l->count)
        pthread_cond_broadcast(&p->changed);
}

/* Helps with a loop that is newer than `floor`, or waits for a change. */
static void help_or_wait(pool *p, const loop *floor) {
    for (loop *l = p->newest; l != floor; l = l->older) {
        if (l->next < l->count) {
            run_one(p, l);
            return;
        }
    }
    pthread_cond_wait(&p->changed, &p->mutex);
}

static void *serve(void *argument) {
    pool *p = argument;
    pthread_mutex_lock(&p->mutex);
    while (!p->closing)
        help_or_wait(p, NULL);
    pthread_mutex_unlock(&p->mutex);
    return NULL;
}

static void close_pool(void *handle) {
    pool *p = handle;
    pthread_mutex_lock(&p->mutex);
    p->closing = true;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->mutex);
    for (size_t i = 0; i < p->threads.count; i++)
        pthread_join(p->threads.items[i], NULL);
    pthread_cond_destroy(&p->changed);
    pthread_mutex_destroy(&p->mutex);
}

pool *pool_open(arena *a, int threads) {
    pool *p = NEW(a, pool);
    pthread_mutex_init(&p->mutex, NULL);
    pthread_cond_init(&p->changed, NULL);
    pthread_t thread;
    /* With fewer threads than asked for, the work is only slower. */
    while ((int)p->threads.count + 1 < threads && thread_start(&thread, serve, p) == 0)
        LIST_ADD(a, &p->threads, thread);
    arena_defer(a, close_pool, p);
    return p;
}

status pool_for(pool *p, size_t count, pool_work work, void *context, error *err) {
    loop l = {.work = work, .context = context, .count = count, .err = err};
    pthread_mutex_lock(&p->mutex);
    l.older = p->newest;
    p->newest = &l;
    if (count > 1)
        pthread_cond_broadcast(&p->changed);
    while (l.next < l.count)
        run_one(p, &l);
    while (l.running)
        help_or_wait(p, &l);
    loop **link = &p->newest;
    while (*link != &l)
        link = &(*link)->older;
    *link = l.older;
    pthread_mutex_unlock(&p->mutex);
    return l.result;
}
