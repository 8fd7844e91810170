/* The lakes on the overview: their last measurement, and their size after each recent run. */
#include "serve/routes.h"

#include "base/text.h"
#include "base/units.h"
#include "report/html.h"
#include "report/status_words.h"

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

static void add_figures(buffer *page, const lake_figures *f) {
    arena *a = page->arena;
    buffer_add(page, "<div class=\"figures\">");
    html_figure(page, status_size(a, f->live_bytes), "live");
    html_figure(page, status_size(a, f->history_bytes), "history");
    if (f->growth_bytes_per_day != NONE)
        html_figure(page, format_size(a, f->growth_bytes_per_day), "added a day");
    html_figure(page, format_count(a, f->snapshots), "snapshots");
    html_figure(page, format_count(a, f->tables), "tables");
    buffer_add(page, "</div>\n");
    html_element(page, "p", "faint",
                 arena_printf(a, "Measured at %s", time_format_iso(a, f->measured_us)));
}

void add_lake_sections(buffer *page, const server *s, const run_list *runs) {
    const gauge *g = s->edition->gauge;
    if (g->lakes.count)
        html_element(page, "h2", "heading", "Lakes");
    for (size_t i = 0; i < g->lakes.count; i++) {
        const lake_reading *lake = &g->lakes.items[i];
        buffer_add(page, "<section class=\"lake\">");
        html_element(page, "h2", NULL, lake->name);
        if (lake->figures.measured_us != NONE)
            add_figures(page, &lake->figures);
        else if (lake->wanted)
            html_element(page, "p", "faint", "Measuring…");
        if (lake->problem.code != OK)
            html_element(page, "p", "warn",
                         arena_printf(page->arena, "Not measured: %s", lake->problem.message));
        add_growth(page, lake->name, runs, s->edition->jobs.count);
        html_end_section(page);
    }
}
