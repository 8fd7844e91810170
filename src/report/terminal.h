/* A stream of lines for a person: a terminal, or a file that one will read. */
#ifndef DREDGE_REPORT_TERMINAL_H
#define DREDGE_REPORT_TERMINAL_H

#include "base/arena.h"

#include <stdio.h>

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

#endif
