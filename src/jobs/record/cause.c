/* The last line is seldom the cause: a caret, a stack frame or a summary often follows it. */
#include "jobs/record/cause.h"

#include "base/text.h"
#include "jobs/record/run_output.h"

#include <ctype.h>
#include <string.h>

enum {
    MOST_LINES_AFTER = 25, /* an error that more lines follow was got over */
    MOST_CAUSE_BYTES = 1000,
};

static bool has_words(const char *line) {
    for (const uint8_t *at = (const uint8_t *)line; *at; at++)
        if (isalnum(*at) || *at >= 0x80)
            return true;
    return false;
}

/* Such a mark in the source that a message quotes is not one. */
static bool names_an_error(const char *line) {
    static const char *const marks[] = {"Error:", "error:", "ERROR:",  "Exception:", "fatal:",
                                        "FATAL:", "panic:", "[ERROR]", "Error in "};
    if (text_starts_with(line, "LINE "))
        return false;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(line, marks[i]))
            return true;
    return false;
}

/* Python indents the frames of a traceback, and not the exception that follows them. */
static bool ends_a_traceback(const text_list *lines, size_t at) {
    if (*lines->items[at] == ' ' || !has_words(lines->items[at]))
        return false;
    while (at-- > 0 && *lines->items[at] == ' ')
        if (text_starts_with(lines->items[at], "  File \""))
            return true;
    return false;
}

/* A line that only announces the cause gets the next one too. */
static const char *completed(arena *a, const text_list *lines, size_t at) {
    const char *line = text_trim(a, lines->items[at]);
    const bool announces = text_ends_with(line, ":") || strstr(line, "Error in ");
    while (announces && ++at < lines->count)
        if (has_words(lines->items[at]))
            return arena_printf(a, "%s %s", line, text_trim(a, lines->items[at]));
    return line;
}

static const char *last_error(arena *a, const text_list *lines) {
    const size_t first = lines->count - MIN(lines->count, MOST_LINES_AFTER + 1);
    for (size_t i = lines->count; i-- > first;)
        if (ends_a_traceback(lines, i))
            return completed(a, lines, i);
    for (size_t i = lines->count; i-- > first;)
        if (names_an_error(lines->items[i]))
            return completed(a, lines, i);
    return NULL;
}

static const char *last_words(arena *a, const text_list *lines) {
    for (size_t i = lines->count; i-- > 0;)
        if (has_words(lines->items[i]))
            return text_trim(a, lines->items[i]);
    return "";
}

const char *cause_of_failure(arena *a, const char *errors, const char *output) {
    const text_list complaints = log_split_lines(a, errors), said = log_split_lines(a, output);
    const char *cause = last_error(a, &complaints);
    cause = cause ? cause : last_error(a, &said);
    cause = cause ? cause : last_words(a, &complaints);
    const size_t bytes = utf8_fitting_bytes(cause, MOST_CAUSE_BYTES);
    return arena_printf(a, "%.*s%s", (int)bytes, cause, cause[bytes] ? "…" : "");
}
