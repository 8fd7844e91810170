/* Small pieces gather in a buffer. Large ones are copied by the kernel, where it can. */
#include "parquet/io.h"

#include "base/stop.h"
#include "os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TAIL_BYTES = 16 * 1024, /* holds the footer of most files */
    BUFFER_BYTES = 256 * 1024,
    KERNEL_COPY_BYTES = 64 * 1024, /* less than this is not worth a call of its own */
    SLICE_BYTES = 8 * 1024 * 1024, /* between looks at a stop request, and between write-backs */
};

struct sink {
    const char *path;
    int fd;
    bool write_back, kernel_copies;
    int64_t position;      /* of all that was accepted */
    int64_t written_bytes; /* the part of it that is in the file */
    int64_t started_bytes; /* the part of that which is on its way to the disk */
    uint8_t *buffer;
    size_t buffered_bytes;
    const source *pending_from;
    extent pending; /* comes after the buffer */
};

static void close_descriptor(void *handle) {
    const int *fd = handle;
    if (*fd >= 0)
        close(*fd);
}

static int64_t tail_start(const source *from) {
    return from->bytes - (int64_t)from->tail.bytes;
}

static status read_into(uint8_t *out, const source *from, extent part, error *err) {
    if (from->tail.data && part.at >= tail_start(from)) {
        memcpy(out, from->tail.data + (part.at - tail_start(from)), (size_t)part.bytes);
        return OK;
    }
    for (int64_t done = 0; done < part.bytes;) {
        const ssize_t got =
            pread(from->fd, out + done, (size_t)(part.bytes - done), part.at + done);
        if (got == 0)
            return fail(err, CORRUPT, "%s became shorter while it was read", from->path);
        if (got < 0 && errno != EINTR)
            return fail_errno(err, "cannot read %s", from->path);
        done += MAX(got, 0);
    }
    return OK;
}

status source_read(span *out, arena *a, const source *from, extent part, error *err) {
    if (from->tail.data && part.at >= tail_start(from)) {
        *out = (span){from->tail.data + (part.at - tail_start(from)), (size_t)part.bytes};
        return OK;
    }
    uint8_t *data = arena_bytes(a, (size_t)part.bytes);
    TRY(read_into(data, from, part, err));
    *out = (span){data, (size_t)part.bytes};
    return OK;
}

status source_open(source **out, arena *a, const char *path, int64_t whole_bytes, error *err) {
    source *from = NEW(a, source);
    /* Without O_NONBLOCK, a pipe in the file's place would hang the run. */
    *from = (source){.path = path, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (from->fd < 0)
        return fail_errno(err, "cannot open %s", path);
    arena_defer(a, close_descriptor, &from->fd);
    struct stat facts;
    if (fstat(from->fd, &facts) != 0)
        return fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(facts.st_mode))
        return fail(err, CORRUPT, "%s is not a regular file", path);
    from->bytes = facts.st_size;
    const int64_t bytes = from->bytes <= whole_bytes ? from->bytes : MIN(from->bytes, TAIL_BYTES);
    *out = from;
    return source_read(&from->tail, a, from, (extent){from->bytes - bytes, bytes}, err);
}

source source_in_memory(const char *name, const void *data, size_t bytes) {
    return (source){.path = name, .fd = -1, .bytes = (int64_t)bytes, .tail = {data, bytes}};
}

status source_blame(const source *from, error *err) {
    if (err->code != CORRUPT)
        return fail_within(err, "cannot use %s", from->path);
    return fail(err, CORRUPT, "%s is damaged: %s; restore it from a backup", from->path,
                err->message);
}

status sink_open(sink **out, arena *a, const char *path, bool write_back, error *err) {
    sink *to = NEW(a, sink);
    *to = (sink){.path = path, .write_back = write_back, .kernel_copies = true};
    to->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (to->fd < 0)
        return fail_errno(err, "cannot create %s", path);
    arena_defer(a, close_descriptor, &to->fd);
    struct stat facts;
    if (fstat(to->fd, &facts) != 0)
        return fail_errno(err, "cannot create %s", path);
    if (facts.st_size != 0)
        return fail(err, FAILED, "cannot create %s: it exists already", path);
    to->buffer = arena_bytes(a, BUFFER_BYTES);
    *out = to;
    return OK;
}

int64_t sink_position(const sink *to) {
    return to->position;
}

static void start_write_back(sink *to, int64_t end) {
    if (to->write_back && end > to->started_bytes)
        disk_start_writing(to->fd, to->started_bytes, end - to->started_bytes);
    to->started_bytes = end;
}

static void count_written(sink *to, int64_t bytes) {
    to->written_bytes += bytes;
    /* Whole slices only: adding to a page that is being written out can wait for the disk. */
    start_write_back(to, to->written_bytes / SLICE_BYTES * SLICE_BYTES);
}

static status write_through(sink *to, const uint8_t *data, size_t bytes, error *err) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = write(to->fd, data + done, bytes - done);
        if (put < 0 && errno != EINTR)
            return fail_errno(err, "cannot write %s", to->path);
        done += (size_t)MAX(put, 0);
    }
    count_written(to, (int64_t)bytes);
    return OK;
}

static status flush_buffer(sink *to, error *err) {
    TRY(write_through(to, to->buffer, to->buffered_bytes, err));
    to->buffered_bytes = 0;
    return OK;
}

/* Makes room in the buffer for some of `wanted_bytes`, and says for how many. */
static status make_room(size_t *bytes, sink *to, size_t wanted_bytes, error *err) {
    if (to->buffered_bytes == BUFFER_BYTES)
        TRY(flush_buffer(to, err));
    *bytes = MIN(wanted_bytes, BUFFER_BYTES - to->buffered_bytes);
    return OK;
}

static status copy_through_buffer(int64_t *copied_bytes, sink *to, error *err) {
    size_t bytes;
    TRY(make_room(&bytes, to, (size_t)to->pending.bytes, err));
    *copied_bytes = (int64_t)bytes;
    const extent part = {to->pending.at, *copied_bytes};
    TRY(read_into(to->buffer + to->buffered_bytes, to->pending_from, part, err));
    to->buffered_bytes += bytes;
    return OK;
}

/* File systems decline in many ways, so any failure falls back to reading and writing. Those meet
 * a real fault again, and can tell which of the two files has it. */
static status copy_in_kernel(int64_t *copied_bytes, sink *to, error *err) {
    TRY(flush_buffer(to, err));
    *copied_bytes = disk_copy_range(to->fd, to->pending_from->fd, to->pending.at,
                                    MIN(to->pending.bytes, SLICE_BYTES));
    to->kernel_copies = *copied_bytes > 0;
    count_written(to, *copied_bytes);
    return OK;
}

status sink_settle(sink *to, error *err) {
    while (to->pending.bytes > 0) {
        TRY(stop_check(err));
        const bool in_kernel = to->kernel_copies && to->pending.bytes >= KERNEL_COPY_BYTES &&
                               to->pending.at < tail_start(to->pending_from);
        int64_t bytes;
        TRY(in_kernel ? copy_in_kernel(&bytes, to, err) : copy_through_buffer(&bytes, to, err));
        to->pending.at += bytes;
        to->pending.bytes -= bytes;
    }
    to->pending_from = NULL;
    return OK;
}

status sink_copy(sink *to, const source *from, extent part, error *err) {
    if (to->pending_from != from || part.at != to->pending.at + to->pending.bytes) {
        TRY(sink_settle(to, err));
        to->pending_from = from;
        to->pending = (extent){.at = part.at};
    }
    to->pending.bytes += part.bytes;
    to->position += part.bytes;
    return OK;
}

status sink_write(sink *to, const void *data, size_t bytes, error *err) {
    TRY(sink_settle(to, err));
    to->position += (int64_t)bytes;
    if (bytes >= BUFFER_BYTES) {
        TRY(flush_buffer(to, err));
        return write_through(to, data, bytes, err);
    }
    for (size_t done = 0, step; done < bytes; done += step) {
        TRY(make_room(&step, to, bytes - done, err));
        memcpy(to->buffer + to->buffered_bytes, (const uint8_t *)data + done, step);
        to->buffered_bytes += step;
    }
    return OK;
}

status sink_finish(sink *to, error *err) {
    TRY(sink_settle(to, err));
    TRY(flush_buffer(to, err));
    start_write_back(to, to->written_bytes);
    const int fd = to->fd;
    to->fd = -1;
    return close(fd) == 0 ? OK : fail_errno(err, "cannot write %s", to->path);
}

status sink_discard(sink *to, error *err) {
    return truncate(to->path, 0) == 0 ? OK : fail_errno(err, "cannot write %s", to->path);
}
