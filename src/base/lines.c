/* Uses read(2), since stdio can neither bound a line nor be interrupted while it waits. */
#include "base/lines.h"

#include "base/buffer.h"
#include "base/stop.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 64 << 10,
    STOP_CHECK_MS = 200,
};

struct line_reader {
    int fd;
    const char *name;
    size_t most_bytes;
    int64_t number;
    bool ended;
    buffer text;
    size_t at, end; /* the unread part of the block */
    char block[BLOCK_BYTES];
};

static void close_reader(void *handle) {
    close(((line_reader *)handle)->fd);
}

status lines_open(line_reader **out, arena *a, const char *path, size_t most_bytes, error *err) {
    line_reader *r = *out = NEW(a, line_reader);
    const bool standard = text_equal(path, "-");
    r->name = standard ? "standard input" : path;
    r->most_bytes = most_bytes;
    r->text.arena = a;
    r->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (r->fd < 0)
        return fail_errno(err, "cannot read %s", r->name);
    arena_defer(a, close_reader, r);
    return OK;
}

static status fill_block(line_reader *r, error *err) {
    for (;;) {
        TRY(stop_check(err));
        if (poll(&(struct pollfd){.fd = r->fd, .events = POLLIN}, 1, STOP_CHECK_MS) <= 0)
            continue;
        const ssize_t bytes = read(r->fd, r->block, sizeof r->block);
        if (bytes < 0 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (bytes < 0)
            return fail_errno(err, "cannot read %s", r->name);
        r->at = 0;
        r->end = (size_t)bytes;
        r->ended = bytes == 0;
        return OK;
    }
}

static status copy_rest(line_reader *r, int to, error *err) {
    do {
        TRY(fill_block(r, err));
        while (r->at < r->end) {
            const ssize_t bytes = write(to, r->block + r->at, r->end - r->at);
            if (bytes < 0)
                return fail_errno(err, "cannot keep %s under TMPDIR", r->name);
            r->at += (size_t)bytes;
        }
    } while (!r->ended);
    r->ended = false;
    return lseek(to, 0, SEEK_SET) == 0 ? OK : fail_errno(err, "cannot reread %s", r->name);
}

bool lines_are_stored(const line_reader *r) {
    struct stat info;
    return fstat(r->fd, &info) == 0 && S_ISREG(info.st_mode);
}

status lines_gather(line_reader *r, scratch *s, error *err) {
    const char *path = scratch_file(s, r->text.arena, ".lines");
    const int copy = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return fail_errno(err, "cannot make %s", path);
    unlink(path);
    const status result = copy_rest(r, copy, err);
    close(r->fd);
    r->fd = copy;
    return result;
}

static status read_line(bool *too_long, line_reader *r, error *err) {
    buffer_clear(&r->text);
    r->number++;
    for (const char *newline = NULL; !newline && !r->ended;) {
        if (r->at == r->end)
            TRY(fill_block(r, err));
        const char *start = r->block + r->at;
        newline = memchr(start, '\n', r->end - r->at);
        const size_t bytes = newline ? (size_t)(newline - start) : r->end - r->at;
        *too_long |= r->text.bytes + bytes > r->most_bytes;
        if (!*too_long)
            buffer_append(&r->text, start, bytes);
        r->at += bytes + (newline != NULL);
    }
    return OK;
}

status lines_next(line *out, line_reader *r, error *err) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    *out = (line){0};
    while (!r->ended) {
        bool too_long = false;
        TRY(read_line(&too_long, r, err));
        const char *text = buffer_text(&r->text);
        size_t start = text_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
        start += strspn(text + start, " \t\r");
        if (too_long || start < r->text.bytes) {
            *out = too_long ? (line){"", 0, r->number, true}
                            : (line){text + start, r->text.bytes - start, r->number, false};
            break;
        }
    }
    return OK;
}
