/* Deletes objects in batches. A key counts as gone only when a reply says so of that key; whatever
 * a batch leaves unsettled is deleted singly. */
#include "store/s3/s3.h"

#include "base/text.h"

#include <string.h>

enum {
    MOST_BATCH_KEYS = 1000
};

typedef struct target {
    s3_place place;
    store_removal *item;
    bool settled;
} target;

typedef struct deletion {
    arena *messages;
    LIST(target) targets; /* by bucket, then key */
    size_t at;            /* the next to ask for */
} deletion;

static int compare_targets(const void *left, const void *right) {
    const s3_place *x = &((const target *)left)->place, *y = &((const target *)right)->place;
    return x->bucket == y->bucket ? strcmp(x->key, y->key)
                                  : COMPARE((uintptr_t)x->bucket, (uintptr_t)y->bucket);
}

static void settle(const deletion *d, target *t, const s3_reply *reply) {
    const status outcome = reply->failure.code;
    t->settled = true;
    t->item->outcome = outcome;
    t->item->message = NULL;
    t->item->cause = reply->failure.cause;
    if (outcome != OK && outcome != NOT_FOUND)
        t->item->message = arena_strdup(d->messages, reply->failure.message);
    if (outcome == OK && reply->delete_marker)
        t->place.bucket->versioned = true;
}

static bool fits_batch(const target *t) {
    return !t->place.bucket->lacks_batch_delete && xml_can_hold(t->place.key);
}

static bool next_batch(s3_request *r, void *context) {
    deletion *d = context;
    while (d->at < d->targets.count && !fits_batch(&d->targets.items[d->at]))
        d->at++;
    if (d->at == d->targets.count)
        return false;
    target *first = &d->targets.items[d->at++];
    *r = (s3_request){.method = "POST",
                      .verb = "delete",
                      .place = first->place,
                      .of_bucket = true,
                      .expected_root = "DeleteResult",
                      .subject = first,
                      .index = 1}; /* how many it holds */
    for (; r->index < MOST_BATCH_KEYS && d->at < d->targets.count; r->index++, d->at++)
        if (first[r->index].place.bucket != first->place.bucket || !fits_batch(first + r->index))
            break;
    buffer body = {.arena = &r->arena};
    buffer_add(&body, "<Delete>");
    for (size_t i = 0; i < r->index; i++) {
        buffer_add(&body, "<Object>");
        xml_add_element(&body, "Key", first[i].place.key);
        buffer_add(&body, "</Object>");
    }
    buffer_add(&body, "</Delete>");
    r->body = buffer_text(&body);
    s3_add_query(r, "delete", "");
    s3_add_header(r, "content-type", "application/xml");
    return true;
}

static void read_result(const deletion *d, const s3_request *r, const xml_node *result) {
    const bool refused = text_equal(result->name, "Error");
    const target named = {.place = {.key = xml_text(result, "Key"), .bucket = r->place.bucket}};
    if (!named.place.key || !(refused || text_equal(result->name, "Deleted")))
        return;
    target *batch = r->subject;
    for (size_t i = list_lower_bound(batch, r->index, sizeof *batch, &named, compare_targets);
         i < r->index && compare_targets(&batch[i], &named) == 0; i++) {
        s3_reply reply = {.http_status = r->reply.http_status,
                          .code = xml_text(result, "Code"),
                          .delete_marker = text_equal(xml_text(result, "DeleteMarker"), "true")};
        if (refused)
            s3_explain(&reply, "delete", &batch[i].place, xml_text(result, "Message"));
        if (!reply.transient)
            settle(d, &batch[i], &reply);
    }
}

static status read_batch(void *context, s3_request *r, error *err) {
    const deletion *d = context;
    s3_reply *reply = &r->reply;
    if (reply->failure.code == OK) {
        for (const xml_node *result = reply->document->children; result; result = result->next)
            read_result(d, r, result);
    } else if (reply->transient || reply->http_status == 0) {
        return s3_outcome(r, err);
    } else if (reply->failure.code == DENIED && !s3_is_lock(reply->code)) {
        for (target *t = r->subject; t < (target *)r->subject + r->index; t++) {
            s3_explain(reply, "delete", &t->place, xml_text(reply->document, "Message"));
            settle(d, t, reply);
        }
    } else if (!s3_is_lock(reply->code)) { /* a lock may hold only some of the keys */
        r->place.bucket->lacks_batch_delete = true;
    }
    return OK;
}

static bool next_single(s3_request *r, void *context) {
    deletion *d = context;
    while (d->at < d->targets.count && d->targets.items[d->at].settled)
        d->at++;
    if (d->at == d->targets.count)
        return false;
    target *t = &d->targets.items[d->at++];
    *r = (s3_request){.method = "DELETE", .verb = "delete", .place = t->place, .subject = t};
    return true;
}

static status read_single(void *context, s3_request *r, error *err) {
    settle(context, r->subject, &r->reply);
    return r->reply.http_status == 0 ? s3_outcome(r, err) : OK;
}

static void add_target(deletion *d, arena *a, s3_driver *self, store_removal *item) {
    target t = {.item = item};
    error cause;
    status result = s3_locate(&t.place, self, item->path, &cause);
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
status s3_remove(store_driver *d, arena *a, store_removal *items, size_t count, error *err) {
    s3_driver *self = (s3_driver *)d;
    SCRATCH(brief);
    deletion all = {.messages = a};
    for (size_t i = 0; i < count; i++)
        add_target(&all, brief, self, &items[i]);
    LIST_SORT(&all.targets, compare_targets);
    TRY(s3_run(self, &(s3_work){&all, next_batch, read_batch, .undoes = true}, err));
    all.at = 0;
    return s3_run(self, &(s3_work){&all, next_single, read_single, .undoes = true}, err);
}
