/* The only file that writes escape sequences. */
#include "report/terminal.h"

#include "base/text.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

terminal terminal_detect(FILE *file) {
    const char *no_colour = getenv("NO_COLOR");
    const bool interactive = isatty(fileno(file)) && !text_equal(getenv("TERM"), "dumb");
    return (terminal){file, interactive, interactive && !(no_colour && *no_colour)};
}

int terminal_columns(const terminal *t) {
    struct winsize size;
    return ioctl(fileno(t->file), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void terminal_write(const terminal *t, text_style style, const char *text) {
    static const int codes[] = {[STYLE_FAINT] = 2,
                                [STYLE_STRONG] = 1,
                                [STYLE_GOOD] = 32,
                                [STYLE_WARNING] = 33,
                                [STYLE_BAD] = 31};
    SCRATCH(a);
    text = utf8_printable(a, text);
    if (t->coloured && style != STYLE_PLAIN && *text)
        fprintf(t->file, "\033[%dm%s\033[0m", codes[style], text);
    else
        fputs(text, t->file);
}

void terminal_end_line(const terminal *t) {
    fputc('\n', t->file);
    fflush(t->file);
}

void terminal_erase_line(const terminal *t) {
    fputs("\r\033[K", t->file);
}
