/* Where the defaults of threads differ between systems. */
#ifndef DREDGE_OS_THREAD_H
#define DREDGE_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* pthread_create, with a stack as large as the main thread's usually is. */
int thread_start(pthread_t *out, void *(*run)(void *), void *context);

void thread_condition_init(pthread_cond_t *condition); /* for the next */
/* Waits for a signal on the condition. False once clock_steady_us has reached `due_us`. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t due_us);

#endif
