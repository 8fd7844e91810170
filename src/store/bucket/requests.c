/* Keeps many requests in flight, and tries them again. Each run borrows one of libcurl's multi
 * handles, so threads share no connection and a later run finds those of an earlier one open. */
#include "base/clock.h"
#include "base/crypto.h"
#include "base/stop.h"
#include "base/text.h"
#include "store/bucket/bucket.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_IN_FLIGHT = 64, /* shared among the runs under way */
    LEAST_IN_FLIGHT = 4,
    MOST_RETRIES = 9,
    FEW_RETRIES = 2,
    MOST_RETRY_DEBT = 500, /* beyond it the service is down, and requests get few retries */
    FIRST_DELAY_MS = 50,
    MOST_DELAY_MS = 5000,
    POLL_MS = 100, /* also how soon a request to stop is seen */
};

_Static_assert(sizeof((bucket_transfer *)0)->curl_message >= CURL_ERROR_SIZE, "libcurl fills it");

typedef struct slot {
    bucket_transfer transfer; /* first, so that libcurl's pointer to it finds the rest */
    bool taken, renewed, redirected;
    bool renew; /* the credentials, before the next try */
    int retries;
    int64_t due_us; /* of the next try */
} slot;

typedef struct run {
    bucket_driver *driver;
    const bucket_work *work;
    CURLM *multi;
    arena arena;
    LIST(slot *) slots;
    size_t taken;
} run;

static CURLM *borrow_multi(bucket_driver *self) {
    pthread_mutex_lock(&self->mutex);
    CURLM *multi = self->idle_multis.count ? self->idle_multis.items[--self->idle_multis.count]
                                           : curl_multi_init();
    pthread_mutex_unlock(&self->mutex);
    if (!multi)
        abort(); /* out of memory */
    self->runs++;
    return multi;
}

static void return_multi(bucket_driver *self, CURLM *multi) {
    self->runs--;
    pthread_mutex_lock(&self->mutex);
    LIST_ADD(&self->memory, &self->idle_multis, multi);
    pthread_mutex_unlock(&self->mutex);
}

void bucket_close_connections(bucket_driver *self) {
    while (self->idle_multis.count)
        curl_multi_cleanup(self->idle_multis.items[--self->idle_multis.count]);
}

static void end_try(run *r, slot *s) {
    if (s->transfer.easy)
        curl_multi_remove_handle(r->multi, s->transfer.easy);
    bucket_transfer_end(&s->transfer);
}

static void release(run *r, slot *s) {
    end_try(r, s);
    arena_free(&s->transfer.request.arena);
    r->taken -= s->taken;
    *s = (slot){0};
}

static void take_requests(run *r) {
    const int runs = r->driver->runs;
    const size_t share = (size_t)MAX(MOST_IN_FLIGHT / runs, LEAST_IN_FLIGHT);
    curl_multi_setopt(r->multi, CURLMOPT_MAXCONNECTS, (long)share);
    for (size_t i = 0; r->taken < share; i++) {
        if (i == r->slots.count)
            LIST_ADD(&r->arena, &r->slots, NEW(&r->arena, slot));
        slot *s = r->slots.items[i];
        if (s->taken)
            continue;
        if (!r->work->next(&s->transfer.request, r->work->context))
            return;
        s->taken = true;
        r->taken++;
    }
}

/* Shortens `wait_ms` to the time of the next retry. */
static status start_due(int64_t *wait_ms, run *r, error *err) {
    const int64_t now_us = clock_steady_us();
    for (size_t i = 0; i < r->slots.count; i++) {
        slot *s = r->slots.items[i];
        if (!s->taken || s->transfer.easy)
            continue;
        if (s->due_us > now_us) {
            *wait_ms = MIN(*wait_ms, (s->due_us - now_us) / MILLISECOND_US + 1);
            continue;
        }
        TRY(bucket_transfer_begin(&s->transfer, s->renew, err));
        s->renew = false;
        const CURLMcode added = curl_multi_add_handle(r->multi, s->transfer.easy);
        if (added != CURLM_OK)
            return fail(err, FAILED, "libcurl failed: %s", curl_multi_strerror(added));
    }
    return OK;
}

static bool follow_region_hint(bucket_driver *self, const bucket_transfer *t) {
    const char *region = t->request.reply.region;
    if (!region || !*region || text_equal(region, t->signed_region) ||
        region[strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return false;
    pthread_mutex_lock(&self->mutex);
    t->request.place.bucket->region = arena_strdup(&self->memory, region);
    pthread_mutex_unlock(&self->mutex);
    return true;
}

static int64_t retry_delay_us(int retries) {
    uint32_t chance;
    crypto_random(&chance, sizeof chance);
    const int64_t most_us = MIN(FIRST_DELAY_MS << retries, MOST_DELAY_MS) * MILLISECOND_US;
    return most_us / 2 + chance % (most_us / 2);
}

static bool plan_retry(run *r, slot *s) {
    bucket_driver *self = r->driver;
    const bucket_reply *reply = &s->transfer.request.reply;
    if (reply->failure.code == OK) {
        if (self->retry_debt > 0)
            self->retry_debt--;
        return false;
    }
    if (!s->redirected && follow_region_hint(self, &s->transfer))
        return s->redirected = true;
    if (!s->renewed && bucket_is_expiry(reply->code))
        return s->renew = s->renewed = true;
    const bool few =
        r->work->few_retries || self->retry_debt >= MOST_RETRY_DEBT || stop_requested();
    if (!reply->transient || s->retries >= (few ? FEW_RETRIES : MOST_RETRIES))
        return false;
    self->retry_debt += !few;
    s->due_us = clock_steady_us() + retry_delay_us(s->retries++);
    return true;
}

/* Sets `wait_ms` to 0 if anything finished. */
static status collect(int64_t *wait_ms, run *r, error *err) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(r->multi, &left));) {
        char *owner = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        slot *s = (slot *)owner;
        bucket_transfer_judge(&s->transfer, r->driver, (int)message->data.result);
        end_try(r, s);
        *wait_ms = 0;
        if (plan_retry(r, s))
            continue;
        TRY(r->work->done(r->work->context, &s->transfer.request, err));
        release(r, s);
    }
    return OK;
}

static status drive(run *r, error *err) {
    for (take_requests(r); r->taken > 0; take_requests(r)) {
        if (!r->work->undoes)
            TRY(stop_check(err));
        int64_t wait_ms = POLL_MS;
        TRY(start_due(&wait_ms, r, err));
        int running;
        CURLMcode result = curl_multi_perform(r->multi, &running);
        TRY(collect(&wait_ms, r, err));
        if (result == CURLM_OK && wait_ms > 0)
            result = curl_multi_poll(r->multi, NULL, 0, (int)wait_ms, NULL);
        if (result != CURLM_OK)
            return fail(err, FAILED, "libcurl failed: %s", curl_multi_strerror(result));
    }
    return OK;
}

status bucket_run(bucket_driver *self, const bucket_work *work, error *err) {
    run r = {.driver = self, .work = work, .multi = borrow_multi(self)};
    const status result = drive(&r, err);
    for (size_t i = 0; i < r.slots.count; i++)
        release(&r, r.slots.items[i]);
    arena_free(&r.arena);
    return_multi(self, r.multi);
    return result;
}

/* The request and its arena move into the run, and back when it is done. */
static bool hand_over(bucket_request *r, void *context) {
    bucket_request *single = context;
    if (!single->method)
        return false;
    *r = *single;
    *single = (bucket_request){0};
    return true;
}

static status hand_back(void *context, bucket_request *r, error *err) {
    bucket_request *single = context;
    *single = *r;
    single->method = NULL;
    r->arena = (arena){0};
    return bucket_outcome(single, err);
}

status bucket_call(bucket_request *r, bucket_driver *self, bool few_retries, error *err) {
    const bucket_work work = {r, hand_over, hand_back, .few_retries = few_retries};
    return bucket_run(self, &work, err);
}
