/* The page of a run. Its size is bounded whatever the steps printed: it shows the ends of logs and
 * the starts of results, and links to the rest. */
#include "jobs/record/run_page.h"

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/record/run_output.h"
#include "report/html.h"

#include <ctype.h>
#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_PAGE_MARK "<section id=\"not-ended\">"

enum {
    MOST_LOG_BYTES = 64 << 10,
    MOST_STEP_LOG_BYTES = 16 << 10,
    CAUSE_LOG_BYTES = 8 << 10,
    CAUSE_LINES = 20,
    MOST_SOURCE_BYTES = 32 << 10,
    MOST_SOURCE_DEPTH = 16,
    MOST_SHOWN_ROWS = 100,
    FULL_PAGE_BYTES = 2 << 20, /* beyond this, output, results and sources are links */
};

static const char style[] =
    "<style>\n"
    ".run a{color:var(--c0)}.run{--good:#146c36;--bad:#b3261e}\n"
    "@media(prefers-color-scheme:dark){.run{--good:#63d18c;--bad:#ff938a}}\n"
    ".run .is{color:var(--faint);font-weight:600}.run .is-succeeded{color:var(--good)}\n"
    ".run .is-failed,.run .is-interrupted,.run .is-unreadable{color:var(--bad)}\n"
    ".run .is-running,.run .is-cancelled{color:var(--warn)}.run h1 .is{font-size:1.1rem}\n"
    ".run .why{white-space:pre-wrap;margin:6px 0;font-size:.875rem}\n"
    ".run dl{display:grid;grid-template-columns:fit-content(40%) 1fr;gap:3px 16px;margin:0}\n"
    ".run dt{color:var(--faint)}.run dd{margin:0}\n"
    ".run .result{overflow:auto;max-height:28rem;margin-top:8px}\n"
    ".run table{border-collapse:collapse;font-size:.875rem;width:auto}\n"
    ".run th,.run td{padding:3px 16px 3px 0;border-bottom:1px solid var(--line);text-align:left;"
    "white-space:pre}.run .number{text-align:right}.run td.null{color:var(--faint)}\n"
    ".run summary{cursor:pointer;margin-top:6px}.run .log{max-height:32rem;overflow:auto;"
    "white-space:pre-wrap}\n"
    ".run .cause{border-color:var(--bad)}.run .cause h2{color:var(--bad)}\n"
    ".run .cause .why{font-size:1rem;font-weight:600}\n"
    ".run .made{display:flex;flex-wrap:wrap;gap:0 14px}.run .made:empty{display:none}\n"
    ".run .row{flex-wrap:wrap;gap:0 16px}.run .is{overflow-wrap:normal}\n"
    ".run .compared{width:100%;table-layout:fixed}\n"
    ".run .compared :is(th,td){white-space:normal;padding-right:6px;vertical-align:top}\n"
    ".run .compared th{color:var(--faint);font-weight:400}.run form input{width:6em}\n"
    "@media(max-width:560px){.run .compared tr{display:grid;grid-template-columns:repeat(3,1fr)}"
    ".run .compared tr>:first-child{grid-column:1/-1;border:0;padding-bottom:0}"
    ".run .compared .is{font-weight:400}}\n"
    "</style>\n";

/* Where a page lies decides how it links to other runs, and whether it can ask for a comparison. */
typedef enum page_place {
    IN_FOLDER,
    ON_SERVER,
} page_place;

static const char *title_of(arena *a, const run_record *run) {
    return arena_printf(a, "%s, %srun %" PRId64, run->job, run->dry_run ? "dry " : "", run->number);
}

static void add_state(buffer *page, run_state state) {
    const char *name = run_state_name(state);
    buffer_printf(page, " <span class=\"is is-%s\">%s</span>", name, name);
}

static void add_link(buffer *page, const char *path, const char *label) {
    buffer_add(page, "<a href=\"");
    for (const uint8_t *at = (const uint8_t *)path; *at; at++)
        buffer_printf(page, isalnum(*at) || strchr("-_./", *at) ? "%c" : "%%%02X", *at);
    buffer_add(page, "\">");
    html_text(page, label);
    buffer_add(page, "</a>");
}

static void add_lines(buffer *page, const char *tag, const char *class_name, text_list lines) {
    buffer_printf(page, "<%s class=\"%s\">", tag, class_name);
    for (size_t i = 0; i < lines.count; i++) {
        buffer_add(page, i ? "\n" : "");
        html_text(page, lines.items[i]);
    }
    buffer_printf(page, "</%s>\n", tag);
}

static void add_message(buffer *page, arena *a, const char *message) {
    if (message)
        add_lines(page, "p", "why", log_split_lines(a, message));
}

static void add_figure(buffer *page, const char *amount, const char *caption) {
    if (*amount)
        html_figure(page, amount, caption);
}

static void add_figures(buffer *page, arena *a, const run_record *run) {
    size_t checks = 0, passed = 0;
    for (size_t i = 0; i < run->steps.count; i++) {
        const step_record *step = &run->steps.items[i];
        checks += text_equal(step->kind, "check");
        passed += text_equal(step->kind, "check") && step->state == RUN_SUCCEEDED;
    }
    buffer_add(page, "<div class=\"figures\">\n");
    add_figure(page, run_time_text(a, run), run->state == RUN_RUNNING ? "so far" : "run time");
    if (run->peak_memory_bytes > 0)
        add_figure(page, format_size(a, run->peak_memory_bytes), "peak memory");
    if (checks)
        add_figure(page, arena_printf(a, "%zu of %zu", passed, checks), "checks passed");
    add_figure(page, run_growth_text(a, run->lake_bytes), "lake growth");
    add_figure(page, run_growth_text(a, run->project_bytes), "project growth");
    buffer_add(page, "</div>\n");
}

static int colour_of(run_state state) {
    if (state == RUN_SUCCEEDED)
        return 0;
    return state == RUN_FAILED ? 3 : 1;
}

static bool has_content(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && info.st_size > 0;
}

static void add_made(buffer *page, arena *a, const run_record *run, size_t index,
                     page_place place) {
    static const char *const own[][2] = {
        {".log", "Its log"}, {".results.json", "Its results"}, {".notebook.html", "Its notebook"}};
    const step_record *step = &run->steps.items[index];
    const char *writes = step_writes_text(a, step);
    buffer_add(page, "<p class=\"made faint\">");
    if (*writes)
        html_element(page, "span", NULL, writes);
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        const char *path = run_step_file(a, run, index, own[i][0]);
        if (has_content(path))
            add_link(page, path_name(path), own[i][1]);
    }
    for (size_t i = 0; i < step->files.count; i++)
        add_link(page, arena_printf(a, "./%s", step->files.items[i]), step->files.items[i]);
    if (step->child_job)
        add_link(page,
                 arena_printf(a, "../../%s/%" PRId64 "/%s", step->child_job, step->child_number,
                              place == IN_FOLDER ? RUN_PAGE : ""),
                 arena_printf(a, "Run %" PRId64 " of %s", step->child_number, step->child_job));
    buffer_add(page, "</p>\n");
}

static void add_output(buffer *page, arena *a, const run_record *run, size_t index) {
    if (page->bytes >= FULL_PAGE_BYTES)
        return;
    const text_list lines =
        log_read_tail(a, run_step_file(a, run, index, ".log"), MOST_STEP_LOG_BYTES);
    if (!lines.count)
        return;
    buffer_add(page, "<details><summary class=\"faint\">Output</summary>");
    add_lines(page, "pre", "log", lines);
    buffer_add(page, "</details>\n");
}

static void add_step(buffer *page, arena *a, const step_record *step, int64_t longest_us) {
    buffer_add(page, "<div class=\"row\"><span>");
    html_text(page, step->name);
    if (step->phase && !text_equal(step->phase, "steps"))
        html_element(page, "span", "faint", arena_printf(a, " (%s)", step->phase));
    add_state(page, step->state);
    buffer_add(page, "</span>");
    html_element(page, "b", NULL, step_figures_text(a, step));
    buffer_add(page, "</div>\n");
    const int64_t time_us = step_elapsed_us(step);
    const html_part part = {step->name, format_duration(a, time_us), time_us,
                            colour_of(step->state)};
    html_bar(page, &part, 1, longest_us);
    add_message(page, a, step_remark(step));
}

static void add_steps(buffer *page, const char *heading, const run_record *run, page_place place) {
    const step_records *steps = &run->steps;
    if (!steps->count)
        return;
    int64_t longest_us = 1;
    for (size_t i = 0; i < steps->count; i++) {
        const int64_t time_us = step_elapsed_us(&steps->items[i]);
        longest_us = MAX(longest_us, time_us);
    }
    html_begin_section(page, heading);
    for (size_t i = 0; i < steps->count; i++) {
        SCRATCH(a);
        buffer_add(page, "<div class=\"step\">");
        add_step(page, a, &steps->items[i], longest_us);
        add_made(page, a, run, i, place);
        add_output(page, a, run, i);
        buffer_add(page, "</div>\n");
    }
    html_end_section(page);
}

static void add_earlier_attempts(buffer *page, arena *a, const run_record *run, page_place place) {
    run_record then = *run;
    for (size_t i = 0; i < run->abandoned.count; i++) {
        then.steps = run->abandoned.items[i];
        then.abandoned.count = i;
        add_steps(page, arena_printf(a, "Attempt %zu", i + 1), &then, place);
    }
}

/* The index of the first step in time to end as the run did, or the count of steps. */
static size_t step_to_blame(const run_record *run) {
    const step_record *steps = run->steps.items;
    size_t found = run->steps.count;
    for (size_t i = 0; i < run->steps.count; i++)
        if (steps[i].state == run->state &&
            (found == run->steps.count || steps[i].started_us < steps[found].started_us))
            found = i;
    return found;
}

static void add_last_output(buffer *page, arena *a, const char *path) {
    text_list lines = log_read_tail(a, path, CAUSE_LOG_BYTES);
    if (!lines.count)
        return;
    const size_t shown = MIN(lines.count, CAUSE_LINES);
    lines.items += lines.count - shown;
    lines.count = shown;
    html_element(page, "p", "faint", "The end of its output:");
    add_lines(page, "pre", "log", lines);
}

static void add_cause(buffer *page, arena *a, const run_record *run) {
    if (run->state == RUN_RUNNING || run->state == RUN_SUCCEEDED)
        return;
    const size_t index = step_to_blame(run);
    const step_record *step = index < run->steps.count ? &run->steps.items[index] : NULL;
    const char *state = run_state_name(run->state);
    buffer_add(page, "<section class=\"cause\">");
    html_element(page, "h2", NULL,
                 arena_printf(a, "%c%s%s%s", toupper(*state), state + 1, step ? " at " : "",
                              step ? step->name : ""));
    add_message(page, a, step && step->message ? step->message : run->message);
    if (step)
        add_last_output(page, a, run_step_file(a, run, index, ".log"));
    html_end_section(page);
}

/* NULL is SQL's. */
static const char *cell(const json_t *row, size_t column) {
    return json_string_value(json_array_get(row, column));
}

static bool is_numeric(const json_t *rows, size_t column) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *value = cell(json_array_get(rows, i), column);
        char *end = NULL;
        if (value)
            (void)strtod(value, &end);
        if (value && (end == value || *end))
            return false;
    }
    return true;
}

static void add_row(buffer *page, const char *tag, const json_t *row, const bool *numeric,
                    size_t width) {
    static const char *const classes[2][2] = {{NULL, "number"}, {"null", "null number"}};
    buffer_add(page, "<tr>");
    for (size_t i = 0; i < width; i++) {
        const char *value = cell(row, i);
        html_element(page, tag, classes[!value][numeric[i]], value ? value : "NULL");
    }
    buffer_add(page, "</tr>\n");
}

static void add_query(buffer *page, arena *a, const json_t *result, size_t shown) {
    const int64_t count = json_integer_value(json_object_get(result, "row_count"));
    const char *part = (int64_t)shown < count ? arena_printf(a, "the first %zu of ", shown) : "";
    const char *query = json_string_value(json_object_get(result, "sql"));
    buffer_add(page, "<details class=\"faint\">");
    html_element(page, "summary", NULL,
                 arena_printf(a, "Query, %s%s", part, format_noun(a, count, "row")));
    add_lines(page, "pre", "log", log_split_lines(a, query ? query : ""));
    buffer_add(page, "</details>\n");
}

static void add_table(buffer *page, arena *a, const json_t *result) {
    const json_t *names = json_object_get(result, "columns"),
                 *rows = json_object_get(result, "rows");
    const size_t shown = MIN(json_array_size(rows), MOST_SHOWN_ROWS),
                 width = json_array_size(names);
    bool *numeric = NEW_ARRAY(a, bool, width);
    for (size_t i = 0; i < width; i++)
        numeric[i] = is_numeric(rows, i);
    buffer_add(page, "<div class=\"result\"><table>\n");
    add_row(page, "th", names, numeric, width);
    for (size_t i = 0; i < shown; i++)
        add_row(page, "td", json_array_get(rows, i), numeric, width);
    buffer_add(page, "</table></div>\n");
    add_query(page, a, result, shown);
}

static void add_step_results(buffer *page, arena *a, const run_record *run, size_t index) {
    const step_record *step = &run->steps.items[index];
    const json_t *results = run_results(a, run, index);
    const size_t count = json_array_size(results);
    const char *notebook = run_step_file(a, run, index, ".notebook.html");
    const bool rendered = access(notebook, F_OK) == 0;
    const bool passed = text_equal(step->kind, "check") && step->state == RUN_SUCCEEDED;
    if ((!count && !rendered) || passed)
        return;
    html_element(
        page, "h3", NULL,
        arena_printf(a, "%s%s", step->name, step->offending_rows > 0 ? ": offending rows" : ""));
    size_t shown = 0;
    while (shown < count && page->bytes < FULL_PAGE_BYTES)
        add_table(page, a, json_array_get(results, shown++));
    if (shown < count)
        add_link(page, path_name(run_step_file(a, run, index, ".results.json")), "All results");
    if (rendered)
        add_link(page, path_name(notebook), "The rendered notebook");
}

/* A section that would be empty is left out. */
static void add_section(buffer *page, const char *heading, const buffer *content) {
    if (!content->bytes)
        return;
    html_begin_section(page, heading);
    buffer_add(page, buffer_text(content));
    html_end_section(page);
}

static void add_results(buffer *page, arena *a, const run_record *run) {
    buffer content = {.arena = a};
    for (size_t i = 0; i < run->steps.count; i++) {
        SCRATCH(each);
        add_step_results(&content, each, run, i);
    }
    add_section(page, "Results", &content);
}

static void add_facts(buffer *page, const char *heading, run_facts facts) {
    if (!facts.count)
        return;
    html_begin_section(page, heading);
    buffer_add(page, "<dl>\n");
    for (size_t i = 0; i < facts.count; i++) {
        html_element(page, "dt", NULL, facts.items[i].label);
        html_element(page, "dd", NULL, facts.items[i].value);
    }
    buffer_add(page, "</dl>\n");
    html_end_section(page);
}

static void add_details(buffer *page, arena *a, const run_record *run) {
    run_facts params = {0};
    for (size_t i = 0; i < run->params.count; i++)
        LIST_ADD(a, &params, (run_fact){run->params.items[i].name, run->params.items[i].value});
    buffer_add(page, "<div class=\"pair\">\n");
    add_facts(page, "Details", run_describe(a, run));
    add_facts(page, "Parameters", params);
    buffer_add(page, "</div>\n");
}

static void add_log(buffer *page, arena *a, const run_record *run) {
    const text_list lines =
        log_read_tail(a, arena_printf(a, "%s" RUN_LOG, run->folder), MOST_LOG_BYTES);
    if (!lines.count)
        return;
    html_begin_section(page, "Log");
    add_lines(page, "pre", "log", lines);
    buffer_add(page, "<p class=\"faint\">");
    add_link(page, RUN_LOG, "The whole log");
    buffer_add(page, "</p>\n");
    html_end_section(page);
}

static void add_source(buffer *page, arena *a, const char *file, const char *link, int64_t bytes) {
    buffer_add(page, "<details>");
    html_element(page, "summary", NULL, link + strlen(RUN_SOURCES));
    int64_t offset = 0;
    if (bytes < MOST_SOURCE_BYTES && page->bytes < FULL_PAGE_BYTES)
        add_lines(page, "pre", "log", log_read_lines(a, file, &offset, MOST_SOURCE_BYTES, true));
    else
        add_link(page, link, arena_printf(a, "The file, of %s", format_size(a, bytes)));
    buffer_add(page, "</details>\n");
}

/* `below` starts at the run's folder, and has a final slash. */
static void add_sources(buffer *page, arena *a, const char *folder, const char *below, int depth) {
    struct dirent **entries = NULL;
    const int count = scandir(arena_printf(a, "%s%s", folder, below), &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *link = arena_printf(a, "%s%s", below, entries[i]->d_name);
        const char *file = arena_printf(a, "%s%s", folder, link);
        struct stat info;
        const bool found = !path_is_dots(entries[i]->d_name) && lstat(file, &info) == 0;
        if (found && S_ISREG(info.st_mode))
            add_source(page, a, file, link, info.st_size);
        if (found && S_ISDIR(info.st_mode) && depth < MOST_SOURCE_DEPTH)
            add_sources(page, a, folder, arena_printf(a, "%s/", link), depth + 1);
        free(entries[i]);
    }
    free((void *)entries);
}

static void add_heading(buffer *page, arena *a, const run_record *run) {
    buffer_add(page, "<h1>");
    html_text(page, title_of(a, run));
    add_state(page, run->state);
    buffer_add(page, "</h1>\n");
    html_element(page, "p", "faint",
                 arena_printf(a, "Started at %s. Times are in UTC.", run_start_text(a, run)));
}

static void add_comparing(buffer *page, const run_record *run) {
    buffer_printf(page,
                  "<section><form><label>Compare with run <input name=\"compare\" type=\"number\" "
                  "min=\"1\" value=\"%" PRId64 "\" required></label> "
                  "<button>Compare</button></form></section>\n",
                  run->number > 1 ? run->number - 1 : 2);
}

void run_page_begin(buffer *page) {
    buffer_printf(page, "%s<div class=\"run\">\n", style);
}

void run_page_end(buffer *page) {
    buffer_add(page, "</div>\n");
}

static void add_body(buffer *page, const run_record *run, page_place place) {
    SCRATCH(a);
    run_page_begin(page);
    add_heading(page, a, run);
    buffer_add(page, "<div>"); /* always there, so that a live update moves nothing after it */
    add_cause(page, a, run);
    buffer_add(page, "</div>\n");
    add_figures(page, a, run);
    add_steps(page, "Steps", run, place);
    add_results(page, a, run);
    add_earlier_attempts(page, a, run, place);
    add_log(page, a, run);
    add_details(page, a, run);
    buffer sources = {.arena = a};
    add_sources(&sources, a, run->folder, RUN_SOURCES, 0);
    add_section(page, "Sources", &sources);
    if (place == ON_SERVER)
        add_comparing(page, run);
    run_page_end(page);
}

void run_page_body(buffer *page, const run_record *run) {
    add_body(page, run, ON_SERVER);
}

static void add_first_body(buffer *page, arena *a, const run_record *run) {
    run_page_begin(page);
    html_element(page, "h1", NULL, title_of(a, run));
    buffer_add(page, FIRST_PAGE_MARK);
    html_element(page, "p", NULL,
                 arena_printf(a,
                              "This run started at %s, and is still running or was killed. "
                              "`dredge runs %s %" PRId64
                              "` tells which, and completes the page of a killed run.",
                              run_start_text(a, run), run->job, run->number));
    add_link(page, RUN_LOG, "Its log so far");
    html_end_section(page);
    run_page_end(page);
}

const char *run_page(arena *a, const run_record *run) {
    buffer page = {.arena = a};
    html_begin_page(&page, title_of(a, run));
    if (run->state == RUN_RUNNING)
        add_first_body(&page, a, run);
    else
        add_body(&page, run, IN_FOLDER);
    html_end_page(&page);
    return buffer_text(&page);
}

bool run_page_is_first(const char *page) {
    return strstr(page, FIRST_PAGE_MARK) != NULL;
}
