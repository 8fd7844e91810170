/* The parts of a self-contained page, which makes no request. Every `const char
 * *` is text and gets escaped; markup goes in through buffer_add. */
#ifndef DREDGE_REPORT_HTML_H
#define DREDGE_REPORT_HTML_H

#include "base/buffer.h"

enum {
    HTML_COLOURS = 5
};

/* One part of a chart. */
typedef struct html_part {
    const char *label, *amount; /* "Live", "1.5 GiB" */
    int64_t value;              /* nothing is drawn unless it is above 0 */
    int colour;                 /* below HTML_COLOURS */
} html_part;

void html_begin_page(buffer *page, const char *title);
/* Likewise with html_table_script, which is the only script that the page may run. */
void html_begin_page_with_tables(buffer *page, const char *title);
/* For a page that is served. `head` is markup, and the server sends the security policy. */
void html_begin_served_page(buffer *page, const char *title, const char *head);
void html_end_page(buffer *page);
void html_begin_section(buffer *page, const char *heading);
void html_end_section(buffer *page);

void html_text(buffer *page, const char *text); /* also right inside a quoted attribute */
/* `tag` and `class_name` are the program's own; `class_name` may be NULL. */
void html_element(buffer *page, const char *tag, const char *class_name, const char *text);
/* A large number with its caption, for a <div class="figures">. */
void html_figure(buffer *page, const char *amount, const char *caption);

/* A table to search and sort. `id` is the program's own. The caller adds the rows, and closes the
 * <tbody>, the <table> and a <div>. Each cell has a `data-key`: a name in the first column, and a
 * number in the others. */
void html_begin_table(buffer *page, const char *id, const char *prompt, const char *const *columns,
                      size_t count);
/* Makes such tables work, also on a page whose content is replaced as it is read. */
extern const char html_table_script[];

/* The parts side by side, where `full` would fill the width. */
void html_bar(buffer *page, const html_part *parts, size_t count, int64_t full);
/* A line with a name and an amount, and a bar under it. */
void html_bar_row(buffer *page, const char *name, const char *amount, const html_part *parts,
                  size_t count, int64_t full);
/* A row for each part, scaled to the largest or to `least_full`. */
void html_bar_chart(buffer *page, const html_part *parts, size_t count, int64_t least_full);
/* A column for each of one or more parts, with the largest amount and the outer labels. */
void html_column_chart(buffer *page, const html_part *parts, size_t count);

/* Refuses a path that holds something other than a page, such as a catalog named by mistake. */
status html_check_target(const char *path, error *err);
status html_save(const char *path, const char *page, error *err);

#endif
