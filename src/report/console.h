/* What every command shows: results on one stream; logs, progress, notices and the error on the
 * other. Every function is thread-safe, and any text is safe to give. */
#ifndef DREDGE_REPORT_CONSOLE_H
#define DREDGE_REPORT_CONSOLE_H

#include "base/arena.h"
#include "base/json.h"
#include "base/observer.h"

#include <stdio.h>

/* A stream of lines for a person: a terminal, or a file that one will read. */

typedef enum text_style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
} text_style;

typedef struct terminal {
    FILE *file;
    bool interactive; /* a line can be drawn again */
    bool coloured;
} terminal;

terminal terminal_detect(FILE *file); /* honours NO_COLOR and TERM=dumb */
int terminal_columns(const terminal *t);
/* Control characters, line ends among them, are spelled out. */
void terminal_write(const terminal *t, text_style style, const char *text);
void terminal_end_line(const terminal *t);
void terminal_erase_line(const terminal *t);

typedef struct console_config {
    terminal results, log;
    bool json;    /* the results are one document, so lines of results are dropped */
    bool quiet;   /* only problems and the error are shown as text */
    bool verbose; /* results name each file and snapshot */
} console_config;

typedef struct console console;

console *console_open(arena *a, const console_config *config); /* ends with the arena */
const console_config *console_config_of(const console *c);

/* One line: `head` in its style, then `text`, then a faint `note`. */
void console_result(console *c, text_style style, const char *head, const char *text,
                    const char *note);
void console_log(console *c, text_style style, const char *format, ...) PRINTF_LIKE(3);
void console_notice(console *c, notice_level level, const char *table, const char *message);
void console_error(console *c, const error *err);
int64_t console_problems(console *c);       /* how many notices were problems */
unsigned console_problem_kinds(console *c); /* bit 1 << level for each that there was */

/* Starts an activity, which progress and notices then belong to. NULL ends it. */
void console_activity(console *c, const char *label);
void console_progress(console *c, progress_unit unit, int64_t more_total, int64_t more_done);

/* Opens the document, with the members that all commands have: status, reasons, error and notices.
 * `failure` is NULL if there was none. No other thread may use the console from here on. */
json_stream console_begin_document(console *c, const error *failure);

/* An observer that passes progress and notices on to a console. */

observer *relay_open(arena *a, console *c); /* wants no details */
/* Also names each file if the console is verbose, and adds each to `files`, which may be NULL. */
observer *relay_open_with_files(arena *a, console *c, json_t *files);

#endif
