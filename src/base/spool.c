/* Records are framed as a length and padded bytes. One window of memory serves first as the write
 * buffer and then as the read buffer; a spool that fits in it never touches a file. */
#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ALIGNMENT = _Alignof(max_align_t),
    HEADER_BYTES = ALIGNMENT,
    FIRST_WINDOW_BYTES = 512,
    WINDOW_BYTES = 1 << 20,
};

struct spool {
    char *window;
    size_t capacity, used_bytes, read_bytes;
    int file; /* -1 until the window overflows */
    int64_t file_bytes, file_read_bytes;
    int64_t count;
    bool reading;
};

static void spool_close(void *handle) {
    spool *s = handle;
    free(s->window);
    if (s->file >= 0)
        close(s->file);
}

spool *spool_open(arena *a) {
    spool *s = NEW(a, spool);
    s->file = -1;
    arena_defer(a, spool_close, s);
    return s;
}

static size_t frame_bytes(size_t record_bytes) {
    return HEADER_BYTES + (record_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void reserve(spool *s, size_t bytes) {
    if (s->window && bytes <= s->capacity)
        return;
    size_t capacity = MAX(s->capacity, (size_t)FIRST_WINDOW_BYTES);
    while (capacity < bytes)
        capacity *= 2;
    char *window = realloc(s->window, capacity);
    if (!window) {
        (void)fputs("dredge: out of memory\n", stderr);
        abort();
    }
    s->window = window;
    s->capacity = capacity;
}

static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static status fail_to_write(error *err) {
    const status code = errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? NO_SPACE : FAILED;
    return fail(err, code,
                "cannot write a temporary file in %s: %s; point TMPDIR at a folder with room",
                temporary_folder(), strerror(errno));
}

static status open_file(spool *s, error *err) {
    SCRATCH(a);
    char *path = arena_printf(a, "%s/dredge-spool-XXXXXX", temporary_folder());
    s->file = mkostemp(path, O_CLOEXEC);
    return s->file < 0 || unlink(path) != 0 ? fail_to_write(err) : OK;
}

static status flush(spool *s, error *err) {
    if (s->file < 0)
        TRY(open_file(s, err));
    for (size_t done = 0; done < s->used_bytes;) {
        const ssize_t written =
            pwrite(s->file, s->window + done, s->used_bytes - done, s->file_bytes + (off_t)done);
        if (written < 0 && errno != EINTR)
            return fail_to_write(err);
        done += (size_t)MAX(written, 0);
    }
    s->file_bytes += (int64_t)s->used_bytes;
    s->used_bytes = 0;
    return OK;
}

status spool_add(spool *s, const void *record, size_t bytes, error *err) {
    if (s->reading)
        return fail(err, FAILED, "a record was added to a spool that is being read");
    const size_t frame = frame_bytes(bytes);
    if (s->used_bytes > 0 && s->used_bytes + frame > WINDOW_BYTES)
        TRY(flush(s, err));
    reserve(s, s->used_bytes + frame);
    char *at = s->window + s->used_bytes;
    memset(at, 0, HEADER_BYTES);
    memset(at + frame - ALIGNMENT, 0, ALIGNMENT);
    memcpy(at, &bytes, sizeof bytes);
    if (bytes > 0)
        memcpy(at + HEADER_BYTES, record, bytes);
    s->used_bytes += frame;
    s->count++;
    return OK;
}

int64_t spool_count(const spool *s) {
    return s->count;
}

status spool_rewind(spool *s, error *err) {
    if (s->file >= 0) {
        if (!s->reading)
            TRY(flush(s, err));
        s->used_bytes = 0;
    }
    s->reading = true;
    s->read_bytes = 0;
    s->file_read_bytes = 0;
    return OK;
}

/* Makes `bytes` unread bytes present. The window once held the largest frame, so they fit. */
static void refill(spool *s, size_t bytes) {
    if (s->used_bytes - s->read_bytes >= bytes)
        return;
    s->used_bytes -= s->read_bytes;
    memmove(s->window, s->window + s->read_bytes, s->used_bytes);
    s->read_bytes = 0;
    while (s->used_bytes < bytes) {
        const size_t wanted =
            MIN(s->capacity - s->used_bytes, (size_t)(s->file_bytes - s->file_read_bytes));
        const ssize_t got = pread(s->file, s->window + s->used_bytes, wanted, s->file_read_bytes);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0) {
            (void)fprintf(stderr, "dredge: cannot read back a temporary file in %s\n",
                          temporary_folder());
            abort();
        }
        s->used_bytes += (size_t)got;
        s->file_read_bytes += got;
    }
}

const void *spool_next(spool *s, size_t *bytes) {
    if (s->read_bytes == s->used_bytes && s->file_read_bytes == s->file_bytes)
        return NULL;
    size_t record_bytes = 0;
    refill(s, HEADER_BYTES);
    memcpy(&record_bytes, s->window + s->read_bytes, sizeof record_bytes);
    refill(s, frame_bytes(record_bytes));
    const char *record = s->window + s->read_bytes + HEADER_BYTES;
    s->read_bytes += frame_bytes(record_bytes);
    if (bytes)
        *bytes = record_bytes;
    return record;
}
