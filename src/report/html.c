/* Pages and their charts. Charts are plain boxes, so that their text keeps its size on a phone. */
#include "report/html.h"

#include "base/crypto.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define DOCTYPE "<!doctype html"

/* The colours differ in lightness too, for readers who confuse hues. */
static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2330;--faint:#566172;"
    "--line:#dfe3e9;--track:#eceff3;--warn:#9a4a00;"
    "--c0:#1769aa;--c1:#e69f00;--c2:#8f62c9;--c3:#c9372c;--c4:#8993a1}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#11151b;--card:#1a2029;--ink:#e6eaf0;"
    "--faint:#a0abba;--line:#2e3744;--track:#262e3a;--warn:#ffb866;"
    "--c0:#4c9fe6;--c1:#f0b840;--c2:#b08ce6;--c3:#f0695e;--c4:#7d8898}}\n"
    "*{box-sizing:border-box;print-color-adjust:exact}\n"
    "body{margin:0;background:var(--page);color:var(--ink);font:15px/1.5 system-ui,sans-serif;"
    "overflow-wrap:anywhere;font-variant-numeric:tabular-nums}\n"
    "main{max-width:60rem;margin:auto;padding:24px 14px}\n"
    "h1{font-size:1.5rem;line-height:1.25;margin:0}h2{font-size:1.1rem;margin:0 0 10px}\n"
    "h3{font-size:1rem;margin:18px 0 0}p{margin:6px 0}\n"
    "section,.figure{background:var(--card);border:1px solid var(--line);border-radius:8px}\n"
    "section{padding:16px;margin-top:14px}\n"
    ".faint,.warn{font-size:.875rem;color:var(--faint)}.warn{color:var(--warn)}\n"
    ".figures,.legend,.pair{display:grid;gap:14px;"
    "grid-template-columns:repeat(auto-fit,minmax(130px,1fr))}\n"
    ".figures,.legend{margin-top:14px}.figure{padding:12px 16px}\n"
    ".figure b{display:block;font-size:1.4rem}.legend p{margin:0}\n"
    ".legend{margin-bottom:14px}.legend b{display:block}.bar+.faint{margin-top:4px}\n"
    ".pair{gap:0 14px;grid-template-columns:repeat(auto-fit,minmax(min(100%,340px),1fr))}\n"
    ".key{display:inline-block;width:.75em;height:.75em;border-radius:2px;margin-right:.4em}\n"
    ".row{display:flex;justify-content:space-between;gap:16px;margin:12px 0 3px}\n"
    ".row b{white-space:nowrap;font-weight:600}\n"
    ".bar{display:flex;gap:1px;height:12px;border-radius:3px;overflow:hidden;"
    "background:var(--track)}.bar i{min-width:2px}.tall .bar{height:32px;border-radius:5px}\n"
    ".columns{display:flex;align-items:flex-end;gap:2px;height:130px;"
    "border-top:1px dashed var(--line);border-bottom:1px solid var(--faint)}\n"
    ".columns i{flex:1;border-radius:2px 2px 0 0}.columns+.row{margin-top:3px}\n"
    ".c0{background:var(--c0)}.c1{background:var(--c1)}.c2{background:var(--c2)}"
    ".c3{background:var(--c3)}.c4{background:var(--c4)}\n"
    ".alarm{padding:10px 14px;margin-top:14px;border:2px solid var(--c3);border-radius:8px;"
    "background:var(--card)}\n"
    ".entry{display:flex;flex-wrap:wrap;justify-content:space-between;gap:0 12px;padding:4px 0;"
    "border-top:1px solid var(--line)}pre.command{white-space:pre-wrap;user-select:all}\n"
    ".find{font:inherit;color:inherit;background:var(--card);width:min(100%,20rem);"
    "padding:6px 12px;margin-bottom:8px;border:1px solid var(--c4);border-radius:6px}\n"
    ".sheet{overflow:auto;max-height:36rem}.sheet table{width:100%;border-spacing:0;"
    "font-size:.875rem}\n"
    ".sheet th,.sheet td{padding:6px;border-bottom:1px solid var(--line);text-align:right;"
    "vertical-align:top;white-space:nowrap;font-weight:inherit}\n"
    ".sheet tr>:nth-child(-n+2){text-align:left;white-space:normal;min-width:7rem}\n"
    ".sheet thead,.sheet tfoot{position:sticky;background:var(--card);font-weight:600}"
    ".sheet thead{top:0}.sheet tfoot{bottom:0}\n"
    ".sheet button{font:inherit;color:inherit;background:none;border:0;padding:0;cursor:pointer}\n"
    ".sheet .name{white-space:pre-wrap}.sheet .bar{height:5px;margin-top:3px}\n"
    "[aria-sort=ascending] button:after{content:' \\2191'}"
    "[aria-sort=descending] button:after{content:' \\2193'}\n"
    "pre{margin:8px 0 0;padding:12px;border-radius:6px;background:var(--track);overflow-x:auto;"
    "font:13px/1.5 ui-monospace,monospace}\n";

/* The reader's choices are kept outside the page, and applied again whenever that changes. */
const char html_table_script[] =
    "(() => {\n"
    "  const orders = new Map(), sought = new Map();\n"
    "  const key = (row, column) => row.cells[column].dataset.key;\n"
    "  const byName = new Intl.Collator('en', {numeric: true}).compare;\n"
    "  function arrange(table) {\n"
    "    const body = table.tBodies[0], rows = [...body.rows], order = orders.get(table.id);\n"
    "    const text = (sought.get(table.id) ?? '').trim().toLowerCase();\n"
    "    for (const row of rows) row.hidden = !key(row, 0).toLowerCase().includes(text);\n"
    "    if (!order) return;\n"
    "    const {column, sign} = order;\n"
    "    rows.sort((x, y) => sign * (column ? key(x, column) - key(y, column)\n"
    "                                       : byName(key(x, 0), key(y, 0))));\n"
    "    if (rows.some((row, i) => row !== body.rows[i])) body.append(...rows);\n"
    "    [...table.tHead.rows[0].cells].forEach((cell, i) =>\n"
    "      cell.ariaSort = i !== column ? null : sign > 0 ? 'ascending' : 'descending');\n"
    "  }\n"
    "  const watcher = new MutationObserver(arrangeAll);\n"
    "  function arrangeAll() {\n"
    "    if (orders.size || sought.size)\n"
    "      document.querySelectorAll('.sheet table').forEach(arrange);\n"
    "    watcher.takeRecords();\n"
    "  }\n"
    "  watcher.observe(document, {subtree: true, childList: true, attributes: true});\n"
    "  document.addEventListener('input', ({target}) => {\n"
    "    if (!target.matches('.find')) return;\n"
    "    sought.set(target.getAttribute('aria-controls'), target.value);\n"
    "    arrangeAll();\n"
    "  });\n"
    "  document.addEventListener('click', ({target}) => {\n"
    "    const cell = target.closest('.sheet thead th');\n"
    "    if (!cell) return;\n"
    "    const id = cell.closest('table').id, column = cell.cellIndex, was = orders.get(id);\n"
    "    orders.set(id, {column, sign: was?.column === column ? -was.sign : column ? -1 : 1});\n"
    "    arrangeAll();\n"
    "  });\n"
    "})();\n";

void html_text(buffer *page, const char *text) {
    SCRATCH(a);
    for (const char *at = utf8_printable(a, text); *at; at++) {
        if (strchr("&<>\"'", *at))
            buffer_printf(page, "&#%d;", *at);
        else
            buffer_add_byte(page, (uint8_t)*at);
    }
}

void html_element(buffer *page, const char *tag, const char *class_name, const char *text) {
    if (class_name)
        buffer_printf(page, "<%s class=\"%s\">", tag, class_name);
    else
        buffer_printf(page, "<%s>", tag);
    html_text(page, text);
    buffer_printf(page, "</%s>\n", tag);
}

void html_begin_served_page(buffer *page, const char *title, const char *head) {
    buffer_add(page,
               DOCTYPE ">\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                       "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n");
    buffer_add(page, head);
    html_element(page, "title", NULL, title);
    buffer_printf(page, "<style>\n%s</style>\n</head>\n<body>\n<main>\n", style);
}

void html_begin_page(buffer *page, const char *title) {
    html_begin_served_page(page, title,
                           "<meta http-equiv=\"Content-Security-Policy\" "
                           "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n");
}

void html_begin_page_with_tables(buffer *page, const char *title) {
    SCRATCH(a);
    uint8_t hash[MOST_DIGEST_BYTES] = {0};
    digest *d = digest_begin(DIGEST_SHA256);
    if (d) {
        digest_add(d, html_table_script, strlen(html_table_script));
        digest_end(d, hash);
    }
    html_begin_served_page(
        page, title,
        arena_printf(a,
                     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                     "style-src 'unsafe-inline'; script-src 'sha256-%s'\">\n<script>%s</script>\n",
                     base64_encode(a, hash, SHA256_BYTES), html_table_script));
}

void html_begin_table(buffer *page, const char *id, const char *prompt, const char *const *columns,
                      size_t count) {
    buffer_printf(page, "<input class=\"find\" type=\"search\" aria-controls=\"%s\" placeholder=\"",
                  id);
    html_text(page, prompt);
    buffer_printf(page, "\">\n<div class=\"sheet\" tabindex=\"0\"><table id=\"%s\"><thead><tr>",
                  id);
    for (size_t i = 0; i < count; i++) {
        buffer_add(page, "<th scope=\"col\">");
        html_element(page, "button", NULL, columns[i]);
        buffer_add(page, "</th>");
    }
    buffer_add(page, "</tr></thead><tbody>\n");
}

void html_end_page(buffer *page) {
    buffer_add(page, "</main>\n</body>\n</html>\n");
}

void html_begin_section(buffer *page, const char *heading) {
    buffer_add(page, "<section>\n");
    html_element(page, "h2", NULL, heading);
}

void html_end_section(buffer *page) {
    buffer_add(page, "</section>\n");
}

void html_figure(buffer *page, const char *amount, const char *caption) {
    buffer_add(page, "<div class=\"figure\">");
    html_element(page, "b", NULL, amount);
    html_element(page, "span", "faint", caption);
    buffer_add(page, "</div>\n");
}

static void add_box(buffer *page, const html_part *part, const char *dimension, int64_t full) {
    const double share = part->value > 0 ? (double)part->value / (double)MAX(full, part->value) : 0;
    buffer_printf(page, "<i class=\"c%d\" style=\"%s:%.2f%%\" role=\"img\" title=\"", part->colour,
                  dimension, 100 * share);
    html_text(page, part->label);
    buffer_add(page, ": ");
    html_text(page, part->amount);
    buffer_add(page, "\"></i>");
}

void html_bar(buffer *page, const html_part *parts, size_t count, int64_t full) {
    buffer_add(page, "<div class=\"bar\">");
    for (size_t i = 0; i < count; i++)
        if (parts[i].value > 0)
            add_box(page, &parts[i], "width", full);
    buffer_add(page, "</div>\n");
}

void html_bar_row(buffer *page, const char *name, const char *amount, const html_part *parts,
                  size_t count, int64_t full) {
    buffer_add(page, "<div class=\"row\">");
    html_element(page, "span", NULL, name);
    html_element(page, "b", NULL, amount);
    buffer_add(page, "</div>\n");
    html_bar(page, parts, count, full);
}

static const html_part *largest(const html_part *parts, size_t count) {
    const html_part *found = parts;
    for (size_t i = 1; i < count; i++)
        if (parts[i].value > found->value)
            found = &parts[i];
    return found;
}

void html_bar_chart(buffer *page, const html_part *parts, size_t count, int64_t least_full) {
    const int64_t full = count ? MAX(largest(parts, count)->value, least_full) : 0;
    for (size_t i = 0; i < count; i++)
        html_bar_row(page, parts[i].label, parts[i].amount, &parts[i], 1, full);
}

void html_column_chart(buffer *page, const html_part *parts, size_t count) {
    const html_part *top = largest(parts, count);
    html_element(page, "div", "faint", top->amount);
    buffer_add(page, "<div class=\"columns\">");
    for (size_t i = 0; i < count; i++)
        add_box(page, &parts[i], "height", top->value);
    buffer_add(page, "</div>\n<div class=\"row faint\">");
    html_element(page, "span", NULL, parts[0].label);
    html_element(page, "span", NULL, parts[count - 1].label);
    buffer_add(page, "</div>\n");
}

status html_check_target(const char *path, error *err) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size == 0)
        return OK;
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_errno(err, "cannot read %s, which the page would replace", path);
    char start[sizeof DOCTYPE] = "";
    const bool is_page = fread(start, sizeof start - 1, 1, file) && !strcasecmp(start, DOCTYPE);
    fclose(file);
    return is_page
               ? OK
               : fail(err, INVALID,
                      "%s exists and is not an HTML page; choose another name, or remove it", path);
}

status html_save(const char *path, const char *page, error *err) {
    FILE *file = fopen(path, "we");
    if (!file)
        return fail_errno(err, "cannot create the page %s", path);
    const bool written = fputs(page, file) >= 0;
    return fclose(file) == 0 && written ? OK : fail_errno(err, "cannot write the page %s", path);
}
