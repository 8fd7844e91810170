/* Reads results and logs within bounds, as a step can print without end. */
#include "jobs/record/run_output.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_RESULT_BYTES = 32 << 20,
};

const json_t *run_results(arena *a, const run_record *run, size_t step) {
    const char *path = run_step_file(a, run, step, ".results.json");
    char *text;
    error ignored;
    if (file_read_text(&text, a, path, MOST_RESULT_BYTES, &ignored) != OK)
        return NULL;
    json_t *results = json_loads(text, JSON_ALLOW_NUL, NULL);
    json_release_with(a, results);
    return results;
}

/* As a terminal would leave it: a progress bar shows its last state only. */
static const char *clean_line(arena *a, const char *at, const char *end) {
    buffer line = {.arena = a};
    while (end > at && end[-1] == '\r')
        end--;
    for (; at < end; at++) {
        if (*at == '\r') {
            buffer_clear(&line);
        } else if (*at == '\t') {
            buffer_printf(&line, "%*s", (int)(8 - (line.bytes % 8)), "");
        } else if (*at == '\033' && at + 1 < end && at[1] == '[') {
            for (at += 2; at + 1 < end && *at >= ' ' && *at < '@';)
                at++;
        } else if (*at) {
            buffer_add_byte(&line, (uint8_t)*at);
        }
    }
    return buffer_text(&line);
}

text_list log_split_lines(arena *a, const char *text) {
    text_list lines = {0};
    while (*text) {
        const char *end = text + strcspn(text, "\n");
        LIST_ADD(a, &lines, clean_line(a, text, end));
        text = *end ? end + 1 : end;
    }
    return lines;
}

text_list log_read_lines(arena *a, const char *path, int64_t *offset, size_t most_bytes,
                         bool complete) {
    text_list lines = {0};
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return lines;
    char *data = arena_grow(a, NULL, 0, most_bytes);
    const ssize_t bytes = pread(fd, data, most_bytes, *offset);
    close(fd);
    const bool full = bytes == (ssize_t)most_bytes;
    for (const char *at = data, *end = data + MAX(bytes, 0); at < end;) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        const bool take_part = full ? at == data : complete;
        if (!line_end && !take_part)
            break;
        const char *next = line_end ? line_end + 1 : end;
        LIST_ADD(a, &lines, clean_line(a, at, line_end ? line_end : end));
        *offset += next - at;
        at = next;
    }
    return lines;
}

text_list log_read_tail(arena *a, const char *path, size_t most_bytes) {
    struct stat info;
    if (stat(path, &info) != 0)
        return (text_list){0};
    const int64_t left_out = MAX(info.st_size - (int64_t)most_bytes, 0);
    int64_t offset = left_out;
    const text_list read = log_read_lines(a, path, &offset, most_bytes + 1, true);
    if (!left_out)
        return read;
    text_list lines = {0};
    LIST_ADD(a, &lines,
             arena_printf(a, "[the first %s are in %s only]", format_size(a, left_out),
                          path_name(path)));
    for (size_t i = read.count > 1; i < read.count; i++) /* the first has lost its start */
        LIST_ADD(a, &lines, read.items[i]);
    return lines;
}

static int64_t elapsed_us(run_state state, int64_t started_us, int64_t duration_us) {
    if (state == RUN_RUNNING)
        return started_us > 0 ? MAX(clock_now_us() - started_us, 0) : NONE;
    const bool ended = state == RUN_SUCCEEDED || state == RUN_FAILED || state == RUN_CANCELLED;
    return ended ? duration_us : NONE;
}

int64_t run_elapsed_us(const run_record *run) {
    return elapsed_us(run->state, run->started_us, run->duration_us);
}

int64_t step_elapsed_us(const step_record *step) {
    return elapsed_us(step->state, step->started_us, step->duration_us);
}

const char *step_figures_text(arena *a, const step_record *step) {
    buffer text = {.arena = a};
    const int64_t time_us = step_elapsed_us(step);
    if (time_us >= 0)
        buffer_add(&text, format_duration(a, time_us));
    if (step->peak_memory_bytes > 0) {
        buffer_separate(&text, ", ");
        buffer_add(&text, format_size(a, step->peak_memory_bytes));
    }
    return buffer_text(&text);
}

const char *step_writes_text(arena *a, const step_record *step) {
    const before_after span = step->snapshot;
    if (span.after <= span.before)
        return "";
    const char *made =
        span.after == span.before + 1
            ? arena_printf(a, "snapshot %" PRId64, span.after)
            : arena_printf(a, "snapshots %" PRId64 " to %" PRId64, span.before + 1, span.after);
    if (step->rows_written <= 0 && step->bytes_written <= 0)
        return arena_printf(a, "Made %s", made);
    const char *files = step->bytes_written > 0
                            ? arena_printf(a, " and %s", format_size(a, step->bytes_written))
                            : "";
    return arena_printf(a, "Wrote %s%s in %s", format_noun(a, step->rows_written, "row"), files,
                        made);
}

const char *step_remark(const step_record *step) {
    return step->state == RUN_SKIPPED && step->started_us <= 0 ? NULL : step->message;
}

const char *run_start_text(arena *a, const run_record *run) {
    return run->started_us > 0 ? time_format_iso(a, run->started_us) : "";
}

const char *run_time_text(arena *a, const run_record *run) {
    const int64_t time_us = run_elapsed_us(run);
    return time_us >= 0 ? format_duration(a, time_us) : "";
}

const char *run_growth_text(arena *a, before_after bytes) {
    if (bytes.before < 0 || bytes.after < 0)
        return "";
    const int64_t change = bytes.after - bytes.before;
    return arena_printf(a, "%c%s", change < 0 ? '-' : '+', format_size(a, llabs(change)));
}

static const char *size_text(arena *a, before_after bytes) {
    if (bytes.after < 0)
        return bytes.before < 0 ? "" : arena_printf(a, "%s before", format_size(a, bytes.before));
    const char *after = format_size(a, bytes.after);
    return bytes.before < 0 ? after : arena_printf(a, "%s (%s)", after, run_growth_text(a, bytes));
}

static const char *snapshot_text(arena *a, before_after snapshot) {
    buffer text = {.arena = a};
    if (snapshot.before >= 0)
        buffer_printf(&text, "%" PRId64 " before", snapshot.before);
    if (snapshot.after >= 0) {
        buffer_separate(&text, ", ");
        buffer_printf(&text, "%" PRId64 " after", snapshot.after);
    }
    return buffer_text(&text);
}

run_facts run_describe(arena *a, const run_record *run) {
    const char *dirt = run->git_dirty ? ", with uncommitted changes" : "";
    const run_fact all[] = {
        {"Started", run_start_text(a, run)},
        {"Trigger", run->trigger},
        {"Attempts", run->attempts > 1 ? format_count(a, run->attempts) : NULL},
        {"Lake", run->lake},
        {"Snapshot", snapshot_text(a, run->snapshot)},
        {"Lake size", size_text(a, run->lake_bytes)},
        {"Project size", size_text(a, run->project_bytes)},
        {"Commit", run->git_commit ? arena_printf(a, "%s%s", run->git_commit, dirt) : NULL},
        {"dredge", run->dredge_version},
        {"DuckDB", run->duckdb_version},
    };
    run_facts facts = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].value && *all[i].value)
            LIST_ADD(a, &facts, all[i]);
    return facts;
}
