/* The page of a run. */
#include "jobs/run_page.h"

#include "report/html.h"

#include <inttypes.h>

static const char *title_of(arena *a, const run_record *run) {
    return arena_printf(a, "%s, run %" PRId64, run->job, run->number);
}

void run_page_body(buffer *page, const run_record *run) {
    html_element(page, "h1", NULL, title_of(page->arena, run));
    html_element(page, "p", NULL, run_state_name(run->state));
}

const char *run_page(arena *a, const run_record *run) {
    buffer page = {.arena = a};
    html_begin_page(&page, title_of(a, run));
    run_page_body(&page, run);
    html_end_page(&page);
    return buffer_text(&page);
}
