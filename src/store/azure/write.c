/* Makes blobs from local files or from other blobs. A large one is sent in blocks, which nobody
 * sees until their list is committed; the service discards those of a failed upload after a week.
 */
#include "store/azure/azure.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"

#include <string.h>

#define BLOCK_BYTES (16 * MEBIBYTE)
#define LONGEST_COPY_US HOUR_US

enum {
    MOST_BLOCKS = 50000
};

typedef struct new_blob {
    bucket_place place;
    const char *file;
    int64_t bytes, block_bytes;
    size_t blocks; /* 0 if one request does it all */
    bucket_place source;
    const char *source_url;
    const char *copy_id; /* while the service is still copying */
} new_blob;

typedef struct writing {
    arena *arena;
    const char *id; /* keeps its blocks apart from those of another writer */
    new_blob *blobs;
    size_t count;
    size_t at, block; /* the next request of this stage */
} writing;

static status run_stage(bucket_driver *self, writing *w, bucket_work stage, error *err) {
    w->at = w->block = 0;
    stage.context = w;
    return bucket_run(self, &stage, err);
}

static status check_reply(void *context, bucket_request *r, error *err) {
    (void)context;
    return bucket_outcome(r, err);
}

/* All ids of a blob must have one length. */
static const char *block_id(arena *a, const writing *w, size_t block) {
    const char *id = arena_printf(a, "%s-%05zu", w->id, block);
    return base64_encode(a, id, strlen(id));
}

static bool next_content(bucket_request *r, void *context) {
    writing *w = context;
    if (w->at == w->count)
        return false;
    const new_blob *b = &w->blobs[w->at];
    const int64_t offset = (int64_t)w->block * b->block_bytes;
    *r = (bucket_request){.method = "PUT",
                          .verb = "write",
                          .place = b->place,
                          .file = b->file,
                          .file_offset = offset,
                          .file_bytes = MIN(b->block_bytes, b->bytes - offset)};
    if (b->blocks) {
        bucket_add_query(r, "comp", "block");
        bucket_add_query(r, "blockid", block_id(&r->arena, w, w->block));
    } else {
        bucket_add_header(r, "x-ms-blob-type", "BlockBlob");
    }
    if (++w->block >= b->blocks) {
        w->at++;
        w->block = 0;
    }
    return true;
}

static bool next_block_list(bucket_request *r, void *context) {
    writing *w = context;
    while (w->at < w->count && !w->blobs[w->at].blocks)
        w->at++;
    if (w->at == w->count)
        return false;
    const new_blob *b = &w->blobs[w->at++];
    *r = (bucket_request){.method = "PUT", .verb = "write", .place = b->place};
    buffer body = {.arena = &r->arena};
    buffer_add(&body, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
    for (size_t i = 0; i < b->blocks; i++)
        xml_add_element(&body, "Latest", block_id(&r->arena, w, i));
    buffer_add(&body, "</BlockList>");
    r->body = buffer_text(&body);
    bucket_add_query(r, "comp", "blocklist");
    bucket_add_header(r, "content-type", "application/xml");
    return true;
}

status azure_publish(store_driver *d, const store_file *files, size_t count, error *err) {
    bucket_driver *self = (bucket_driver *)d;
    SCRATCH(a);
    writing w = {a, crypto_uuid(a), NEW_ARRAY(a, new_blob, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        new_blob *b = &w.blobs[i];
        TRY(bucket_locate(&b->place, self, files[i].path, err));
        TRY(bucket_measure_staged(&b->bytes, &files[i], err));
        b->file = files[i].local;
        b->block_bytes = MAX(BLOCK_BYTES, b->bytes / MOST_BLOCKS + 1);
        b->blocks = b->bytes > b->block_bytes ? (size_t)((b->bytes - 1) / b->block_bytes + 1) : 0;
    }
    TRY(run_stage(self, &w, (bucket_work){.next = next_content, .done = check_reply}, err));
    return run_stage(self, &w, (bucket_work){.next = next_block_list, .done = check_reply}, err);
}

/* Copies. Within an account they mostly end with the request, but the service may go on after it,
 * and until then the target is not whole. */

static bool next_copy(bucket_request *r, void *context) {
    writing *w = context;
    if (w->at == w->count)
        return false;
    new_blob *b = &w->blobs[w->at++];
    *r = (bucket_request){.method = "PUT", .verb = "copy to", .place = b->place, .subject = b};
    bucket_add_header(r, "x-ms-copy-source", b->source_url);
    return true;
}

static status note_progress(void *context, bucket_request *r, error *err) {
    const writing *w = context;
    new_blob *b = r->subject;
    TRY(bucket_outcome(r, err));
    const char *state = r->reply.copy_status;
    const bool whole = text_equal(state, "success");
    b->copy_id = whole ? NULL : arena_strdup(w->arena, r->reply.copy_id);
    if (whole || (b->copy_id && text_equal(state, "pending")))
        return OK;
    return fail(err, FAILED, "cannot copy %s to %s: its state is %.20s; try again later",
                b->source.path, b->place.path, state ? state : "unknown");
}

static new_blob *next_unfinished(bucket_request *r, writing *w, const char *method) {
    while (w->at < w->count && !w->blobs[w->at].copy_id)
        w->at++;
    if (w->at == w->count)
        return NULL;
    new_blob *b = &w->blobs[w->at++];
    *r = (bucket_request){.method = method, .verb = "copy to", .place = b->place, .subject = b};
    return b;
}

static bool next_look(bucket_request *r, void *context) {
    return next_unfinished(r, context, "HEAD") != NULL;
}

static bool next_removal(bucket_request *r, void *context) {
    return next_unfinished(r, context, "DELETE") != NULL;
}

static status ignore_reply(void *context, bucket_request *r, error *err) {
    (void)context, (void)r, (void)err;
    return OK;
}

static status copy_blobs(bucket_driver *self, writing *w, error *err) {
    TRY(run_stage(self, w, (bucket_work){.next = next_copy, .done = note_progress}, err));
    const int64_t deadline_us = clock_steady_us() + LONGEST_COPY_US;
    int attempt = 0;
    for (const new_blob *b = w->blobs; b < w->blobs + w->count; b++) {
        while (b->copy_id) {
            if (clock_steady_us() > deadline_us)
                return fail(err, FAILED, "the copy to %s has not ended in an hour", b->place.path);
            clock_back_off(attempt++, SECOND_US);
            TRY(run_stage(self, w, (bucket_work){.next = next_look, .done = note_progress}, err));
        }
    }
    return OK;
}

static status plan_copy(new_blob *b, arena *a, bucket_driver *self, const store_pair *pair,
                        error *err) {
    TRY(bucket_locate(&b->source, self, pair->source, err));
    TRY(bucket_locate(&b->place, self, pair->target, err));
    const bucket_access *from = &b->source.bucket->access, *to = &b->place.bucket->access;
    /* The target's credentials read the source too, unless that has a SAS. */
    if (!bucket_same_endpoint(from, to) || !text_equal(from->origin, to->origin))
        return fail(err, UNSUPPORTED, "%s and %s are not of one account and its credentials",
                    b->source.bucket->root, b->place.bucket->root);
    credentials reader;
    TRY(bucket_credentials(&reader, a, from, false, err));
    b->source_url = azure_blob_url(a, &b->source, reader);
    return OK;
}

status azure_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    bucket_driver *self = (bucket_driver *)d;
    SCRATCH(a);
    writing w = {.arena = a, .blobs = NEW_ARRAY(a, new_blob, count), .count = count};
    for (size_t i = 0; i < count; i++)
        TRY(plan_copy(&w.blobs[i], a, self, &pairs[i], err));
    const status result = copy_blobs(self, &w, err);
    const bucket_work removals = {
        .next = next_removal, .done = ignore_reply, .few_retries = true, .undoes = true};
    error ignored; /* the first failure is the one to tell */
    if (result != OK)
        (void)run_stage(self, &w, removals, &ignored);
    return result;
}
