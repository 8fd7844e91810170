/* The lakes on the overview, and the page of each. Their figures are those of `status`. */
#include "base/text.h"
#include "base/units.h"
#include "report/html.h"
#include "report/status/words.h"
#include "serve/routes.h"

#include <inttypes.h>

enum {
    MOST_COLUMNS = 40
};

typedef struct size_point {
    int64_t time_us;
    const run_record *run;
} size_point;

static void add_growth(buffer *page, const char *lake, const run_list *runs, size_t jobs) {
    arena *a = page->arena;
    LIST(size_point) points = {0};
    for (size_t job = 0; job < jobs; job++) {
        for (size_t i = 0; i < runs[job].count; i++) {
            const run_record *run = &runs[job].items[i];
            if (text_equal(run->lake, lake) && run->lake_bytes.after != NONE && !run->dry_run)
                LIST_ADD(a, &points, (size_point){run->started_us + run->duration_us, run});
        }
    }
    if (points.count < 2)
        return;
    LIST_SORT(&points, compare_int64);
    const size_t count = MIN(points.count, MOST_COLUMNS);
    html_part *parts = NEW_ARRAY(a, html_part, count);
    for (size_t i = 0; i < count; i++) {
        const run_record *run = points.items[points.count - count + i].run;
        parts[i] = (html_part){arena_printf(a, "%s #%" PRId64, run->job, run->number),
                               format_size(a, run->lake_bytes.after), run->lake_bytes.after, 0};
    }
    html_element(page, "h3", NULL,
                 arena_printf(a, "Size after each run: from %s to %s", parts[0].amount,
                              parts[count - 1].amount));
    html_column_chart(page, parts, count);
}

static void add_figures(buffer *page, const lake_summary *lake, page_zone zone) {
    arena *a = page->arena;
    const lake_totals *f = &lake->totals;
    const bool listed = lake->stored.orphaned.bytes != NONE;
    if (lake->missing_files > 0)
        html_element(page, "p", "alarm",
                     arena_printf(a, "Damaged: the storage lacks %s that the catalog names.",
                                  format_noun(a, lake->missing_files, "file")));
    if (lake->held)
        html_element(page, "p", "alarm", "The lake is on hold.");
    buffer_add(page, "<div class=\"figures\">");
    html_figure(page, status_size(a, lake->total_bytes), listed ? "stored" : "stored, at least");
    if (f->growth_bytes_per_day != NONE)
        html_figure(page, format_size(a, f->growth_bytes_per_day), "added a day");
    html_figure(page, format_count(a, f->snapshots), "snapshots");
    html_figure(page, format_count(a, f->tables),
                lake->needy_tables ? arena_printf(a, "tables, %zu to look at", lake->needy_tables)
                                   : "tables");
    buffer_add(page, "</div>\n");
    html_part parts[BYTE_STATES];
    for (size_t state = 0; state < BYTE_STATES; state++) {
        const int64_t bytes = account_part(&lake->stored, state).bytes;
        parts[state] =
            (html_part){byte_states[state].label, status_size(a, bytes), bytes, (int)state};
    }
    html_bar(page, parts, BYTE_STATES, lake->total_bytes);
    for (size_t state = 0; state < BYTE_STATES; state++)
        if (parts[state].value > 0)
            buffer_printf(page,
                          "<span class=\"whole\"><i class=\"key c%zu\"></i>%s %s</span>&emsp;",
                          state, parts[state].label, parts[state].amount);
    html_element(page, "p", "faint",
                 arena_printf(a, "Measured %s", time_words(a, zone, f->taken_us)));
}

static void add_condition(buffer *page, const lake_reading *lake) {
    if (lake->wanted && !lake->page)
        html_element(page, "p", "faint", "Measuring…");
    if (lake->problem.code != OK)
        html_element(page, "p", "warn",
                     arena_printf(page->arena, "%s: %s",
                                  lake->page ? "The last measurement fell short" : "Not measured",
                                  lake->problem.message));
}

void add_lake_sections(buffer *page, const server *s, const run_list *runs, page_zone zone) {
    const lake_sizes *g = s->edition->lake_sizes;
    if (g->lakes.count)
        html_element(page, "h2", "heading", "Lakes");
    for (size_t i = 0; i < g->lakes.count; i++) {
        const lake_reading *lake = &g->lakes.items[i];
        buffer_add(page, "<section class=\"lake\"><h2>");
        page_link(page, lake_url(page->arena, lake->name), lake->name);
        buffer_add(page, "</h2>\n");
        if (lake->page)
            add_figures(page, &lake->summary, zone);
        add_condition(page, lake);
        add_growth(page, lake->name, runs, s->edition->jobs.count);
        html_end_section(page);
    }
}

status show_lake(call *c, error *err) {
    (void)err;
    const lake_reading *lake = c->lake;
    lake_sizes_ask(c->server->edition->lake_sizes);
    buffer *page = page_begin(c, lake->name, NULL, lake->wanted ? PACE_BUSY : PACE_IDLE);
    buffer_add(page, "<div class=\"top\">");
    html_element(page, "h1", NULL, lake->name);
    buffer_printf(page, "<form method=\"post\"><button>%s</button></form></div>\n",
                  lake->wanted ? "Measuring…" : "Measure again");
    add_condition(page, lake);
    if (lake->page)
        buffer_printf(page, "<div id=\"status\" data-version=\"%" PRId64 "\">%s</div>\n",
                      lake->summary.totals.taken_us, lake->page);
    html_end_page(page);
    return OK;
}
