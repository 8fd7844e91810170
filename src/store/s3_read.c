/* Looks at objects, and downloads them to scratch space. */
#include "store/s3.h"

#include <inttypes.h>

#define RANGE_BYTES (16 * MEBIBYTE)

/* The reply to a HEAD has no body, so it takes a GET to learn why one was refused, or whether it is
 * the object that is missing or its bucket. */
static status look(s3_request *r, s3_driver *self, const s3_place *place, error *err) {
    *r = (s3_request){.method = "HEAD", .verb = "read", .place = *place};
    const status result = s3_call(r, self, false, err);
    if (result == OK || r->reply.http_status == 0 || r->reply.transient)
        return result;
    arena_free(&r->arena);
    *r = (s3_request){.method = "GET", .verb = "read", .place = *place};
    s3_add_header(r, "range", "bytes=0-0");
    return s3_call(r, self, false, err);
}

status s3_stat(store_object *out, store_driver *d, const char *path, error *err) {
    s3_place place;
    TRY(s3_locate(&place, (s3_driver *)d, path, err));
    s3_request r;
    const status result = look(&r, (s3_driver *)d, &place, err);
    arena_free(&r.arena);
    TRY(result);
    if (r.reply.object_bytes < 0 || r.reply.modified_us == 0)
        return fail(err, FAILED, "the reply for %s gives no size or time; check the endpoint",
                    path);
    *out = (store_object){path, r.reply.object_bytes, r.reply.modified_us, s3_identity(path)};
    return OK;
}

typedef struct download {
    store_file *files;
    s3_place *places;
    size_t count, at;
    int64_t offset; /* of the next range of the file `at` */
} download;

static bool next_range(s3_request *r, void *context) {
    download *d = context;
    if (d->at == d->count)
        return false;
    store_file *file = &d->files[d->at];
    *r = (s3_request){.method = "GET",
                      .verb = "read",
                      .place = d->places[d->at],
                      .file = file->local,
                      .file_offset = d->offset,
                      .file_bytes = MIN(RANGE_BYTES, file->bytes - d->offset),
                      .subject = file};
    if (file->bytes > RANGE_BYTES)
        s3_add_header(r, "range",
                      arena_printf(&r->arena, "bytes=%" PRId64 "-%" PRId64, d->offset,
                                   d->offset + r->file_bytes - 1));
    d->offset += r->file_bytes;
    if (d->offset >= file->bytes) {
        d->at++;
        d->offset = 0;
    }
    return true;
}

static status check_range(void *context, s3_request *r, error *err) {
    (void)context;
    const store_file *file = r->subject;
    if (r->reply.object_bytes >= 0 && r->reply.object_bytes != file->bytes)
        return store_wrong_size(file->path, r->reply.object_bytes, file->bytes, err);
    return s3_outcome(r, err);
}

status s3_fetch(store_driver *d, arena *a, store_file *files, size_t count, error *err) {
    s3_driver *self = (s3_driver *)d;
    download all = {.files = files, .places = NEW_ARRAY(a, s3_place, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        TRY(s3_locate(&all.places[i], self, files[i].path, err));
        files[i].local = scratch_file(self->scratch, a, ".parquet");
    }
    return s3_run(self, &(s3_work){.context = &all, .next = next_range, .done = check_range}, err);
}
