/* Deletes objects in batches. A key counts as gone only when a reply says so of that key; whatever
 * a batch leaves unsettled is deleted singly. */
#include "store/bucket/bucket.h"

#include "base/text.h"

#include <string.h>

typedef struct deletion {
    arena *messages;
    LIST(bucket_target) targets; /* by bucket, then key */
    size_t at;                   /* the next to ask for */
} deletion;

int bucket_compare_targets(const void *left, const void *right) {
    const bucket_place *x = &((const bucket_target *)left)->place,
                       *y = &((const bucket_target *)right)->place;
    return x->bucket == y->bucket ? strcmp(x->key, y->key)
                                  : COMPARE((uintptr_t)x->bucket, (uintptr_t)y->bucket);
}

void bucket_settle(bucket_target *t, const bucket_reply *reply) {
    const status outcome = reply->failure.code == NOT_FOUND ? OK : reply->failure.code;
    t->settled = true;
    t->item->outcome = outcome;
    t->item->message = NULL;
    t->item->cause = reply->failure.cause;
    if (outcome != OK)
        t->item->message = arena_strdup(t->messages, reply->failure.message);
    if (outcome == OK && reply->delete_marker)
        t->place.bucket->versioned = true;
}

static bool fits_batch(const bucket_target *t) {
    return !t->place.bucket->lacks_batch_delete && xml_can_hold(t->place.key);
}

static bool next_batch(bucket_request *r, void *context) {
    deletion *d = context;
    while (d->at < d->targets.count && !fits_batch(&d->targets.items[d->at]))
        d->at++;
    if (d->at == d->targets.count)
        return false;
    bucket_target *first = &d->targets.items[d->at++];
    *r = (bucket_request){.method = "POST",
                          .verb = "delete",
                          .place = first->place,
                          .of_bucket = true,
                          .subject = first,
                          .index = 1}; /* how many it holds */
    const bucket_protocol *protocol = first->place.bucket->protocol;
    for (; r->index < protocol->most_batch_keys && d->at < d->targets.count; r->index++, d->at++)
        if (first[r->index].place.bucket != first->place.bucket || !fits_batch(first + r->index))
            break;
    error again; /* when they are deleted singly */
    if (protocol->write_batch(r, &again) == OK)
        return true;
    arena_free(&r->arena);
    *r = (bucket_request){0};
    d->at = d->targets.count;
    return false;
}

static status read_batch(void *context, bucket_request *r, error *err) {
    (void)context;
    const bucket_protocol *protocol = r->place.bucket->protocol;
    bucket_reply *reply = &r->reply;
    if (reply->failure.code == OK) {
        protocol->read_batch(r);
    } else if (reply->transient || reply->http_status == 0) {
        return bucket_outcome(r, err);
    } else if (reply->failure.code == DENIED && !bucket_is_lock(reply->code) &&
               !protocol->batch_needs_more_rights) {
        for (bucket_target *t = r->subject; t < (bucket_target *)r->subject + r->index; t++) {
            bucket_explain(reply, "delete", &t->place, xml_text(reply->document, "Message"));
            bucket_settle(t, reply);
        }
    } else if (!bucket_is_lock(reply->code)) { /* a lock may hold only some of the keys */
        r->place.bucket->lacks_batch_delete = true;
    }
    return OK;
}

static bool next_single(bucket_request *r, void *context) {
    deletion *d = context;
    while (d->at < d->targets.count && d->targets.items[d->at].settled)
        d->at++;
    if (d->at == d->targets.count)
        return false;
    bucket_target *t = &d->targets.items[d->at++];
    *r = (bucket_request){.method = "DELETE", .verb = "delete", .place = t->place, .subject = t};
    return true;
}

static status read_single(void *context, bucket_request *r, error *err) {
    (void)context;
    bucket_settle(r->subject, &r->reply);
    return r->reply.http_status == 0 ? bucket_outcome(r, err) : OK;
}

static void add_target(deletion *d, arena *a, bucket_driver *self, store_removal *item) {
    bucket_target t = {.item = item, .messages = d->messages};
    error cause;
    status result = bucket_locate(&t.place, self, item->path, &cause);
    if (result == OK && !*t.place.key) /* that request would delete the bucket */
        result = fail(&cause, FAILED, "%s names no object", item->path);
    if (result == OK) {
        LIST_ADD(a, &d->targets, t);
    } else {
        item->outcome = result;
        item->message = arena_strdup(d->messages, cause.message);
    }
}

/* Goes on after a request to stop: an interrupted task removes its unfinished outputs this way. */
status bucket_remove(store_driver *d, arena *a, store_removal *items, size_t count, error *err) {
    bucket_driver *self = (bucket_driver *)d;
    SCRATCH(brief);
    deletion all = {.messages = a};
    for (size_t i = 0; i < count; i++)
        add_target(&all, brief, self, &items[i]);
    LIST_SORT(&all.targets, bucket_compare_targets);
    TRY(bucket_run(self, &(bucket_work){&all, next_batch, read_batch, .undoes = true}, err));
    all.at = 0;
    return bucket_run(self, &(bucket_work){&all, next_single, read_single, .undoes = true}, err);
}
