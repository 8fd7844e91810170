#include "os/thread.h"

#include "base/clock.h"

#include <time.h>

enum {
    STACK_BYTES = 8 << 20 /* macOS would give 512 KiB */
};

int thread_start(pthread_t *out, void *(*run)(void *), void *context) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const int failure = pthread_create(out, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return failure;
}

static struct timespec timespec_of(int64_t us) {
    return (struct timespec){us / SECOND_US, us % SECOND_US * 1000};
}

#ifdef __APPLE__ /* whose conditions have no choice of clock */

void thread_condition_init(pthread_cond_t *condition) {
    pthread_cond_init(condition, NULL);
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t due_us) {
    const int64_t left_us = due_us - clock_steady_us();
    const struct timespec left = timespec_of(left_us);
    return left_us > 0 && pthread_cond_timedwait_relative_np(condition, mutex, &left) == 0;
}

#else

void thread_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t due_us) {
    const struct timespec due = timespec_of(due_us);
    return pthread_cond_timedwait(condition, mutex, &due) == 0;
}

#endif
