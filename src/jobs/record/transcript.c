/* Nothing is buffered on its way to a log, so that a reader can follow it and a crash loses none of
 * it. A log that cannot be written is reported once, and does not stop the run. */
#include "jobs/record/transcript.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    HEAD_BYTES = 4 << 20,
    TAIL_BYTES = 64 << 10,
    ENDING_BYTES = 8 << 10,
};

struct transcript {
    console *console;
    const mask *secrets;
    transcript *parent;
    int log, step_log; /* or -1 */
    bool in_step, log_failed;
    bool log_line_is_open;
    int64_t step_bytes;
    buffer tail;                       /* of what came after the head */
    buffer endings[STREAM_CHANNEL];    /* the last of each stream */
    buffer held[STREAM_CHANNEL];       /* what may be the start of a secret */
    bool line_is_open[STREAM_CHANNEL]; /* on the terminal */
    buffer masked;
};

static bool write_all(int fd, const char *data, size_t bytes) {
    while (fd >= 0 && bytes > 0) {
        const ssize_t written = write(fd, data, bytes);
        if (written <= 0)
            return false;
        data += written;
        bytes -= (size_t)written;
    }
    return true;
}

static void keep_end(buffer *b, size_t bytes) {
    if (b->bytes <= bytes)
        return;
    memmove(b->data, b->data + b->bytes - bytes, bytes + 1);
    b->bytes = bytes;
}

static void note_log_failure(transcript *t) {
    if (!t->log_failed)
        console_log(t->console, STYLE_WARNING, "cannot write the run's log: %s", strerror(errno));
    t->log_failed = true;
}

static void write_logs(transcript *t, const char *data, size_t bytes) {
    if (!write_all(t->log, data, bytes) || !write_all(t->step_log, data, bytes))
        note_log_failure(t);
    if (bytes)
        t->log_line_is_open = data[bytes - 1] != '\n';
}

static void record(transcript *t, const char *data, size_t bytes) {
    for (; t; t = t->parent) {
        const size_t room = t->in_step ? (size_t)MAX(HEAD_BYTES - t->step_bytes, 0) : bytes;
        const size_t head = MIN(bytes, room);
        write_logs(t, data, head);
        buffer_append(&t->tail, data + head, bytes - head);
        keep_end(&t->tail, TAIL_BYTES);
        t->step_bytes += (int64_t)bytes;
    }
}

/* Standard output is kept for the document, if there is one. */
static void show(transcript *t, process_stream from, const char *data, size_t bytes) {
    const console_config *config = console_config_of(t->console);
    const terminal *to = from == STREAM_OUTPUT && !config->json ? &config->results : &config->log;
    if (!config->quiet && write_all(fileno(to->file), data, bytes) && bytes)
        t->line_is_open[from] = data[bytes - 1] != '\n';
}

static void release(transcript *t, process_stream from, bool more_follows) {
    buffer *held = &t->held[from];
    buffer_clear(&t->masked);
    const size_t taken =
        mask_copy(&t->masked, t->secrets, buffer_text(held), held->bytes, more_follows);
    keep_end(held, held->bytes - taken);
    const char *data = buffer_text(&t->masked);
    show(t, from, data, t->masked.bytes);
    record(t, data, t->masked.bytes);
    buffer_append(&t->endings[from], data, t->masked.bytes);
    keep_end(&t->endings[from], ENDING_BYTES);
}

void transcript_output(transcript *t, process_stream from, const char *data, size_t bytes) {
    buffer_append(&t->held[from], data, bytes);
    release(t, from, true);
}

static void finish_lines(transcript *t) {
    for (process_stream from = STREAM_OUTPUT; from < STREAM_CHANNEL; from++) {
        release(t, from, false);
        if (t->line_is_open[from])
            show(t, from, "\n", 1);
    }
    if (t->log_line_is_open && !t->tail.bytes)
        record(t, "\n", 1);
}

void transcript_say(transcript *t, text_style style, const char *format, ...) {
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    finish_lines(t);
    SCRATCH(a);
    const char *said = utf8_printable(a, mask_text(a, t->secrets, text));
    console_log(t->console, style, "%s", said);
    const char *line = arena_printf(a, "%s %s\n", time_format_iso(a, clock_now_us()), said);
    record(t, line, strlen(line));
}

static int open_log(const char *path) {
    return path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
}

void transcript_begin_step(transcript *t, const char *log_path) {
    t->step_log = open_log(log_path);
    if (log_path && t->step_log < 0)
        note_log_failure(t);
    t->in_step = true;
    t->step_bytes = 0;
    buffer_clear(&t->endings[STREAM_OUTPUT]);
    buffer_clear(&t->endings[STREAM_ERRORS]);
}

void transcript_end_step(transcript *t) {
    finish_lines(t);
    const int64_t lost_bytes = t->step_bytes - HEAD_BYTES - (int64_t)t->tail.bytes;
    if (t->tail.bytes && lost_bytes > 0) {
        SCRATCH(a);
        const char *gap = arena_printf(
            a, "\n[%s left out: a log keeps the first %s and the last %s of a step]\n",
            format_size(a, lost_bytes), format_size(a, HEAD_BYTES), format_size(a, TAIL_BYTES));
        write_logs(t, gap, strlen(gap));
    }
    write_logs(t, buffer_text(&t->tail), t->tail.bytes);
    if (t->log_line_is_open)
        write_logs(t, "\n", 1);
    buffer_clear(&t->tail);
    if (t->step_log >= 0)
        close(t->step_log);
    t->step_log = -1;
    t->in_step = false;
}

const char *transcript_ending(arena *a, const transcript *t, process_stream from) {
    buffer all = {.arena = a};
    buffer_add(&all, buffer_text(&t->endings[from]));
    const buffer *held = &t->held[from];
    mask_copy(&all, t->secrets, buffer_text(held), held->bytes, false);
    return buffer_text(&all);
}

static void close_transcript(void *handle) {
    const transcript *t = handle;
    if (t->log >= 0)
        close(t->log);
}

status transcript_open(transcript **out, arena *a, console *c, const mask *secrets,
                       transcript *parent, const char *log_path, error *err) {
    const buffer empty = {.arena = a};
    transcript *t = *out = NEW(a, transcript);
    *t = (transcript){.console = c,
                      .secrets = secrets,
                      .parent = parent,
                      .log = open_log(log_path),
                      .step_log = -1,
                      .tail = empty,
                      .endings = {empty, empty},
                      .held = {empty, empty},
                      .masked = empty};
    if (log_path && t->log < 0)
        return fail_errno(err, "cannot write %s", log_path);
    arena_defer(a, close_transcript, t);
    return OK;
}
