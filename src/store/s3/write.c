/* Makes objects from local files or from other objects: a small one in one request, a large one in
 * parts. All go through each stage together, and a failure aborts the unfinished ones. */
#include "store/s3/s3.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define UPLOAD_PART_BYTES (16 * MEBIBYTE)
#define COPY_PART_BYTES (512 * MEBIBYTE)

enum {
    MOST_PARTS = 10000
};

typedef struct new_object {
    bucket_place place;
    const char *file, *source; /* one of them; the source is "/bucket/key", encoded */
    bool source_charges;       /* the requester */
    int64_t bytes;
    int64_t part_bytes;    /* fixed first: R2 rejects unequal parts, and only at completion */
    size_t parts;          /* 0 if one request does it all */
    const char *upload_id; /* while its upload is open */
    const char **etags;
} new_object;

typedef struct writing {
    arena arena;
    new_object *objects;
    size_t count;
    size_t at, part; /* the next request of this stage */
} writing;

static void plan_parts(new_object *o, arena *a, int64_t least_part_bytes) {
    o->part_bytes = MAX(least_part_bytes, o->bytes / MOST_PARTS + 1);
    o->parts = o->bytes > o->part_bytes ? (size_t)((o->bytes - 1) / o->part_bytes + 1) : 0;
    o->etags = NEW_ARRAY(a, const char *, o->parts);
}

static void begin_request(bucket_request *r, const char *method, new_object *o) {
    *r = (bucket_request){.method = method, .verb = "write", .place = o->place, .subject = o};
    if (o->source)
        r->verb = "copy to";
    r->pays_for_source = o->source_charges;
    if (o->upload_id)
        bucket_add_query(r, "uploadId", o->upload_id);
}

static void add_content(bucket_request *r, const new_object *o, int64_t offset, int64_t bytes) {
    if (o->file) {
        r->file = o->file;
        r->file_offset = offset;
        r->file_bytes = bytes;
        return;
    }
    bucket_add_header(r, "x-amz-copy-source", o->source);
    r->expected_root = o->parts ? "CopyPartResult" : "CopyObjectResult";
    if (o->parts)
        bucket_add_header(
            r, "x-amz-copy-source-range",
            arena_printf(&r->arena, "bytes=%" PRId64 "-%" PRId64, offset, offset + bytes - 1));
}

/* Only for the request that starts an object: S3 refuses these headers on its parts. */
static void add_encryption(bucket_request *r) {
    const char *key = r->place.bucket->access.kms_key_id;
    if (!key)
        return;
    bucket_add_header(r, "x-amz-server-side-encryption", "aws:kms");
    bucket_add_header(r, "x-amz-server-side-encryption-aws-kms-key-id", key);
}

static bool next_start(bucket_request *r, void *context) {
    writing *w = context;
    if (w->at == w->count)
        return false;
    new_object *o = &w->objects[w->at++];
    begin_request(r, o->parts ? "POST" : "PUT", o);
    add_encryption(r);
    if (o->parts) {
        bucket_add_query(r, "uploads", "");
        r->expected_root = "InitiateMultipartUploadResult";
    } else {
        add_content(r, o, 0, o->bytes);
    }
    return true;
}

static status keep(const char **kept, writing *w, const bucket_request *r, const char *text,
                   error *err) {
    if (!text || !*text)
        return fail(err, FAILED, "cannot write %s: a reply lacks its id; check the endpoint",
                    r->place.path);
    *kept = arena_strdup(&w->arena, text);
    return OK;
}

static status note_start(void *context, bucket_request *r, error *err) {
    TRY(bucket_outcome(r, err));
    new_object *o = r->subject;
    return o->parts ? keep(&o->upload_id, context, r, xml_text(r->reply.document, "UploadId"), err)
                    : OK;
}

/* Moves `at` to the next object with an open upload, if there is one. */
static new_object *find_open(writing *w) {
    while (w->at < w->count && !w->objects[w->at].upload_id)
        w->at++;
    return w->at < w->count ? &w->objects[w->at] : NULL;
}

static bool next_part(bucket_request *r, void *context) {
    writing *w = context;
    new_object *o = find_open(w);
    if (!o)
        return false;
    begin_request(r, "PUT", o);
    r->index = w->part++;
    bucket_add_query(r, "partNumber", arena_printf(&r->arena, "%zu", r->index + 1));
    const int64_t offset = (int64_t)r->index * o->part_bytes;
    add_content(r, o, offset, MIN(o->part_bytes, o->bytes - offset));
    if (w->part == o->parts) {
        w->at++;
        w->part = 0;
    }
    return true;
}

static status note_part(void *context, bucket_request *r, error *err) {
    TRY(bucket_outcome(r, err));
    new_object *o = r->subject;
    const char *etag = o->file ? r->reply.etag : xml_text(r->reply.document, "ETag");
    return keep(&o->etags[r->index], context, r, etag, err);
}

static bool next_completion(bucket_request *r, void *context) {
    writing *w = context;
    new_object *o = find_open(w);
    if (!o)
        return false;
    w->at++;
    begin_request(r, "POST", o);
    buffer body = {.arena = &r->arena};
    buffer_add(&body, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < o->parts; i++) {
        buffer_printf(&body, "<Part><PartNumber>%zu</PartNumber>", i + 1);
        xml_add_element(&body, "ETag", o->etags[i]);
        buffer_add(&body, "</Part>");
    }
    buffer_add(&body, "</CompleteMultipartUpload>");
    r->body = buffer_text(&body);
    bucket_add_header(r, "content-type", "application/xml");
    r->expected_root = "CompleteMultipartUploadResult";
    return true;
}

static status note_completion(void *context, bucket_request *r, error *err) {
    (void)context;
    TRY(bucket_outcome(r, err));
    ((new_object *)r->subject)->upload_id = NULL;
    return OK;
}

static bool next_abort(bucket_request *r, void *context) {
    writing *w = context;
    new_object *o = find_open(w);
    if (!o)
        return false;
    w->at++;
    begin_request(r, "DELETE", o);
    return true;
}

static status ignore_reply(void *context, bucket_request *r, error *err) {
    (void)context, (void)r, (void)err;
    return OK;
}

static status run_stage(bucket_driver *self, writing *w, bucket_work stage, error *err) {
    w->at = w->part = 0;
    stage.context = w;
    return bucket_run(self, &stage, err);
}

static status write_objects(bucket_driver *self, writing *w, error *err) {
    TRY(run_stage(self, w, (bucket_work){.next = next_start, .done = note_start}, err));
    TRY(run_stage(self, w, (bucket_work){.next = next_part, .done = note_part}, err));
    return run_stage(self, w, (bucket_work){.next = next_completion, .done = note_completion}, err);
}

/* Ends `w`, whether or not it could be `planned`. */
static status finish(bucket_driver *self, writing *w, status planned, error *err) {
    const status result = planned == OK ? write_objects(self, w, err) : planned;
    const bucket_work aborts = {
        .next = next_abort, .done = ignore_reply, .few_retries = true, .undoes = true};
    error ignored; /* the first failure is the one to tell */
    if (result != OK)
        (void)run_stage(self, w, aborts, &ignored);
    arena_free(&w->arena);
    return result;
}

static status plan_uploads(writing *w, bucket_driver *self, const store_file *files, error *err) {
    w->objects = NEW_ARRAY(&w->arena, new_object, w->count);
    for (size_t i = 0; i < w->count; i++) {
        new_object *o = &w->objects[i];
        TRY(bucket_locate(&o->place, self, files[i].path, err));
        o->file = files[i].local;
        TRY(bucket_measure_staged(&o->bytes, &files[i], err));
        plan_parts(o, &w->arena, UPLOAD_PART_BYTES);
    }
    return OK;
}

status s3_publish(store_driver *d, const store_file *files, size_t count, error *err) {
    writing w = {.count = count};
    return finish((bucket_driver *)d, &w, plan_uploads(&w, (bucket_driver *)d, files, err), err);
}

static status check_one_account(arena *a, const bucket_handle *from, const bucket_handle *to,
                                error *err) {
    if (from == to)
        return OK;
    credentials reader, writer;
    TRY(bucket_credentials(&reader, a, &from->access, false, err));
    TRY(bucket_credentials(&writer, a, &to->access, false, err));
    if (bucket_same_endpoint(&from->access, &to->access) &&
        text_equal(reader.key_id, writer.key_id))
        return OK;
    return fail(err, UNSUPPORTED, "%s and %s are not of one service and account", from->root,
                to->root);
}

static status plan_copy(new_object *o, arena *a, bucket_driver *self, const store_pair *pair,
                        error *err) {
    bucket_place from;
    TRY(bucket_locate(&from, self, pair->source, err));
    TRY(bucket_locate(&o->place, self, pair->target, err));
    TRY(check_one_account(a, from.bucket, o->place.bucket, err));
    o->source = arena_printf(a, "/%s/%s", from.bucket->name, bucket_encode_key(a, from.key));
    o->source_charges = from.bucket->access.requester_pays;
    o->bytes = pair->bytes;
    /* GCS copies any size at once, and cannot copy parts. */
    if (o->bytes <= COPY_PART_BYTES || from.bucket->access.service == SERVICE_GCS)
        return OK;
    store_object found;
    TRY(bucket_stat(&found, &self->base, pair->source, err));
    o->bytes = found.bytes;
    plan_parts(o, a, COPY_PART_BYTES);
    return OK;
}

status s3_copy(store_driver *d, const store_pair *pairs, size_t count, error *err) {
    writing w = {.count = count};
    w.objects = NEW_ARRAY(&w.arena, new_object, count);
    status planned = OK;
    for (size_t i = 0; i < count && planned == OK; i++)
        planned = plan_copy(&w.objects[i], &w.arena, (bucket_driver *)d, &pairs[i], err);
    return finish((bucket_driver *)d, &w, planned, err);
}
